//! Decides whether one episode is the cause of another, and how long an episode lasts.
//!
//! The rule files say which reasons can cause which. An episode is the cause of another only if it
//! also came first, and was still there when the other began.

use std::time::Duration;

use jiff::Timestamp;

use super::episode::{Basis, Episode};
use super::time::{after, between};
use super::{Context, Timeline};
use crate::model::{Reason, SAME_AS_FIELD, Severity};

/// The kubelet retries sooner than this, so a shorter silence proves nothing.
pub const SHORTEST_SILENCE: Duration = Duration::from_secs(20);
/// A line that has missed this many of its repeats has stopped.
pub const MISSED_REPEATS: u32 = 3;
/// Lines that come for less than this are a single event, and have no rhythm.
pub const SHORTEST_RHYTHM: Duration = Duration::from_secs(10);
/// A program may take this long to start and run into a fault whose symptoms are already there.
const SLOW_START: Duration = Duration::from_mins(5);

impl Episode {
    pub(super) fn has_rhythm(&self) -> bool {
        self.count > u64::from(MISSED_REPEATS) && between(self.first, self.last) >= SHORTEST_RHYTHM
    }

    /// Whether this began no later than `symptom`, as far as either can be dated.
    fn came_before(&self, symptom: &Self) -> bool {
        let repeats = !self.is_probed() && self.count >= u64::from(MISSED_REPEATS);
        let tolerance = if repeats { SLOW_START.max(self.hold.gap) } else { self.hold.gap };
        self.absent_at.is_none_or(|time| time <= after(symptom.first, tolerance))
    }

    /// A fault that is milder than its reason, such as a bad file that this runtime skips, does no
    /// harm and so causes nothing. Only a probe can tell that, though. A mild line is still blamed
    /// for what broke the same part of the node at the moment of its first appearance.
    fn can_do_harm(&self, reason: &Reason, symptom: &Self, context: &Context<'_>) -> bool {
        let severity = self.severity(reason);
        let broke_with_it = || {
            let same_part = context
                .reasons
                .get(&symptom.reason)
                .is_some_and(|theirs| theirs.condition == reason.condition);
            let same_moment = self.first.duration_since(symptom.first).unsigned_abs() <= self.hold.gap;
            same_part && same_moment && !self.is_probed() && !symptom.is_probed()
        };
        severity >= reason.severity || (severity > Severity::Info && broke_with_it())
    }
}

impl Timeline {
    pub(super) fn explains(&self, cause: &Episode, symptom: &Episode, context: &Context<'_>) -> bool {
        let Some(reason) = context.reasons.get(&cause.reason) else { return false };
        if symptom.detail.fields.get(SAME_AS_FIELD) == Some(&cause.reason) && !cause.is_imported() {
            return true;
        }
        let fits_in_time =
            || cause.came_before(symptom) && (reason.lasting || self.was_there_for(cause, symptom));
        reason.downstream.contains(&symptom.reason)
            // Text that anyone could have written never hides what a probe has proved.
            && !(cause.basis == Basis::Hint && symptom.is_probed())
            && cause.can_do_harm(reason, symptom, context)
            && (!cause.is_timed() || !symptom.is_timed() || fits_in_time())
    }

    /// A cause whose lines have stopped may have been mended, so it explains no new failure. A
    /// failure that gives an error of its own is explained only for as long as the cause is seen too.
    fn was_there_for(&self, cause: &Episode, symptom: &Episode) -> bool {
        let was_seen_until = |time: Timestamp, shortest_silence: Duration| {
            let silence = cause.longest_pause.saturating_mul(MISSED_REPEATS).max(shortest_silence);
            self.read_until(cause, time) <= after(cause.last, silence)
        };
        let has_own_error = !symptom.is_probed() && symptom.detail.fields.contains_key("error");
        cause.is_probed()
            || was_seen_until(
                symptom.first,
                if cause.has_rhythm() { SHORTEST_SILENCE } else { cause.hold.gap },
            ) && (!has_own_error || was_seen_until(symptom.last, cause.hold.gap))
    }

    /// The time after which `episode` is over if nothing more is seen. A cause may be logged once
    /// and its symptom for hours, so it lasts as long as the symptoms that began with it.
    pub(super) fn lasts_until(&self, episode: &Episode, context: &Context<'_>) -> Timestamp {
        let own = lasts_alone_until(episode, context);
        if episode.end.is_some() || own == Timestamp::MAX {
            return own;
        }
        let keeps_it = |symptom: &&Episode| {
            (symptom.basis > Basis::Hint || episode.basis == Basis::Hint)
                && !symptom.is_imported()
                && episode.began_with(symptom)
                && self.explains(episode, symptom, context)
        };
        self.episodes
            .iter()
            .filter(keeps_it)
            .map(|symptom| lasts_alone_until(symptom, context))
            .fold(own, Timestamp::max)
    }

    /// When `episode` ended, if it is known at `at` to have ended.
    pub(super) fn ended(&self, episode: &Episode, at: Timestamp, context: &Context<'_>) -> Option<Timestamp> {
        let read_until = self.read_until(episode, at);
        let went_quiet = || {
            let is_overdue = lasts_alone_until(episode, context) < read_until;
            is_overdue.then(|| self.lasts_until(episode, context)).filter(|time| *time < read_until)
        };
        episode.end.or_else(went_quiet)
    }
}

fn lasts_alone_until(episode: &Episode, context: &Context<'_>) -> Timestamp {
    let close_after =
        || context.reasons.get(&episode.reason).map(|reason| reason.close_after).unwrap_or_default();
    match episode.end {
        Some(end) => end,
        None if episode.is_probed() || !episode.is_timed() => Timestamp::MAX,
        None if episode.has_served_hold() => after(episode.last, close_after()),
        None => after(episode.last, episode.hold.gap),
    }
}
