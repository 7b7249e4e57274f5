//! What is costly to find out about a node, and is kept from one look to the next.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::discover::KnownVersions;
use super::mounts::Unanswered;
use super::process::Process;

#[derive(Default)]
pub struct Remembered {
    /// The result of the last scan of /proc.
    pub processes: Option<Vec<Process>>,
    pub versions: KnownVersions,
    pub unanswered: Unanswered,
}

/// A [`super::Root`] and its clones share one. Its users check each entry against the node before use.
#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<Remembered>>);

impl Memory {
    /// Nothing slow may be done under the guard, because every thread that looks at the node takes it.
    pub fn lock(&self) -> MutexGuard<'_, Remembered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Memory").finish_non_exhaustive()
    }
}
