//! The machine under the kubelet fails in one way at a time, and that gives exactly one problem.

use nodehound::model::{Outcome, Problem, Severity};

use crate::harness::{Node, PATIENCE, wait_for, wait_until};

const TOOLS: &str = include_str!("tools.sh");
const CONFIG: &str = "holds = { absent = '2s', boot = '0s' }";

fn run(node: &Node, script: &str) -> String {
    node.sh(&format!("{TOOLS}\n{script}"))
}

/// Informative problems are left out, since a busy host may be stalled.
fn said(problems: Vec<Problem>) -> Vec<String> {
    let pages = problems.into_iter().filter(|problem| problem.severity > Severity::Info);
    pages.map(|problem| format!("{} {}: {}", problem.severity, problem.reason, problem.summary)).collect()
}

/// Waits until `look` gives one problem that starts with `wanted`, or none if that is empty.
#[track_caller]
fn expect(wanted: &str, look: impl Fn() -> Vec<Problem>) {
    let mut last = Vec::new();
    wait_until(&format!("only {wanted:?}"), PATIENCE, || {
        let now = said(look());
        if now != last {
            eprintln!("{now:#?}");
        }
        last = now;
        last.len() == usize::from(!wanted.is_empty()) && last.iter().all(|said| said.starts_with(wanted))
    });
}

/// Stages a fault for `check`, which must name it alone, and mends it.
#[track_caller]
fn checked(node: &Node, stage: &str, wanted: &str, mend: &str) {
    run(node, stage);
    expect(wanted, || node.check());
    run(node, mend);
    expect("", || node.check());
}

/// The same for the daemon too, which runs in its sandbox.
#[track_caller]
fn watched(node: &Node, stage: &str, wanted: &str, mend: &str) {
    run(node, stage);
    expect(wanted, || node.problems());
    checked(node, "", wanted, mend);
    expect("", || node.problems());
}

#[test]
fn file_systems() {
    let node = Node::boot(&[]);
    run(
        &node,
        "own_disk /var/lib/cni size=8m,nr_inodes=200; own_disk /srv/full; fill /srv/full; own_disk /srv/ro ro",
    );
    node.start_nodehound(CONFIG);
    assert_eq!(said(node.check()), [""; 0], "other file systems are none of ours");

    watched(
        &node,
        "fill /var/lib/cni; pod_fails 'no space left'",
        "critical DiskFull: The file system of /var/lib/cni is out of space: 0 B of 8.00 MiB free",
        "advice . | grep /var/lib/cni/fill; rm /var/lib/cni/fill; drop_pods",
    );
    watched(
        &node,
        "mount -o remount,ro /var/lib/cni; pod_fails 'read-only file'",
        "critical FilesystemReadOnly: The file system of /var/lib/cni is read-only",
        "advice .; drop_pods",
    );
    node.sh("systemctl stop nodehound");
    checked(
        &node,
        "fill_inodes /var/lib/cni; pod_fails 'no space left'",
        "critical DiskFull: The file system of /var/lib/cni is out of inodes: 0 of 200 free",
        "advice . | grep /var/lib/cni/fill; rm -r /var/lib/cni/fill; drop_pods",
    );
    checked(
        &node,
        "own_disk /var/log/pods; fill /var/log/pods",
        "critical DiskFull: The file system of /var/log/pods is out of space",
        "rm /var/log/pods/fill",
    );
    checked(
        &node,
        "mount -o remount,size=64m /run; fill /run; pod_fails 'no space left'",
        "critical DiskFull: The file system of /run/containerd is out of space",
        "rm /run/fill; drop_pods",
    );
    checked(
        &node,
        "mount -o remount,bind,ro /var/lib/kubelet; pod_fails 'read-only file'",
        "critical FilesystemReadOnly: /var/lib/kubelet is mounted read-only for the kubelet",
        "advice .; drop_pods",
    );
    node.wait_for_pod_network();

    checked(
        &node,
        "systemctl stop kubelet; cp -a /var/lib/kubelet /root/; own_disk /var/lib/kubelet size=100m
         cp -a /root/kubelet /var/lib/; flags '--eviction-hard=nodefs.available<20%'
         fallocate -l 75M /var/lib/kubelet/fill",
        "warning DiskFull: The file system of /var/lib/kubelet is running out of space",
        "rm /var/lib/kubelet/fill",
    );
}

