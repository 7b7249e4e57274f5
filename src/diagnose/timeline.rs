//! What has been seen on one node, and when each of its logs was being read. It is stored.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Context;
use super::episode::{Basis, Episode, OVERFLOW};
use super::time::{after, between};
use crate::model::{BeganAfter, Mark, MarkKind, Reason};

/// Past this many subjects of one reason, the rest share an episode.
const MAX_SUBJECTS: usize = 10;
const MAX_MARKS: usize = 32;
/// A problem is said to have begun after a change that came at most this long before it.
const SOON: Duration = Duration::from_mins(10);
const VERY_SOON: Duration = Duration::from_mins(2);
/// A file's time may be a little after the first sign of the write that set it.
const MARK_TOLERANCE: Duration = Duration::from_secs(1);

/// The stretch of time for which a log has been read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub from: Timestamp,
    pub to: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    /// An episode that is over stays here until [`Self::retire`] takes it.
    pub(super) episodes: Vec<Episode>,
    /// When each reason was last proved absent. Logs lag, so older lines may still come.
    pub(super) cleared: BTreeMap<String, Timestamp>,
    /// By the name of the log.
    pub(super) coverage: BTreeMap<String, Coverage>,
    /// When each probe last looked.
    pub(super) looks: BTreeMap<String, Timestamp>,
    /// The latest changes on the node, oldest first.
    marks: Vec<Mark>,
    /// When the node booted or joined, if that is known.
    pub(super) node_started: Option<Timestamp>,
}

impl Timeline {
    pub fn episodes(&self) -> &[Episode] {
        &self.episodes
    }

    pub fn marks(&self) -> &[Mark] {
        &self.marks
    }

    /// Notes that every line of `source` from `from` to `to` has been recorded.
    pub fn cover(&mut self, source: &str, from: Timestamp, to: Timestamp) {
        let known = self.coverage.entry(source.into()).or_insert(Coverage { from, to });
        *known = Coverage { from: known.from.min(from), to: known.to.max(to) };
    }

    /// Forgets the logs and the probes that are no longer read, so that their episodes can end.
    pub fn keep_sources(&mut self, names: &[&str]) {
        self.coverage.retain(|name, _| names.contains(&name.as_str()));
        self.episodes.retain(|episode| match &episode.basis {
            Basis::Probe(name) => names.contains(&name.as_str()),
            Basis::Hint | Basis::Log => true,
        });
    }

    /// How far the log of `episode` is known at `at`.
    pub(super) fn read_until(&self, episode: &Episode, at: Timestamp) -> Timestamp {
        self.coverage.get(&episode.source).map_or(at, |coverage| coverage.to.min(at))
    }

    pub fn mark(&mut self, mark: Mark) {
        self.marks.insert(self.marks.partition_point(|known| known.time <= mark.time), mark);
        if self.marks.len() > MAX_MARKS {
            let is_cited = |mark: &Mark| self.episodes.iter().any(|episode| precedes(mark, episode));
            let oldest_half = &self.marks[..MAX_MARKS / 2];
            self.marks.remove(oldest_half.iter().position(|mark| !is_cited(mark)).unwrap_or(0));
        }
    }

    /// The change that most likely set `episode` off. An edit counts before the restart or the boot
    /// that brought it to light. Among the most recent, one to the same part of the node counts first.
    pub(super) fn change_before(&self, episode: &Episode, reason: &Reason) -> Option<BeganAfter> {
        let likelihood = |mark: &&Mark| {
            let is_edit = matches!(mark.kind, MarkKind::Edit | MarkKind::Version);
            // An edit just after the onset may be the mend, if there is one just before it.
            let came_within = |span| (mark.time..=after(mark.time, span)).contains(&episode.first);
            let is_recent = mark.time > episode.first || came_within(VERY_SOON);
            // An edit that the probe has passed since may be the mend of the episode before.
            let is_unjudged = episode.absent_at.is_none_or(|passed| mark.time > passed);
            let nearness = Reverse(mark.time.duration_since(episode.first).abs());
            let is_same_part = mark.condition == reason.condition;
            (is_edit, is_recent, is_same_part, is_unjudged, came_within(MARK_TOLERANCE), nearness)
        };
        // Only a change to the same part of the node is given the benefit of the doubt about its time.
        let fits = |mark: &&Mark| {
            precedes(mark, episode)
                && (mark.condition == reason.condition || (mark.time <= episode.first && !mark.confined))
        };
        let change = self.marks.iter().filter(fits).max_by_key(likelihood)?;
        Some(BeganAfter { seconds: between(change.time, episode.first).as_secs(), change: change.clone() })
    }

