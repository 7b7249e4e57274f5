//! Has the node's name drifted from the one that it registered under?

use std::path::Path;

use super::credential::Credential;
use super::facts::Facts;
use super::membership::Membership;
use super::pin::{self, UNPINNED};
use super::record::{Record, Stray};
use super::running::Running;
use super::{Rename, cause, repair};
use crate::host::hostname::STATIC_FILE;
use crate::host::machine::KERNEL_HOSTNAME;
use crate::host::{Naming, is_absent};
use crate::model::variant::{hostname_drift, node_name_mismatch};
use crate::model::{Check, Condition, Fault, Outcome, ProbeReport, Scope, Severity, Variant, Wait};

pub const DRIFT: &str = "HostnameDrift";
pub const MISMATCH: &str = "NodeNameMismatch";
const NAME_ROW: &str = "node name";

pub fn judge(
    facts: &Facts,
    membership: &Membership,
    running: &Running,
    record: &Record,
    report: &mut ProbeReport,
) {
    let mut row = |outcome, detail: &str| report.checked.push(Check::new(NAME_ROW, outcome, detail));
    match membership {
        Membership::NotJoined => {
            row(Outcome::Unknown, "this node has not joined a cluster: the kubelet has no credential")
        }
        Membership::Unknown => {
            let why = match facts.credentials.current {
                _ if !facts.layout.kubelet.installed => "there is no kubelet",
                Credential::Unreadable(..) => "the kubelet's credential cannot be read",
                Credential::Broken(_) => "the kubelet's credential is missing or damaged",
                Credential::Renewable => "the kubelet's kubeconfig is absent until it next starts",
                Credential::Unseen if facts.layout.kubelet.kubeconfig.is_none() => {
                    "the kubelet has no kubeconfig"
                }
                Credential::Unseen => "the kubelet's credential is not under this root",
                _ => "the kubelet's credential names no node, and there is no record yet",
            };
            row(Outcome::Unknown, &format!("not known: {why}"));
            report.unknown.extend([DRIFT, UNPINNED].map(Scope::from));
        }
        Membership::Independent => independent(facts, running, report),
        Membership::Twinned { former, current } => {
            row(Outcome::Fail, &format!("joined as {former}, and again as {current}"));
            let fault = drift(facts, former, current).variant(hostname_drift::TWINNED);
            report.faults.push(with_target(
                fault,
                repair::twinned(facts, former, current),
                hostname_drift::NO_REPAIR,
            ));
        }
        Membership::Registered(name) => registered(facts, name, running, record, report),
    }
    if matches!(running, Running::As(name) if Some(name.as_str()) == facts.certified_name()) {
        report.passed.push(MISMATCH.into());
    }
}

fn independent(facts: &Facts, running: &Running, report: &mut ProbeReport) {
    let kubelet = &facts.layout.kubelet;
    // Some clusters let a credential act under any name, so only a change since the start is proof.
    let changed = match (&kubelet.fixed_name, running) {
        (Some(next), Running::As(now)) if next != now && facts.certified_name() == Some(now) => Some(
            Fault::new(DRIFT)
                .field("registered_name", now)
                .field("current_name", next)
                .evidence("kubelet", format!("runs as {now}, but its override now says {next}"))
                .variant(hostname_drift::OVERRIDE_CHANGED)
                .wait(Wait::Malformed),
        ),
        _ => None,
    };
    let (outcome, detail) = match (&kubelet.fixed_name, facts.certified_name(), &kubelet.naming) {
        (Some(name), Some(certified), _) if name != certified => {
            (Outcome::Fail, format!("fixed as {name} by an override, but the certificate is for {certified}"))
        }
        (Some(name), ..) => (Outcome::Pass, format!("{name}, fixed by an override whatever the hostname")),
        (None, _, Naming::Cloud(provider)) => {
            (Outcome::Pass, format!("chosen by the cloud provider {provider}"))
        }
        (None, ..) => (Outcome::Pass, "fixed by an override when the kubelet last ran".into()),
    };
    report.checked.push(Check::new(NAME_ROW, outcome, detail));
    report.passed.push(UNPINNED.into());
    match changed {
        Some(fault) => report.faults.push(fault),
        None => report.passed.push(DRIFT.into()),
    }
}

