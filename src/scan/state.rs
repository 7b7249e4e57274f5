//! Turns Nodes, Pods and Events into signals. What an object says lasts until the bundle was saved,
//! where a line of a log is true only of its own moment.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::objects::ready;
use crate::classify::{Catalogue, Classifier};
use crate::model::{
    Evidence, Failure, Fields, Line, LineSink, MAX_LINE_BYTES, Meaning, Origin, PodRef, Signal, Trust,
};
use crate::source::bundle::{Event, Node, NodeCondition, Pod};
use crate::text::clean_line;

/// The kubelet sends an Event that keeps repeating only every five minutes.
const EVENT_DELAY: SignedDuration = SignedDuration::from_mins(10);
/// The kubelet's conditions and node-problem-detector's that are `True` when something is wrong.
const BAD_WHEN_TRUE: [&str; 7] =
    ["Pressure", "Unavailable", "Problem", "Deadlock", "Readonly", "Frequent", "Corrupt"];

/// `count` signals of one meaning from `first` on, of which `signal` is the last.
pub struct Statement<'a> {
    pub node: Option<&'a str>,
    pub place: Place<'a>,
    pub signal: Signal,
    pub first: Option<Timestamp>,
    pub count: u64,
}

/// A file and a line in it.
pub type Place<'a> = (&'a str, u64);

pub struct Reader<'a, 'b> {
    pub catalogue: &'b Arc<Catalogue>,
    pub saved: Option<Timestamp>,
    pub statements: Vec<Statement<'a>>,
}

