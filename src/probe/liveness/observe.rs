//! Looks at a daemon's process, calls it, and asks systemd if that fails.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::state::{Process, Sight};
use crate::host::call::CallError;
use crate::host::suspension::suspension;
use crate::host::{Root, Snapshot, machine, process, systemd};

/// The process that discovery found, if it still runs.
pub fn running(root: &Root, pid: Option<u32>, started: Option<Duration>) -> Option<Process> {
    let (pid, started) = pid.zip(started)?;
    let age = process::clock(root)?.saturating_sub(started);
    (process::start_time(root, pid) == Some(started)).then_some(Process { pid, started, age })
}

/// How a daemon is called.
#[derive(Clone, Copy)]
pub struct Patience {
    pub timeout: Duration,
    /// Whether it is called without a look at whether it is frozen, which would save waiting for the timeout.
    pub expects_answer: bool,
}

impl Patience {
    pub const fn wary(timeout: Duration) -> Self {
        Self { timeout, expects_answer: false }
    }
}

/// With `needs_process`, a daemon is called only while it or its unit runs. systemd may hold the
/// socket of one that is stopped, and would start it at the first call.
pub fn observe(
    node: &Snapshot,
    process: Option<Process>,
    unit: Option<&str>,
    needs_process: bool,
    patience: Patience,
    call: impl FnOnce(Duration) -> Result<(), CallError>,
) -> Sight {
    let root = &node.root;
    let ask_systemd = || systemd::unit_state(root, unit?).ok().filter(|unit| unit.load_state != "not-found");
    let mut sight = Sight { process, ..Sight::default() };
    let suspended = || suspension(root, process?.pid);
    sight.suspension = (!patience.expects_answer).then(suspended).flatten();
    let may_call = process.is_some()
        || !needs_process
        || ask_systemd().is_some_and(|unit| unit.active_state == "active");
    if sight.suspension.is_none() && may_call {
        sight.answer = Some(call(patience.timeout));
    }
    if sight.answer == Some(Ok(())) {
        return sight;
    }
    // The call may have taken seconds, in which the process can have exited or been suspended.
    sight.process = process.and_then(|process| running(root, Some(process.pid), Some(process.started)));
    sight.suspension = suspended().filter(|_| sight.process.is_some());
    if sight.process.is_none() || !matches!(sight.answer, Some(Err(CallError::NotMade(_)))) {
        sight.unit = ask_systemd();
    }
    let changed_at = sight.unit.as_ref().and_then(|unit| unit.changed_at);
    let unchanged_for = changed_at.map(|time| node.now().duration_since(time).unsigned_abs());
    sight.unchanged_for = unchanged_for.or_else(|| machine::uptime(root)).unwrap_or_default();
    sight
}

impl Process {
    pub fn started_at(&self, now: Timestamp) -> Timestamp {
        now.checked_sub(self.age).unwrap_or(now)
    }

    /// Whether none of these files has been written since the process started, so that it has read them as they are.
    pub fn has_read<P: AsRef<Path>>(&self, node: &Snapshot, files: &[P]) -> bool {
        let started = self.started_at(node.now());
        files.iter().all(|file| changed_at(&node.root, file.as_ref()).is_none_or(|time| time <= started))
    }

    /// The files as the process sees them, which are others than the node's if it runs in a container.
    pub fn own_root(&self, root: &Root) -> Option<Root> {
        let dir: PathBuf = root.join(format!("/proc/{}/root", self.pid));
        Root::at(&dir, true).ok()
    }
}

/// When a file was last written, renamed or given another mode.
pub fn changed_at(root: &Root, path: &Path) -> Option<Timestamp> {
    let file = root.metadata(path).ok()?;
    Timestamp::new(file.ctime(), file.ctime_nsec().try_into().ok()?).ok()
}
