//! What one look at the node has turned up so far.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::model::{Check, Condition, Fault, Outcome, Severity};

pub const MISSING: &str = "CniConfigMissing";
pub const INVALID: &str = "CniConfigInvalid";
pub const SHADOWED: &str = "CniConfigShadowed";
pub const NOT_LOADED: &str = "CniConfigNotLoaded";
pub const VERSION_MISSING: &str = "CniVersionMissing";
pub const VERSION_UNSUPPORTED: &str = "CniVersionUnsupported";
pub const PLUGIN_MISSING: &str = "CniPluginMissing";
pub const EXEC_FAILED: &str = "CniPluginExecFailed";
pub const SELINUX_DENIED: &str = "CniPluginSelinuxDenied";
pub const AGENT_UNREACHABLE: &str = "CniAgentUnreachable";
pub const SUBNET_ENV_MISSING: &str = "FlannelSubnetEnvMissing";
pub const UNAUTHORIZED: &str = "CniUnauthorized";
pub const BRIDGE_CONFLICT: &str = "CniBridgeAddressConflict";
pub const INTERFACE_CONFLICT: &str = "CniInterfaceConflict";
pub const ADDRESS_DENIED: &str = "CniAddressDenied";
pub const MODULE_MISSING: &str = "KernelModuleMissing";
pub const IPTABLES_FAILED: &str = "IptablesFailed";
pub const EXHAUSTED: &str = "IpamExhausted";
pub const NEARLY_FULL: &str = "IpamNearlyFull";

/// The reasons that are logged only when the runtime calls a plugin.
pub const OF_A_CALL: [&str; 7] = [
    PLUGIN_MISSING,
    EXEC_FAILED,
    VERSION_MISSING,
    VERSION_UNSUPPORTED,
    BRIDGE_CONFLICT,
    INTERFACE_CONFLICT,
    EXHAUSTED,
];

const MAX_FAULTS: usize = 32;
const MAX_ROWS: usize = 64;

/// The reasons that cannot be judged without a config that parses.
pub fn of_a_network() -> impl Iterator<Item = &'static str> {
    super::KIND.reasons.iter().copied().filter(|reason| ![MISSING, INVALID].contains(reason))
}

pub fn unreadable(path: &Path, error: impl ToString) -> Fault {
    Fault::unreadable(path, error, &[Condition::CNI])
}

pub fn is_blind(fault: &Fault) -> bool {
    fault.reason == Fault::UNREADABLE
}

/// Every fault of this probe stops new pods unless it says otherwise.
pub fn is_fatal(fault: &Fault) -> bool {
    !is_blind(fault) && fault.severity.is_none_or(|severity| severity == Severity::Critical)
}

#[derive(Default)]
pub struct Findings {
    pub faults: Vec<Fault>,
    /// A fault or an unknown of the same reason overrules a pass.
    pub passed: BTreeSet<&'static str>,
    pub unknown: BTreeSet<&'static str>,
    pub checked: Vec<Check>,
    pub directories: BTreeSet<PathBuf>,
}

impl Findings {
    /// Faults that share a subject are merged by the diagnosis, which knows each reason's subject.
    pub fn fault(&mut self, fault: Fault) {
        if self.faults.contains(&fault) {
            return;
        }
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(fault);
        } else if let Some(warning) =
            self.faults.iter_mut().rfind(|known| is_fatal(&fault) && !is_fatal(known))
        {
            *warning = fault;
        }
    }

    pub fn row(&mut self, name: &str, outcome: Outcome, detail: impl ToString) {
        let row = Check::new(name, outcome, detail);
        if self.checked.len() < MAX_ROWS && !self.checked.contains(&row) {
            self.checked.push(row);
        }
    }

    pub fn cannot_judge(&mut self, reasons: &[&'static str], name: &str, why: impl ToString) {
        self.unknown.extend(reasons);
        self.row(name, Outcome::Unknown, why);
    }

    pub fn watch_beside(&mut self, path: &Path) {
        self.directories.extend(path.parent().map(Path::to_owned));
    }

    pub fn absorb(&mut self, other: Self) {
        other.faults.into_iter().for_each(|fault| self.fault(fault));
        other.checked.into_iter().for_each(|row| self.row(&row.name, row.outcome, row.detail));
        self.passed.extend(other.passed);
        self.unknown.extend(other.unknown);
        self.directories.extend(other.directories);
    }
}
