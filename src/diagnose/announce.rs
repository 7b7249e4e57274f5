//! Turns successive lists of problems into news.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Diagnosis;
use super::time::after;
use crate::model::{ChangeKind, Problem, State};

/// A count that merely rises is news after a pause as long as the problem's age, within these limits.
const SHORTEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_mins(30);
/// A summary that has changed this often holds a value that keeps changing, and is then paced like a count.
const PROMPT_REWORDINGS: u32 = 3;
/// A probe that has found something wrong looks again sooner than this.
const LONGEST_AFTERMATH: Duration = Duration::from_secs(30);

/// The problems that have been announced and not resolved. It is stored, so its format is kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Announced(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    problem: Problem,
    opened: Timestamp,
    told: Timestamp,
    told_count: u64,
    #[serde(default)]
    rewordings: u32,
    /// Whether the summary has changed since it was last told.
    #[serde(default)]
    is_reworded: bool,
    /// It is kept through a silence, so that its end is still announced.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_silenced: bool,
    /// When it ended, if it is kept until its symptoms have been looked at again.
    #[serde(skip)]
    ended: Option<Timestamp>,
}

impl Entry {
    /// Whether `symptom` was part of this problem, and may have ended with it for all that has been seen since.
    fn still_covers(&self, symptom: &Problem, now: Timestamp) -> bool {
        let ended = self.ended.unwrap_or(now);
        !self.is_silenced
            && self.problem.explains.iter().any(|folded| folded.reason == symptom.reason)
            && symptom.last_seen.is_some_and(|seen| seen <= ended)
            && (ended..after(ended, LONGEST_AFTERMATH)).contains(&now)
    }
}

fn total_count(problem: &Problem) -> u64 {
    problem.explains.iter().fold(problem.count, |sum, symptom| sum.saturating_add(symptom.count))
}

fn reads_differently(old: &Problem, new: &Problem) -> bool {
    let is_known = |reason: &str| old.explains.iter().any(|symptom| symptom.reason == reason);
    (old.severity, &old.subject, &old.pods, &old.began_after)
        != (new.severity, &new.subject, &new.pods, &new.began_after)
        || new.explains.iter().any(|symptom| !is_known(&symptom.reason))
}

impl Announced {
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter().filter(|entry| !entry.is_silenced).map(|entry| &entry.problem)
    }

    /// Those that were announced, and have been silenced since.
    pub fn silenced(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter().filter(|entry| entry.is_silenced).map(|entry| &entry.problem)
    }

    /// Openings come before resolutions, so that a reader never sees a sick node with no problem.
    pub fn update(&mut self, diagnosis: &Diagnosis<'_>, now: Timestamp) -> Vec<(ChangeKind, Problem)> {
        let problems = diagnosis.problems();
        let mut gone = std::mem::take(&mut self.0);
        let take = |gone: &mut Vec<Entry>, same: &dyn Fn(&Problem) -> bool| {
            gone.iter().position(|entry| same(&entry.problem)).map(|index| gone.remove(index))
        };
        let exact = |new: &Problem| {
            take(&mut gone, &|old| (&old.reason, &old.subject) == (&new.reason, &new.subject))
        };
        let exact: Vec<_> = problems.iter().map(exact).collect();
        let (mut changes, mut covered) = (Vec::new(), Vec::new());
        for (mut problem, exact) in problems.into_iter().zip(exact) {
            // A problem stays the same one when its subject becomes known, or is no longer named.
            let loosely = |old: &Problem| {
                old.reason == problem.reason && (old.subject.is_empty() || problem.subject.is_empty())
            };
            let count = total_count(&problem);
            let Some(mut entry) = exact.or_else(|| take(&mut gone, &loosely)) else {
                if diagnosis.is_probed(&problem) && gone.iter().any(|cause| cause.still_covers(&problem, now))
                {
                    covered.push(problem);
                    continue;
                }
                changes.push((ChangeKind::Opened, problem.clone()));
                self.0.push(Entry {
                    problem,
                    opened: now,
                    told: now,
                    told_count: count,
                    rewordings: 0,
                    is_reworded: false,
                    is_silenced: false,
                    ended: None,
                });
                continue;
            };
            // Event names are made from the first time, so it must not move.
            problem.first_seen = entry.problem.first_seen;
            problem.began_after = problem.began_after.or_else(|| entry.problem.began_after.clone());
            let age = entry.told.duration_since(entry.opened).unsigned_abs();
            let paused =
                now < entry.told || now >= after(entry.told, age.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            if entry.problem.summary != problem.summary {
                (entry.rewordings, entry.is_reworded) = (entry.rewordings.saturating_add(1), true);
            }
            let is_urgent = reads_differently(&entry.problem, &problem)
                || (entry.is_reworded && entry.rewordings <= PROMPT_REWORDINGS);
            let is_back = std::mem::take(&mut entry.is_silenced);
            if is_back || is_urgent || (paused && (entry.is_reworded || count > entry.told_count)) {
                changes
                    .push((if is_back { ChangeKind::Opened } else { ChangeKind::Updated }, problem.clone()));
                (entry.told, entry.told_count, entry.is_reworded) = (now, count, false);
            }
            self.0.push(Entry { problem, ended: None, ..entry });
        }
        for entry in gone {
            if covered.iter().any(|symptom| entry.still_covers(symptom, now)) {
                self.0.push(Entry { ended: entry.ended.or(Some(now)), ..entry });
                continue;
            }
            if diagnosis.is_silenced(&entry.problem) {
                changes.extend((!entry.is_silenced).then(|| (ChangeKind::Silenced, entry.problem.clone())));
                self.0.push(Entry { is_silenced: true, ..entry });
                continue;
            }
            let mut problem = entry.problem;
            problem.explained_by = diagnosis.cause_of(&problem.reason).map(String::from);
            (problem.state, problem.resolved_at) = (State::Resolved, Some(now));
            changes.push((ChangeKind::Resolved, problem));
        }
        changes
    }
}
