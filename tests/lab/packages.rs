//! The RPM and the deb, from install to removal, with the README's commands.

use std::path::PathBuf;
use std::thread;

use nodehound::model::ChangeKind;

use crate::harness::artefacts::{build, on_host, readme_command, scratch};
use crate::harness::{CONFLIST, GOOD_CONFLIST, Node};

const CONFIG: &str = "/etc/nodehound/config.toml";
const BROKEN: &str = "/etc/cni/net.d/05-broken.conflist";

/// Two releases of a package, the first of which has passed its linter.
fn releases(kind: &str) -> [PathBuf; 2] {
    let command = readme_command(&format!("packaging/build {kind}"));
    let releases = [1, 2].map(|release| build(&command, release));
    on_host(&format!("packaging/lint '{}'/*.{kind}", releases[0].display()));
    releases
}

fn main_pid(node: &Node) -> String {
    node.sh("systemctl is-active --quiet nodehound; systemctl show --value --property=MainPID nodehound")
}

fn leftovers(node: &Node) -> Vec<String> {
    node.sh("find /etc /usr /var/lib/nodehound -name '*nodehound*' 2>/dev/null | sort || true")
        .lines()
        .map(String::from)
        .collect()
}

/// Ends with the package removed while a problem was open.
fn live_with(node: &Node, installer: &str, remover: &str, [first, second]: &[PathBuf; 2]) {
    node.follow_readme(installer, first);
    let pid = main_pid(node);
    let enabled = node.sh("systemctl is-enabled nodehound nodehound-hostname");
    assert_eq!(enabled, "enabled\nenabled");
    assert_eq!(node.sh("stat -c %a /var/lib/nodehound"), "700");
    node.wait_for_condition("CniProblem", "False");

    assert!(node.sh("kubectl nodehound --fail-on never").contains("reporting  1 node: worker128"));

    // As shipped, it only says what it would do.
    node.sh(&format!(r"sed '1s/^/\xef\xbb\xbf/' {GOOD_CONFLIST} >{CONFLIST}"));
    node.wait_for_change(ChangeKind::FixPlanned, "CniConfigInvalid");
    assert_ne!(node.read(CONFLIST), node.read(GOOD_CONFLIST));
    let config = "[fix]\ncni-bom = \"on\"\n";
    node.write(CONFIG, config);
    node.sh("systemctl reload nodehound");
    node.wait_for_change(ChangeKind::Fixed, "CniConfigInvalid");
    assert_eq!(node.read(CONFLIST), node.read(GOOD_CONFLIST));
    node.wait_for_no_problems();

    node.write(BROKEN, "{");
    let before = node.wait_for_problem("CniConfigInvalid");
    node.wait_for_condition("CniProblem", "True");
    let announced = node.count_changes(ChangeKind::Opened, "CniConfigInvalid");
    node.follow_readme(installer, second);
    assert_ne!(main_pid(node), pid);
    assert_eq!(node.read(CONFIG), config);
    assert_eq!(node.wait_for_problem("CniConfigInvalid").first_seen, before.first_seen);
    assert_eq!(node.count_changes(ChangeKind::Opened, "CniConfigInvalid"), announced);

    node.sh(remover);
    assert_eq!(node.sh("systemctl list-units --all --no-legend 'nodehound*'"), "");
    assert!(!node.succeeds("pgrep -x nodehound"));
    assert_eq!(node.condition("CniProblem"), None);
}

/// Boots a node while the packages build.
fn prepare(kind: &str) -> (Node, [PathBuf; 2]) {
    thread::scope(|scope| {
        let building = scope.spawn(|| releases(kind));
        (Node::boot(&[]), building.join().unwrap())
    })
}

/// The node is Debian, so its RPM database has to be told that there is a shell.
fn provide_shell(node: &Node) {
    let spec = "Name: shell\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -\nProvides: /bin/sh\n%description\n%files\n";
    node.write("/root/shell.spec", spec);
    node.sh("rpmbuild -bb --quiet /root/shell.spec; rpm -i /root/rpmbuild/RPMS/*/shell-*.rpm");
}

