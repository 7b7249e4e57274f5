//! `kubelet-restart` and `hung-runtime` restart a daemon that hangs, unless it only waits for something else.

use anyhow::{Context, Result, bail, ensure};

use super::runtime::restart_keeping_pods;
use super::{Plan, Repair};
use crate::config::{Distribution, RuntimeKind, Settings};
use crate::fix::action::Restart;
use crate::host::Snapshot;
use crate::host::suspension::{Suspension, suspension, waits_for_io};
use crate::model::{Fault, ProbeReport, Severity};
use crate::probe::liveness::{Hung, State};
use crate::probe::{Known, PROBES, ProbeKind, kubelet, runtime};

/// The probe that reports this reason judges the file systems that the two daemons write to.
const DISK_FULL: &str = "DiskFull";

pub struct RestartKubelet;

impl Repair for RestartKubelet {
    fn name(&self) -> &'static str {
        "kubelet-restart"
    }

    fn probe(&self) -> &'static ProbeKind {
        &kubelet::KIND
    }

    fn subject(&self, fault: &Fault) -> Option<String> {
        fault.facts::<Hung>().map(|_| String::new())
    }

    fn plan(&self, node: &Snapshot, fault: &Fault) -> Result<Plan> {
        let layout = &node.layout;
        ensure!(
            !matches!(layout.distribution, Distribution::K3s | Distribution::Rke2 | Distribution::Microk8s),
            "the kubelet shares its unit with other parts of Kubernetes, which would restart with it; restart that by hand"
        );
        let unit = layout.kubelet.unit.as_deref().context("the kubelet is not run by a systemd unit")?;
        let pid = hung_by_itself(node, fault, "the kubelet")?;
        ensure!(
            layout.kubelet.malformed.is_empty(),
            "its config does not parse, so it would not start again"
        );
        match runtime::state(node) {
            State::Answering => {}
            State::Unverified(cause) => bail!("the runtime cannot be asked whether it is well: {cause}"),
            _ => bail!("the runtime does not answer either, and a kubelet cannot start without it"),
        }
        let (restart, _) = Restart::of_main_process(&node.root, unit, pid, "the kubelet")?;
        Ok(restart.into_plan(format!("restart {unit}, which hangs")))
    }

    fn is_mended(&self, report: &ProbeReport) -> bool {
        report.passed.contains(&kubelet::HUNG.into())
    }

    fn culprit(&self, _: &Fault) -> String {
        "a bug in the kubelet, or limits on its unit that starve it".into()
    }
}

pub struct RestartRuntime;

impl Repair for RestartRuntime {
    fn name(&self) -> &'static str {
        "hung-runtime"
    }

    fn probe(&self) -> &'static ProbeKind {
        &runtime::KIND
    }

    fn subject(&self, fault: &Fault) -> Option<String> {
        fault.facts::<Hung>().map(|_| String::new())
    }

    fn plan(&self, node: &Snapshot, fault: &Fault) -> Result<Plan> {
        let runtime = &node.layout.runtime;
        ensure!(
            runtime.kind != RuntimeKind::Dockershim,
            "Docker stops its containers when it restarts, whatever its unit's KillMode"
        );
        let pid = hung_by_itself(node, fault, "the runtime")?;
        ensure!(runtime.malformed.is_empty(), "its config does not parse, so it would not start again");
        let restart = restart_keeping_pods(&node.root, &node.layout, pid)?;
        let summary = format!("restart {}, which hangs", restart.unit);
        Ok(restart.into_plan(summary))
    }

    fn is_mended(&self, report: &ProbeReport) -> bool {
        report.passed.contains(&runtime::HUNG.into())
    }

    fn culprit(&self, _: &Fault) -> String {
        "a bug in the runtime, or limits on its unit that starve it".into()
    }
}

/// The process that hangs, unless someone holds it or it waits for a disk. A restart would help in neither case.
fn hung_by_itself(node: &Snapshot, fault: &Fault, name: &str) -> Result<u32> {
    let Hung { pid } = *fault.facts().context("the probe names no process")?;
    match suspension(&node.root, pid) {
        Some(Suspension::Debugger) => bail!("someone is debugging {name}"),
        Some(Suspension::Freezer { file, .. }) => {
            bail!("someone has frozen {name} through {}", file.display())
        }
        Some(Suspension::Signal) | None => {}
    }
    ensure!(
        !waits_for_io(&node.root, pid),
        "{name} is waiting for a disk or a mount, and so would a new one"
    );
    let disks = PROBES.iter().filter(|kind| kind.reasons.contains(&DISK_FULL));
    let mut faults =
        disks.flat_map(|kind| kind.look_once(node, &Settings::default(), &Known::default()).faults);
    if let Some(fault) =
        faults.find(|fault| fault.severity.is_none_or(|severity| severity == Severity::Critical))
    {
        bail!("the node also has {}, which a restart of {name} does not mend", fault.reason);
    }
    Ok(pid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::scratch::Scratch;

    fn refusal(repair: &dyn Repair, node: &Scratch) -> String {
        let snapshot = Snapshot::take(&node.root, &Settings::default(), None);
        let fault = Fault::new(kubelet::HUNG).target(Hung { pid: 77 });
        repair.plan(&snapshot, &fault).err().unwrap().to_string()
    }

    #[test]
    fn nothing_is_restarted_that_would_take_more_with_it() {
        for fixture in ["k3s", "rke2", "microk8s"] {
            assert!(
                refusal(&RestartKubelet, &Scratch::running(fixture)).contains("shares its unit"),
                "{fixture}"
            );
        }
        assert!(refusal(&RestartRuntime, &Scratch::running("k3s")).contains("under k3s or RKE2"));
        assert!(refusal(&RestartRuntime, &Scratch::running("rke")).contains("Docker stops its containers"));
        assert!(refusal(&RestartKubelet, &Scratch::running("rke")).contains("not run by a systemd unit"));
    }

    #[test]
    fn a_process_that_is_held_or_waits_for_a_disk_is_left_alone() {
        for repair in [&RestartKubelet as &dyn Repair, &RestartRuntime] {
            let node = Scratch::running("kubeadm");
            node.write("/proc/77/task/78/stat", "78 (x) D 1\n");
            assert!(refusal(repair, &node).contains("waiting for a disk"));
            node.write("/proc/77/stat", "77 (x) t 1\n");
            assert!(refusal(repair, &node).contains("someone is debugging"));
        }
    }
}
