//! The file systems that the node's daemons write to: space, inodes, read-only and hung.

mod directories;
mod findings;
mod space;
mod survey;

use std::path::Path;

use self::survey::{Place, Reading, Tables, survey};
use super::recovery::Recovery;
use super::{is_running_node, pace};
use crate::model::{Check, Outcome, ProbeReport};
use crate::probe::{Logged, Look, Next, Probe, ProbeKind};

const FULL: &str = "DiskFull";
const READ_ONLY: &str = "FilesystemReadOnly";
const HUNG: &str = "FilesystemHung";
const ROW: &str = "file systems";
/// These can refuse a write while `statvfs` shows room, as when btrfs is out of metadata chunks.
const OPTIMISTIC_TYPES: [&str; 2] = ["btrfs", "zfs"];

pub const KIND: ProbeKind = ProbeKind {
    name: "filesystems",
    reasons: &[FULL, READ_ONLY, HUNG],
    follows: &["PodSandboxFailed", "PlegUnhealthy"],
    needs_fresh_snapshot: false,
    new: |start| Box::new(Filesystems { recovery: Recovery::new(start), tables: None }),
};

struct Filesystems {
    recovery: Recovery,
    tables: Option<Tables>,
}

impl Probe for Filesystems {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        if !is_running_node(look.node, ROW, report) {
            return Next::default();
        }
        self.tables.take_if(|_| !look.known.logged.is_empty());
        let places = match survey(look.node, &mut self.tables) {
            Ok(places) => places,
            Err(error) => {
                report.checked.push(Check::new(ROW, Outcome::Unknown, format!("the mount table: {error}")));
                report.unknown.extend(KIND.reasons.iter().map(|reason| (*reason).into()));
                return Next::default();
            }
        };
        let at = (look.known, look.node.now());
        let writes_fail =
            at.0.logged.get(FULL).is_some_and(|lines| lines.is_current(at.1) && is_enospc(lines));
        findings::judge(&places, &look.node.layout.kubelet.config, writes_fail, report);

        let full = self.recovery.settle(FULL, at, report, |lines| has_room(&places, lines, at.1));
        let read_only =
            self.recovery.settle(READ_ONLY, at, report, |lines| named(&places, lines).next().is_some());
        self.tables.take_if(|_| !report.faults.is_empty());
        pace(report, full || read_only)
    }

    fn memory(&self) -> Option<serde_json::Value> {
        self.recovery.memory()
    }
}

/// Whether a write failed. The other lines come from eviction, image collection or a thin pool.
fn is_enospc(lines: &Logged) -> bool {
    lines.evidence.iter().any(|line| line.text.contains("no space left"))
}

/// The directories that the lines are about. A rule may keep only the start of the failed path.
fn named<'a>(places: &'a [Place], lines: &'a Logged) -> impl Iterator<Item = &'a Place> {
    let path = lines.fields.get("path").map(Path::new);
    places.iter().filter(move |place| {
        path.is_none_or(|path| {
            path.starts_with(&place.directory.path) || place.directory.path.starts_with(path)
        })
    })
}

/// Whether the readings contradict the lines, given that they show no shortage.
fn has_room(places: &[Place], lines: &Logged, now: jiff::Timestamp) -> bool {
    let is_roomy = |place: &Place| match &place.reading {
        Reading::Measured(_) if OPTIMISTIC_TYPES.contains(&place.mount.fs_type.as_str()) => false,
        Reading::Measured(_) if is_enospc(lines) => true,
        // By default, image collection is content once a fifth is free.
        Reading::Measured(usage) => !place.directory.is_signal || usage.free_bytes >= usage.bytes / 5,
        _ => false,
    };
    // Lines that name no path may be about any file system, so they have to stop as well.
    (lines.fields.contains_key("path") || !lines.is_current(now))
        && named(places, lines).next().is_some()
        && named(places, lines).all(is_roomy)
}
