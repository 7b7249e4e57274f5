//! Works out which episodes are open at a given moment, and folds symptoms under their causes.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use super::causes::{MISSED_REPEATS, SHORTEST_RHYTHM, SHORTEST_SILENCE};
use super::episode::{Basis, Episode};
use super::problem::describe;
use super::time::{after, between};
use super::{Context, Input, Timeline};
use crate::model::Problem;

/// Caches lag, so a few complaints may follow the line that proves a recovery.
const AFTERSHOCK: Duration = Duration::from_secs(10);
/// The pauses between two or three lines may be doubling, so such a run has stopped only after a
/// silence of this many times its length.
const SILENCE_AFTER_FEW: u32 = 8;
/// Lines that are closer than this are one burst.
const BURST: Duration = Duration::from_secs(3);

/// What is wrong with a node at one moment.
pub struct Diagnosis<'a> {
    timeline: &'a Timeline,
    context: Context<'a>,
    /// The episodes that are going on. The other lists refer to them by their positions here.
    episodes: Vec<&'a Episode>,
    open: Vec<bool>,
    /// The episodes of each reason and subject that is not silenced, the most trusted first.
    groups: Vec<Vec<usize>>,
    /// The groups under a timed silence, with the symptoms that only they explain.
    muted: Vec<Vec<usize>>,
    /// The groups that the configuration silences.
    dropped: Vec<Vec<usize>>,
}

pub fn diagnose<'a>(timeline: &'a Timeline, context: &Context<'a>, at: Timestamp) -> Diagnosis<'a> {
    Diagnosis::of(timeline, timeline.going_on(at, context).collect(), at, context)
}

impl Timeline {
    pub fn going_on(&self, at: Timestamp, context: &Context<'_>) -> impl Iterator<Item = &Episode> {
        self.episodes.iter().filter(move |episode| self.ended(episode, at, context).is_none())
    }

    /// Whether a command that cannot wait reports `episode` although its hold is not served: it
    /// does if the episode is still going on where the input ends.
    fn is_waived(&self, episode: &Episode, at: Timestamp, context: &Context<'_>) -> bool {
        // A container's log ends when it exits, and the other logs show how long ago that was.
        let all_logs_end = self.coverage.values().map(|read| read.to.min(at)).max().unwrap_or(at);
        let end = if episode.pods.is_empty() { self.read_until(episode, at) } else { all_logs_end };
        let cleared_since =
            |reason: &String| self.cleared.get(reason).is_some_and(|time| *time > episode.last);
        match context.input {
            Input::Continues => false,
            _ if episode.is_probed() => true,
            _ if !episode.alone || !episode.hits_enough_workloads() => false,
            _ if !episode.is_timed() => true,
            // The symptom of something that a probe has just ruled out is on its way out.
            Input::EndsNow => {
                let mut causes =
                    context.reasons.values().filter(|cause| cause.explains.contains(&episode.reason));
                after(episode.last, SHORTEST_SILENCE) >= end
                    && !causes.any(|cause| cleared_since(&cause.name))
            }
            Input::Ended => {
                let repeats =
                    if episode.count < episode.hold.count { episode.hold.gap } else { Duration::ZERO };
                let was_cut_short = after(episode.first, episode.hold.span.max(repeats)) > end;
                was_cut_short && !self.has_stopped(episode, end)
            }
        }
    }

    /// Whether the log itself shows that the line has stopped coming.
    fn has_stopped(&self, episode: &Episode, end: Timestamp) -> bool {
        let repeats = u32::try_from(episode.count.saturating_sub(1)).unwrap_or(u32::MAX);
        let lasted = between(episode.first, episode.last);
        let is_aftershock =
            self.cleared.get(&episode.reason).is_some_and(|time| episode.last <= after(*time, AFTERSHOCK));
        let silence = match lasted {
            _ if is_aftershock || (repeats >= MISSED_REPEATS && lasted >= SHORTEST_RHYTHM) => {
                lasted.checked_div(repeats).unwrap_or_default().saturating_mul(MISSED_REPEATS)
            }
            _ if lasted >= BURST => lasted.saturating_mul(SILENCE_AFTER_FEW),
            _ => return false,
        };
        after(episode.last, silence.max(SHORTEST_SILENCE)) < end
    }
}

impl<'a> Diagnosis<'a> {
    pub(super) fn of(
        timeline: &'a Timeline,
        episodes: Vec<&'a Episode>,
        at: Timestamp,
        context: &Context<'a>,
    ) -> Self {
        let is_open =
            |episode: &&Episode| episode.has_served_hold() || timeline.is_waived(episode, at, context);
        let open = episodes.iter().map(is_open).collect();
        let (groups, muted, dropped) = Default::default();
        let mut diagnosis = Self { timeline, context: *context, episodes, open, groups, muted, dropped };
        diagnosis.open_causes();
        diagnosis.group();
        diagnosis.mute(at);
        diagnosis
    }

