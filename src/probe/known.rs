//! What probes cannot see in the node's present state: the logs, the API server's view and the past.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::{ApiView, Evidence, Fields};

/// The kubelet repeats a lasting complaint more often than this.
const STILL_LOGGED: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Known {
    /// This node as the API server last showed it.
    pub api: Option<ApiView>,
    /// The time and the hostname of journald's newest entry.
    pub newest_entry: Option<(Timestamp, String)>,
    /// What the node's own logs say, by reason. It is text, so no repair may depend on it.
    pub logged: BTreeMap<String, Logged>,
    /// What each probe's [`memory`](super::Probe::memory) last gave in the daemon.
    pub memories: BTreeMap<String, Arc<serde_json::Value>>,
    /// Whether the saved state came from another machine.
    pub cloned: bool,
}

/// A run of lines of one reason that has not ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Logged {
    pub first: Timestamp,
    pub last: Timestamp,
    pub fields: Fields,
    pub evidence: Vec<Evidence>,
}

impl Logged {
    pub fn is_current(&self, now: Timestamp) -> bool {
        now.duration_since(self.last).unsigned_abs() <= STILL_LOGGED
    }
}
