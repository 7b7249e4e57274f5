//! Where lines come from: the journal, followed files, pod logs and saved logs.

pub mod bundle;
pub mod envelope;
pub mod export;
pub mod files;
pub mod journal;
mod paths;
pub mod programs;
pub mod saved;
pub mod units;

use std::time::Duration;

use jiff::Timestamp;

use crate::config::Settings;
use crate::host::{Layout, Root, Waker};
use crate::model::{Check, Fault, LineSink, Outcome};
use crate::text::counted;

/// A source's own state. The counters start at zero with the follower.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    pub lines_read: u64,
    /// Lost to journald's rate limit or to one of nodehound's limits.
    pub lines_dropped: u64,
    pub bytes_skipped: u64,
    /// How far behind the newest line the follower is; zero once it has caught up.
    pub lag: Duration,
    /// How many files it follows.
    pub files: usize,
    pub polling: bool,
    /// What cannot be read now, or was lost lately, as `SourceUnreadable` faults.
    pub faults: Vec<Fault>,
    /// Why the kubelet's lines are not being read, on a node that keeps them nowhere that is known.
    pub blind_spot: Option<&'static str>,
    /// The hostname that journald stamped on its newest entry, and when.
    pub logged_hostname: Option<(Timestamp, String)>,
}

impl Health {
    /// Whether the two could make no difference to the diagnosis.
    pub fn finds_the_same(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|health| health.logged_hostname.as_ref().map(|(_, name)| name));
        self.faults == other.faults && ours == theirs
    }

    /// Whether the two also show the same in `status` and in the metrics.
    pub fn is_as(&self, other: &Self) -> bool {
        let shown =
            |it: &Self| (it.lines_read, it.lines_dropped, it.bytes_skipped, it.lag, it.files, it.polling);
        self.finds_the_same(other) && shown(self) == shown(other)
    }

    /// A row for `check` and `status`.
    pub fn check(&self, name: &str) -> Check {
        let is_whole = self.faults.is_empty() && self.blind_spot.is_none();
        let outcome = if is_whole { Outcome::Found } else { Outcome::Unknown };
        let blind_spot = self.blind_spot.map(|why| format!("; {why}")).unwrap_or_default();
        let polled = if self.polling { ", polled since inotify is not available" } else { "" };
        let (lines, files) = (counted(self.lines_read as usize, "line"), counted(self.files, "file"));
        Check::new(name, outcome, format!("{lines} read from {files}{polled}{blind_spot}"))
    }
}

/// Where a follower starts.
#[derive(Clone, Debug)]
pub struct Start {
    /// What [`Follower::position`] last gave, if anything was saved.
    pub position: Option<serde_json::Value>,
    /// Without a usable position, older lines are skipped.
    pub since: Timestamp,
}

/// A source that grows. The daemon gives each a thread; `check` only reads to the end.
pub trait Follower: Send {
    /// Also follows the units and files that discovery found. Call it before the first read, and whenever
    /// the layout changes. What was found once stays followed, since a daemon that has crashed shows less.
    fn adapt(&mut self, layout: &Layout);

    /// Passes on new lines, a few thousand at most. Returns whether more are ready now.
    fn read(&mut self, sink: &mut dyn LineSink) -> bool;

    /// Blocks until there may be new lines. Nothing is watched before the first call, whose `waker`
    /// can end every later one.
    fn wait(&mut self, timeout: Duration, waker: &Waker);

    /// The place just after the last line that was passed on. It is stored, so its format is kept.
    fn position(&self) -> serde_json::Value;

    fn health(&self) -> Health;
}

pub struct FollowerKind {
    /// The name of its thread, of its saved position and of its `source` label in the metrics.
    pub name: &'static str,
    is_enabled: fn(&Settings) -> bool,
    pub open: fn(&Root, &Settings, Start) -> Box<dyn Follower>,
}

pub const JOURNAL: &str = "journal";

pub const FOLLOWERS: &[FollowerKind] = &[
    FollowerKind {
        name: JOURNAL,
        is_enabled: |settings| settings.journal.enabled,
        open: |root, settings, start| Box::new(journal::JournalFollower::new(root, settings, start)),
    },
    FollowerKind {
        name: "files",
        is_enabled: |_| true,
        open: |root, settings, start| Box::new(files::FileFollower::new(root, settings, start)),
    },
];

/// The followers that are turned on.
pub fn followers(settings: &Settings) -> impl Iterator<Item = &'static FollowerKind> {
    FOLLOWERS.iter().filter(|kind| (kind.is_enabled)(settings))
}
