//! `runtime-restart` restarts a containerd that has lost its watch on the CNI directory.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::action::Restart;
use super::{Plan, Repair};
use crate::config::Distribution;
use crate::host::{Layout, Root, Snapshot, systemd};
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
        restart(&node.root, &node.layout, *pid, conf_dir)
    }

    fn culprit(&self, fault: &Fault) -> String {
        let dir = fault.facts::<LostWatch>().map_or(Path::new("the CNI directory"), |lost| &lost.conf_dir);
        format!("an installer that deletes and recreates {}", dir.display())
    }
}

fn restart(root: &Root, layout: &Layout, pid: u32, conf_dir: &Path) -> Result<Plan> {
    let supervised = matches!(layout.distribution, Distribution::K3s | Distribution::Rke2);
    ensure!(
        !supervised,
        "containerd runs under k3s or RKE2, which would restart with it; restart that by hand"
    );
    let unit = layout.runtime.unit.as_deref().context("containerd is not run by a systemd unit")?;
    let state =
        systemd::unit_state(root, unit).with_context(|| format!("cannot ask systemd about {unit}"))?;
    ensure!(
        state.active_state == "active",
        "{unit} is {}, and a stopped unit is never started",
        state.active_state
    );
    ensure!(
        state.main_pid == pid,
        "containerd is not the main process of {unit}, so a restart would take more with it"
    );
    ensure!(
        state.kill_mode == "process",
        "{unit} has KillMode={}, so a restart would kill running pods",
        state.kill_mode
    );
    Ok(Plan {
        summary: format!("restart {unit}, so that it watches {} again", conf_dir.display()),
        diff: format!("$ systemctl try-restart {unit}\n"),
        steps: vec![Restart { unit: unit.into(), pid }.into()],
    })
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
            let refusal = restart(&root, &layout, 1, Path::new("/etc/cni/net.d")).err().unwrap();
            assert!(refusal.to_string().contains(cause), "{refusal}");
        }
    }
}
