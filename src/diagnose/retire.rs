//! Ends episodes, and takes those that are over off the timeline.

use jiff::Timestamp;

use super::episode::{Basis, Episode};
use super::verdict::Diagnosis;
use super::{Context, Input, Timeline};
use crate::model::{Problem, State};

impl Timeline {
    /// Ends an episode that was proved over at `time`, and with it the logged symptoms that nothing
    /// else explains. If those go on, they are new episodes and serve their holds again.
    pub(super) fn end(&mut self, index: usize, time: Timestamp, context: &Context<'_>) {
        self.episodes[index].end = Some(time);
        let cause = &self.episodes[index];
        let has_other_cause = |symptom: &Episode| {
            let mut others =
                self.episodes.iter().filter(|other| other.end.is_none() && other.has_served_hold());
            others.any(|other| other.basis >= symptom.basis && self.explains(other, symptom, context))
        };
        let follows = |symptom: &Episode| {
            symptom.end.is_none()
                && !symptom.is_probed()
                && symptom.basis <= cause.basis
                && symptom.last <= time
                // A blip that never served its hold cannot vouch for what began long before it.
                && (cause.has_served_hold() || cause.is_probed() || cause.began_with(symptom))
                && self.explains(cause, symptom, context)
                && !has_other_cause(symptom)
        };
        let symptoms: Vec<_> =
            (0..self.episodes.len()).filter(|index| follows(&self.episodes[*index])).collect();
        for index in symptoms {
            if self.episodes[index].basis == Basis::Log {
                self.clear(&self.episodes[index].reason.clone(), time);
            }
            if self.episodes[index].end.is_none() {
                self.end(index, time, context);
            }
        }
    }

    /// Ends the episodes whose lines are all older than a proof that they are over. Such lines
    /// can come after the proof, because each source is read at its own pace.
    fn apply_proofs(&mut self, context: &Context<'_>) {
        for index in 0..self.episodes.len() {
            let episode = &self.episodes[index];
            let can_be_cleared = episode.end.is_none() && !episode.is_probed();
            if let Some(time) =
                self.cleared.get(&episode.reason).filter(|time| can_be_cleared && episode.last < **time)
            {
                self.end(index, *time, context);
            }
        }
    }

    /// Removes the episodes that are over at `at`, and gives the problems that they were. A symptom
    /// that ends before its cause is no problem of its own, and is counted with that cause.
    pub fn retire(&mut self, at: Timestamp, context: &Context<'_>) -> Vec<Problem> {
        let context = &Context { input: Input::Continues, ..*context };
        self.episodes.retain(|episode| context.reasons.contains_key(&episode.reason));
        self.apply_proofs(context);
        let mut resolved = Vec::new();
        loop {
            let ends: Vec<_> = self.episodes.iter().map(|episode| self.ended(episode, at, context)).collect();
            let Some(earliest) = ends.iter().flatten().min().copied() else { return resolved };
            let is_over: Vec<_> = ends.iter().map(|end| *end == Some(earliest)).collect();

            // Every episode that is left was still going on just before the earliest end.
            let diagnosis = Diagnosis::of(self, self.episodes.iter().collect(), at, context);
            let ended = diagnosis.problems_where(|members| {
                members.iter().all(|index| is_over[*index] || !diagnosis.is_open(*index))
            });
            resolved.extend(ended.into_iter().map(|problem| Problem {
                state: State::Resolved,
                resolved_at: Some(earliest),
                ..problem
            }));
            let outlasting = diagnosis.outlasting(&is_over);

            for (survivor, index, was_open) in outlasting {
                let ended = &self.episodes[index];
                let symptoms: Vec<_> =
                    ended.past_symptoms.iter().cloned().chain([ended.as_symptom()]).collect();
                let cause = &mut self.episodes[survivor];
                cause.counts_as_served |= was_open && !cause.has_served_hold() && !cause.is_probed();
                symptoms.into_iter().for_each(|symptom| symptom.add_to(&mut cause.past_symptoms));
            }
            let mut is_over = is_over.into_iter();
            self.episodes.retain(|_| !is_over.next().unwrap_or_default());
        }
    }
}
