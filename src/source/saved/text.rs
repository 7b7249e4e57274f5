//! Reads a text file in buffers of whole lines, and makes a log of each of its sections.

use std::io::{self, BufReader, Read};

use memchr::{memchr, memrchr};

use super::entry::Entry;
use super::log::Log;
use super::section::Section;
use super::{SavedSink, Summary};
use crate::model::MAX_LINE_BYTES;
use crate::source::envelope;
use crate::source::envelope::journal::Export;

/// Holds the longest line with its envelope, and still fits the processor's cache.
const BUFFER_BYTES: usize = 2 * MAX_LINE_BYTES;

pub fn read(entry: &Entry, input: &mut dyn Read, sink: &mut dyn SavedSink) {
    let mut text = Text { log: Log::new(entry, 0), sink, has_content: false };
    let result = text.read(input);
    let is_empty = result.is_ok() && !text.has_content && !text.log.is_fitted();
    text.log.finish(result, text.sink);
    if is_empty && entry.is_given {
        sink.end_of_log(Summary {
            warnings: vec![format!("{}: it is empty", entry.name)],
            ..entry.summary()
        });
    }
}

/// Reads a part of a file that starts after line `lines_before`, and returns the number of its last line.
pub fn read_part(entry: &Entry, lines_before: u64, input: &mut dyn Read, sink: &mut dyn SavedSink) -> u64 {
    let mut text = Text { log: Log::new(entry, lines_before), sink, has_content: false };
    let result = text.read(input);
    text.log.finish(result, text.sink)
}

pub fn read_journal_export(entry: &Entry, input: &mut dyn Read, sink: &mut dyn SavedSink) {
    let (mut log, mut export) =
        (Log::new(entry, 0), Export::new(BufReader::with_capacity(BUFFER_BYTES, input)));
    let mut read = || {
        while let Some((opened, number)) = export.entry()? {
            log.entry(&opened, number, sink);
        }
        Ok(())
    };
    let result = read();
    log.finish(result, sink);
}

struct Text<'a, 'b> {
    /// The section that is being read.
    log: Log<'a>,
    sink: &'b mut dyn SavedSink,
    /// Whether an earlier section had any text.
    has_content: bool,
}

impl Text<'_, '_> {
    fn read(&mut self, input: &mut dyn Read) -> io::Result<()> {
        let mut buffer = Vec::with_capacity(BUFFER_BYTES);
        let mut is_in_long_line = false;
        loop {
            let result =
                Read::take(&mut *input, (BUFFER_BYTES - buffer.len()) as u64).read_to_end(&mut buffer);
            let is_end = buffer.len() < BUFFER_BYTES;
            end_lines_at_returns(&mut buffer);
            let mut rest = &buffer[..];
            if is_in_long_line {
                let end = memchr(b'\n', rest);
                (rest, is_in_long_line) = (end.map_or(&[][..], |end| &rest[end + 1..]), end.is_none());
            }
            // A hole in the file is not part of the line that follows it.
            rest = &rest[rest.iter().take_while(|byte| **byte == 0).count()..];
            let whole = match memrchr(b'\n', rest) {
                _ if is_end => rest.len(),
                Some(last) => last + 1,
                None if rest.len() < BUFFER_BYTES => 0,
                None => {
                    is_in_long_line = true;
                    rest.len()
                }
            };
            let cut_before = self.log.cut_lines;
            self.sections(&envelope::plain(&rest[..whole]));
            if is_in_long_line && whole > 0 {
                self.log.cut_lines = cut_before + 1;
            }
            if is_end || result.is_err() {
                return result.map(drop);
            }
            let left = rest.len() - whole;
            buffer.drain(..buffer.len() - left);
        }
    }

    /// Takes whole lines.
    fn sections(&mut self, mut rest: &[u8]) {
        while let Some((at, section)) = Section::find(rest) {
            self.log.lines(&rest[..at], self.sink);
            self.has_content |= self.log.is_fitted();
            self.log.enter(section, self.sink);
            rest = &rest[envelope::line_at(rest, Some(at)).map_or(rest.len(), |header| header.end)..];
        }
        self.log.lines(rest, self.sink);
    }
}

/// Where there is no line feed at all, carriage returns end the lines.
fn end_lines_at_returns(text: &mut [u8]) {
    if memchr(b'\n', text).is_none() && memchr(b'\r', &text[..text.len().saturating_sub(1)]).is_some() {
        text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
    }
}
