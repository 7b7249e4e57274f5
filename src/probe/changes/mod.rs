//! Notices what changes on the node: boots, restarts, new versions, and edits of the files that
//! the kubelet, the runtime and CNI go by. It reports no fault, only marks for the history.

mod files;
mod programs;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::files::Files;
use self::programs::Programs;
use super::{Look, Next, Probe, ProbeKind};
use crate::model::ProbeReport;

pub const KIND: ProbeKind = ProbeKind {
    name: "changes",
    reasons: &[],
    follows: &[],
    needs_fresh_snapshot: false,
    new: |start| {
        let memory = start.memory.and_then(|memory| Memory::deserialize(memory).ok());
        Box::new(Changes { is_idle: start.once && memory.is_none(), memory: memory.unwrap_or_default() })
    },
};

/// How the node was at the last look. It is stored, and changes only when the node does.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    programs: Programs,
    files: Files,
}

struct Changes {
    memory: Memory,
    /// A single look with no daemon's memory has nothing to compare with.
    is_idle: bool,
}

impl Probe for Changes {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        if self.is_idle || !look.node.root.is_live() {
            return Next::default();
        }
        self.memory.programs.compare(look.node, &mut report.marks);
        Next { watch: self.memory.files.compare(look.node, &mut report.marks), ..Next::default() }
    }

    fn memory(&self) -> Option<serde_json::Value> {
        serde_json::to_value(&self.memory).ok()
    }
}