fn registered(facts: &Facts, name: &str, running: &Running, record: &Record, report: &mut ProbeReport) {
    let target = || repair::target(facts, name, running, record);
    match (&facts.name, facts.hostname) {
        (Some(current), _) if current != name => {
            let detail = format!("registered as {name}, but a kubelet would now take {current}");
            report.checked.push(Check::new(NAME_ROW, Outcome::Fail, detail));
            let mut fault = drift(facts, name, current);
            if *running == Running::No && record.boot.kubelet.is_none() && facts.may_await_name() {
                // The name does no harm until a kubelet reads it. The fault stays, for the repair at boot.
                fault = fault.variant(hostname_drift::BOOTING).severity(Severity::Warning).wait(Wait::Absent);
                report.unknown.push(UNPINNED.into());
            } else if *running == Running::Unknown {
                fault = fault.variant(hostname_drift::KUBELET_UNKNOWN);
            } else if running.is_other_than(name) {
                fault = fault.variant(hostname_drift::KUBELET_RENAMED);
            }
            return report.faults.push(with_target(fault, target(), hostname_drift::NO_REPAIR));
        }
        (Some(_), _) => {
            report.checked.push(Check::new(
                NAME_ROW,
                Outcome::Pass,
                format!("{name}, and the hostname agrees"),
            ));
            report.passed.push(DRIFT.into());
        }
        (None, hostname) => {
            let why = hostname
                .as_ref()
                .map_or("the hostname is not known", |_| "the kubelet's flags do not tell its next name");
            report.checked.push(Check::new(
                NAME_ROW,
                Outcome::Unknown,
                format!("registered as {name}; {why}"),
            ));
            report.unknown.push(DRIFT.into());
            report.faults.extend(unreadable(KERNEL_HOSTNAME, hostname));
            if facts.layout.kubelet.naming == Naming::Unknown {
                return report.unknown.push(UNPINNED.into());
            }
        }
    }
    if let Some(Stray { name: stale, .. }) = record.stray.as_ref().filter(|_| running.is_other_than(name)) {
        let fault = Fault::new(MISMATCH).field("registered_name", name).field("current_name", stale);
        let mut fault = fault.evidence("kubelet", format!("started while its name was {stale}"));
        fault.fields.extend(facts.layout.kubelet.unit.clone().map(|unit| ("unit".into(), unit)));
        // A repair sets the name a moment before it restarts the kubelet.
        report
            .faults
            .push(fault.variant(node_name_mismatch::STALE_KUBELET).wait(Wait::Malformed).target(target()));
    }
    pin::judge(facts, name, target, report);
}

fn drift(facts: &Facts, registered: &str, current: &str) -> Fault {
    let hostname = facts.hostname.as_deref().unwrap_or(current);
    let mut fault = Fault::new(DRIFT)
        .field("registered_name", registered)
        .field("current_name", current)
        .field(
            "drift_kind",
            cause::kind(facts.layout.kubelet.hostname_for(registered), &hostname.to_lowercase()),
        )
        .field("likely_cause", cause::likely(facts, hostname))
        .evidence("kernel hostname", hostname);
    if let Ok(pinned) = &facts.pinned {
        fault = fault.evidence(STATIC_FILE, pinned.as_deref().unwrap_or("holds no name"));
    }
    if let Some((certificate, name)) = facts.credentials.certificate().zip(facts.certified_name()) {
        fault = fault.evidence(certificate.path.display(), format!("issued to system:node:{name}"));
    }
    if facts.certified_name() != Some(registered) {
        let is_configured = facts.settings.node.name.as_deref() == Some(registered);
        fault = fault.evidence(if is_configured { "node.name" } else { "earlier name" }, registered);
    }
    fault
}

/// The usual advice is to run the repair, which is no help where it would refuse.
pub fn with_target(mut fault: Fault, target: Rename, if_refused: Variant) -> Fault {
    fault = fault.field("hostname", &target.name);
    if let Some(refusal) = &target.refusal {
        fault = fault.field("refusal", refusal).variant(if_refused);
    }
    fault.target(target)
}

/// What is merely absent was not copied or mounted, which is unknown and no fault.
pub fn unreadable<T>(path: &str, read: &std::io::Result<T>) -> Option<Fault> {
    let error = read.as_ref().err().filter(|error| !is_absent(error))?;
    Some(Fault::unreadable(Path::new(path), error, &[Condition::IDENTITY]))
}