    pub(super) fn is_open(&self, index: usize) -> bool {
        self.open[index]
    }

    fn explains(&self, cause: usize, symptom: usize) -> bool {
        self.timeline.explains(self.episodes[cause], self.episodes[symptom], &self.context)
    }

    /// When a symptom opens with no open cause, its likeliest cause opens with it rather than wait
    /// for its own hold. A hint can open only another hint in this way.
    fn open_causes(&mut self) {
        let all = 0..self.episodes.len();
        loop {
            let is_unexplained = |symptom: &usize| {
                self.open[*symptom]
                    && !all.clone().any(|cause| self.open[cause] && self.explains(cause, *symptom))
            };
            let likeliest = |symptom: usize| {
                let may_open = |index: &usize| {
                    let (cause, effect) = (self.episodes[*index], self.episodes[symptom]);
                    (cause.basis == Basis::Hint || effect.basis > Basis::Hint)
                        && (cause.is_probed() || cause.began_with(effect))
                        && cause.hits_enough_workloads()
                        && !effect.is_imported()
                        && self.explains(*index, symptom)
                };
                // Counts are compared coarsely, so that two causes that rise together do not take turns.
                let weight = |cause: &'a Episode| {
                    (&cause.basis, cause.shown_count().max(1).ilog2(), Reverse(cause.first))
                };
                all.clone().filter(may_open).max_by_key(|index| weight(self.episodes[*index]))
            };
            let Some(cause) = all.clone().filter(is_unexplained).find_map(likeliest) else { return };
            self.open[cause] = true;
        }
    }

    /// An episode that names no subject joins the first group of its reason.
    fn group(&mut self) {
        let mut order: Vec<_> = (0..self.episodes.len()).collect();
        order.sort_by_key(|index| {
            let episode = self.episodes[*index];
            (episode.subject.is_empty(), episode.is_imported(), Reverse(&episode.basis), !self.open[*index])
        });
        for index in order {
            let Episode { reason, subject, .. } = self.episodes[index];
            let fits = |group: &&mut Vec<usize>| {
                let leader = self.episodes[group[0]];
                leader.reason == *reason && (subject.is_empty() || leader.subject == *subject)
            };
            match self.groups.iter_mut().find(fits) {
                Some(group) => group.push(index),
                None => self.groups.push(vec![index]),
            }
        }
        (self.dropped, self.groups) = std::mem::take(&mut self.groups).into_iter().partition(|group| {
            let Episode { reason, subject, .. } = self.episodes[group[0]];
            self.context.settings.silence.iter().any(|silence| silence.covers(reason, subject))
        });
    }

    /// Whoever silences a problem means what was shown as that problem, so its symptoms go with it.
    fn mute(&mut self, at: Timestamp) {
        let is_covered = |group: &[usize]| {
            let Episode { reason, subject, .. } = self.episodes[group[0]];
            self.context
                .silences
                .iter()
                .any(|silence| silence.is_active(at) && silence.covers(reason, subject))
        };
        let covered: Vec<_> = self.groups.iter().filter(|group| is_covered(group)).collect();
        if covered.is_empty() {
            return;
        }
        let others = self.groups.iter().filter(|group| !is_covered(group) && self.is_root(group));
        let still_explained: Vec<_> = others.flat_map(|root| self.symptoms_of(root)).collect();
        let symptoms = covered.iter().flat_map(|cause| self.symptoms_of(cause));
        let symptoms: Vec<_> = symptoms.filter(|group| !still_explained.contains(group)).collect();
        let is_muted = |group: &Vec<usize>| is_covered(group) || symptoms.contains(&group.as_slice());
        (self.muted, self.groups) = self.groups.iter().cloned().partition(is_muted);
    }

    fn is_root(&self, group: &[usize]) -> bool {
        !self.groups.iter().any(|cause| self.group_explains(cause, group))
    }

    /// The open problems under a timed silence.
    pub fn silenced(&self) -> Vec<Problem> {
        let (groups, muted, dropped) = (self.muted.clone(), Vec::new(), Vec::new());
        Self { episodes: self.episodes.clone(), open: self.open.clone(), groups, muted, dropped, ..*self }
            .problems()
    }

    /// Whether `problem` is still open, under a silence of either kind.
    pub fn is_silenced(&self, problem: &Problem) -> bool {
        self.muted.iter().chain(&self.dropped).any(|group| {
            let Episode { reason, subject, .. } = self.episodes[group[0]];
            let is_same_subject =
                *subject == problem.subject || subject.is_empty() || problem.subject.is_empty();
            *reason == problem.reason && is_same_subject && self.is_group_open(group)
        })
    }

    pub(super) fn is_probed(&self, problem: &Problem) -> bool {
        self.episodes.iter().any(|episode| episode.reason == problem.reason && episode.is_probed())
    }

    fn is_group_open(&self, group: &[usize]) -> bool {
        group.iter().any(|index| self.open[*index])
    }

    /// A group is judged by its most trusted open episode, so a line cannot unfold what state explains.
    fn group_explains(&self, cause: &[usize], symptom: &[usize]) -> bool {
        let judged = symptom.iter().max_by_key(|index| (self.open[**index], &self.episodes[**index].basis));
        judged.is_some_and(|symptom| {
            cause.iter().any(|cause| self.open[*cause] && self.explains(*cause, *symptom))
        })
    }

    fn describe(&self, group: &[usize]) -> Option<Problem> {
        let members: Vec<_> = group.iter().map(|index| (self.episodes[*index], self.open[*index])).collect();
        describe(self.timeline, &members, &self.context)
    }

    /// The open problems that no other explains, the worst first.
    pub fn problems(&self) -> Vec<Problem> {
        self.problems_where(|_| true)
    }

    pub(super) fn problems_where(&self, is_wanted: impl Fn(&[usize]) -> bool) -> Vec<Problem> {
        let is_root =
            |group: &&Vec<usize>| self.is_group_open(group) && is_wanted(group) && self.is_root(group);
        let mut problems: Vec<_> =
            self.groups.iter().filter(is_root).filter_map(|root| self.with_symptoms(root)).collect();
        problems.sort_by_key(|problem| (Reverse(problem.severity), problem.first_seen));
        problems
    }

    /// The groups that `root` explains, directly or through an open symptom.
    fn symptoms_of<'g>(&'g self, root: &'g [usize]) -> Vec<&'g [usize]> {
        let (mut reached, mut done) = (vec![root], 0);
        while let Some(cause) = reached.get(done).copied() {
            for group in &self.groups {
                if !reached.contains(&group.as_slice()) && self.group_explains(cause, group) {
                    reached.push(group);
                }
            }
            done += 1;
        }
        reached.split_off(1)
    }

    fn with_symptoms(&self, root: &[usize]) -> Option<Problem> {
        let mut problem = self.describe(root)?;
        let symptoms = self.symptoms_of(root).concat();
        for &index in &symptoms {
            let symptom = self.episodes[index];
            symptom.as_symptom().add_to(&mut problem.explains);
            if self.open[index] {
                problem.severity =
                    problem.severity.max(symptom.severity(self.context.reasons.get(&symptom.reason)?));
                problem.provisional &= !symptom.has_served_hold();
            }
        }
        for past in root.iter().chain(&symptoms).flat_map(|index| &self.episodes[*index].past_symptoms) {
            past.clone().add_to(&mut problem.explains);
        }
        problem.explains.sort_by(|a, b| a.reason.cmp(&b.reason));
        Some(problem)
    }

    /// For each episode that is over and has an open cause that is not: the cause, the episode, and
    /// whether the episode was open.
    pub(super) fn outlasting(&self, is_over: &[bool]) -> Vec<(usize, usize, bool)> {
        let all = || 0..self.episodes.len();
        let with_cause = |symptom: usize| {
            let causes =
                all().filter(|cause| !is_over[*cause] && self.open[*cause] && self.explains(*cause, symptom));
            Some((causes.max_by_key(|cause| &self.episodes[*cause].basis)?, symptom, self.open[symptom]))
        };
        all().filter(|index| is_over[*index]).filter_map(with_cause).collect()
    }

    /// The reason of the problem under which the open `reason` is folded, if it is.
    pub fn cause_of(&self, reason: &str) -> Option<&'a str> {
        let is_it = |group: &&[usize]| self.episodes[group[0]].reason == reason && self.is_group_open(group);
        let is_root = |group: &&Vec<usize>| self.is_root(group);
        let root =
            self.groups.iter().filter(is_root).find(|root| self.symptoms_of(root).iter().any(is_it))?;
        Some(&self.episodes[root[0]].reason)
    }

    /// Every open problem before folding, each with its most trusted episode.
    pub(super) fn unfolded(&self) -> Vec<(&'a Episode, Problem)> {
        let open = self.groups.iter().filter(|group| self.is_group_open(group));
        open.filter_map(|group| Some((self.episodes[group[0]], self.describe(group)?))).collect()
    }

    /// The problem for a fault of `probe`, if that probe's own looks have served its hold. Only
    /// such a problem may be repaired, since no line of a log has had a say in it.
    pub fn proved(&self, probe: &str, fault: &crate::model::Fault) -> Option<Problem> {
        let subject = super::detail::subject_of(self.context.reasons.get(&fault.reason)?, &fault.fields);
        let is_proof = |index: &usize| {
            let episode = self.episodes[*index];
            matches!(&episode.basis, Basis::Probe(name) if name == probe)
                && (&episode.reason, &episode.subject) == (&fault.reason, &subject)
                && (episode.serves(&episode.hold) || self.context.input != Input::Continues)
        };
        let group = self.groups.iter().find(|group| group.iter().any(is_proof))?;
        let trusted: Vec<_> =
            group.iter().copied().filter(|index| self.episodes[*index].basis > Basis::Hint).collect();
        self.describe(&trusted)
    }
}
