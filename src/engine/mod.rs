//! The engine keeps what is known of one node: news from the logs, the probes and the API server
//! goes in, and a diagnosis and the repairs that it calls for come out. The daemon feeds it without
//! end, and [`once`] feeds it one time for a command. It does no I/O and reads no clock.

pub mod once;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use crate::classify::Catalogue;
use crate::config::{Settings, Sources};
use crate::diagnose::{self, Basis, Context, Diagnosis, Input};
use crate::fix::Job;
use crate::host::{Layout, vocabulary};
use crate::model::{
    ApiView, Check, ConditionState, Fault, Fields, NextStart, NodeIdentity, ProbeReport, Problem, Report,
    Signal, Silence,
};
use crate::probe::{self, Known, Logged, PROBES};
use crate::source::{FOLLOWERS, Health};
use crate::store::Checkpoint;
use crate::text::clean_line;

/// The configuration and the rules, which a reload replaces.
#[derive(Clone)]
pub struct Setup {
    pub settings: Arc<Settings>,
    pub catalogue: Arc<Catalogue>,
}

impl Setup {
    pub fn load(sources: &Sources) -> Result<Self> {
        let mut settings = sources.load()?;
        let catalogue = Catalogue::load(&settings)?;
        settings.scripts.clone_from(&catalogue.scripts);
        if settings.rules.built_in {
            probe::check_reasons(PROBES, &catalogue.reasons)?;
        }
        Ok(Self { catalogue: Arc::new(catalogue), settings: Arc::new(settings) })
    }

    pub fn context(&self) -> Context<'_> {
        Context::new(&self.catalogue.reasons, &self.settings)
    }
}

pub enum News {
    /// What discovery has found.
    Layout(Box<Layout>),
    /// Lines of the named log.
    Signals(&'static str, Vec<Signal>),
    /// Every signal of `source` before `position` has been sent.
    Progress { source: &'static str, position: serde_json::Value, health: Health, caught_up: bool },
    /// `memory` is what the probe wants remembered, and `time` is when it began to look.
    Look { probe: &'static str, report: Box<ProbeReport>, memory: Option<serde_json::Value>, time: Timestamp },
}

pub struct Engine {
    pub setup: Setup,
    /// All that outlasts a restart.
    pub state: Checkpoint,
    /// The timed silences, of which some may be over.
    pub silences: Vec<Silence>,
    input: Input,
    identity: NodeIdentity,
    layout: Option<Layout>,
    vocabulary: Fields,
    api: Option<ApiView>,
    /// The latest report of each probe and of each log's reader.
    reports: BTreeMap<&'static str, ProbeReport>,
    health: BTreeMap<&'static str, Health>,
}

impl Engine {
    pub fn new(setup: Setup, state: Checkpoint, input: Input) -> Self {
        let (identity, layout, vocabulary, api, reports, health) = Default::default();
        Self { setup, state, silences: Vec::new(), input, identity, layout, vocabulary, api, reports, health }
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            input: self.input,
            vocabulary: &self.vocabulary,
            silences: &self.silences,
            ..self.setup.context()
        }
    }

    pub fn identity(&self) -> &NodeIdentity {
        &self.identity
    }

    pub fn layout(&self) -> Option<&Layout> {
        self.layout.as_ref()
    }

    pub fn health(&self) -> &BTreeMap<&'static str, Health> {
        &self.health
    }

    pub fn report(&self, source: &str) -> Option<&ProbeReport> {
        self.reports.get(source)
    }

    /// Forgets the logs and the probes that are not among `sources`, after a change of the settings.
    pub fn keep_sources(&mut self, sources: &[&str]) {
        self.health.retain(|name, _| sources.contains(name));
        self.reports.retain(|name, _| sources.contains(name));
        self.state.timeline.keep_sources(sources);
    }

    pub fn hear(&mut self, news: News, now: Timestamp) {
        match news {
            News::Layout(layout) => {
                self.layout = Some(*layout);
                self.update_vocabulary();
            }
            News::Signals(source, signals) => {
                let context = self.setup.context();
                signals.iter().for_each(|signal| self.state.timeline.observe(source, signal, &context));
            }
            News::Progress { source, position, health, .. } => {
                self.state.positions.insert(source.into(), position);
                let (faults, checked) = (health.faults.clone(), vec![health.check(source)]);
                self.health.insert(source, health);
                self.record(source, ProbeReport { faults, checked, ..ProbeReport::default() }, now);
            }
            News::Look { probe, mut report, memory, time } => {
                if let Some(identity) = report.identity.take() {
                    self.identify(identity, time);
                }
                self.state.memories.extend(memory.map(|memory| (probe.into(), Arc::new(memory))));
                self.record(probe, *report, time);
            }
        }
    }

    /// Records a report under the name of a probe, or of whatever else has looked at state.
    pub fn record(&mut self, source: &'static str, report: ProbeReport, time: Timestamp) {
        self.state.timeline.probed(source, &report, time, &self.setup.context());
        self.reports.insert(source, report);
    }

    fn identify(&mut self, identity: NodeIdentity, time: Timestamp) {
        if !identity.joined {
            self.state.unjoined_since.get_or_insert(time);
        } else if self.state.unjoined_since.take().is_some() {
            self.state.timeline.join(time, &self.setup.context());
        }
        // From here on, the identity probe's own memory says whether the disk was copied.
        self.state.cloned = false;
        self.identity = NodeIdentity { name: identity.name.map(|name| clean_line(&name, 253)), ..identity };
        self.state.node.clone_from(&self.identity.name);
        self.update_vocabulary();
    }

    fn update_vocabulary(&mut self) {
        self.vocabulary = self.layout.as_ref().map(vocabulary).unwrap_or_default();
        self.vocabulary.extend(self.identity.name.clone().map(|name| ("node".into(), name)));
    }

    pub fn hear_view(&mut self, view: ApiView) {
        self.state.paused = view.paused.unwrap_or(self.state.paused);
        self.api = Some(view);
    }

    pub fn hear_answers(&mut self, answers: &[Fault]) {
        self.state.timeline.answer(answers, &self.setup.context());
    }

    pub fn clock_stepped(&mut self, step: SignedDuration) {
        self.state.timeline.shift(step);
        self.state.unjoined_since =
            self.state.unjoined_since.map(|time| time.checked_add(step).unwrap_or(time));
    }

    /// A node that has never joined is expected to look broken.
    pub fn awaits_joining(&self, now: Timestamp) -> bool {
        let limit = self.setup.settings.holds.join;
        self.state.unjoined_since.is_some_and(|since| now.duration_since(since).unsigned_abs() < limit)
    }

    /// Takes the episodes that are over at `now` off the timeline.
    pub fn advance(&mut self, now: Timestamp) {
        self.state.timeline.retire(now, &self.setup.context());
    }

    pub fn diagnosis(&self, at: Timestamp) -> Diagnosis<'_> {
        diagnose::diagnose(&self.state.timeline, &self.context(), at)
    }

