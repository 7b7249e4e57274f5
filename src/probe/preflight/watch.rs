//! The probe that judges the next start whenever one of its files changes, and otherwise only compares times.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::findings::{REASONS, Repeated};
use super::question::is_volatile;
use super::{Question, credential, judge};
use crate::host::{Root, Snapshot, process};
use crate::model::{Check, Fault, NextStart, Outcome, ProbeReport, Severity, Wait};
use crate::probe::{Look, Next, Probe, ProbeKind};

const ROW: &str = "next start";
const FROM_POD: &str = "judged as far as a pod can see";
/// A program that has run for less than this may be about to exit, which is for its own probe to report.
const START_GRACE_PERIOD: Duration = Duration::from_secs(10);

pub const KIND: ProbeKind = ProbeKind {
    name: "preflight",
    reasons: REASONS,
    follows: &[],
    needs_fresh_snapshot: false,
    new: |_| Box::new(Watch::default()),
};

/// A file's inode and the time of its last change, if it exists.
type Stamp = Option<(u64, i64, i64)>;

#[derive(Default)]
struct Watch {
    /// When the kubelet and the runtime had started, as of the last judgement.
    started: [Option<Duration>; 2],
    files: Vec<(PathBuf, Stamp)>,
    faults: Vec<Fault>,
}

fn stamp(root: &Root, path: &Path) -> Stamp {
    root.metadata(path).ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}

/// How long the younger of the two programs has run, if both do.
fn uptime(Snapshot { root, layout, .. }: &Snapshot) -> Option<Duration> {
    let start =
        |pid: Option<u32>, started| process::start_time(root, pid?).filter(|time| Some(*time) == started);
    let kubelet = start(layout.kubelet.pid, layout.kubelet.started)?;
    process::clock(root)?.checked_sub(kubelet.max(start(layout.runtime.pid, layout.runtime.started)?))
}

/// How far the look that gave `report` has judged the next start.
pub fn next_start(report: &ProbeReport) -> NextStart {
    match report.checked.iter().find(|row| row.name == ROW) {
        Some(row) if row.detail == FROM_POD => NextStart::JudgedFromPod,
        // A flaw that has not yet served its hold is no problem so far, but nor has the node passed.
        Some(row) if row.outcome == Outcome::Found => NextStart::Judged,
        _ => NextStart::Unknown,
    }
}

impl Probe for Watch {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        let Snapshot { root, layout, .. } = look.node;
        let uptime = uptime(look.node).filter(|_| root.is_running_machine());
        let Some(uptime) = uptime else { return Next::default() };
        if uptime < START_GRACE_PERIOD {
            report.unknown.extend(REASONS.iter().map(|reason| (*reason).into()));
            return Next { after: START_GRACE_PERIOD - uptime, ..Next::default() };
        }
        let started = [layout.kubelet.started, layout.runtime.started];
        if started != self.started || self.files.iter().any(|(path, seen)| stamp(root, path) != *seen) {
            self.started = started;
            self.judge(look);
        }
        report.faults.clone_from(&self.faults);
        let first = self.faults.first().and_then(|fault| fault.fields.get("flaw"));
        report.checked.push(match first {
            Some(flaw) => Check::new(ROW, Outcome::Fail, flaw),
            None if !root.is_own() => Check::new(ROW, Outcome::Found, FROM_POD),
            None => Check::new(ROW, Outcome::Found, "`nodehound preflight` judges it in full"),
        });
        Next { watch: self.directories(root), ..Next::default() }
    }
}

impl Watch {
    fn judge(&mut self, look: &Look<'_>) {
        let root = &look.node.root;
        let began = look.node.now();
        let question = Question { is_routine: true, ..Question::new(look.node, look.settings, None) };
        let is_news =
            |fault: &Fault| fault.facts::<Repeated>().is_none() && fault.severity != Some(Severity::Info);
        let faults = judge(&question).faults.into_iter().filter(is_news);
        // Whatever has removed the credential has most likely removed the files beside it too.
        let is_lost = credential::is_lost(&question);
        let faults = faults.filter(|fault| !(is_lost && fault.fields.contains_key("missing")));
        self.faults = faults.map(|fault| fault.wait(Wait::Reason)).collect();
        // A file that changed while it was judged gets no stamp, so that the next look judges it again.
        let is_settled = |(_, seconds, nanoseconds): &(u64, i64, i64)| {
            !(began..=look.node.now())
                .contains(&jiff::Timestamp::new(*seconds, *nanoseconds as i32).unwrap_or_default())
        };
        let with_stamp = |path: PathBuf| {
            let seen = stamp(root, &path).filter(is_settled);
            (path, seen)
        };
        self.files = question.noted.take().into_iter().map(with_stamp).collect();
    }

    /// The directories in which people edit. A change elsewhere is noticed at the next regular look.
    fn directories(&self, root: &Root) -> Vec<PathBuf> {
        let edited = self
            .files
            .iter()
            .map(|(path, _)| path)
            .filter(|path| !is_volatile(path) && (path.starts_with("/etc") || path.starts_with("/var")));
        let is_dir = |path: &&Path| root.metadata(path).is_ok_and(|file| file.is_dir());
        let mut dirs: Vec<_> =
            edited.filter_map(|path| path.ancestors().take(2).find(is_dir)).map(PathBuf::from).collect();
        dirs.sort();
        dirs.dedup();
        dirs
    }
}
