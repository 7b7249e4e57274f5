//! The state that the HTTP routes and `status` show.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::metrics::Metrics;
use super::{Sink, SinkKind, State};
use crate::model::Report;
use crate::npd::{ConditionRecord, encode_metrics};
use crate::store::Numbered;

pub const KIND: SinkKind = SinkKind::of_state("board", |wiring| Ok(Box::new(wiring.board.clone())));

const STUCK_AFTER: Duration = Duration::from_secs(30);

pub struct Board {
    /// When the loop last went round.
    pub beat: Instant,
    /// Whether every source has been looked at once.
    pub ready: bool,
    /// A standby has nothing to say of the node.
    pub standing_by: bool,
    pub report: Report,
    pub metrics: Metrics,
    pub npd: NpdBoard,
}

/// What node-problem-detector's routes show.
#[derive(Default)]
pub struct NpdBoard {
    pub conditions: Vec<ConditionRecord>,
    pub metrics: String,
}

impl Board {
    pub fn is_stuck(&self) -> bool {
        self.beat.elapsed() > STUCK_AFTER
    }
}

impl Sink for Arc<Mutex<Board>> {
    fn deliver(&mut self, state: &State<'_>, _: &[Numbered]) {
        let report =
            Report::new(state.identity.name.clone(), state.problems.to_vec(), state.checked.to_vec())
                .with_silences(state.silences, state.silenced.to_vec());
        let board = Board {
            beat: Instant::now(),
            ready: state.is_ready,
            standing_by: false,
            report,
            metrics: state.metrics.clone(),
            npd: NpdBoard {
                conditions: state.imported_conditions.to_vec(),
                metrics: encode_metrics(state.ledger, state.imported_conditions),
            },
        };
        *self.lock().unwrap_or_else(PoisonError::into_inner) = board;
    }
}