    /// The subject under which a further episode of `reason` is kept.
    pub(super) fn bounded_subject(&self, reason: &Reason, subject: String, basis: &Basis) -> String {
        let others = || {
            let is_kin = |other: &&Episode| {
                other.end.is_none() && other.reason == reason.name && other.basis == *basis
            };
            self.episodes.iter().filter(is_kin)
        };
        let has_room = others().any(|other| other.subject == subject) || others().count() < MAX_SUBJECTS;
        if has_room { subject } else { OVERFLOW.into() }
    }

    pub(super) fn clear(&mut self, reason: &str, time: Timestamp) {
        match self.cleared.get_mut(reason) {
            Some(cleared) => *cleared = time.max(*cleared),
            None => _ = self.cleared.insert(reason.into(), time),
        }
    }

    /// Takes up a saved timeline at `now`, on a node that booted at `booted`.
    pub fn resume(&mut self, now: Timestamp, booted: Option<Timestamp>) {
        // The times may have been saved under a clock that ran ahead.
        self.cleared.retain(|_, time| *time <= now);
        let served: Vec<_> = self.episodes.iter().map(Episode::has_served_hold).collect();
        self.move_times(|time| time.min(now));
        for (episode, served) in self.episodes.iter_mut().zip(served) {
            episode.counts_as_served |= served && !episode.has_served_hold();
        }
        // A hold asks for an unbroken fault, and a reboot breaks it.
        self.episodes.retain(|episode| episode.has_served_hold() || Some(episode.first) >= booted);
        self.node_started = self.node_started.max(booted);
    }

    /// Forgets what was logged before the node joined at `now`, which was all to be expected. A
    /// network add-on takes as long now as after a boot, so every probe's episode starts its hold anew.
    pub fn join(&mut self, now: Timestamp, context: &Context<'_>) {
        self.node_started = Some(now);
        self.episodes.retain(Episode::is_probed);
        for episode in &mut self.episodes {
            (episode.first, episode.last, episode.count, episode.node_started) = (now, now, 0, Some(now));
            episode.counts_as_served = false;
        }
        context.reasons.keys().for_each(|reason| self.clear(reason, now));
        self.mark(Mark::new(MarkKind::Join, now, "node", "the node joined the cluster"));
    }

    /// Moves every time along with a clock that was stepped, so that no hold grows or shrinks.
    pub fn shift(&mut self, step: SignedDuration) {
        self.move_times(|time| time.checked_add(step).unwrap_or(time));
    }

    /// Marks keep their times, since the history already holds them.
    fn move_times(&mut self, change: impl Fn(Timestamp) -> Timestamp) {
        let of_episodes = self.episodes.iter_mut().flat_map(|episode| {
            let optional = [&mut episode.absent_at, &mut episode.end, &mut episode.node_started];
            let always = [&mut episode.first, &mut episode.last, &mut episode.described_by.1];
            optional.into_iter().flatten().chain(always)
        });
        let of_coverage =
            self.coverage.values_mut().flat_map(|coverage| [&mut coverage.from, &mut coverage.to]);
        let others = self.cleared.values_mut().chain(self.looks.values_mut()).chain(&mut self.node_started);
        of_episodes.chain(of_coverage).chain(others).for_each(|time| *time = change(*time));
    }

    /// Takes over from the daemon's timeline what one look cannot tell: when the probes' faults
    /// began, and what changed before that.
    pub fn recall(&mut self, daemons: &Self) {
        for episode in self.episodes.iter_mut().filter(|episode| episode.is_probed()) {
            let is_same = |known: &&Episode| {
                let key = (&known.reason, &known.subject, &known.basis);
                let is_fresh = after(known.last, SOON) >= episode.first && known.first <= episode.first;
                key == (&episode.reason, &episode.subject, &episode.basis) && known.end.is_none() && is_fresh
            };
            if let Some(known) = daemons.episodes.iter().find(is_same) {
                (episode.first, episode.absent_at) = (known.first, known.absent_at);
            }
        }
        for mark in &daemons.marks {
            if !self.marks.contains(mark) {
                self.mark(mark.clone());
            }
        }
    }
}

/// Whether `episode` is known to have begun soon after `mark`.
fn precedes(mark: &Mark, episode: &Episode) -> bool {
    // A probe's first look says nothing of when a fault began, and nor does one after a long absence.
    let onset_is_known =
        !episode.is_probed() || episode.absent_at.is_some_and(|time| after(time, SOON) >= episode.first);
    onset_is_known
        && mark.time <= after(episode.first, MARK_TOLERANCE)
        && episode.first <= after(mark.time, SOON)
}
