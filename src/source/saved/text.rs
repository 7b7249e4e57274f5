//! Reads one text log. The sink searches whole buffers, and only the lines it points at are taken apart.

use std::io::{self, BufReader, Read};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use memchr::{memchr, memrchr};

use super::section::Section;
use super::{Summary, Unread};
use crate::model::{Line, LineSink, MAX_LINE_BYTES, Origin, Trust};
use crate::source::bundle::Owner;
use crate::source::envelope::container::Joined;
use crate::source::envelope::journal::Export;
use crate::source::envelope::{self, Clock, Joiner, Opened, count_lines, may_hide_text, without_ending};
use crate::source::programs;

/// Holds the longest line with its envelope, and still fits the processor's cache.
const BUFFER_BYTES: usize = 2 * MAX_LINE_BYTES;
/// The lines that a log's year, zone and envelope are judged by.
const HEAD_LINES: usize = 200;

pub fn read(
    origin: &Origin,
    owner: &Owner,
    written: Timestamp,
    input: &mut dyn Read,
    sink: &mut dyn LineSink,
) -> Summary {
    let mut log = Log::new(origin, owner, written, sink);
    let result = log.read(input);
    log.finish(result)
}

/// Reads only the sections that are pods' logs.
pub fn read_pods(
    origin: &Origin,
    owner: &Owner,
    written: Timestamp,
    input: &mut dyn Read,
    sink: &mut dyn LineSink,
) -> Summary {
    let mut log = Log { wants_only_pods: true, ..Log::new(origin, owner, written, sink) };
    let result = log.read(input);
    log.finish(result)
}

pub fn read_export(
    origin: &Origin,
    owner: &Owner,
    written: Timestamp,
    input: &mut dyn Read,
    sink: &mut dyn LineSink,
) -> Summary {
    let mut log = Log::new(origin, owner, written, sink);
    let result = log.read_export(input);
    log.finish(result)
}

/// What a line without a time takes from the last line that had one.
#[derive(Default)]
struct Context {
    time: Option<Timestamp>,
    host: Option<String>,
    tag: Option<String>,
    is_own: bool,
}

struct Log<'a> {
    file: &'a Origin,
    owner: &'a Owner,
    /// The file's, or its present section's.
    program: Option<String>,
    start: Option<Timestamp>,
    /// The file's, or its present section's.
    origin: Origin,
    wants_only_pods: bool,
    is_on_nodes_clock: bool,
    /// The latest time of the earlier sections, or of the first line if the newest come first.
    latest: Option<Timestamp>,
    written: Timestamp,
    sink: &'a mut dyn LineSink,
    clock: Clock,
    /// Whether its envelopes are of a kind that can split or encode the text.
    is_wrapped: bool,
    has_text: bool,
    lines: u64,
    cut_lines: u64,
    context: Context,
    /// Marked with line numbers.
    joiner: Joiner<u64>,
}

impl<'a> Log<'a> {
    fn new(origin: &'a Origin, owner: &'a Owner, written: Timestamp, sink: &'a mut dyn LineSink) -> Self {
        Self {
            file: origin,
            owner,
            program: owner.program.clone(),
            start: None,
            origin: origin.clone(),
            wants_only_pods: false,
            is_on_nodes_clock: true,
            latest: None,
            written,
            sink,
            clock: Clock::new(TimeZone::UTC, written),
            is_wrapped: false,
            has_text: false,
            lines: 0,
            cut_lines: 0,
            context: Context::default(),
            joiner: Joiner::default(),
        }
    }

