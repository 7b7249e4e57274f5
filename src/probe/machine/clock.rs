//! The node's clock, against the API server's and against the cluster's CA certificate.
//!
//! The daemon reads the server's time off the answers that it gets anyway. A clock that is far off
//! prevents those, because TLS fails, and then the last reading and the CA are what is left.

use std::time::Duration;

use base64::Engine;
use jiff::{SignedDuration, Timestamp};
use x509_parser::pem::Pem;

use super::{is_running_node, outcome, pace};
use crate::host::machine::since_kernel_start;
use crate::kube::kubeconfig;
use crate::model::variant::clock_skewed;
use crate::model::{Check, Fault, Outcome, ProbeReport, ServerClock, Severity, Wait};
use crate::probe::{Look, Next, Probe, ProbeKind};

const SKEWED: &str = "ClockSkewed";
const ROW: &str = "clock";
const CERTIFICATE_COMPLAINTS: &[&str] = &["ApiServerCertInvalid", "KubeletCertExpired"];
const TOLERANCE: SignedDuration = SignedDuration::from_secs(30);
/// Kubernetes dates a new certificate back by this much, so a node that is further behind refuses it.
const BACKDATING: SignedDuration = SignedDuration::from_mins(5);
/// A node that is this far ahead takes every new service account token for expired.
const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_hours(1);
/// The daemon hears from the server about every five minutes.
const READING_LIFETIME: SignedDuration = SignedDuration::from_mins(7);

pub const KIND: ProbeKind = ProbeKind {
    name: "clock",
    reasons: &[SKEWED],
    follows: CERTIFICATE_COMPLAINTS,
    needs_fresh_snapshot: false,
    new: |_| Box::new(Clock),
};

struct Clock;

impl Probe for Clock {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        if !is_running_node(look.node, ROW, report) {
            return Next::default();
        }
        let server = look.known.api.as_ref().and_then(|view| view.clock);
        let (now, uptime) = (look.node.now(), since_kernel_start());
        let has_complaints =
            CERTIFICATE_COMPLAINTS.iter().any(|reason| look.known.logged.contains_key(*reason));
        let skew = server.and_then(|server| skew(server, now, uptime, has_complaints));
        let is_fresh = server.is_some_and(|server| uptime - server.uptime <= READING_LIFETIME);

        let mut row = |outcome, detail: &str| report.checked.push(Check::new(ROW, outcome, detail));
        if let Some(skew) = skew {
            let fault = skewed(skew, has_complaints);
            row(
                outcome(true),
                &format!("{} {} the API server's", fault.fields["skew"], fault.fields["direction"]),
            );
            report.faults.push(fault.evidence("date", format!("{now:.0} here")));
        } else if is_fresh && !has_complaints {
            row(Outcome::Pass, "within 30 s of the API server's");
        } else if let Some(made) = ca_start(look).filter(|made| made.duration_since(now) > TOLERANCE) {
            row(Outcome::Fail, "earlier than the cluster's CA certificate");
            let fault = Fault::new(SKEWED).variant(clock_skewed::BEFORE_CA).wait(Wait::Reason);
            report.faults.push(
                fault.field("not_before", format!("{made:.0}")).evidence("date", format!("{now:.0} here")),
            );
        } else if is_fresh {
            row(Outcome::Pass, "within 30 s of the API server's");
        } else {
            row(Outcome::Unknown, "the API server has not told its time");
        }
        let mut next = pace(report, false);
        // A skewed clock stays until someone sets it, and reading the CA again and again is not free.
        next.after = next.after.max(Duration::from_secs(10));
        next
    }
}

/// How far the clock is ahead, if that is beyond the tolerance.
///
/// The server's time is carried forward on the uptime, so setting the clock right shows at once. A
/// step away from it needs a second witness, because a virtual machine's uptime may stand still
/// while it is paused, and the step is then a correction.
fn skew(
    server: ServerClock,
    now: Timestamp,
    uptime: SignedDuration,
    has_complaints: bool,
) -> Option<SignedDuration> {
    let skew = now.duration_since(server.time) - (uptime - server.uptime);
    let was_skewed = server.local.duration_since(server.time).abs() > TOLERANCE;
    (skew.abs() > TOLERANCE && (was_skewed || has_complaints)).then_some(skew)
}

fn skewed(skew: SignedDuration, has_complaints: bool) -> Fault {
    // The amount is rounded, so that the summary does not change with every reading.
    let step = if skew.abs() < BACKDATING { 10 } else { 60 };
    let rounded = SignedDuration::from_secs((skew.abs().as_secs() + step / 2) / step * step);
    let fault = Fault::new(SKEWED)
        .field("skew", format!("{rounded:#}"))
        .field("direction", if skew.is_negative() { "behind" } else { "ahead of" })
        .wait(Wait::Reason);
    let harmful_from = if skew.is_negative() || has_complaints { BACKDATING } else { TOKEN_LIFETIME };
    if skew.abs() > harmful_from { fault } else { fault.severity(Severity::Warning) }
}

/// When the oldest CA certificate that the kubelet trusts became valid.
fn ca_start(look: &Look<'_>) -> Option<Timestamp> {
    let (root, path) = (&look.node.root, look.node.layout.kubelet.kubeconfig.as_ref()?);
    let (cluster, _) = kubeconfig::current(&kubeconfig::parse(&root.read_text(path).ok()?).ok()?).ok()?;
    let bundle = match cluster.certificate_authority_data {
        Some(data) => base64::engine::general_purpose::STANDARD.decode(data.trim()).ok()?,
        None => root.read_text(path.parent()?.join(cluster.certificate_authority?)).ok()?.into(),
    };
    let start =
        |pem: Pem| Timestamp::from_second(pem.parse_x509().ok()?.validity().not_before.timestamp()).ok();
    Pem::iter_from_buffer(&bundle).map_while(Result::ok).filter_map(start).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The clock was `then` seconds ahead at the reading, and is `now` seconds ahead 100 s later.
    fn found(then: i64, now: i64, has_complaints: bool) -> Option<(String, Severity)> {
        let at = |second: i64| Timestamp::from_second(1_000_000_000 + second).unwrap();
        let server = ServerClock { time: at(0), local: at(then), uptime: SignedDuration::from_secs(500) };
        let fault = skewed(
            skew(server, at(100 + now), SignedDuration::from_secs(600), has_complaints)?,
            has_complaints,
        );
        let said = format!("{} {}", fault.fields["skew"], fault.fields["direction"]);
        Some((said, fault.severity.unwrap_or(Severity::Critical)))
    }

    #[test]
    fn a_skew_is_critical_once_it_breaks_certificates_or_tokens() {
        assert_eq!(found(20, 20, true), None);
        assert_eq!(found(-91, -91, true), Some(("1m 30s behind".into(), Severity::Warning)));
        assert_eq!(found(-601, -601, false), Some(("10m behind".into(), Severity::Critical)));
        assert_eq!(found(599, 599, false), Some(("10m ahead of".into(), Severity::Warning)));
        assert_eq!(found(7200, 7200, false), Some(("2h ahead of".into(), Severity::Critical)));
    }

    #[test]
    fn a_step_closes_it_at_once_and_opens_it_only_with_a_second_witness() {
        assert_eq!(found(7200, 0, true), None);
        assert_eq!(found(0, 7200, false), None, "a virtual machine that was paused");
        assert_eq!(found(0, 7200, true), Some(("2h ahead of".into(), Severity::Critical)));
    }
}
