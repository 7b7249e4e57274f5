//! The daemon goes on when the machine around it does not.

use nodehound::model::ChangeKind::{Opened, Resolved};

use crate::harness::{Node, PATIENCE, wait_until};

const CONFIG: &str =
    "state-dir = '/state'\nkubernetes.enabled = false\nholds = { malformed = '0s', join = '0s' }";
const BROKEN: &str = "/etc/cni/net.d/05-broken.conflist";
const REASON: &str = "CniConfigInvalid";

/// A file goes bad and is removed, and the daemon sees both.
#[track_caller]
fn assert_watching(node: &Node) {
    let sees =
        |wanted: bool| wait_until(REASON, PATIENCE, || node.reasons().contains(&REASON.into()) == wanted);
    node.write(BROKEN, "{");
    sees(true);
    node.sh(&format!("rm {BROKEN}"));
    sees(false);
}

#[track_caller]
fn wait_for_note(node: &Node, text: &str) {
    node.wait_for_sh(&format!("journalctl -u nodehound | grep '{text}'"));
}

fn main_pid(node: &Node) -> String {
    node.sh("systemctl show -P MainPID nodehound")
}

/// Starts the daemon anew with these lines in its unit.
fn restart_with(node: &Node, service: &str) {
    node.write("/etc/systemd/system/nodehound.service.d/test.conf", format!("[Service]\n{service}\n"));
    node.sh("systemctl daemon-reload; systemctl reset-failed; systemctl restart nodehound");
}

#[test]
fn the_daemon_outlasts_a_sick_machine() {
    let node = Node::boot(&["--no-kubernetes"]);
    node.sh("mkdir /state; mount -t tmpfs -o size=256k tmpfs /state");
    node.start_nodehound(CONFIG);
    devices_among_the_files(&node);
    a_full_or_read_only_disk(&node);
    a_stopped_journald(&node);
    no_descriptors_left(&node);
    no_inotify(&node);
    a_frozen_daemon_is_restarted(&node);
}

/// The runtime's socket accepts and never answers, a mount hangs, and the network has too many routes and keeps changing.
const SICKNESS: &str = r#"
    mv /run/containerd/containerd.sock{,.real}
    systemd-run -q -u mute systemd-socket-activate --accept -l /run/containerd/containerd.sock sleep inf
    mkdir -p /var/log/containers; hang /var/log/containers
    for n in $(seq 200); do echo "link add idle$n type bridge"; done | ip -batch -
    systemd-run -q -u churn sh -c 'while :; do ip link add churn type veth peer name churned; ip link delete churn; done'"#;
const TOO_MANY_ROUTES: &str = r#"
    awk 'BEGIN { for (n = 0; n < 51000; n++) printf "route add blackhole 100.64.%d.%d\n", n / 256, n % 256 }' | ip -batch -"#;

#[test]
fn probes_that_are_stuck_delay_no_other_and_pile_nothing_up() {
    let node = Node::boot(&["--bind", "/dev/fuse:/opt/fuse"]);
    node.start_pod("default", "idle", "sleep inf");
    node.start_nodehound(CONFIG);
    node.write("/share/tools.sh", include_str!("machine/tools.sh"));
    let pid = main_pid(&node);
    let use_of = |what: &str| node.sh(&format!("ls /proc/{pid}/{what} | wc -l")).parse::<u32>().unwrap();
    let healthy = (use_of("task"), use_of("fd"));

    node.sh(&format!(". /share/tools.sh; {SICKNESS}"));
    node.wait_for_problem("FilesystemHung");
    for round in 0..10 {
        assert_watching(&node);
        if round == 5 {
            node.sh(&format!("systemctl stop churn; {TOO_MANY_ROUTES}"));
        }
        let sick = (use_of("task"), use_of("fd"));
        assert!(sick.0 <= healthy.0 + 12 && sick.1 <= healthy.1 + 24, "{healthy:?} became {sick:?}");
    }
    // So many routes have overflowed the queue of notifications, and the probe must still hear the next one.
    node.sh("ip link set cni0 down");
    node.wait_for_problem("PodLinkBroken");
    node.sh("ip link set cni0 up; systemctl stop hang; umount -l /var/log/containers");
    node.wait_for_problem("RuntimeHung");
    node.sh("systemctl stop mute; mv /run/containerd/containerd.sock{.real,}; ip route flush type blackhole");
    node.wait_for_no_problems();
    let is_staged =
        |reason: &str| [REASON, "FilesystemHung", "PodLinkBroken", "RuntimeHung"].contains(&reason);
    assert!(node.changes().iter().all(|logged| is_staged(&logged.reason)), "{:#?}", node.changes());
    assert_eq!(main_pid(&node), pid);
}

