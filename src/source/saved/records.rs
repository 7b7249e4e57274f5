//! Puts an export's records in the order of time, and passes them on as the lines of one log.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use super::SavedSink;
use super::entry::Entry;
use super::log::Log;
use super::meter::Metered;
use crate::model::MAX_LINE_BYTES;
use crate::source::envelope::{self, Opened};
use crate::source::export::csv::Table;
use crate::source::export::{self, Record};

/// A quote that is never closed must not bring the rest of the file into memory.
pub const MAX_RECORD_BYTES: usize = 32 << 20;
/// Order matters only among the neighbouring lines of one message, so records are sorted in batches.
const BATCH_BYTES: usize = 2 << 20;

pub fn read_lines(entry: &Entry, input: &mut dyn Read, sink: &mut dyn SavedSink) {
    let (mut input, mut records, mut line) = (BufReader::new(input), Records::new(entry), Vec::new());
    let mut read = || {
        for number in 1.. {
            line.clear();
            if input.by_ref().take(16 * MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
                break;
            } else if !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            let text = String::from_utf8_lossy(envelope::without_ending(&line));
            let plain = || Record { text: text.clone().into_owned(), ..Record::default() };
            records.push(export::lines::record(&text).unwrap_or_else(plain), number, sink);
        }
        Ok(())
    };
    let result = read();
    records.finish(result, sink);
}

pub fn read_table(entry: &Entry, table: Table, input: &mut dyn Read, sink: &mut dyn SavedSink) {
    let (mut records, row_bytes) = (Records::new(entry), Cell::new(0));
    let mut input = BufReader::new(Metered(input, |bytes| {
        row_bytes.set(row_bytes.get() + bytes.len());
        if row_bytes.get() > MAX_RECORD_BYTES {
            Err(io::Error::other("a quote is never closed"))
        } else {
            Ok(())
        }
    }));
    let misfits = table.read(&mut input, &mut |record, number| {
        row_bytes.set(0);
        records.push(record, number, sink);
    });
    if let Ok(count @ 1..) = misfits {
        records.log.warn(format!(
            "{count} of its rows have more cells than its header, so their messages may be cut"
        ));
    }
    records.finish(misfits.map(drop), sink);
}

pub struct Records<'a> {
    log: Log<'a>,
    /// Each with the number of its line.
    batch: Vec<(Record, u64)>,
    batch_bytes: usize,
    has_unclear_time: bool,
}

impl<'a> Records<'a> {
    pub fn new(entry: &'a Entry) -> Self {
        Self { log: Log::new(entry, 0), batch: Vec::new(), batch_bytes: 0, has_unclear_time: false }
    }

    pub fn push(&mut self, record: Record, number: u64, sink: &mut dyn SavedSink) {
        if let Some(time) = record.unclear_time.as_ref().filter(|_| !self.has_unclear_time) {
            self.has_unclear_time = true;
            self.log.warn(format!(
                "line {number}: the time {time:.40} is ambiguous or in no known form, so the messages' own times \
                 are used; export with ISO 8601 times"
            ));
        }
        if record.text.trim().is_empty() {
            return;
        }
        self.batch_bytes += size_of::<Record>() + record.text.len();
        self.batch.push((record, number));
        if self.batch_bytes > BATCH_BYTES {
            self.pass_on(sink);
        }
    }

    fn pass_on(&mut self, sink: &mut dyn SavedSink) {
        let batch = std::mem::take(&mut self.batch);
        self.batch_bytes = 0;
        let mut lines: Vec<_> =
            batch.iter().map(|(record, number)| (open(record), record, *number)).collect();
        if !self.log.is_fitted() {
            self.log.fit_records(&lines.iter().map(|(opened, ..)| opened.clone()).collect::<Vec<_>>());
        }
        // The store's own time gives the order, since a line of a long message has none.
        let time =
            |(opened, record, _): &(Opened<'_>, &Record, u64)| self.log.time(record.stamp.or(opened.stamp)?);
        if lines.iter().find_map(time) > lines.iter().rev().find_map(time) {
            lines.reverse();
        }
        let mut last = None;
        let mut timed: Vec<_> = lines
            .into_iter()
            .map(|line| {
                last = time(&line).or(last);
                (last, line)
            })
            .collect();
        timed.sort_by_key(|(time, _)| *time);
        for (_, (opened, record, number)) in timed {
            self.log.record(&opened, record, number, sink);
        }
    }

    /// Ends the log so far, since another one is about to start.
    pub fn flush(&mut self, sink: &mut dyn SavedSink) {
        let entry = self.log.entry;
        std::mem::replace(self, Self::new(entry)).finish(Ok(()), sink);
    }

    pub fn finish(mut self, result: io::Result<()>, sink: &mut dyn SavedSink) {
        self.pass_on(sink);
        self.log.finish(result, sink);
    }
}

/// The line's own envelope is nearer to its writer than the store's fields, except for the time,
/// where the store's has a year and is on one clock for all programs.
fn open(record: &Record) -> Opened<'_> {
    let mut opened = envelope::open(record.text.as_bytes());
    if let Some(stamp) = record.stamp {
        opened.stamp = Some(opened.stamp.map_or(stamp, |inner| stamp.refined_by(inner)));
    }
    if opened.host.is_none() || record.pod.is_some() {
        opened.host = record.host.as_deref().map(Into::into);
    }
    opened
}
