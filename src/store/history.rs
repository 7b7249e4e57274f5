//! The node's history: a header line, then one JSON record to a line, oldest first.
//!
//! Records are appended. When the file outgrows its limit or holds one that has expired, it is
//! written anew without the oldest. A line that cannot be read costs only that record.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StateDir;
use crate::config;
use crate::host::machine::Machine;
use crate::host::{Root, is_absent};
use crate::model::{Change, ChangeKind, Mark, Problem};

const FILE: &str = "history.jsonl";
const VERSION: u32 = 1;
/// No record comes near this, so a longer line is damage.
const MAX_LINE_BYTES: u64 = 256 << 10;
/// Expired records are looked for no more often than this.
const PRUNE_EVERY: Duration = Duration::from_hours(24);

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    machine: Machine,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    /// A problem that has been resolved. The open ones are in the checkpoint.
    Episode(Problem),
    Repair(Change),
    Mark(Mark),
}

impl Record {
    /// What the history keeps of a change, if anything. A symptom is kept only within its cause.
    pub fn of(change: &Change) -> Option<Self> {
        match change.change {
            ChangeKind::Resolved if change.problem.explained_by.is_none() => {
                Some(Self::Episode(change.problem.clone()))
            }
            ChangeKind::Fixed | ChangeKind::FixFailed => Some(Self::Repair(change.clone())),
            _ => None,
        }
    }

    pub fn time(&self) -> Timestamp {
        match self {
            Self::Episode(problem) => problem.resolved_at.unwrap_or_default(),
            Self::Repair(change) => change.time,
            Self::Mark(mark) => mark.time,
        }
    }

    /// Delivery is at least once, and this tells a repeat from another record.
    fn key(&self) -> (Timestamp, String) {
        match self {
            Self::Episode(problem) => {
                (problem.first_seen.unwrap_or_default(), format!("{} {}", problem.reason, problem.subject))
            }
            Self::Repair(change) => {
                (change.time, change.fix.as_ref().map(|fix| fix.message.clone()).unwrap_or_default())
            }
            Self::Mark(mark) => (mark.time, mark.summary.clone()),
        }
    }
}

/// The history as a command reads it.
#[derive(Debug, Default)]
pub struct History {
    pub records: Vec<Record>,
    /// How many lines could not be read.
    pub damaged: usize,
    seen: BTreeSet<(Timestamp, String)>,
}

impl History {
    /// Another machine's history, which came with a cloned disk, reads as an empty one.
    pub fn read(dir: &StateDir, machine: &Machine) -> io::Result<Self> {
        let mut history = Self::default();
        each_line(dir, machine, |_, record| {
            match record {
                Some(record) => history.add(record),
                None => history.damaged += 1,
            }
            Ok(())
        })?;
        Ok(history)
    }

    pub fn add(&mut self, record: Record) {
        if self.seen.insert(record.key()) {
            self.records.push(record);
        }
    }
}

/// Calls `visit` with each line after the header and its record. It says whether the header is this machine's.
fn each_line(
    dir: &StateDir,
    machine: &Machine,
    mut visit: impl FnMut(&[u8], Option<Record>) -> io::Result<()>,
) -> io::Result<bool> {
    let mut file = match Root::own().open(dir.file(FILE)) {
        Err(error) if is_absent(&error) => return Ok(false),
        opened => BufReader::new(opened?),
    };
    let (mut line, mut is_first, mut has_header) = (Vec::new(), true, false);
    while file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        match serde_json::from_slice::<Header>(&line).ok().filter(|_| std::mem::take(&mut is_first)) {
            Some(header) if header.machine.differs_from(machine) => return Ok(false),
            Some(_) => {
                super::version(&line, VERSION)
                    .map_err(|cause| io::Error::new(io::ErrorKind::Unsupported, cause))?;
                has_header = true;
            }
            None => visit(&line, serde_json::from_slice(&line).ok())?,
        }
        line.clear();
    }
    Ok(has_header)
}

/// The history as the daemon writes it.
pub struct HistoryFile {
    dir: StateDir,
    machine: Machine,
    pruned: Option<Timestamp>,
}

impl HistoryFile {
    pub fn new(dir: StateDir, machine: Machine) -> Self {
        Self { dir, machine, pruned: None }
    }

    /// The records are on disk when it returns.
    pub fn append(&mut self, records: &[Record], limits: config::History, now: Timestamp) -> io::Result<()> {
        if limits.days == 0 {
            return Ok(());
        }
        let mut lines = Vec::new();
        for record in records {
            serde_json::to_writer(&mut lines, record)?;
            lines.push(b'\n');
        }
        let length = self.dir.file(FILE).metadata().map_or(0, |file| file.len());
        let is_due = self.pruned.is_none_or(|time| now.duration_since(time).unsigned_abs() >= PRUNE_EVERY);
        if is_due || length == 0 {
            self.prune(limits, u64::MAX, now)?;
        }
        let file = self.dir.open(FILE)?;
        write_lines(&file, &lines)?;
        if file.metadata()?.len() > limits.max_bytes.into() {
            // Making more room than is needed keeps the next records from each causing a rewrite.
            self.prune(limits, u64::from(limits.max_bytes) / 4 * 3, now)?;
        }
        Ok(())
    }

