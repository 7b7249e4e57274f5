//! Does the kubelet run and answer, and does it have what every pod needs?

mod ready;
mod resolver;
mod serving;

use super::liveness::{self, Names, Patience, Process, Seen, Sight, State, Watch, with_facts};
use super::{Look, Next, Probe, ProbeKind, runtime};
use crate::host::Snapshot;
use crate::host::call::{self, CallError};
use crate::model::variant::{kubelet_config_invalid, kubelet_crash_loop};
use crate::model::{Fault, ProbeReport, Wait};

pub const HUNG: &str = "KubeletHung";
const STOPPED: &str = "KubeletStopped";
const NOT_SERVING: &str = "KubeletNotServing";
const CRASH_LOOP: &str = "KubeletCrashLoop";
const CONFIG_INVALID: &str = "KubeletConfigInvalid";
const ROW: &str = "kubelet health";

const NAMES: Names = Names {
    stopped: STOPPED,
    hung: HUNG,
    crash_loop: CRASH_LOOP,
    config_invalid: CONFIG_INVALID,
    exiting: kubelet_crash_loop::UNIT_EXITING,
    failed: kubelet_crash_loop::UNIT_FAILED,
    malformed: kubelet_config_invalid::MALFORMED,
};

const REASONS: &[&str] = &[
    STOPPED,
    HUNG,
    NOT_SERVING,
    CRASH_LOOP,
    ready::NOT_READY,
    ready::UNREACHABLE,
    ready::PLEG,
    resolver::INVALID,
    serving::MISSING,
    // The kubelet refuses to start for each of the rest.
    CONFIG_INVALID,
    "SwapEnabled",
    "KubeletCheckpointInvalid",
    "KernelTunableMismatch",
    "CgroupUnsupported",
];
const REFUSALS: &[&str] = REASONS.split_at(9).1;

pub const KIND: ProbeKind = ProbeKind {
    name: "kubelet",
    reasons: REASONS,
    follows: &[],
    needs_fresh_snapshot: false,
    new: |start| {
        Box::new(KubeletProbe { watch: Watch::new(&NAMES, start.once), serving: Default::default() })
    },
};

struct KubeletProbe {
    watch: Watch,
    serving: serving::Serving,
}

impl Probe for KubeletProbe {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        if let Some((unseen, next)) = liveness::out_of_reach(look.node, ROW) {
            *report = unseen;
            report.faults = NAMES.config_faults(look.node, &look.node.layout.kubelet.malformed, None, false);
            return next;
        }
        let seen = self.watch.see(look, process, |node, patience| (observe(node, patience), None::<()>));
        let node = seen.node(look);
        let kubelet = &node.layout.kubelet;
        let endpoint =
            kubelet.config.healthz.map(|address| format!("http://{address}/healthz")).unwrap_or_default();

        self.watch.judge(look, &seen, kubelet.unit.as_deref(), report);
        if let State::Unresponsive(error @ (CallError::Refused(_) | CallError::Failed(_))) = &seen.state {
            let fault = Fault::new(NOT_SERVING).field("flaw", error).wait(Wait::Reason);
            report.faults.push(with_facts(fault, &seen.sight, kubelet.unit.as_deref()));
        }
        for fault in report.faults.iter_mut().filter(|fault| [HUNG, NOT_SERVING].contains(&&*fault.reason)) {
            fault.fields.insert("endpoint".into(), endpoint.clone());
        }
        report.checked.push(liveness::row(ROW, &seen.state, &endpoint));
        if is_runtimes_doing(node, &seen) || (self.watch.is_once() && seen.has_failed_after(look, REFUSALS)) {
            report.faults.clear();
        }
        report.faults.extend(NAMES.config_faults(
            node,
            &kubelet.malformed,
            seen.sight.process,
            seen.is_failing(),
        ));

        resolver::judge(look, node, seen.sight.process, report);
        if let Some(process) = seen.settled() {
            liveness::pass_refusals(look, &process, REFUSALS, report);
            self.serving.judge(node, &process, report);
            ready::judge(look, &process, report);
        } else {
            report.unknown.push(serving::MISSING.into());
        }
        self.watch.finish(look, &seen, ROW, report)
    }
}

pub fn process(node: &Snapshot) -> Option<Process> {
    liveness::running(&node.root, node.layout.kubelet.pid, node.layout.kubelet.started)
}

fn observe(node: &Snapshot, patience: Patience) -> Sight {
    let (kubelet, process) = (&node.layout.kubelet, process(node));
    liveness::observe(node, process, kubelet.unit.as_deref(), false, patience, |timeout| {
        let address = kubelet
            .config
            .healthz
            .ok_or_else(|| CallError::NotMade("its healthz port is turned off".into()))?;
        let has_read_config = process.is_none_or(|process| process.has_read(node, &kubelet.config_files));
        let is_old = process.is_some_and(|process| process.age >= liveness::START_GRACE_PERIOD);
        match call::connect_tcp(&node.root, address) {
            Err(CallError::Refused(_)) if is_old && !(kubelet.config.is_complete && has_read_config) => {
                let hint =
                    if node.root.is_own() { "" } else { "; hostPaths.extra in the chart can mount it" };
                Err(CallError::NotMade(format!(
                    "nothing listens on {address}, and the config that it runs with is unknown{hint}"
                )))
            }
            connected => call::get_over_tcp(connected?, "/healthz", timeout),
        }
    })
}

/// A kubelet that starts without its runtime exits or waits. That is the runtime's fault, also for
/// the moment that the kubelet needs after the runtime is back.
fn is_runtimes_doing(node: &Snapshot, seen: &Seen<()>) -> bool {
    let may_be = matches!(seen.state, State::Exiting | State::Unresponsive(CallError::Refused(_)));
    may_be && runtime::is_down_or_new(node)
}
