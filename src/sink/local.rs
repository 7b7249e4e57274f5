//! The journal, or standard output, behind a queue: a reader that stalls must not stall the daemon.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use log::{Level, Log, Metadata, Record};
use systemd_journal_logger::JournalLog;

use super::text::Style;
use super::{Sink, SinkKind, State, Wiring};
use crate::model::{Change, ChangeKind, Severity};
use crate::store::Numbered;
use crate::text::clean_line;

pub const KIND: SinkKind =
    SinkKind { name: "output", takes_changes: true, needs_evidence: true, remembers_delivery: true, start };

/// The file in the state directory that holds the number of the last change shown.
const RECEIPTS: &str = "shown";
const QUEUE_LENGTH: usize = 64;
const MAX_NOTE_BYTES: usize = 2000;
/// How long a change waits to be saved before it is shown all the same.
const SAVE_TIMEOUT: Duration = Duration::from_millis(200);

pub enum Destination {
    Journal(JournalLog),
    Text,
    Json,
}

impl Destination {
    /// The journal if standard error leads there, as under systemd, and text otherwise.
    pub fn detect() -> Self {
        let journal =
            systemd_journal_logger::connected_to_journal().then(JournalLog::empty).and_then(Result::ok);
        journal
            .map_or(Self::Text, |journal| Self::Journal(journal.with_syslog_identifier("nodehound".into())))
    }

    pub fn change(&self, change: &Change) -> io::Result<()> {
        let text = match self {
            Self::Journal(journal) => return to_journal(journal, change),
            Self::Json => serde_json::to_string(change)? + "\n",
            Self::Text => {
                format!("{} {}\n", super::text::clock(change.time), Style::for_stdout().change(change))
            }
        };
        let mut out = io::stdout().lock();
        out.write_all(text.as_bytes()).and_then(|()| out.flush())
    }

    fn note(&self, level: Level, note: &str) -> io::Result<()> {
        match self {
            Self::Journal(journal) => {
                journal.journal_send(&Record::builder().level(level).args(format_args!("{note}")).build())
            }
            Self::Text | Self::Json => writeln!(io::stderr(), "nodehound: {note}"),
        }
    }
}

fn to_journal(journal: &JournalLog, change: &Change) -> io::Result<()> {
    let problem = &change.problem;
    let level = match (change.change, problem.severity) {
        (ChangeKind::Opened | ChangeKind::Updated, Severity::Critical) => Level::Error,
        (ChangeKind::Opened | ChangeKind::Updated, Severity::Warning) | (ChangeKind::FixFailed, _) => {
            Level::Warn
        }
        _ => Level::Info,
    };
    let (severity, count) = (problem.severity.to_string(), problem.count.to_string());
    let mut fields = vec![
        ("NODEHOUND_CHANGE", change.change.as_str()),
        ("NODEHOUND_REASON", &problem.reason),
        ("NODEHOUND_SEVERITY", &severity),
        ("NODEHOUND_SUBJECT", &problem.subject),
        ("NODEHOUND_SUMMARY", &problem.summary),
        ("NODEHOUND_COUNT", &count),
        ("NODEHOUND_NODE", &change.node),
    ];
    fields.extend(change.fix.as_ref().map(|fix| ("NODEHOUND_REPAIR", fix.repair.as_str())));
    let began_after = problem.began_after.as_ref().map(ToString::to_string);
    fields.extend(began_after.as_deref().map(|began| ("NODEHOUND_BEGAN_AFTER", began)));
    let message = Style::PLAIN.change(change);
    journal.journal_send(
        &Record::builder()
            .level(level)
            .args(format_args!("{}", message.trim_end()))
            .key_values(&&fields[..])
            .build(),
    )
}

