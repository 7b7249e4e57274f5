//! Things that happened to the node and are no fault in themselves.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Condition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MarkKind {
    Boot,
    /// The node joined a cluster.
    Join,
    Restart,
    /// The kernel, the kubelet or the runtime runs in another version than before.
    Version,
    /// A config or a plugin was written, made or removed.
    Edit,
}

/// A change on the node, which `history` lists and a problem may have begun after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub time: Timestamp,
    pub kind: MarkKind,
    /// The file or the program that changed.
    pub subject: String,
    /// A clause that can follow "after", such as "/etc/containerd/config.toml changed".
    pub summary: String,
    /// The part of the node that the change bears on most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<Condition>,
    /// Whether it cannot break any other part, so that no problem of another part is said to follow it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confined: bool,
    /// A redacted unified diff, for an edit of a text file.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub diff: String,
}

impl Mark {
    pub fn new(kind: MarkKind, time: Timestamp, subject: &str, summary: &str) -> Self {
        Self {
            time,
            kind,
            subject: subject.into(),
            summary: summary.into(),
            condition: None,
            confined: false,
            diff: String::new(),
        }
    }
}

/// The change that a problem began soon after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BeganAfter {
    pub seconds: u64,
    pub change: Mark,
}

impl std::fmt::Display for BeganAfter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.seconds {
            0 => write!(f, "began as {}", self.change.summary),
            seconds @ ..120 => write!(f, "began {seconds} s after {}", self.change.summary),
            seconds => write!(f, "began {} min after {}", seconds / 60, self.change.summary),
        }
    }
}