    fn read(&mut self, input: &mut dyn Read) -> io::Result<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        let (mut filled, mut is_in_long_line) = (0, false);
        loop {
            let result = fill(input, &mut buffer, &mut filled);
            let is_end = filled < BUFFER_BYTES;
            end_lines_at_returns(&mut buffer[..filled]);
            let mut rest = &buffer[..filled];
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
            let cut_before = self.cut_lines;
            self.sections(&envelope::plain(&rest[..whole]));
            if is_in_long_line && whole > 0 {
                self.cut_lines = cut_before + 1;
            }
            if is_end {
                return result;
            }
            let left = rest.len() - whole;
            buffer.copy_within(filled - left..filled, 0);
            filled = left;
        }
    }

    fn read_export(&mut self, input: &mut dyn Read) -> io::Result<()> {
        let mut export = Export::new(BufReader::with_capacity(BUFFER_BYTES, input));
        while let Some((entry, number)) = export.entry()? {
            (self.lines, self.has_text) = (number, true);
            self.take(&entry, false);
        }
        Ok(())
    }

    /// Takes whole lines.
    fn sections(&mut self, mut rest: &[u8]) {
        if !self.has_text {
            self.fit(rest);
        }
        while let Some((at, section)) = Section::find(rest) {
            self.search(&rest[..at]);
            self.enter(section);
            self.lines += 1;
            rest = &rest[envelope::line_at(rest, Some(at)).map_or(rest.len(), |header| header.end)..];
        }
        self.search(rest);
    }

    /// A header cannot make a pod's text the node's.
    fn enter(&mut self, section: Section) {
        self.flush();
        (self.latest, self.context) = (self.end(), Context::default());
        self.is_on_nodes_clock = section.is_on_nodes_clock;
        self.origin.trust = section.trust.min(self.file.trust);
        self.program = if self.file.pod.is_some() { self.owner.program.clone() } else { section.program };
        self.origin.pod = self.file.pod.clone().or(section.pod);
    }

    fn end(&self) -> Option<Timestamp> {
        self.latest.max(self.context.time.filter(|_| self.is_on_nodes_clock))
    }

    fn search(&mut self, mut rest: &[u8]) {
        if self.wants_only_pods && self.origin.pod.is_none() {
            return self.lines += count_lines(rest);
        }
        let look_at_all = self.is_wrapped && may_hide_text(rest);
        while !rest.is_empty() {
            let is_joining = self.joiner.pending().next().is_some();
            let candidate = if look_at_all || is_joining { Some(0) } else { self.sink.first_candidate(rest) };
            let Some(found) = envelope::line_at(rest, candidate) else { return self.skip(rest) };
            let (skipped, line) = (&rest[..found.start], &rest[found.clone()]);
            let opened = envelope::open(without_ending(line));
            match opened.stamp {
                Some(_) => self.lines += count_lines(skipped),
                None => self.skip(skipped),
            }
            self.lines += 1;
            self.take(&opened, line.starts_with(b" "));
            rest = &rest[found.end..];
        }
    }

    fn fit(&mut self, start: &[u8]) {
        let lines = || start.split(|byte| *byte == b'\n').map(envelope::trim).filter(|line| !line.is_empty());
        let head: Vec<_> = lines().take(HEAD_LINES).map(envelope::open).collect();
        let written = lines().take(HEAD_LINES).find_map(envelope::journal::end_in_header);
        self.clock = Clock::fitted(&head, written.unwrap_or(self.written));
        let times: Vec<_> = head.iter().filter_map(|line| self.clock.time(line.stamp?)).collect();
        self.start = times.iter().min().copied();
        // As from `journalctl --reverse`.
        if times.is_sorted_by(|newer, older| newer >= older) {
            self.latest = times.first().copied().filter(|_| Section::find(start).is_none());
        }
        self.has_text = !head.is_empty();
        self.is_wrapped = lines().zip(&head).any(|(line, opened)| opened.piece.is_some() || line[0] == b'{');
    }

    /// Passes over lines of no interest, but keeps the last time among them.
    fn skip(&mut self, lines: &[u8]) {
        self.lines += count_lines(lines);
        let mut backwards = lines.rsplit(|byte| *byte == b'\n').map(without_ending).map(envelope::open);
        if let Some(timed) = backwards.find(|opened| opened.stamp.is_some()) {
            self.remember(&timed);
        }
    }

    fn remember(&mut self, opened: &Opened<'_>) {
        let Some(stamp) = opened.stamp else { return };
        self.context.time = self.clock.time(stamp);
        self.start = self.start.into_iter().chain(self.context.time).min();
        self.context.is_own = opened.is_own();
        if self.context.tag.as_deref() != opened.tag.as_deref() {
            self.context.tag = opened.tag.as_deref().map(String::from);
        }
        if self.context.host.as_deref() != opened.host.as_deref() {
            self.context.host = opened.host.as_deref().map(String::from);
        }
    }

    fn take(&mut self, opened: &Opened<'_>, is_indented: bool) {
        self.remember(opened);
        // journalctl indents the further lines of an entry.
        if opened.is_own() || (self.context.is_own && is_indented && opened.stamp.is_none()) {
            return;
        }
        if let Some(joined) = self.joiner.push(opened.piece, &opened.text, self.lines) {
            self.pass_on(&joined, opened);
        }
    }

    fn pass_on(&mut self, joined: &Joined<'_, u64>, opened: &Opened<'_>) {
        self.cut_lines += u64::from(joined.text.len() > MAX_LINE_BYTES);
        let text = envelope::plain(&joined.text[..joined.text.len().min(MAX_LINE_BYTES)]);
        let text = text.trim_ascii_end();
        if !text.is_empty() {
            let host = opened.host.as_deref().or(self.context.host.as_deref()).or(self.owner.node.as_deref());
            // A pod can print any tag.
            let tag = opened
                .tag
                .as_deref()
                .or(self.context.tag.as_deref())
                .filter(|_| self.origin.trust > Trust::Workload);
            self.sink.line(Line {
                origin: &self.origin,
                text,
                time: self.context.time,
                host,
                program: tag.and_then(programs::of_tag).or(self.program.as_deref()),
                number: joined.mark,
            });
        }
    }

    fn flush(&mut self) {
        for joined in self.joiner.flush() {
            self.pass_on(&joined, &Opened::default());
        }
    }

    fn finish(mut self, result: io::Result<()>) -> Summary {
        self.flush();
        let (name, kib) = (&self.origin.name, MAX_LINE_BYTES / 1024);
        let cut = match self.cut_lines {
            0 => None,
            1 => Some(format!("{name}: a long line was cut to {kib} KiB")),
            count => Some(format!("{name}: {count} long lines were cut to {kib} KiB")),
        };
        let failure = result.err().map(|error| match self.lines {
            0 => Unread::new(name, error),
            lines => Unread::new(name, format!("after line {lines}: {error}")),
        });
        Summary {
            lines: if self.has_text { self.lines } else { 0 },
            end: self.end(),
            start: self.start,
            warnings: cut.into_iter().collect(),
            unread: failure.into_iter().collect(),
            node: self.context.host.clone().or_else(|| self.owner.node.clone()),
            program: self.owner.program.clone(),
            pod: self.file.pod.clone(),
        }
    }
}

/// Where there is no line feed at all, carriage returns end the lines.
fn end_lines_at_returns(text: &mut [u8]) {
    if memchr(b'\n', text).is_none() && memchr(b'\r', &text[..text.len().saturating_sub(1)]).is_some() {
        text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
    }
}

/// Leaves the buffer short only at the end of the input, or at an error.
fn fill(input: &mut dyn Read, buffer: &mut [u8], filled: &mut usize) -> io::Result<()> {
    while *filled < buffer.len() {
        match input.read(&mut buffer[*filled..]) {
            Ok(0) => break,
            Ok(count) => *filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
