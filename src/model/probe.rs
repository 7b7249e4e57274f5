//! What a probe found by looking at state rather than at text.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Condition, Evidence, Fields, Mark, Severity, Target, Variant};

/// How long a fault must last before the daemon reports it. A look at the end of that time has to
/// find it again. `check` never waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    #[default]
    None,
    /// A file that may be half written: `holds.malformed`.
    Malformed,
    /// Something that is absent during any upgrade: `holds.absent`, and `holds.boot`.
    Absent,
    /// The `hold` of the fault's reason in the rule files, whose `count` then counts looks.
    Reason,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fault {
    pub reason: String,
    /// The reason's subject is taken from these.
    pub fields: Fields,
    /// The reason's own severity applies unless this is set.
    pub severity: Option<Severity>,
    /// Wordings from the rule files. A later one overrides what an earlier one gives.
    pub variants: Vec<Variant>,
    /// Whether the wording of a line of the same reason overrides these. A probe may prove that a
    /// program fails, while only the program's log says how.
    pub defers_to_log: bool,
    pub evidence: Vec<Evidence>,
    pub wait: Wait,
    pub target: Option<Target>,
    /// For `SourceUnreadable`: the conditions that cannot be judged.
    pub blinds: Vec<Condition>,
}

impl Fault {
    pub const UNREADABLE: &str = "SourceUnreadable";

    pub fn new(reason: &str) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }

    pub fn unreadable(source: &Path, error: impl ToString, blinds: &[Condition]) -> Self {
        Self { blinds: blinds.to_vec(), ..Self::new(Self::UNREADABLE) }
            .field("source", source.display())
            .field("error", error)
    }

    pub fn field(mut self, name: &str, value: impl ToString) -> Self {
        self.fields.insert(name.into(), value.to_string());
        self
    }

    pub fn evidence(mut self, source: impl ToString, text: impl ToString) -> Self {
        self.evidence.push(Evidence { source: source.to_string(), text: text.to_string() });
        self
    }

    pub fn severity(self, severity: Severity) -> Self {
        Self { severity: Some(severity), ..self }
    }

    pub fn variant(mut self, variant: Variant) -> Self {
        self.variants.push(variant);
        self
    }

    pub fn deferring_to_log(self) -> Self {
        Self { defers_to_log: true, ..self }
    }

    pub fn wait(self, wait: Wait) -> Self {
        Self { wait, ..self }
    }

    pub fn target(self, facts: impl std::any::Any + std::fmt::Debug + Send + Sync + PartialEq) -> Self {
        Self { target: Some(Target::new(facts)), ..self }
    }

    /// The facts for a repair, if they are of this type.
    pub fn facts<T: std::any::Any>(&self) -> Option<&T> {
        self.target.as_ref()?.get()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// A fact, such as the runtime's version.
    Found,
    Pass,
    Fail,
    /// Not checked; the detail says why.
    Unknown,
}

impl Outcome {
    /// The word that people are shown.
    pub fn label(self) -> &'static str {
        match self {
            Self::Found => "found",
            Self::Pass => "ok",
            Self::Fail => "FAILED",
            Self::Unknown => "unknown",
        }
    }
}

/// One row of what `check` looked at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub outcome: Outcome,
    pub detail: String,
}

impl Check {
    pub fn new(name: &str, outcome: Outcome, detail: impl ToString) -> Self {
        Self { name: name.into(), outcome, detail: detail.to_string() }
    }
}

/// A reason, for one of its subjects or for all of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope {
    pub reason: String,
    pub subject: Option<String>,
}

impl Scope {
    pub fn one(reason: &str, subject: impl ToString) -> Self {
        Self { reason: reason.into(), subject: Some(subject.to_string()) }
    }

    pub fn covers(&self, reason: &str, subject: &str) -> bool {
        self.reason == reason && self.subject.as_ref().is_none_or(|own| own == subject)
    }
}

impl From<&str> for Scope {
    fn from(reason: &str) -> Self {
        Self { reason: reason.into(), subject: None }
    }
}

/// Which Node this machine is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeIdentity {
    /// The name to report under: the registered one, or else the one that the kubelet would take.
    pub name: Option<String>,
    /// The other name whose Node matters while the hostname has drifted.
    pub drifted_name: Option<String>,
    /// False only if the node provably has never joined a cluster.
    pub joined: bool,
}

/// One look of one probe. Its earlier faults end unless they are here again or `unknown`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProbeReport {
    pub faults: Vec<Fault>,
    /// What the state rules out. This also ends what older lines of the logs have shown.
    pub passed: Vec<Scope>,
    /// What could not be judged this time.
    pub unknown: Vec<Scope>,
    pub checked: Vec<Check>,
    /// Whether what the probe looks at has just changed. A pass then ends every older line, and
    /// otherwise only those that have stopped coming.
    pub changed: bool,
    /// A part of the node, and when it last changed. Older lines about it say nothing of the present.
    pub outdated: Option<(Condition, Timestamp)>,
    /// What has happened on the node since the last look.
    pub marks: Vec<Mark>,
    pub identity: Option<NodeIdentity>,
}
