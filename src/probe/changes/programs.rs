//! Notices boots, and restarts and new versions of the kernel, the kubelet and the runtime.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::RuntimeKind;
use crate::host::discover::version_of;
use crate::host::{Snapshot, machine, process};
use crate::model::{Condition, Mark, MarkKind};
use crate::text::clean_line;

/// A crash loop would fill the history, so only this many restarts of a program are marked in a period.
const MAX_RESTARTS: usize = 5;
const RESTART_PERIOD: Duration = Duration::from_mins(10);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Programs {
    /// The kernel's boot ID and the start time of PID 1, which alone tells when a node in a container has booted.
    boot: Option<(Option<String>, Duration)>,
    /// By the program's name.
    versions: BTreeMap<String, String>,
    /// The times at which each program was seen to start during this boot, on the clock of processes.
    starts: BTreeMap<String, Vec<Duration>>,
}

impl Programs {
    pub fn compare(&mut self, node: &Snapshot, marks: &mut Vec<Mark>) {
        let Snapshot { root, layout, .. } = node;
        let (Some(clock), Some(init)) = (process::clock(root), process::start_time(root, 1)) else { return };
        let now = node.now();
        let wall = |started: Duration| now.checked_sub(clock.saturating_sub(started)).unwrap_or(now);

        let boot = Some((machine::boot_id(root), init));
        if std::mem::replace(&mut self.boot, boot) != self.boot {
            self.starts.clear();
            marks.push(Mark::new(MarkKind::Boot, wall(init), "node", "the node booted"));
            let release = root.read_text("/proc/sys/kernel/osrelease").ok();
            marks.extend(self.new_version("kernel", release, wall(init), Condition::MACHINE));
        }

        let (kubelet, runtime) = (&layout.kubelet, &layout.runtime);
        let kubelet_version =
            || version_of(root, kubelet.binary.as_ref()?, kubelet.pid.zip(kubelet.started), &[]);
        let runtime_name = match runtime.kind {
            RuntimeKind::Containerd => "containerd",
            RuntimeKind::Crio => "CRI-O",
            RuntimeKind::Dockershim => "Docker",
        };
        // Under dockershim, the layout gives the version of the shim and not Docker's.
        let runtime_version = || runtime.version.filter(|_| runtime.kind != RuntimeKind::Dockershim);
        let programs: [(_, _, &dyn Fn() -> _); 2] = [
            ("kubelet", kubelet.started, &kubelet_version),
            (runtime_name, runtime.started, &runtime_version),
        ];
        for (name, started, version) in programs {
            let starts = self.starts.entry(name.into()).or_default();
            let Some(started) = started.filter(|started| starts.last().is_none_or(|last| last < started))
            else {
                continue;
            };
            let is_restart = !starts.is_empty();
            starts.retain(|earlier| *earlier + RESTART_PERIOD > started);
            starts.drain(..starts.len().saturating_sub(MAX_RESTARTS + 1));
            let is_marked = is_restart && starts.len() <= MAX_RESTARTS;
            starts.push(started);

            let part = Condition::KUBELET_OR_RUNTIME;
            let upgrade = self.new_version(
                name,
                version().map(|version| version.to_string()),
                wall(started),
                part.clone(),
            );
            let restart = || Mark::new(MarkKind::Restart, wall(started), name, &format!("{name} restarted"));
            marks.extend(upgrade.or_else(|| is_marked.then(|| Mark { condition: Some(part), ..restart() })));
        }
    }

    fn new_version(
        &mut self,
        name: &str,
        version: Option<String>,
        time: Timestamp,
        part: Condition,
    ) -> Option<Mark> {
        let version = clean_line(version?.trim(), 100);
        let old = self.versions.insert(name.into(), version.clone()).filter(|old| *old != version)?;
        let summary = format!("{name} went from {old} to {version}");
        Some(Mark { condition: Some(part), ..Mark::new(MarkKind::Version, time, name, &summary) })
    }
}