    /// Drops the records that have expired, repeats, and the oldest of those that exceed `max_bytes`.
    fn prune(&mut self, limits: config::History, max_bytes: u64, now: Timestamp) -> io::Result<()> {
        let oldest = now.checked_sub(Duration::from_hours(24) * limits.days.into()).unwrap_or_default();
        // Each line is given its size, or none if it is to go.
        let (mut sizes, mut seen) = (Vec::new(), BTreeSet::new());
        let has_header = each_line(&self.dir, &self.machine, |line, record| {
            let stays = record.is_some_and(|record| record.time() >= oldest && seen.insert(record.key()));
            sizes.push(stays.then_some(line.len() as u64));
            Ok(())
        })?;
        let mut total = 0;
        for size in sizes.iter_mut().rev() {
            total += size.unwrap_or(0);
            size.take_if(|_| total > max_bytes);
        }
        if !has_header || sizes.contains(&None) {
            let mut stays = sizes.iter().map(Option::is_some);
            self.dir.create()?;
            self.dir.replace(FILE, |out| {
                serde_json::to_writer(
                    &mut *out,
                    &Header { version: VERSION, machine: self.machine.clone() },
                )?;
                out.write_all(b"\n")?;
                let copy =
                    |line: &[u8], _| if stays.next() == Some(true) { out.write_all(line) } else { Ok(()) };
                each_line(&self.dir, &self.machine, copy).map(drop)
            })?;
        }
        self.pruned = Some(now);
        Ok(())
    }
}

/// A power cut or a full disk may have left half a line, which must not spoil the next.
fn write_lines(file: &File, lines: &[u8]) -> io::Result<()> {
    let (length, mut last) = (file.metadata()?.len(), [0]);
    file.read_exact_at(&mut last, length.saturating_sub(1))?;
    let separator: &[u8] = if last == *b"\n" { b"" } else { b"\n" };
    file.write_all_at(&[separator, lines].concat(), length)?;
    file.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MarkKind;

    const LIMITS: config::History = config::History { days: 30, max_bytes: 4000 };

    fn day(day: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + day * 86_400).unwrap()
    }

    fn mark(time: Timestamp, number: i64) -> [Record; 1] {
        [Record::Mark(Mark::new(MarkKind::Edit, time, "/etc/a", &number.to_string()))]
    }

    fn machine(id: &str) -> Machine {
        Machine { machine_id: Some(id.into()), system_uuid: None }
    }

    fn numbers(dir: &StateDir, id: &str) -> Vec<i64> {
        let records = History::read(dir, &machine(id)).unwrap().records;
        records.iter().map(|record| record.key().1.parse().unwrap()).collect()
    }

    fn scratch() -> (tempfile::TempDir, StateDir, HistoryFile) {
        let scratch = tempfile::tempdir().unwrap();
        let dir = StateDir::new(scratch.path());
        (scratch, dir.clone(), HistoryFile::new(dir, machine("a")))
    }

    #[test]
    fn the_oldest_records_go_first_when_it_is_full_or_they_expire() {
        let (_scratch, dir, mut file) = scratch();
        for number in 0..200 {
            file.append(&mark(day(0), number), LIMITS, day(0)).unwrap();
            assert!(dir.file(FILE).metadata().unwrap().len() <= 4000);
        }
        let kept = numbers(&dir, "a");
        assert!(kept.len() > 25 && kept == (200 - kept.len() as i64..200).collect::<Vec<_>>(), "{kept:?}");
        file.append(&mark(day(20), 200), LIMITS, day(20)).unwrap();
        file.append(&[], LIMITS, day(31)).unwrap();
        assert_eq!(numbers(&dir, "a"), [200]);
    }

    #[test]
    fn a_torn_line_costs_one_record_and_a_repeat_counts_once() {
        let (_scratch, dir, mut file) = scratch();
        [1, 1, 2].iter().for_each(|number| file.append(&mark(day(0), *number), LIMITS, day(0)).unwrap());
        let torn = dir.open(FILE).unwrap();
        torn.set_len(torn.metadata().unwrap().len() - 9).unwrap();
        file.append(&mark(day(0), 3), LIMITS, day(0)).unwrap();
        assert_eq!(
            (numbers(&dir, "a"), History::read(&dir, &machine("a")).unwrap().damaged),
            (vec![1, 3], 1)
        );
    }

    #[test]
    fn a_clone_starts_afresh_and_a_later_format_is_left_alone() {
        let (_scratch, dir, mut file) = scratch();
        file.append(&mark(day(0), 1), LIMITS, day(0)).unwrap();
        assert!(numbers(&dir, "b").is_empty());
        HistoryFile::new(dir.clone(), machine("b")).append(&mark(day(0), 2), LIMITS, day(0)).unwrap();
        assert_eq!(numbers(&dir, "b"), [2]);

        let later =
            std::fs::read_to_string(dir.file(FILE)).unwrap().replace(r#""version":1"#, r#""version":9"#);
        std::fs::write(dir.file(FILE), &later).unwrap();
        let refusal =
            HistoryFile::new(dir.clone(), machine("b")).append(&mark(day(0), 3), LIMITS, day(0)).unwrap_err();
        assert!(refusal.to_string().contains("format version 9"), "{refusal}");
        assert_eq!(std::fs::read_to_string(dir.file(FILE)).unwrap(), later);
    }
}
