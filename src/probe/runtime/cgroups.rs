//! Do the kubelet and the runtime use the same cgroup driver?

use std::time::Duration;

use super::settings::InEffect;
use crate::config::RuntimeKind;
use crate::host::discover::kubelet_version;
use crate::host::{CgroupDriver, Runtime, Snapshot, Version};
use crate::model::variant::cgroup_driver_mismatch;
use crate::model::{Check, Fault, Outcome, ProbeReport, Severity, Wait};
use crate::probe::liveness::{Process, changed_at};
use crate::probe::{Look, kubelet};

pub const MISMATCH: &str = "CgroupDriverMismatch";
const ROW: &str = "cgroup driver";
/// From this release the kubelet takes the driver that the runtime tells it.
const KUBELET_ASKS: Version = Version(1, 31, 0);
const FIRST_TO_TELL: [(RuntimeKind, Version); 2] =
    [(RuntimeKind::Containerd, Version(2, 0, 0)), (RuntimeKind::Crio, Version(1, 28, 0))];

#[derive(Default)]
pub struct Drivers {
    /// The start of a kubelet's process, and the driver that its config had then.
    kubelets: Option<(Duration, CgroupDriver)>,
}

impl Drivers {
    pub fn judge(
        &mut self,
        look: &Look<'_>,
        node: &Snapshot,
        runtime: &Process,
        in_effect: &InEffect,
        report: &mut ProbeReport,
    ) {
        let Some((kubelets, runtimes)) = self.kubelets_driver(node).zip(in_effect.cgroup_driver) else {
            report.unknown.push(MISMATCH.into());
            let hint =
                if node.root.is_own() { "" } else { "; hostPaths.extra in the chart can mount a config" };
            let detail =
                format!("not compared: a config is unreadable, or has changed since it was loaded{hint}");
            return report.checked.push(Check::new(ROW, Outcome::Unknown, detail));
        };
        let is_told = || {
            in_effect.tells_driver.unwrap_or_else(|| may_tell(&node.layout.runtime))
                && kubelet_version(node).is_none_or(|version| version >= KUBELET_ASKS)
        };
        if kubelets == runtimes || is_told() {
            // The lines may be about another handler than the default one, so they stand until something has changed.
            let edits =
                node.layout.kubelet.config_files.iter().filter_map(|file| changed_at(&node.root, file));
            let starts = [Some(*runtime), kubelet::process(node)].into_iter().flatten();
            let changed = starts.map(|process| process.started_at(node.now())).chain(edits).max();
            report.passed.extend(
                look.known
                    .logged
                    .get(MISMATCH)
                    .filter(|lines| Some(lines.last) <= changed)
                    .map(|_| MISMATCH.into()),
            );
            return report.checked.push(Check::new(ROW, Outcome::Pass, runtimes.as_str()));
        }
        let is_v2 = node.root.read_text("/proc/1/cgroup").is_ok_and(|text| text.starts_with("0::"));
        report.faults.push(mismatch(node.layout.runtime.kind, kubelets, runtimes, is_v2));
        let detail = format!("the kubelet has {}, and the runtime {}", kubelets.as_str(), runtimes.as_str());
        report.checked.push(Check::new(ROW, Outcome::Fail, detail));
    }

    fn kubelets_driver(&mut self, node: &Snapshot) -> Option<CgroupDriver> {
        let kubelet = &node.layout.kubelet;
        let Some(process) = kubelet::process(node) else { return kubelet.config.cgroup_driver };
        if process.has_read(node, &kubelet.config_files) {
            self.kubelets = kubelet.config.cgroup_driver.map(|driver| (process.started, driver));
        }
        self.kubelets.filter(|(started, _)| *started == process.started).map(|(_, driver)| driver)
    }
}

fn may_tell(runtime: &Runtime) -> bool {
    FIRST_TO_TELL
        .iter()
        .any(|(kind, first)| runtime.kind == *kind && runtime.version.is_none_or(|own| own >= *first))
}

fn mismatch(kind: RuntimeKind, kubelets: CgroupDriver, runtimes: CgroupDriver, is_v2: bool) -> Fault {
    // A change of driver restarts one daemon and then the other.
    let fault = Fault::new(MISMATCH).variant(cgroup_driver_mismatch::COMPARED).wait(Wait::Absent);
    let fault = fault.field("kubelet_driver", kubelets.as_str()).field("runtime_driver", runtimes.as_str());
    match (kind, runtimes) {
        (RuntimeKind::Containerd, CgroupDriver::Cgroupfs) if is_v2 => {
            fault.field("effect", "pods are killed and restarted")
        }
        (RuntimeKind::Containerd, CgroupDriver::Cgroupfs) => {
            fault.field("effect", "containers run outside their pods' cgroups").severity(Severity::Warning)
        }
        _ => fault.field("effect", "no new pod can start"),
    }
}

#[cfg(test)]
mod tests {
    use CgroupDriver::{Cgroupfs, Systemd};

    use super::*;

    #[test]
    fn the_one_mismatch_with_which_pods_still_run_is_a_warning() {
        assert_eq!(
            mismatch(RuntimeKind::Containerd, Systemd, Cgroupfs, false).severity,
            Some(Severity::Warning)
        );
        assert_eq!(mismatch(RuntimeKind::Containerd, Systemd, Cgroupfs, true).severity, None);
        assert_eq!(mismatch(RuntimeKind::Containerd, Cgroupfs, Systemd, false).severity, None);
        assert_eq!(mismatch(RuntimeKind::Crio, Systemd, Cgroupfs, false).severity, None);
    }

    #[test]
    fn a_runtime_that_cannot_be_asked_goes_by_its_release() {
        let tells = |kind, version| may_tell(&Runtime { kind, version, ..Runtime::default() });
        assert!(tells(RuntimeKind::Containerd, Some(Version(2, 1, 0))) && tells(RuntimeKind::Crio, None));
        assert!(
            !tells(RuntimeKind::Containerd, Some(Version(1, 7, 0))) && !tells(RuntimeKind::Dockershim, None)
        );
    }
}
