//! Follows a node's journal.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::file_set::FileSet;
use super::listing::Listing;
use super::position::Position;
use crate::config::Settings;
use crate::host::{Layout, Root, Waker, Watcher};
use crate::model::LineSink;
use crate::source::units::Units;
use crate::source::{Follower, Health, Start};

const ENTRIES_PER_READ: usize = 4096;
/// In case a change, such as a new mount, raised no event.
const LIST_INTERVAL: Duration = Duration::from_mins(1);
const LIST_ATTEMPTS: usize = 8;

pub struct JournalFollower {
    root: Root,
    units: Units,
    /// The directory that is read in place of the node's own journal.
    dir: Option<PathBuf>,
    files: FileSet,
    watcher: Option<Watcher>,
    /// When the files were last listed, unless they must be listed again.
    listed: Option<Instant>,
}

impl JournalFollower {
    pub fn new(root: &Root, settings: &Settings, start: Start) -> Self {
        let saved = start.position.filter(|saved| !saved.is_null()).and_then(|saved| {
            let unusable = |error: &_| log::warn!("the saved journal position is ignored: {error}");
            Position::deserialize(saved).inspect_err(unusable).ok()
        });
        let since = start.since.as_microsecond().try_into().unwrap_or(0);
        let position = saved.unwrap_or_else(|| Position { since, ..Position::default() });
        let units = Units::new(settings);
        Self {
            root: root.clone(),
            files: FileSet::new(root, units.clone(), position),
            units,
            dir: None,
            watcher: None,
            listed: None,
        }
    }

    /// Also passes on the entries with these `SYSLOG_IDENTIFIER`s. Call it before the first read.
    pub fn with_tags(mut self, tags: Vec<String>, dir: Option<&Path>) -> Self {
        self.units.tags = tags;
        let files = FileSet::new(&self.root, self.units.clone(), self.files.position());
        Self { files, dir: dir.map(Path::to_owned), ..self }
    }

    fn listing(&self) -> Listing {
        match &self.dir {
            Some(dir) => Listing::of_dir(&self.root, dir),
            None => Listing::of(&self.root, self.units.has_configured()),
        }
    }

    /// A rotation during the listing could hide a file, so it is repeated until nothing changed.
    fn list(&mut self) {
        self.listed = None;
        let mut listing = self.listing();
        for _ in 0..LIST_ATTEMPTS {
            if let Some(watcher) = &mut self.watcher {
                watcher.watch(listing.dirs.iter().filter_map(|dir| self.root.resolve(dir).ok()));
            }
            let present = self.files.admit(&listing);
            let before = std::mem::replace(&mut listing, self.listing());
            if before == listing {
                if let Some(present) = present {
                    self.files.keep_only(&present);
                    self.listed = Some(Instant::now()).filter(|_| !self.files.trouble.may_pass());
                }
                return;
            }
        }
    }

    fn refresh(&mut self) {
        if self.listed.is_none_or(|listed| listed.elapsed() > LIST_INTERVAL) {
            self.list();
        }
        self.files.refresh();
    }
}

impl Follower for JournalFollower {
    fn adapt(&mut self, layout: &Layout) {
        if !self.units.adapt(layout) {
            return;
        }
        // Each open file remembers which of its fields did not count, so all are opened again in place.
        let reopened = FileSet::new(&self.root, self.units.clone(), self.files.position());
        let old = std::mem::replace(&mut self.files, reopened);
        (self.files.trouble, self.files.newest) = (old.trouble, old.newest);
        self.files.merge.lines_read = old.merge.lines_read;
        self.files.merge.decoder.bytes_skipped = old.merge.decoder.bytes_skipped;
        self.listed = None;
    }

    fn read(&mut self, sink: &mut dyn LineSink) -> bool {
        if !self.files.merge.has_more() {
            self.refresh();
        }
        self.files.merge.read(ENTRIES_PER_READ, sink);
        self.files.tidy();
        self.files.merge.has_more()
    }

    fn wait(&mut self, timeout: Duration, waker: &Waker) {
        let must_list = match &mut self.watcher {
            Some(watcher) => watcher.wait(timeout).renamed,
            // What was written before the watches are in place must be read first.
            None => {
                self.watcher = Some(Watcher::new(waker.clone()));
                true
            }
        };
        if must_list {
            self.listed = None;
        }
    }

    fn position(&self) -> serde_json::Value {
        serde_json::to_value(self.files.position()).unwrap_or_default()
    }

    fn health(&self) -> Health {
        let merge = &self.files.merge;
        let behind = merge.earliest(None).zip(self.files.newest.as_ref());
        let lag = behind.map_or(0, |((_, next), (newest, _))| newest.realtime.saturating_sub(next.realtime));
        Health {
            lines_read: merge.lines_read,
            lines_dropped: self.files.trouble.lines_dropped,
            bytes_skipped: merge.decoder.bytes_skipped,
            lag: Duration::from_micros(lag),
            files: merge.members.len(),
            polling: self.watcher.as_ref().is_some_and(Watcher::is_polling),
            faults: self.files.faults(),
            blind_spot: None,
            logged_hostname: self
                .files
                .newest
                .as_ref()
                .and_then(|(stamp, name)| Some((stamp.time()?, name.clone()))),
        }
    }
}
