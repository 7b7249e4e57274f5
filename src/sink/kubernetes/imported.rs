//! The Events and the conditions of node-problem-detector's monitors.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use serde_json::json;

use super::event::name_prefix;
use super::reporter::{Job, Turn};
use super::{Feedback, Wanted};
use crate::kube::node::whole_seconds;
use crate::kube::{Error, Optional, Patch, segment};
use crate::model::{Condition, ConditionState, ConditionStatus};
use crate::npd::{ConditionRecord, Event, Status};

/// A count that keeps rising is written this often, so that it leaves requests for other Events.
const RECOUNT: Duration = Duration::from_secs(5);

/// Of two conditions of one type, the imported one is written unless ours has more to say.
pub fn merge(ours: &[ConditionState], imported: &[ConditionRecord]) -> Vec<ConditionState> {
    let mut all = ours.to_vec();
    for held in imported {
        let status = match held.status {
            Status::True => ConditionStatus::True,
            Status::False => ConditionStatus::False,
            Status::Unknown => ConditionStatus::Unknown,
        };
        let state = ConditionState {
            condition: Condition::new(&held.r#type),
            status,
            reason: held.reason.clone(),
            message: held.message.clone(),
        };
        match all.iter_mut().find(|own| own.condition == state.condition) {
            Some(own) if own.status == ConditionStatus::False || status == ConditionStatus::True => {
                *own = state
            }
            Some(_) => {}
            None => all.push(state),
        }
    }
    all
}

#[derive(Default)]
pub struct ImportedEvents {
    /// The count that each Event was last written with, and when.
    sent: BTreeMap<String, (u64, Instant)>,
}

impl ImportedEvents {
    fn next<'a>(&self, wanted: &'a Wanted, now: Instant) -> Option<(Instant, &'a Event)> {
        let due = |event: &'a Event| match self.sent.get(&event.id) {
            Some((count, at)) => (*count < event.count).then_some((now.max(*at + RECOUNT), event)),
            None => Some((now, event)),
        };
        wanted.imported_events.iter().filter_map(due).min_by_key(|(time, event)| (*time, event.delivered > 0))
    }
}

impl Job for ImportedEvents {
    fn due(&mut self, wanted: &Wanted, now: Instant) -> Option<Instant> {
        self.sent.retain(|id, (_, at)| {
            now < *at + RECOUNT || wanted.imported_events.iter().any(|event| event.id == *id)
        });
        self.next(wanted, now).map(|(time, _)| time)
    }

    fn work(&mut self, turn: &Turn<'_>) -> Result<(), Error> {
        let Some((_, event)) = self.next(turn.wanted, turn.now) else { return Ok(()) };
        match publish(turn, event) {
            Err(error) if matches!(error.code(), Some(400 | 413 | 422)) => {
                log::warn!("the API server will not take the Event for {}: {error}", event.reason);
            }
            published => published?,
        }
        self.sent.insert(event.id.clone(), (event.count, turn.now));
        (turn.feedback)(Feedback::Recorded(event.id.clone(), event.count));
        Ok(())
    }
}

/// The count is written whole, so a write is safe to repeat.
fn publish(turn: &Turn<'_>, event: &Event) -> Result<(), Error> {
    let (node, given) = (turn.node, turn.wanted.npd.event_namespace.as_str());
    let namespace = if given.is_empty() { "default" } else { given };
    let collection = format!("/api/v1/namespaces/{}/events", segment(namespace));
    let name = format!(
        "{}.{:.16}",
        name_prefix(node),
        crate::text::sha256(format!("{node}/{}", event.id).as_bytes())
    );
    let (count, last) = (i32::try_from(event.count).unwrap_or(i32::MAX), whole_seconds(event.last));
    let update = || {
        let patch = json!({"count": count, "lastTimestamp": last, "message": event.message});
        turn.api.patch::<IgnoredAny>(&format!("{collection}/{name}"), Patch::Strategic, &patch).optional()
    };
    if event.delivered > 0 && update()?.is_some() {
        return Ok(());
    }
    let object = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": namespace},
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node, "uid": node, "namespace": given},
        "source": {"component": event.source, "host": node},
        "reportingComponent": event.source,
        "reportingInstance": node,
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.message,
        "firstTimestamp": whole_seconds(event.first),
        "lastTimestamp": last,
        "count": count,
    });
    match turn.api.create::<IgnoredAny>(&collection, &object) {
        Err(error) if error.code() == Some(409) => update().map(drop),
        created => created.map(drop),
    }
}
