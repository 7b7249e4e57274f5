//! Writes resolved problems, repairs and the node's changes to the history on disk.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Sink, SinkKind, State, Wiring};
use crate::config::{self, Settings};
use crate::model::Mark;
use crate::store::{HistoryFile, Numbered, Record};

pub const KIND: SinkKind =
    SinkKind { name: "history", takes_changes: true, needs_evidence: true, remembers_delivery: true, start };

/// After a failure, as on a full disk, writing is tried again this often.
const RETRY: Duration = Duration::from_secs(30);
/// With nothing to write, the file still has its expired records removed this often.
const IDLE_WRITE: Duration = Duration::from_hours(24);

/// What has been handed to the writer, and counts as delivered once that succeeds.
struct Batch {
    last_change: u64,
    marks: Vec<Mark>,
}

struct HistorySink {
    writer: Sender<(Vec<Record>, config::History)>,
    results: Receiver<std::io::Result<()>>,
    limits: config::History,
    under_way: Option<Batch>,
    written: Batch,
    last_write: Option<Instant>,
    is_failing: bool,
    failures: u64,
}

fn start(wiring: &Wiring<'_>) -> Result<Box<dyn Sink>> {
    let ((writer, batches), (done, results)) = (mpsc::channel::<(Vec<Record>, _)>(), mpsc::channel());
    let mut file = HistoryFile::new(wiring.dir.clone(), wiring.saved.machine.clone());
    let write = move || {
        batches
            .iter()
            .for_each(|(records, limits)| _ = done.send(file.append(&records, limits, Timestamp::now())));
    };
    std::thread::Builder::new().name(KIND.name.into()).spawn(write).context("cannot start a thread")?;
    Ok(Box::new(HistorySink {
        writer,
        results,
        limits: wiring.settings.history,
        under_way: None,
        written: Batch { last_change: 0, marks: Vec::new() },
        last_write: None,
        is_failing: false,
        failures: 0,
    }))
}

impl HistorySink {
    fn finish(&mut self, result: std::io::Result<()>) {
        let Some(batch) = self.under_way.take() else { return };
        let was_failing = std::mem::replace(&mut self.is_failing, result.is_err());
        self.failures += u64::from(self.is_failing);
        match result {
            Ok(()) => self.written = batch,
            Err(error) if !was_failing => {
                log::warn!("cannot write the history: {error}; it will be tried again")
            }
            Err(_) => {}
        }
    }
}

impl Sink for HistorySink {
    fn deliver(&mut self, state: &State<'_>, changes: &[Numbered]) {
        match self.results.try_recv() {
            Ok(result) => self.finish(result),
            Err(TryRecvError::Empty | TryRecvError::Disconnected) => {}
        }
        let waited = |pause: Duration| self.last_write.is_none_or(|time| time.elapsed() >= pause);
        if self.under_way.is_some() || (self.is_failing && !waited(RETRY)) {
            return;
        }
        let unwritten = changes.iter().filter(|(number, _)| *number > self.written.last_change);
        let marks =
            state.marks.iter().filter(|mark| !self.written.marks.contains(mark)).cloned().map(Record::Mark);
        let records: Vec<_> = marks.chain(unwritten.filter_map(|(_, change)| Record::of(change))).collect();
        let last_change = changes.last().map_or(self.written.last_change, |(number, _)| *number);
        if records.is_empty() && !waited(IDLE_WRITE) {
            self.written.last_change = last_change;
        } else if self.writer.send((records, self.limits)).is_ok() {
            self.under_way = Some(Batch { last_change, marks: state.marks.to_vec() });
            self.last_write = Some(Instant::now());
        }
    }

    fn delivered(&self) -> u64 {
        self.written.last_change
    }

    fn failures(&self) -> u64 {
        self.failures
    }

    fn reload(&mut self, settings: &Settings) -> Result<()> {
        self.limits = settings.history;
        Ok(())
    }

    fn flush(&mut self, timeout: Duration) {
        if let Some(result) = self.under_way.as_ref().and_then(|_| self.results.recv_timeout(timeout).ok()) {
            self.finish(result);
        }
    }
}
