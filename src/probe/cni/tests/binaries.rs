//! Finding the plugins, and running them safely.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use super::*;
use crate::host::wait_until;
use crate::model::Wait;

const TIMEOUT: Duration = Duration::from_mins(1);

fn chmod(tree: &Tree, path: &str, mode: u32) {
    fs::set_permissions(tree.path(path), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_missing_plugin_is_looked_for_elsewhere() {
    let tree = Tree::new();
    fs::rename(tree.path("/opt/cni/bin/host-local"), tree.path("/usr/lib/cni/host-local")).unwrap();
    let fault = tree.fault();
    assert_eq!(["plugin", "found_in"].map(|name| &fault.fields[name]), ["host-local", "/usr/lib/cni"]);
    assert_eq!(fault.wait, Wait::Absent);
}

#[test]
fn the_wrong_directory_is_one_fault() {
    let mut tree = Tree::new();
    tree.layout.cni.bin_dirs = vec!["/usr/lib/cni".into()];
    assert_eq!(tree.fault().fields["plugins"], "bridge (like host-local, portmap, loopback)");
}

#[test]
fn a_copy_that_is_not_executable_hides_a_good_one() {
    let mut tree = Tree::new();
    tree.layout.cni.bin_dirs.insert(0, "/first".into());
    tree.write("/first/portmap", "#!/bin/sh");
    assert_eq!(tree.fault().fields["error"], "it is not executable");
}

#[test]
fn headers_tell_what_cannot_run() {
    let tree = Tree::new();
    let program = fs::read("/bin/sh").unwrap();
    let foreign = [&program[..18], &[22, 22], &program[20..]].concat();
    for (bytes, error) in [(&program[..5000], "cut short"), (&foreign, "built for"), (b"<html>", "neither")] {
        tree.write("/opt/cni/bin/bridge", bytes);
        assert!(tree.fault().fields["error"].contains(error));
    }
}

#[test]
fn a_missing_interpreter_counts_only_in_a_whole_root() {
    let tree = Tree::new();
    tree.write("/opt/cni/bin/bridge", "#!/no/such/shell");
    assert!(tree.verdict().is_empty() && lists(&tree.report().unknown, "CniPluginExecFailed"));
    tree.write("/bin/sh", "");
    assert_eq!(tree.fault().fields["error"], "its interpreter /no/such/shell is missing");
}

#[test]
fn what_others_could_change_is_not_run() {
    for path in ["/opt/cni/bin/bridge", "/opt/cni"] {
        let tree = Tree::new();
        chmod(&tree, path, 0o757);
        assert_eq!((tree.verdict(), tree.runs("bridge")), (String::new(), 0));
    }
}

#[test]
fn a_failure_of_our_own_making_is_unknown() {
    let tree = Tree::new();
    tree.script("bridge", "no-such-command");
    assert_eq!(tree.verdict(), "");
    tree.script("bridge", "echo panic: oh >&2; exit 2");
    assert_eq!(tree.fault().evidence[0].text, "panic: oh");
}

#[test]
fn a_fips_build_that_misses_the_nodes_openssl_is_unknown() {
    let tree = Tree::new();
    tree.script("bridge", "echo 'panic: opensslcrypto: FIPS mode requested but not available' >&2; exit 2");
    assert!(tree.verdict().is_empty() && lists(&tree.report().unknown, "CniPluginExecFailed"));
}

#[test]
fn a_dynamic_plugin_that_fails_away_from_its_root_is_unknown_whatever_it_says() {
    let tree = Tree::new();
    assert!(
        Command::new("cp")
            .arg("/bin/false")
            .arg(tree.path("/opt/cni/bin/bridge"))
            .status()
            .unwrap()
            .success()
    );
    assert!(tree.verdict().is_empty() && lists(&tree.report().unknown, "CniPluginExecFailed"));
}

#[test]
fn a_flood_is_cut_off() {
    let tree = Tree::new();
    tree.script("bridge", "yes");
    assert_eq!(tree.fault().fields["error"], "it floods its output");
}

#[test]
fn a_plugin_that_hangs_is_killed_with_its_children() {
    let tree = Tree::new();
    tree.script("bridge", &format!("sleep 600 & echo $! >{}; yes >&2", tree.path("/child").display()));
    assert!(tree.fault().fields["error"].contains("does not finish"));
    let stat = format!("/proc/{}/stat", fs::read_to_string(tree.path("/child")).unwrap().trim());
    let is_dead = || fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "));
    assert!(wait_until(TIMEOUT, is_dead));
}

#[test]
fn an_unchanged_plugin_is_asked_once() {
    let (tree, mut probe) = (Tree::new(), CniProbe::once());
    let mut run = || probe.run(&tree.root(), &tree.layout, None);
    assert_eq!((run(), tree.runs("bridge")), (run(), 1));
    tree.plugin("bridge", &["1.0.0"]);
    assert_eq!(run().faults[0].reason, "CniVersionUnsupported");
    assert_eq!((tree.runs("bridge"), tree.runs("portmap")), (2, 1));
}

#[test]
fn the_daemon_waits_for_a_new_plugin_and_never_for_a_hanging_one() {
    let (tree, mut probe) = (Tree::new(), CniProbe::watching());
    let (started, release) = (tree.path("/started"), tree.path("/release"));
    tree.script(
        "bridge",
        &format!(": >{}; until [ -e {} ]; do sleep 0.05; done", started.display(), release.display()),
    );
    let run = |probe: &mut CniProbe| probe.run(&tree.root(), &tree.layout, None);
    assert!(lists(&run(&mut probe).unknown, "CniPluginExecFailed") && !started.exists());
    assert!(probe.directories().contains(&"/opt/cni/bin".into()));

    assert!(probe.rerun_after().is_some());

    // The probe starts afresh, with no wait for a file to be still.
    probe = CniProbe::watching();
    probe.answers.still_for = Duration::ZERO;
    assert!(wait_until(TIMEOUT, || {
        assert_eq!(run(&mut probe).faults, []);
        started.exists()
    }));
    tree.write(CONF, "{");
    assert_eq!(run(&mut probe).faults[0].reason, "CniConfigInvalid");

    tree.write(CONF, BRIDGE);
    tree.write("/release", "");
    assert!(wait_until(TIMEOUT, || {
        run(&mut probe);
        probe.rerun_after().is_none()
    }));
    assert_eq!(run(&mut probe).faults[0].reason, "CniPluginExecFailed");
    assert_eq!(tree.runs("portmap"), 1);
}
