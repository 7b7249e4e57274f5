//! Nodes that are not Ready.

use jiff::Timestamp;

use super::{Audit, counted, some_of};
use crate::kube::node::Node;
use crate::model::Fault;
use crate::model::variant::{node_not_ready, node_unreachable};

pub const NOT_READY: &str = "NodeNotReady";
pub const UNREACHABLE: &str = "NodeUnreachable";

/// The fault of a Node that is not Ready, and since when it has not been.
pub fn fault_of(node: &Node) -> Option<(Fault, Option<Timestamp>)> {
    let source = format!("node/{}", node.metadata.name);
    let Some(ready) = node.condition("Ready") else {
        let fault = Fault::new(UNREACHABLE).evidence(source, "no kubelet has ever reported");
        return Some((fault, node.metadata.creation_timestamp));
    };
    let fault = match ready.status.as_str() {
        "True" => return None,
        "False" => Fault::new(NOT_READY).field("message", &ready.message),
        _ => Fault::new(UNREACHABLE),
    };
    let said = format!("Ready={}, {}: {}", ready.status, ready.reason, ready.message);
    Some((fault.evidence(source, said), ready.last_transition_time))
}

/// `abandoned` are the Nodes with no machine behind them, which are reported as duplicates.
pub(super) fn inspect(nodes: &[Node], abandoned: &[String], audit: &mut Audit) {
    let present = || nodes.iter().filter(|node| !abandoned.contains(&node.metadata.name));
    let failing: Vec<_> =
        present().filter_map(|node| Some((&node.metadata.name, fault_of(node)?.0))).collect();
    let wordings = [(NOT_READY, node_not_ready::IN_CLUSTER), (UNREACHABLE, node_unreachable::IN_CLUSTER)];
    let findings = wordings.into_iter().filter_map(|(reason, wording)| {
        let alike = || failing.iter().filter(move |(_, fault)| fault.reason == reason);
        let names: Vec<_> = alike().map(|(name, _)| (*name).clone()).collect();
        let evidence = alike().flat_map(|(_, fault)| fault.evidence.clone()).collect();
        let fault = Fault { evidence, ..Fault::new(reason) }.variant(wording).field("node", names.first()?);
        Some((fault.field("node_count", counted(names.len(), "node")).field("nodes", some_of(&names)), None))
    });
    let total = present().count();
    audit.conclude(
        "Ready",
        format!("{} of {}", total - failing.len(), counted(total, "node")),
        findings.collect(),
    );
}
