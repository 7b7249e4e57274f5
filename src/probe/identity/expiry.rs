//! Is the kubelet's certificate still good, and has rotation kept up?

use jiff::{SignedDuration, Timestamp};

use super::credential::{Certificate, Credential, Credentials};
use crate::config::Distribution;
use crate::model::{Check, Condition, Fault, Outcome, ProbeReport, Severity, Wait};

const EXPIRED: &str = "KubeletCertExpired";
const EXPIRING: &str = "KubeletCertExpiring";
const ROW: &str = "kubelet certificate";
/// k3s and RKE2 issue for a year, but date every certificate from the day that their CA was made.
const SUPERVISED_LIFE: SignedDuration = SignedDuration::from_hours(24 * 365);

const SUPERSEDED_ADVICE: &str = "\
The running kubelet uses its rotated certificate, but at start-up it checks the one in its kubeconfig. \
Point client-certificate and client-key in {path} at {rotated}, and remove the embedded data.";

pub fn judge(
    credentials: &Credentials,
    distribution: Distribution,
    now: Timestamp,
    report: &mut ProbeReport,
) {
    let reasons = [EXPIRED, EXPIRING].map(crate::model::Scope::from);
    let certificate = match &credentials.current {
        Credential::Certificate(certificate) => certificate,
        Credential::Other => {
            return report.checked.push(Check::new(ROW, Outcome::Found, "none; the kubelet uses a token"));
        }
        Credential::Absent => return,
        Credential::Unseen => return report.unknown.extend(reasons),
        Credential::Unreadable(path, error) => {
            // A join or a rotation writes these files one after the other.
            let fault = Fault::unreadable(path, error, &[Condition::IDENTITY]);
            report.faults.push(fault.wait(Wait::Malformed));
            report.checked.push(Check::new(ROW, Outcome::Unknown, format!("{}: {error}", path.display())));
            return report.unknown.extend(reasons);
        }
    };
    let mut life = certificate.not_after.duration_since(certificate.not_before);
    if matches!(distribution, Distribution::K3s | Distribution::Rke2) {
        life = life.min(SUPERVISED_LIFE);
    }
    let left = certificate.not_after.duration_since(now);
    let superseded = credentials.superseded.as_ref().filter(|superseded| superseded.not_after < now);
    let found = if left.is_negative() {
        Some(fault(EXPIRED, certificate))
    } else if let Some(superseded) = superseded {
        let found = fault(EXPIRED, superseded).field("rotated", certificate.path.display());
        let summary = "The certificate in {path} expired {not_after}, so the kubelet cannot start again";
        Some(found.severity(Severity::Warning).summary(summary).advice(SUPERSEDED_ADVICE))
    } else {
        report.passed.push(EXPIRED.into());
        // The kubelet rotates between 70% and 90% of a certificate's life.
        (left < life / 10).then(|| fault(EXPIRING, certificate))
    };
    let outcome = match found {
        Some(_) => Outcome::Fail,
        None if now < certificate.not_before => Outcome::Unknown,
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

fn fault(reason: &str, certificate: &Certificate) -> Fault {
    Fault::new(reason)
        .field("path", certificate.path.display())
        .field("not_after", format!("{:.0}", certificate.not_after))
        .evidence(certificate.path.display(), dates(certificate))
}
