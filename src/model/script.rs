//! A program of the user's that checks the node.

use std::path::PathBuf;
use std::time::Duration;

use super::{Condition, Scope};

#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    pub id: String,
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub interval: Duration,
    pub timeout: Duration,
    /// What it judges.
    pub scope: Scope,
    /// The user's condition that cannot be judged while it gives no answer.
    pub blinds: Option<Condition>,
}
