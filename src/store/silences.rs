//! The silences that `nodehound silence` has set. Only that command writes them.

use std::io;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{LoadError, StateDir};
use crate::model::Silence;

const FILE: &str = "silences.json";
const LOCK: &str = "silences.lock";
const VERSION: u32 = 1;
const MAX_ACTIVE: usize = 100;
/// One that is over stays this long for `history`, and at most this many do.
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);
const MAX_OVER: usize = 200;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    silences: Vec<Silence>,
}

fn parse(bytes: &[u8]) -> Result<Vec<Silence>, String> {
    super::version(bytes, VERSION)?;
    super::from_json(bytes).map(|stored: Stored| stored.silences)
}

/// Those that are over too, oldest first.
pub fn read(dir: &StateDir) -> Result<Vec<Silence>> {
    let loaded = dir.load(FILE, parse).map_err(|error| match error {
        LoadError::Unreadable(error) => error.into(),
        LoadError::Damaged(cause) => anyhow!("it is damaged: {cause}"),
    });
    Ok(loaded.with_context(|| format!("cannot read {}", dir.file(FILE).display()))?.unwrap_or_default())
}

/// What cannot be read silences nothing. A user who may not enter the directory is not warned.
pub fn read_or_none(dir: &StateDir) -> Vec<Silence> {
    let warn = |error: &anyhow::Error| {
        if !error.is::<io::Error>() {
            log::warn!("{error:#}; nothing is silenced");
        }
    };
    read(dir).inspect_err(warn).unwrap_or_default()
}

/// This changes whenever the silences do.
pub fn stamp(dir: &StateDir) -> Option<(SystemTime, u64)> {
    let file = dir.file(FILE).metadata().ok()?;
    Some((file.modified().ok()?, std::os::unix::fs::MetadataExt::ino(&file)))
}

/// Has `edit` change the silences under a lock, and saves them if it succeeds.
pub fn update<T>(
    dir: &StateDir,
    now: Timestamp,
    edit: impl FnOnce(&mut Vec<Silence>) -> Result<T>,
) -> Result<T> {
    let unwritable = || format!("cannot write {}", dir.file(FILE).display());
    let lock = dir.create().and_then(|()| dir.open(LOCK)).with_context(unwritable)?;
    lock.lock().with_context(unwritable)?;
    let mut silences = dir.load_or_set_aside(FILE, parse).with_context(unwritable)?.unwrap_or_default();
    let outcome = edit(&mut silences)?;

    let active = silences.iter().filter(|silence| silence.is_active(now)).count();
    ensure!(active <= MAX_ACTIVE, "there are {MAX_ACTIVE} silences already; end one first");
    let mut surplus = (silences.len() - active).saturating_sub(MAX_OVER);
    silences.retain(|silence| {
        let goes = !silence.is_active(now)
            && (surplus > 0 || now.duration_since(silence.until).unsigned_abs() > KEPT_FOR);
        surplus = surplus.saturating_sub(goes.into());
        !goes
    });
    dir.save(FILE, &Stored { version: VERSION, silences }).with_context(unwritable)?;
    Ok(outcome)
}
