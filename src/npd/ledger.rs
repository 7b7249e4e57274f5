//! What the monitors have found in this boot, as node-problem-detector would tell it. It is stored
//! in the checkpoint, does no I/O and reads no clock.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::events::{Events, Occurrence};
use super::logs::Position;
use super::{Batch, Declared, Finding, MAX_MESSAGE_BYTES, Monitor, Monitors, Status, go};
use crate::text::clean_block;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    boot: String,
    /// By [`Monitor::key`].
    pub(super) monitors: BTreeMap<String, Record>,
    pub(super) counters: BTreeMap<String, u64>,
    /// The condition and the reason of each series of `problem_gauge`.
    pub(super) gauges: BTreeSet<(String, String)>,
    pub events: Events,
    /// This rises with what must be saved at once: a change of a condition, and the first place in a file,
    /// without which the file would be lost if it were rotated after a crash.
    #[serde(skip)]
    pub urgent_changes: u64,
    /// This rises with each finding, which may wait a little.
    #[serde(skip)]
    pub findings: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// The log that `position` is in.
    log: String,
    position: Option<Position>,
    pub conditions: Vec<ConditionRecord>,
    has_run: bool,
    /// The output of each temporary rule whose plugin failed when it last ran.
    #[serde(skip)]
    pub failing: BTreeMap<usize, (String, Option<String>)>,
    /// The rules that have had a finding since the daemon started.
    #[serde(skip)]
    pub heard: BTreeSet<usize>,
    #[serde(skip)]
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConditionRecord {
    pub r#type: String,
    pub status: Status,
    pub transition: Timestamp,
    pub reason: String,
    pub message: String,
    /// When it was last found to be so.
    pub(super) last: Timestamp,
    pub(super) same_as: Option<String>,
}

