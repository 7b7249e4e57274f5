//! Saves the daemon's state and hands it to every sink, without waiting for any.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::monitor::Monitor;
use super::saver::Saver;
use crate::config::Settings;
use crate::model::{Check, Outcome};
use crate::sink::{SINKS, Sink, SinkKind, State, Wiring};
use crate::store::Checkpoint;

/// With no news to save, a crash costs only reading this much of the logs again.
const SAVE_EVERY: Duration = Duration::from_mins(1);
/// A crash loses this much of what plugins have added to the imported counters.
const SAVE_FINDINGS_EVERY: Duration = Duration::from_secs(5);
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

/// The parts of the checkpoint that must reach the disk as soon as they change.
#[derive(PartialEq)]
struct Urgent {
    newest_change: u64,
    /// The cursors of the sinks that keep none of their own.
    cursors: Vec<u64>,
    memories: BTreeMap<String, Arc<serde_json::Value>>,
    paused: bool,
    imported_urgent_changes: u64,
}

pub struct Publisher {
    sinks: Vec<(&'static SinkKind, Box<dyn Sink>)>,
    saver: Saver,
    saved: Option<(Urgent, Instant)>,
    saved_findings: u64,
    /// How many changes each sink has lost for lagging.
    dropped: BTreeMap<String, u64>,
}

impl Publisher {
    pub fn new(wiring: &Wiring<'_>) -> Result<Self> {
        let sinks = SINKS.iter().map(|kind| Ok((*kind, (kind.start)(wiring)?))).collect::<Result<_>>()?;
        Ok(Self {
            sinks,
            saver: Saver::start(wiring.dir.clone())?,
            saved: None,
            saved_findings: 0,
            dropped: BTreeMap::new(),
        })
    }

    pub fn reload(&mut self, settings: &Settings) -> Result<()> {
        self.sinks.iter_mut().try_for_each(|(_, sink)| sink.reload(settings))
    }

    pub fn publish(&mut self, monitor: &mut Monitor, now: Timestamp) {
        self.collect_cursors(&mut monitor.engine.state);
        self.save_if_due(monitor);
        self.update_metrics(monitor, now);
        let (blockers, silences) = (monitor.engine.reboot_blockers(now), monitor.engine.active_silences(now));
        (monitor.metrics.reboot_blockers, monitor.metrics.silences) = (blockers.len(), silences.len());

        let engine = &monitor.engine;
        let is_unjoined = engine.awaits_joining(now);
        let held_back =
            || Check::new("reports", Outcome::Unknown, "held back until this node joins a cluster");
        let silenced = if silences.is_empty() { Vec::new() } else { engine.diagnosis(now).silenced() };
        let state = State {
            is_ready: monitor.is_ready(),
            is_unjoined,
            is_reload_refused: monitor.refused_reload.is_some(),
            identity: engine.identity(),
            layout: engine.layout(),
            problems: &engine.state.announced.problems().cloned().collect::<Vec<_>>(),
            silences: &silences,
            silenced: &silenced,
            reboot_blockers: &blockers,
            next_start: engine.next_start(),
            conditions: &monitor.metrics.conditions,
            checked: &monitor.checked().cloned().chain(is_unjoined.then(held_back)).collect::<Vec<_>>(),
            marks: engine.state.timeline.marks(),
            metrics: &monitor.metrics,
            ledger: &engine.state.npd,
            imported_conditions: &engine.state.npd.conditions(&engine.setup.catalogue.npd),
        };
        for (kind, sink) in &mut self.sinks {
            sink.deliver(&state, &engine.state.outbox.waiting_for(kind.name).cloned().collect::<Vec<_>>());
        }
    }

    fn collect_cursors(&mut self, Checkpoint { outbox, .. }: &mut Checkpoint) {
        let mut shown = u64::MAX;
        for (kind, sink) in &self.sinks {
            outbox.advance(kind.name, sink.delivered());
            if kind.needs_evidence {
                shown = shown.min(outbox.cursor(kind.name));
            }
        }
        outbox.drop_evidence(shown);
        outbox.trim().into_iter().for_each(|sink| *self.dropped.entry(sink).or_default() += 1);
    }

    /// A change is saved before it is shown, so that a restart does not announce it again.
    fn save_if_due(&mut self, monitor: &Monitor) {
        let state = &monitor.engine.state;
        let without_own =
            self.sinks.iter().filter(|(kind, _)| kind.takes_changes && !kind.remembers_delivery);
        let urgent = Urgent {
            newest_change: state.outbox.newest(),
            cursors: without_own.map(|(kind, _)| state.outbox.cursor(kind.name)).collect(),
            memories: state.memories.clone(),
            paused: state.paused,
            imported_urgent_changes: state.npd.urgent_changes,
        };
        let period = if state.npd.findings == self.saved_findings { SAVE_EVERY } else { SAVE_FINDINGS_EVERY };
        let is_due = self.saved.as_ref().is_none_or(|(last, at)| *last != urgent || at.elapsed() >= period);
        if monitor.is_ready() && is_due {
            let waiting = self.sinks.iter_mut().filter_map(|(_, sink)| sink.await_save(urgent.newest_change));
            self.saver.save(state.clone(), waiting.collect());
            self.saved = Some((urgent, Instant::now()));
            self.saved_findings = state.npd.findings;
        }
    }

    fn update_metrics(&self, monitor: &mut Monitor, now: Timestamp) {
        monitor.metrics.conditions = monitor.conditions(now);
        let Monitor { engine, metrics, .. } = monitor;
        metrics.node = engine.identity().name.clone().unwrap_or_default();
        metrics.followers.clone_from(engine.health());
        metrics.undelivered = engine.state.outbox.waiting_for(crate::sink::kubernetes::KIND.name).count();
        metrics.delivery_failures.insert("state", self.saver.failures());
        for (kind, sink) in self.sinks.iter().filter(|(kind, _)| kind.takes_changes) {
            let dropped = self.dropped.get(kind.name).copied().unwrap_or_default();
            metrics.delivery_failures.insert(kind.name, sink.failures() + dropped);
        }
        metrics.open.clear();
        for problem in engine.state.announced.problems() {
            let condition = engine
                .setup
                .catalogue
                .reasons
                .get(&problem.reason)
                .and_then(|reason| reason.condition.clone());
            *metrics.open.entry((problem.reason.clone(), problem.severity, condition)).or_default() += 1;
        }
    }

    pub fn finish(mut self, state: &mut Checkpoint) {
        self.sinks.iter_mut().for_each(|(_, sink)| sink.flush(EXIT_TIMEOUT));
        self.collect_cursors(state);
        let (saving, saved) = mpsc::channel();
        self.saver.save(state.clone(), vec![saving]);
        _ = saved.recv_timeout(EXIT_TIMEOUT);
    }
}
