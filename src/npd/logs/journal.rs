//! Monitors of the journal. Those of the node's own journal share the daemon's one pass over it.

use std::io;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Log, Position, Reader, Watch, booted, root_with, start};
use crate::config::Settings;
use crate::host::{Root, Waker};
use crate::model::{JournalEntry, Line, LineSink};
use crate::npd::Batch;
use crate::source::journal::JournalFollower;
use crate::source::{Follower, Start};

/// Takes the entries of a follower, and none of its lines.
struct Entries<F>(F);

impl<F: FnMut(&JournalEntry<'_>)> LineSink for Entries<F> {
    fn first_candidate(&self, _: &[u8]) -> Option<usize> {
        None
    }

    fn line(&mut self, _: Line<'_>) {}

    fn entry(&mut self, entry: &JournalEntry<'_>) {
        self.0(entry);
    }
}

fn follower(root: &Root, tags: &[String], dir: Option<&Path>, start: Start) -> JournalFollower {
    let root = dir.map_or_else(|| root.clone(), |dir| root_with(root, dir));
    JournalFollower::new(&root, &Settings::default(), start).with_tags(tags.to_vec(), dir)
}

fn check_readable(follower: &JournalFollower) -> io::Result<()> {
    match follower.health().files {
        0 => Err(io::Error::other("there is no journal file that can be read")),
        _ => Ok(()),
    }
}

/// Shows `take` the message and the time of each entry of a journal since `since`, while `goes_on`.
pub fn read_tagged(
    root: &Root,
    log: &Log,
    since: Timestamp,
    goes_on: impl Fn() -> bool,
    mut take: impl FnMut(&[u8], i64),
) -> io::Result<()> {
    let (tags, dir) = match log {
        Log::Journal { tag, dir } => (vec![tag.clone()], dir.as_deref()),
        _ => (Vec::new(), None),
    };
    let mut follower = follower(root, &tags, dir, Start { position: None, since });
    let mut sink = Entries(|entry: &JournalEntry<'_>| {
        let is_wanted = if tags.is_empty() { entry.is_kernels } else { entry.tag.is_some() };
        if is_wanted && entry.micros >= since.as_microsecond() {
            take(entry.message.trim_ascii(), entry.micros);
        }
    });
    while follower.read(&mut sink) {
        if !goes_on() {
            return Err(io::ErrorKind::TimedOut.into());
        }
    }
    check_readable(&follower)
}

/// A journal that the daemon does not read for itself.
pub struct Own {
    follower: JournalFollower,
    since: Timestamp,
}

impl Own {
    pub fn new(
        root: &Root,
        tag: &str,
        dir: Option<&Path>,
        since: Timestamp,
        saved: Option<Position>,
    ) -> Self {
        let position = if let Some(Position::Journal { place, .. }) = saved { Some(place) } else { None };
        Self { follower: follower(root, &[tag.into()], dir, Start { position, since }), since }
    }
}

impl Reader for Own {
    fn read(&mut self, watch: &mut Watch) -> io::Result<bool> {
        let since = self.since.as_microsecond();
        let has_more = self.follower.read(&mut Entries(|entry: &JournalEntry<'_>| {
            if entry.tag.is_some() && entry.micros >= since {
                watch.line(entry.message.trim_ascii(), entry.micros);
            }
        }));
        if has_more { Ok(true) } else { check_readable(&self.follower).map(|()| false) }
    }

    fn wait(&mut self, waker: &Waker) {
        self.follower.wait(Duration::from_secs(20), waker);
    }

    fn position(&self) -> Position {
        Position::Journal { since: self.since, place: self.follower.position() }
    }
}

/// The entries before this time do not count, and nor do the first `ties` at it. It is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Floor {
    micros: i64,
    ties: u32,
}

impl Floor {
    fn at(time: Timestamp) -> Self {
        Self { micros: time.as_microsecond(), ties: 0 }
    }

    fn admits(&mut self, micros: i64) -> bool {
        if micros == self.micros && self.ties > 0 {
            self.ties -= 1;
            return false;
        }
        micros >= self.micros
    }
}

struct Listener {
    watch: Watch,
    /// The position of its tag among the tap's, or none for the kernel's entries.
    tag: Option<u8>,
    floor: Option<Floor>,
    is_new: bool,
    /// Whether the loop knows of its present floor.
    is_told: bool,
}

/// Feeds monitors from the daemon's own reader of the journal.
#[derive(Default)]
pub struct Tap {
    listeners: Vec<Listener>,
    pub tags: Vec<String>,
}

impl Tap {
    pub fn add(&mut self, watch: Watch, saved: Option<&Position>) {
        let mut tag = None;
        if let Some(Log::Journal { tag: name, .. }) = watch.monitor.log().map(|log| &log.log) {
            if !self.tags.contains(name) {
                self.tags.push(name.clone());
            }
            tag = self.tags.iter().position(|known| known == name).and_then(|index| index.try_into().ok());
        }
        let floor = if let Some(Position::Shared(floor)) = saved { Some(*floor) } else { None };
        self.listeners.push(Listener {
            watch,
            tag,
            floor: floor.flatten(),
            is_new: floor.is_none(),
            is_told: false,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.listeners.is_empty()
    }

    /// Lets each new monitor read as much of its `lookback` as the daemon's reader will not bring.
    pub fn catch_up(&mut self, root: &Root, shared: &Start) {
        for Listener { watch, floor, is_new, .. } in &mut self.listeners {
            let monitor = watch.monitor.clone();
            let Some(log) = monitor.log() else { continue };
            if !*is_new && shared.position.is_some() {
                *floor = (*floor).max(Some(Floor::at(booted(root, log.delay))));
                continue;
            }
            let since = start(root, log.lookback, log.delay);
            let floor = floor.insert(floor.map_or(Floor::at(since), |saved| saved.max(Floor::at(since))));
            if shared.position.is_some() || since < shared.since {
                let mut read = *floor;
                // The daemon's reader reports a journal that cannot be read.
                _ = read_tagged(
                    root,
                    &log.log,
                    since,
                    || true,
                    |message, micros| {
                        if read.admits(micros) {
                            watch.line(message, micros);
                            *floor = Floor {
                                micros,
                                ties: if micros == floor.micros { floor.ties + 1 } else { 1 },
                            };
                        }
                    },
                );
            }
        }
    }

    #[inline]
    pub fn entry(&mut self, entry: &JournalEntry<'_>) {
        for Listener { watch, tag, floor, .. } in &mut self.listeners {
            let is_wanted = if tag.is_some() { *tag == entry.tag } else { entry.is_kernels };
            if is_wanted
                && floor.as_mut().is_none_or(|floor| floor.admits(entry.micros))
                && !(entry.is_ruled_out && watch.is_idle())
            {
                watch.line(entry.message.trim_ascii(), entry.micros);
            }
        }
    }

    /// What the loop has to be told before it stores the reader's position.
    pub fn take(&mut self, is_caught_up: bool) -> Vec<Batch> {
        let now = Timestamp::now().as_microsecond();
        let news = self.listeners.iter_mut().filter_map(|Listener { watch, floor, is_told, .. }| {
            // A floor that stayed would hide new entries after the clock is set back.
            *is_told &= floor.take_if(|floor| is_caught_up && floor.micros < now).is_none();
            (!std::mem::replace(is_told, true) || watch.has_findings())
                .then(|| watch.take(Position::Shared(*floor), None))
        });
        news.collect()
    }
}
