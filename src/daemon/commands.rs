//! Hears what `nodehound silence`, `fix` and `undo` have written to the state directory.

use std::time::Duration;

use anyhow::Result;

use super::{Event, Events, spawn};
use crate::host::{Waker, Watcher};
use crate::model::Silence;
use crate::store::{StateDir, silences};

/// A checkpoint is saved in several steps, which need not each wake the thread.
const DEBOUNCE: Duration = Duration::from_millis(200);

/// Gives the silences that are set now, so that a restart announces nothing that is silenced.
/// `on_change` is called after any file of the directory has changed.
pub fn follow(dir: StateDir, events: Events, on_change: impl Fn() + Send + 'static) -> Result<Vec<Silence>> {
    let (mut seen, present) = (silences::stamp(&dir), silences::read_or_none(&dir));
    spawn("commands", move || {
        let mut watcher = Watcher::new(Waker::default());
        loop {
            watcher.watch([dir.path().into()]);
            on_change();
            let has_changed = std::mem::replace(&mut seen, silences::stamp(&dir)) != seen;
            if has_changed && events.send(Event::Silences(silences::read_or_none(&dir))).is_err() {
                return;
            }
            watcher.wait(Duration::MAX);
            std::thread::sleep(DEBOUNCE);
            watcher.wait(Duration::ZERO);
        }
    })?;
    Ok(present)
}
