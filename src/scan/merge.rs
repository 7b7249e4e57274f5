//! Joins the problems that many nodes have from one cause into one entry.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Problem, Report, State};
use crate::source::bundle::first_label;

const MAX_PODS: usize = 20;

/// Each entry has the words and the evidence of the node that showed it last, and lists all in `nodes`.
/// Open problems come first, the gravest and then the most widespread on top.
pub fn by_cause(mut report: Report) -> Report {
    let has_many_nodes =
        report.problems.iter().filter_map(|problem| problem.node.as_ref()).collect::<BTreeSet<_>>().len() > 1;
    let mut entries: Vec<Problem> = Vec::new();
    let mut by_cause = BTreeMap::<_, Vec<usize>>::new();
    for problem in report.problems {
        let alike = by_cause.entry((problem.state, problem.reason.clone(), cause(&problem))).or_default();
        match alike.iter().find(|at| can_join(&entries[**at], &problem)) {
            Some(at) => join(&mut entries[*at], problem),
            None => {
                alike.push(entries.len());
                entries.push(problem);
            }
        }
    }
    entries.iter_mut().for_each(|entry| entry.nodes.sort());
    entries.sort_by_key(|entry| match entry.state {
        State::Open if has_many_nodes => {
            (entry.state, Some(Reverse((entry.severity, entry.nodes.len()))), None)
        }
        State::Open => (entry.state, None, None),
        State::Resolved => (entry.state, None, entry.first_seen),
    });
    report.problems = entries;
    report
}

/// The summary without what differs from node to node: the names of the node and its pod, and numbers.
pub fn cause(problem: &Problem) -> String {
    let pod = problem.fields.get("pod").map(|pod| pod.rsplit('/').next().unwrap_or(pod));
    let names = pod.into_iter().chain(problem.node.iter().flat_map(|node| [node, first_label(node)]));
    let summary = names
        .filter(|name| name.len() > 1)
        .fold(problem.summary.clone(), |summary, name| summary.replace(name, ""));
    summary.split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect()
}

/// Problems that are over are one outage only if they overlapped.
fn can_join(entry: &Problem, other: &Problem) -> bool {
    let is_another_node = other.node.as_ref().is_some_and(|node| {
        entry.node.as_ref().is_some_and(|own| own != node) && !entry.nodes.contains(node)
    });
    is_another_node
        && (entry.state == State::Open
            || (entry.first_seen <= other.last_seen && other.first_seen <= entry.last_seen))
}

fn join(entry: &mut Problem, mut other: Problem) {
    let mut nodes = std::mem::take(&mut entry.nodes);
    if nodes.is_empty() {
        nodes.extend(entry.node.clone());
    }
    nodes.extend(other.node.clone());
    if (other.severity, other.last_seen) > (entry.severity, entry.last_seen) {
        std::mem::swap(entry, &mut other);
    }
    entry.nodes = nodes;
    entry.count = entry.count.saturating_add(other.count);
    entry.first_seen = entry.first_seen.into_iter().chain(other.first_seen).min();
    entry.last_seen = entry.last_seen.max(other.last_seen);
    entry.resolved_at = entry.resolved_at.max(other.resolved_at);
    entry.provisional &= other.provisional;
    other.pods.retain(|pod| !entry.pods.contains(pod));
    entry.pods.extend(other.pods.into_iter().take(MAX_PODS.saturating_sub(entry.pods.len())));
    other.explains.into_iter().for_each(|symptom| symptom.add_to(&mut entry.explains));
}
