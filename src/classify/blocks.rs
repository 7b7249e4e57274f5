//! Joins the lines of a klog record that has a value of several lines, so that it is judged as one.

use jiff::Timestamp;

use super::klog::{self, Header};
use crate::model::{Line, MAX_LINE_BYTES, Origin};

const MAX_OPEN_RECORDS: usize = 8;
/// A record whose end was lost is given up once this many lines of other programs have passed.
pub const MAX_FOREIGN_LINES: usize = 256;

/// A [`Line`] that owns its parts.
pub struct Record {
    origin: Origin,
    text: Vec<u8>,
    time: Option<Timestamp>,
    host: Option<String>,
    program: Option<String>,
    number: u64,
    pub foreign_lines: usize,
}

impl Record {
    pub fn new(line: &Line<'_>) -> Self {
        Self {
            origin: line.origin.clone(),
            text: line.text.into(),
            time: line.time,
            host: line.host.map(Into::into),
            program: line.program.map(Into::into),
            number: line.number,
            foreign_lines: 0,
        }
    }

    pub fn line(&self) -> Line<'_> {
        let (host, program) = (self.host.as_deref(), self.program.as_deref());
        Line { origin: &self.origin, text: &self.text, time: self.time, host, program, number: self.number }
    }

    pub fn has_same_writer(&self, line: &Line<'_>) -> bool {
        let own = self.line();
        (own.origin, own.host, own.program) == (line.origin, line.host, line.program)
    }
}

#[derive(Default)]
pub struct Blocks {
    open: Vec<Record>,
}

impl Blocks {
    pub fn is_joining(&self) -> bool {
        !self.open.is_empty()
    }

    /// Gives the records that end at `line`, and whether `line` went into a record.
    pub fn push(&mut self, line: &Line<'_>) -> (Vec<Record>, bool) {
        let (mut is_taken, mut room) = (false, self.open.len() < MAX_OPEN_RECORDS);
        let ends = |record: &mut Record| {
            if !record.has_same_writer(line) {
                record.foreign_lines += 1;
                return record.foreign_lines > MAX_FOREIGN_LINES;
            }
            // journald's rate limit, or a grep, may have taken the rest of the record away.
            if Header::parse(line.text).is_some() || line.text.starts_with(b"time=") {
                room = true;
                return true;
            }
            is_taken = true;
            let is_last = klog::closes_block(line.text) && !klog::opens_block(line.text);
            if is_last || record.text.len() + line.text.len() < MAX_LINE_BYTES {
                record.text.push(b'\n');
                record.text.extend(line.text);
            }
            is_last
        };
        let ended = self.open.extract_if(.., ends).collect();
        if !is_taken && room && klog::opens_block(line.text) && Header::parse(line.text).is_some() {
            self.open.push(Record::new(line));
            is_taken = true;
        }
        (ended, is_taken)
    }

    pub fn flush(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.open)
    }
}
