//! node-problem-detector's monitors, read from its own files and run with its own semantics.
//!
//! `file` reads a [`Monitor`]. `logs` and `plugins` turn lines and runs into [`Finding`]s, and the
//! [`Ledger`] turns those into conditions, Events and counters. `bridge` shows them in our diagnosis.

pub mod bridge;
mod events;
mod file;
pub mod go;
mod ledger;
pub mod lint;
pub mod logs;
mod metrics;
pub mod plugins;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

pub use events::Event;
use jiff::Timestamp;
pub use ledger::{ConditionRecord, Ledger};
pub use metrics::encode_metrics;
use serde::{Deserialize, Serialize};

/// The name under which the timeline and the metrics know all monitors.
pub const SOURCE: &str = "npd";
const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub struct Monitors {
    pub all: Vec<Arc<Monitor>>,
    /// What is worth saying once about the files that were not taken as monitors.
    pub notes: Vec<String>,
    /// The rules' reasons that are also built-in ones.
    pub borrowed: BTreeSet<String>,
}

/// One file.
#[derive(Debug)]
pub struct Monitor {
    /// Its name in the stored state, which stays the same when its directory moves.
    pub key: String,
    pub path: PathBuf,
    /// The `source.component` of its Events.
    pub source: String,
    pub conditions: Vec<Declared>,
    pub rules: Vec<Rule>,
    pub has_metrics: bool,
    pub kind: Kind,
}

#[derive(Debug)]
pub enum Kind {
    Log(logs::LogMonitor),
    Plugins(plugins::PluginMonitor),
}

/// A condition, with the words that it has while all is well.
#[derive(Debug)]
pub struct Declared {
    pub name: String,
    pub reason: String,
    pub message: String,
}

#[derive(Debug)]
pub struct Rule {
    pub reason: String,
    /// The reason as our diagnosis spells it.
    pub name: String,
    /// Only a permanent rule has one.
    pub condition: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    True,
    False,
    Unknown,
}

/// What a rule made of a line, or of a run of its plugin.
#[derive(Debug)]
pub struct Finding {
    /// The rule's position in its monitor.
    pub rule: usize,
    /// `True` is a problem.
    pub status: Status,
    /// It is not yet redacted.
    pub message: String,
    pub time: Timestamp,
    /// How many matches it stands for, and the time of the last.
    pub count: u64,
    pub last: Timestamp,
    /// The reason that one of our rules gives to the same line.
    pub same_as: Option<String>,
}

impl Finding {
    pub fn new(rule: usize, status: Status, message: String, time: Timestamp) -> Self {
        Self { rule, status, message, time, count: 1, last: time, same_as: None }
    }
}

/// What a monitor tells the loop. The parts are stored together, so that no line counts twice.
#[derive(Debug)]
pub struct Batch {
    pub monitor: Arc<Monitor>,
    pub findings: Vec<Finding>,
    /// How far its log has been read.
    pub position: Option<logs::Position>,
    /// Why its log cannot be read.
    pub trouble: Option<String>,
}

impl Monitor {
    pub fn log(&self) -> Option<&logs::LogMonitor> {
        match &self.kind {
            Kind::Log(log) => Some(log),
            Kind::Plugins(_) => None,
        }
    }

    pub fn plugins(&self) -> Option<&plugins::PluginMonitor> {
        match &self.kind {
            Kind::Plugins(plugins) => Some(plugins),
            Kind::Log(_) => None,
        }
    }

    fn declared(&self, condition: &str) -> Option<&Declared> {
        self.conditions.iter().find(|declared| declared.name == condition)
    }
}
