//! Reads several journal files as one, in order.

use std::io;
use std::path::PathBuf;

use super::file::Entries;
use super::format::Stamp;
use super::objects::Decoder;
use super::position::Copies;
use super::select::{Selector, Speaker};
use crate::model::{JournalEntry, Line, LineSink, Origin};
use crate::source::units::Units;

/// A file with this many damaged entries in a row is given up.
const MAX_DAMAGED_RUN: u64 = 10_000;

pub struct Member {
    pub id: u64,
    pub path: PathBuf,
    /// Whether it is under /run.
    pub volatile: bool,
    /// Whether journald may still add to it.
    pub growing: bool,
    /// For a saved log, whose lines are cited by file and number.
    pub origin: Option<Origin>,
    pub entries: Box<dyn Entries>,
    pub next: Option<Stamp>,
    /// The first error since this was last taken.
    pub damage: Option<io::Error>,
}

impl Member {
    pub fn new(id: u64, path: PathBuf, entries: Box<dyn Entries>) -> Self {
        let volatile = path.ancestors().any(|dir| dir.ends_with("run/log/journal"));
        Self { id, path, volatile, growing: false, origin: None, entries, next: None, damage: None }
    }

    pub fn is_finished(&self) -> bool {
        !self.growing && self.next.is_none()
    }

    /// Looks for entries that were added, and for the next one.
    pub fn refresh(&mut self) {
        if let Err(error) = self.entries.refresh() {
            self.damage.get_or_insert(error);
        }
        self.peek();
    }

    fn peek(&mut self) {
        self.next = None;
        for _ in 0..MAX_DAMAGED_RUN {
            match self.entries.peek() {
                Ok(next) => return self.next = next,
                Err(error) => _ = self.damage.get_or_insert(error),
            }
        }
    }
}

pub struct Merge {
    pub members: Vec<Member>,
    pub decoder: Decoder,
    pub copies: Copies,
    pub last: Option<Stamp>,
    /// The entries of any unit, and those that count.
    pub entries_read: u64,
    pub lines_read: u64,
    /// Units and the lines that journald's rate limit dropped, since this was last taken.
    pub suppressed: Vec<(String, u64)>,
}

impl Merge {
    pub fn new(units: Units) -> Self {
        let decoder =
            Decoder { selector: Selector::new(units), decompressor: Default::default(), bytes_skipped: 0 };
        let (members, copies, last, suppressed) = Default::default();
        Self { members, decoder, copies, last, entries_read: 0, lines_read: 0, suppressed }
    }

    pub fn has_more(&self) -> bool {
        self.members.iter().any(|member| member.next.is_some())
    }

    /// The member with the earliest next entry, apart from one.
    pub fn earliest(&self, except: Option<usize>) -> Option<(usize, Stamp)> {
        let waiting = self.members.iter().enumerate().filter_map(|(at, member)| Some((at, member.next?)));
        waiting.filter(|(at, _)| Some(*at) != except).reduce(|a, b| if b.1.is_before(&a.1) { b } else { a })
    }

    /// Takes out the members that have no more entries and never will. Call it between reads.
    pub fn remove_finished(&mut self) -> Vec<Member> {
        let mut finished: Vec<_> = self.members.extract_if(.., |member| member.is_finished()).collect();
        for member in &mut finished {
            self.note_end(member);
        }
        finished
    }

    pub fn note_end(&mut self, finished: &mut Member) {
        if let Some(last) = self.last.filter(|last| finished.entries.is_left_unfinished(last)) {
            self.copies.expect_retry(&last);
        }
    }

    /// Reads up to `budget` entries, and stops early at the end of a file.
    pub fn read(&mut self, mut budget: usize, sink: &mut dyn LineSink) {
        while let Some((at, _)) = self.earliest(None) {
            let rival = self.earliest(Some(at)).map(|(_, stamp)| stamp);
            loop {
                self.pass_on(at, sink);
                budget = if sink.is_full() { 0 } else { budget.saturating_sub(1) };
                match self.members[at].next {
                    Some(next) if budget > 0 && rival.is_some_and(|rival| rival.is_before(&next)) => break,
                    Some(_) if budget > 0 => {}
                    _ => return,
                }
            }
        }
    }

    fn pass_on(&mut self, at: usize, sink: &mut dyn LineSink) {
        let member = &mut self.members[at];
        let Some(stamp) = member.next else { return };
        let is_copy = self.copies.is_copy(&stamp, member.volatile);
        let number = if member.origin.is_some() { member.entries.place().saturating_add(1) } else { 0 };
        if !is_copy {
            self.last = Some(stamp);
            self.entries_read += 1;
        }
        match member.entries.take(&mut self.decoder) {
            Ok(Some(entry)) if !is_copy => {
                let mut is_ruled_out = false;
                match entry.speaker {
                    Speaker::Followed(id) => {
                        self.lines_read += 1;
                        is_ruled_out = sink.first_candidate(entry.message).is_none();
                        if !is_ruled_out {
                            let origin = member.origin.as_ref().unwrap_or_else(|| entry.selector.origin(id));
                            let host = entry.hostname.filter(|_| member.origin.is_some());
                            let message = entry.message.strip_suffix(b"\n").unwrap_or(entry.message);
                            let mut start = 0;
                            for end in memchr::memchr_iter(b'\n', message).chain([message.len()]) {
                                sink.line(Line {
                                    origin,
                                    text: &message[start..end],
                                    time: stamp.time(),
                                    host,
                                    program: entry.program(),
                                    number,
                                });
                                start = end + 1;
                            }
                        }
                    }
                    Speaker::Journald => {
                        let lost = entry.selector.suppressed(entry.message);
                        self.suppressed.extend(lost.map(|(unit, count)| (unit.into(), count)));
                    }
                    Speaker::Other => {}
                }
                let (tag, is_kernels) = (entry.tag, entry.is_kernels());
                if tag.is_some() || is_kernels {
                    let micros = stamp.realtime.try_into().unwrap_or_default();
                    sink.entry(&JournalEntry {
                        tag,
                        is_kernels,
                        message: entry.message,
                        micros,
                        is_ruled_out,
                    });
                }
            }
            Ok(_) => {}
            Err(error) => _ = member.damage.get_or_insert(error),
        }
        member.peek();
    }
}
