//! What a log line was found to mean.

use jiff::Timestamp;

use super::{Evidence, Fields, Hold, PodRef, Severity, Trust, Variant};

#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    Failure(Failure),
    /// Proof that these reasons are over.
    Recovery(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub reason: String,
    pub severity: Severity,
    pub hold: Hold,
    /// Whether one such line is a verdict by itself.
    pub alone: bool,
    /// The wording that the rule has chosen, if it is not the reason's own.
    pub variant: Option<String>,
    /// The rule's priority. A problem takes its words from the most precise rule that has matched.
    pub priority: i32,
}

impl Meaning {
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failure(failure) => Some(failure),
            Self::Recovery(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Signal {
    pub meaning: Meaning,
    pub fields: Fields,
    pub time: Option<Timestamp>,
    pub trust: Trust,
    pub pod: Option<PodRef>,
    /// The line itself, then any file that it carried. Not yet cleaned, since few are kept.
    pub evidence: Vec<Evidence>,
}

/// The field that marks what a monitor of node-problem-detector's has found, with that monitor's source.
pub const IMPORTED_FIELD: &str = "npd_source";
/// The field with the reason that one of our rules gave to the same line.
pub const SAME_AS_FIELD: &str = "npd_same_as";
/// The wording of a built-in reason for what an imported rule of the same name has seen.
pub const IMPORTED_VARIANT: Variant = Variant("imported");
