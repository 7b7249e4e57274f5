//! The diagnosis that `collect` puts in its archive. `scan` reads it back, so its format is kept.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Report;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Collected {
    pub version: u32,
    pub time: Timestamp,
    /// What `check` found, and the episodes that the history has as resolved.
    pub report: Report,
}

impl Collected {
    pub const FILE: &str = "nodehound-diagnosis.json";
    pub const VERSION: u32 = 1;
    /// The directories beside that file, which hold what the diagnosis was made from.
    pub const PARTS: [&str; 4] = ["configs", "logs", "network", "reports"];
}
