//! The little that nodehound reads of a Node, and the conditions that it writes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Api, Error, Optional, Patch, segment};
use crate::model::{Bulletin, Condition};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Metadata,
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub creation_timestamp: Option<Timestamp>,
    annotations: Annotations,
}

#[derive(Debug, Default, Deserialize)]
struct Annotations {
    #[serde(rename = "nodehound.io/pause-repairs")]
    pause_repairs: Option<String>,
    #[serde(rename = "nodehound.io/bulletin")]
    bulletin: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub conditions: Vec<NodeCondition>,
    pub addresses: Vec<Address>,
    node_info: NodeInfo,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Address {
    pub r#type: String,
    pub address: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct NodeInfo {
    #[serde(rename = "machineID")]
    machine_id: String,
    #[serde(rename = "systemUUID")]
    system_uuid: String,
    #[serde(rename = "bootID")]
    boot_id: String,
    #[serde(rename = "operatingSystem")]
    operating_system: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeCondition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_heartbeat_time: Option<Timestamp>,
    pub last_transition_time: Option<Timestamp>,
}

fn id(text: &str) -> Option<String> {
    Some(text.trim().to_ascii_lowercase()).filter(|id| !id.is_empty())
}

impl Node {
    pub fn condition(&self, name: &str) -> Option<&NodeCondition> {
        self.status.conditions.iter().find(|condition| condition.r#type == name)
    }

    /// The Node's conditions of the types that nodehound writes.
    pub fn own_conditions(&self, types: &[Condition]) -> impl Iterator<Item = &NodeCondition> {
        types.iter().filter_map(|condition| self.condition(condition.as_str()))
    }

    /// The kubelet's last heartbeat, if the control plane has given up waiting for the next.
    pub fn silent_since(&self) -> Option<Timestamp> {
        self.condition("Ready").filter(|ready| ready.status == "Unknown")?.last_heartbeat_time
    }

    pub fn repairs_paused(&self) -> bool {
        self.metadata.annotations.pause_repairs.as_ref().is_some_and(|value| value != "false")
    }

    pub fn bulletin(&self) -> Option<Result<Bulletin, String>> {
        self.metadata.annotations.bulletin.as_deref().map(Bulletin::parse)
    }

    pub fn runs_windows(&self) -> bool {
        self.status.node_info.operating_system == "windows"
    }

    pub fn machine_id(&self) -> Option<String> {
        id(&self.status.node_info.machine_id)
    }

    pub fn system_uuid(&self) -> Option<String> {
        id(&self.status.node_info.system_uuid)
    }

    pub fn boot_id(&self) -> Option<String> {
        id(&self.status.node_info.boot_id)
    }
}

pub fn get(api: &Api, name: &str) -> Result<Option<Node>, Error> {
    api.get(&format!("/api/v1/nodes/{}", segment(name))).optional()
}

pub fn list(api: &Api) -> Result<Vec<Node>, Error> {
    let mut nodes = Vec::new();
    api.list("/api/v1/nodes", |node| nodes.push(node))?;
    Ok(nodes)
}

/// Only a strategic merge leaves the other conditions, such as `Ready`, in place.
fn patch_conditions(
    api: &Api,
    name: &str,
    conditions: &Value,
    bulletin: Option<String>,
) -> Result<Option<Node>, Error> {
    let path = format!("/api/v1/nodes/{}/status", segment(name));
    // The status subresource takes annotations too, so the bulletin needs no further right or write.
    let patch = json!({"metadata": {"annotations": {Bulletin::ANNOTATION: bulletin}}, "status": {"conditions": conditions}});
    api.patch(&path, Patch::Strategic, &patch).optional()
}

pub fn set_conditions(
    api: &Api,
    name: &str,
    conditions: &[NodeCondition],
    bulletin: Option<&Bulletin>,
) -> Result<Option<Node>, Error> {
    patch_conditions(api, name, &json!(conditions), bulletin.map(Bulletin::encode))
}

/// The bulletin goes with them.
pub fn remove_conditions(api: &Api, name: &str, types: &[Condition]) -> Result<Option<Node>, Error> {
    let removals: Vec<_> =
        types.iter().map(|condition| json!({"type": condition, "$patch": "delete"})).collect();
    patch_conditions(api, name, &json!(removals), None)
}

/// The API keeps whole seconds.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
