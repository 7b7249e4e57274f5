//! Puts episodes into words.

use super::detail::{Detail, extend_distinct, subject_of};
use super::episode::{Basis, Episode, MAX_PODS};
use super::template::{render_advice, render_summary};
use super::time::UNTIMED;
use super::{Context, Timeline};
use crate::model::{Fault, Problem, Reason, Reasons, State};

/// One problem for the episodes of one reason and subject, in the words of the first. Each comes
/// with whether it is open.
pub fn describe(timeline: &Timeline, members: &[(&Episode, bool)], context: &Context<'_>) -> Option<Problem> {
    let (leader, _) = *members.first()?;
    let reason = context.reasons.get(&leader.reason)?;
    let episodes = || members.iter().map(|(episode, _)| *episode);

    let mut detail = leader.answer.clone().unwrap_or_else(|| leader.detail.clone());
    if leader.answer.is_some() {
        // The lines are the evidence, and the answer only comments on them.
        let comments = std::mem::replace(&mut detail.evidence, leader.detail.evidence.clone());
        detail.complete_from(&Detail { evidence: comments, ..Detail::default() });
    }
    episodes().for_each(|episode| detail.complete_from(&episode.detail));
    if let Some(logged) =
        episodes().find(|episode| leader.detail.defers_to_log && episode.basis == Basis::Log)
    {
        detail.variants.extend(logged.detail.variants.iter().cloned());
    }
    let mut values = context.vocabulary.clone();
    values.extend(detail.fields.clone());
    let summary = detail.template(reason, |wording| &wording.summary).unwrap_or(&reason.summary);
    let advice = detail.template(reason, |wording| &wording.advice).unwrap_or(&reason.advice);

    // State is proof of how bad it is, so text cannot make a probe's verdict graver.
    let as_trusted = members.iter().filter(|(episode, is_open)| *is_open && episode.basis >= leader.basis);
    let severity =
        as_trusted.map(|(episode, _)| episode.severity(reason)).fold(leader.severity(reason), Ord::max);
    let earliest = episodes().filter(|episode| episode.is_timed()).min_by_key(|episode| episode.first);
    let mut pods = Vec::new();
    episodes().for_each(|episode| extend_distinct(&mut pods, &episode.pods, MAX_PODS));
    Some(Problem {
        reason: leader.reason.clone(),
        severity,
        state: State::Open,
        subject: leader.subject.clone(),
        summary: render_summary(summary, &values),
        advice: render_advice(advice, &values),
        count: episodes().map(Episode::shown_count).fold(0, u64::saturating_add),
        first_seen: earliest.map(|episode| episode.first),
        last_seen: episodes().map(|episode| episode.last).filter(|time| *time != UNTIMED).max(),
        resolved_at: None,
        began_after: earliest.and_then(|episode| timeline.change_before(episode, reason)),
        provisional: !episodes().any(Episode::has_served_hold),
        fields: detail.fields,
        evidence: detail.evidence,
        explains: Vec::new(),
        pods,
        node: None,
        nodes: Vec::new(),
        explained_by: None,
    })
}

/// A fault as a problem of its own, with no hold and no folding. It gives nothing if the fault is silenced.
pub fn problem_of(fault: &Fault, context: &Context<'_>) -> Option<Problem> {
    // Another node may have rules that this machine lacks.
    let foreign = || Reasons::from([(fault.reason.clone(), Reason::unlisted(&fault.reason))]);
    let foreign = (!context.reasons.contains_key(&fault.reason)).then(foreign);
    let context = &Context { reasons: foreign.as_ref().unwrap_or(context.reasons), ..*context };
    let reason = context.reasons.get(&fault.reason)?;
    let new = Episode::new(reason, subject_of(reason, &fault.fields), Basis::Probe(String::new()), UNTIMED);
    let episode = Episode { detail: Detail::of(fault), ..new };
    let is_silenced =
        context.settings.silence.iter().any(|silence| silence.covers(&episode.reason, &episode.subject));
    let problem = describe(&Timeline::default(), &[(&episode, true)], context).filter(|_| !is_silenced)?;
    Some(Problem { provisional: false, ..problem })
}
