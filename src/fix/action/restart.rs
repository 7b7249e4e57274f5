//! Restarts a systemd unit that is running.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Act;
use crate::host::{Root, systemd, wait_until};

/// systemd gives a unit 90 s to stop before it kills it.
const RESTART_TIMEOUT: Duration = Duration::from_secs(100);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    pub unit: String,
    /// The unit's main process before the restart.
    pub pid: u32,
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
