//! A follower's thread: read, classify, tell the loop, wait.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Work;
use super::snapshots::Snapshots;
use super::workers::Link;
use crate::classify::{Catalogue, Classifier};
use crate::engine::News;
use crate::host::{Waker, wait_until};
use crate::model::{JournalEntry, Line, LineSink, Signal};
use crate::npd::logs::Tap;
use crate::source::{Follower, Health};

/// If discovery takes longer than this, reading begins with the units and files that most nodes have.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(3);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// While lines mean nothing, their count and the position are only worth telling this often.
const QUIET_PROGRESS: Duration = Duration::from_secs(1);
const MAX_BATCH_BYTES: usize = 64 << 10;
/// About what a signal takes besides its evidence.
const SIGNAL_BYTES: usize = 1 << 10;

#[derive(Default)]
struct Batch {
    signals: Vec<Signal>,
    bytes: usize,
}

/// What the loop was last told, and when.
struct Told {
    at: Instant,
    health: Health,
    caught_up: bool,
}

/// Gives the lines to our rules, and the journal's whole entries to the imported monitors.
struct Tee<'a, L>(&'a mut L, &'a mut Tap, &'a RefCell<Batch>);

impl<L: LineSink> LineSink for Tee<'_, L> {
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
        self.0.first_candidate(bytes)
    }

    fn line(&mut self, line: Line<'_>) {
        self.0.line(line);
    }

    fn entry(&mut self, entry: &JournalEntry<'_>) {
        self.1.entry(entry);
    }

    fn is_full(&self) -> bool {
        self.2.borrow().bytes >= MAX_BATCH_BYTES
    }

    fn flush(&mut self) {
        self.0.flush();
    }
}

pub fn follow(
    source: &'static str,
    mut follower: Box<dyn Follower>,
    mut tap: Tap,
    catalogue: Arc<Catalogue>,
    snapshots: &Snapshots,
    link: &Link,
    waker: &Waker,
) {
    let batch = RefCell::new(Batch::default());
    let mut classifier = Classifier::new(catalogue, |mut signal: Signal, _: &Line<'_>| {
        // A line cannot be from the future; one that says so would never close.
        let now = Timestamp::now();
        signal.time = Some(signal.time.map_or(now, |time| time.min(now)));
        let mut batch = batch.borrow_mut();
        batch.bytes +=
            SIGNAL_BYTES + signal.evidence.iter().map(|evidence| evidence.text.len()).sum::<usize>();
        batch.signals.push(signal);
    });
    let mut told: Option<Told> = None;
    let mut adapted_to = None;
    wait_until(DISCOVERY_TIMEOUT, || snapshots.latest().is_some() || link.is_retired());
    while !link.is_retired() {
        if let Some(node) = snapshots.latest().filter(|node| adapted_to.as_ref() != Some(&node.layout)) {
            follower.adapt(adapted_to.insert(node.layout.clone()));
        }
        let caught_up = !follower.read(&mut Tee(&mut classifier, &mut tap, &batch));
        let signals = Some(batch.take().signals).filter(|signals| !signals.is_empty());
        let signals = signals.map(|signals| Work::News(News::Signals(source, signals)));
        let mut work: Vec<_> =
            signals.into_iter().chain(tap.take(caught_up).into_iter().map(Work::Findings)).collect();
        let health = follower.health();
        let until_due = |told: &Told| {
            let is_urgent =
                !work.is_empty() || told.caught_up != caught_up || !told.health.finds_the_same(&health);
            let pause = if told.health.is_as(&health) { LONGEST_WAIT } else { QUIET_PROGRESS };
            pause.checked_sub(told.at.elapsed()).filter(|_| !is_urgent)
        };
        let wait = told.as_ref().and_then(until_due).unwrap_or_else(|| {
            told = Some(Told { at: Instant::now(), health: health.clone(), caught_up });
            work.push(Work::News(News::Progress {
                source,
                position: follower.position(),
                health,
                caught_up,
            }));
            link.send(work);
            LONGEST_WAIT
        });
        if caught_up {
            follower.wait(wait, waker);
        }
    }
}
