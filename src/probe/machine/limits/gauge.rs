//! One count against its limit.

use crate::model::{Fault, Severity, Wait};

/// A failed attempt frees what it took, so up to this much is left between two attempts that fail.
const FAILING_HEADROOM: u64 = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Gauge {
    /// Who is limited, such as `containerd.service` or `the machine`.
    pub holder: String,
    /// The setting that limits it, such as `TasksMax`.
    pub setting: &'static str,
    /// The file that gives the limit.
    pub source: String,
    pub used: u64,
    pub limit: u64,
    /// With less than this left, the holder cannot start a pod.
    pub reserve: u64,
    /// Further values for the advice.
    pub fields: Vec<(&'static str, String)>,
}

impl Gauge {
    pub fn headroom(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    /// Whether a burst could have hit this limit although it is not reached now.
    pub fn is_tight(&self) -> bool {
        self.headroom() < FAILING_HEADROOM
    }

    /// `is_failing` says that the daemons are logging failures of this kind.
    pub fn severity(&self, is_failing: bool) -> Option<Severity> {
        if self.headroom() < self.reserve || (is_failing && self.is_tight()) {
            return Some(Severity::Critical);
        }
        (self.headroom() <= self.limit / 10).then_some(Severity::Warning)
    }

    pub fn describe(&self) -> String {
        format!("{} {} of {}", self.holder, self.used, self.limit)
    }

    pub fn fault(&self, reason: &str, severity: Severity) -> Fault {
        let fault = Fault::new(reason)
            .field("holder", &self.holder)
            .field("setting", self.setting)
            .field("used", self.used)
            .field("limit", self.limit)
            .field("raised", self.used.max(self.limit).saturating_mul(2).max(4096))
            .field("state", if severity == Severity::Critical { "have run out" } else { "are running out" })
            .evidence(&self.source, format!("{} in use, and the limit is {}", self.used, self.limit));
        let fault = self.fields.iter().fold(fault, |fault, (name, value)| fault.field(name, value));
        if severity == Severity::Critical { fault } else { fault.severity(severity).wait(Wait::Absent) }
    }
}

/// The gauges of one resource.
#[derive(Debug, Default)]
pub struct Gauges {
    pub read: Vec<Gauge>,
    /// What could not be read, and why.
    pub unread: Vec<String>,
}
