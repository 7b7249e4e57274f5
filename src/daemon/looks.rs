//! Takes the looks that are due together.
//!
//! On an idle node, waking a thread costs more than most looks do. So one thread takes them in turn, and the
//! loop hears of them all at once. Once that has taken too long, each look that is left gets a thread of its own.

use std::collections::VecDeque;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::scheduler::Message;
use super::workers::Link;
use super::{Work, lock, spawn};
use crate::probe::Next;

/// A look that hangs delays the others by no more than this.
const HEAD_START: Duration = Duration::from_millis(100);

pub struct Taken {
    pub probe: usize,
    pub next: Next,
    pub work: [Work; 2],
}

pub type Job = Box<dyn FnOnce() -> Taken + Send>;

struct Queue {
    waiting: VecDeque<Job>,
    taken: Vec<Taken>,
    is_overdue: bool,
}

#[derive(Clone)]
pub struct Looks {
    queue: Arc<Mutex<Queue>>,
    link: Link,
    scheduler: Sender<Message>,
    pub overdue_at: Instant,
}

impl Looks {
    pub fn start(waiting: VecDeque<Job>, link: Link, scheduler: Sender<Message>) -> Self {
        let queue = Arc::new(Mutex::new(Queue { waiting, taken: Vec::new(), is_overdue: false }));
        let looks = Self { queue, link, scheduler, overdue_at: Instant::now() + HEAD_START };
        looks.add_thread();
        looks
    }

    /// Whether any look or any result waits behind the look that is being taken.
    pub fn hold_something_up(&self) -> bool {
        let queue = lock(&self.queue);
        let is_empty = queue.waiting.is_empty() && queue.taken.is_empty();
        !queue.is_overdue && !is_empty
    }

    pub fn spread_out(&self) {
        let left = {
            let mut queue = lock(&self.queue);
            queue.is_overdue = true;
            queue.waiting.len()
        };
        self.report();
        (0..left).for_each(|_| self.add_thread());
    }

    fn add_thread(&self) {
        let looks = self.clone();
        // A node that is out of tasks is one that needs its probes most.
        if spawn("probes", move || looks.take_in_turn()).is_err() {
            self.take_in_turn();
        }
    }

    fn take_in_turn(&self) {
        let next = || lock(&self.queue).waiting.pop_front();
        while let Some(job) = next() {
            let taken = job();
            let mut queue = lock(&self.queue);
            queue.taken.push(taken);
            if queue.is_overdue || queue.waiting.is_empty() {
                drop(queue);
                self.report();
            }
        }
    }

    fn report(&self) {
        let taken = std::mem::take(&mut lock(&self.queue).taken);
        let (finished, work): (Vec<_>, Vec<_>) =
            taken.into_iter().map(|it| ((it.probe, it.next), it.work)).unzip();
        if !finished.is_empty() {
            self.link.send(work.into_flattened());
            _ = self.scheduler.send(Message::Finished(finished));
        }
    }
}
