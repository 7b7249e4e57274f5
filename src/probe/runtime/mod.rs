//! Does the container runtime run and answer, and does it have what every pod needs?

mod cgroups;
mod image;
mod programs;
mod settings;

use std::time::{Duration, Instant};

use self::settings::InEffect;
use super::liveness::{self, Names, Patience, Process, Seen, Sight, State, Watch, with_facts};
use super::{Look, Next, Probe, ProbeKind, kubelet};
use crate::host::call::{self, CallError};
use crate::host::cri::{Cri, Status};
use crate::host::{Layout, Snapshot};
use crate::model::variant::{
    cri_api_unsupported, network_plugin_not_ready, runtime_config_invalid, runtime_crash_loop,
    runtime_unreachable,
};
use crate::model::{Check, Fault, Outcome, ProbeReport, Wait};

pub const HUNG: &str = "RuntimeHung";
const STOPPED: &str = "RuntimeStopped";
const CRASH_LOOP: &str = "RuntimeCrashLoop";
const CONFIG_INVALID: &str = "RuntimeConfigInvalid";
const UNREACHABLE: &str = "RuntimeUnreachable";
const NO_CRI: &str = "CriApiUnsupported";
const NETWORK_NOT_READY: &str = "NetworkPluginNotReady";
const ROW: &str = "runtime health";

/// No sandbox has this ID. Asking for it takes the runtime's locks, and costs neither side a list.
const NO_SANDBOX: &str = "0000000000000000000000000000000000000000000000000000000000000000";
/// The time for the calls that follow the first, and for another probe's question.
const BRIEF_TIMEOUT: Duration = Duration::from_secs(3);
/// kubeadm's unit restarts the kubelet after 10 s, and it then needs a moment to come up.
const KUBELET_CATCH_UP: Duration = Duration::from_secs(20);
/// What pods need of a runtime is looked at this often, unless a line or the last look gives cause.
const NEEDS_INTERVAL: Duration = Duration::from_secs(55);

const NAMES: Names = Names {
    stopped: STOPPED,
    hung: HUNG,
    crash_loop: CRASH_LOOP,
    config_invalid: CONFIG_INVALID,
    exiting: runtime_crash_loop::UNIT_EXITING,
    failed: runtime_crash_loop::UNIT_FAILED,
    malformed: runtime_config_invalid::MALFORMED,
};

pub const KIND: ProbeKind = ProbeKind {
    name: "runtime",
    reasons: &[
        STOPPED,
        HUNG,
        CRASH_LOOP,
        CONFIG_INVALID,
        UNREACHABLE,
        NO_CRI,
        NETWORK_NOT_READY,
        cgroups::MISMATCH,
        programs::UNUSABLE,
        image::PULL_FAILED,
    ],
    follows: &[],
    needs_fresh_snapshot: false,
    new: |start| {
        Box::new(RuntimeProbe {
            watch: Watch::new(&NAMES, start.once),
            in_effect: None,
            drivers: Default::default(),
            needs_met: None,
        })
    },
};

struct RuntimeProbe {
    watch: Watch,
    /// A process keeps its settings, so they are asked for once.
    in_effect: Option<InEffect>,
    drivers: cgroups::Drivers,
    needs_met: Option<NeedsMet>,
}

/// A look that found the cgroup driver, the programs and the sandbox image in order.
struct NeedsMet {
    time: Instant,
    /// When the kubelet and the runtime had started.
    starts: [Option<Duration>; 2],
    report: ProbeReport,
}

impl Probe for RuntimeProbe {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        if let Some((unseen, next)) = liveness::out_of_reach(look.node, ROW) {
            *report = unseen;
            report.faults = NAMES.config_faults(look.node, &look.node.layout.runtime.malformed, None, false);
            return next;
        }
        let seen = self.watch.see(look, process, observe);
        let node = seen.node(look);
        let runtime = &node.layout.runtime;
        let socket = runtime.socket.as_ref().map(|path| path.display().to_string()).unwrap_or_default();

