//! What the nodehound on each node reports, grouped by reason.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Audit, counted, some_of};
use crate::kube::node::{Node, NodeCondition};
use crate::model::{Check, Condition, Fault, Outcome, Severity, variant};

pub const NAME: &str = "node conditions";
/// About three missed heartbeats.
pub const STALE_AFTER: SignedDuration = SignedDuration::from_mins(15);

struct Sighting<'a> {
    node: &'a str,
    condition: &'a NodeCondition,
    stale: bool,
}

fn is_stale(condition: &NodeCondition, now: Timestamp) -> bool {
    condition.last_heartbeat_time.is_none_or(|heartbeat| now.duration_since(heartbeat) > STALE_AFTER)
}

fn heartbeat(condition: &NodeCondition) -> String {
    condition.last_heartbeat_time.map_or("never".into(), |time| time.to_string())
}

/// The reason of the problem behind a condition that is not `False`.
pub fn reason_in(condition: &NodeCondition) -> &str {
    match condition.reason.as_str() {
        _ if condition.status != "True" => Fault::UNREADABLE,
        // Anyone who may write a Node chooses this text.
        reason if !reason.is_empty() && reason.bytes().all(|byte| byte.is_ascii_alphanumeric()) => reason,
        _ => &condition.r#type,
    }
}

/// `abandoned` are the Nodes that are known to have no machine behind them.
pub(super) fn inspect(
    nodes: &[Node],
    types: &[Condition],
    abandoned: &[String],
    now: Timestamp,
    audit: &mut Audit,
) {
    let mut reasons = BTreeMap::<&str, Vec<Sighting<'_>>>::new();
    let (mut silent, mut without) = (Vec::new(), Vec::new());
    for node in nodes {
        let name = &node.metadata.name;
        for condition in node.own_conditions(types).filter(|condition| condition.status != "False") {
            let sightings = reasons.entry(reason_in(condition)).or_default();
            if sightings.last().is_none_or(|last| last.node != name) {
                sightings.push(Sighting { node: name, condition, stale: is_stale(condition, now) });
            }
        }
        match node.own_conditions(types).max_by_key(|condition| condition.last_heartbeat_time) {
            _ if abandoned.contains(name) => {}
            Some(condition) if is_stale(condition, now) => {
                silent.push(Sighting { node: name, condition, stale: true })
            }
            Some(_) => {}
            None => without.push(name.clone()),
        }
    }

    let reporting = nodes.iter().filter(|node| node.own_conditions(types).next().is_some()).count();
    if reporting > 0 {
        let faults = reasons.iter().map(|(reason, sightings)| reported(reason, sightings));
        let findings =
            faults.chain((!silent.is_empty()).then(|| unheard(&silent))).map(|fault| (fault, None));
        let detail = format!(
            "{} from {}, {} with a stale heartbeat",
            counted(reasons.len(), "reason"),
            counted(reporting, "node"),
            silent.len()
        );
        audit.conclude(NAME, detail, findings.collect());
    }
    if !without.is_empty() {
        let detail = format!("not checked: nodehound has not reported from {}", some_of(&without));
        audit.checked.push(Check::new(NAME, Outcome::Unknown, detail));
    }
}

fn on_nodes(reason: &str, sightings: &[Sighting<'_>]) -> Fault {
    let marked = |sighting: &Sighting<'_>| {
        format!("{}{}", sighting.node, if sighting.stale { " (stale)" } else { "" })
    };
    let names: Vec<_> = sightings.iter().map(marked).collect();
    Fault::new(reason)
        .field("node_count", counted(names.len(), "node"))
        .field("nodes", some_of(&names))
        .field("node", sightings.first().map_or("", |first| first.node))
}

fn reported(reason: &str, sightings: &[Sighting<'_>]) -> Fault {
    let certain = sightings.iter().any(|sighting| !sighting.stale && sighting.condition.status == "True");
    let fault = on_nodes(reason, sightings)
        .field("reason", reason)
        .severity(if certain { Severity::Critical } else { Severity::Warning })
        .variant(variant::any_reason::REPORTED_BY_NODES);
    sightings.iter().fold(fault, |fault, Sighting { node, condition, stale }| {
        let mark =
            if *stale { format!(" (stale: last heartbeat {})", heartbeat(condition)) } else { String::new() };
        fault.evidence(format!("node/{node}"), format!("{}{mark}", condition.message))
    })
}

fn unheard(sightings: &[Sighting<'_>]) -> Fault {
    let fault = on_nodes(Fault::UNREADABLE, sightings)
        .field("source", NAME)
        .severity(Severity::Warning)
        .variant(variant::source_unreadable::HEARTBEAT_STALE);
    sightings.iter().fold(fault, |fault, Sighting { node, condition, .. }| {
        fault.evidence(format!("node/{node}"), format!("last heartbeat {}", heartbeat(condition)))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn node(name: &str, status: &str, reason: &str, minute: u32) -> Node {
        let heartbeat = format!("2026-01-01T00:{minute:02}:00Z");
        let condition =
            json!({"type": "CniProblem", "status": status, "reason": reason, "lastHeartbeatTime": heartbeat});
        serde_json::from_value(json!({"metadata": {"name": name}, "status": {"conditions": [condition]}}))
            .unwrap()
    }

    #[test]
    fn nodes_are_grouped_by_reason_and_stale_ones_are_marked() {
        let nodes = [
            node("a", "True", "CniPluginMissing", 29),
            node("b", "True", "CniPluginMissing", 1),
            node("c", "False", "NoProblem", 29),
            node("d", "False", "NoProblem", 1),
            node("e", "True", "forged\nreason", 29),
            node("twin", "False", "NoProblem", 1),
        ];
        let mut audit = Audit::default();
        inspect(
            &nodes,
            &Condition::BUILT_IN,
            &["twin".into()],
            "2026-01-01T00:30:00Z".parse().unwrap(),
            &mut audit,
        );
        let groups: Vec<_> = audit
            .findings
            .iter()
            .map(|(fault, _)| format!("{}: {}", fault.reason, fault.fields["nodes"]))
            .collect();
        assert_eq!(
            groups,
            ["CniPluginMissing: a, b (stale)", "CniProblem: e", "SourceUnreadable: b (stale), d (stale)"]
        );
    }
}
