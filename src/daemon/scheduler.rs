//! Decides when each probe looks.
//!
//! A probe has at most one look under way, so one that hangs costs one thread however long it hangs.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use nix::time::ClockId;

use super::looks::{Job, Looks, Taken};
use super::snapshots::Snapshots;
use super::workers::Link;
use super::{Work, lock, spawn, triggers};
use crate::config::Settings;
use crate::engine::News;
use crate::host::{Root, Waker};
use crate::probe::{INTERVAL, Known, Look, Next, Probe, ProbeKind};

/// However many triggers come, a probe rests this long between two looks.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// A storm of lines that a probe keeps disproving would otherwise have it look ten times a second.
const PAUSE_FOR_LINES: Duration = Duration::from_secs(1);
/// However long a probe wants to wait, it looks this often, so that one that hangs is noticed.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// Routine looks are brought forward to a multiple of this, so that they are taken together.
const TICK: Duration = Duration::from_secs(10);

/// A probe is named by its position in the table.
pub enum Message {
    Known(Box<Known>),
    /// A line of a log or an answer of the API server bears on this probe.
    LookSoon(usize),
    /// When this probe has to look to serve a hold, if it has one running.
    HoldEnds(usize, Option<Timestamp>),
    FilesChanged(usize),
    MayHaveChanged(usize),
    HostnameChanged,
    NetworkChanged,
    LayoutChanged,
    Finished(Vec<(usize, Next)>),
    Stop,
}

struct Slot {
    kind: &'static ProbeKind,
    probe: Arc<Mutex<Box<dyn Probe>>>,
    is_looking: bool,
    due: Instant,
    rested: Instant,
    hold_ends: Option<Timestamp>,
    last_look: Option<Timestamp>,
    files_changed: bool,
    watched: Vec<PathBuf>,
    watches_network: bool,
}

impl Slot {
    fn next_look(&self, now: Instant) -> Option<Instant> {
        let hold_ends = self.hold_ends.filter(|end| Some(*end) > self.last_look);
        let left =
            hold_ends.map(|end| Duration::try_from(end.duration_since(Timestamp::now())).unwrap_or_default());
        let for_hold = left.map_or(self.due, |left| now + left.min(LONGEST_PAUSE));
        (!self.is_looking).then(|| self.due.min(for_hold).max(self.rested))
    }
}

pub struct Scheduler {
    pub settings: Arc<Settings>,
    pub snapshots: Arc<Snapshots>,
    pub link: Link,
    pub known: Arc<Known>,
    pub sender: Sender<Message>,
    /// With no saved state, nothing has shown a probe to be blind to what the logs say, so its
    /// first pass ends every older line.
    pub is_first_start: bool,
}

impl Scheduler {
    pub fn start(self, root: Root, probes: &[&'static ProbeKind], messages: Receiver<Message>) -> Result<()> {
        let slot = |&kind: &&'static ProbeKind| Slot {
            kind,
            probe: Arc::new(Mutex::new(kind.start(&self.known, false))),
            is_looking: false,
            due: Instant::now(),
            rested: Instant::now(),
            hold_ends: None,
            last_look: None,
            files_changed: false,
            watched: Vec::new(),
            // A change may come during the first look, before the probe has asked for it.
            watches_network: true,
        };
        let slots = probes.iter().map(slot).collect();
        let ((wish, wishes), sender) = (mpsc::channel(), self.sender.clone());
        let waker = Waker::default();
        let to_triggers = waker.clone();
        spawn("triggers", move || triggers::watch(&root, &wishes, waker, &sender))?;
        spawn("scheduler", move || {
            self.run(slots, &messages, wish, &to_triggers);
            to_triggers.nudge();
        })
    }

