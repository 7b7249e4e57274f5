//! Start-up, the loop, reload and shutdown.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use nix::sys::signal::{SigSet, Signal};
use sd_notify::NotifyState;
use tokio::sync::watch;

use super::clock::Clock;
use super::fixer::Fixer;
use super::heap::Trimmer;
use super::http::{self, Listen};
use super::monitor::Monitor;
use super::publish::Publisher;
use super::workers::Workers;
use super::{Event, Events, commands, standby};
use crate::config::Sources;
use crate::engine::Setup;
use crate::host::Root;
use crate::host::machine::{self, Machine};
use crate::model::{Check, Outcome};
use crate::npd::logs::boot_id;
use crate::sink::board::Board;
use crate::sink::local::{Destination, LocalSink};
use crate::sink::{SINKS, Wiring};
use crate::store::{Checkpoint, DaemonLock, StateDir};

const QUEUE_LENGTH: usize = 4;
const IDLE_ROUND: Duration = Duration::from_secs(5);
/// On a running node the probes bring on a round before this, so the loop does not wake by itself.
const CALM_ROUND: Duration = Duration::from_secs(15);
/// In a storm, the diagnosis is drawn no more often than this.
const BUSY_ROUND: Duration = Duration::from_millis(50);
/// Lets a quick repair be reported before the resolution that it brings.
const REPAIR_HEAD_START: Duration = Duration::from_secs(1);

pub struct Options {
    pub root: Root,
    pub sources: Sources,
    pub destination: Destination,
    pub standby: bool,
}

pub fn run(Options { root, sources, destination, standby }: Options) -> Result<()> {
    // A reload that is asked for during start-up waits for its handler, instead of ending the process.
    let hangup = SigSet::from(Signal::SIGHUP);
    hangup.thread_block()?;
    let local = LocalSink::start(destination).context("cannot start a thread")?;
    let setup = Setup::load(&sources)?;
    let dir = StateDir::new(&setup.settings.state_dir);
    let mut held = if standby { None } else { DaemonLock::claim(&dir)? };

    let (events, inbox) = mpsc::sync_channel(QUEUE_LENGTH);
    let board = Board {
        beat: Instant::now(),
        ready: false,
        standing_by: standby,
        report: Default::default(),
        metrics: Default::default(),
        npd: Default::default(),
    };
    let board = Arc::new(Mutex::new(board));
    let state_dir = Some(dir.path().to_owned());
    let listen = watch::Sender::new(Listen {
        tcp: Listen::addresses(&setup.settings, standby),
        state_dir: state_dir.clone().filter(|_| !standby),
    });
    http::start(board.clone(), listen.subscribe(), events.clone())?;
    hangup.thread_unblock()?;
    if standby {
        let Some(turn) = standby::wait_for_turn(&dir, &board, &inbox)? else { return Ok(()) };
        held = Some(turn);
        listen.send_replace(Listen { tcp: Listen::addresses(&setup.settings, false), state_dir });
        standby::watch_for_claim(dir.clone(), events.clone())?;
    }

    let saved = Checkpoint::open(&dir, Machine::of(&root));
    let mut saved = saved.with_context(|| format!("cannot read the state in {}", dir.path().display()))?;
    saved.npd.adopt(&setup.catalogue.npd, &boot_id(&root), Timestamp::now());
    let mut monitor = Monitor::new(setup, saved, Timestamp::now(), machine::uptime(&root));
    let fixer = Fixer::start(root.clone(), dir.clone(), events.clone())?;
    monitor.engine.silences = commands::follow(dir.clone(), events.clone(), fixer.log_checker())?;
    let takers: Vec<_> = SINKS.iter().filter(|kind| kind.takes_changes).map(|kind| kind.name).collect();
    monitor.engine.state.outbox.serve(&takers);
    let (engine, to_loop) = (&monitor.engine, events.clone());
    let publisher = Publisher::new(&Wiring {
        root: &root,
        settings: &engine.setup.settings,
        dir: &dir,
        saved: &engine.state,
        output: &local,
        board: &board,
        feedback: Arc::new(move |feedback| _ = to_loop.send(Event::Kubernetes(Box::new(feedback)))),
    })?;
    super::hostname::watch(root.clone(), events.clone())?;
    let workers = Workers::start(&root, &engine.setup, engine, &engine.state.npd, &events, 0)?;
    monitor.expect(&workers.names, Timestamp::now());
    _ = sd_notify::notify(&[NotifyState::Ready]);

    let mut daemon = Daemon { root, sources, events, listen, monitor, publisher, workers, fixer };
    let last = daemon.serve(&inbox);
    _ = sd_notify::notify(&[NotifyState::Stopping]);
    daemon.publisher.finish(&mut daemon.monitor.engine.state);
    _ = std::fs::remove_file(dir.file(http::SOCKET));
    drop(held);
    match last {
        Event::GiveWay => Err(standby::start_over()),
        _ => Ok(()),
    }
}

struct Daemon {
    root: Root,
    sources: Sources,
    events: Events,
    listen: watch::Sender<Listen>,
    monitor: Monitor,
    publisher: Publisher,
    workers: Workers,
    fixer: Fixer,
}

