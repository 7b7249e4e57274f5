//! A healthy sample node, as a tree of plain files in a scratch directory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, statvfs};
use tempfile::TempDir;

use crate::fix::edit::insert_cni_version;
pub use crate::host::machine::KERNEL_HOSTNAME;

pub const NAME: &str = "worker128";
pub const CONFLIST: &str = "/etc/cni/net.d/10-flannel.conflist";
pub const KUBELET_LOG: &str = "/var/log/kubelet.log";
/// With no kernel behind it, the sample node has its links as a sosreport does.
pub const LINKS: &str = "/sos_commands/networking/ip_-d_address";
pub const HEALTHY_LINKS: &str = include_str!("../../demo/ip-address.txt");
/// As flannel shipped it until Kubernetes 1.16 came out.
pub const VERSIONLESS_CONFLIST: &str = include_str!("../../demo/10-flannel.conflist");

const PLUGIN: &str = r#"#!/bin/sh
echo '{"cniVersion": "0.4.0", "supportedVersions": ["0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0"]}'
"#;

const KUBECONFIG: &str = "\
current-context: sample
contexts: [{name: sample, context: {cluster: sample, user: kubelet}}]
clusters: [{name: sample, cluster: {server: 'https://127.0.0.1:6443'}}]
users: [{name: kubelet, user: {client-certificate: /var/lib/kubelet/pki/kubelet-client-current.pem}}]
";

const FILES: [(&str, &str); 9] = [
    ("/proc/1/stat", "1 (systemd) S 0 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 2 0 0\n"),
    ("/etc/hostname", "worker128\n"),
    (KERNEL_HOSTNAME, "worker128\n"),
    ("/etc/machine-id", "5a3b1e0f6c7d48e29a1b2c3d4e5f6071\n"),
    ("/etc/kubernetes/kubelet.conf", KUBECONFIG),
    ("/var/lib/kubelet/pki/kubelet-client-current.pem", include_str!("../../demo/kubelet.crt")),
    ("/proc/sys/net/bridge/bridge-nf-call-iptables", "1\n"),
    (
        "/run/flannel/subnet.env",
        "FLANNEL_NETWORK=10.244.0.0/16\nFLANNEL_SUBNET=10.244.1.1/24\nFLANNEL_MTU=1450\nFLANNEL_IPMASQ=true\n",
    ),
    (KUBELET_LOG, ""),
];

/// Removed when dropped.
pub struct SampleNode(TempDir);

impl SampleNode {
    /// Its nodehound keeps to the scratch directory, and talks to no server.
    pub fn new() -> io::Result<Self> {
        // Hardened machines mount /tmp so that the sample's plugins could not run there.
        let can_execute =
            |dir: &PathBuf| statvfs(dir).is_ok_and(|mount| !mount.flags().contains(FsFlags::ST_NOEXEC));
        let places = [Some(std::env::temp_dir()), Some("/var/tmp".into()), std::env::home_dir()];
        let parent = places.into_iter().flatten().find(can_execute).unwrap_or_else(std::env::temp_dir);
        let node = Self(TempDir::with_prefix_in("nodehound-demo-", parent)?);

        FILES.iter().try_for_each(|(path, content)| node.write(path, content))?;
        node.write(
            CONFLIST,
            insert_cni_version(VERSIONLESS_CONFLIST.as_bytes(), "0.3.1").unwrap_or_default(),
        )?;
        for plugin in ["bridge", "flannel", "host-local", "loopback", "portmap"] {
            let path = format!("/opt/cni/bin/{plugin}");
            node.write(&path, PLUGIN)?;
            fs::set_permissions(node.path(&path), fs::Permissions::from_mode(0o755))?;
        }
        let quoted = |name: &str| toml::Value::from(node.dir().join(name).to_string_lossy().as_ref());
        let config = format!(
            "state-dir = {}\nfix.pause-file = {}\nhttp.listen = 'off'\nkubernetes.enabled = false\n\
             node.runtime = 'dockershim'\nfiles.paths = ['{KUBELET_LOG}']\n",
            quoted("state"),
            quoted("pause"),
        );
        fs::write(node.config(), config)?;
        Ok(node)
    }

    /// Holds the root, the configuration and the state.
    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn config(&self) -> PathBuf {
        self.dir().join("config.toml")
    }

    /// Where the node's `path` is on this machine.
    pub fn path(&self, path: &str) -> PathBuf {
        self.dir().join("root").join(path.trim_start_matches('/'))
    }

    /// The flags that aim a command at this node.
    pub fn flags(&self) -> [std::ffi::OsString; 5] {
        ["--root".into(), self.path("/").into(), "--live".into(), "--config".into(), self.config().into()]
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> io::Result<()> {
        let path = self.path(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, content)
    }

    /// Sets the global switch, and with it the bridge's, as the kernel does.
    pub fn set_forwarding(&self, value: &str) -> io::Result<()> {
        let switches = ["/proc/sys/net/ipv4/ip_forward", "/proc/sys/net/ipv4/conf/cni0/forwarding"];
        switches.iter().try_for_each(|path| self.write(path, value))
    }

    pub fn log(&self, lines: &str) -> io::Result<()> {
        File::options().append(true).open(self.path(KUBELET_LOG))?.write_all(lines.as_bytes())
    }
}
