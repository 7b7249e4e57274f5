//! Tells the loop when `nodehound silence` has changed the silences.

use std::time::Duration;

use anyhow::Result;

use super::{Event, Events, spawn};
use crate::model::Silence;
use crate::store::{StateDir, silences};

/// The checkpoint's directory changes too often to be worth an inotify instance.
const POLL: Duration = Duration::from_secs(2);

/// Gives those that are set now, so that a restart announces nothing that is silenced.
pub fn follow(dir: StateDir, events: Events) -> Result<Vec<Silence>> {
    let (mut seen, present) = (silences::stamp(&dir), silences::read_or_none(&dir));
    spawn("silences", move || {
        loop {
            std::thread::sleep(POLL);
            let has_changed = std::mem::replace(&mut seen, silences::stamp(&dir)) != seen;
            if has_changed && events.send(Event::Silences(silences::read_or_none(&dir))).is_err() {
                return;
            }
        }
    })?;
    Ok(present)
}
