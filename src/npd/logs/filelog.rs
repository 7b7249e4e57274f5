//! Follows one file whose lines a monitor takes apart itself, through renames and truncations.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Log, Pattern, Position, Reader, Watch, root_with};
use crate::host::{Root, Waker};
use crate::model::MAX_LINE_BYTES;
use crate::npd::go::Layout;
use crate::text::sha256;

pub const POLL_INTERVAL: Duration = Duration::from_millis(500);
const BYTES_PER_READ: usize = 4 * MAX_LINE_BYTES;
const FINGERPRINT_BYTES: u64 = 256;
/// So many lines in a row that do not fit show a wrong format, rather than a stack trace.
const MAX_UNDATED: u32 = 200;

#[derive(Debug)]
pub struct FileFormat {
    pub timestamp: Pattern,
    pub layout: Layout,
    pub message: Pattern,
    pub skipped: Vec<String>,
}

impl FileFormat {
    pub fn skips(&self, line: &str) -> bool {
        self.skipped.iter().any(|text| line.contains(text))
    }

    pub fn time(&self, line: &str, zone: &TimeZone) -> Option<Timestamp> {
        self.layout.parse(self.timestamp.last_group(line)?, zone, Timestamp::now())
    }
}

/// The end of the last line that was read. It is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    offset: u64,
    /// A digest of the bytes before the offset, by which the file is known under any name.
    fingerprint: String,
    /// Whether the offset is inside a line that was too long.
    is_within_line: bool,
}

fn fingerprint(file: &File, offset: u64) -> io::Result<String> {
    let mut bytes = vec![0; offset.min(FINGERPRINT_BYTES) as usize];
    file.read_exact_at(&mut bytes, offset.saturating_sub(FINGERPRINT_BYTES))?;
    Ok(sha256(&bytes))
}

impl Place {
    /// Whether the file could be found by it after a rotation.
    pub fn marks_a_file(&self) -> bool {
        self.offset > 0
    }

    fn is_in(&self, file: &File) -> bool {
        !self.marks_a_file() || fingerprint(file, self.offset).is_ok_and(|found| found == self.fingerprint)
    }
}

pub struct FileLog {
    root: Root,
    path: PathBuf,
    file: Option<File>,
    place: Place,
    since: Timestamp,
    zone: TimeZone,
    undated: u32,
}

impl FileLog {
    pub fn new(root: &Root, path: &Path, since: Timestamp, saved: Option<Position>) -> Self {
        let place = if let Some(Position::File { place, .. }) = saved { place } else { Place::default() };
        let zone = root.read("/etc/localtime", 1 << 20).ok().filter(|_| !root.is_own());
        let zone = zone.and_then(|data| TimeZone::tzif("Local", &data).ok()).unwrap_or_else(TimeZone::system);
        Self { root: root.clone(), path: path.into(), file: None, place, since, zone, undated: 0 }
    }

    /// The file that holds our place: the open one, the one at the path, or a rotated one beside it.
    /// If none does, the one at the path is read from its start.
    fn find(&mut self, root: &Root) -> io::Result<File> {
        let current = root.open(&self.path);
        if let Some(file) = self.file.take().filter(|file| self.place.is_in(file)) {
            return Ok(file);
        }
        if current.as_ref().is_ok_and(|file| self.place.is_in(file)) || !self.place.marks_a_file() {
            return current;
        }
        let (dir, name) =
            (self.path.parent().unwrap_or(&self.path), self.path.file_stem().unwrap_or_default());
        let others = root.list(dir).unwrap_or_default().into_iter();
        let others = others.filter(|other| other.as_encoded_bytes().starts_with(name.as_encoded_bytes()));
        match others.filter_map(|other| root.open(dir.join(other)).ok()).find(|file| self.place.is_in(file)) {
            Some(rotated) => Ok(rotated),
            None => current.inspect(|_| self.place = Place::default()),
        }
    }

    fn line(&mut self, line: &[u8], format: &FileFormat, watch: &mut Watch) {
        let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line));
        if format.skips(&line) {
            return;
        }
        let Some(time) = format.time(&line, &self.zone) else {
            self.undated = self.undated.saturating_add(1);
            return;
        };
        self.undated = 0;
        if let Some(message) = (time >= self.since).then(|| format.message.last_group(&line)).flatten() {
            watch.line(message.as_bytes(), time.as_microsecond());
        }
    }

    /// Returns whether it has moved on.
    fn read_from(&mut self, file: &File, watch: &mut Watch) -> io::Result<bool> {
        let monitor = watch.monitor.clone();
        let Some(Log::File(_, format)) = monitor.log().map(|log| &log.log) else { return Ok(false) };
        let mut bytes = vec![
            0;
            file.metadata()?.len().saturating_sub(self.place.offset).min(BYTES_PER_READ as u64)
                as usize
        ];
        let count = file.read_at(&mut bytes, self.place.offset)?;
        let mut taken = 0;
        for line in bytes[..count].split_inclusive(|byte| *byte == b'\n') {
            let whole = line.strip_suffix(b"\n");
            if whole.is_none() && line.len() < MAX_LINE_BYTES {
                break;
            }
            if !std::mem::replace(&mut self.place.is_within_line, whole.is_none()) {
                let text = whole.unwrap_or(line);
                self.line(&text[..text.len().min(MAX_LINE_BYTES)], format, watch);
            }
            taken += line.len() as u64;
        }
        if taken > 0 {
            self.place.offset += taken;
            self.place.fingerprint = fingerprint(file, self.place.offset).unwrap_or_default();
        }
        Ok(taken > 0)
    }
}

impl Reader for FileLog {
    fn read(&mut self, watch: &mut Watch) -> io::Result<bool> {
        let root = root_with(&self.root, &self.path);
        let file = self.find(&root)?;
        // A writer may go on with a renamed file until it is told, so an empty successor is not yet one.
        let identity = |file: &File| file.metadata().ok().map(|found| (found.dev(), found.ino()));
        let is_successor = |next: &File| {
            identity(next) != identity(&file) && next.metadata().is_ok_and(|next| next.len() > 0)
        };
        let successor = root.open(&self.path).ok().filter(is_successor);
        let has_moved = self.read_from(&file, watch)?;
        self.file = Some(file);
        if !has_moved && successor.is_some() {
            (self.file, self.place) = (successor, Place::default());
        } else if !has_moved {
            return match self.undated < MAX_UNDATED {
                true => Ok(false),
                false => Err(io::Error::other("its lines do not fit `timestamp` and `timestampFormat`")),
            };
        }
        Ok(true)
    }

    fn wait(&mut self, _: &Waker) {
        std::thread::sleep(POLL_INTERVAL);
    }

    fn position(&self) -> Position {
        Position::File { since: self.since, place: self.place.clone() }
    }
}
