//! `runtime-restart` restarts a containerd that has lost its watch on the CNI directory.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::action::Restart;
use super::{Plan, Repair};
use crate::config::{Distribution, RuntimeKind};
use crate::host::{Layout, Root, Snapshot};
use crate::model::Fault;
use crate::probe::ProbeKind;
use crate::probe::cni::{self, LostWatch};

pub struct RestartForLostWatch;

impl Repair for RestartForLostWatch {
    fn name(&self) -> &'static str {
        "runtime-restart"
    }

    fn probe(&self) -> &'static ProbeKind {
        &cni::KIND
    }

    fn subject(&self, fault: &Fault) -> Option<String> {
        fault.facts::<LostWatch>().map(|_| String::new())
    }

    fn plan(&self, node: &Snapshot, fault: &Fault) -> Result<Plan> {
        let LostWatch { pid, conf_dir } = fault.facts().context("the probe names no process")?;
        let restart = restart_keeping_pods(&node.root, &node.layout, *pid)?;
        let summary = format!("restart {}, so that it watches {} again", restart.unit, conf_dir.display());
        Ok(restart.into_plan(summary))
    }

    fn culprit(&self, fault: &Fault) -> String {
        let dir = fault.facts::<LostWatch>().map_or(Path::new("the CNI directory"), |lost| &lost.conf_dir);
        format!("an installer that deletes and recreates {}", dir.display())
    }
}

/// Refuses unless the pods survive a restart of the runtime's unit.
pub(super) fn restart_keeping_pods(root: &Root, layout: &Layout, pid: u32) -> Result<Restart> {
    let name = if layout.runtime.kind == RuntimeKind::Crio { "CRI-O" } else { "containerd" };
    let supervised = matches!(layout.distribution, Distribution::K3s | Distribution::Rke2);
    ensure!(!supervised, "{name} runs under k3s or RKE2, which would restart with it; restart that by hand");
    let unit =
        layout.runtime.unit.as_deref().with_context(|| format!("{name} is not run by a systemd unit"))?;
    let (restart, state) = Restart::of_main_process(root, unit, pid, name)?;
    ensure!(
        state.kill_mode == "process",
        "{unit} has KillMode={}, so a restart would kill running pods",
        state.kill_mode
    );
    Ok(restart)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_containerd_without_a_unit_of_its_own_is_not_restarted() {
        let dir = tempfile::tempdir().unwrap();
        let root = Root::at(dir.path(), true).unwrap();
        for (distribution, cause) in [
            (Distribution::K3s, "under k3s or RKE2"),
            (Distribution::Rke2, "under k3s or RKE2"),
            (Distribution::Kubeadm, "not run by a systemd unit"),
        ] {
            let layout = Layout { distribution, ..Layout::default() };
            let refusal = restart_keeping_pods(&root, &layout, 1).err().unwrap();
            assert!(refusal.to_string().contains(cause), "{refusal}");
        }
    }
}
