//! The Nodes, Pods and Events of a whole bundle.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::state::{Place, Reader, Statement};
use crate::classify::Catalogue;
use crate::model::PodRef;
use crate::source::bundle::{Event, Node, NodeCondition, Object, Pod};
use crate::source::saved::Summary;

/// Logs that go on for longer than this after the newest object were not collected with it.
const COLLECTING: SignedDuration = SignedDuration::from_hours(1);

/// An Event's first time, its node, its pod and its text.
type EventKey<'a> = (Option<Timestamp>, Option<&'a str>, Option<&'a str>, &'a str);

/// The newest copy of each object in a bundle.
#[derive(Default)]
pub struct Objects<'a> {
    nodes: BTreeMap<&'a str, (Place<'a>, &'a Node)>,
    pods: BTreeMap<(&'a str, &'a str), (Place<'a>, &'a Pod)>,
    events: BTreeMap<EventKey<'a>, (Place<'a>, &'a Event)>,
    /// The newest time in any of them.
    pub newest: Option<Timestamp>,
}

impl<'a> Objects<'a> {
    pub fn of(logs: impl IntoIterator<Item = &'a Summary>) -> Self {
        let placed =
            |log: &'a Summary| log.objects.iter().map(|(line, object)| ((log.name.as_str(), *line), object));
        let mut all: Vec<_> = logs.into_iter().flat_map(placed).collect();
        all.sort_by_key(|(_, object)| object.newest());
        let mut objects =
            Self { newest: all.last().and_then(|(_, object)| object.newest()), ..Self::default() };
        for (place, object) in all {
            match object {
                Object::Node(node) => _ = objects.nodes.insert(&node.name, (place, node)),
                Object::Pod(pod) => _ = objects.pods.insert(key(&pod.pod), (place, pod)),
                Object::Event(event) => {
                    let pod = event.pod.as_ref().map(|pod| pod.name.as_str());
                    objects
                        .events
                        .insert((event.first, event.node.as_deref(), pod, &event.text), (place, event));
                }
            }
        }
        objects
    }

    pub fn node_names(&self) -> impl Iterator<Item = &'a str> {
        self.nodes.keys().copied()
    }

    pub fn pod(&self, pod: &'a PodRef) -> Option<&'a Pod> {
        self.pods.get(&key(pod)).map(|(_, pod)| *pod)
    }

    /// When they were saved, in a bundle whose logs end at `end`.
    pub fn saved(&self, end: Option<Timestamp>) -> Option<Timestamp> {
        let newest = self.newest?;
        let is_gone = |(_, node): &(_, &Node)| ready(node).is_some_and(|ready| ready.status == "Unknown");
        // Where no kubelet reports, nothing in the objects shows how recent they are.
        let is_together =
            |end: &Timestamp| end.duration_since(newest) <= COLLECTING || self.nodes.values().all(is_gone);
        Some(end.filter(is_together).map_or(newest, |end| end.max(newest)))
    }

    pub fn statements(&self, catalogue: &Arc<Catalogue>, saved: Option<Timestamp>) -> Vec<Statement<'a>> {
        let mut reader = Reader { catalogue, saved, statements: Vec::new() };
        self.nodes.values().for_each(|(place, node)| reader.node(*place, node));
        // A Pod's status is as old as the last report of its kubelet.
        let is_reported = |pod: &Pod| {
            let node = pod.node.as_deref().and_then(|name| self.nodes.get(name));
            node.and_then(|(_, node)| ready(node)).is_none_or(|ready| ready.status != "Unknown")
        };
        self.pods
            .values()
            .filter(|(_, pod)| is_reported(pod))
            .for_each(|(place, pod)| reader.pod(*place, pod));
        for (place, event) in self.events.values() {
            reader.event(*place, event, event.pod.as_ref().and_then(|pod| self.pod(pod)));
        }
        // The controller that reports a failure to assign a range tries again, and the Node shows the outcome.
        let has_range = |name: &str| self.nodes.get(name).is_some_and(|(_, node)| node.has_pod_cidr);
        let is_overtaken = |said: &Statement<'_>| {
            let reason = said.signal.meaning.failure().map(|failure| failure.reason.as_str());
            reason == Some("PodCidrNotAssigned")
                && said.signal.pod.is_none()
                && said.node.is_some_and(has_range)
        };
        reader.statements.retain(|said| !is_overtaken(said));
        reader.statements
    }
}

fn key(pod: &PodRef) -> (&str, &str) {
    (&pod.namespace, &pod.name)
}

pub fn ready(node: &Node) -> Option<&NodeCondition> {
    node.conditions.iter().find(|condition| condition.kind == "Ready")
}
