//! The daemon under the shipped unit: what it stays silent about, its condition, and its two repairs.

use nodehound::model::ChangeKind::{FixFailed, FixPlanned, Fixed, Opened};

use super::{boot, run};
use crate::harness::{Node, PATIENCE, wait_until};

const CONDITION: &str = "KubeletOrRuntimeProblem";
const HELD_REASONS: [&str; 4] = ["KubeletStopped", "KubeletHung", "RuntimeStopped", "RuntimeHung"];
const BOTH_ON: &str = "fix = { kubelet-restart = 'on', hung-runtime = 'on' }";

#[track_caller]
fn wait_for_refusal(node: &Node, cause: &str) {
    wait_until(cause, PATIENCE, || {
        node.changes().iter().any(|logged| logged.change == FixFailed && logged.message.contains(cause))
    });
}

#[test]
fn restarts_and_a_burst_of_pods_raise_nothing() {
    let node = boot(&[]);
    // The hold after a boot would cover much of this by itself.
    node.start_nodehound("holds.boot = '0s'");
    for _ in 0..10 {
        run(&node, "restart containerd; restart kubelet");
        assert_eq!(node.check(), []);
    }
    run(
        &node,
        r#"seq 50 | jq '{apiVersion: "v1", kind: "Pod", metadata: {name: "burst-\(.)"},
            spec: {nodeName: "worker128", containers: [{name: "c", image: "localhost/busybox:lab"}]}}' | kubectl create -f -
        kubectl wait --for=condition=Ready pods --all --timeout=240s"#,
    );
    assert_eq!((node.check(), node.changes()), (vec![], vec![]));
}

#[test]
fn a_hang_is_repaired_and_a_stop_is_only_reported() {
    let node = boot(&[]);
    let short = |reason| format!("[[reason]]\nname = '{reason}'\nhold = {{ count = 2, for = '1s' }}\n");
    node.write("/etc/nodehound/rules.d/holds.toml", HELD_REASONS.map(short).concat());
    node.start_pod("default", "bystander", "sleep 6000");
    node.wait_for_sh("kubectl wait --for=condition=Ready pod/bystander --timeout=5s");
    let bystander = node.sh("pgrep -f '^sleep 6000'");
    let pids = || run(&node, "pid kubelet; pid containerd");
    let before = pids();

    run(&node, "kill -STOP $(pid kubelet) $(pid containerd)");
    node.start_nodehound("");
    node.wait_for_condition(CONDITION, "True");
    assert!(
        node.wait_for_change(FixPlanned, "RuntimeHung").message.contains("would restart containerd.service")
    );

    let kill_mode = "/etc/systemd/system/containerd.service.d/kill.conf";
    node.write(kill_mode, "[Service]\nKillMode=control-group\n");
    node.sh("systemctl daemon-reload");
    node.start_nodehound(BOTH_ON);
    wait_for_refusal(&node, "would kill running pods");
    wait_for_refusal(&node, "the runtime does not answer either");
    assert_eq!(pids(), before);

    node.sh(&format!("rm {kill_mode}; systemctl daemon-reload"));
    for reason in ["RuntimeHung", "KubeletHung"] {
        assert!(node.wait_for_change(Fixed, reason).message.contains("verified"));
    }
    node.wait_for_condition(CONDITION, "False");
    assert!(pids().lines().zip(before.lines()).all(|(now, then)| now != then));
    assert_eq!(node.sh("pgrep -f '^sleep 6000'"), bystander);

    node.sh("systemctl stop kubelet containerd");
    node.wait_for_problem("KubeletStopped");
    node.wait_for_problem("RuntimeStopped");
    node.try_sh("nodehound fix --yes");
    assert_eq!(pids(), "0\n0");
    node.sh("systemctl start containerd kubelet");
    node.wait_for_no_problems();
    let mut opened: Vec<_> = node
        .changes()
        .into_iter()
        .filter(|logged| logged.change == Opened)
        .map(|logged| logged.reason)
        .collect();
    opened.sort();
    assert_eq!(opened, ["KubeletHung", "KubeletStopped", "RuntimeHung", "RuntimeStopped"]);
}
