//! The Node's own Ready condition, for the faults that a kubelet has while it answers on healthz.

use std::time::Duration;

use crate::model::variant::{node_not_ready, node_unreachable};
use crate::model::{Check, Fault, Outcome, ProbeReport, Readiness, Wait};
use crate::probe::Look;
use crate::probe::liveness::Process;

pub const NOT_READY: &str = "NodeNotReady";
pub const UNREACHABLE: &str = "NodeUnreachable";
pub const PLEG: &str = "PlegUnhealthy";
const ROW: &str = "Node Ready";

/// A kubelet that has started needs this long to report, and the API server's view to be fetched again.
const REPORTING_DELAY: Duration = Duration::from_secs(30);
/// A Node that is not Ready is read every 20 s, so an older view means that the API server is away.
const MAX_VIEW_AGE: Duration = Duration::from_mins(1);
/// The runtime's probe has the first two from the runtime itself, and the others pass by themselves.
const JUDGED_ELSEWHERE: [&str; 6] = [
    "network not ready",
    "container runtime is down",
    "container runtime not ready",
    "status check may not have completed",
    "has yet to be successful",
    "node is shutting down",
];

pub fn judge(look: &Look<'_>, kubelet: &Process, report: &mut ProbeReport) {
    let Some((view, ready)) = look.known.api.as_ref().and_then(|view| Some((view, view.ready.as_ref()?)))
    else {
        return;
    };
    if ready.status == "True" {
        report.checked.push(Check::new(ROW, Outcome::Pass, "True"));
        if look
            .known
            .logged
            .get(PLEG)
            .is_some_and(|lines| lines.last < view.time && !lines.is_current(view.time))
        {
            report.passed.push(PLEG.into());
        }
        return;
    }
    let is_stale = look.node.now().duration_since(view.time).unsigned_abs() > MAX_VIEW_AGE;
    let outcome = if is_stale { Outcome::Unknown } else { Outcome::Fail };
    report.checked.push(Check::new(ROW, outcome, format!("{}: {}", ready.status, ready.message)));
    if !is_stale && kubelet.age >= REPORTING_DELAY {
        report.faults.extend(fault(ready));
    }
}

fn fault(ready: &Readiness) -> Option<Fault> {
    let message = &ready.message;
    let fault = if JUDGED_ELSEWHERE.iter().any(|words| message.contains(words)) {
        return None;
    } else if ready.status == "Unknown" {
        Fault::new(UNREACHABLE).variant(node_unreachable::ON_THE_NODE).wait(Wait::Absent)
    } else if message.contains("PLEG is not healthy") {
        Fault::new(PLEG).wait(Wait::Reason)
    } else {
        Fault::new(NOT_READY).variant(node_not_ready::ON_THE_NODE).field("error", message).wait(Wait::Absent)
    };
    let text = format!("{} ({}): {message}", ready.status, ready.reason);
    Some(fault.evidence("the Node's Ready condition", text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_no_other_probe_sees_is_a_fault() {
        for (message, reason) in [
            ("container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady", None),
            ("[container runtime is down, PLEG is not healthy: pleg was last seen active 4m ago]", None),
            ("PLEG is not healthy: pleg has yet to be successful", None),
            ("node is shutting down", None),
            ("PLEG is not healthy: pleg was last seen active 3m9s ago; threshold is 3m0s", Some(PLEG)),
            ("CSINode is not yet initialized", Some(NOT_READY)),
        ] {
            let ready = Readiness { status: "False".into(), reason: String::new(), message: message.into() };
            assert_eq!(fault(&ready).map(|fault| fault.reason).as_deref(), reason, "{message}");
        }
        let silent = Readiness { status: "Unknown".into(), ..Readiness::default() };
        assert_eq!(fault(&silent).unwrap().reason, UNREACHABLE);
    }
}