        if let Some(cause) = cannot_judge(node, &seen) {
            report.checked.push(Check::new(ROW, Outcome::Unknown, format!("not checked: {cause}")));
        } else {
            self.watch.judge(look, &seen, runtime.unit.as_deref(), report);
            report.faults.extend(
                failed_call(&seen).map(|fault| with_facts(fault, &seen.sight, runtime.unit.as_deref())),
            );
            report
                .faults
                .iter_mut()
                .for_each(|fault| _ = fault.fields.insert("socket".into(), socket.clone()));
            report.checked.push(liveness::row(ROW, &seen.state, &socket));
        }
        if self.watch.is_once() && seen.has_failed_after(look, &[CONFIG_INVALID]) {
            report.faults.clear();
        }
        report.faults.extend(NAMES.config_faults(
            node,
            &runtime.malformed,
            seen.sight.process,
            seen.is_failing(),
        ));
        if seen.state == State::Answering {
            pass_what_an_answer_disproves(look, node, report);
        }
        if let Some(status) = &seen.answer {
            judge_network(status, report);
        }
        match seen.sight.process.filter(|_| matches!(seen.state, State::Answering | State::Unverified(_))) {
            Some(process) => self.judge_needs(look, &seen, &process, report),
            None => report
                .unknown
                .extend([cgroups::MISMATCH, programs::UNUSABLE, image::PULL_FAILED].map(Into::into)),
        }
        self.watch.finish(look, &seen, ROW, report)
    }
}

impl RuntimeProbe {
    fn judge_needs(
        &mut self,
        look: &Look<'_>,
        seen: &Seen<Status>,
        process: &Process,
        report: &mut ProbeReport,
    ) {
        let node = seen.node(look);
        if seen.state == State::Answering || seen.settled().is_some() {
            liveness::pass_refusals(look, process, &[CONFIG_INVALID], report);
        }
        let starts = [node.layout.kubelet.started, Some(process.started)];
        let stands = |met: &NeedsMet| {
            met.time.elapsed() < NEEDS_INTERVAL && met.starts == starts && look.known.logged.is_empty()
        };
        let met = self.needs_met.take().filter(stands).unwrap_or_else(|| NeedsMet {
            time: Instant::now(),
            starts,
            report: self.look_at_needs(look, seen, process),
        });
        let ProbeReport { faults, passed, unknown, checked, .. } = met.report.clone();
        self.needs_met = (faults.is_empty() && seen.settled().is_some()).then_some(met);
        report.faults.extend(faults);
        report.passed.extend(passed);
        report.unknown.extend(unknown);
        report.checked.extend(checked);
    }

    fn look_at_needs(&mut self, look: &Look<'_>, seen: &Seen<Status>, process: &Process) -> ProbeReport {
        let (node, mut report) = (seen.node(look), ProbeReport::default());
        let cri = seen
            .answer
            .as_ref()
            .and_then(|_| Cri::at(&node.root, node.layout.runtime.socket.as_ref()?, BRIEF_TIMEOUT));
        let known = self.in_effect.take().filter(|known| known.is_final_for(process));
        let in_effect =
            self.in_effect.insert(known.unwrap_or_else(|| InEffect::of(node, process, cri.as_ref())));
        self.drivers.judge(look, node, process, in_effect, &mut report);
        programs::judge(look, node, process, in_effect, &mut report);
        if let Some(cri) = &cri {
            image::judge(look, cri, process, in_effect, &mut report);
        }
        report
    }
}

fn process(node: &Snapshot) -> Option<Process> {
    liveness::running(&node.root, node.layout.runtime.pid, node.layout.runtime.started)
}

fn observe(node: &Snapshot, patience: Patience) -> (Sight, Option<Status>) {
    let (runtime, mut status) = (&node.layout.runtime, None);
    // Docker's packages and cri-dockerd's have systemd listen on their sockets.
    let is_socket_activated = runtime.docker_socket.is_some();
    let (process, unit) = (process(node), runtime.unit.as_deref());
    let sight = liveness::observe(node, process, unit, is_socket_activated, patience, |timeout| {
        let socket =
            runtime.socket.as_ref().ok_or_else(|| CallError::NotMade("it has no Unix socket".into()))?;
        let unmounted = || {
            CallError::NotMade("its socket is not mounted; the chart's runtimeSocket=true mounts it".into())
        };
        if runtime.socket == runtime.docker_socket {
            let unmounted = || {
                CallError::NotMade(
                    "Docker's socket is not mounted; only the systemd service can ask it".into(),
                )
            };
            return call::get_over_unix(
                &call::socket_path(&node.root, socket).ok_or_else(unmounted)?,
                "/_ping",
                timeout,
            );
        }
        let cri = Cri::at(&node.root, socket, timeout).ok_or_else(unmounted)?;
        let answer = cri.status()?;
        if let Some(ready) = answer.condition("RuntimeReady").filter(|ready| !ready.is_true) {
            return Err(CallError::Failed(format!("it reports {}: {}", ready.reason, ready.message)));
        }
        // Status takes hardly any lock, so a deadlocked runtime may still answer it. Some refuse an unknown ID.
        if let Err(timeout @ CallError::TimedOut(_)) = cri.sandboxes(Some(NO_SANDBOX)) {
            return Err(timeout);
        }
        status = Some(answer);
        Ok(())
    });
    (sight, status)
}

