//! Restarts a systemd unit that is running.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Act;
use crate::fix::Plan;
use crate::host::systemd::UnitState;
use crate::host::{Root, systemd, wait_until};

/// systemd gives a unit 90 s to stop before it kills it.
const RESTART_TIMEOUT: Duration = Duration::from_secs(100);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    pub unit: String,
    /// The unit's main process before the restart.
    pub pid: u32,
}

impl Restart {
    /// Refuses unless `unit` runs, with `pid` as its main process. `name` is what people call that process.
    pub fn of_main_process(root: &Root, unit: &str, pid: u32, name: &str) -> Result<(Self, UnitState)> {
        let state = systemd::unit_state(root, unit)?;
        ensure!(
            state.active_state == "active",
            "{unit} is {}, and a stopped unit is never started",
            state.active_state
        );
        ensure!(
            state.main_pid == pid,
            "{name} is not the main process of {unit}, so a restart would take more with it"
        );
        Ok((Self { unit: unit.into(), pid }, state))
    }

    pub fn into_plan(self, summary: String) -> Plan {
        Plan { summary, diff: format!("$ systemctl try-restart {}\n", self.unit), steps: vec![self.into()] }
    }
}

impl Act for Restart {
    fn apply(&self, root: &Root, _: &[u8]) -> Result<()> {
        systemd::try_restart(root, &self.unit).with_context(|| format!("cannot restart {}", self.unit))
    }

    fn is_in_effect(&self, root: &Root) -> bool {
        systemd::unit_state(root, &self.unit).is_ok_and(|state| state.main_pid != self.pid)
    }

    fn completes(&self, root: &Root) -> bool {
        wait_until(RESTART_TIMEOUT, || {
            systemd::unit_state(root, &self.unit)
                .is_ok_and(|state| state.active_state == "active" && state.main_pid != self.pid)
        })
    }

    fn is_reversible(&self) -> bool {
        false
    }

    fn revert(&self, _: &Root, _: &dyn Fn() -> Result<Vec<u8>>) -> Result<()> {
        Ok(())
    }

    fn object(&self) -> String {
        self.unit.clone()
    }

    fn reverted(&self) -> String {
        format!("{} was not restarted again", self.unit)
    }
}
