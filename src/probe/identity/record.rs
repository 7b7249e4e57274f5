//! What nodehound remembers of the node's name.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// It is stored, so its format is kept. It changes only when the node does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The name that this machine was seen to hold while it had a credential for it.
    pub name: Option<String>,
    /// Whether the kubelet last ran under a name that does not follow the hostname.
    pub independent: bool,
    /// Marks one installation of k3s or RKE2, whose certificates do not.
    pub installation: Option<i64>,
    /// The name in the credential that came with another machine's disk.
    pub inherited: Option<String>,
    /// Another name that a kubelet has run under since.
    pub stray: Option<Stray>,
    pub boot: Boot,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stray {
    pub name: String,
    pub since: Timestamp,
    /// Whether the API server has shown that no working Node came of it.
    #[serde(default)]
    pub never_joined: bool,
}

/// What has been seen during one boot. Times are on the clock of `host::process::clock`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Boot {
    pub id: Option<String>,
    /// The name that a kubelet would take, and a time from which that is known to have been so.
    pub name: Option<(String, Duration)>,
    /// A kubelet's start time, and the name that it took.
    pub kubelet: Option<(Duration, String)>,
    /// A kubelet's start time, and a wrong name that the host had at some time while it ran.
    pub drifted: Option<(Duration, String)>,
}
