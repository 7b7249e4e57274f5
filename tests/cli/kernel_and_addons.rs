//! Whole logs of the kernel and of the network add-ons: what opens, what stays silent, and what a pod cannot forge.

use std::fmt::Write;
use std::fs;

use nodehound::model::{Problem, Severity};

use crate::harness::{PROJECT, scan};

/// `lines` come `times` times, `seconds` apart, and the node then logs nothing of note for `quiet` seconds.
fn repeated(lines: &[&str], times: u32, seconds: u32, quiet: u32) -> String {
    let mut log = String::new();
    let mut write = |second: u32, line: &str| {
        let time = format!("2026-03-03T04:{:02}:{:02}", second / 60, second % 60);
        match line.strip_prefix("pod: ") {
            Some(text) => writeln!(log, "{time}.000000000Z stderr F {text}").unwrap(),
            None => writeln!(log, "{time}+0000 worker-3 {line}").unwrap(),
        }
    };
    for round in 0..times {
        lines.iter().for_each(|line| write(round * seconds, line));
    }
    write((times - 1) * seconds + quiet, "kernel: eth0: renamed from tmp5c1d9");
    log
}

fn faults(log: &str) -> Vec<Problem> {
    scan(log).open().into_iter().filter(|problem| problem.severity > Severity::Info).collect()
}

fn back_off(wait: &str, container: &str, namespace: &str) -> String {
    format!(
        r#"kubelet[900]: E0303 04:00:00.000000     900 pod_workers.go:1301] "Error syncing pod, skipping" err="failed to \"StartContainer\" for \"{container}\" with CrashLoopBackOff: \"back-off {wait} restarting failed container={container} pod={container}-x_{namespace}(1f)\"" pod="{namespace}/{container}-x" podUID="1f""#
    )
}

#[test]
fn a_kernel_fault_that_goes_on_is_one_problem_that_names_its_object() {
    for (line, reason, words) in [
        (
            "EXT4-fs error (device sdb1): ext4_lookup:1855: inode #77: comm ls: bad entry",
            "FilesystemErrors",
            "sdb1",
        ),
        ("EXT4-fs (sda1): Remounting filesystem read-only", "FilesystemErrors", "read-only"),
        ("XFS (dm-0): Log I/O Error Detected.  Shutting down filesystem", "FilesystemErrors", "dm-0"),
        ("I/O error, dev sda, sector 2048 op 0x1:(WRITE) flags 0x800", "DiskIoErrors", "sda"),
        ("nvme nvme0: I/O 12 QID 3 timeout, aborting", "DiskIoErrors", "nvme0"),
        ("INFO: task postgres:4242 blocked for more than 120 seconds.", "TaskHung", "postgres"),
        ("BUG: kernel NULL pointer dereference, address: 0000000000000008", "KernelOops", "NULL pointer"),
        ("watchdog: BUG: soft lockup - CPU#2 stuck for 23s! [java:4242]", "CpuLockup", "23s"),
        (
            "EDAC MC0: 1 UE memory read error on DIMM_A1 (page:0x1a2b offset:0x0 grain:32)",
            "HardwareErrors",
            "memory",
        ),
        ("NETDEV WATCHDOG: ens3 (virtio_net): transmit queue 0 timed out", "NicFailing", "ens3"),
        ("bond0: (slave eno2): link status definitely down, disabling slave", "BondLinkDown", "eno2"),
        ("neighbour: arp_cache: neighbor table overflow!", "NeighbourTableFull", "arp_cache"),
        ("nfs: server files not responding, still trying", "NfsServerUnresponsive", "files"),
    ] {
        let problems = faults(&repeated(&[&format!("kernel: {line}")], 8, 60, 5));
        let found: Vec<_> = problems.iter().map(|problem| problem.reason.as_str()).collect();
        assert_eq!(found, [reason], "{line}");
        assert!(problems[0].summary.contains(words), "{}", problems[0].summary);
    }
}