/// Both are /dev/zero, which never ends.
fn devices_among_the_files(node: &Node) {
    let (pid, log) = (main_pid(node), "/var/log/pods/kube-system_device_1/main/0.log");
    node.sh(&format!("mkdir -p $(dirname {log}); mknod {log} c 1 5; mknod {BROKEN} c 1 5"));
    assert!(node.wait_for_problem(REASON).summary.contains("not a regular file"));
    node.sh(&format!("rm {BROKEN}"));
    node.wait_for_no_problems();
    assert_watching(node);
    assert_eq!(main_pid(node), pid);
}

fn a_full_or_read_only_disk(node: &Node) {
    node.sh("cat /dev/zero >/state/filler || true");
    assert_watching(node);
    wait_for_note(node, "cannot save state in /state: No space left");
    restart_with(node, "");
    assert_watching(node);
    node.sh("rm /state/filler");
    assert_watching(node);
    wait_for_note(node, "state is being saved again");

    restart_with(node, "ReadOnlyPaths=/state");
    assert_watching(node);
    wait_for_note(node, "Read-only file system");
    restart_with(node, "");
}

fn a_stopped_journald(node: &Node) {
    let (pid, opened) = (main_pid(node), node.count_changes(Opened, REASON));
    node.sh("systemctl kill --signal=STOP systemd-journald");
    assert_watching(node);
    node.sh("systemctl kill --signal=CONT systemd-journald");
    wait_until("the held-up report", PATIENCE, || node.count_changes(Opened, REASON) == opened + 1);
    node.wait_for_change(Resolved, REASON);
    assert_eq!(main_pid(node), pid);
}

fn no_descriptors_left(node: &Node) {
    let pid = main_pid(node);
    let limit = node.sh(&format!(
        "prlimit --pid {pid} --nofile --output SOFT --noheadings; prlimit --pid {pid} --nofile=3:"
    ));
    node.sh("touch /etc/cni/net.d/ignored");
    node.wait_for_change(Opened, "SourceUnreadable");
    node.sh(&format!("prlimit --pid {pid} --nofile={limit}:"));
    assert_watching(node);
    assert_eq!(main_pid(node), pid);
}

/// The limits on inotify are the real machine's, so the calls are refused instead.
fn no_inotify(node: &Node) {
    for call in ["inotify_add_watch:ENOSPC", "inotify_init1:EMFILE"] {
        restart_with(node, &format!("SystemCallFilter=~{call}"));
        assert_watching(node);
        node.wait_for_sh("curl -s localhost:20258/metrics | grep 'source_polling{source=\"journal\"} 1'");
    }
    wait_for_note(node, "polled instead");
}

fn a_frozen_daemon_is_restarted(node: &Node) {
    restart_with(node, "WatchdogSec=3\nWatchdogSignal=KILL\nRestartSec=0");
    let pid = main_pid(node);
    node.sh(&format!("kill -STOP {pid}"));
    wait_for_note(node, "Watchdog timeout");
    node.wait_for_sh(&format!(
        "test $(systemctl show -P MainPID nodehound) != {pid} && systemctl is-active nodehound"
    ));
    assert_watching(node);
}
