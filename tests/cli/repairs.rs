//! The guard and the repairs of files, on the sample node.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use nodehound::demo::SampleNode;
use nodehound::demo::sample::{CONFLIST, KERNEL_HOSTNAME, VERSIONLESS_CONFLIST};
use nodehound::model::ChangeKind::{FixFailed, FixPlanned, Fixed, Opened};

use crate::harness::{Daemon, on};

const REASON: &str = "CniVersionMissing";
const FIX_ON: &str = "--set fix.cni-version=on --set holds.malformed=0s";

fn broken() -> SampleNode {
    let node = SampleNode::new().unwrap();
    node.write(CONFLIST, VERSIONLESS_CONFLIST).unwrap();
    node
}

fn read(node: &SampleNode, path: &str) -> String {
    fs::read_to_string(node.path(path)).unwrap()
}

#[track_caller]
fn assert_not_fixed(node: &SampleNode, cause: &str) {
    let before = read(node, CONFLIST);
    let run = on(node, "fix --yes");
    assert!(run.code == Some(1) && run.stdout.contains(cause), "{run:#?}");
    assert_eq!(read(node, CONFLIST), before);
}

#[test]
fn by_default_and_when_off_nothing_changes() {
    let node = broken();
    let plan = Daemon::start(&node, "").expect(FixPlanned, REASON).fix.unwrap();
    assert!(
        plan.diff.contains("+  \"cniVersion\": \"0.3.1\",") && plan.message.contains("kube-flannel-cfg"),
        "{plan:?}"
    );
    assert!(on(&node, "fix").stdout.contains("Nothing was changed"));
    assert!(on(&node, "fix --yes --set fix.cni-version=off").stdout.contains("Nothing to repair"));
    assert_eq!(read(&node, CONFLIST), VERSIONLESS_CONFLIST);
}

#[test]
fn repairs_keep_every_other_byte_and_undo_restores_all() {
    let node = broken();
    let original = format!("\u{feff}{}", VERSIONLESS_CONFLIST.replace('\n', "\r\n"));
    node.write(CONFLIST, &original).unwrap();
    fs::set_permissions(node.path(CONFLIST), fs::Permissions::from_mode(0o640)).unwrap();

    assert_eq!(on(&node, "fix --yes").code, Some(0));
    assert_eq!(
        read(&node, CONFLIST),
        original[3..].replacen("\r\n", "\r\n  \"cniVersion\": \"0.3.1\",\r\n", 1)
    );
    assert_eq!(fs::metadata(node.path(CONFLIST)).unwrap().permissions().mode() & 0o7777, 0o640);
    assert_eq!(fs::read_dir(node.path("/etc/cni/net.d")).unwrap().count(), 1);

    on(&node, "undo 1").assert_refused("has changed since repair 1");
    assert_eq!([on(&node, "undo").code, on(&node, "undo").code], [Some(0); 2]);
    assert_eq!(read(&node, CONFLIST), original);
    on(&node, "undo").assert_refused("no repair is left");
}

#[test]
fn the_daemon_does_not_redo_what_a_person_undid() {
    let node = broken();
    let mut daemon = Daemon::start(&node, FIX_ON);
    daemon.expect(Fixed, REASON);
    assert_eq!(on(&node, "undo").code, Some(0));
    assert!(daemon.expect(FixFailed, REASON).fix.unwrap().message.contains("undone by hand"));
    assert_eq!(read(&node, CONFLIST), VERSIONLESS_CONFLIST);
    assert_eq!(on(&node, "fix --yes").code, Some(0));
    assert_eq!(daemon.expect(Fixed, REASON).fix.unwrap().id, Some(2));
}

#[test]
fn a_writer_that_keeps_undoing_the_repair_stops_it_across_restarts() {
    let node = broken();
    for _ in 0..3 {
        let mut daemon = Daemon::start(&node, FIX_ON);
        daemon.expect(Fixed, REASON);
        daemon.signal(nix::sys::signal::Signal::SIGTERM);
        daemon.process.child.wait().unwrap();
        node.write(CONFLIST, VERSIONLESS_CONFLIST).unwrap();
    }
    let refusal = Daemon::start(&node, FIX_ON).expect(FixFailed, REASON).fix.unwrap().message;
    assert!(refusal.contains("3 attempts") && refusal.contains("flannel's pod"), "{refusal}");
    assert_not_fixed(&node, "3 attempts");
}

#[test]
fn the_pause_file_holds_repairs_back_until_it_goes() {
    let node = broken();
    fs::write(node.dir().join("pause"), "").unwrap();
    assert_not_fixed(&node, "paused");
    assert!(on(&node, "fix").stderr.contains("paused"));
    let mut daemon = Daemon::start(&node, FIX_ON);
    daemon.expect(FixFailed, REASON);
    fs::remove_file(node.dir().join("pause")).unwrap();
    daemon.expect(Fixed, REASON);
    assert_eq!(daemon.reasons(FixFailed).len(), 1);
}

