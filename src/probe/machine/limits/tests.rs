use super::*;
use crate::host::scratch::Scratch;
use crate::model::Severity::{self, Critical, Warning};

/// A node with cgroup v2, on which containerd has the PID 70.
fn node() -> Scratch {
    let node = Scratch::stopped("kubeadm");
    node.start("70 1 containerd /system.slice/containerd.service containerd", 10);
    node.write("/proc/loadavg", "0.10 0.20 0.30 2/900 4711\n");
    node.write("/proc/sys/kernel/pid_max", "4194304\n");
    node.write("/proc/sys/kernel/threads-max", "60000\n");
    limit(&node, "system.slice", "500", "max");
    node
}

fn limit(node: &Scratch, cgroup: &str, current: &str, max: &str) {
    node.write(&format!("/sys/fs/cgroup/{cgroup}/pids.current"), current);
    node.write(&format!("/sys/fs/cgroup/{cgroup}/pids.max"), max);
}

fn worst(node: &Scratch, is_failing: bool) -> Option<(String, Severity)> {
    let daemon = Daemon { name: "containerd", pid: Some(70), unit: None, starts_pods: true };
    let (gauges, mut report) = (tasks::read(&node.root, &[daemon]), ProbeReport::default());
    judge(&gauges, (TASKS, "tasks", tasks_exhausted::MEASURED), is_failing, &mut report);
    let fault = report.faults.pop()?;
    let said = ["holder", "setting", "used", "limit"].map(|name| fault.fields[name].as_str()).join(" ");
    Some((said, fault.severity.unwrap_or(Critical)))
}

#[test]
fn the_tightest_limit_on_tasks_is_named() {
    let node = node();
    limit(&node, "kubepods.slice/kubepods-pod1.slice", "100", "100");
    limit(&node, "system.slice/cron.service", "5", "5");
    assert_eq!(worst(&node, true), None, "a pod's or another unit's limit is none of ours");

    node.write("/proc/loadavg", "0.10 0.20 0.30 2/55000 4711\n");
    assert_eq!(worst(&node, false), Some(("the machine kernel.threads-max 55000 60000".into(), Warning)));
    limit(&node, "kubepods.slice", "990", "1000");
    assert_eq!(worst(&node, false), Some(("the cgroup of all pods pids.max 990 1000".into(), Critical)));
    limit(&node, "system.slice", "500", "505");
    assert_eq!(worst(&node, false), Some(("system.slice TasksMax 500 505".into(), Critical)));
    limit(&node, "system.slice/containerd.service", "80", "60");
    node.write("/proc/70/cgroup", "0::/../../../system.slice/containerd.service\n");
    assert_eq!(worst(&node, false), Some(("containerd.service TasksMax 80 60".into(), Critical)));
}

#[test]
fn a_tight_limit_is_blamed_only_while_something_fails() {
    let node = node();
    node.write("/proc/70/cgroup", "3:pids:/runtime\n0::/system.slice/containerd.service\n");
    limit(&node, "pids/runtime", "30", "70");
    assert_eq!(worst(&node, false), None);
    assert_eq!(worst(&node, true), Some(("the cgroup /runtime pids.max 30 70".into(), Critical)));
}

#[test]
fn without_the_cgroups_the_chart_value_is_named() {
    let node = node();
    node.remove("/sys");
    assert!(tasks::read(&node.root, &[]).unread[0].contains("hostPaths.extra"));
}

#[test]
fn the_machines_open_files_count_only_against_a_real_limit() {
    let node = node();
    node.write("/proc/sys/fs/file-nr", "9500\t0\t10000\n");
    assert_eq!(descriptors::read(&node.root, &[]).read[0].severity(false), Some(Warning));
    node.write("/proc/sys/fs/file-nr", "9500\t0\t9223372036854775807\n");
    assert_eq!(descriptors::read(&node.root, &[]).read, []);
}

#[test]
fn only_a_stall_of_all_tasks_is_pressure() {
    let node = node();
    let stalled = |memory: u32, io: u32| {
        for (file, share) in [("memory", memory), ("io", io)] {
            let text = format!(
                "some avg10=99 avg60=99 avg300=99 total=1\nfull avg10=0 avg60={share} avg300=0 total=1\n"
            );
            node.write(&format!("/proc/pressure/{file}"), &text);
        }
        let mut report = ProbeReport::default();
        pressure::judge(&node.root, &mut report);
        report.faults.pop().map(|fault| fault.fields["resource"].clone())
    };
    assert_eq!(
        [stalled(5, 40), stalled(5, 60), stalled(20, 60)],
        [None, Some("I/O".into()), Some("memory".into())]
    );
}