impl ConditionRecord {
    fn healthy(Declared { name, reason, message }: &Declared, time: Timestamp) -> Self {
        let (r#type, reason, message) = (name.clone(), reason.clone(), message.clone());
        Self { r#type, status: Status::False, transition: time, reason, message, last: time, same_as: None }
    }
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        self.monitors.is_empty()
    }

    pub fn boot(&self) -> &str {
        &self.boot
    }

    /// Keeps what still applies to these monitors in this boot, and starts the rest.
    pub fn adopt(&mut self, monitors: &Monitors, boot: &str, now: Timestamp) {
        let mut old = std::mem::take(self);
        let is_same_boot = old.boot == boot;
        (self.boot, self.events, self.urgent_changes) = (boot.into(), old.events, old.urgent_changes + 1);
        for monitor in &monitors.all {
            let saved = old.monitors.remove(&monitor.key).unwrap_or_default();
            let condition = |declared: &Declared| {
                let sets = |held: &ConditionRecord| {
                    monitor.rules.iter().any(|rule| {
                        rule.condition.as_ref() == Some(&held.r#type)
                            && (held.status == Status::Unknown || rule.reason == held.reason)
                    })
                };
                match saved.conditions.iter().find(|held| is_same_boot && held.r#type == declared.name) {
                    Some(held) if held.status == Status::False => {
                        ConditionRecord::healthy(declared, held.transition)
                    }
                    Some(held) if sets(held) => held.clone(),
                    _ => ConditionRecord::healthy(declared, now),
                }
            };
            let log = monitor.log().map(|log| log.log.identity()).unwrap_or_default();
            let record = Record {
                conditions: monitor.conditions.iter().map(condition).collect(),
                position: saved.position.filter(|_| saved.log == log),
                has_run: saved.has_run && is_same_boot,
                log,
                ..Record::default()
            };
            self.monitors.insert(monitor.key.clone(), record);
            for rule in monitor.rules.iter().filter(|_| monitor.has_metrics) {
                let count = old.counters.get(&rule.reason).filter(|_| is_same_boot);
                self.counters.insert(rule.reason.clone(), count.copied().unwrap_or_default());
                self.gauges.extend(rule.condition.clone().map(|condition| (condition, rule.reason.clone())));
            }
        }
    }

    pub fn position(&self, monitor: &Monitor) -> Option<&Position> {
        self.monitors.get(&monitor.key)?.position.as_ref()
    }

    pub fn apply(&mut self, batch: &Batch, now: Timestamp) {
        let monitor = &*batch.monitor;
        for (index, finding) in batch.findings.iter().enumerate() {
            let rule = &monitor.rules[finding.rule];
            match &rule.condition {
                Some(condition) => self.judge(monitor, condition, finding, now),
                None if finding.status == Status::False => {}
                None => {
                    let occurrence = Occurrence {
                        source: &monitor.source,
                        is_warning: true,
                        reason: &rule.reason,
                        message: &finding.message,
                        first: finding.time.min(now),
                        last: finding.last.min(now),
                        count: finding.count,
                        is_superseded: batch.findings[index + 1..]
                            .iter()
                            .any(|later| later.rule == finding.rule),
                    };
                    self.count(monitor, &occurrence, now);
                }
            }
        }
        let Some(record) = self.monitors.get_mut(&monitor.key) else { return };
        let marks_a_file = |at: &Option<Position>| at.as_ref().is_some_and(Position::marks_a_file);
        self.urgent_changes += u64::from(marks_a_file(&batch.position) && !marks_a_file(&record.position));
        record.position = batch.position.clone().or(record.position.take());
        record.trouble.clone_from(&batch.trouble);
        for finding in batch.findings.iter().filter(|_| monitor.plugins().is_some()) {
            record.has_run = true;
            record.heard.insert(finding.rule);
            record.failing.remove(&finding.rule);
            if finding.status == Status::True && monitor.rules[finding.rule].condition.is_none() {
                record.failing.insert(finding.rule, (finding.message.clone(), finding.same_as.clone()));
            }
            let series = record.conditions.iter().map(|held| (held.r#type.clone(), held.reason.clone()));
            self.gauges.extend(series.filter(|_| monitor.has_metrics));
        }
    }

    fn count(&mut self, monitor: &Monitor, occurrence: &Occurrence<'_>, now: Timestamp) {
        self.findings += 1;
        self.events.record(occurrence, now);
        if let Some(counter) =
            self.counters.get_mut(occurrence.reason).filter(|_| monitor.has_metrics && occurrence.is_warning)
        {
            *counter = counter.saturating_add(occurrence.count);
        }
    }

    fn judge(&mut self, monitor: &Monitor, condition: &str, finding: &Finding, now: Timestamp) {
        let record = self.monitors.get_mut(&monitor.key);
        let held =
            record.and_then(|record| record.conditions.iter_mut().find(|held| held.r#type == condition));
        let (Some(held), Some(declared)) = (held, monitor.declared(condition)) else { return };
        let (own_reason, time) = (&monitor.rules[finding.rule].reason, finding.time.min(now));
        let message = || clean_block(&finding.message, MAX_MESSAGE_BYTES);
        let is_change = match finding.status {
            // A recovery pattern ends only what its own rule has found.
            Status::False if monitor.log().is_some() => {
                held.status == Status::True && held.reason == *own_reason
            }
            status if status != held.status => true,
            Status::True => {
                held.reason != *own_reason
                    || (monitor.plugins().is_some_and(|config| config.follows_message)
                        && held.message != message())
            }
            _ => false,
        };
        if is_change {
            let healthy = ConditionRecord::healthy(declared, time);
            *held = match finding.status {
                Status::False => healthy,
                Status::Unknown => ConditionRecord { status: Status::Unknown, message: message(), ..healthy },
                Status::True => ConditionRecord {
                    status: Status::True,
                    reason: own_reason.clone(),
                    message: message(),
                    same_as: finding.same_as.clone(),
                    ..healthy
                },
            };
        }
        if finding.status == held.status {
            held.last = finding.last.min(now);
        }
        if let Some(changed) = is_change.then(|| held.clone()) {
            self.announce(monitor, &changed, now);
        }
    }

    fn announce(&mut self, monitor: &Monitor, changed: &ConditionRecord, now: Timestamp) {
        let ConditionRecord { r#type, status, reason, transition, .. } = changed;
        self.urgent_changes += 1;
        let occurrence = Occurrence {
            source: &monitor.source,
            is_warning: *status == Status::True,
            reason,
            message: &format!(
                "Node condition {type} is now: {status:?}, reason: {reason}, message: {}",
                go::quote(&changed.message)
            ),
            first: *transition,
            last: *transition,
            count: 1,
            is_superseded: false,
        };
        self.count(monitor, &occurrence, now);
    }

    /// Sets the conditions that `is_over` back to False.
    pub fn clear(
        &mut self,
        monitors: &Monitors,
        is_over: impl Fn(&Monitor, &ConditionRecord) -> bool,
        now: Timestamp,
    ) {
        for monitor in &monitors.all {
            for (index, declared) in monitor.conditions.iter().enumerate() {
                let held =
                    self.monitors.get_mut(&monitor.key).and_then(|record| record.conditions.get_mut(index));
                if let Some(held) = held.filter(|held| held.status != Status::False && is_over(monitor, held))
                {
                    *held = ConditionRecord::healthy(declared, now);
                    self.announce(monitor, &ConditionRecord::healthy(declared, now), now);
                }
            }
        }
    }

    /// One of each type. Where monitors share a type, True counts before Unknown, and that before False.
    pub fn conditions(&self, monitors: &Monitors) -> Vec<ConditionRecord> {
        let weight = |held: &ConditionRecord| (held.status == Status::True, held.status == Status::Unknown);
        let mut chosen = BTreeMap::<&str, &ConditionRecord>::new();
        for monitor in &monitors.all {
            let is_shown = |record: &&Record| {
                record.has_run || monitor.plugins().is_none_or(|config| !config.skips_initial_status)
            };
            for held in
                self.monitors.get(&monitor.key).filter(is_shown).iter().flat_map(|record| &record.conditions)
            {
                let best = chosen.entry(&held.r#type).or_insert(held);
                if weight(held) > weight(best) {
                    *best = held;
                }
            }
        }
        chosen.into_values().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;

    #[test]
    fn only_the_first_place_in_a_file_is_saved_at_once() {
        let mut settings = Settings::default();
        settings.npd.files =
            vec![concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/npd/array-filelog.json").into()];
        let monitors = Monitors::load(&settings).unwrap();
        let (mut ledger, now) = (Ledger::default(), Timestamp::UNIX_EPOCH);
        ledger.adopt(&monitors, "first", now);
        let is_urgent = [0, 70, 140].map(|offset| {
            let place = serde_json::json!({"offset": offset, "fingerprint": "", "is_within_line": false});
            let position = Some(Position::File { since: now, place: serde_json::from_value(place).unwrap() });
            let before = ledger.urgent_changes;
            ledger.apply(
                &Batch { monitor: monitors.all[0].clone(), findings: Vec::new(), position, trouble: None },
                now,
            );
            ledger.urgent_changes != before
        });
        assert_eq!(is_urgent, [false, true, false]);
    }
}
