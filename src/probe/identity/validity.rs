//! Can the kubelet use its credential: are its files whole, and is its certificate within its dates?

use std::path::Path;
use std::time::Duration;

use jiff::SignedDuration;

use super::certificate::Certificate;
use super::credential::{Credential, Defect, Part};
use super::facts::Facts;
use crate::model::variant::{kubelet_cert_expired, kubelet_cert_unusable, kubelet_kubeconfig_unusable};
use crate::model::{Check, Condition, Fault, Outcome, ProbeReport, Scope, Severity, Wait};

pub const EXPIRED: &str = "KubeletCertExpired";
pub const EXPIRING: &str = "KubeletCertExpiring";
pub const NOT_YET_VALID: &str = "KubeletCertNotYetValid";
pub const CERTIFICATE_UNUSABLE: &str = "KubeletCertUnusable";
pub const KUBECONFIG_UNUSABLE: &str = "KubeletKubeconfigUnusable";
const ROW: &str = "kubelet certificate";
/// k3s and RKE2 issue for a year, but date every certificate from the day that their CA was made.
const SUPERVISED_LIFE: SignedDuration = SignedDuration::from_hours(24 * 365);
/// A signer that does not backdate may be this far ahead of the node without doing harm.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_mins(1);
/// A kubelet that cannot use its credential exits well within this time of starting.
const START_UP: Duration = Duration::from_secs(30);

pub fn judge(facts: &Facts, report: &mut ProbeReport) {
    let dated = [EXPIRED, EXPIRING, NOT_YET_VALID].map(Scope::from);
    let mut row = |outcome, detail: &str| report.checked.push(Check::new(ROW, outcome, detail));
    match &facts.credentials.current {
        Credential::Certificate(certificate) => judge_dates(facts, certificate, report),
        Credential::Other => row(Outcome::Found, "none; the kubelet uses a token"),
        Credential::Absent => {}
        Credential::Renewable | Credential::Unseen => report.unknown.extend(dated),
        Credential::Unreadable(path, error) => {
            row(Outcome::Unknown, &format!("{}: {error}", path.display()));
            report.faults.push(Fault::unreadable(path, error, &[Condition::IDENTITY]).wait(Wait::Malformed));
            report.unknown.extend(
                dated.into_iter().chain([CERTIFICATE_UNUSABLE, KUBECONFIG_UNUSABLE].map(Scope::from)),
            );
        }
        Credential::Broken(defect) => {
            row(
                Outcome::Fail,
                &format!("{}: {}", defect.path.display(), defect.damage.as_deref().unwrap_or("absent")),
            );
            report.faults.push(unusable(facts, defect));
        }
    }
}

/// A fault about the file at `path`, with the fields that tell the kubeconfig and the certificate apart.
fn fault(facts: &Facts, reason: &str, path: &Path) -> Fault {
    let kubeconfig = facts.layout.kubelet.kubeconfig.as_deref();
    // A certificate that is embedded in the kubeconfig has no file of its own.
    let files =
        [("kubeconfig", kubeconfig), ("certificate", Some(path).filter(|path| Some(*path) != kubeconfig))];
    let mut fault = Fault::new(reason).field("path", path.display());
    fault.fields.extend(
        files.into_iter().filter_map(|(name, file)| Some((name.into(), file?.display().to_string()))),
    );
    fault
}

fn unusable(facts: &Facts, Defect { part, path, damage }: &Defect) -> Fault {
    let (reason, damaged) = match part {
        Part::Kubeconfig => (KUBECONFIG_UNUSABLE, kubelet_kubeconfig_unusable::DAMAGED),
        Part::Certificate => (CERTIFICATE_UNUSABLE, kubelet_cert_unusable::DAMAGED),
    };
    // A join, a rotation and a reset each change these files one after the other, so the fault is held.
    let mut fault = fault(facts, reason, path).wait(Wait::Reason);
    if let (Part::Certificate, Some(dir)) = (part, path.parent()) {
        fault = fault.field("certificate_dir", dir.display());
    }
    fault = match damage {
        Some(damage) => fault.field("error", damage).variant(damaged).evidence(path.display(), damage),
        None => fault.evidence(path.display(), "is absent, although this node has joined a cluster"),
    };
    // A kubelet that can bootstrap keeps running while it waits in vain for a certificate.
    let may_be_waiting = *part == Part::Certificate && facts.credentials.can_bootstrap;
    if facts.kubelet_age().is_some_and(|age| age > START_UP) && !may_be_waiting {
        fault = fault.field("effect", "at its next start").severity(Severity::Warning);
    }
    fault
}

fn judge_dates(facts: &Facts, certificate: &Certificate, report: &mut ProbeReport) {
    let about = |reason, certificate: &Certificate| {
        fault(facts, reason, &certificate.path)
            .field("not_after", format!("{:.0}", certificate.not_after))
            .evidence(certificate.path.display(), dates(certificate))
    };
    let mut life = certificate.not_after.duration_since(certificate.not_before);
    if facts.is_supervised() {
        life = life.min(SUPERVISED_LIFE);
    }
    let left = certificate.not_after.duration_since(facts.now);
    let is_early = certificate.not_before.duration_since(facts.now) > CLOCK_TOLERANCE;
    let superseded =
        facts.credentials.superseded.as_ref().filter(|superseded| superseded.not_after < facts.now);
    let found = if left.is_negative() {
        Some(about(EXPIRED, certificate))
    } else if let Some(superseded) = superseded {
        let rotated = certificate.path.display();
        let found = about(EXPIRED, superseded).field("rotated", &rotated).field("certificate", &rotated);
        Some(found.severity(Severity::Warning).variant(kubelet_cert_expired::SUPERSEDED))
    // The time at which a copy was made is only an estimate.
    } else if is_early && facts.root.is_live() {
        let found =
            about(NOT_YET_VALID, certificate).field("not_before", format!("{:.0}", certificate.not_before));
        Some(found.wait(Wait::Reason))
    } else {
        report.passed.push(EXPIRED.into());
        // The kubelet rotates between 70% and 90% of a certificate's life.
        (left < life / 10).then(|| about(EXPIRING, certificate))
    };
    let outcome = match found {
        Some(_) => Outcome::Fail,
        None if is_early => Outcome::Unknown,
        None => Outcome::Pass,
    };
    if found.is_none() {
        report.passed.push(EXPIRING.into());
    }
    report.checked.push(Check::new(
        ROW,
        outcome,
        format!("{}, {}", certificate.path.display(), dates(certificate)),
    ));
    report.faults.extend(found);
}

fn dates(certificate: &Certificate) -> String {
    format!("valid from {:.0} to {:.0}", certificate.not_before, certificate.not_after)
}
