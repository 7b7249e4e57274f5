//! Node conditions. They are judged without hints and before folding, so that no forged cause can hide a fault.

use jiff::Timestamp;

use super::episode::{Basis, Episode};
use super::{Context, Diagnosis, Timeline};
use crate::model::{Condition, ConditionState, ConditionStatus, IMPORTED_VARIANT, Problem, Severity};

/// Every open problem that rests on more than hints, before folding.
pub(super) fn trusted<'a>(
    timeline: &'a Timeline,
    context: &Context<'a>,
    at: Timestamp,
) -> Vec<(&'a Episode, Problem)> {
    let borrows_its_reason =
        |episode: &Episode| episode.detail.variants.iter().any(|name| name == IMPORTED_VARIANT.0);
    let trusted = timeline
        .going_on(at, context)
        .filter(|episode| episode.basis > Basis::Hint && !borrows_its_reason(episode));
    Diagnosis::of(timeline, trusted.collect(), at, context).unfolded()
}

pub fn conditions(
    timeline: &Timeline,
    types: &[Condition],
    context: &Context<'_>,
    at: Timestamp,
) -> Vec<ConditionState> {
    let open = trusted(timeline, context, at);
    let state = |condition: &Condition| {
        let sets_it = |(_, problem): &&(&Episode, Problem)| {
            let own = context.reasons.get(&problem.reason).and_then(|reason| reason.condition.as_ref());
            problem.severity == Severity::Critical && own == Some(condition)
        };
        let setting = || open.iter().filter(sets_it);
        let cause = setting()
            .find(|(episode, _)| !setting().any(|(other, _)| timeline.explains(other, episode, context)));
        let blinding = open.iter().find(|(episode, _)| condition.is_among(&episode.detail.blinds));
        let (status, reason, message) = match (cause, blinding) {
            (Some((_, problem)), _) => (ConditionStatus::True, problem.reason.clone(), problem.headline()),
            (None, Some((_, problem))) => {
                (ConditionStatus::Unknown, problem.reason.clone(), problem.summary.clone())
            }
            (None, None) => {
                (ConditionStatus::False, format!("No{condition}"), "nodehound finds no such problem".into())
            }
        };
        ConditionState { condition: condition.clone(), status, reason, message }
    };
    types.iter().map(state).collect()
}
