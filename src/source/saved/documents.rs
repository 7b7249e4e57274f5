//! Reads files of JSON or YAML documents: objects, exports, and a `cluster-info dump` with logs between them.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use memchr::memmem;
use serde_json::Value;

use super::entry::Entry;
use super::meter::{HEAD_BYTES, Metered};
use super::records::{MAX_RECORD_BYTES, Records};
use super::{SavedSink, Summary, Unread, text, yaml};
use crate::model::MAX_LINE_BYTES;
use crate::source::bundle::{self, Object};
use crate::source::{envelope, export};

/// A prompt or a warning of kubectl may stand above the first document.
const MAX_LINES_ABOVE: usize = 5;
const START_OF_LOG: &[u8] = b"==== START logs for ";
const END_OF_LOG: &[u8] = b"==== END logs for ";
const KINDS: [&str; 6] = ["Node", "NodeList", "Pod", "PodList", "Event", "EventList"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    Json,
    Yaml,
}

impl Syntax {
    /// The syntax of a file that starts with `head`, if it holds Nodes, Pods, Events or exported records.
    pub fn of(head: &[u8], name: &str) -> Option<Self> {
        if bundle::holds_yaml_objects(name) {
            return Some(Self::Yaml);
        }
        let mut rest = head;
        for _ in 0..=MAX_LINES_ABOVE {
            rest = envelope::trim(rest);
            if Self::Json.starts_document(rest) {
                return holds_known_json(rest, head.len() == HEAD_BYTES).then_some(Self::Json);
            } else if Self::Yaml.starts_document(rest) {
                let mut lines = rest.split(|byte| *byte == b'\n').map(envelope::trim);
                let is_known = |line: &[u8]| {
                    KINDS.iter().any(|kind| line.strip_prefix(b"kind: ") == Some(kind.as_bytes()))
                };
                return lines
                    .any(|line| is_known(line) || line.starts_with(b"- lastHeartbeatTime:"))
                    .then_some(Self::Yaml);
            }
            let line = envelope::line_at(rest, Some(0))?;
            if envelope::open(&rest[line.clone()]).stamp.is_some() || rest.starts_with(b"==") {
                return None;
            }
            rest = &rest[line.end..];
        }
        None
    }

    fn starts_document(self, text: &[u8]) -> bool {
        match (self, text) {
            (Self::Json, [b'[', rest @ ..]) => matches!(rest.trim_ascii_start().first(), None | Some(b'{')),
            (Self::Json, _) => text.starts_with(b"{"),
            (Self::Yaml, _) => {
                [&b"apiVersion:"[..], b"items:", b"kind:", b"---"].iter().any(|key| text.starts_with(key))
            }
        }
    }
}

