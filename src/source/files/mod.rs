//! Pod logs and plain log files, followed as they grow.

mod budget;
mod decode;
mod docker;
mod find;
mod glob;
mod place;
mod pods;
mod rotation;
mod storm;
mod tail;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use nix::sys::resource::{Resource, getrlimit};

use self::budget::Budgets;
use self::find::{Failures, Finder, Found, is_descriptor_limit};
use self::place::Place;
use self::rotation::Listing;
use self::storm::Storm;
use self::tail::{Begin, Context, Step, Tail};
use super::envelope::Clock;
use super::{Follower, Health, Start};
use crate::config::Settings;
use crate::host::{Layout, Root, Waker, Watcher};
use crate::model::{LineSink, Trust};
use crate::text;

/// Finds what no watch covers, such as a distribution that is installed later.
const SEARCH_INTERVAL: Duration = Duration::from_mins(1);
/// How many pauses pass before what failed is tried again.
const RETRY_PAUSES: u32 = 50;
/// Writes that come within this time share one read. It grows with the cost of a search.
const PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(1);
const STEPS_PER_READ: usize = 4;
/// For all the lines that wait for their last piece.
const MAX_PENDING_BYTES: usize = 1 << 20;
const NO_KUBELET_LOG: &str = "the kubelet's lines are not read, since no journal, syslog or known log file has them; name its log in files.paths";

pub struct FileFollower {
    root: Root,
    zone: TimeZone,
    finder: Finder,
    since: Timestamp,
    /// Stored places of files that have not been found yet, by [`key`].
    saved: BTreeMap<String, Place>,
    tails: BTreeMap<PathBuf, Tail>,
    /// The files that may have news take turns, so none can starve another.
    due: VecDeque<PathBuf>,
    max_open_files: usize,
    budgets: Budgets,
    buffer: Vec<u8>,
    listing: Listing,
    counts: Health,
    /// What the last search wants watched, and what it could not read.
    dirs: BTreeSet<PathBuf>,
    failures: Failures,
    watcher: Option<Watcher>,
    storm: Storm,
    last_search: Option<Instant>,
    must_search: bool,
    /// Whether the next search looks in new places, whose files may be old.
    has_adapted: bool,
    pause: Duration,
    woke: Instant,
}

impl FileFollower {
    pub fn new(root: &Root, settings: &Settings, start: Start) -> Self {
        let zone =
            root.read("/etc/localtime", 1 << 20).ok().and_then(|data| TimeZone::tzif("local", &data).ok());
        // The journal, the checkpoint and the API need descriptors too.
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft / 4);
        Self {
            root: root.clone(),
            zone: zone.unwrap_or(TimeZone::UTC),
            finder: Finder::new(settings),
            since: start.since,
            saved: start.position.and_then(|saved| serde_json::from_value(saved).ok()).unwrap_or_default(),
            tails: BTreeMap::new(),
            due: VecDeque::new(),
            max_open_files: settings.pods.max_open_files.min(descriptors.try_into().unwrap_or(usize::MAX)),
            budgets: Budgets::new(settings.pods.max_bytes_per_second),
            buffer: Vec::new(),
            listing: Listing::default(),
            counts: Health::default(),
            dirs: BTreeSet::new(),
            failures: Failures::default(),
            watcher: None,
            storm: Storm::default(),
            last_search: None,
            must_search: true,
            has_adapted: false,
            pause: PAUSE,
            woke: Instant::now(),
        }
    }

    fn search(&mut self) {
        let began = Instant::now();
        let is_first_look = std::mem::take(&mut self.has_adapted) || self.last_search.is_none();
        let Found { logs, dirs, failures, lacks_descriptors, .. } = self.finder.find(&self.root);
        // A file that could not be looked for may still be there.
        for (path, tail) in &mut self.tails {
            tail.is_wanted = logs.contains_key(path) || failures.covers(&tail.log.area);
        }
        for (path, log) in logs {
            if self.tails.contains_key(&path) {
                continue;
            }
            let begin = match self.saved.remove(&key(&path)) {
                Some(place) => Begin::At(place),
                None if is_first_look || self.failures.covers(&log.area) => Begin::Since(self.since),
                // It was there all along, and the journal has gone.
                None if log.origin.trust == Trust::Syslog => Begin::Since(self.since),
                None => Begin::New(self.since),
            };
            self.tails.insert(path.clone(), Tail::new(path, log, begin));
        }
        self.budgets.retain(self.tails.values().map(|tail| &tail.log.origin));
        // What came into a directory before it was watched raises no event.
        self.must_search = self.watcher.is_some() && !dirs.is_subset(&self.dirs);
        (self.dirs, self.failures, self.last_search) = (dirs, failures, Some(began));
        if lacks_descriptors {
            self.release_files();
        }
        self.watch();
        self.make_due(|_| true);
        self.pause = (began.elapsed() * 10).clamp(PAUSE, MAX_PAUSE);
    }

    fn watch(&mut self) {
        if let Some(watcher) = &mut self.watcher {
            watcher.watch(self.dirs.difference(&self.storm.dirs).map(|dir| self.root.join(dir)));
        }
    }

    fn make_due(&mut self, has_news: impl Fn(&Tail) -> bool) {
        for (path, tail) in
            self.tails.iter_mut().filter(|(_, tail)| tail.due_since.is_none() && has_news(tail))
        {
            tail.due_since = Some(Instant::now());
            self.due.push_back(path.clone());
        }
    }

    fn step(&mut self, path: PathBuf, sink: &mut dyn LineSink) {
        let (open, pending) = self.tails.values().fold((0, 0), |(open, pending), tail| {
            (open + usize::from(tail.is_open()), pending + tail.pending_bytes())
        });
        let Some(tail) = self.tails.get_mut(&path) else { return };
        let now = Timestamp::now();
        let step = tail.step(&mut Context {
            root: &self.root,
            clock: Clock::new(self.zone.clone(), now),
            now,
            may_hold_open: open - usize::from(tail.is_open()) < self.max_open_files,
            may_hold_pieces: pending < MAX_PENDING_BYTES,
            budgets: &mut self.budgets,
            buffer: &mut self.buffer,
            listing: &mut self.listing,
            counts: &mut self.counts,
            sink,
        });
        let lacks_descriptors = tail.error.as_ref().is_some_and(is_descriptor_limit);
        match step {
            Step::More => self.due.push_back(path),
            Step::Done => tail.due_since = None,
            Step::Gone => _ = self.tails.remove(&path),
        }
        if lacks_descriptors {
            self.release_files();
        }
    }

    /// Holds fewer from now on, and tries again what failed for want of a descriptor.
    fn release_files(&mut self) {
        let open = self.tails.values().filter(|tail| tail.is_open()).count();
        if open > 0 {
            (self.max_open_files, self.must_search) = (open / 2, true);
            self.tails.values_mut().for_each(Tail::close);
        }
    }

    fn until_search(&self) -> Duration {
        let has_failed = !self.failures.is_empty() || self.tails.values().any(|tail| tail.error.is_some());
        let interval = if has_failed { self.pause * RETRY_PAUSES } else { SEARCH_INTERVAL };
        self.last_search.map_or(Duration::ZERO, |last| interval.saturating_sub(last.elapsed()))
    }
}

