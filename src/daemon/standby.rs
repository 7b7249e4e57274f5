//! `run --standby`: where the service and the DaemonSet share a node, only the service works.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Mutex;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Event, Events, lock, spawn};
use crate::sink::board::Board;
use crate::store::{DaemonLock, StateDir};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Longer than the service takes to restart.
const ABSENT_LOOKS: u32 = 10;

/// Gives the lock once no other daemon has or wants it, or nothing if told to stop first.
pub fn wait_for_turn(
    dir: &StateDir,
    board: &Mutex<Board>,
    events: &Receiver<Event>,
) -> Result<Option<DaemonLock>> {
    let (mut looks_left, mut said) = (0, false);
    loop {
        looks_left = if DaemonLock::is_claimed(dir) { ABSENT_LOOKS } else { looks_left.max(1) - 1 };
        if looks_left == 0
            && let Some(taken) = DaemonLock::take_if_free(dir)?
        {
            lock(board).standing_by = false;
            if said {
                log::info!("taking over: the other nodehound has gone");
            }
            return Ok(Some(taken));
        }
        if !std::mem::replace(&mut said, true) {
            log::info!("standing by: another nodehound runs on {}", dir.path().display());
        }
        lock(board).beat = Instant::now();
        if let Ok(Event::Stop) = events.recv_timeout(LOOK_EVERY) {
            return Ok(None);
        }
    }
}

/// Tells the loop when another daemon claims the directory.
pub fn watch_for_claim(dir: StateDir, events: Events) -> Result<()> {
    spawn("standby", move || {
        while !DaemonLock::is_claimed(&dir) {
            std::thread::sleep(LOOK_EVERY);
        }
        _ = events.send(Event::GiveWay);
    })
}

/// Starts this program anew in the same process, which frees every lock, thread and socket.
pub fn start_over() -> anyhow::Error {
    let mut arguments = std::env::args_os();
    let error =
        Command::new("/proc/self/exe").arg0(arguments.next().unwrap_or_default()).args(arguments).exec();
    anyhow::Error::new(error).context("cannot go back to standing by")
}
