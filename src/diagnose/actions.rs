//! What a fleet's controllers may act on: whether to keep pods off the node, and whether to reboot it.
//!
//! These conditions are never `Unknown`, because the Node Readiness Controller taints for that too.

use jiff::Timestamp;

use super::conditions::trusted;
use super::episode::Episode;
use super::{Context, Timeline};
use crate::model::{Condition, ConditionState, ConditionStatus, NextStart, Problem, Reboot, Severity};

fn state(condition: Condition, is_true: bool, reason: &str, message: &str) -> ConditionState {
    let status = if is_true { ConditionStatus::True } else { ConditionStatus::False };
    ConditionState { condition, status, reason: reason.into(), message: message.into() }
}

fn is_marked(problem: &Problem, mark: Reboot, context: &Context<'_>) -> bool {
    context.reasons.get(&problem.reason).is_some_and(|reason| reason.reboot == Some(mark))
}

pub fn unfit(conditions: &[ConditionState]) -> ConditionState {
    let stops_pods = |state: &&ConditionState| {
        state.status == ConditionStatus::True
            && [Condition::CNI, Condition::KUBELET_OR_RUNTIME].contains(&state.condition)
    };
    match conditions.iter().find(stops_pods) {
        Some(cause) => state(Condition::UNFIT, true, &cause.reason, &cause.message),
        None => {
            state(Condition::UNFIT, false, "NoKnownFault", "nodehound knows of no fault that stops new pods")
        }
    }
}

/// The problems with which the node would not come back from a reboot. A timed silence hides none.
pub fn reboot_blockers(timeline: &Timeline, context: &Context<'_>, at: Timestamp) -> Vec<Problem> {
    let mut open = trusted(timeline, &Context { silences: &[], ..*context }, at);
    open.retain(|(_, problem)| {
        // The CNI probe lowers the severity of a flaw that this node's runtime puts up with.
        let is_tolerated = context.reasons.get(&problem.reason).is_some_and(|reason| {
            reason.condition == Some(Condition::CNI) && problem.severity < reason.severity
        });
        is_marked(problem, Reboot::Unsafe, context) && problem.severity > Severity::Info && !is_tolerated
    });
    let is_cause =
        |episode: &Episode| !open.iter().any(|(other, _)| timeline.explains(other, episode, context));
    open.iter().filter(|(episode, _)| is_cause(episode)).map(|(_, problem)| problem.clone()).collect()
}

pub fn needs_reboot(
    timeline: &Timeline,
    next_start: NextStart,
    context: &Context<'_>,
    at: Timestamp,
) -> ConditionState {
    let open = trusted(timeline, context, at);
    let is_curable = |(episode, problem): &&(&Episode, Problem)| {
        let has_other_cause = open.iter().any(|(other, cause)| {
            !is_marked(cause, Reboot::Cures, context) && timeline.explains(other, episode, context)
        });
        // A line from before the last boot would otherwise ask for a second one.
        is_marked(problem, Reboot::Cures, context)
            && !has_other_cause
            && Some(episode.last) >= timeline.node_started
    };
    let Some((_, fault)) = open.iter().find(is_curable) else {
        return state(
            Condition::NEEDS_REBOOT,
            false,
            "NoKnownFault",
            "nodehound knows of no fault that a reboot cures",
        );
    };
    let obstacle = match reboot_blockers(timeline, context, at).first() {
        Some(blocker) => blocker.summary.clone(),
        None if next_start == NextStart::Unknown => "its next start could not be judged".into(),
        None => return state(Condition::NEEDS_REBOOT, true, &fault.reason, &fault.headline()),
    };
    let message =
        format!("A reboot would cure {}, but the node might not come back: {obstacle}", fault.reason);
    state(Condition::NEEDS_REBOOT, false, "RebootUnsafe", &message)
}