impl<'a> Reader<'a, '_> {
    /// What the rules make of `text`, had `program` logged it, on the node or else in `pod`.
    fn classify(
        &self,
        (name, number): Place<'_>,
        program: &str,
        pod: Option<&PodRef>,
        text: &str,
    ) -> Vec<Signal> {
        let trust = if pod.is_some() { Trust::Workload } else { Trust::Node };
        let (origin, mut signals) = (Origin { name: name.into(), trust, pod: pod.cloned() }, Vec::new());
        let mut classifier =
            Classifier::new(self.catalogue.clone(), |signal, _: &Line<'_>| signals.push(signal));
        let program = Some(program).filter(|program| !program.is_empty());
        let text = &text.as_bytes()[..text.len().min(MAX_LINE_BYTES)];
        classifier.line(Line { origin: &origin, text, time: None, host: None, program, number });
        classifier.flush();
        drop(classifier);
        signals
    }

    fn failure(&self, place: Place<'_>, program: &str, pod: Option<&PodRef>, text: &str) -> Option<Signal> {
        self.classify(place, program, pod, text).into_iter().find(|signal| signal.meaning.failure().is_some())
    }

    /// A failure for which there is no rule, but only a reason.
    fn plain_failure(&self, reason: &str, condition: &NodeCondition) -> Option<Signal> {
        let reason = self.catalogue.reasons.get(reason)?;
        let (severity, hold) = (reason.severity, reason.hold);
        let failure =
            Failure { reason: reason.name.clone(), severity, hold, alone: true, variant: None, priority: 0 };
        let fields = [("condition", &condition.kind), ("message", &condition.message)];
        let fields: Fields =
            fields.into_iter().map(|(name, value)| (name.into(), clean_line(value, 300))).collect();
        Some(Signal {
            meaning: Meaning::Failure(failure),
            fields,
            time: None,
            trust: Trust::Node,
            pod: None,
            evidence: Vec::new(),
        })
    }

    /// Adds a failure that has lasted from `since` until the objects were saved.
    fn lasting(
        &mut self,
        node: Option<&'a str>,
        place: Place<'a>,
        mut signal: Signal,
        since: Option<Timestamp>,
    ) {
        if let Meaning::Failure(failure) = &mut signal.meaning {
            // It is no single line that may have been a blip, so only its duration has to serve the hold.
            failure.hold.count = 1;
        }
        signal.time = self.saved;
        self.statements.push(Statement { node, place, signal, first: since.or(self.saved), count: 1 });
    }

    pub fn node(&mut self, place: Place<'a>, node: &'a Node) {
        let is_reporting = ready(node).is_none_or(|ready| ready.status != "Unknown");
        for condition @ NodeCondition { kind, status, reason, message, .. } in &node.conditions {
            let failure = match (kind.as_str(), status.as_str()) {
                ("Ready", "True") => {
                    let time = condition.heartbeat;
                    let signals = self.classify(
                        place,
                        "kubelet",
                        None,
                        &format!("Node {} status is now: NodeReady", node.name),
                    );
                    let at_heartbeat = |signal| Statement {
                        node: Some(&*node.name),
                        place,
                        signal: Signal { time, ..signal },
                        first: time,
                        count: 1,
                    };
                    self.statements.extend(signals.into_iter().filter(|_| time.is_some()).map(at_heartbeat));
                    None
                }
                ("Ready", "False") => self
                    .failure(place, "kubelet", None, message)
                    .or_else(|| self.plain_failure("NodeNotReady", condition)),
                ("Ready", _) => self.plain_failure("NodeUnreachable", condition),
                (_, "True") if is_reporting && BAD_WHEN_TRUE.iter().any(|word| kind.contains(word)) => {
                    self.plain_failure("NodeConditionFailing", condition)
                }
                _ => None,
            };
            if let Some(signal) = failure {
                let evidence = vec![quote(
                    place,
                    format!("Node {} has {kind}={status}, {reason}: {message}", node.name),
                )];
                self.lasting(Some(&node.name), place, Signal { evidence, ..signal }, condition.since);
            }
        }
    }

    pub fn pod(&mut self, place: Place<'a>, Pod { pod, node, failing, .. }: &'a Pod) {
        for container in failing {
            let (name, reason, message) = (&container.name, &container.reason, &container.message);
            let of_pod = format!("{}/{}", pod.namespace, pod.name);
            // The rules know a container's failure in the words that the kubelet logs it in.
            let error = format!("failed to \"StartContainer\" for {name:?} with {reason}: {message:?}");
            let logged = format!("\"Error syncing pod, skipping\" err={error:?} pod={of_pod:?}");
            if let Some(signal) = self.failure(place, "kubelet", None, &logged) {
                let restarts = container.restarts;
                let text = format!(
                    "Pod {of_pod} has container {name} in {reason}, after {restarts} restarts: {message}"
                );
                self.lasting(
                    node.as_deref(),
                    place,
                    Signal { evidence: vec![quote(place, text)], ..signal },
                    container.since,
                );
            }
            let last_words = container
                .last_words
                .lines()
                .rev()
                .find_map(|line| self.failure(place, name, Some(pod), line));
            if let Some(signal) = last_words {
                self.lasting(node.as_deref(), place, signal, container.since);
            }
        }
    }

    pub fn event(&mut self, place: Place<'a>, event: &'a Event, pod: Option<&'a Pod>) {
        // The pod has got over it.
        if event.last.is_some() && pod.is_some_and(|pod| pod.ready_since >= event.last) {
            return;
        }
        let node = event.node.as_deref().or_else(|| pod?.node.as_deref());
        let about = event
            .pod
            .as_ref()
            .map(|pod| format!(" pod=\"{}/{}\"", pod.namespace, pod.name))
            .unwrap_or_default();
        let is_recent =
            self.saved.zip(event.last).is_some_and(|(saved, last)| saved.duration_since(last) <= EVENT_DELAY);
        let is_stuck = is_recent && event.count > 1 && pod.is_some_and(|pod| pod.started.is_none());
        for mut signal in self.classify(place, &event.program, None, &format!("{}{about}", event.text)) {
            signal.time =
                if is_stuck && signal.meaning.failure().is_some() { self.saved } else { event.last };
            let span =
                event.last.zip(event.first).map(|(last, first)| last.duration_since(first).unsigned_abs());
            let pause = span.unwrap_or_default().div_f64(event.count.max(2) as f64 - 1.0);
            // Repeats that were further apart than a hold allows were no lasting failure.
            let is_run = signal.meaning.failure().is_some_and(|failure| pause <= failure.hold.gap);
            let (first, count) = if is_run {
                (event.first.min(event.last).or(event.last), event.count)
            } else {
                (event.last, 1)
            };
            self.statements.push(Statement { node, place, signal, first, count });
        }
    }
}

fn quote((file, line): Place<'_>, text: String) -> Evidence {
    Evidence { source: format!("{file}:{line}"), text }
}
