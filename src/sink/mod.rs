//! Sinks report the daemon's diagnosis. None may block, so each that does I/O has a thread for it.

pub mod board;
mod history;
pub mod html;
pub mod kubernetes;
pub mod local;
pub mod metrics;
mod service;
pub mod text;

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::Result;

use crate::config::Settings;
use crate::host::{Layout, Root};
use crate::model::{Check, ConditionState, Mark, NextStart, NodeIdentity, Problem, Silence};
use crate::npd::{ConditionRecord, Ledger};
use crate::store::{Checkpoint, Numbered, StateDir};

/// Every sink of the daemon. The board comes first, so that whoever reads of a change finds it in
/// `status` too.
pub const SINKS: &[&SinkKind] =
    &[&board::KIND, &service::KIND, &local::KIND, &history::KIND, &kubernetes::KIND];

pub struct SinkKind {
    /// The name of its cursor in the checkpoint, and its `sink` label in the metrics.
    pub name: &'static str,
    /// Whether changes are kept for it until it has delivered them. Otherwise it gets only the state.
    pub takes_changes: bool,
    pub needs_evidence: bool,
    /// Whether it can tell after a restart what it has already delivered. Otherwise the checkpoint
    /// is saved whenever its cursor moves.
    pub remembers_delivery: bool,
    pub start: fn(&Wiring<'_>) -> Result<Box<dyn Sink>>,
}

impl SinkKind {
    /// A sink that shows only the present state.
    pub const fn of_state(name: &'static str, start: fn(&Wiring<'_>) -> Result<Box<dyn Sink>>) -> Self {
        Self { name, takes_changes: false, needs_evidence: false, remembers_delivery: false, start }
    }
}

/// What a sink is made with.
pub struct Wiring<'a> {
    pub root: &'a Root,
    pub settings: &'a Settings,
    pub dir: &'a StateDir,
    pub saved: &'a Checkpoint,
    /// The output is started before anything else, since it also takes the daemon's own messages.
    pub output: &'a local::LocalSink,
    pub board: &'a Arc<Mutex<board::Board>>,
    /// Tells the loop what the API server has said. It may block.
    pub feedback: Arc<dyn Fn(kubernetes::Feedback) + Send + Sync>,
}

/// The node as the daemon sees it now.
pub struct State<'a> {
    /// Whether every source has been looked at once.
    pub is_ready: bool,
    /// Whether reports are held back because the node has not yet joined a cluster.
    pub is_unjoined: bool,
    pub is_reload_refused: bool,
    pub identity: &'a NodeIdentity,
    pub layout: Option<&'a Layout>,
    pub problems: &'a [Problem],
    /// The timed silences that are set, and the problems that are open under them.
    pub silences: &'a [Silence],
    pub silenced: &'a [Problem],
    pub reboot_blockers: &'a [Problem],
    pub next_start: NextStart,
    /// This is empty until the daemon is ready and the node has joined.
    pub conditions: &'a [ConditionState],
    pub checked: &'a [Check],
    /// The latest changes on the node, oldest first.
    pub marks: &'a [Mark],
    pub metrics: &'a metrics::Metrics,
    /// What node-problem-detector's monitors have found, and their conditions.
    pub ledger: &'a Ledger,
    pub imported_conditions: &'a [ConditionRecord],
}

pub trait Sink {
    /// It is called in every round of the loop. `changes` are all those after [`Self::delivered`],
    /// so a sink that has a queue sees a change again until that has left the queue.
    fn deliver(&mut self, state: &State<'_>, changes: &[Numbered]);

    /// The number of the last change that has been delivered, or can never be.
    fn delivered(&self) -> u64 {
        0
    }

    fn failures(&self) -> u64 {
        0
    }

    /// A checkpoint that holds the changes up to `newest` is about to be saved. A sink that wants
    /// to wait for that gives a sender, which is dropped once the save has been tried.
    fn await_save(&mut self, _newest: u64) -> Option<mpsc::Sender<()>> {
        None
    }

    fn reload(&mut self, _settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// The daemon is about to exit.
    fn flush(&mut self, _timeout: Duration) {}
}
