//! The daemon. One loop owns the diagnosis and never blocks. All I/O is on other threads.

mod clock;
mod commands;
mod fixer;
mod follow;
mod heap;
mod hostname;
mod http;
mod imported;
mod looks;
mod monitor;
mod monitors;
mod publish;
mod routes;
mod saver;
mod scheduler;
mod serve;
mod snapshots;
mod standby;
mod triggers;
mod workers;

use std::sync::mpsc::SyncSender;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
pub use http::{SOCKET, socket_path};
pub use serve::{Options, run};

use crate::engine::News;
use crate::sink::kubernetes::Feedback;

/// What the loop is told.
enum Event {
    /// From a worker of the given generation. A reload starts a new one. The loop takes all of it in before it
    /// saves or reloads, so no line is counted without the position that lies past it.
    Work(u64, Vec<Work>),
    /// `nodehound clear` asks that this condition of theirs be False again.
    Clear(String),
    Kubernetes(Box<Feedback>),
    Repairs(fixer::Done),
    RepairLogChanged,
    HostnameChanged,
    Silences(Vec<crate::model::Silence>),
    Reload,
    Stop,
    /// A daemon that does not stand by wants the state directory.
    GiveWay,
}

enum Work {
    News(News),
    /// The CPU time of one look of this probe.
    Spent(&'static str, Duration),
    /// From node-problem-detector's monitors.
    Findings(crate::npd::Batch),
}

type Events = SyncSender<Event>;

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(work).context("cannot start a thread")?;
    Ok(())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