/// The runtime's state at this moment, for a repair.
pub fn state(node: &Snapshot) -> State {
    observe(node, Patience::wary(BRIEF_TIMEOUT)).0.state()
}

/// Whether a runtime with a life of its own does not work, or has worked for only a moment.
pub fn is_down_or_new(node: &Snapshot) -> bool {
    if is_supervised(&node.layout) {
        return false;
    }
    let (sight, _) = observe(node, Patience::wary(BRIEF_TIMEOUT));
    match sight.state() {
        State::Answering | State::Unverified(_) => {
            sight.process.is_some_and(|process| process.age < KUBELET_CATCH_UP)
        }
        _ => sight.process.is_some() || node.layout.runtime.unit.is_some(),
    }
}

/// k3s and RKE2 run the runtime and the kubelet in one unit.
fn is_supervised(layout: &Layout) -> bool {
    layout.runtime.unit.is_some() && layout.runtime.unit == layout.kubelet.unit
}

/// Why a runtime that does not answer is not reported, if it is not.
fn cannot_judge(node: &Snapshot, seen: &Seen<Status>) -> Option<&'static str> {
    let layout = &node.layout;
    if seen.state == State::Answering {
        None
    } else if is_supervised(layout) && kubelet::process(node).is_none() {
        Some("it starts and stops with the kubelet's unit")
    } else if seen.sight.process.is_none()
        && layout.runtime.unit.is_none()
        && !layout.kubelet.config.is_complete
    {
        Some("it is not known which runtime the kubelet uses")
    } else {
        None
    }
}

/// The fault of a runtime that runs and is not hung, and yet fails the call.
fn failed_call(seen: &Seen<Status>) -> Option<Fault> {
    let fault = match &seen.state {
        State::Unresponsive(error @ CallError::Refused(_)) => {
            Fault::new(UNREACHABLE).variant(runtime_unreachable::NOT_LISTENING).field("flaw", error)
        }
        State::Unresponsive(error @ CallError::Failed(_)) => {
            Fault::new(UNREACHABLE).variant(runtime_unreachable::CALL_FAILS).field("flaw", error)
        }
        State::Unresponsive(CallError::Unimplemented(answer)) => Fault::new(NO_CRI)
            .variant(cri_api_unsupported::NOT_SERVED)
            .deferring_to_log()
            .evidence("CRI Status", answer),
        _ => return None,
    };
    Some(fault.wait(Wait::Reason))
}

fn pass_what_an_answer_disproves(look: &Look<'_>, node: &Snapshot, report: &mut ProbeReport) {
    report.passed.push(UNREACHABLE.into());
    // The kubelet may need another version of CRI than the one that answered, but would then have exited.
    let is_content =
        kubelet::process(node).is_some_and(|kubelet| kubelet.age >= liveness::START_GRACE_PERIOD);
    if is_content && look.known.logged.contains_key(NO_CRI) {
        report.passed.push(NO_CRI.into());
    }
}

fn judge_network(status: &Status, report: &mut ProbeReport) {
    let Some(network) = status.condition("NetworkReady") else { return };
    let (outcome, detail) = if network.is_true {
        report.passed.push(NETWORK_NOT_READY.into());
        (Outcome::Pass, "NetworkReady is true".into())
    } else {
        let detail = format!("NetworkReady is false: {}", network.message);
        let fault =
            Fault::new(NETWORK_NOT_READY).variant(network_plugin_not_ready::REPORTED).wait(Wait::Absent);
        report.faults.push(fault.field("message", &network.message).evidence("CRI Status", &detail));
        (Outcome::Fail, detail)
    };
    report.checked.push(Check::new("runtime network", outcome, detail));
}