    fn run(
        mut self,
        mut slots: Vec<Slot>,
        messages: &Receiver<Message>,
        wishes: Sender<(usize, Vec<PathBuf>)>,
        triggers: &Waker,
    ) {
        let (started, mut under_way) = (Instant::now(), Vec::<Looks>::new());
        loop {
            let now = Instant::now();
            under_way.iter().filter(|looks| looks.overdue_at <= now).for_each(Looks::spread_out);
            let due = slots
                .iter_mut()
                .enumerate()
                .filter(|(_, slot)| slot.next_look(now).is_some_and(|at| at <= now));
            let jobs: VecDeque<_> = due.map(|(index, slot)| self.job(index, slot)).collect();
            if !jobs.is_empty() {
                under_way.push(Looks::start(jobs, self.link.clone(), self.sender.clone()));
            }
            under_way.retain(Looks::hold_something_up);
            let overdue = under_way.iter().map(|looks| looks.overdue_at);
            let next = slots.iter().filter_map(|slot| slot.next_look(now)).chain(overdue).min();
            let next = next.unwrap_or(now + LONGEST_PAUSE);
            let message = messages.recv_timeout(next.saturating_duration_since(Instant::now()));
            let now = Instant::now();
            let mut bring_forward = |wanted: &dyn Fn(usize, &ProbeKind) -> bool| {
                let chosen = slots.iter_mut().enumerate().filter(|(index, slot)| wanted(*index, slot.kind));
                chosen.for_each(|(_, slot)| slot.due = now);
            };
            match message {
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Message::Known(known)) => self.known = Arc::from(known),
                Ok(Message::MayHaveChanged(probe)) => bring_forward(&|index, _| index == probe),
                Ok(Message::LookSoon(probe)) => {
                    let slot = &mut slots[probe];
                    slot.due = slot.due.min(now.max(slot.rested + PAUSE_FOR_LINES));
                }
                Ok(Message::HostnameChanged) => bring_forward(&|_, kind| kind.needs_fresh_snapshot),
                Ok(Message::LayoutChanged) => bring_forward(&|_, kind| !kind.needs_fresh_snapshot),
                Ok(Message::HoldEnds(probe, time)) => slots[probe].hold_ends = time,
                Ok(Message::FilesChanged(probe)) => {
                    (slots[probe].due, slots[probe].files_changed) = (now, true)
                }
                Ok(Message::NetworkChanged) => {
                    for slot in slots.iter_mut().filter(|slot| slot.watches_network) {
                        (slot.due, slot.files_changed) = (now, true);
                    }
                }
                Ok(Message::Finished(finished)) => {
                    for (probe, Next { after, watch, watch_network }) in finished {
                        let slot = &mut slots[probe];
                        slot.watches_network = watch_network;
                        (slot.is_looking, slot.rested) = (false, now + SHORTEST_PAUSE);
                        slot.due = slot.due.min(started + due_after(now - started, after));
                        if slot.watched != watch {
                            slot.watched.clone_from(&watch);
                            _ = wishes.send((probe, watch));
                            triggers.nudge();
                        }
                    }
                }
            }
        }
    }

    fn job(&self, index: usize, slot: &mut Slot) -> Job {
        let (time, files_changed) = (Timestamp::now(), std::mem::take(&mut slot.files_changed));
        let passes_count = slot.last_look.replace(time).is_none() && self.is_first_start;
        // A trigger that comes during the look brings this forward again.
        (slot.is_looking, slot.due) = (true, Instant::now() + 2 * LONGEST_PAUSE);

        let (kind, probe, known) = (slot.kind, slot.probe.clone(), self.known.clone());
        let (settings, snapshots) = (self.settings.clone(), self.snapshots.clone());
        Box::new(move || {
            let started = thread_cpu_time();
            // The margin spares a discovery when the probe that needs fresh snapshots is just about to make one.
            let max_age =
                if kind.needs_fresh_snapshot { Duration::ZERO } else { INTERVAL + Duration::from_secs(5) };
            let (node, mut probe) = (snapshots.get(max_age, known.newest_entry.as_ref()), lock(&probe));
            let (mut report, next) = kind
                .run(&mut **probe, &Look { node: &node, settings: &settings, known: &known, files_changed });
            report.changed |= passes_count;
            let news =
                News::Look { probe: kind.name, report: Box::new(report), memory: probe.memory(), time };
            let spent = Work::Spent(kind.name, thread_cpu_time().saturating_sub(started));
            Taken { probe: index, next, work: [spent, Work::News(news)] }
        })
    }
}

/// When a look is due that a probe asks for at `now`. Both times count from the scheduler's start.
fn due_after(now: Duration, after: Duration) -> Duration {
    let asked = now + after.min(LONGEST_PAUSE);
    if after < TICK { asked } else { Duration::from_secs(asked.as_secs() / TICK.as_secs() * TICK.as_secs()) }
}

fn thread_cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routine_looks_fall_on_a_tick_and_none_is_late() {
        let due = |now, after| due_after(Duration::from_millis(now), Duration::from_secs(after)).as_millis();
        assert_eq!(
            [due(20_040, 10), due(29_000, 30), due(20_040, 3), due(0, 600)],
            [30_000, 50_000, 23_040, 60_000]
        );
    }
}
