//! Nodes that are one machine under two names.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::{Audit, Remedy, counted, some_of};
use crate::kube::Api;
use crate::kube::node::Node;
use crate::model::{Check, Fault, Outcome, variant};

const NAME: &str = "duplicate nodes";
/// A kubelet renews its Lease every 10 s, and its status at least every 5 minutes.
const LEASE_SILENCE: SignedDuration = SignedDuration::from_mins(1);
const STATUS_SILENCE: SignedDuration = SignedDuration::from_mins(6);

#[derive(Clone, Debug, PartialEq)]
pub struct Duplicate {
    pub live: String,
    pub stale: Vec<String>,
}

type Renewals = BTreeMap<String, Timestamp>;

struct Member<'a> {
    node: &'a Node,
    renewed: Option<Timestamp>,
}

impl Member<'_> {
    fn name(&self) -> String {
        self.node.metadata.name.clone()
    }

    fn heard(&self) -> Option<Timestamp> {
        self.node.condition("Ready").and_then(|ready| ready.last_heartbeat_time).max(self.renewed)
    }

    /// The node controller sets `Unknown` once a kubelet has stopped calling.
    fn given_up(&self) -> bool {
        self.node.condition("Ready").is_none_or(|ready| ready.status == "Unknown")
    }

    /// Measured against its twin, since this machine's clock need not agree with theirs.
    fn is_silent_beside(&self, live: &Self) -> bool {
        let limit = if self.renewed.is_some() { LEASE_SILENCE } else { STATUS_SILENCE };
        self.given_up()
            || live.heard().zip(self.heard()).is_none_or(|(live, own)| live.duration_since(own) > limit)
    }

    fn describe(&self) -> String {
        let ready = self.node.condition("Ready").map_or("Unknown", |ready| &ready.status);
        let heard = self.heard().map_or("never".into(), |time| format!("{time:.0}"));
        let address = self.node.status.addresses.iter().find(|address| address.r#type == "InternalIP");
        let address = address.map_or(String::new(), |address| format!(", address {}", address.address));
        format!("Ready={ready}, last heard from {heard}{address}")
    }
}

/// Gives the names of the stale Nodes.
pub(super) fn inspect(api: &Api, nodes: &[Node], audit: &mut Audit) -> Vec<String> {
    let mut machines = BTreeMap::<String, Vec<&Node>>::new();
    for node in nodes {
        if let Some(machine) = node.system_uuid().or_else(|| node.machine_id()) {
            machines.entry(machine).or_default().push(node);
        }
    }
    machines.retain(|_, nodes| nodes.len() > 1);
    let renewals = if machines.is_empty() { Renewals::new() } else { renewals(api) };

    let (mut findings, mut stale) = (Vec::new(), Vec::new());
    for (machine, nodes) in machines {
        if let Some((fault, duplicate)) = judge(&machine, &nodes, &renewals) {
            stale.extend(duplicate.stale.clone());
            findings.push((fault, Some(Remedy::Duplicate(duplicate))));
        } else {
            let names: Vec<_> = nodes.iter().map(|node| node.metadata.name.clone()).collect();
            let detail = format!("{} share the ID {machine}, but are separate machines", some_of(&names));
            audit.checked.push(Check::new(NAME, Outcome::Found, detail));
        }
    }
    audit.conclude(NAME, format!("{} among {}", stale.len(), counted(nodes.len(), "node")), findings);
    stale
}

/// Without Leases, the Nodes' own heartbeats decide.
fn renewals(api: &Api) -> Renewals {
    #[derive(Deserialize)]
    struct Lease {
        metadata: crate::kube::node::Metadata,
        spec: Spec,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        renew_time: Option<Timestamp>,
    }
    let mut renewals = Renewals::new();
    _ = api.list("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", |lease: Lease| {
        renewals.extend(lease.spec.renew_time.map(|time| (lease.metadata.name, time)));
    });
    renewals
}

