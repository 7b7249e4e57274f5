//! Reports on the name: has it drifted, and will it survive a reboot?

use std::path::Path;

use super::credential::Credential;
use super::facts::Facts;
use super::record::{Record, Stray};
use super::running::Running;
use super::standing::Standing;
use super::{Rename, cause, repair};
use crate::host::hostname::STATIC_FILE;
use crate::host::machine::KERNEL_HOSTNAME_FILE;
use crate::host::{Naming, is_absent};
use crate::model::{Check, Condition, Fault, Outcome, ProbeReport, Scope, Wait};

const DRIFT: &str = "HostnameDrift";
const UNPINNED: &str = "HostnameUnpinned";
const MISMATCH: &str = "NodeNameMismatch";
const NAME_ROW: &str = "node name";
const PIN_ROW: &str = "static hostname";

const TWINNED_SUMMARY: &str =
    "This machine was the Node {registered_name}, and has joined again as {current_name}";
const REFUSED_ADVICE: &str = "\
Kind of change: {drift_kind}. Likely cause: {likely_cause}.
nodehound will not put the old name back: {refusal}.
See which Nodes exist, and whose they are:
$ kubectl get node {registered_name} {current_name} -o custom-columns=NAME:.metadata.name,UUID:.status.nodeInfo.systemUUID
To keep the new name, have the machine join under it, then drain and delete the old Node if it was this machine's.
To keep the old one, drain and delete any Node of the new name, run this, and restart the kubelet:
$ hostnamectl set-hostname {hostname}";
const UNPINNED_ADVICE: &str = "\
At the next boot the hostname may change, and the kubelet would be refused under it.
nodehound will not pin it: {refusal}.
Settle that first, then give the machine a static hostname that matches its Node.";
const OVERRIDE_ADVICE: &str = "\
The kubelet's --hostname-override, or node-name for k3s and RKE2, was changed while it ran. At its next start it is \
refused, or joins as a second Node. Set it back to {registered_name}, unless you mean to rename the node.";

const STALE_ADVICE: &str = "\
The hostname is right again, but the kubelet read it while it was wrong.
$ systemctl restart {unit|kubelet}";

pub fn judge(
    facts: &Facts,
    standing: &Standing,
    running: &Running,
    record: &Record,
    report: &mut ProbeReport,
) {
    let mut row = |outcome, detail: &str| report.checked.push(Check::new(NAME_ROW, outcome, detail));
    match standing {
        Standing::NotJoined => {
            row(Outcome::Unknown, "this node has not joined a cluster: the kubelet has no credential")
        }
        Standing::Unknown => {
            let why = match facts.credentials.current {
                _ if !facts.layout.kubelet.installed => "there is no kubelet",
                Credential::Unreadable(..) => "the kubelet's credential cannot be read",
                Credential::Unseen if facts.layout.kubelet.kubeconfig.is_none() => {
                    "the kubelet has no kubeconfig"
                }
                Credential::Unseen => "the kubelet's credential is not under this root",
                _ => "the kubelet's credential names no node, and there is no record yet",
            };
            row(Outcome::Unknown, &format!("not known: {why}"));
            report.unknown.extend([DRIFT, UNPINNED].map(Scope::from));
        }
        Standing::Independent => independent(facts, running, report),
        Standing::Twinned { former, current } => {
            row(Outcome::Fail, &format!("joined as {former}, and again as {current}"));
            let fault = drift(facts, former, current, repair::twinned(facts, former, current));
            report.faults.push(fault.summary(TWINNED_SUMMARY));
        }
        Standing::Registered(name) => registered(facts, name, running, record, report),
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
                .advice(OVERRIDE_ADVICE)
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
            return report.faults.push(drift(facts, name, current, target()));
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
            report.faults.extend(unreadable(KERNEL_HOSTNAME_FILE, hostname));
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
        report.faults.push(fault.advice(STALE_ADVICE).wait(Wait::Malformed).target(target()));
    }
    pin(facts, name, target, report);
}

fn pin(facts: &Facts, name: &str, target: impl FnOnce() -> Rename, report: &mut ProbeReport) {
    let mut row = |outcome, detail: &str| report.checked.push(Check::new(PIN_ROW, outcome, detail));
    let fault = Fault::new(UNPINNED).field("registered_name", name).field("path", STATIC_FILE);
    let (detail, fault) = match &facts.pinned {
        Ok(Some(pinned)) if facts.name_at_boot().as_deref() == Some(name) => {
            row(Outcome::Pass, &format!("{pinned}, in {STATIC_FILE}"));
            return report.passed.push(UNPINNED.into());
        }
        Ok(Some(pinned)) => (
            format!("holds {pinned}"),
            fault.field("static_name", pinned).summary(
                "This node is {registered_name}, but {path} says {static_name}, so the next reboot renames it",
            ),
        ),
        // A copy that lacks the kernel's name as well has merely left both out.
        Ok(None) if facts.root.is_live() || facts.hostname.is_ok() => (
            "holds no name".into(),
            fault.summary("This node is {registered_name}, but has no static hostname, so a reboot may rename it"),
        ),
        Ok(None) | Err(_) => {
            row(Outcome::Unknown, &format!("{STATIC_FILE} cannot be read here"));
            report.faults.extend(unreadable(STATIC_FILE, &facts.pinned));
            return report.unknown.push(UNPINNED.into());
        }
    };
    row(Outcome::Fail, &format!("{STATIC_FILE} {detail}"));
    let fault = fault.evidence(STATIC_FILE, detail).wait(Wait::Malformed);
    report.faults.push(with_target(fault, target(), UNPINNED_ADVICE));
}

fn drift(facts: &Facts, registered: &str, current: &str, target: Rename) -> Fault {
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
    with_target(fault, target, REFUSED_ADVICE)
}

/// The usual advice is to run the repair, which is no help where it would refuse.
fn with_target(mut fault: Fault, target: Rename, advice_if_refused: &str) -> Fault {
    fault = fault.field("hostname", &target.name);
    if let Some(refusal) = &target.refusal {
        fault = fault.field("refusal", refusal).advice(advice_if_refused);
    }
    fault.target(target)
}

/// What is merely absent was not copied or mounted, which is unknown and no fault.
fn unreadable<T>(path: &str, read: &std::io::Result<T>) -> Option<Fault> {
    let error = read.as_ref().err().filter(|error| !is_absent(error))?;
    Some(Fault::unreadable(Path::new(path), error, &[Condition::IDENTITY]))
}
