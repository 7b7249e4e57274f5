//! Records what probes report.

use std::time::Duration;

use jiff::Timestamp;

use super::detail::{Detail, subject_of};
use super::episode::{Basis, Episode, OVERFLOW};
use super::time::before;
use super::{Context, Timeline};
use crate::model::{Fault, Hold, ProbeReport, Reason, Wait};

/// A probe that keeps passing while a line keeps coming is blind to that fault. So a pass with
/// nothing changed ends only what has not been logged for this long.
const STEADY_PASS_MARGIN: Duration = Duration::from_secs(60);

fn hold(wait: Wait, reason: &Reason, context: &Context<'_>) -> Hold {
    let holds = &context.settings.holds;
    match wait {
        Wait::None => Hold::NONE,
        Wait::Malformed => Hold { span: holds.malformed, ..Hold::NONE },
        Wait::Absent => holds.upgrade(),
        Wait::Reason => Hold { workloads: 0, ..reason.hold },
    }
}

impl Timeline {
    /// Records the look that `probe` took at `time`.
    pub fn probed(&mut self, probe: &str, report: &ProbeReport, time: Timestamp, context: &Context<'_>) {
        let basis = Basis::Probe(probe.into());
        let last_look = self.looks.insert(probe.into(), time);
        let mut found = Vec::new();
        for fault in &report.faults {
            let Some(reason) = context.reasons.get(&fault.reason) else { continue };
            let index = self.episode_of(reason, fault, &basis, time, last_look);
            if !found.contains(&index) {
                found.push(index);
                self.episodes[index].found_again(reason, fault, time, self.node_started, context);
            }
        }
        for index in (0..self.episodes.len()).filter(|index| !found.contains(index)) {
            let Episode { reason, subject, basis: theirs, end, .. } = &self.episodes[index];
            if *theirs == basis
                && end.is_none()
                && !report.unknown.iter().any(|scope| scope.covers(reason, subject))
            {
                let (reason, subject) =
                    (reason.clone(), Some(subject.clone()).filter(|subject| !subject.is_empty()));
                self.recover(&reason, subject.as_deref(), &Basis::Log, time, context);
                self.end(index, time, context);
            }
        }

        let proved = if report.changed { time } else { before(time, STEADY_PASS_MARGIN) };
        for scope in report.passed.iter().filter(|scope| context.reasons.contains_key(&scope.reason)) {
            match &scope.subject {
                Some(subject) => self.recover(&scope.reason, Some(subject), &Basis::Log, proved, context),
                None => self.clear(&scope.reason, proved),
            }
        }
        if let Some((part, changed)) = &report.outdated {
            let is_outdated = |episode: &Episode| {
                let condition =
                    context.reasons.get(&episode.reason).and_then(|reason| reason.condition.as_ref());
                episode.basis == Basis::Log && condition == Some(part) && episode.last < *changed
            };
            self.episodes
                .iter_mut()
                .filter(|episode| is_outdated(episode))
                .for_each(|episode| _ = episode.end.get_or_insert(*changed));
        }
        report.marks.iter().for_each(|mark| self.mark(mark.clone()));
    }

    fn episode_of(
        &mut self,
        reason: &Reason,
        fault: &Fault,
        basis: &Basis,
        time: Timestamp,
        last_look: Option<Timestamp>,
    ) -> usize {
        let subject = self.bounded_subject(reason, subject_of(reason, &fault.fields), basis);
        let goes_on = |episode: &Episode| {
            (&episode.reason, &episode.subject, &episode.basis) == (&reason.name, &subject, basis)
                && episode.end.is_none()
        };
        self.episodes.iter().position(goes_on).unwrap_or_else(|| {
            self.episodes
                .push(Episode { absent_at: last_look, ..Episode::new(reason, subject, basis.clone(), time) });
            self.episodes.len() - 1
        })
    }

    /// The time at which `probe` has to look again to serve a hold, if one is running.
    pub fn next_look(&self, probe: &str) -> Option<Timestamp> {
        let is_waiting = |episode: &&Episode| {
            matches!(&episode.basis, Basis::Probe(name) if name == probe)
                && episode.end.is_none()
                && !episode.has_served_hold()
        };
        let last_look = self.looks.get(probe).copied();
        let ends = self.episodes.iter().filter(is_waiting).map(|episode| episode.hold_ends(&episode.hold));
        ends.filter(|end| Some(*end) > last_look).min()
    }

    /// Lays the API server's answers over the logged episodes that it was asked about.
    pub fn answer(&mut self, answers: &[Fault], context: &Context<'_>) {
        for answer in answers {
            let Some(reason) = context.reasons.get(&answer.reason) else { continue };
            let subject = subject_of(reason, &answer.fields);
            let asked = self
                .episodes
                .iter_mut()
                .filter(|asked| asked.reason == answer.reason && asked.subject == subject);
            asked.for_each(|episode| episode.answer = Some(Detail::of(answer)));
        }
    }
}

impl Episode {
    fn found_again(
        &mut self,
        reason: &Reason,
        fault: &Fault,
        time: Timestamp,
        node_started: Option<Timestamp>,
        context: &Context<'_>,
    ) {
        // A hold that has been served stays so, even if the fault changes into a kind that waits longer.
        if self.count == 0 || !self.serves(&self.hold) {
            (self.hold, self.node_started) = (hold(fault.wait, reason, context), node_started);
        }
        self.extend(time, time, 1);
        self.detail = Detail::of(fault);
        if self.subject == OVERFLOW {
            self.detail.fields.retain(|name, _| reason.subject.as_ref() != Some(name));
        }
    }
}
