//! What the daemon adds to the engine: it waits until every source has been read, notices the
//! workers that hang, counts, and turns each diagnosis into changes for the sinks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Work;
use super::imported::Imported;
use crate::diagnose::{self, Input};
use crate::engine::{Engine, News, Setup, once};
use crate::fix::{Job, Outcome};
use crate::model::{self, Change, ChangeKind, Check, ConditionState, Fault, ProbeReport};
use crate::npd;
use crate::npd::logs::Position;
use crate::sink::kubernetes::Feedback;
use crate::sink::metrics::Metrics;
use crate::source::Health;
use crate::store::Checkpoint;

/// Nothing is announced until every source has caught up, or for this long, so that a fault that
/// the look-back shows to be over is never news.
const CATCH_UP: Duration = Duration::from_secs(5);
/// Every worker reports at least once a minute.
const STALLED_AFTER: Duration = Duration::from_mins(3);
/// The name under which stalled workers are reported.
const SUPERVISOR: &str = "supervisor";

struct Worker {
    heard: Instant,
    caught_up: bool,
}

pub struct Monitor {
    pub engine: Engine,
    pub metrics: Metrics,
    /// How the API server is reached, or why it is not.
    pub connection: Option<Check>,
    /// Why the last reload was refused, if it was.
    pub refused_reload: Option<Check>,
    imported: Imported,
    workers: BTreeMap<&'static str, Worker>,
    since: Instant,
    ready: bool,
}

impl Monitor {
    pub fn new(setup: Setup, mut saved: Checkpoint, now: Timestamp, uptime: Option<Duration>) -> Self {
        saved.timeline.resume(now, uptime.and_then(|uptime| now.checked_sub(uptime).ok()));
        let system_uuid = saved.machine.system_uuid.clone().unwrap_or_default();
        let metrics = Metrics::new(system_uuid, setup.catalogue.reasons.keys());
        let engine = Engine::new(setup, saved, Input::Continues);
        let (connection, refused_reload, imported, workers) = Default::default();
        Self {
            engine,
            metrics,
            connection,
            refused_reload,
            imported,
            workers,
            since: Instant::now(),
            ready: false,
        }
    }

