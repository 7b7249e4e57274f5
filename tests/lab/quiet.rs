//! A healthy node is silent, and a broken conflist is one problem.

use std::time::Duration;

use nodehound::config::Holds;
use nodehound::model::ChangeKind::{Opened, Resolved};
use nodehound::model::Outcome;

use crate::harness::{CONFLIST, GOOD_CONFLIST, NODE_NAME, Node, PATIENCE, wait_until};

/// How long a network add-on's upgrade may leave the node without a config or plugins.
const UPGRADE_GAP: Duration = Duration::from_secs(90);
/// The kubelet complains every 5 s, so this many complaints outlast every hold but the one for upgrades.
const COMPLAINTS: usize = 5;

#[test]
fn a_healthy_node_raises_nothing() {
    let node = Node::boot(&[]);
    node.start_nodehound("");
    node.sh("systemctl enable nodehound && systemctl restart kubelet");
    (0..3).for_each(|_| node.wait_for_pod_network());
    node.reboot(NODE_NAME);
    node.wait_for_sh("kubectl get --raw /readyz && systemctl is-active nodehound");
    node.wait_for_pod_network();
    assert_eq!((node.problems(), node.check(), node.changes()), (vec![], vec![], vec![]));

    // The hold after boot would otherwise cover the gap by itself.
    node.start_nodehound("holds.boot = '0s'");
    let complaints = || -> usize {
        node.sh("journalctl -b -u kubelet | grep -c 'runtime network not ready' || true").parse().unwrap()
    };
    let earlier = complaints();
    node.sh("rm /etc/cni/net.d/* /opt/cni/bin/*");
    node.start_pod("default", "waiting", "sleep 600");
    wait_until("the daemon to see the gap", PATIENCE, || {
        node.report("status")
            .checked
            .iter()
            .any(|row| row.name == "CNI config" && row.outcome == Outcome::Fail)
    });
    wait_until("the kubelet to complain", PATIENCE, || complaints() >= earlier + COMPLAINTS);
    assert!(Holds::default().absent > UPGRADE_GAP);
    node.sh(&format!("cp /usr/lib/cni/* /opt/cni/bin/ && cp {GOOD_CONFLIST} {CONFLIST}"));
    node.wait_for_sh("kubectl wait --for=condition=Ready pod/waiting --timeout=5s");
    node.wait_for_sh("nodehound status | grep -q 'ok  *CNI plugin bridge'");
    assert_eq!((node.problems(), node.changes()), (vec![], vec![]));

    breaking_the_conflist_opens_one_problem(&node);
}

fn breaking_the_conflist_opens_one_problem(node: &Node) {
    // Only a watch can be this quick. The best round counts, since other nodes share the processors.
    let delays = [1, 2, 3].map(|round| break_and_mend(node, round));
    assert!(delays.iter().any(|delay| *delay < 3.0), "opened after {delays:.2?} s");
}

/// Returns the seconds from the write to the report.
fn break_and_mend(node: &Node, round: usize) -> f64 {
    let broken: f64 = node.sh(&format!("date +%s.%N; echo '{{ \"name\": ' >{CONFLIST}")).parse().unwrap();
    let problem = node.wait_for_problem("CniConfigInvalid");
    assert_eq!((&*problem.subject, &*problem.fields["line"]), (CONFLIST, "1"));
    node.wait_for_sh("systemctl status nodehound | grep -q 'Status: \"CniConfigInvalid'");
    node.sh(&format!("cp {GOOD_CONFLIST} {CONFLIST}"));
    node.wait_for_no_problems();
    wait_until("the resolution", PATIENCE, || node.count_changes(Resolved, "CniConfigInvalid") == round);
    assert_eq!(node.changes().iter().filter(|logged| logged.change == Opened).count(), round);
    let opened = "journalctl NODEHOUND_REASON=CniConfigInvalid NODEHOUND_CHANGE=opened -n 1 -o json";
    node.sh(&format!("{opened} | jq -r .__REALTIME_TIMESTAMP")).parse::<f64>().unwrap() / 1e6 - broken
}