impl Follower for FileFollower {
    fn adapt(&mut self, layout: &Layout) {
        self.has_adapted |= self.finder.adapt(layout);
        self.must_search |= self.has_adapted;
    }

    fn read(&mut self, sink: &mut dyn LineSink) -> bool {
        if self.must_search {
            self.search();
        }
        for _ in 0..STEPS_PER_READ {
            let Some(path) = self.due.pop_front() else { break };
            self.step(path, sink);
            if sink.is_full() {
                break;
            }
        }
        if self.due.is_empty() {
            self.listing = Listing::default();
        }
        self.must_search || !self.due.is_empty()
    }

    fn wait(&mut self, timeout: Duration, waker: &Waker) {
        let pause = self.pause.saturating_sub(self.woke.elapsed()).min(timeout);
        let mut timeout = (timeout - pause).min(self.until_search());
        if !self.storm.dirs.is_empty() {
            timeout = Duration::ZERO;
        } else if self.tails.values().any(|tail| tail.is_waiting) {
            timeout = timeout.min(MAX_PAUSE);
        }
        let Some(watcher) = &mut self.watcher else {
            self.watcher = Some(Watcher::new(waker.clone()));
            self.must_search = true;
            return self.watch();
        };
        std::thread::sleep(pause);
        let wake = watcher.wait(timeout);
        self.woke = Instant::now();
        let written = wake.paths.iter().filter_map(|path| path.parent()?.strip_prefix(self.root.dir()).ok());
        let mut dirs: BTreeSet<_> = written.map(|dir| Path::new("/").join(dir)).collect();
        dirs.retain(|dir| self.tails.values().any(|tail| tail.dir() == dir));
        if self.storm.update(&dirs, &self.counts, self.woke) || wake.renamed || self.until_search().is_zero()
        {
            self.must_search = true;
            return self.watch();
        }
        dirs.extend(self.storm.dirs.iter().cloned());
        self.make_due(|tail| tail.is_waiting || dirs.contains(tail.dir()));
    }

    fn position(&self) -> serde_json::Value {
        let places = self.tails.iter().filter_map(|(path, tail)| Some((key(path), tail.place()?)));
        // Until every file could be looked for, one that was not found may still have its place.
        let unused = self.saved.iter().filter(|_| self.last_search.is_none() || !self.failures.is_empty());
        let places: BTreeMap<_, _> = unused.map(|(key, place)| (key.clone(), *place)).chain(places).collect();
        serde_json::to_value(places).unwrap_or_default()
    }

    fn health(&self) -> Health {
        let mut failures = self.failures.clone();
        for (path, tail) in &self.tails {
            tail.error.iter().for_each(|error| failures.add(&tail.log.area, path, error));
        }
        let oldest = self.tails.values().filter_map(|tail| tail.due_since).min();
        Health {
            lag: oldest.map_or(Duration::ZERO, |since| since.elapsed()),
            files: self.tails.len(),
            polling: self.watcher.as_ref().is_some_and(Watcher::is_polling),
            faults: failures.faults(),
            blind_spot: self.finder.is_blind.then_some(NO_KUBELET_LOG),
            ..self.counts.clone()
        }
    }
}

/// Stands for a path in the stored position, where a pod's would take ten times the room.
fn key(path: &Path) -> String {
    text::sha256(path.as_os_str().as_bytes())[..12].into()
}

#[cfg(test)]
mod layout_tests;
#[cfg(test)]
mod tests;
