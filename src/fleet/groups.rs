//! Groups the nodes' problems by cause and onset.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::model::{Problem, Severity};
use crate::scan::cause;

/// A rollout reaches its next node within this time, so a longer pause begins another outbreak.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(30);

#[derive(Debug, Serialize)]
pub struct Group {
    pub reason: String,
    pub severity: Severity,
    /// In the words of the first node.
    pub summary: String,
    pub first_onset: Option<Timestamp>,
    pub last_onset: Option<Timestamp>,
    /// In the order in which they were struck.
    pub nodes: Vec<String>,
    /// The position of its first problem in the report. The others follow it.
    #[serde(skip)]
    pub start: usize,
}

/// Puts the gravest and then the most widespread group first, and sorts `problems` to match.
pub fn arrange(problems: &mut Vec<Problem>) -> Vec<Group> {
    let mut by_cause = BTreeMap::<_, Vec<Problem>>::new();
    for problem in std::mem::take(problems) {
        let key = (problem.reason.clone(), problem.severity, cause(&problem));
        by_cause.entry(key).or_default().push(problem);
    }
    let mut outbreaks = Vec::<Vec<Problem>>::new();
    for mut alike in by_cause.into_values() {
        alike.sort_by(|a, b| (a.first_seen, &a.node).cmp(&(b.first_seen, &b.node)));
        let earlier = outbreaks.len();
        for problem in alike {
            let goes_on = |outbreak: &&mut Vec<Problem>| {
                let onsets = outbreak.last().and_then(|last| last.first_seen).zip(problem.first_seen);
                onsets.is_none_or(|(last, next)| next.duration_since(last) <= LONGEST_PAUSE)
                    // Two subjects on one node may differ only in a number, and each needs its own words.
                    && outbreak.iter().all(|other| other.node != problem.node)
            };
            match outbreaks[earlier..].iter_mut().find(goes_on) {
                Some(outbreak) => outbreak.push(problem),
                None => outbreaks.push(vec![problem]),
            }
        }
    }
    outbreaks
        .sort_by_key(|all| all.first().map(|first| (Reverse((first.severity, all.len())), first.first_seen)));

    let mut groups = Vec::new();
    for outbreak in outbreaks {
        groups.extend(outbreak.first().map(|first| Group {
            reason: first.reason.clone(),
            severity: first.severity,
            summary: first.summary.clone(),
            first_onset: outbreak.iter().find_map(|problem| problem.first_seen),
            last_onset: outbreak.last().and_then(|last| last.first_seen),
            nodes: outbreak.iter().filter_map(|problem| problem.node.clone()).collect(),
            start: problems.len(),
        }));
        problems.extend(outbreak);
    }
    groups
}
