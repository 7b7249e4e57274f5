//! Decides which request goes next, and keeps the connection that it goes over.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

use super::conditions::Conditions;
use super::events::{Queue, Renewals};
use super::imported::ImportedEvents;
use super::pace::{Backoff, Budget};
use super::verdicts::Verdicts;
use super::{Feedback, Wanted};
use crate::config;
use crate::host::Root;
use crate::kube::credentials::{self, Pod};
use crate::kube::{Api, Error};
use crate::text::clean_line;

/// Credentials are read afresh for each connection, which is how rotation is picked up.
const CONNECTION_LIFETIME: Duration = Duration::from_mins(1);
const IDLE: Duration = Duration::from_hours(1);
const MAX_DETAIL_BYTES: usize = 600;

/// One kind of thing to tell or ask the server.
pub trait Job {
    /// When there is next something to do. It sees every [`Wanted`], also while the server is away.
    fn due(&mut self, wanted: &Wanted, now: Instant) -> Option<Instant>;

    /// Does one piece of it.
    fn work(&mut self, turn: &Turn<'_>) -> Result<(), Error>;
}

pub struct Turn<'a> {
    pub api: &'a Api,
    pub node: &'a str,
    pub wanted: &'a Wanted,
    pub now: Instant,
    pub feedback: &'a dyn Fn(Feedback),
}

/// Each job has its own budget and retries, so a storm of Events never holds up a condition.
struct Lane {
    job: Box<dyn Job>,
    budget: Budget,
    backoff: Backoff,
    refusal: Option<String>,
}

impl Lane {
    fn new(job: impl Job + 'static, burst: u32, interval: Duration) -> Self {
        Self {
            job: Box::new(job),
            budget: Budget::new(burst, interval),
            backoff: Backoff::default(),
            refusal: None,
        }
    }

    fn due(&mut self, wanted: &Wanted, now: Instant) -> Option<Instant> {
        let due = self.job.due(wanted, now);
        if due.is_none() {
            self.refusal = None;
        }
        Some(self.backoff.delay(due?.max(self.budget.allows(1, now))))
    }
}

pub struct Reporter {
    runtime: Rc<Runtime>,
    root: Root,
    settings: config::Kubernetes,
    pod: Option<Pod>,
    feedback: Box<dyn Fn(Feedback)>,
    /// The most urgent first.
    lanes: [Lane; 5],
    connection: Option<(Api, Instant)>,
    kubeconfig: Option<PathBuf>,
    outage: Backoff,
    announced: Option<Feedback>,
}

impl Reporter {
    pub fn new(
        runtime: Rc<Runtime>,
        root: Root,
        settings: config::Kubernetes,
        pod: Option<Pod>,
        feedback: Box<dyn Fn(Feedback)>,
    ) -> Self {
        let lanes = [
            Lane::new(Conditions::default(), 25, Duration::from_secs(15)),
            Lane::new(Queue::default(), 25, Duration::from_secs(20)),
            Lane::new(ImportedEvents::default(), 100, Duration::from_secs(10)),
            Lane::new(Verdicts::default(), 20, Duration::from_mins(1)),
            Lane::new(Renewals::default(), 10, Duration::from_mins(1)),
        ];
        let (connection, kubeconfig, outage, announced) = Default::default();
        Self { runtime, root, settings, pod, feedback, lanes, connection, kubeconfig, outage, announced }
    }

    /// Does at most one piece of work, and says when to call again if `wanted` stays the same.
    pub fn step(&mut self, wanted: &Wanted, clock: &dyn Fn() -> Instant) -> Instant {
        let now = clock();
        if !self.settings.enabled || !self.root.is_live() {
            let why = if self.settings.enabled {
                "the root is not a live node"
            } else {
                "kubernetes.enabled is false"
            };
            self.announce(false, why);
            wanted.undelivered.last().inspect(|(number, _)| (self.feedback)(Feedback::Delivered(*number)));
            return now + IDLE;
        }
        if self.kubeconfig != wanted.kubelet_kubeconfig {
            self.kubeconfig.clone_from(&wanted.kubelet_kubeconfig);
            self.connection = None;
        }
        self.connection.take_if(|(_, expires)| *expires <= now);
        let expires = self.connection.as_ref().map_or(now + IDLE, |(_, expires)| *expires);

        let times = self.lanes.each_mut().map(|lane| Some(self.outage.delay(lane.due(wanted, now)?)));
        let Some(node) = &wanted.node else { return expires };
        match times.iter().position(|time| time.is_some_and(|time| time <= now)) {
            Some(lane) => self.serve(lane, node, wanted, clock),
            None => return times.into_iter().flatten().fold(expires, Instant::min),
        }
        now
    }

    fn connect(&mut self, now: Instant) -> anyhow::Result<(Api, Instant)> {
        if let Some(connection) = self.connection.take() {
            return Ok(connection);
        }
        let routes =
            credentials::for_node(&self.root, &self.settings, self.kubeconfig.as_deref(), self.pod.as_ref())?;
        Ok((Api::new(self.runtime.clone(), routes), now + CONNECTION_LIFETIME))
    }

    fn serve(&mut self, lane: usize, node: &str, wanted: &Wanted, clock: &dyn Fn() -> Instant) {
        let now = clock();
        let (api, expires) = match self.connect(now) {
            Ok(connection) => connection,
            Err(error) => {
                self.outage.fail(None, clock());
                return self.announce(false, &format!("no credentials: {error:#}"));
            }
        };
        let lane = &mut self.lanes[lane];
        let outcome = lane.job.work(&Turn { api: &api, node, wanted, now, feedback: &self.feedback });
        let tally = api.take_tally();
        for request in 0..tally.ok + tally.failed {
            (self.feedback)(Feedback::Request { ok: request < tally.ok });
        }
        match outcome {
            Err(error) if error.is_outage() => {
                self.outage.fail(error.retry_after(), clock());
                lane.budget.spend(tally.ok, now);
                return self.announce(false, &format!("{}: {error}", api.describe()));
            }
            Err(error) => {
                lane.backoff.fail(None, clock());
                lane.refusal = Some(error.to_string());
            }
            Ok(()) => (lane.backoff, lane.refusal) = Default::default(),
        }
        lane.budget.spend(tally.ok + tally.failed, now);
        self.outage = Backoff::default();
        match self.lanes.iter().find_map(|lane| lane.refusal.as_ref()) {
            Some(refusal) => self.announce(false, &format!("{}: {refusal}", api.describe())),
            None => self.announce(true, &api.describe()),
        }
        self.connection = Some((api, expires));
    }

    fn announce(&mut self, connected: bool, detail: &str) {
        let news = Feedback::Connection { connected, detail: clean_line(detail, MAX_DETAIL_BYTES) };
        if self.announced.as_ref() != Some(&news) {
            self.announced = Some(news.clone());
            (self.feedback)(news);
        }
    }
}
