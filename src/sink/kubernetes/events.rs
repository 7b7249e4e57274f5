//! Delivers the daemon's changes as Events, in order, and keeps those of open problems alive.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::event::Event;
use super::pace::jittered;
use super::reporter::{Job, Turn};
use super::{Feedback, Wanted};
use crate::kube::Error;
use crate::model::{Change, ChangeKind, IMPORTED_FIELD, Problem, Severity};

const SPACING: Duration = Duration::from_millis(200);
const MAX_PODS: usize = 3;
/// The server drops an Event after an hour.
const RENEW: Duration = Duration::from_mins(40);

fn publish(turn: &Turn<'_>, change: &Change) -> Result<(), Error> {
    // What a monitor of node-problem-detector's has found has an Event in that monitor's name.
    if !turn.wanted.npd.write_events || change.problem.fields.contains_key(IMPORTED_FIELD) {
        return Ok(());
    }
    match (Event { change, node: turn.node, pod: None }).publish(turn.api) {
        // 403 and 404 are not final: a server that has just started gives both.
        Err(error) if matches!(error.code(), Some(400 | 413 | 422)) => {
            log::warn!("the API server will not take the Event for {}: {error}", change.problem.reason);
        }
        published => published?,
    }
    for pod in change.problem.pods.iter().take(MAX_PODS).filter(|_| change.fix.is_none()) {
        match (Event { change, node: turn.node, pod: Some(pod) }).publish(turn.api) {
            Err(error) if error.is_outage() => return Err(error),
            // The pod's namespace may be gone, and the Node has the Event.
            _ => {}
        }
    }
    Ok(())
}

type Key = (String, String, Option<Timestamp>);

fn key(problem: &Problem) -> Key {
    (problem.reason.clone(), problem.subject.clone(), problem.first_seen)
}

#[derive(Default)]
pub struct Queue {
    delivered: Option<u64>,
    last_sent: Option<Instant>,
}

impl Queue {
    /// An update that a later one replaces is passed over.
    fn next<'a>(&self, wanted: &'a Wanted) -> Option<(u64, &'a Change)> {
        let mut left = wanted.undelivered.iter().filter(|(number, _)| Some(*number) > self.delivered);
        while let Some((number, change)) = left.next() {
            let updates = |later: &Change| {
                later.change == ChangeKind::Updated && key(&later.problem) == key(&change.problem)
            };
            if !(updates(change) && left.clone().any(|(_, later)| updates(later))) {
                return Some((*number, change));
            }
        }
        None
    }
}

impl Job for Queue {
    fn due(&mut self, wanted: &Wanted, now: Instant) -> Option<Instant> {
        let (newest, _) = wanted.undelivered.last()?;
        (Some(*newest) > self.delivered).then(|| self.last_sent.map_or(now, |sent| sent + SPACING))
    }

    fn work(&mut self, turn: &Turn<'_>) -> Result<(), Error> {
        let Some((number, change)) = self.next(turn.wanted) else { return Ok(()) };
        self.last_sent = Some(turn.now);
        publish(turn, change)?;
        self.delivered = Some(number);
        (turn.feedback)(Feedback::Delivered(number));
        Ok(())
    }
}

/// Repeats the Event of each open problem before the server drops it.
#[derive(Default)]
pub struct Renewals {
    due: BTreeMap<Key, Instant>,
}

impl Renewals {
    fn next<'a>(&self, wanted: &'a Wanted) -> Option<(Instant, &'a Problem)> {
        let times =
            wanted.problems.iter().filter_map(|problem| Some((*self.due.get(&key(problem))?, problem)));
        times.min_by_key(|(time, _)| *time)
    }
}

impl Job for Renewals {
    fn due(&mut self, wanted: &Wanted, now: Instant) -> Option<Instant> {
        let lasting = wanted.problems.iter().filter(|problem| problem.severity > Severity::Info).map(key);
        let times = lasting.map(|key| {
            let time = self.due.get(&key).copied().unwrap_or_else(|| now + jittered(RENEW));
            (key, time)
        });
        self.due = times.collect();
        // A renewal must not overtake the changes that came before it.
        self.next(wanted).map(|(time, _)| time).filter(|_| wanted.undelivered.is_empty())
    }

    fn work(&mut self, turn: &Turn<'_>) -> Result<(), Error> {
        let Some((_, problem)) = self.next(turn.wanted) else { return Ok(()) };
        publish(turn, &Change::new(ChangeKind::Updated, problem.clone(), turn.node, Timestamp::now()))?;
        self.due.remove(&key(problem));
        Ok(())
    }
}
