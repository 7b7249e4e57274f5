//! What the checks have found, and which findings of the other probes bear on the next start.

use super::Question;
use crate::model::variant::node_would_not_rejoin;
use crate::model::{Check, Fault, Outcome, ProbeReport, Severity};
use crate::probe::{ProbeKind, cni};
use crate::text::redact;

pub const NOT_STARTED: &str = "UnitNotStartedAtBoot";
pub const UNIT: &str = "UnitWouldFail";
pub const KUBELET: &str = "KubeletWouldNotStart";
pub const RUNTIME: &str = "RuntimeWouldNotStart";
pub const PODS: &str = "PodsWouldNotStart";
pub const REJOIN: &str = "NodeWouldNotRejoin";
pub const MOUNT: &str = "BootWouldStall";
pub const LOST: &str = "KernelSettingLostAtBoot";
pub const MANAGED: &str = "NetworkManagerWouldInterfere";
pub const REASONS: &[&str] = &[NOT_STARTED, UNIT, KUBELET, RUNTIME, PODS, REJOIN, MOUNT, LOST, MANAGED];

/// The CNI probe's other faults are about state, which a reboot discards.
const ON_DISK: [&str; 7] = [
    "CniConfigMissing",
    "CniConfigInvalid",
    SHADOWED,
    "CniVersionMissing",
    "CniVersionUnsupported",
    "CniPluginMissing",
    "CniPluginExecFailed",
];
const SHADOWED: &str = "CniConfigShadowed";

/// Why a check did not pass.
#[derive(Debug)]
pub enum Stop {
    Fails(Box<Fault>),
    Unknown(String),
}

/// A check that passes says what it saw.
pub type Verdict = Result<String, Stop>;

/// Marks a fault that another of the daemon's probes reports too, so that only the command shows it.
#[derive(Debug, PartialEq)]
pub struct Repeated;

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fails(Box::new(fault))
    }
}

pub fn unknown<T>(cause: impl ToString) -> Result<T, Stop> {
    Err(Stop::Unknown(cause.to_string()))
}

/// `flaw` may hold a program's own words, and those may quote a secret.
pub fn fault(reason: &str, flaw: impl AsRef<str>) -> Fault {
    Fault::new(reason).field("flaw", redact(flaw.as_ref()))
}

#[derive(Default)]
pub struct Findings {
    pub(super) faults: Vec<Fault>,
    pub(super) checked: Vec<Check>,
    /// Whether systemd would run the kubelet's command, without which its flags are not known.
    pub(super) kubelet_loads: bool,
    pub(super) kubelet_starts: bool,
    pub(super) runtime_starts: bool,
}

impl Findings {
    pub(super) fn row(&mut self, name: &str, outcome: Outcome, detail: impl ToString) {
        self.checked.push(Check::new(name, outcome, detail));
    }

    /// Records a check, and says whether the start would get past it as far as is known.
    pub(super) fn add(&mut self, name: &str, verdict: Verdict) -> bool {
        match verdict {
            Ok(detail) => self.row(name, Outcome::Pass, detail),
            Err(Stop::Unknown(cause)) => self.row(name, Outcome::Unknown, cause),
            Err(Stop::Fails(fault)) => {
                let is_note = fault.severity == Some(Severity::Info);
                let outcome = if is_note { Outcome::Found } else { Outcome::Fail };
                self.row(name, outcome, fault.fields.get("flaw").map_or("", String::as_str));
                self.faults.push(*fault);
                return is_note;
            }
        }
        true
    }

    pub(super) fn has(&self, reason: &str) -> bool {
        self.faults.iter().any(|fault| fault.reason == reason)
    }

    /// Takes from the identity or the CNI probe what a reboot would not cure and no earlier finding explains.
    pub fn adopt(&mut self, kind: &ProbeKind, mut report: ProbeReport, question: &Question<'_>) {
        let is_cni = kind.name == cni::KIND.name;
        let is_installed = question.next.layout.kubelet.installed;
        if is_installed && !(if is_cni { self.runtime_starts } else { self.kubelet_loads }) {
            return;
        }
        let is_sound = self.kubelet_starts && !self.has(REJOIN);
        report.faults.retain(|fault| match fault.reason.as_str() {
            Fault::UNREADABLE => self.faults.is_empty(),
            SHADOWED => true,
            reason if is_cni => ON_DISK.contains(&reason) && fault.severity == Some(Severity::Critical),
            // The first is of no consequence yet, and a restart is the cure for the second.
            "KubeletCertExpiring" | "NodeNameMismatch" => false,
            reason => is_sound || reason.starts_with("Hostname"),
        });
        // The identity probe lets an override differ from the certificate, since some clusters do. A new one is suspect.
        let (next, present) = (&question.next.layout.kubelet, &question.present.layout.kubelet);
        let is_renamed =
            present.pid.is_some() && next.fixed_name.is_some() && next.fixed_name != present.running_name;
        let mismatch =
            report.checked.iter().find(|row| row.name == "node name" && row.outcome == Outcome::Fail);
        if let Some(row) = mismatch
            .filter(|_| is_renamed && is_sound && report.faults.is_empty() && next.args != present.args)
        {
            let flaw = format!("its name would be {}", row.detail);
            report.faults.push(fault(REJOIN, flaw).variant(node_would_not_rejoin::RENAMED));
        }
        // Discovery's rows would call the programs stopped, since the next start has no processes.
        report.checked.retain(|row| !question.next.layout.found.contains(row));
        for row in
            report.checked.iter_mut().filter(|row| row.outcome == Outcome::Fail && report.faults.is_empty())
        {
            row.outcome = Outcome::Found;
        }
        self.faults.extend(report.faults);
        self.checked.extend(report.checked);
    }

    /// What the daemon gives as a warning is critical to someone who is about to reboot.
    pub fn for_command(mut self) -> (Vec<Fault>, Vec<Check>) {
        for fault in &mut self.faults {
            if REASONS.contains(&fault.reason.as_str()) {
                fault.severity.get_or_insert(Severity::Critical);
            } else if fault.reason.starts_with("Kubelet") {
                fault.severity = Some(Severity::Critical);
            }
        }
        (self.faults, self.checked)
    }
}
