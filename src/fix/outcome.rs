//! What became of a repair, as it is reported.

use super::{Phase, RepairRecord};
use crate::model::{ChangeKind, FixReport, Problem};
use crate::text::{clean_block, clean_line};

const MAX_MESSAGE_BYTES: usize = 900;

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub kind: ChangeKind,
    pub problem: Problem,
    pub fix: FixReport,
    pub can_be_undone: bool,
}

impl Outcome {
    pub(super) fn new(kind: ChangeKind, problem: &Problem, repair: &str, message: &str, diff: &str) -> Self {
        let (message, diff) = (clean_line(message, MAX_MESSAGE_BYTES), clean_block(diff, usize::MAX));
        let fix = FixReport { repair: repair.into(), id: None, message, diff };
        Self { kind, problem: problem.clone(), fix, can_be_undone: false }
    }

    pub fn of(record: &RepairRecord) -> Self {
        let (id, summary) = (record.id, &record.summary);
        let failure = record.failure.as_deref().unwrap_or("it was interrupted");
        let (kind, message) = match record.phase {
            Phase::Fixed => (ChangeKind::Fixed, format!("repair {id}, verified: {summary}")),
            Phase::Undoing | Phase::Undone => {
                (ChangeKind::Fixed, format!("repair {id}, since undone: {summary}"))
            }
            Phase::RolledBack => {
                (ChangeKind::FixFailed, format!("repair {id} failed and was rolled back: {failure}"))
            }
            Phase::RollingBack => {
                (ChangeKind::FixFailed, format!("repair {id} failed, and is not yet rolled back: {failure}"))
            }
            Phase::Applying | Phase::Unverified => {
                (ChangeKind::FixFailed, format!("repair {id} was made, but {failure}"))
            }
        };
        let mut outcome = Self::new(kind, &record.problem, &record.repair, &message, &record.diff);
        outcome.fix.id = Some(id);
        outcome.can_be_undone = record.phase == Phase::Fixed && record.is_reversible();
        outcome
    }
}