/// `is_longer` says that the file goes on after `text`.
fn holds_known_json(text: &[u8], is_longer: bool) -> bool {
    let first_line = text.split(|byte| *byte == b'\n').next().unwrap_or_default();
    // A whole value on one line is an entry of a log, unless it is an object or holds a list of records.
    let entry = serde_json::from_slice::<Value>(first_line).ok().filter(Value::is_object);
    let mut is_known = false;
    let result = export::json::read(text, &mut |value| {
        is_known |= Object::of(&value).is_some();
        export::records(&value, &mut |_| is_known |= entry.as_ref() != Some(&value));
    });
    let has = |phrase: &str| memmem::find(text, phrase.as_bytes()).is_some();
    let names_kind =
        KINDS.iter().any(|kind| has(&format!(r#""kind": "{kind}""#)) || has(&format!(r#""kind":"{kind}""#)));
    // The first item may be longer than the head. A short file that does not parse is a pasted fragment.
    let may_parse = result.map_or_else(|error| error.is_eof() && is_longer, |()| true);
    is_known
        || (entry.is_none() && may_parse && (names_kind || has(r#""resultType""#) || has(r#""_source""#)))
}

pub fn read(entry: &Entry, syntax: Syntax, input: &mut dyn Read, sink: &mut dyn SavedSink) {
    let mut reader =
        Documents { entry, syntax, input: BufReader::with_capacity(MAX_LINE_BYTES, input), lines: 0 };
    let mut summary = entry.summary();
    let mut records = Records::new(entry);
    if let Err(error) = reader.read(&mut summary, &mut records, sink) {
        summary.unread.push(Unread::new(&entry.name, format!("after line {}: {error}", reader.lines)));
    }
    records.finish(Ok(()), sink);
    sink.end_of_log(summary);
}

struct Documents<'a> {
    entry: &'a Entry,
    syntax: Syntax,
    input: BufReader<&'a mut dyn Read>,
    /// How many lines have been read to their end.
    lines: u64,
}

impl Documents<'_> {
    fn read(
        &mut self,
        summary: &mut Summary,
        records: &mut Records<'_>,
        sink: &mut dyn SavedSink,
    ) -> io::Result<()> {
        let mut line = Vec::new();
        while self.skip_blanks()? {
            let before = self.lines;
            if self.syntax == Syntax::Json && self.syntax.starts_document(self.input.buffer()) {
                let result = self.json(summary, records, sink);
                summary.lines += (self.lines - before).max(1);
                result?;
                continue;
            }
            read_line(&mut self.input, &mut line)?;
            if self.syntax == Syntax::Yaml && !line.starts_with(START_OF_LOG) {
                self.yaml(&mut line, summary)?;
                summary.lines += self.lines - before;
            }
            records.flush(sink);
            let mut part = TextPart::new(&mut self.input, std::mem::take(&mut line));
            self.lines = text::read_part(self.entry, self.lines, &mut part, sink);
        }
        Ok(())
    }

    /// Returns whether anything follows the blanks.
    fn skip_blanks(&mut self) -> io::Result<bool> {
        loop {
            let ready = self.input.fill_buf()?;
            let blanks = &ready[..ready.len() - ready.trim_ascii_start().len()];
            if blanks.is_empty() {
                return Ok(!ready.is_empty());
            }
            self.lines += memchr::memchr_iter(b'\n', blanks).count() as u64;
            let count = blanks.len();
            self.input.consume(count);
        }
    }

    fn json(
        &mut self,
        summary: &mut Summary,
        records: &mut Records<'_>,
        sink: &mut dyn SavedSink,
    ) -> io::Result<()> {
        let (lines, item_bytes) = (Cell::new(self.lines), Cell::new(0));
        let input = Metered(&mut self.input, |bytes| {
            lines.set(lines.get() + bytes.iter().filter(|byte| **byte == b'\n').count() as u64);
            item_bytes.set(item_bytes.get() + bytes.len());
            if item_bytes.get() > MAX_RECORD_BYTES {
                Err(io::Error::other("one item is too long"))
            } else {
                Ok(())
            }
        });
        let mut start = self.lines + 1;
        let result = export::json::read(input, &mut |value| {
            match Object::of(&value) {
                Some(object) => summary.objects.push((start, object)),
                None => export::records(&value, &mut |record| records.push(record, start, sink)),
            }
            item_bytes.set(0);
            // In an indented document the next item starts on the next line.
            start = lines.get() + 1 + u64::from(lines.get() + 1 > start);
        });
        self.lines = lines.get();
        // The parser's own position counts from the start of this document, not of the file.
        result.map_err(|error| match error.classify() {
            serde_json::error::Category::Io => error.into(),
            serde_json::error::Category::Eof => io::Error::other("the JSON is cut short"),
            _ => io::Error::other("the JSON is not valid"),
        })
    }

    /// Reads from `line` up to the next log, whose header it leaves in `line`.
    fn yaml(&mut self, line: &mut Vec<u8>, summary: &mut Summary) -> io::Result<()> {
        let mut items = yaml::Items::new(summary);
        while !line.is_empty() && !line.starts_with(START_OF_LOG) {
            self.lines += 1;
            items.push(line, self.lines);
            read_line(&mut self.input, line)?;
        }
        items.finish();
        Ok(())
    }
}

/// Replaces `line` by the next one, or by a piece of it if it is very long.
fn read_line(input: &mut dyn BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    line.clear();
    input.take(16 * MAX_LINE_BYTES as u64).read_until(b'\n', line).map(drop)
}

/// The text between two documents: one container's log, or whatever else stands there.
struct TextPart<'a> {
    input: &'a mut dyn BufRead,
    line: io::Cursor<Vec<u8>>,
    is_log: bool,
}

impl<'a> TextPart<'a> {
    fn new(input: &'a mut dyn BufRead, first_line: Vec<u8>) -> Self {
        Self { input, is_log: first_line.starts_with(START_OF_LOG), line: io::Cursor::new(first_line) }
    }

    fn is_over(&mut self) -> io::Result<bool> {
        let last = self.line.get_ref();
        if self.is_log {
            // The footer follows a last line that has no ending on the same line.
            return Ok(last.trim_ascii_end().ends_with(b" ====") && memmem::find(last, END_OF_LOG).is_some());
        }
        Ok(last.is_empty()
            || matches!(self.input.fill_buf()?, [b'{'] | [b'{', b'\r' | b'\n', ..] | [b'=', ..]))
    }
}

impl Read for TextPart<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() && !self.is_over()? {
            self.line.set_position(0);
            read_line(self.input, self.line.get_mut())?;
        }
        self.line.read(buffer)
    }
}