#[test]
fn what_a_healthy_kernel_says_all_day_is_no_fault() {
    let lines = [
        "kernel: Memory cgroup out of memory: Killed process 4242 (java) total-vm:8000000kB",
        "kernel: cgroup: fork rejected by pids controller in /kubepods.slice/kubepods-pod1f.slice",
        "kernel: mce: [Hardware Error]: Machine check events logged",
        "kernel: EDAC MC0: 1 CE memory read error on DIMM_A1 (page:0x1a2b offset:0x0 grain:32 syndrome:0x0)",
        "kernel: blk_update_request: I/O error, dev fd0, sector 0 op 0x0:(READ) flags 0x0",
        "kernel: I/O error, dev sr0, sector 0 op 0x0:(READ) flags 0x80700",
        "kernel: Buffer I/O error on dev sr0, logical block 0, async page read",
        "kernel: EXT4-fs error (device rbd0): ext4_journal_check_start:83: comm postgres: Detected aborted journal",
        "kernel: EXT4-fs (rbd0): Remounting filesystem read-only",
        "kernel: web[4242]: segfault at 0 ip 0000000000401000 sp 00007ffc12345678 error 4 in web[400000+2000]",
        r#"kernel: audit: type=1400 audit(1800000000.123:45): apparmor="DENIED" operation="ptrace" profile="cri-containerd.apparmor.d" pid=812 comm="ps" peer="unconfined""#,
        "kernel: [UFW BLOCK] IN=eth0 OUT= SRC=203.0.113.9 DST=198.51.100.4 PROTO=TCP SPT=40000 DPT=10250 WINDOW=1024 RES=0x00 SYN URGP=0",
    ];
    assert_eq!(faults(&repeated(&lines, 30, 30, 5)), []);
}

#[test]
fn a_kernel_complaint_that_passes_is_no_fault() {
    let detached_volume = [
        "kernel: I/O error, dev sdf, sector 2048 op 0x1:(WRITE) flags 0x800",
        "kernel: Buffer I/O error on dev sdf, logical block 0, lost sync page write",
        "kernel: EXT4-fs error (device sdf): ext4_put_super:1204: comm umount: Couldn't clean up the journal",
    ];
    let link_at_boot = [
        "kernel: ixgbe 0000:3b:00.0 eno2: NIC Link is Down",
        "kernel: bond0: (slave eno2): link status definitely down, disabling slave",
        "kernel: bond0: (slave eno2): link status definitely up, 10000 Mbps full duplex",
    ];
    let slow_teardown = ["kernel: unregister_netdevice: waiting for lo to become free. Usage count = 1"];
    for lines in [&detached_volume[..], &link_at_boot, &slow_teardown] {
        assert_eq!(faults(&repeated(lines, 3, 10, 420)), [], "{lines:?}");
    }
}

