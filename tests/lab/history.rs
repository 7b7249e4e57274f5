//! The morning after: `history` tells of three faults, a reboot, and the edit behind each fault.
//! The state of an earlier release is taken over too.

use jiff::{SignedDuration, Timestamp};
use nodehound::model::{ChangeKind, MarkKind, State};
use serde_json::Value;

use crate::harness::{Node, PATIENCE, PROJECT, wait_for, wait_until};

const CONFLIST: &str = "/etc/cni/net.d/10-bridge.conflist";
const PLUGIN: &str = "/opt/cni/bin/bridge";

/// When a fault was staged, and when its mend had been seen.
struct Outage {
    reason: &'static str,
    file: &'static str,
    staged: Timestamp,
    over: Timestamp,
}

fn outage(node: &Node, reason: &'static str, file: &'static str, fault: &str, mend: &str) -> Outage {
    let staged = Timestamp::now();
    node.sh(fault);
    wait_for(&format!("{reason} to name {file}"), PATIENCE, || {
        node.wait_for_problem(reason).began_after.filter(|began| began.change.subject == file)
    });
    assert!(node.sh("nodehound check || true").contains(&format!(" {file} ")));
    node.wait_for_sh(&format!(
        "kubectl get events -o wide --field-selector reason={reason} | grep -E 'began .* {file} '"
    ));
    node.sh(mend);
    node.wait_for_no_problems();
    Outage { reason, file, staged, over: Timestamp::now() }
}

#[test]
fn three_faults_and_a_reboot_are_three_episodes_with_their_edits() {
    let node = Node::boot(&[]);
    node.start_nodehound("holds = { absent = '2s', boot = '0s' }");
    node.sh(&format!("cp -a {CONFLIST} {PLUGIN} /root/"));
    let first = outage(
        &node,
        "CniVersionUnsupported",
        CONFLIST,
        &format!(
            r#"jq '.cniVersion = "9.9.9"' /root/10-bridge.conflist >/root/new; cat /root/new >{CONFLIST}"#
        ),
        &format!("cat /root/10-bridge.conflist >{CONFLIST}"),
    );
    let second = outage(
        &node,
        "CniPluginMissing",
        PLUGIN,
        &format!("rm {PLUGIN}"),
        "cp -a /root/bridge /opt/cni/bin/",
    );

    // The default holds keep a boot silent.
    node.write("/etc/nodehound/config.toml", "");
    node.reboot("worker128");
    node.wait_for_sh("kubectl get --raw /readyz && nodehound status");
    let third = outage(
        &node,
        "HostnameDrift",
        "/etc/hostname",
        "hostnamectl set-hostname worker128.example.com",
        "hostnamectl set-hostname worker128",
    );
    wait_until("the last edit to be marked", PATIENCE, || {
        node.report("history").changes.iter().filter(|mark| mark.subject == "/etc/hostname").count() >= 2
    });

    node.sh("systemctl stop nodehound");
    let history = node.report("history");
    assert_eq!(history.problems.len(), 3, "{:#?}", history.problems);
    for (problem, outage) in history.problems.iter().zip([&first, &second, &third]) {
        let (began, change) = (problem.first_seen.unwrap(), &problem.began_after.as_ref().unwrap().change);
        assert_eq!(
            (&*problem.reason, problem.state, &*change.subject),
            (outage.reason, State::Resolved, outage.file)
        );
        // A file's time comes from a clock that is a tick behind.
        let staged = outage.staged - SignedDuration::from_millis(20);
        assert!(staged <= change.time && staged <= began, "{problem:#?}");
        assert!((began..=outage.over).contains(&problem.resolved_at.unwrap()), "{problem:#?}");
    }
    let diff = &history.problems[0].began_after.as_ref().unwrap().change.diff;
    assert!(diff.lines().any(|line| line.starts_with('+') && line.contains("9.9.9")), "{diff}");
    let boots: Vec<_> =
        history.changes.iter().filter(|mark| mark.kind == MarkKind::Boot).map(|mark| mark.time).collect();
    assert!(boots.len() == 2 && (second.over..third.staged).contains(&boots[1]), "{boots:?}");
}

#[test]
fn the_events_that_release_0_1_0_had_queued_arrive_and_nothing_is_opened_again() {
    let node = Node::boot(&[]);
    let stored = std::fs::read_to_string(format!("{PROJECT}/fixtures/state/v1/checkpoint.json")).unwrap();
    let mut checkpoint: Value = serde_json::from_str(&stored).unwrap();
    checkpoint["machine"]["machine_id"] = node.sh("cat /etc/machine-id").into();
    node.write("/var/lib/nodehound/checkpoint.json", checkpoint.to_string());
    node.start_nodehound("");

    let queued = checkpoint["outbox"]["changes"].as_array().unwrap();
    wait_until("every queued Event to arrive", PATIENCE, || {
        let events = node.kubectl_json("get events");
        let has_arrived = |change: &Value| {
            let is_it =
                |event: &Value| event["metadata"]["annotations"]["nodehound.io/changed"] == change[1]["time"];
            events["items"].as_array().unwrap().iter().any(is_it)
        };
        queued.iter().all(has_arrived)
    });
    node.wait_for_change(ChangeKind::Resolved, "HostnameDrift");
    assert!(node.changes().iter().all(|logged| logged.change != ChangeKind::Opened), "{:#?}", node.changes());
}