    /// Starts to listen for these workers, and forgets what any others had found.
    pub fn expect(&mut self, names: &[&'static str], now: Timestamp) {
        self.workers =
            names.iter().map(|name| (*name, Worker { heard: Instant::now(), caught_up: false })).collect();
        let imported = (!self.engine.state.npd.is_empty()).then_some(npd::SOURCE);
        self.engine.keep_sources(&[names, &[SUPERVISOR], imported.as_slice()].concat());
        let since = now.checked_sub(self.engine.setup.settings.look_back).unwrap_or_default();
        for kind in crate::source::followers(&self.engine.setup.settings) {
            self.engine.state.timeline.cover(kind.name, since, since);
        }
    }

    pub fn is_ready(&self) -> bool {
        self.ready
    }

    /// Whether a round could only repeat the last one, since nothing is under way that time alone would change.
    pub fn is_calm(&self, now: Timestamp) -> bool {
        let Engine { state, silences, .. } = &self.engine;
        let is_shown = |(name, health): (_, &Health)| {
            self.metrics.followers.get(name).is_some_and(|shown| shown.is_as(health))
        };
        self.may_report(now)
            && state.timeline.episodes().is_empty()
            && state.outbox.is_empty()
            && state.npd.is_empty()
            && !silences.iter().any(|silence| silence.is_active(now))
            && self.engine.health().iter().all(is_shown)
    }

    /// Returns whether the work may change what is announced.
    pub fn hear(&mut self, work: Work, now: Timestamp) -> bool {
        match work {
            Work::News(news) => self.hear_news(news, now),
            Work::Spent(probe, cpu) => {
                self.metrics.count_look(probe, cpu);
                false
            }
            Work::Findings(batch) => {
                let matters =
                    !batch.findings.is_empty() || !matches!(batch.position, Some(Position::Shared(_)));
                self.imported.book(&mut self.engine, batch, now);
                matters
            }
        }
    }

    fn hear_news(&mut self, news: News, now: Timestamp) -> bool {
        let mut matters = true;
        match &news {
            News::Signals(_, signals) => {
                self.imported.note_recoveries(&self.engine, signals);
                let failures = signals.iter().filter_map(|signal| signal.meaning.failure());
                failures.for_each(|failure| self.metrics.count_occurrence(&failure.reason));
            }
            News::Progress { source, health, caught_up, .. } => {
                let is_same = |known: &Health| {
                    known.finds_the_same(health) && known.lag.is_zero() == health.lag.is_zero()
                };
                matters = !self.ready || !self.engine.health().get(source).is_some_and(is_same);
                self.heard(source, *caught_up);
            }
            News::Look { probe, .. } => self.heard(probe, true),
            News::Layout(_) => {}
        }
        self.engine.hear(news, now);
        matters
    }

    pub fn clear(&mut self, condition: &str, now: Timestamp) {
        let Engine { setup, state, .. } = &mut self.engine;
        state.npd.clear(&setup.catalogue.npd, |_, held| held.r#type == condition, now);
    }

    fn heard(&mut self, name: &str, caught_up: bool) {
        if let Some(worker) = self.workers.get_mut(name) {
            *worker = Worker { heard: Instant::now(), caught_up: worker.caught_up || caught_up };
        }
    }

    pub fn hear_kubernetes(&mut self, feedback: Feedback) {
        match feedback {
            Feedback::Delivered(_) => {}
            Feedback::Recorded(id, count) => self.engine.state.npd.events.mark_delivered(&id, count),
            Feedback::Request { ok } => self.metrics.count_request(ok),
            Feedback::Connection { connected, detail } => {
                let outcome = if connected { model::Outcome::Pass } else { model::Outcome::Unknown };
                self.connection = Some(Check::new("API server", outcome, detail));
            }
            Feedback::View(view) => self.engine.hear_view(view),
            Feedback::Discovery(report) => self.engine.hear_answers(&report.faults),
        }
    }

    /// Lets time pass, and queues what has changed.
    pub fn evaluate(&mut self, now: Timestamp) {
        self.ready |=
            self.workers.values().all(|worker| worker.caught_up) || self.since.elapsed() >= CATCH_UP;
        if !self.ready {
            return;
        }
        self.supervise(now);
        self.imported.pass_on(&mut self.engine, now);
        self.engine.advance(now);
        if self.engine.awaits_joining(now) {
            return;
        }
        let mut announced = std::mem::take(&mut self.engine.state.announced);
        let changes = announced.update(&self.engine.diagnosis(now), now);
        self.engine.state.announced = announced;
        for (kind, problem) in changes {
            let is_probed =
                |episode: &diagnose::Episode| episode.reason == problem.reason && episode.is_probed();
            if kind == ChangeKind::Opened && self.engine.state.timeline.episodes().iter().any(is_probed) {
                self.metrics.count_occurrence(&problem.reason);
            }
            self.queue(Change::new(kind, problem, self.node(), now));
        }
    }

    /// Reports the workers that have stalled, and notes how far the other logs have been read.
    fn supervise(&mut self, now: Timestamp) {
        let mut report = ProbeReport::default();
        self.metrics.sources_up.clear();
        for (name, worker) in &self.workers {
            let is_stalled = worker.heard.elapsed() > STALLED_AFTER;
            report.faults.extend(is_stalled.then(|| once::hung(name).faults).into_iter().flatten());
            let Some(faults) = self.engine.report(name).map(|report| &report.faults).filter(|_| !is_stalled)
            else {
                self.metrics.sources_up.extend(is_stalled.then_some((*name, false)));
                continue;
            };
            self.metrics
                .sources_up
                .insert(name, faults.iter().all(|fault| fault.reason != Fault::UNREADABLE));
            let can_read = faults.iter().all(|fault| fault.blinds.is_empty());
            if let Some(health) = self.engine.health().get(name).filter(|_| can_read) {
                let read_until = now.checked_sub(health.lag).unwrap_or(now);
                self.engine.state.timeline.cover(name, read_until, read_until);
            }
        }
        self.engine.record(SUPERVISOR, report, now);
    }

    fn node(&self) -> &str {
        self.engine.identity().name.as_deref().unwrap_or_default()
    }

    pub fn report_repair(&mut self, Outcome { kind, problem, fix, .. }: Outcome, now: Timestamp) {
        self.metrics.count_repair(&fix.repair, kind);
        self.queue(Change { fix: Some(fix), ..Change::new(kind, problem, self.node(), now) });
    }

    fn queue(&mut self, change: Change) {
        self.engine.state.outbox.push(change);
    }

    fn may_report(&self, now: Timestamp) -> bool {
        self.ready && !self.engine.awaits_joining(now)
    }

    /// There is no list until each repair's probe has looked, or standing plans would be taken for gone.
    pub fn jobs(&self, now: Timestamp) -> Option<Vec<Job>> {
        let have_looked =
            crate::fix::REPAIRS.iter().all(|repair| self.engine.report(repair.probe().name).is_some());
        (self.may_report(now) && (have_looked || self.since.elapsed() > STALLED_AFTER))
            .then(|| self.engine.jobs(now))
    }

    pub fn conditions(&self, now: Timestamp) -> Vec<ConditionState> {
        if self.may_report(now) { self.engine.conditions(now) } else { Vec::new() }
    }

    pub fn checked(&self) -> impl Iterator<Item = &Check> {
        self.engine.checked().chain(&self.connection).chain(&self.refused_reload)
    }
}