#[test]
fn a_pause_also_holds_back_recovery_from_a_crash() {
    let node = broken();
    assert_eq!(on(&node, "fix --yes").code, Some(0));
    let (log, mended) = (node.dir().join("state/repairs.json"), read(&node, CONFLIST));
    fs::write(&log, fs::read_to_string(&log).unwrap().replace(r#""fixed""#, r#""rolling-back""#)).unwrap();
    fs::write(node.dir().join("pause"), "").unwrap();
    on(&node, "fix --yes");
    assert_eq!(read(&node, CONFLIST), mended);
    fs::remove_file(node.dir().join("pause")).unwrap();
    on(&node, "fix --yes --set fix.cni-version=off");
    assert_eq!(read(&node, CONFLIST), VERSIONLESS_CONFLIST);
}

#[test]
fn a_line_in_a_log_starts_no_repair() {
    let node = SampleNode::new().unwrap();
    let mut daemon = Daemon::start(&node, FIX_ON);
    node.log(include_str!("../../demo/flannel.log")).unwrap();
    daemon.expect(Opened, REASON);
    assert!(on(&node, "fix --yes").stdout.contains("Nothing to repair"));
    assert!(!node.dir().join("state/repairs.json").exists());
}

#[test]
fn files_that_are_not_safe_to_replace_are_refused() {
    let node = broken();
    fs::hard_link(node.path(CONFLIST), node.path("/etc/elsewhere")).unwrap();
    assert_not_fixed(&node, "hard links");
    fs::remove_file(node.path(CONFLIST)).unwrap();
    symlink("../../elsewhere", node.path(CONFLIST)).unwrap();
    assert_not_fixed(&node, "symbolic link");

    let node = broken();
    let owned = format!(r#"{{"spec":{{"config":{{"storage":{{"files":[{{"path":"{CONFLIST}"}}]}}}}}}}}"#);
    node.write("/etc/machine-config-daemon/currentconfig", owned).unwrap();
    assert_not_fixed(&node, "MachineConfig");
    node.write("/etc/machine-config-daemon/currentconfig", "{").unwrap();
    assert_not_fixed(&node, "a MachineConfig may own");
}

#[test]
fn a_repair_that_leaves_the_node_worse_is_rolled_back() {
    let node = broken();
    // A plugin that breaks once the config has a version, where that was only a warning.
    let plugin = read(&node, "/opt/cni/bin/portmap");
    let fickle = plugin
        .replace("echo", &format!("grep -q cniVersion '{}' && exit 1\necho", node.path(CONFLIST).display()));
    node.write("/opt/cni/bin/portmap", fickle).unwrap();
    let run = on(&node, "fix --yes --runtime containerd");
    assert!(run.code == Some(1) && run.stdout.contains("rolled back: the node was worse for it"), "{run:#?}");
    assert_eq!(read(&node, CONFLIST), VERSIONLESS_CONFLIST);
}

#[test]
fn the_boot_repair_acts_only_when_on_and_never_fails() {
    let node = SampleNode::new().unwrap();
    node.write("/etc/hostname", "# left to DHCP\n").unwrap();
    node.write(KERNEL_HOSTNAME, "worker128.example.com").unwrap();
    for flags in ["", " --set no.such=key"] {
        assert_eq!(on(&node, &format!("fix --boot{flags}")).code, Some(0));
        assert_eq!(read(&node, KERNEL_HOSTNAME), "worker128.example.com");
    }
    assert_eq!(on(&node, "fix --boot --set fix.hostname=on").code, Some(0));
    assert_eq!([read(&node, KERNEL_HOSTNAME).trim(), read(&node, "/etc/hostname").trim()], ["worker128"; 2]);
    Daemon::start(&node, "").expect(Fixed, "HostnameDrift");

    assert_eq!(on(&node, "undo").code, Some(0));
    assert_eq!(read(&node, KERNEL_HOSTNAME).trim(), "worker128.example.com");
    assert_eq!(read(&node, "/etc/hostname"), "# left to DHCP\n");
}

#[test]
fn a_warning_does_not_count_as_a_critical_fault_before_a_repair() {
    let node = SampleNode::new().unwrap();
    fs::remove_file(node.path("/etc/hostname")).unwrap();
    assert_eq!(on(&node, "fix --yes").code, Some(0));
    let log = fs::read_to_string(node.dir().join("state/repairs.json")).unwrap();
    assert!(log.contains(r#""repair":"hostname""#) && log.contains(r#""was_critical":false"#), "{log}");
}

#[test]
fn a_later_releases_repair_stays_in_the_log_and_costs_no_other() {
    let node = broken();
    assert_eq!(on(&node, "fix --yes").code, Some(0));
    let path = node.dir().join("state/repairs.json");
    let mut log: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let mut later = log["records"][0].clone();
    (later["id"], later["repair"]) = (2.into(), "telepathy".into());
    later["steps"] = serde_json::json!([{"think": {"hard": true}}]);
    log["records"].as_array_mut().unwrap().push(later);
    fs::write(&path, log.to_string()).unwrap();

    on(&node, "undo 2").assert_refused("made by a later release");
    assert_eq!(on(&node, "undo 1").code, Some(0));
    assert_eq!(read(&node, CONFLIST), VERSIONLESS_CONFLIST);
    assert!(fs::read_to_string(&path).unwrap().contains(r#"[{"think":{"hard":true}}]"#));
}
