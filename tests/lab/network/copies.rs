//! The firewall that a sosreport has saved gets the verdict of the live one.

use nodehound::model::{Problem, Report};

use crate::harness::Node;

pub const DROPS: &str = "FirewallDropsPodTraffic";

/// Gives what `check --root` says on a fresh copy of the node's firewall, if that is not what `live` holds.
pub fn disagreement(node: &Node, backend: &str, live: &[Problem]) -> Option<String> {
    let json = node.sh(&format!("/opt/node-lab/network/sosreport {backend}"));
    let copy: Report = serde_json::from_str(&json).unwrap();
    // A copy does not tell which backend iptables has.
    let drop = |problems: &[Problem]| {
        let problem = problems.iter().find(|problem| problem.reason == DROPS)?;
        Some(problem.summary.replace("-legacy", "").replace("-nft", ""))
    };
    let rows: Vec<_> =
        copy.checked.iter().filter(|row| ["Pod network", "Firewall"].contains(&&*row.name)).collect();
    (drop(live) != drop(&copy.problems))
        .then(|| format!("its copy gave {:?} and {rows:?}", drop(&copy.problems)))
}
