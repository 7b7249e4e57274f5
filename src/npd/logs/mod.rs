//! Log monitors: their patterns, and the journal, the kernel's log and the files that they follow.

mod filelog;
mod journal;
mod kmsg;
mod matcher;
mod pattern;
mod saved;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use filelog::FileFormat;
use jiff::Timestamp;
pub use journal::{Tap, read_tagged};
pub use matcher::{Matcher, Patterns};
pub use pattern::{Pattern, newlines};
pub use saved::SavedLogs;
use serde::{Deserialize, Serialize};
pub use watch::Watch;

use crate::config::Settings;
use crate::host::{Root, Waker, machine, process};

#[derive(Debug)]
pub struct LogMonitor {
    pub log: Log,
    pub lookback: Duration,
    pub delay: Duration,
    pub patterns: Arc<Patterns>,
    /// One for each of the monitor's rules.
    pub rules: Vec<LineRule>,
}

#[derive(Debug)]
pub enum Log {
    /// The entries with this `SYSLOG_IDENTIFIER`, from the node's journal unless a directory is given.
    Journal {
        tag: String,
        dir: Option<PathBuf>,
    },
    Kernel,
    File(PathBuf, Box<FileFormat>),
}

#[derive(Debug)]
pub struct LineRule {
    /// Positions in [`LogMonitor::patterns`].
    pub pattern: usize,
    pub recovery: Option<usize>,
    pub suffix: String,
    /// Examples for `rules test`.
    pub matches: Vec<String>,
    pub ignores: Vec<String>,
}

/// How far a monitor has read. It is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Position {
    /// As far as the daemon's own reader of the journal, leaving out what is below the floor.
    Shared(Option<journal::Floor>),
    Journal {
        since: Timestamp,
        place: serde_json::Value,
    },
    Kernel {
        since: Timestamp,
        boot: String,
        last: Option<u64>,
    },
    File {
        since: Timestamp,
        place: filelog::Place,
    },
}

impl Position {
    pub fn marks_a_file(&self) -> bool {
        matches!(self, Self::File { place, .. } if place.marks_a_file())
    }
}

/// A log that one monitor reads on a thread of its own.
pub trait Reader: Send {
    /// Passes on new lines, a few thousand at most. Returns whether more are ready now.
    fn read(&mut self, watch: &mut Watch) -> std::io::Result<bool>;

    /// Blocks until there may be new lines, and for no more than a few seconds unless `waker` can end it.
    fn wait(&mut self, waker: &Waker);

    fn position(&self) -> Position;
}

impl Log {
    pub fn journal(tag: &str, log_path: &str) -> Self {
        let path = Path::new(log_path);
        let is_nodes = log_path.is_empty()
            || ["/var/log/journal", "/run/log/journal"].iter().any(|dir| path.starts_with(dir));
        Self::Journal { tag: tag.into(), dir: (!is_nodes).then(|| absolute(path)) }
    }

    /// Tells whether a stored position is in this log, so its spelling is kept.
    pub fn identity(&self) -> String {
        match self {
            Self::Journal { tag, .. } => format!("journal:{tag}"),
            Self::Kernel => "kmsg".into(),
            Self::File(path, _) => path.display().to_string(),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Journal { tag, .. } => format!("the journal's entries of {tag}"),
            Self::Kernel => "the kernel's log".into(),
            Self::File(path, _) => path.display().to_string(),
        }
    }
}

impl LogMonitor {
    /// Gives nothing if the daemon's own reader of the journal passes the lines on, through a [`Tap`].
    pub fn open(&self, root: &Root, settings: &Settings, saved: Option<Position>) -> Option<Box<dyn Reader>> {
        let earliest = booted(root, self.delay);
        let since = match &saved {
            Some(
                Position::Journal { since, .. }
                | Position::Kernel { since, .. }
                | Position::File { since, .. },
            ) => earliest.max(Timestamp::now().min(*since)),
            _ => start(root, self.lookback, self.delay),
        };
        match &self.log {
            Log::Journal { dir: None, .. } if settings.journal.enabled => None,
            Log::Journal { tag, dir } => {
                Some(Box::new(journal::Own::new(root, tag, dir.as_deref(), since, saved)))
            }
            Log::Kernel => match kmsg::Kmsg::open(root, since, saved) {
                Err(_) if settings.journal.enabled && crate::source::journal::is_present(root) => None,
                opened => Some(Box::new(opened)),
            },
            Log::File(path, _) => Some(Box::new(filelog::FileLog::new(root, &absolute(path), since, saved))),
        }
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// A path in a monitor is the node's, unless only nodehound's own container has it.
fn root_with(root: &Root, path: &Path) -> Root {
    let own = Root::own();
    if !root.exists(path) && root.is_running_machine() && own.exists(path) { own } else { root.clone() }
}

/// In a container with its own PIDs and no view of the node's, the first process is no sign of a boot.
fn has_init(root: &Root) -> bool {
    root.read_text("/proc/1/comm").is_ok_and(|name| matches!(name.trim(), "systemd" | "init"))
}

/// A node that is a container boots without its kernel, so the start of its first process counts too.
pub fn boot_id(root: &Root) -> String {
    let kernel = machine::boot_id(root).or_else(|| machine::boot_id(&Root::own())).unwrap_or_default();
    match process::start_time(root, 1).filter(|_| has_init(root)) {
        Some(started) => format!("{kernel}+{}", started.as_millis()),
        None => kernel,
    }
}

/// `delay` after the node's boot.
fn booted(root: &Root, delay: Duration) -> Timestamp {
    let uptime = machine::uptime(root)
        .filter(|_| has_init(root))
        .unwrap_or_else(|| machine::since_kernel_start().unsigned_abs());
    Timestamp::now().checked_sub(uptime).and_then(|boot| boot.checked_add(delay)).unwrap_or_default()
}

/// The time of the oldest line that counts for a monitor that has read nothing yet.
pub fn start(root: &Root, lookback: Duration, delay: Duration) -> Timestamp {
    booted(root, delay).max(Timestamp::now().checked_sub(lookback).unwrap_or_default())
}
