//! What the machine and its two daemons can run out of besides disk: tasks, descriptors, inotify
//! and time to run.

mod descriptors;
mod gauge;
mod inotify;
mod pressure;
mod tasks;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::path::Path;

use self::gauge::{Gauge, Gauges};
use super::recovery::Recovery;
use super::{is_running_node, outcome, pace};
use crate::config::RuntimeKind;
use crate::host::{Layout, Root, process};
use crate::model::variant::{descriptors_exhausted, tasks_exhausted};
use crate::model::{Check, Outcome, ProbeReport, Variant};
use crate::probe::{Look, Next, Probe, ProbeKind};

const TASKS: &str = "TasksExhausted";
const DESCRIPTORS: &str = "DescriptorsExhausted";
const INOTIFY: &str = "InotifyExhausted";
const STALLED: &str = "MachineStalled";

pub const KIND: ProbeKind = ProbeKind {
    name: "limits",
    reasons: &[TASKS, DESCRIPTORS, INOTIFY, STALLED],
    follows: &["PodSandboxFailed", "CniPluginExecFailed", "PlegUnhealthy"],
    needs_fresh_snapshot: false,
    new: |start| Box::new(Limits(Recovery::new(start))),
};

struct Limits(Recovery);

struct Daemon {
    name: &'static str,
    /// It is absent while the daemon does not run.
    pid: Option<u32>,
    unit: Option<String>,
    starts_pods: bool,
}

/// The runtime comes first, so that a cgroup that holds both is judged by its greater need.
fn daemons(root: &Root, Layout { runtime, kubelet, .. }: &Layout) -> [Daemon; 2] {
    let name = match runtime.kind {
        RuntimeKind::Containerd => "containerd",
        RuntimeKind::Crio => "CRI-O",
        RuntimeKind::Dockershim => "Docker",
    };
    // The snapshot may be older than the process's exit, and the PID may be another's by now.
    let running = |pid: Option<u32>, started| pid.filter(|pid| process::start_time(root, *pid) == started);
    [
        Daemon {
            name,
            pid: running(runtime.pid, runtime.started),
            unit: runtime.unit.clone(),
            starts_pods: true,
        },
        Daemon {
            name: "the kubelet",
            pid: running(kubelet.pid, kubelet.started),
            unit: kubelet.unit.clone(),
            starts_pods: false,
        },
    ]
}

impl Probe for Limits {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        if !is_running_node(look.node, "limits", report) {
            return Next::default();
        }
        let (root, at) = (&look.node.root, (look.known, look.node.now()));
        let daemons = daemons(root, &look.node.layout);
        let is_failing = |reason| at.0.logged.get(reason).is_some_and(|lines| lines.is_current(at.1));
        // A daemon that dies of a limit takes its count with it, and starts again with a low one.
        let is_settled = |daemon: &Daemon| {
            let age = || process::clock(root)?.checked_sub(process::start_time(root, daemon.pid?)?);
            age().is_some_and(|age| age >= SETTLING_TIME)
        };
        let are_settled = daemons.iter().all(is_settled);

        let mut has_lines = false;
        for (reason, row, variant, gauges) in [
            (TASKS, "tasks", tasks_exhausted::MEASURED, tasks::read(root, &daemons)),
            (DESCRIPTORS, "open files", descriptors_exhausted::MEASURED, descriptors::read(root, &daemons)),
        ] {
            let is_failing = is_failing(reason);
            if !judge(&gauges, (reason, row, variant), is_failing, report) && is_failing && !are_settled {
                report.unknown.push(reason.into());
                has_lines = true;
            }
            let has_room = gauges.unread.is_empty() && !gauges.read.iter().any(Gauge::is_tight);
            has_lines |= self.0.settle(reason, at, report, |_| has_room);
        }
        inotify::judge(root, at.0.logged.contains_key(INOTIFY), report);
        has_lines |= self.0.settle(INOTIFY, at, report, |_| are_settled || !is_failing(INOTIFY));

        let next = pace(report, has_lines);
        pressure::judge(root, report);
        next
    }

    fn memory(&self) -> Option<serde_json::Value> {
        self.0.memory()
    }
}

/// By this age a daemon has made the threads, sockets and watches that it starts with.
const SETTLING_TIME: std::time::Duration = std::time::Duration::from_secs(5);

/// Reports the gauge that is worst off, and gives whether there is one.
fn judge(
    gauges: &Gauges,
    (reason, row, variant): (&str, &str, Variant),
    is_failing: bool,
    report: &mut ProbeReport,
) -> bool {
    let faulty = gauges.read.iter().filter_map(|gauge| Some((gauge, gauge.severity(is_failing)?)));
    let worst = faulty.min_by_key(|(gauge, severity)| (Reverse(*severity), gauge.headroom()));
    report.faults.extend(worst.map(|(gauge, severity)| gauge.fault(reason, severity).variant(variant)));
    if !gauges.read.is_empty() {
        let counts: Vec<_> = gauges.read.iter().map(Gauge::describe).collect();
        report.checked.push(Check::new(row, outcome(worst.is_some()), counts.join(", ")));
    }
    report.checked.extend(gauges.unread.iter().map(|why| Check::new(row, Outcome::Unknown, why)));
    worst.is_some()
}

fn number(root: &Root, path: impl AsRef<Path>) -> Option<u64> {
    root.read_text(path).ok()?.trim().parse().ok()
}

/// The chart hides the node's /proc/sys/fs, but the pod's own shows the same kernel.
fn kernel_setting(root: &Root, path: &str) -> Option<String> {
    let is_same_kernel = || process::is_procfs(&root.join("/proc"));
    root.read_text(path).ok().or_else(|| is_same_kernel().then(|| Root::own().read_text(path).ok())?)
}