#[test]
fn a_hung_file_system_delays_nothing_else() {
    let node = Node::boot(&["--bind", "/dev/fuse:/opt/fuse"]);
    node.start_nodehound(CONFIG);
    for dir in ["/var/lib/cni", "/var/log/pods", "/var/lib/kubelet"] {
        run(&node, &format!("mkdir -p {dir}; hang {dir}"));
        let json = node.sh("timeout 25 nodehound check -o json --fail-on never");
        let report: nodehound::model::Report = serde_json::from_str(&json).unwrap();
        let wanted = format!("critical FilesystemHung: The file system of {dir} is hung and does not answer");
        assert_eq!(said(report.problems), [wanted.as_str()]);
        if dir == "/var/lib/cni" {
            node.sh("systemctl reload nodehound");
            expect(&wanted, || node.problems());
            let stuck = run(&node, "cat /proc/$(pid nodehound)/task/*/comm | grep -c statvfs");
            assert!(stuck.parse::<u32>().unwrap() <= 4, "{stuck} threads");
        }
        run(&node, &format!("systemctl stop hang; umount -l {dir}"));
    }
    expect("", || node.check());
    expect("", || node.problems());
}

#[test]
fn limits() {
    let node = Node::boot(&[]);
    node.start_nodehound(CONFIG);
    watched(
        &node,
        "leave_tasks containerd 2; pod_fails 'temporarily unavailable'",
        "critical TasksExhausted: Tasks (processes and threads) have run out for containerd.service",
        "advice .; drop_pods",
    );
    watched(
        &node,
        "leave_descriptors containerd 2; pod_fails 'too many open'",
        "critical DescriptorsExhausted: File descriptors have run out for containerd",
        "advice .; drop_pods",
    );
    node.sh("systemctl stop nodehound");
    checked(
        &node,
        "leave_descriptors kubelet -10",
        "critical DescriptorsExhausted: File descriptors have run out for the kubelet",
        "advice .",
    );

    // The limit is the host's, so the kernel is made to refuse this one process.
    let refused = "systemd-run -q -P -p SystemCallFilter=~inotify_add_watch -p SystemCallErrorNumber=ENOSPC \
                   nodehound check -o json --fail-on never | jq -r '.problems[].summary'";
    assert!(node.sh(refused).contains("run out of inotify watches: root has all"));

    run(&node, "flags --pod-max-pids=20");
    node.start_pod(
        "default",
        "greedy",
        "while :; do sh -c 'while sleep 999 & do :; done'; done 2>/dev/null & wait; exec sleep inf",
    );
    node.wait_for_sh("grep -r '^max [1-9]' --include=pids.events /sys/fs/cgroup/{pids/,}kubepods 2>/dev/null | grep . || test ${PIPESTATUS[1]} = 0");
    node.try_sh("kubectl exec greedy -- true");
    expect("", || node.check());

    checked(
        &node,
        "drop_pods; systemctl set-property --runtime kubelet TasksMax=5; restart kubelet",
        "critical TasksExhausted: ",
        "systemctl set-property --runtime kubelet TasksMax=infinity; restart kubelet",
    );
}

#[test]
fn the_clock_and_the_address() {
    let node = Node::boot(&[]);
    node.install(CONFIG);
    // The clock is the host's, so libfaketime moves it for one process.
    let faked =
        "LD_PRELOAD='/usr/$LIB/faketime/libfaketimeMT.so.1' FAKETIME_DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1";
    let check_at = |offset: &str| {
        let json = node.sh(&format!("{faked} FAKETIME={offset} nodehound check -o json --fail-on never"));
        serde_json::from_str::<nodehound::model::Report>(&json).unwrap().problems
    };
    let row = || node.report("check").checked.into_iter().find(|row| row.name == "clock");
    wait_for("the clock to pass", PATIENCE, || row().filter(|row| row.outcome == Outcome::Pass));
    expect("warning ClockSkewed: This node's clock is 10m ahead of the API server's", || check_at("+10m"));
    expect("critical ClockSkewed: This node's clock is behind: it shows a time before", || check_at("-30d"));

    checked(
        &node,
        "flags --node-ip=192.0.2.77; until journalctl -u kubelet | grep 'validate nodeIP'; do sleep 0.5; done",
        "warning NodeIpInvalid: The kubelet is told to use 192.0.2.77 as the node's IP, but no link has",
        "advice '^ip'; ip address add 192.0.2.77/32 dev lo",
    );
}
