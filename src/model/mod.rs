//! Plain data that every other module may import.

mod bulletin;
mod change;
mod cluster;
mod collected;
mod condition;
mod line;
mod mark;
mod probe;
mod problem;
mod reason;
mod script;
mod signal;
mod silence;
mod target;

pub use bulletin::{Bulletin, NextStart, Notice};
pub use change::{Change, ChangeKind, FixReport};
pub use cluster::{ApiView, ConditionState, ConditionStatus, Presence, Readiness, ServerClock};
pub use collected::Collected;
pub use condition::Condition;
pub use line::{JournalEntry, Line, LineSink, MAX_LINE_BYTES, Origin, PodRef, Trust};
pub use mark::{BeganAfter, Mark, MarkKind};
pub use probe::{Check, Fault, NodeIdentity, Outcome, ProbeReport, Scope, Wait};
pub use problem::{Evidence, Explained, Fields, Problem, Report, SCHEMA, State};
pub use reason::{Hold, Reason, Reasons, Reboot, Severity, Variant, Wording};
pub use script::Script;
pub use signal::{Failure, IMPORTED_FIELD, IMPORTED_VARIANT, Meaning, SAME_AS_FIELD, Signal};
pub use silence::Silence;
pub use target::Target;

/// A constant for each `[[variant]]` in `rules/`, so that a misspelt name does not compile.
pub mod variant {
    include!(concat!(env!("OUT_DIR"), "/variants.rs"));
}
