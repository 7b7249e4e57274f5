//! The CNI probe's entry in the table of probes, and when it looks.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use super::findings::*;
use super::{CniProbe, Versionless};
use crate::host::Snapshot;
use crate::model::{Condition, ProbeReport};
use crate::probe::{INTERVAL, Look, Next, Probe, ProbeKind};

const NOT_READY: &str = "NetworkPluginNotReady";
/// A runtime complains of a half-written file a little after the fact, so a second look follows each change.
const SECOND_LOOK: Duration = Duration::from_secs(1);
/// A change of its files and a line of its reasons each bring a look on, which leaves little to poll for.
const WHILE_SOUND: Duration = Duration::from_mins(1);
const MAX_ENTRIES: usize = 500;

pub const KIND: ProbeKind = ProbeKind {
    name: "cni",
    reasons: &[
        MISSING,
        INVALID,
        SHADOWED,
        NOT_LOADED,
        VERSION_MISSING,
        VERSION_UNSUPPORTED,
        PLUGIN_MISSING,
        EXEC_FAILED,
        SELINUX_DENIED,
        AGENT_UNREACHABLE,
        SUBNET_ENV_MISSING,
        UNAUTHORIZED,
        BRIDGE_CONFLICT,
        INTERFACE_CONFLICT,
        ADDRESS_DENIED,
        MODULE_MISSING,
        IPTABLES_FAILED,
        EXHAUSTED,
        NEARLY_FULL,
    ],
    follows: &[NOT_READY],
    needs_fresh_snapshot: false,
    new: |start| {
        let probe = if start.once { CniProbe::once() } else { CniProbe::watching() };
        Box::new(Scheduled { probe, has_looked: false, follows_change: false })
    },
};

struct Scheduled {
    probe: CniProbe,
    has_looked: bool,
    /// Whether the last look was brought on by a change, so that the next is its second look.
    follows_change: bool,
}

impl Probe for Scheduled {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        let node = look.node;
        let not_ready = look.known.logged.get(NOT_READY).filter(|lines| lines.is_current(node.now()));
        *report = self.probe.run_at(node.now(), &node.root, &node.layout, not_ready);
        report.changed =
            std::mem::replace(&mut self.follows_change, look.files_changed) || look.files_changed;
        // The lines that were logged before anyone was watching may be about other files than today's.
        if !std::mem::replace(&mut self.has_looked, true) {
            report.outdated = last_change(node).map(|time| (Condition::CNI, time));
            // No plugin is run without a config, so a call that fails after the change began before it.
            if report.outdated.is_some() && self.probe.loads_nothing {
                let is_found = |reason: &&str| report.faults.iter().any(|fault| fault.reason == *reason);
                let over: Vec<_> = OF_A_CALL.into_iter().filter(|reason| !is_found(reason)).collect();
                report.passed.extend(over.into_iter().map(Into::into));
            }
        }
        // A plugin that is yet to be asked for its versions is no ground for refusing a repair.
        for fault in report.faults.iter_mut().filter(|_| self.probe.rerun_after().is_some()) {
            fault
                .target
                .take_if(|target| target.get().is_some_and(|file: &Versionless| file.version.is_none()));
        }
        let routine =
            if report.faults.is_empty() && look.known.logged.is_empty() { WHILE_SOUND } else { INTERVAL };
        let usual = if look.files_changed { SECOND_LOOK } else { routine };
        Next {
            after: usual.min(self.probe.rerun_after().unwrap_or(usual)),
            watch: self.probe.directories(),
            ..Next::default()
        }
    }
}

/// When a config or a plugin last changed. A copy cannot tell, since its times are those of the copying.
fn last_change(Snapshot { root, layout, .. }: &Snapshot) -> Option<Timestamp> {
    let dirs = layout.cni.bin_dirs.iter().chain([&layout.cni.conf_dir]).filter(|_| root.is_live());
    let with_entries = |dir: &PathBuf| {
        let entries = root.list(dir).unwrap_or_default().into_iter().take(MAX_ENTRIES);
        // A directory that is gone has left its mark on its parent.
        let itself = if root.exists(dir) { dir.clone() } else { dir.join("..") };
        entries.map(|name| dir.join(name)).chain([itself]).collect::<Vec<_>>()
    };
    let files = dirs.flat_map(with_entries).filter_map(|path| root.metadata(root.canonical(path).ok()?).ok());
    files.filter_map(|file| Timestamp::new(file.ctime(), file.ctime_nsec().try_into().ok()?).ok()).max()
}
