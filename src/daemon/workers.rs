//! The threads that read the node: the scheduler of the probes, and a follower for each log. A
//! reload replaces them all.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::scheduler::{Message, Scheduler};
use super::snapshots::Snapshots;
use super::{Event, Events, Work, follow, monitors, spawn};
use crate::engine::{Engine, News, Setup};
use crate::host::{Layout, Root, Waker};
use crate::model::ApiView;
use crate::npd::Ledger;
use crate::probe::{Known, PROBES, ProbeKind};
use crate::source::journal::JournalFollower;
use crate::source::{self, Start};

/// A worker that takes longer than this to end hangs, and must not keep reloads from being made.
const RETIREMENT: Duration = Duration::from_secs(5);

/// A worker's way to the loop.
#[derive(Clone)]
pub struct Link {
    events: Events,
    generation: u64,
    retired: Arc<AtomicBool>,
}

impl Link {
    /// Blocks while the loop is busy, which is what bounds a storm.
    pub fn send(&self, work: Vec<Work>) {
        _ = self.events.send(Event::Work(self.generation, work));
    }

    pub fn is_retired(&self) -> bool {
        self.retired.load(Ordering::Relaxed)
    }
}

pub struct Workers {
    link: Link,
    scheduler: Sender<Message>,
    /// Each follower has one, so that it ends with its generation and frees its inotify instance.
    wakers: Vec<Waker>,
    pub names: Vec<&'static str>,
    /// What the scheduler was last told, and when.
    told: (Known, Timestamp),
    hold_ends: Vec<Option<Timestamp>>,
    /// The link that the threads of the previous generation hold until they end, and when they were told to.
    predecessors: Option<(Weak<AtomicBool>, Instant)>,
}

impl Workers {
    pub fn start(
        root: &Root,
        setup: &Setup,
        engine: &Engine,
        ledger: &Ledger,
        events: &Events,
        generation: u64,
    ) -> Result<Self> {
        let link = Link { events: events.clone(), generation, retired: Arc::default() };
        let followers: Vec<_> = source::followers(&setup.settings).collect();
        let (sender, messages) = mpsc::channel();
        let mut workers = Self {
            link: link.clone(),
            scheduler: sender.clone(),
            wakers: followers.iter().map(|_| Waker::default()).collect(),
            names: PROBES
                .iter()
                .map(|kind| kind.name)
                .chain(followers.iter().map(|kind| kind.name))
                .collect(),
            told: (engine.known(), Timestamp::now()),
            hold_ends: vec![None; PROBES.len()],
            predecessors: None,
        };

        let (to_loop, scheduler, wakers) = (link.clone(), sender.clone(), workers.wakers.clone());
        let snapshots =
            Arc::new(Snapshots::new(root.clone(), setup.settings.clone(), move |layout: &Layout| {
                to_loop.send(vec![Work::News(News::Layout(Box::new(layout.clone())))]);
                _ = scheduler.send(Message::LayoutChanged);
                wakers.iter().for_each(Waker::wake);
            }));
        let scheduler = Scheduler {
            settings: setup.settings.clone(),
            snapshots: snapshots.clone(),
            link: link.clone(),
            known: Arc::new(engine.known()),
            sender,
            is_first_start: engine.state.positions.is_empty(),
        };
        scheduler.start(root.clone(), PROBES, messages)?;

        let since = Timestamp::now().checked_sub(setup.settings.look_back).unwrap_or_default();
        let (mut tap, wakers) = monitors::start(root, setup, ledger, &link)?;
        workers.wakers.extend(wakers);
        for (kind, waker) in followers.into_iter().zip(workers.wakers.clone()) {
            let start = Start { position: engine.state.positions.get(kind.name).cloned(), since };
            let (root, setup, link, snapshots) =
                (root.clone(), setup.clone(), link.clone(), snapshots.clone());
            let mut tap =
                if kind.name == source::JOURNAL { std::mem::take(&mut tap) } else { Default::default() };
            spawn(kind.name, move || {
                tap.catch_up(&root, &start);
                let follower = match tap.is_empty() {
                    true => (kind.open)(&root, &setup.settings, start),
                    false => Box::new(
                        JournalFollower::new(&root, &setup.settings, start).with_tags(tap.tags.clone(), None),
                    ),
                };
                follow::follow(kind.name, follower, tap, setup.catalogue, &snapshots, &link, &waker);
            })?;
        }
        Ok(workers)
    }

    pub fn give_way_to(&mut self, mut next: Self) {
        next.predecessors = Some((Arc::downgrade(&self.link.retired), Instant::now()));
        *self = next;
    }

    /// A reload waits for this, so that reloads in quick succession do not pile up threads and their memory.
    pub fn predecessors_have_ended(&self) -> bool {
        self.predecessors
            .as_ref()
            .is_none_or(|(link, since)| link.strong_count() == 0 || since.elapsed() > RETIREMENT)
    }

    pub fn hostname_changed(&self) {
        _ = self.scheduler.send(Message::HostnameChanged);
    }

    pub fn generation(&self) -> u64 {
        self.link.generation
    }

    /// Tells the scheduler what the engine has learnt, and which probes should look because of it.
    pub fn inform(&mut self, engine: &Engine, now: Timestamp) {
        let (before, then) = std::mem::replace(&mut self.told, (engine.known(), now));
        let known = &self.told.0;
        let send = |message| _ = self.scheduler.send(message);
        if *known != before {
            send(Message::Known(Box::new(known.clone())));
        }
        for (index, kind) in PROBES.iter().enumerate() {
            if facts(kind, known, now) != facts(kind, &before, then) {
                send(Message::LookSoon(index));
            }
            let hold_ends = engine.state.timeline.next_look(kind.name);
            if std::mem::replace(&mut self.hold_ends[index], hold_ends) != hold_ends {
                send(Message::HoldEnds(index, hold_ends));
            }
        }
    }
}

/// What is worth a look of `kind` when it changes. The same facts with a later time are not.
fn facts<'a>(kind: &ProbeKind, known: &'a Known, now: Timestamp) -> impl PartialEq + 'a {
    let api = known.api.clone().map(|view| ApiView { time: Timestamp::default(), clock: None, ..view });
    let logged =
        known.logged.iter().filter(|(reason, lines)| kind.is_woken_by(reason) && lines.is_current(now));
    (
        api,
        known.newest_entry.as_ref().map(|(_, hostname)| hostname),
        logged.map(|(reason, _)| reason).collect::<Vec<_>>(),
    )
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.link.retired.store(true, Ordering::Relaxed);
        _ = self.scheduler.send(Message::Stop);
        self.wakers.iter().for_each(Waker::wake);
    }
}