enum Item {
    Change(u64, Arc<Change>),
    Note(Level, String),
    /// Holds back what follows until the sender is dropped, or for a moment.
    Await(Receiver<()>),
    /// Dropped once all before it is written.
    Mark(#[expect(dead_code, reason = "dropping it is the message")] mpsc::Sender<()>),
}

#[derive(Default)]
struct Progress {
    shown: AtomicU64,
    failures: AtomicU64,
    /// Takes the number of each change as it is shown. Not synced: it is there for kill -9.
    receipt: Mutex<Option<File>>,
}

#[derive(Clone)]
pub struct LocalSink {
    queue: SyncSender<Item>,
    progress: Arc<Progress>,
}

impl LocalSink {
    /// Also takes over the `log` macros.
    pub fn start(destination: Destination) -> io::Result<Self> {
        let (queue, items) = mpsc::sync_channel(QUEUE_LENGTH);
        let sink = Self { queue, progress: Arc::default() };
        let progress = sink.progress.clone();
        std::thread::Builder::new()
            .name("output".into())
            .spawn(move || write_all(&destination, items, &progress))?;
        if log::set_boxed_logger(Box::new(sink.clone())).is_ok() {
            log::set_max_level(log::LevelFilter::Info);
        }
        Ok(sink)
    }
}

fn start(wiring: &Wiring<'_>) -> anyhow::Result<Box<dyn Sink>> {
    let (local, outbox) = (wiring.output.clone(), &wiring.saved.outbox);
    let mut shown = outbox.cursor(KIND.name);
    if let Ok(file) = wiring.dir.open(RECEIPTS) {
        let mut stored = [0; 8];
        let receipt = file.read_exact_at(&mut stored, 0).map_or(0, |()| u64::from_le_bytes(stored));
        shown = shown.max(receipt.min(outbox.newest()));
        _ = file.write_all_at(&shown.to_le_bytes(), 0);
        *local.progress.receipt.lock().unwrap_or_else(PoisonError::into_inner) = Some(file);
    }
    local.progress.shown.store(shown, Ordering::Relaxed);
    Ok(Box::new(Output { local, queued: shown }))
}

struct Output {
    local: LocalSink,
    /// The last change that the queue has taken.
    queued: u64,
}

impl Sink for Output {
    fn deliver(&mut self, _: &State<'_>, changes: &[Numbered]) {
        for (number, change) in changes {
            if *number > self.queued {
                if self.local.queue.try_send(Item::Change(*number, change.clone())).is_err() {
                    return;
                }
                self.queued = *number;
            }
        }
    }

    fn delivered(&self) -> u64 {
        self.local.progress.shown.load(Ordering::Relaxed)
    }

    fn failures(&self) -> u64 {
        self.local.progress.failures.load(Ordering::Relaxed)
    }

    fn await_save(&mut self, newest: u64) -> Option<mpsc::Sender<()>> {
        let (release, released) = mpsc::channel();
        (newest > self.queued && self.local.queue.try_send(Item::Await(released)).is_ok()).then_some(release)
    }

    fn flush(&mut self, timeout: Duration) {
        let (mark, reached) = mpsc::channel();
        _ = self.local.queue.try_send(Item::Mark(mark));
        _ = reached.recv_timeout(timeout);
    }
}

fn write_all(destination: &Destination, items: Receiver<Item>, progress: &Progress) {
    for item in items {
        let written = match item {
            Item::Change(number, change) => {
                let written = destination.change(&change);
                if let Some(receipt) = &*progress.receipt.lock().unwrap_or_else(PoisonError::into_inner) {
                    _ = receipt.write_all_at(&number.to_le_bytes(), 0);
                }
                progress.shown.store(number, Ordering::Relaxed);
                written
            }
            Item::Note(level, note) => destination.note(level, &note),
            Item::Await(released) => Ok(_ = released.recv_timeout(SAVE_TIMEOUT)),
            Item::Mark(_) => Ok(()),
        };
        progress.failures.fetch_add(written.is_err().into(), Ordering::Relaxed);
    }
}

/// A log record as one safe line, if it is nodehound's own.
pub fn note(record: &Record<'_>) -> Option<String> {
    record.target().starts_with("nodehound").then(|| clean_line(&record.args().to_string(), MAX_NOTE_BYTES))
}

impl Log for LocalSink {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        let dropped =
            note(record).is_some_and(|note| self.queue.try_send(Item::Note(record.level(), note)).is_err());
        self.progress.failures.fetch_add(dropped.into(), Ordering::Relaxed);
    }

    fn flush(&self) {}
}