impl Daemon {
    /// Returns the event that ended it.
    fn serve(&mut self, inbox: &Receiver<Event>) -> Event {
        let longest_pause =
            sd_notify::watchdog_enabled().map_or(CALM_ROUND, |limit| CALM_ROUND.min(limit / 3));
        let mut clock = Clock::new(Timestamp::now(), Instant::now());
        let mut heap = Trimmer::new();
        // The next round is due at `latest`, or at `earliest` once there is news.
        let (mut earliest, mut latest, mut has_news) = (Instant::now(), Instant::now(), false);
        let mut last_round = Instant::now();
        let mut wants_reload = false;
        loop {
            let due = if has_news { earliest } else { latest };
            let event = inbox.recv_timeout(due.saturating_duration_since(Instant::now()));
            let now = Timestamp::now();
            if let Some(step) = clock.step(now, Instant::now()) {
                self.monitor.engine.clock_stepped(step);
            }
            has_news |= match event {
                Ok(last @ (Event::Stop | Event::GiveWay)) => return last,
                Ok(Event::Work(generation, work)) if generation == self.workers.generation() => {
                    work.into_iter().fold(false, |matters, work| matters | self.monitor.hear(work, now))
                }
                Ok(Event::Clear(condition)) => {
                    self.monitor.clear(&condition, now);
                    true
                }
                Ok(Event::Kubernetes(feedback)) => {
                    self.monitor.hear_kubernetes(*feedback);
                    true
                }
                Ok(Event::Repairs(done)) => {
                    let outcomes = self.fixer.finish(done, &mut self.monitor.engine.state);
                    outcomes.into_iter().for_each(|outcome| self.monitor.report_repair(outcome, now));
                    earliest = Instant::now();
                    true
                }
                Ok(Event::HostnameChanged) => {
                    self.workers.hostname_changed();
                    false
                }
                Ok(Event::RepairLogChanged) => {
                    self.fixer.forget();
                    true
                }
                Ok(Event::Silences(silences)) => {
                    self.monitor.engine.silences = silences;
                    true
                }
                Ok(Event::Reload) => {
                    wants_reload = true;
                    true
                }
                Ok(Event::Work(..)) | Err(_) => false,
            };
            if wants_reload && self.workers.predecessors_have_ended() {
                self.reload();
                (wants_reload, has_news) = (false, true);
            }
            if Instant::now() >= if has_news { earliest } else { latest } {
                let repairing = self.round(now);
                heap.trim_if_due();
                earliest = Instant::now() + if repairing { REPAIR_HEAD_START } else { BUSY_ROUND };
                (last_round, has_news) = (Instant::now(), wants_reload);
            }
            latest = last_round
                + longest_pause.min(if self.monitor.is_calm(now) { CALM_ROUND } else { IDLE_ROUND });
        }
    }

    /// Returns whether a repair has just been set off.
    fn round(&mut self, now: Timestamp) -> bool {
        let monitor = &mut self.monitor;
        monitor.evaluate(now);
        self.publisher.publish(monitor, now);
        _ = sd_notify::notify(&[NotifyState::Watchdog]);
        self.workers.inform(&monitor.engine, now);
        monitor.jobs(now).is_some_and(|jobs| self.fixer.reconcile(jobs, &monitor.engine))
    }

    fn reload(&mut self) {
        _ = NotifyState::monotonic_usec_now()
            .and_then(|now| sd_notify::notify(&[NotifyState::Reloading, now]));
        let refusal = Setup::load(&self.sources).and_then(|setup| self.switch_to(setup)).err();
        let refusal = refusal.map(|error| format!("not reloaded, so the old configuration stays: {error:#}"));
        match &refusal {
            None => log::info!("reloaded the configuration and the rules"),
            Some(refusal) => log::error!("{refusal}"),
        }
        self.monitor.refused_reload =
            refusal.map(|refusal| Check::new("configuration", Outcome::Fail, refusal));
        _ = sd_notify::notify(&[NotifyState::Ready]);
    }

    fn switch_to(&mut self, setup: Setup) -> Result<()> {
        let (old, new) = (&self.monitor.engine.setup.settings, &setup.settings);
        ensure!(old.state_dir == new.state_dir, "state-dir changes only with a restart");
        let generation = self.workers.generation() + 1;
        let mut ledger = self.monitor.engine.state.npd.clone();
        ledger.adopt(&setup.catalogue.npd, self.monitor.engine.state.npd.boot(), Timestamp::now());
        let workers =
            Workers::start(&self.root, &setup, &self.monitor.engine, &ledger, &self.events, generation)?;
        self.publisher.reload(new)?;
        if old.kubernetes != new.kubernetes {
            self.monitor.connection = None;
        }
        self.listen.send_modify(|listen| listen.tcp = Listen::addresses(new, false));
        self.monitor.engine.state.npd = ledger;
        self.monitor.engine.setup = setup;
        self.monitor.expect(&workers.names, Timestamp::now());
        self.workers.give_way_to(workers);
        self.fixer.forget();
        Ok(())
    }
}