#[test]
fn rpm_installs_repairs_upgrades_and_leaves() {
    let (node, releases) = prepare("rpm");
    provide_shell(&node);
    live_with(&node, "rpm", "rpm -e nodehound", &releases);
    // rpm keeps an edited config, and the state holds the backups of repaired files.
    assert_eq!(leftovers(&node), ["/etc/nodehound", "/var/lib/nodehound"]);
    assert_eq!(node.sh("ls /etc/nodehound"), "config.toml.rpmsave");
}

#[test]
fn deb_installs_repairs_upgrades_and_leaves() {
    let (node, releases) = prepare("deb");
    live_with(
        &node,
        "dpkg",
        "dpkg --remove nodehound; ls /var/lib/nodehound/*; dpkg --purge nodehound",
        &releases,
    );
    assert_eq!(leftovers(&node), [""; 0]);
}

/// Both packages of release 0.1.0, from a debug build of its commit.
fn packages_of_0_1_0() -> PathBuf {
    let (source, target) = (scratch("0.1.0"), format!("{}/0.1.0-target", env!("CARGO_TARGET_TMPDIR")));
    on_host(&format!(
        "git archive 3e751af | tar -x -C '{0}'; cd '{0}'
         cargo rustc --locked --bin nodehound --target-dir '{target}' -- -C target-feature=+crt-static -C strip=symbols
         NODEHOUND_BINARY='{target}/debug/nodehound' packaging/build rpm deb",
        source.display()
    ));
    source.join("dist")
}

#[test]
#[ignore = "builds release 0.1.0 from git's history"]
fn an_upgrade_from_0_1_0_keeps_open_problems_and_repairs() {
    let old = packages_of_0_1_0();
    for (kind, installer) in [("rpm", "rpm"), ("deb", "dpkg")] {
        let (node, new) = (Node::boot(&[]), build(&format!("packaging/build {kind}"), 3));
        provide_shell(&node);
        node.follow_readme(installer, &old);
        assert!(node.sh("nodehound --version").starts_with("nodehound 0.1.0"));
        node.write(CONFIG, "fix.cni-bom = 'on'\n");
        node.sh(&format!(
            r"systemctl reload nodehound; sed '1s/^/\xef\xbb\xbf/' {GOOD_CONFLIST} >{CONFLIST}"
        ));
        node.wait_for_change(ChangeKind::Fixed, "CniConfigInvalid");
        node.wait_for_no_problems();
        node.write(BROKEN, "{");
        node.write("/share/lines", include_str!("../../fixtures/incidents/lease-api-missing.log"));
        node.sh("systemd-run --unit crio sh -c 'while :; do cat /share/lines; sleep 1; done'");
        let open =
            || ["CniConfigInvalid", "LeaseApiMissing"].map(|reason| node.wait_for_problem(reason).first_seen);
        let before = open();
        node.wait_for_condition("CniProblem", "True");
        let announced = node.changes().len();

        node.follow_readme(installer, &new);
        assert!(node.sh("nodehound --version").starts_with(concat!("nodehound ", env!("CARGO_PKG_VERSION"))));
        assert_eq!(open(), before);
        node.wait_for_condition("MachineProblem", "False");
        assert_eq!(node.condition("CniProblem").as_deref(), Some("True"));
        let news = node.changes().split_off(announced);
        assert!(news.iter().all(|logged| logged.change == ChangeKind::Updated), "{news:#?}");

        node.sh(&format!("rm {BROKEN}"));
        node.wait_for_condition("CniProblem", "False");
        node.wait_for_sh("nodehound history --fail-on never | grep 05-broken");
        node.sh("nodehound undo");
        assert!(node.read(CONFLIST).starts_with('\u{feff}'));
    }
}
