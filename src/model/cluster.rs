//! What goes to the API server, and what it tells the node.

use jiff::{SignedDuration, Timestamp};

use super::Condition;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConditionState {
    pub condition: Condition,
    pub status: ConditionStatus,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    Present,
    Absent,
    /// Not asked, or forbidden.
    #[default]
    Unknown,
}

/// The Node's `Ready` condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Readiness {
    pub status: String,
    pub reason: String,
    pub message: String,
}

/// The API server's clock and this node's, read at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerClock {
    /// The `Date` header of an answer.
    pub time: Timestamp,
    pub local: Timestamp,
    /// How long this node's kernel had run.
    pub uptime: SignedDuration,
}

/// This node as the API server last showed it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApiView {
    pub time: Timestamp,
    pub clock: Option<ServerClock>,
    /// The registered name that was asked for.
    pub name: String,
    pub node: Presence,
    pub machine_id: Option<String>,
    pub system_uuid: Option<String>,
    /// When a kubelet last reported as this Node, if the control plane has since marked it `Unknown`.
    pub silent_since: Option<Timestamp>,
    /// Whether the Node carries the annotation that pauses repairs, if it could be read.
    pub paused: Option<bool>,
    pub ready: Option<Readiness>,
    /// During drift: the name that the kubelet would take now, and whether such a Node exists.
    pub twin_name: Option<String>,
    pub twin: Presence,
    pub twin_system_uuid: Option<String>,
    pub twin_machine_id: Option<String>,
}