fn judge(machine: &str, nodes: &[&Node], renewals: &Renewals) -> Option<(Fault, Duplicate)> {
    let mut members: Vec<_> = nodes
        .iter()
        .map(|node| Member { node, renewed: renewals.get(&node.metadata.name).copied() })
        .collect();
    members.sort_by_key(|member| {
        Reverse((!member.given_up(), member.heard(), member.node.metadata.creation_timestamp))
    });
    let (live, others) = members.split_first()?;

    // Cloned machines and cheap boards share a UUID, and so do nodes in containers on one host.
    let only_one_runs = others.iter().all(|other| other.is_silent_beside(live));
    let is_twin = |other: &&Member<'_>| {
        let same = |id: fn(&Node) -> Option<String>| id(live.node).zip(id(other.node)).map(|(a, b)| a == b);
        match (same(Node::machine_id), same(Node::boot_id)) {
            (Some(false), Some(true)) => false,
            (Some(true), Some(true) | None) => true,
            _ => only_one_runs,
        }
    };
    let stale: Vec<_> = others.iter().filter(is_twin).collect();
    let mut fault = Fault::new("DuplicateNode")
        .field("machine", machine)
        .field("live_node", live.name())
        .field("stale_node", stale.first()?.name())
        .variant(if live.given_up() {
            variant::duplicate_node::NEITHER_LIVE
        } else {
            variant::duplicate_node::ONE_LIVE
        });
    for member in [live].iter().chain(&stale) {
        fault = fault.evidence(format!("node/{}", member.name()), member.describe());
    }
    Some((fault, Duplicate { live: live.name(), stale: stale.iter().map(|member| member.name()).collect() }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn node(name: &str, machine_id: &str, boot_id: &str, ready: &str, minute: u32) -> Node {
        serde_json::from_value(json!({"metadata": {"name": name}, "status": {
            "nodeInfo": {"systemUUID": "U", "machineID": machine_id, "bootID": boot_id},
            "conditions": [{"type": "Ready", "status": ready, "lastHeartbeatTime": format!("2026-01-01T00:{minute:02}:00Z")}],
        }}))
        .unwrap()
    }

    fn verdict(nodes: &[Node], renewals: &Renewals) -> Option<String> {
        let (_, duplicate) = judge("u", &nodes.iter().collect::<Vec<_>>(), renewals)?;
        Some(format!("{} over {}", duplicate.live, duplicate.stale.join(" ")))
    }

    #[test]
    fn a_renamed_machine_is_a_duplicate() {
        for (case, old) in [
            ("in the same boot", node("old", "m", "1", "True", 29)),
            ("after a reboot", node("old", "m", "0", "Unknown", 29)),
            ("after a reboot, with no node controller", node("old", "m", "0", "True", 1)),
            ("after a reinstall", node("old", "other", "0", "Unknown", 1)),
        ] {
            let nodes = [old, node("new", "m", "1", "True", 30)];
            assert_eq!(verdict(&nodes, &Renewals::new()).as_deref(), Some("new over old"), "{case}");
        }
    }

    #[test]
    fn machines_that_only_share_ids_are_not() {
        let first = || node("a", "m", "1", "True", 30);
        for (case, nodes) in [
            ("clones", vec![first(), node("b", "m", "2", "True", 27)]),
            ("containers, one stopped", vec![first(), node("b", "n", "1", "Unknown", 1)]),
            (
                "boards, one off",
                vec![first(), node("b", "n", "2", "True", 29), node("c", "o", "3", "Unknown", 1)],
            ),
        ] {
            assert_eq!(verdict(&nodes, &Renewals::new()), None, "{case}");
        }
    }

    #[test]
    fn a_lease_outweighs_an_older_status() {
        let nodes = [node("a", "m", "1", "True", 28), node("b", "m", "1", "True", 30)];
        let renewals = Renewals::from([("a".into(), "2026-01-01T00:31:00Z".parse().unwrap())]);
        assert_eq!(verdict(&nodes, &renewals).as_deref(), Some("a over b"));
    }
}
