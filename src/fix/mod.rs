//! Repairs. Each plans its actions in a file of its own, and one guard applies them all.

mod action;
pub mod cluster;
mod cni;
pub mod edit;
mod forwarding;
mod guard;
mod hostname;
mod hung;
mod leases;
mod limits;
mod log;
mod outcome;
mod replace;
mod runtime;
#[cfg(test)]
mod tests;
mod transaction;
mod undo;

use std::fmt;

pub use action::Action;
use anyhow::Result;
pub use guard::{Actor, Guard};
pub use hostname::RestoreHostname;
pub use log::{Phase, RepairLog, RepairRecord};
pub use outcome::Outcome;

use crate::host::Snapshot;
use crate::model::{Fault, ProbeReport, Problem};
use crate::probe::ProbeKind;

/// Every repair on a node. Each gets its `fix.*` key and its metrics from being listed here.
pub const REPAIRS: &[&dyn Repair] = &[
    &cni::AddVersion,
    &cni::RemoveByteOrderMark,
    &runtime::RestartForLostWatch,
    &hostname::RestoreHostname,
    &hung::RestartKubelet,
    &hung::RestartRuntime,
    &forwarding::EnableForwarding,
    &leases::FreeLeakedLeases,
];

pub fn names() -> Vec<&'static str> {
    REPAIRS.iter().map(|repair| repair.name()).collect()
}

/// A repair only decides what to do. The guard takes the lock, keeps to the limits, makes the
/// backups, applies the actions, verifies the result and rolls back.
pub trait Repair: Sync {
    /// Its key under `[fix]`, which is also stored in the repair log.
    fn name(&self) -> &'static str;

    /// The probe whose faults it mends. That probe looks just before the repair, and verifies it.
    fn probe(&self) -> &'static ProbeKind;

    /// The thing that it would mend for `fault`, such as a path, or `None` if the fault is not one
    /// for it. Attempts are counted for each subject.
    fn subject(&self, fault: &Fault) -> Option<String>;

    /// Changes nothing. An error is a refusal, and says why.
    fn plan(&self, node: &Snapshot, fault: &Fault) -> Result<Plan>;

    /// Whether a look that no longer finds the fault shows the repair to have worked. A daemon
    /// that is still starting has no fault, and has proved nothing.
    fn is_mended(&self, _report: &ProbeReport) -> bool {
        true
    }

    /// Who is likely to be undoing the repair, if the fault keeps coming back.
    fn culprit(&self, fault: &Fault) -> String;
}

impl fmt::Debug for dyn Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

pub struct Plan {
    /// What it does, as an order: "add cniVersion …".
    pub summary: String,
    pub diff: String,
    /// They are applied in this order, and reverted in this order too.
    pub steps: Vec<Step>,
}

/// An action, with the bytes that are too large for the repair log.
pub struct Step {
    pub action: Action,
    /// The old bytes of the file that it changes.
    pub backup: Option<Vec<u8>>,
    /// The new bytes of that file.
    pub content: Vec<u8>,
}

impl<A: Into<Action>> From<A> for Step {
    fn from(action: A) -> Self {
        Self { action: action.into(), backup: None, content: Vec::new() }
    }
}

/// A fault that a probe has proved, and a repair that can mend it.
#[derive(Clone, Debug)]
pub struct Job {
    pub repair: &'static dyn Repair,
    pub subject: String,
    pub fault: Fault,
    pub problem: Problem,
}

impl Job {
    /// A job for each repair that can mend this fault of `probe`.
    pub fn all_for(probe: &ProbeKind, fault: &Fault, problem: &Problem) -> Vec<Self> {
        let job = |repair: &'static dyn Repair| {
            Some(Self {
                repair,
                subject: repair.subject(fault)?,
                fault: fault.clone(),
                problem: problem.clone(),
            })
        };
        REPAIRS.iter().copied().filter(|repair| repair.probe().name == probe.name).filter_map(job).collect()
    }

    /// Whether both ask for the same repair of the same thing, whatever its state.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.repair.name(), &self.subject) == (other.repair.name(), &other.subject)
    }
}
