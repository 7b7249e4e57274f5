//! Writes checkpoints on a thread of its own, since a sick disk can take minutes.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::{lock, spawn};
use crate::store::{Checkpoint, StateDir};

/// Only the newest checkpoint is worth writing. The senders are dropped once it has been tried.
type Pending = Option<(Checkpoint, Vec<Sender<()>>)>;

pub struct Saver {
    pending: Arc<Mutex<Pending>>,
    nudge: SyncSender<()>,
    failures: Arc<AtomicU64>,
}

impl Saver {
    pub fn start(dir: StateDir) -> Result<Self> {
        let (nudge, nudges) = mpsc::sync_channel(1);
        let saver = Self { pending: Arc::default(), nudge, failures: Arc::default() };
        let (pending, failures) = (saver.pending.clone(), saver.failures.clone());
        spawn("saver", move || {
            let mut failing = false;
            for () in nudges {
                let Some((checkpoint, _waiting)) = lock(&pending).take() else { continue };
                let saved = dir.create().and_then(|()| checkpoint.save(&dir));
                match (&saved, failing) {
                    (Err(error), false) => {
                        log::warn!(
                            "cannot save state in {}: {error}; watching goes on, but a restart would forget",
                            dir.path().display()
                        );
                    }
                    (Ok(()), true) => log::info!("state is being saved again"),
                    _ => {}
                }
                failing = saved.is_err();
                failures.fetch_add(failing.into(), Ordering::Relaxed);
            }
        })?;
        Ok(saver)
    }

    /// The senders in `waiting` are dropped when the checkpoint is on disk, or cannot be.
    pub fn save(&self, checkpoint: Checkpoint, waiting: Vec<Sender<()>>) {
        let mut pending = lock(&self.pending);
        let mut all_waiting = pending.take().map(|(_, waiting)| waiting).unwrap_or_default();
        all_waiting.truncate(16);
        all_waiting.extend(waiting);
        *pending = Some((checkpoint, all_waiting));
        _ = self.nudge.try_send(());
    }

    pub fn failures(&self) -> u64 {
        self.failures.load(Ordering::Relaxed)
    }
}
