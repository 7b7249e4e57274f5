//! Shares one snapshot of the node among the probes and the log readers.

use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::lock;
use crate::config::Settings;
use crate::host::{Layout, Root, Snapshot};

pub struct Snapshots {
    root: Root,
    settings: Arc<Settings>,
    /// The latest snapshot, and when discovery began for it.
    latest: Mutex<Option<(Arc<Snapshot>, Instant)>>,
    /// It is held during discovery, which can hang on a sick disk.
    discovering: Mutex<()>,
    on_new_layout: Box<dyn Fn(&Layout) + Send + Sync>,
}

impl Snapshots {
    pub fn new(
        root: Root,
        settings: Arc<Settings>,
        on_new_layout: impl Fn(&Layout) + Send + Sync + 'static,
    ) -> Self {
        Self {
            root,
            settings,
            latest: Mutex::default(),
            discovering: Mutex::default(),
            on_new_layout: Box::new(on_new_layout),
        }
    }

    pub fn latest(&self) -> Option<Arc<Snapshot>> {
        lock(&self.latest).as_ref().map(|(snapshot, _)| snapshot.clone())
    }

    /// A snapshot that is at most `max_age` old. While another thread is discovering, a caller that
    /// allows any age gets the previous one instead of waiting.
    pub fn get(&self, max_age: Duration, newest_entry: Option<&(Timestamp, String)>) -> Arc<Snapshot> {
        let asked = Instant::now();
        let young = || lock(&self.latest).clone().filter(|(_, taken)| *taken + max_age >= asked);
        let _discovering = match (young(), self.discovering.try_lock(), self.latest()) {
            (Some((snapshot, _)), ..) => return snapshot,
            (None, Ok(guard), _) => guard,
            (None, Err(TryLockError::WouldBlock), Some(previous)) if !max_age.is_zero() => return previous,
            (None, Err(TryLockError::Poisoned(guard)), _) => guard.into_inner(),
            (None, Err(TryLockError::WouldBlock), _) => lock(&self.discovering),
        };
        if let Some((snapshot, _)) = young() {
            return snapshot;
        }
        let started = Instant::now();
        let snapshot = Arc::new(Snapshot::take(&self.root, &self.settings, newest_entry));
        let previous = lock(&self.latest).replace((snapshot.clone(), started));
        if previous.is_none_or(|(previous, _)| previous.layout != snapshot.layout) {
            (self.on_new_layout)(&snapshot.layout);
        }
        snapshot
    }
}
