//! News for the sinks, in the shape of `run -o json`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Problem, SCHEMA};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Opened,
    Updated,
    Resolved,
    /// The problem goes on, but is not reported until its silence ends.
    Silenced,
    FixPlanned,
    Fixed,
    /// The repair was refused, failed or was rolled back.
    FixFailed,
}

impl ChangeKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Opened => "opened",
            Self::Updated => "updated",
            Self::Resolved => "resolved",
            Self::Silenced => "silenced",
            Self::FixPlanned => "fix-planned",
            Self::Fixed => "fixed",
            Self::FixFailed => "fix-failed",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixReport {
    /// The repair's `fix.*` key, or the name of a repair in the cluster.
    pub repair: String,
    /// What `undo` takes, once the repair has been applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    /// One line: what would be done, what was done, or why not.
    pub message: String,
    pub diff: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub schema: u32,
    pub time: Timestamp,
    pub node: String,
    pub change: ChangeKind,
    pub problem: Problem,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<FixReport>,
}

impl Change {
    pub fn new(change: ChangeKind, problem: Problem, node: &str, time: Timestamp) -> Self {
        Self { schema: SCHEMA, time, node: node.into(), change, problem, fix: None }
    }
}
