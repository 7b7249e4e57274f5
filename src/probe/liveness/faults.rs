//! The faults that the kubelet and the runtime have in common.

use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::state::{Process, Sight, State, Stop};
use super::{History, Hung};
use crate::host::call::CallError;
use crate::host::suspension::Suspension;
use crate::host::systemd::UnitState;
use crate::host::{Root, Snapshot, process};
use crate::model::{Fault, Severity, Variant, Wait};

/// These stop a daemon in the course of their work, for as long as that takes.
const INSTALLERS: [&str; 10] =
    ["dpkg", "apt", "apt-get", "rpm", "dnf", "dnf5", "dnf-automatic", "yum", "zypper", "kubeadm"];
/// A daemon that has never answered may be loading its state for this long.
const SLOW_START: Duration = Duration::from_mins(2);

/// The reasons and the wordings that belong to one daemon.
pub struct Names {
    pub stopped: &'static str,
    pub hung: &'static str,
    pub crash_loop: &'static str,
    pub config_invalid: &'static str,
    pub exiting: Variant,
    pub failed: Variant,
    pub malformed: Variant,
}

impl Names {
    /// The fault for a state, unless the daemon has words of its own for it.
    pub fn fault(&self, root: &Root, sight: &Sight, state: &State, history: &History) -> Option<Fault> {
        let fault = match state {
            State::Stopped(stop) => self.stopped(root, sight, *stop, history),
            State::Exiting => exited(self.crash_loop, self.exiting, sight).deferring_to_log(),
            State::Failed => exited(self.crash_loop, self.failed, sight),
            State::Suspended(suspension) => {
                let fault = Fault::new(self.hung).wait(Wait::Reason);
                let fault = match suspension {
                    Suspension::Signal => fault.field("suspended_by", "signal"),
                    Suspension::Debugger => fault.field("suspended_by", "debugger"),
                    Suspension::Freezer { file, thawed } => {
                        let by_systemd = sight.unit.as_ref().and_then(|unit| unit.freezer_state.as_deref());
                        let by = if by_systemd == Some("frozen") { "systemd" } else { "cgroup" };
                        fault
                            .field("suspended_by", by)
                            .field("freezer", file.display())
                            .field("thawed", thawed)
                    }
                };
                fault.target(Hung { pid: sight.process?.pid })
            }
            State::Unresponsive(CallError::TimedOut(timeout)) => {
                let may_be_loading =
                    |process: Process| process.age < SLOW_START && !history.has_seen_up(&process);
                let wait =
                    if sight.process.is_some_and(may_be_loading) { Wait::Absent } else { Wait::Reason };
                let mut fault = Fault::new(self.hung).field("seconds", timeout.as_secs()).wait(wait);
                if let Some(process) = sight.process {
                    fault = fault.target(Hung { pid: process.pid });
                }
                fault
            }
            State::Answering | State::Unverified(_) | State::Changing | State::Unresponsive(_) => {
                return None;
            }
        };
        Some(fault)
    }

    fn stopped(&self, root: &Root, sight: &Sight, stop: Stop, history: &History) -> Fault {
        let unit = sight.unit.as_ref();
        // Many images start the kubelet from a script, well after the boot.
        let has_run = history.has_been_up() || unit.is_some_and(|unit| unit.changed_at.is_some());
        let is_installing = || process::scan(root, &INSTALLERS).is_ok_and(|found| !found.is_empty());
        let wait = if has_run && !is_installing() { Wait::Reason } else { Wait::Absent };
        let how = match stop {
            Stop::Masked => "masked",
            Stop::Queued => "queued",
            Stop::NoProcess if unit.is_some() => "supervised",
            Stop::NoProcess => "absent",
            Stop::Inactive if unit.is_some_and(|unit| unit.unit_file_state == "disabled") => "disabled",
            Stop::Inactive => "inactive",
        };
        Fault::new(self.stopped).field("how", how).wait(wait)
    }

    /// The faults for config files that do not parse. `malformed` has them as unreadable sources.
    pub fn config_faults(
        &self,
        node: &Snapshot,
        malformed: &[Fault],
        process: Option<Process>,
        is_failing: bool,
    ) -> Vec<Fault> {
        let fault = |unreadable: &Fault| {
            let (path, error) = (unreadable.fields.get("source")?, unreadable.fields.get("error")?);
            // The program has started with this very file, so its parser is more lenient than ours.
            if !is_failing && process.is_some_and(|process| process.has_read(node, &[Path::new(path)])) {
                return Some(unreadable.clone()).filter(|fault| !fault.blinds.is_empty());
            }
            let fault = Fault { blinds: unreadable.blinds.clone(), ..Fault::new(self.config_invalid) };
            let fault =
                fault.variant(self.malformed).field("path", path).field("flaw", error).wait(Wait::Malformed);
            Some(if is_failing { fault } else { fault.field("latent", "yes").severity(Severity::Warning) })
        };
        malformed.iter().filter_map(fault).collect()
    }
}

fn exited(reason: &str, variant: Variant, sight: &Sight) -> Fault {
    let mut fault = Fault::new(reason).variant(variant).wait(Wait::Reason);
    fault.fields.extend(sight.unit.as_ref().and_then(last_exit).map(|exit| ("exit".into(), exit)));
    fault
}

fn last_exit(unit: &UnitState) -> Option<String> {
    let status = unit.exec_main_status;
    Some(match unit.result.as_str() {
        "success" => return None,
        "exit-code" if status != 0 => format!("exit status {status}"),
        "signal" | "core-dump" => {
            format!("killed by {}", Signal::try_from(status).map_or("a signal", Signal::as_str))
        }
        "oom-kill" => "killed for lack of memory".into(),
        "start-limit-hit" => "started too often".into(),
        "exit-code" => "a command of the unit failed".into(),
        other => format!("systemd's result is {other}"),
    })
}

/// Adds the process and the unit's state.
pub fn with_facts(mut fault: Fault, sight: &Sight, unit_name: Option<&str>) -> Fault {
    fault.fields.extend(
        sight
            .process
            .filter(|_| fault.target.is_some())
            .map(|process| ("pid".into(), process.pid.to_string())),
    );
    fault.fields.extend(unit_name.map(|name| ("unit".into(), name.into())));
    let Some((name, unit)) = unit_name.zip(sight.unit.as_ref()) else { return fault };
    let since = unit.changed_at.map(|time| format!(" since {time:.0}")).unwrap_or_default();
    let restarts =
        unit.restarts.filter(|count| *count > 0).map(|count| format!(", automatic restarts: {count}"));
    let text = format!(
        "{name} is {} ({}){since}{}",
        unit.active_state,
        unit.sub_state,
        restarts.unwrap_or_default()
    );
    fault.evidence("systemd", text)
}