    pub fn conditions(&self, at: Timestamp) -> Vec<ConditionState> {
        let (timeline, context) = (&self.state.timeline, &self.context());
        let mut conditions =
            diagnose::conditions(timeline, &self.setup.catalogue.condition_types(), context, at);
        if self.setup.settings.rules.built_in {
            let needs_reboot = diagnose::needs_reboot(timeline, self.next_start(), context, at);
            conditions.extend([diagnose::unfit(&conditions), needs_reboot]);
        }
        conditions
    }

    pub fn next_start(&self) -> NextStart {
        self.report(probe::preflight::KIND.name).map_or(NextStart::Unknown, probe::preflight::next_start)
    }

    pub fn reboot_blockers(&self, at: Timestamp) -> Vec<Problem> {
        diagnose::reboot_blockers(&self.state.timeline, &self.context(), at)
    }

    pub fn active_silences(&self, at: Timestamp) -> Vec<Silence> {
        self.silences.iter().filter(|silence| silence.is_active(at)).cloned().collect()
    }

    /// The document that `check` gives.
    pub fn verdict(&self, at: Timestamp) -> Report {
        let diagnosis = self.diagnosis(at);
        Report::new(self.identity.name.clone(), diagnosis.problems(), self.checked().cloned().collect())
            .with_silences(&self.active_silences(at), diagnosis.silenced())
    }

    /// The repairs that the probes' latest looks call for, whether or not their problems are folded.
    pub fn jobs(&self, at: Timestamp) -> Vec<Job> {
        let (diagnosis, mut jobs) = (self.diagnosis(at), Vec::new());
        for kind in PROBES {
            for fault in self.reports.get(kind.name).iter().flat_map(|report| &report.faults) {
                let problem = diagnosis.proved(kind.name, fault);
                jobs.extend(problem.iter().flat_map(|problem| Job::all_for(kind, fault, problem)));
            }
        }
        jobs
    }

    /// What was found and looked at: the probes' rows, then the logs'.
    pub fn checked(&self) -> impl Iterator<Item = &Check> {
        let sources = PROBES.iter().map(|kind| kind.name).chain(FOLLOWERS.iter().map(|kind| kind.name));
        sources
            .chain([crate::npd::SOURCE])
            .filter_map(|name| self.reports.get(name))
            .flat_map(|report| &report.checked)
    }

    pub fn known(&self) -> Known {
        let logged = self
            .state
            .timeline
            .episodes()
            .iter()
            .filter(|episode| episode.basis == Basis::Log && episode.end.is_none());
        let lines = |episode: &diagnose::Episode| {
            let (fields, evidence) = (episode.detail.fields.clone(), episode.detail.evidence.clone());
            (episode.reason.clone(), Logged { first: episode.first, last: episode.last, fields, evidence })
        };
        Known {
            api: self.api.clone(),
            newest_entry: self.health.values().find_map(|health| health.logged_hostname.clone()),
            logged: logged
                .filter(|episode| PROBES.iter().any(|kind| kind.is_woken_by(&episode.reason)))
                .map(lines)
                .collect(),
            memories: self.state.memories.clone(),
            cloned: self.state.cloned,
        }
    }
}
