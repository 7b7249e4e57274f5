//! A follower's thread: read, classify, tell the loop, wait.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::snapshots::Snapshots;
use super::workers::Link;
use crate::classify::{Catalogue, Classifier};
use crate::engine::News;
use crate::host::{Waker, wait_until};
use crate::model::{JournalEntry, Line, LineSink, Signal};
use crate::npd::logs::Tap;
use crate::source::Follower;

/// If discovery takes longer than this, reading begins with the units and files that most nodes have.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(3);
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// While lines mean nothing, the position is only worth telling this often.
const QUIET_PROGRESS: Duration = Duration::from_secs(1);
const MAX_BATCH_BYTES: usize = 64 << 10;
/// About what a signal takes besides its evidence.
const SIGNAL_BYTES: usize = 1 << 10;

#[derive(Default)]
struct Batch {
    signals: Vec<Signal>,
    bytes: usize,
    /// Whether any have been sent since the last position was.
    sent: bool,
}

impl Batch {
    fn send(&mut self, source: &'static str, link: &Link) {
        if !self.signals.is_empty() {
            link.send(News::Signals(source, std::mem::take(&mut self.signals)));
            (self.bytes, self.sent) = (0, true);
        }
    }
}

/// Gives the lines to our rules, and the journal's whole entries to the imported monitors.
struct Tee<'a, L>(&'a mut L, &'a mut Tap);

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
        if batch.bytes >= MAX_BATCH_BYTES {
            batch.send(source, link);
        }
    });
    let mut told: Option<(Instant, bool)> = None;
    let mut adapted_to = None;
    wait_until(DISCOVERY_TIMEOUT, || snapshots.latest().is_some() || link.is_retired());
    while !link.is_retired() {
        if let Some(node) = snapshots.latest().filter(|node| adapted_to.as_ref() != Some(&node.layout)) {
            follower.adapt(adapted_to.insert(node.layout.clone()));
        }
        let caught_up = !follower.read(&mut Tee(&mut classifier, &mut tap));
        batch.borrow_mut().send(source, link);
        let findings = tap.take(caught_up);
        if !findings.is_empty() {
            link.send_findings(findings, Some(follower.position()));
        }
        let is_due = told
            .is_none_or(|(at, was_caught_up)| at.elapsed() >= QUIET_PROGRESS || caught_up != was_caught_up);
        let tells = std::mem::take(&mut batch.borrow_mut().sent) || is_due;
        if tells {
            link.send(News::Progress {
                source,
                position: follower.position(),
                health: follower.health(),
                caught_up,
            });
            told = Some((Instant::now(), caught_up));
        }
        if caught_up {
            follower.wait(if tells { LONGEST_WAIT } else { QUIET_PROGRESS }, waker);
        }
    }
}
