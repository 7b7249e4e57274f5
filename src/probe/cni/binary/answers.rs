//! Decides when a plugin is run, and remembers what it said.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use super::build_note;
use super::call::{Answer, Call, Setting, TIMEOUT};
use crate::host::Root;
use crate::probe::cni::node::unchanged_for;

/// Running a file while it is being copied in would make the copy fail.
const STILL: Duration = Duration::from_secs(10);
/// A failure may have been the moment's, so unlike an answer it is not kept for good.
const RETRY: Duration = Duration::from_mins(1);
/// How long the daemon's look may wait for plugins, and how soon it comes back for a slow one.
const LOOK_TIMEOUT: Duration = Duration::from_millis(250);
/// `check` has no later look, so it asks the others even after a plugin or two have hung.
const SINGLE_LOOK_TIMEOUT: Duration = TIMEOUT.saturating_mul(3);
const MAX_PLUGINS: usize = 128;

struct Entry {
    stamp: (u64, u64, i64, i64),
    due: Instant,
    answer: Option<Answer>,
    wanted: bool,
    /// The results of searches in the file, which read all of it.
    mentions: BTreeMap<&'static str, Option<bool>>,
}

pub struct Answers {
    watching: bool,
    /// How long a file must have been unchanged before it is run.
    pub still_for: Duration,
    entries: BTreeMap<PathBuf, Entry>,
    /// One at a time, since plugins count against our memory limit.
    running: Option<(PathBuf, Call)>,
    deadline: Instant,
}

impl Answers {
    pub fn new(watching: bool) -> Self {
        let still_for = if watching { STILL } else { Duration::ZERO };
        Self { watching, still_for, entries: BTreeMap::new(), running: None, deadline: Instant::now() }
    }

    pub fn begin_look(&mut self) {
        // A look during an upgrade may want no plugin at all, which is no reason to forget them.
        if self.entries.len() >= MAX_PLUGINS {
            self.entries.retain(|_, entry| entry.wanted);
        }
        self.entries.values_mut().for_each(|entry| entry.wanted = false);
        self.deadline = Instant::now() + if self.watching { LOOK_TIMEOUT } else { SINGLE_LOOK_TIMEOUT };
        self.collect(Instant::now());
    }

    /// `command` is run only if the plugin is due.
    pub fn ask(&mut self, path: &Path, file: &Metadata, setting: Setting, command: Command) -> Answer {
        let now = Instant::now();
        let stamp = (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        if self.entries.get(path).is_none_or(|entry| entry.stamp != stamp) {
            let unrest = self.still_for.saturating_sub(unchanged_for(file));
            let entry =
                Entry { stamp, due: now + unrest, answer: None, wanted: true, mentions: BTreeMap::new() };
            self.entries.insert(path.into(), entry);
            self.running.take_if(|(running, _)| running == path);
        }
        let is_due = self.entries.get_mut(path).is_some_and(|entry| {
            entry.wanted = true;
            entry.due <= now && !matches!(entry.answer, Some(Answer::Supports(_)))
        });
        if is_due && self.running.is_none() && now < self.deadline {
            match Call::start(command, setting) {
                Ok(call) => self.running = Some((path.into(), call)),
                Err(answer) => self.record(path, answer),
            }
            self.collect(if self.watching { self.deadline } else { now + 2 * TIMEOUT });
        }
        let answer = self.entries.get(path).and_then(|entry| entry.answer.clone());
        answer.unwrap_or_else(|| Answer::Unknown("it has not been asked yet".into()))
    }

    /// As [`build_note::mentions`], and remembered until the file changes.
    pub fn mentions(&mut self, root: &Root, path: &Path, text: &'static str) -> Option<bool> {
        let search = || build_note::mentions(&root.open(path).ok()?, text);
        match self.entries.get_mut(path) {
            Some(entry) => *entry.mentions.entry(text).or_insert_with(search),
            None => search(),
        }
    }

    fn collect(&mut self, until: Instant) {
        let Some(answer) = self.running.as_mut().and_then(|(_, call)| call.wait(until)) else { return };
        if let Some((path, _)) = self.running.take() {
            self.record(&path, answer);
        }
    }

    fn record(&mut self, path: &Path, answer: Answer) {
        if let Some(entry) = self.entries.get_mut(path) {
            entry.answer = Some(answer);
            entry.due = Instant::now() + RETRY;
        }
    }

    pub fn rerun_after(&self) -> Option<Duration> {
        if self.running.is_some() {
            return Some(LOOK_TIMEOUT);
        }
        let waiting = self.entries.values().filter(|entry| entry.wanted && entry.answer.is_none());
        waiting.map(|entry| entry.due.saturating_duration_since(Instant::now()).max(LOOK_TIMEOUT)).min()
    }
}
