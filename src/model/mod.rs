//! Plain data that every other module may import.

mod change;
mod cluster;
mod line;
mod probe;
mod problem;
mod reason;
mod signal;

pub use change::{Change, ChangeKind, FixReport, Repair};
pub use cluster::{ApiView, ConditionState, ConditionStatus, Presence};
pub use line::{Line, LineSink, MAX_LINE_BYTES, Origin, PodRef, Trust};
pub use probe::{Check, Fault, Outcome, ProbeReport, Target, Wait};
pub use problem::{Evidence, Explained, Fields, Problem, Report, SCHEMA, State};
pub use reason::{Condition, Hold, Reason, Reasons, Severity};
pub use signal::{Meaning, Signal};

pub use crate::text;
