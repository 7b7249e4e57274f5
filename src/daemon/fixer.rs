//! Reconciles the probes' faults with the repairs, on a thread of its own.

use std::cell::Cell;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Event, Events, spawn};
use crate::config::FixMode;
use crate::engine::{Engine, Setup};
use crate::fix::{Actor, Guard, Job, Outcome, RepairLog};
use crate::host::{Root, Snapshot};
use crate::model::{NodeIdentity, Target};
use crate::probe::Known;
use crate::sink::kubernetes;
use crate::store::{Checkpoint, StateDir};
use crate::text::sha256;

const API_TIMEOUT: Duration = Duration::from_secs(3);
/// A refused repair is looked at again this often, and the API server asked at most this often.
const RETRY: Duration = Duration::from_secs(5);
const ASK_AGAIN: Duration = Duration::from_secs(30);

struct Order {
    jobs: Vec<Job>,
    setup: Setup,
    known: Known,
    paused: bool,
}

pub struct Done {
    /// Plans and refusals, which stand until the node changes.
    standing: Vec<Outcome>,
    /// The repair log, which also holds what `fix` did from the command line and at boot.
    history: Option<Vec<Outcome>>,
    paused: Option<bool>,
    /// Some repair is still half done, since a pause or a failure kept it from being recovered.
    unfinished: bool,
}

pub struct Fixer {
    /// No order asks only for a look at the repair log.
    orders: Sender<Option<Order>>,
    busy: bool,
    unfinished: bool,
    /// What the last order was for, and when it was given.
    last: Option<(Vec<JobKey>, Instant)>,
}

/// A repair, its subject and its facts. The job is new when one of them is.
type JobKey = (&'static str, String, Option<Target>);

impl Fixer {
    pub fn start(root: Root, dir: StateDir, events: Events) -> Result<Self> {
        let (orders, queue) = mpsc::channel::<Option<Order>>();
        spawn("fixer", move || {
            let (asked, mut logged) = (Cell::new(None), RepairLog::modified(&dir));
            for order in queue {
                let done = order.map(|order| carry_out(&root, order, &asked));
                let has_changed = std::mem::replace(&mut logged, RepairLog::modified(&dir)) != logged;
                if let Some(event) =
                    done.map(Event::Repairs).or(has_changed.then_some(Event::RepairLogChanged))
                {
                    _ = events.send(event);
                }
            }
        })?;
        Ok(Self { orders, busy: false, unfinished: false, last: None })
    }

    /// A call that makes it look at the repair log, since a person may repair what the daemon has not even opened.
    pub fn log_checker(&self) -> impl Fn() + use<> {
        let orders = self.orders.clone();
        move || _ = orders.send(None)
    }

    /// Returns whether a repair may be about to be made for the first time.
    pub fn reconcile(&mut self, jobs: Vec<Job>, engine: &Engine) -> bool {
        let key = |job: &Job| (job.repair.name(), job.subject.clone(), job.fault.target.clone());
        let targets: Vec<_> = jobs.iter().map(key).collect();
        let acts = jobs.iter().any(|job| engine.setup.settings.fix.mode(job.repair.name()) == FixMode::On);
        let is_new = self.last.as_ref().is_none_or(|(last, _)| *last != targets);
        let waited = |pause: Duration| self.last.as_ref().is_some_and(|(_, at)| at.elapsed() >= pause);
        let is_due = (acts && waited(RETRY)) || (self.unfinished && waited(ASK_AGAIN));
        if self.busy || !(is_new || is_due) {
            return false;
        }
        self.last = Some((targets, Instant::now()));
        let order =
            Order { jobs, setup: engine.setup.clone(), known: engine.known(), paused: engine.state.paused };
        self.busy = self.orders.send(Some(order)).is_ok();
        acts && is_new
    }

    /// Makes the next round give an order, although the faults are the same.
    pub fn forget(&mut self) {
        self.last = None;
    }

    /// The outcomes that have not been reported before.
    pub fn finish(&mut self, done: Done, saved: &mut Checkpoint) -> Vec<Outcome> {
        (self.busy, self.unfinished) = (false, done.unfinished);
        saved.paused = done.paused.unwrap_or(saved.paused);
        let mut news = Vec::new();
        if let Some(history) = done.history {
            let newest = history.last().and_then(|outcome| outcome.fix.id).unwrap_or(0);
            let reported = std::mem::replace(&mut saved.reported_repair, newest);
            news.extend(history.into_iter().filter(|outcome| outcome.fix.id > Some(reported)));
        }
        let reported = std::mem::take(&mut saved.reported_plans);
        for outcome in done.standing {
            let digest = sha256(
                format!("{}\n{}\n{}", outcome.problem.subject, outcome.fix.message, outcome.fix.diff)
                    .as_bytes(),
            );
            news.extend((!reported.contains(&digest)).then_some(outcome));
            saved.reported_plans.push(digest);
        }
        news
    }
}

/// `held_back` is when the API server's answer last held a repair back.
fn carry_out(root: &Root, order: Order, held_back: &Cell<Option<Instant>>) -> Done {
    let Order { jobs, setup: Setup { settings, catalogue }, known, paused } = order;
    let answer = Cell::new(None);
    let ask = |node: &Snapshot, identity: &NodeIdentity| {
        let hopeless = paused || jobs.iter().all(|job| job.repair.plan(node, &job.fault).is_err());
        if hopeless && held_back.get().is_some_and(|at| at.elapsed() < ASK_AGAIN) {
            return None;
        }
        held_back.set(Some(Instant::now()));
        kubernetes::ask(node, identity, &settings, API_TIMEOUT).inspect(|view| answer.set(view.paused))
    };
    let mut guard =
        Guard { root, settings: &settings, reasons: &catalogue.reasons, known, paused, ask_api: &ask };
    let outcomes: Vec<_> = jobs.iter().filter_map(|job| guard.handle(job, Actor::Daemon)).collect();
    let history = guard.history().ok();
    Done {
        unfinished: history.iter().flatten().any(|record| !record.is_finished()),
        standing: outcomes.into_iter().filter(|outcome| outcome.fix.id.is_none()).collect(),
        history: history.map(|records| {
            records.iter().take_while(|record| record.is_finished()).map(Outcome::of).collect()
        }),
        paused: answer.get(),
    }
}
