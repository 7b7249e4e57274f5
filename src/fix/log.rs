//! The repair log and its backups. Whoever has it open holds the lock on all repairs.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Action;
use crate::host::machine::{BootTime, Machine};
use crate::model::Problem;
use crate::store::{self, StateDir};

const FILE: &str = "repairs.json";
const LOCK: &str = "repairs.lock";
const VERSION: u32 = 1;
const MAX_RECORDS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// A record that is found in this phase was being applied when its process died.
    Applying,
    Fixed,
    /// Applied, but the problem was not seen to go.
    Unverified,
    /// A record that is found in this phase was being rolled back when its process died.
    RollingBack,
    RolledBack,
    /// A record that is found in this phase was being undone when its process died.
    Undoing,
    Undone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepairRecord {
    pub id: u64,
    /// Any name is accepted, so that the log of a later release opens whole.
    pub repair: String,
    /// Release 0.1.0 stored none, and meant the subject of the problem.
    #[serde(default)]
    pub subject: Option<String>,
    pub phase: Phase,
    pub started: Timestamp,
    pub undone: Option<Timestamp>,
    pub problem: Problem,
    #[serde(rename = "steps")]
    pub actions: Vec<Action>,
    /// Whether the node had a critical fault of this repair's probe before it.
    pub was_critical: bool,
    #[serde(rename = "action")]
    pub summary: String,
    /// What went wrong, if anything did.
    pub failure: Option<String>,
    pub diff: String,
}

impl RepairRecord {
    pub fn subject(&self) -> &str {
        self.subject.as_ref().unwrap_or(&self.problem.subject)
    }

    /// The actions that can be reverted, each with the number of its backup.
    pub fn reversible(&self) -> impl Iterator<Item = (usize, &Action)> {
        self.actions.iter().filter(|action| action.is_reversible()).enumerate()
    }

    pub fn is_reversible(&self) -> bool {
        self.reversible().next().is_some()
    }

    pub fn is_finished(&self) -> bool {
        !matches!(self.phase, Phase::Applying | Phase::RollingBack | Phase::Undoing)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    machine: Machine,
    /// The clock that the records' times are on.
    #[serde(default)]
    boot: Option<BootTime>,
    records: Vec<RepairRecord>,
}

impl Stored {
    /// Moves the times along with a clock that was stepped, so that no limit ends early or late.
    fn follow_clock(&mut self, boot: Option<BootTime>) {
        let step = boot.as_ref().zip(self.boot.as_ref()).and_then(|(now, then)| now.step_since(then));
        for record in &mut self.records {
            for time in record.undone.iter_mut().chain([&mut record.started]) {
                *time = time.checked_add(step.unwrap_or_default()).unwrap_or(*time);
            }
        }
        self.boot = boot;
    }
}

pub struct RepairLog {
    dir: StateDir,
    stored: Stored,
    _lock: File,
}

fn backup_name(id: u64, nth: usize) -> String {
    if nth == 0 { format!("backup-{id}") } else { format!("backup-{id}.{nth}") }
}

impl RepairLog {
    pub fn exists(dir: &StateDir) -> bool {
        !matches!(dir.file(FILE).try_exists(), Ok(false))
    }

    pub fn modified(dir: &StateDir) -> Option<SystemTime> {
        dir.file(FILE).metadata().and_then(|file| file.modified()).ok()
    }

    /// Waits for any other repair to end.
    pub fn open(dir: &StateDir, machine: Machine) -> Result<Self> {
        let open = || -> io::Result<Self> {
            dir.create()?;
            let lock = dir.open(LOCK)?;
            lock.lock()?;
            let saved = dir.load_or_set_aside::<Stored>(FILE, |bytes| {
                store::version(bytes, VERSION).and_then(|_| store::from_json(bytes))
            })?;
            let own = saved.filter(|saved| !saved.machine.differs_from(&machine));
            let mut stored = own.unwrap_or(Stored { version: VERSION, machine, ..Stored::default() });
            stored.follow_clock(BootTime::current());
            Ok(Self { dir: dir.clone(), stored, _lock: lock })
        };
        open().with_context(|| format!("cannot open the repair log in {}", dir.path().display()))
    }

    /// Oldest first.
    pub fn records(&self) -> &[RepairRecord] {
        &self.stored.records
    }

    /// Past any backup that is still there, so that a lost log overwrites none.
    pub fn next_id(&self) -> u64 {
        let first = self.records().last().map_or(1, |last| last.id.saturating_add(1));
        (first..u64::MAX).find(|id| !self.backup_path(*id, 0).exists()).unwrap_or(first)
    }

    pub fn backup_path(&self, id: u64, nth: usize) -> PathBuf {
        self.dir.file(&backup_name(id, nth))
    }

    pub fn write_backup(&self, id: u64, nth: usize, bytes: &[u8]) -> Result<()> {
        let written = self.dir.replace(&backup_name(id, nth), |out| out.write_all(bytes));
        written.with_context(|| format!("cannot write {}", self.backup_path(id, nth).display()))
    }

    pub fn read_backup(&self, id: u64, nth: usize) -> Result<Vec<u8>> {
        self.dir
            .read(&backup_name(id, nth))
            .with_context(|| format!("cannot read {}", self.backup_path(id, nth).display()))
    }

    pub fn remove_backups(&self, record: &RepairRecord) {
        record.reversible().for_each(|(nth, _)| _ = fs::remove_file(self.backup_path(record.id, nth)));
    }

    /// Adds the record or replaces the one with its ID, durably.
    pub fn write(&mut self, record: &RepairRecord) -> Result<()> {
        let records = &mut self.stored.records;
        match records.iter_mut().find(|old| old.id == record.id) {
            Some(old) => old.clone_from(record),
            None => records.push(record.clone()),
        }
        let expired: Vec<_> = records.drain(..records.len().saturating_sub(MAX_RECORDS)).collect();
        self.dir
            .save(FILE, &self.stored)
            .with_context(|| format!("cannot write {}", self.dir.file(FILE).display()))?;
        expired.iter().for_each(|old| self.remove_backups(old));
        Ok(())
    }
}
