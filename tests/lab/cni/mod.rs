//! `check` says critical exactly when a real pod gets no network.

use std::process::Command;

use nodehound::model::{Report, Severity};

use crate::harness::{Node, Output, PROJECT};

/// It runs before the case's sandbox, so the journal holds only the failures of earlier cases.
const CHECK: &str = "nodehound check -o json --fail-on never";

fn cases(table: &str) -> impl Iterator<Item = (&str, &str)> {
    let rows = table.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '));
    rows.map(|(expected, script)| (expected, script.trim()))
}

/// Stages a case, and gives the critical reasons and the error, if any, of a sandbox started after.
fn stage(node: &Node, script: &str) -> (String, Option<String>) {
    let output =
        node.sh(&format!(". /share/tools.sh; restore; {script}; reload; {CHECK}; echo ===; sandbox || true"));
    let (json, error) = output.split_once("\n===").unwrap();
    let problems = serde_json::from_str::<Report>(json).unwrap().problems;
    let critical = problems.into_iter().filter(|problem| problem.severity == Severity::Critical);
    let reasons: Vec<_> = critical.map(|problem| problem.reason).collect();
    (
        if reasons.is_empty() { "-".into() } else { reasons.join(" ") },
        Some(error.trim().into()).filter(|_| !error.is_empty()),
    )
}

/// Gives what is wrong with `check`'s verdict on a case, if anything.
fn judge(node: &Node, (expected, script): (&str, &str), with_kubelet: bool) -> Option<String> {
    let (said, error) = stage(node, script);
    let agrees = |networked: bool| networked == (said == "-");
    if ![&said, "?"].contains(&expected) || !agrees(error.is_none()) {
        return Some(format!("{script}\n  expected {expected}, check said {said}, the sandbox {error:?}"));
    }
    (with_kubelet && !agrees(node.pod_gets_network()))
        .then(|| format!("{script}\n  check said {said}, and the kubelet's pod disagreed"))
}

#[test]
fn check_agrees_with_real_pods() {
    let node = Node::boot(&[]);
    node.install("");
    node.write("/share/tools.sh", include_str!("tools.sh"));
    let mut wrong: Vec<_> =
        cases(include_str!("pods.txt")).filter_map(|case| judge(&node, case, true)).collect();
    // It would go on tearing down the failed pods, on the bridge that the next case needs.
    node.sh("systemctl stop kubelet");
    node.write("/etc/nodehound/config.toml", "silence = ['KubeletStopped']");
    wrong.extend(cases(include_str!("sandboxes.txt")).filter_map(|case| judge(&node, case, false)));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));

    node.sh(". /share/tools.sh; restore; rm -r $DIR; mkdir $DIR; cp $GOOD $CONF");
    let said = |reason: &str| node.sh(CHECK).contains(reason);
    assert!(said("CniConfigNotLoaded") && !node.succeeds(". /share/tools.sh; sandbox"));
    node.sh("systemctl restart containerd");
    node.wait_for_sh(". /share/tools.sh; sandbox");
    assert!(!said("CniConfigNotLoaded"));
}

/// Only the agreement is asked for, since the tables' reasons are those of older plugins.
fn agrees_with_containerd_2(tables: &[&str]) {
    let options = Output::of(Command::new(format!("{PROJECT}/tests/lab/cluster-lab")).arg("options"));
    let node = Node::boot(&options.expect_success("cluster-lab options").lines().collect::<Vec<_>>());
    node.install("silence = ['KubeletStopped']");
    node.write("/share/tools.sh", include_str!("tools.sh"));
    // A sandbox that no kubelet asks for has no slice to go in.
    node.sh("/opt/node-lab/kubeadm/bin/runtime busybox
             sed -i /SystemdCgroup/d /etc/containerd/config.toml; systemctl restart containerd");
    let cases = tables.iter().flat_map(|table| cases(table));
    let wrong: Vec<_> = cases.filter_map(|(_, script)| judge(&node, ("?", script), false)).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn check_agrees_with_containerd_2_on_what_is_new() {
    agrees_with_containerd_2(&[include_str!("containerd2.txt")]);
}

#[test]
#[ignore = "repeats two hundred cases"]
fn check_agrees_with_containerd_2_on_the_other_tables() {
    agrees_with_containerd_2(&[include_str!("pods.txt"), include_str!("sandboxes.txt")]);
}
