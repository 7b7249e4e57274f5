# Built by `packaging/build rpm`, which stages the files and defines their version.

# A payload that rpm 4.11 reads, with digests that a FIPS host accepts.
%global _binary_payload w6.gzdio
%global _binary_filedigest_algorithm 8
# The staged files are final, and the same source gives the same package.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _buildhost reproducible
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1

Name:           nodehound
Version:        %{package_version}
Release:        %{package_release}
Summary:        Watchdog for Kubernetes nodes
# The program is linked statically with glibc.
License:        Apache-2.0 AND LGPL-2.1-or-later
Group:          System/Monitoring
Packager:       The nodehound authors
AutoReqProv:    no

%description
nodehound watches one Kubernetes node and says why it is broken, or about to
be: one cause, its evidence and its remedy. When allowed, it repairs the faults
that are safe to repair.

%install
cp -a "%{stage}/." "%{buildroot}/"

# The scriptlets spell out what systemd's macros do, because those differ between distributions
# and this one package is for all of them. systemd is not running under rpm-ostree or in an image
# build, where the preset and tmpfiles.d take effect at the next boot.

%post
if [ "$1" -eq 1 ]; then
    systemctl --no-reload preset nodehound.service nodehound-hostname.service >/dev/null 2>&1 || :
fi
if [ -d /run/systemd/system ]; then
    systemd-tmpfiles --create nodehound.conf || :
    systemctl daemon-reload || :
    if [ "$1" -eq 1 ] && systemctl --quiet is-enabled nodehound.service; then
        systemctl start nodehound.service || :
    fi
fi

%preun
if [ "$1" -eq 0 ]; then
    if [ -d /run/systemd/system ]; then
        systemctl stop nodehound.service nodehound-hostname.service || :
        systemctl reset-failed nodehound.service nodehound-hostname.service >/dev/null 2>&1 || :
        # A Node's conditions outlive their writer.
        timeout 20 nodehound cleanup || :
    fi
    systemctl --no-reload disable nodehound.service nodehound-hostname.service >/dev/null 2>&1 || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" -ge 1 ]; then
        systemctl try-restart nodehound.service || :
    fi
fi

%files
%dir /etc/nodehound
%dir /etc/nodehound/config.d
%dir /etc/nodehound/rules.d
%config(noreplace) /etc/nodehound/config.toml
/usr/bin/nodehound
/usr/bin/kubectl-nodehound
/usr/lib/systemd/system/nodehound.service
/usr/lib/systemd/system/nodehound-hostname.service
/usr/lib/systemd/system-preset/80-nodehound.preset
/usr/lib/tmpfiles.d/nodehound.conf
/usr/share/bash-completion/completions/nodehound
/usr/share/fish/vendor_completions.d/nodehound.fish
/usr/share/zsh/site-functions/_nodehound
%doc /usr/share/doc/nodehound
%doc /usr/share/man/man1/nodehound*.1.gz
%doc /usr/share/man/man1/kubectl-nodehound.1.gz
%license /usr/share/licenses/nodehound

%changelog
* %{package_date} The nodehound authors - %{version}-%{release}
- Release %{version}.
