//! What is known of the node at one moment. Probes, repairs and log readers all work from it.

use std::io;
use std::path::Path;

use jiff::Timestamp;

use super::discover::discover;
use super::{Layout, Root, hostname, machine, mounts};
use crate::config::Settings;

/// A hostname that changes during this many discoveries in a row is taken as it was last read.
const MAX_ATTEMPTS: usize = 3;
/// A copy has something from the moment of the copying in at least one of these directories.
const RECENTLY_WRITTEN: [&str; 4] = ["/", "/proc", "/var/log", "/sos_commands"];
const MAX_ENTRIES: usize = 1000;

#[derive(Debug)]
pub struct Snapshot {
    pub root: Root,
    pub layout: Layout,
    /// The node's hostname while `layout` was discovered.
    pub hostname: io::Result<String>,
    /// When the copy was made, if the root is a copy.
    copied: Option<Timestamp>,
}

impl Snapshot {
    /// `newest_entry` is the time and the hostname of journald's newest entry, if it has been read.
    pub fn take(root: &Root, settings: &Settings, newest_entry: Option<&(Timestamp, String)>) -> Self {
        mounts::fence_off_hung(root);
        let copied =
            (!root.is_live()).then(|| copy_time(root, newest_entry.map(|(time, _)| *time))).flatten();
        let now = copied.unwrap_or_else(Timestamp::now);
        let is_of_this_boot = |time: Timestamp| {
            machine::uptime(root).is_none_or(|up| now.duration_since(time).unsigned_abs() <= up)
        };
        let logged = newest_entry.filter(|(time, _)| is_of_this_boot(*time)).map(|(_, name)| name.as_str());

        // An operator may change the kubelet's flags and the hostname together. The flags from
        // before that with the hostname from after it would look like drift.
        let mut hostname = hostname::current(root, logged);
        let mut attempts = 1;
        loop {
            let layout = discover(root, settings);
            let before = std::mem::replace(&mut hostname, hostname::current(root, logged));
            if before.ok().as_ref() == hostname.as_ref().ok() || attempts == MAX_ATTEMPTS {
                return Self { root: root.clone(), layout, hostname, copied };
            }
            attempts += 1;
        }
    }

    /// Whether the root is a running machine's, rather than a copy or a scratch tree.
    pub fn is_running_machine(&self) -> bool {
        self.root.is_live() && super::process::is_procfs(&self.root.join("/proc"))
    }

    /// The time by which the node is judged: the present, or the moment at which a copy was made.
    pub fn now(&self) -> Timestamp {
        self.copied.unwrap_or_else(Timestamp::now)
    }

    /// The same moment with another layout, such as that of the next start.
    pub fn with_layout(&self, layout: Layout) -> Self {
        let hostname =
            self.hostname.as_ref().cloned().map_err(|error| io::Error::new(error.kind(), error.to_string()));
        Self { root: self.root.clone(), layout, hostname, copied: self.copied }
    }
}

/// What the copy holds is asked first, because copying it again changes its files' times.
fn copy_time(root: &Root, newest_entry: Option<Timestamp>) -> Option<Timestamp> {
    kernel_time(root).or_else(|| sosreport_time(root)).or(newest_entry).or_else(|| newest_file(root))
}

fn kernel_time(root: &Root) -> Option<Timestamp> {
    let stat = root.read_text("/proc/stat").ok()?;
    let booted = stat.lines().find_map(|line| line.strip_prefix("btime "))?.trim().parse().ok()?;
    Timestamp::from_second(booted).ok()?.checked_add(super::process::clock(root)?).ok()
}

/// sos keeps the output of `date --utc` or `date`. A local time is taken for UTC, since a zone's
/// abbreviation is ambiguous, and a few hours do not matter to a certificate.
fn sosreport_time(root: &Root) -> Option<Timestamp> {
    let files = ["/sos_commands/date/date_--utc", "/sos_commands/date/date", "/date"];
    files.iter().find_map(|file| {
        let text = root.read_text(file).ok()?;
        let [_, month, day, time, _, year] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let civil = jiff::civil::DateTime::strptime("%Y %b %d %T", format!("{year} {month} {day} {time}"));
        jiff::tz::Offset::UTC.to_timestamp(civil.ok()?).ok()
    })
}

fn newest_file(root: &Root) -> Option<Timestamp> {
    let entries = |dir: &'static str| {
        let names = root.list(dir).unwrap_or_default().into_iter().take(MAX_ENTRIES);
        names.map(move |name| Path::new(dir).join(name))
    };
    let written = |path| root.metadata(path).and_then(|file| file.modified()).ok()?.try_into().ok();
    RECENTLY_WRITTEN.into_iter().flat_map(entries).filter_map(written).max()
}
