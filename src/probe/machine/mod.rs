//! What the kubelet and the runtime need of the machine: file systems, tasks and descriptors, the
//! right time, and the node's address.

pub mod clock;
pub mod filesystems;
pub mod limits;
pub mod node_ip;
mod recovery;

use std::time::Duration;

use super::Next;
use crate::host::Snapshot;
use crate::model::{Check, Outcome, ProbeReport};

/// While something is wrong, a probe looks this often, so that the problem closes soon after the mend.
const WHILE_FAULTY: Duration = Duration::from_secs(5);

/// Whether there is a kubelet here and the kernel's state is its machine's. If only the second is
/// false, the row named `row` says so.
fn is_running_node(node: &Snapshot, row: &str, report: &mut ProbeReport) -> bool {
    let is_running = node.is_running_machine();
    if node.layout.kubelet.installed && !is_running {
        report.checked.push(Check::new(row, Outcome::Unknown, "the root is not a running machine"));
    }
    node.layout.kubelet.installed && is_running
}

/// The pace for a probe that has just made `report`. A warning may stand for weeks, so it is no cause to hurry.
fn pace(report: &ProbeReport, has_lines: bool) -> Next {
    let is_urgent = has_lines || report.faults.iter().any(|fault| fault.severity.is_none());
    if is_urgent { Next { after: WHILE_FAULTY, ..Next::default() } } else { Next::default() }
}

fn outcome(is_faulty: bool) -> Outcome {
    if is_faulty { Outcome::Fail } else { Outcome::Pass }
}
