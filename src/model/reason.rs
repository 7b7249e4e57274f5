//! The kinds of problem, and how each opens and closes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Condition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Critical => "critical",
        })
    }
}

/// How often and how long a line must come before its problem opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub count: u64,
    pub span: Duration,
    /// A longer pause starts the count again.
    pub gap: Duration,
    pub after_boot: Duration,
    /// How many unrelated workloads the lines must name in their `pod` field.
    #[serde(default)]
    pub workloads: usize,
}

impl Hold {
    pub const NONE: Self = Self {
        count: 1,
        span: Duration::ZERO,
        gap: Duration::from_secs(90),
        after_boot: Duration::ZERO,
        workloads: 0,
    };
}

/// The name of one of a reason's further wordings. The constants are in [`super::variant`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant(pub &'static str);

/// Templates that stand in for a reason's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wording {
    pub summary: Option<String>,
    pub advice: Option<String>,
}

/// What a reboot does to a node that has a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reboot {
    Cures,
    /// The node would not come back, or its pods would not.
    Unsafe,
    Neither,
}

#[derive(Clone, Debug)]
pub struct Reason {
    pub name: String,
    pub severity: Severity,
    pub summary: String,
    pub advice: String,
    /// Further wordings by name, of which a rule or a probe may choose one.
    pub variants: BTreeMap<String, Wording>,
    pub condition: Option<Condition>,
    /// The field that tells two problems of this reason apart.
    pub subject: Option<String>,
    /// The reasons that this one causes directly.
    pub explains: Vec<String>,
    /// The reasons that this one causes, in any number of steps.
    pub downstream: BTreeSet<String>,
    pub hold: Hold,
    pub close_after: Duration,
    /// Whether one line shows a state that stays, so that it explains failures long after that line.
    pub lasting: bool,
    pub reboot: Option<Reboot>,
}

impl Reason {
    /// Stands in for a reason that is known only by name.
    pub fn unlisted(name: &str) -> Self {
        Self {
            name: crate::text::clean_line(name, 128),
            severity: Severity::Warning,
            summary: String::new(),
            advice: String::new(),
            variants: BTreeMap::new(),
            condition: None,
            subject: None,
            explains: Vec::new(),
            downstream: BTreeSet::new(),
            hold: Hold::NONE,
            close_after: Duration::ZERO,
            lasting: false,
            reboot: None,
        }
    }
}

pub type Reasons = BTreeMap<String, Reason>;