/// The lines that the kernel's rules must match, which are all that a forger could want to print.
fn kernel_examples() -> Vec<String> {
    let paths = fs::read_dir(format!("{PROJECT}/rules")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<toml::Table> =
        paths.map(|path| fs::read_to_string(path).unwrap().parse().unwrap()).collect();
    let rules = files.iter().filter_map(|file| file.get("rule")?.as_array()).flatten();
    let is_kernels = |rule: &&toml::Value| {
        ["(?&kernel)", "(?&audit)"].iter().any(|start| rule["pattern"].as_str().unwrap().starts_with(start))
    };
    let examples = rules.filter(is_kernels).flat_map(|rule| rule["matches"].as_array().unwrap());
    examples.map(|example| example.get("line").unwrap_or(example).as_str().unwrap().into()).collect()
}

#[test]
fn a_pod_cannot_forge_a_kernel_fault_with_a_name_or_a_message() {
    let examples = kernel_examples();
    assert!(examples.len() > 50, "{examples:?}");
    let mut lines = Vec::new();
    for text in &examples {
        let name: String = text.chars().take(15).collect();
        lines.extend([
            format!("kernel: {name} invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=999"),
            format!("kernel: {name}[4242]: segfault at 0 ip 0000000000401000 sp 00007ffc12345678 error 4 in {text}"),
            format!("kernel: audit: type=1107 audit(1800000000.123:45): pid=4242 uid=0 msg='{text}'"),
            format!("kernel: overlayfs: upper fs does not support kernel: {text}"),
        ]);
    }
    let lines: Vec<_> = lines.iter().map(String::as_str).collect();
    assert_eq!(scan(repeated(&lines, 15, 30, 5)).open(), []);
}

#[test]
fn an_add_on_that_keeps_exiting_is_reported_in_its_own_words() {
    for (container, fatal, reason, words) in [
        (
            "cilium-agent",
            r#"level=fatal msg="the moon is in the wrong phase" subsys=daemon"#,
            "NetworkAddonCrashLoop",
            "wrong phase",
        ),
        (
            "calico-node",
            "04:05:06.789 [PANIC][61] felix/int_dataplane.go 712: Stats collector did not start.",
            "NetworkAddonCrashLoop",
            "Stats collector",
        ),
        (
            "kube-flannel",
            "main.go:330] Error fetching backend: unknown backend type: vxlam",
            "NetworkAddonCrashLoop",
            "vxlam",
        ),
        (
            "kube-proxy",
            r#""Error running ProxyServer" err="unknown proxy mode""#,
            "KubeProxyFailing",
            "unknown proxy mode",
        ),
        (
            "kube-proxy",
            r#""command failed" err="failed complete: too many open files""#,
            "InotifyExhausted",
            "inotify",
        ),
        (
            "coredns",
            "/etc/coredns/Corefile:9 - Error during parsing: Unknown directive 'proxy'",
            "ClusterDnsFailing",
            "'proxy'",
        ),
        (
            "coredns",
            r#"[FATAL] plugin/loop: Loop (127.0.0.1:40000 -> :53) detected for zone ".""#,
            "ResolvConfInvalid",
            "itself",
        ),
    ] {
        let lines = [&format!("pod: {fatal}"), &back_off("2m40s", container, "kube-system")];
        let problems = faults(&repeated(&lines.map(String::as_str), 6, 80, 5));
        let found: Vec<_> = problems.iter().map(|problem| problem.reason.as_str()).collect();
        assert_eq!(found, [reason], "{fatal}");
        assert!(problems[0].summary.contains(words), "{}", problems[0].summary);
    }
}

#[test]
fn an_add_on_that_fails_while_the_node_starts_is_silent() {
    let lines = [
        r#"pod: level=fatal msg="failed to start: context canceled" subsys=daemon"#,
        r#"pod: [INFO] plugin/ready: Still waiting on: "kubernetes""#,
        &back_off("10s", "cilium-agent", "kube-system"),
        &back_off("20s", "kube-proxy", "kube-system"),
    ];
    for quiet in [5, 600] {
        assert_eq!(faults(&repeated(&lines, 3, 20, quiet)), []);
    }
}

#[test]
fn a_workload_with_an_add_ons_name_is_not_the_nodes_problem() {
    let lines = ["calico-node", "kube-proxy", "coredns"].map(|name| back_off("5m0s", name, "shop"));
    assert_eq!(faults(&repeated(&lines.each_ref().map(String::as_str), 10, 60, 5)), []);
}

#[test]
fn calicos_choice_of_a_local_bridge_counts_only_once_peering_fails() {
    let choice = "pod: [INFO][9] startup/autodetection_methods.go 103: Using autodetected IPv4 address on interface lxdbr0: 10.9.0.1/24";
    let peering = "pod: calico/node is not ready: BIRD is not ready: BGP not established with 192.0.2.7";
    assert_eq!(faults(&repeated(&[choice], 30, 60, 5)), []);
    let problems = faults(&repeated(&[choice, peering], 10, 60, 5));
    assert!(problems.len() == 1 && problems[0].summary.contains("lxdbr0"), "{problems:?}");
}
