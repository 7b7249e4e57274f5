//! `silence`: a problem that is silenced goes on, unreported, until the silence ends.

use std::fs;

use nodehound::demo::{SampleNode, sample};
use nodehound::model::ChangeKind::{Opened, Resolved, Silenced};

use crate::harness::{Daemon, PROJECT, Run, command_on, nodehound, on, status};

const INVALID: &str = "CniConfigInvalid";

/// A node with a broken CNI config, and the config that it had.
fn broken_node() -> (SampleNode, Vec<u8>) {
    let node = SampleNode::new().unwrap();
    let good = fs::read(node.path(sample::CONFLIST)).unwrap();
    node.write(sample::CONFLIST, "{").unwrap();
    (node, good)
}

#[test]
fn a_silence_outlasts_a_restart_and_resolves_nothing() {
    let (node, good) = broken_node();
    let mut daemon = Daemon::start(&node, "");
    let opened = daemon.expect(Opened, INVALID).problem;
    let mut set = command_on(&node, "silence CniConfigInvalid --for 2d");
    let set = Run::of(set.args(["--comment", "new add-on, password=hunter2"]).env("SUDO_USER", "mira"));
    assert!(set.stdout.ends_with("by mira: new add-on, password=[redacted]\n"), "{set:?}");
    let is_silenced = |run: Run| {
        let report = run.report();
        assert_eq!((run.code, &report.problems, report.silences.len()), (Some(0), &vec![], 1), "{run:?}");
        assert_eq!(report.silenced[0].reason, INVALID);
    };
    is_silenced(status(&node));
    daemon.expect(Silenced, INVALID);
    assert_eq!(daemon.reasons(Resolved), [""; 0]);
    daemon.signal(nix::sys::signal::Signal::SIGTERM);
    daemon.process.child.wait().unwrap();

    let mut daemon = Daemon::start(&node, "");
    [status(&node), on(&node, "check -o json"), on(&node, "history -o json")]
        .into_iter()
        .for_each(is_silenced);
    for command in ["silence --list", "history", "check"] {
        assert!(on(&node, command).stdout.contains("by mira: new add-on"), "{command}");
    }
    assert_eq!(on(&node, "preflight -o json").reasons(), [INVALID]);

    assert_eq!(on(&node, "silence --end CniConfigInvalid").code, Some(0));
    assert_eq!(status(&node).reasons(), [INVALID]);
    assert_eq!(daemon.expect(Opened, INVALID).problem.first_seen, opened.first_seen);
    assert_eq!(daemon.seen.len(), 1, "{:#?}", daemon.seen);
    assert_eq!(on(&node, "silence --list").stdout, "No silence is set.\n");
    assert_eq!(on(&node, "history -o json").report().silences.len(), 1);

    // A problem that was announced still gets its end announced.
    on(&node, "silence CniConfigInvalid --for 1h");
    daemon.expect(Silenced, INVALID);
    node.write(sample::CONFLIST, good).unwrap();
    daemon.expect(Resolved, INVALID);
}

#[test]
fn a_silence_expires_and_holds_the_repair_back_until_then() {
    let node = SampleNode::new().unwrap();
    node.write(sample::CONFLIST, sample::VERSIONLESS_CONFLIST).unwrap();
    let expiry = on(&node, "silence CniVersionMissing --for 8s -o json").stdout;
    let expiry: serde_json::Value = serde_json::from_str(&expiry).unwrap();
    let expiry: jiff::Timestamp = expiry["silences"][0]["until"].as_str().unwrap().parse().unwrap();
    let mut daemon = Daemon::start(&node, "--set fix.cni-version=on");
    daemon.expect(Resolved, "CniVersionMissing");
    assert_eq!(daemon.reasons(Opened), ["CniVersionMissing"]);
    assert!(daemon.seen.iter().all(|change| change.time >= expiry), "{:#?}", daemon.seen);
}

#[test]
fn a_silence_covers_its_subject_with_its_symptoms_and_nothing_else() {
    let (node, _) = broken_node();
    let now = jiff::Timestamp::now().strftime("%m%d %T%.6f");
    node.log(&format!(
        "E{now} 7 kubelet.go:1] Container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady \
         message:docker: network plugin is not ready: cni config uninitialized\n"
    ))
    .unwrap();
    on(&node, "silence CniConfigInvalid:/etc/cni/net.d/other.conf --for 1h");
    let [problem] = &on(&node, "check -o json").open()[..] else { panic!("one problem is open") };
    assert_eq!(problem.explains[0].reason, "NetworkPluginNotReady");

    on(&node, &format!("silence CniConfigInvalid:{} --for 1h", sample::CONFLIST));
    node.write(sample::KERNEL_HOSTNAME, "worker128.example.com\n").unwrap();
    assert_eq!(on(&node, "check -o json").reasons(), ["HostnameDrift"]);
}

#[test]
fn a_version_1_file_opens_and_a_damaged_one_silences_nothing() {
    let (node, _) = broken_node();
    let stored = node.dir().join("state/silences.json");
    fs::create_dir(stored.parent().unwrap()).unwrap();
    fs::copy(format!("{PROJECT}/fixtures/state/silences-v1.json"), &stored).unwrap();
    assert_eq!(on(&node, "check").code, Some(0));
    assert_eq!(on(&node, "silence --list").stdout.lines().count(), 1);

    fs::write(&stored, "{").unwrap();
    let run = on(&node, "check");
    assert!(run.code == Some(1) && run.stderr.contains("nothing is silenced"), "{run:?}");
    on(&node, "silence --list").assert_refused("damaged");
}

#[test]
fn bad_requests_are_refused_with_their_cause() {
    let node = SampleNode::new().unwrap();
    for (line, cause) in [
        ("silence SystemOom --for 1h", "did you mean `SystemOOM`"),
        ("silence SystemOOM", "--for"),
        ("silence --for 1h", "REASON"),
        ("silence SystemOOM --for 0s", "not a duration"),
        ("silence SystemOOM --for 2y", "up to a year"),
        ("silence SystemOOM --for 30", "not a duration"),
        ("silence SystemOOM: --for 1h", "empty"),
        ("silence SystemOOM --end", "no such silence"),
    ] {
        on(&node, line).assert_refused(cause);
    }
    nodehound(["silence", "SystemOOM", "--for=1h", "--root", "fixtures"]).assert_refused("running node");
}
