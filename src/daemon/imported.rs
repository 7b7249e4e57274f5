//! The loop's part in node-problem-detector's monitors: it books their findings, and passes them on
//! to the timeline.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::engine::Engine;
use crate::model::{Meaning, Signal, Trust};
use crate::npd::logs::Position;
use crate::npd::{self, Batch, Finding, Monitor, bridge};

/// A line that one of our rules knows too may reach our own reader this much later.
const HEAD_START: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Imported {
    /// The newest finding of each temporary rule, by monitor and rule, with the count of all since the last round.
    waiting: BTreeMap<(String, usize), (Arc<Monitor>, Finding)>,
    waits_until: Option<Instant>,
    /// When a recovery rule last spoke of each reason. The line that it ends may be booked after it.
    recovered: BTreeMap<String, Timestamp>,
}

impl Imported {
    pub fn book(&mut self, engine: &mut Engine, batch: Batch, now: Timestamp) {
        engine.state.npd.apply(&batch, now);
        let Batch { monitor, findings, position, .. } = batch;
        for mut finding in findings.into_iter().filter(|_| monitor.log().is_some()) {
            if finding.same_as.is_some() && !matches!(position, Some(Position::Shared(_))) {
                self.waits_until.get_or_insert_with(|| Instant::now() + HEAD_START);
            }
            if monitor.rules[finding.rule].condition.is_none() {
                let key = (monitor.key.clone(), finding.rule);
                finding.count += self.waiting.get(&key).map_or(0, |(_, earlier)| earlier.count);
                finding.last = finding.last.min(now);
                self.waiting.insert(key, (monitor.clone(), finding));
            }
        }
    }

    pub fn note_recoveries(&mut self, engine: &Engine, signals: &[Signal]) {
        let monitors = &engine.setup.catalogue.npd;
        for signal in signals.iter().filter(|signal| !monitors.all.is_empty() && signal.trust == Trust::Node)
        {
            if let (Meaning::Recovery(names), Some(time)) = (&signal.meaning, signal.time) {
                // A built-in rule must not end a condition that node-problem-detector would keep.
                self.recovered.extend(
                    names
                        .iter()
                        .filter(|name| !monitors.borrowed.contains(*name))
                        .map(|name| (name.clone(), time)),
                );
            }
        }
    }

    pub fn pass_on(&mut self, engine: &mut Engine, now: Timestamp) {
        let setup = engine.setup.clone();
        let (catalogue, context) = (&setup.catalogue, setup.context());
        if catalogue.npd.all.is_empty() {
            return;
        }
        engine.state.npd.clear(
            &catalogue.npd,
            |monitor, held| bridge::has_recovered(monitor, held, &self.recovered),
            now,
        );
        self.waits_until.take_if(|time| *time <= Instant::now());
        if self.waits_until.is_some() {
            return;
        }
        for (monitor, finding) in std::mem::take(&mut self.waiting).into_values() {
            let (signal, timeline) =
                (bridge::signal(catalogue, &monitor, &finding), &mut engine.state.timeline);
            let name = &monitor.rules[finding.rule].name;
            let is_counted = finding.same_as.as_ref() == Some(name)
                && timeline
                    .going_on(now, &context)
                    .any(|episode| episode.reason == *name && !episode.is_imported());
            if !is_counted {
                (0..finding.count).for_each(|_| timeline.observe(npd::SOURCE, &signal, &context));
            }
        }
        engine.record(npd::SOURCE, bridge::report(catalogue, &engine.state.npd), now);
    }
}
