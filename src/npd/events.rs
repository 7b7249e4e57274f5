//! The monitors' Events, counted and combined as client-go's recorder does it. They are stored.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::MAX_MESSAGE_BYTES;
use crate::text::{clean_block, sha256};

const MAX_EVENTS: usize = 200;
/// The API server drops an Event after this long.
const LIFETIME: SignedDuration = SignedDuration::from_hours(1);
/// Once a reason has had this many messages in a short time, further ones share one Event.
const MAX_SIMILAR: usize = 9;
const SIMILAR_WITHIN: SignedDuration = SignedDuration::from_mins(10);
const COMBINED: &str = "(combined from similar events): ";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// It is the same when a line is read again after a crash, so the server gets no second Event.
    pub id: String,
    pub source: String,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u64,
    /// The count that the server has.
    pub delivered: u64,
    /// A digest of the message as it was found. A combined Event has none.
    digest: Option<String>,
    recorded: Timestamp,
}

/// Something that has happened `count` times, from `first` to `last`.
pub struct Occurrence<'a> {
    pub source: &'a str,
    pub is_warning: bool,
    pub reason: &'a str,
    pub message: &'a str,
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u64,
    /// Whether another of its rule follows at once, so that redacting it for a combined Event is needless.
    pub is_superseded: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Events(Vec<Event>);

impl Events {
    pub fn record(&mut self, new: &Occurrence<'_>, now: Timestamp) {
        let age = |event: &Event| now.duration_since(event.recorded).abs();
        let is_kin = |event: &Event| {
            (&*event.reason, &*event.source, event.is_warning) == (new.reason, new.source, new.is_warning)
        };
        let recent = || self.0.iter().filter(|event| is_kin(event) && age(event) < SIMILAR_WITHIN);
        let position = |digest: &Option<String>| {
            self.0.iter().position(|event| event.digest == *digest && is_kin(event))
        };
        let is_crowded =
            recent().enumerate().any(|(n, event)| n + 1 >= MAX_SIMILAR || event.digest.is_none());
        let digest = Some(sha256(new.message.as_bytes()));
        let digest = if is_crowded && position(&digest).is_none() { None } else { digest };
        let message = || {
            format!(
                "{}{}",
                if digest.is_none() { COMBINED } else { "" },
                clean_block(new.message, MAX_MESSAGE_BYTES)
            )
        };
        if let Some(event) = position(&digest).map(|index| &mut self.0[index]) {
            (event.count, event.last, event.recorded) =
                (event.count.saturating_add(new.count), new.last, now);
            if digest.is_none() && !new.is_superseded {
                event.message = message();
            }
            return;
        }
        self.0.retain(|event| age(event) < LIFETIME || event.delivered < event.count);
        if self.0.len() >= MAX_EVENTS {
            let least_needed = self
                .0
                .iter()
                .enumerate()
                .min_by_key(|(_, event)| (event.delivered < event.count, event.recorded));
            self.0.remove(least_needed.map_or(0, |(index, _)| index));
        }
        let identity = serde_json::json!([new.source, new.reason, digest, new.first]);
        self.0.push(Event {
            id: format!("{:.16}", sha256(identity.to_string().as_bytes())),
            source: new.source.into(),
            is_warning: new.is_warning,
            reason: new.reason.into(),
            message: message(),
            first: new.first,
            last: new.last,
            count: new.count,
            delivered: 0,
            digest,
            recorded: now,
        });
    }

    pub fn undelivered(&self) -> impl Iterator<Item = &Event> {
        self.0.iter().filter(|event| event.delivered < event.count)
    }

    pub fn mark_delivered(&mut self, id: &str, count: u64) {
        self.0.iter_mut().filter(|event| event.id == id).for_each(|event| event.delivered = count);
    }
}
