//! Holds the signals of saved logs until all have been read, in bounded memory.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::hosts::HostId;
use crate::diagnose::Context;
use crate::diagnose::time::{UNTIMED, after};
use crate::model::{Meaning, Signal};

/// Past this, repeats of a line are merged. A recovery in a file that is read later can then no
/// longer split them, and a copy of them in such a file counts again.
const MAX_BYTES: usize = 24 << 20;
/// About what a signal takes besides its evidence.
const SIGNAL_BYTES: usize = 1 << 10;
/// This is shorter than the gap of any built-in hold, so merging does not join two episodes.
const FIRST_MERGE_GAP: Duration = Duration::from_secs(15);

/// One line, or `count` repeats of it from `first` on, of which `signal` is the last.
pub struct Sighting {
    pub host: HostId,
    pub log: usize,
    pub first: Timestamp,
    pub count: u64,
    pub signal: Signal,
}

impl Sighting {
    fn bytes(&self) -> usize {
        SIGNAL_BYTES + self.signal.evidence.iter().map(|evidence| evidence.text.len()).sum::<usize>()
    }

    fn text(&self) -> Option<&str> {
        self.signal.evidence.first().map(|evidence| evidence.text.as_str())
    }
}

#[derive(Default)]
pub struct Sightings {
    all: Vec<Sighting>,
    bytes: usize,
    /// How many times merging has had to get coarser.
    coarseness: u32,
}

impl Sightings {
    pub fn push(&mut self, sighting: Sighting, context: &Context<'_>) {
        self.bytes += sighting.bytes();
        self.all.push(sighting);
        // The limit rises only if even the coarsest merging leaves too much, as with thousands of nodes.
        if self.bytes > MAX_BYTES << self.coarseness.saturating_sub(16).min(8) {
            self.merge_repeats(context);
            self.bytes = self.all.iter().map(Sighting::bytes).sum();
            self.coarseness += u32::from(self.bytes > MAX_BYTES / 2);
        }
    }

    pub fn into_vec(self) -> Vec<Sighting> {
        self.all
    }

    fn merge_repeats(&mut self, context: &Context<'_>) {
        sort(&mut self.all);
        let gap = FIRST_MERGE_GAP.saturating_mul(2_u32.saturating_pow(self.coarseness));
        let mut merged: Vec<Sighting> = Vec::new();
        // Where the latest run of each kind is, among the failures and among the recoveries.
        let (mut failures, mut recoveries) = (BTreeMap::<_, usize>::new(), BTreeMap::new());
        for sighting in std::mem::take(&mut self.all) {
            let signal = &sighting.signal;
            let (reasons, is_recovery) = match &signal.meaning {
                Meaning::Failure(failure) => (std::slice::from_ref(&failure.reason), false),
                Meaning::Recovery(reasons) => (&reasons[..], true),
            };
            if merged.last().is_some_and(|last| last.host != sighting.host) {
                (failures, recoveries) = Default::default();
            }
            let (latest, opposite) =
                if is_recovery { (&mut recoveries, &mut failures) } else { (&mut failures, &mut recoveries) };
            // A failure is never merged across its recovery, nor a recovery across a failure.
            if self.coarseness < 4 {
                opposite.retain(|(_, theirs, ..): &(_, Vec<String>, _, _), _| {
                    !theirs.iter().any(|name| reasons.contains(name))
                });
            }
            let field = reasons.iter().find_map(|name| context.reasons.get(name)?.subject.as_ref());
            let subject =
                field.and_then(|name| signal.fields.get(name)).filter(|_| self.coarseness < 2).cloned();
            let priority =
                signal.meaning.failure().map(|failure| (failure.severity, failure.priority, signal.trust));
            let key = (sighting.log, reasons.to_vec(), subject, priority);
            let run = latest.get(&key).map(|index| &mut merged[*index]);
            match run.filter(|run| sighting.first <= after(run.signal.time.unwrap_or(UNTIMED), gap)) {
                Some(run) => {
                    run.count = run.count.saturating_add(sighting.count);
                    if sighting.signal.time >= run.signal.time {
                        run.signal = sighting.signal;
                    }
                }
                None => {
                    latest.insert(key, merged.len());
                    merged.push(sighting);
                }
            }
        }
        self.all = merged;
    }
}

/// Sorts by host and time, in an order that does not depend on how the lines were spread over
/// files. A line that several files hold is then kept only from the one that has it most often.
pub fn sort(sightings: &mut Vec<Sighting>) {
    /// A failure and a recovery of the same moment are taken to have come in that order.
    fn rank(seen: &Sighting) -> impl Ord + '_ {
        let is_recovery = seen.signal.meaning.failure().is_none();
        (seen.host, seen.signal.time.map(|_| (seen.first, is_recovery, seen.text())))
    }
    sightings.sort_by(|a, b| (rank(a), a.log).cmp(&(rank(b), b.log)));

    let mut kept = Vec::with_capacity(sightings.len());
    for copies in
        sightings.chunk_by(|a, b| a.signal.time.is_some() && a.text().is_some() && rank(a) == rank(b))
    {
        // A copy in the node's own log is trusted further than one in a shared file.
        let logs = copies.chunk_by(|a, b| a.log == b.log);
        let best =
            logs.rev().max_by_key(|lines| (lines[0].signal.trust, lines.len())).map(|lines| lines[0].log);
        kept.extend(copies.iter().map(|copy| Some(copy.log) == best));
    }
    let mut kept = kept.into_iter();
    sightings.retain(|_| kept.next().unwrap_or(true));
}
