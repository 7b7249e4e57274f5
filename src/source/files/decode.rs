//! Turns the lines of a followed file into what the classifier takes.

use std::borrow::Cow;

use jiff::Timestamp;

use super::find::Log;
use crate::model::{Line, LineSink, MAX_LINE_BYTES, Trust};
use crate::source::envelope::container::{self, Joined};
use crate::source::envelope::{self, Clock, Joiner, Opened, syslog};
use crate::source::programs;

/// Where a line's first piece is in the file, and its time.
type Mark = (u64, Option<Timestamp>);

#[derive(Default)]
pub struct Decoder {
    joiner: Joiner<Mark>,
}

impl Decoder {
    /// Takes whole lines that start at `offset`. Without a sink it only picks up unfinished ones.
    pub fn feed(
        &mut self,
        log: &Log,
        lines: &[u8],
        offset: u64,
        time: impl Fn(&Opened<'_>) -> Option<Timestamp>,
        mut sink: Option<&mut dyn LineSink>,
    ) {
        let look_at_all = envelope::may_hide_text(lines) || matches!(envelope::plain(lines), Cow::Owned(_));
        let mut done = 0;
        loop {
            let rest = &lines[done..];
            let candidate = match &sink {
                Some(sink) if !look_at_all && self.pending_from().is_none() => sink.first_candidate(rest),
                _ => Some(0),
            };
            let Some(found) = envelope::line_at(rest, candidate) else { return };
            let line = envelope::plain(envelope::without_ending(&rest[found.clone()]));
            if let Some(opened) = open(log, &line) {
                let mark = (offset + (done + found.start) as u64, time(&opened));
                if let (Some(joined), Some(sink)) =
                    (self.joiner.push(opened.piece, &opened.text, mark), &mut sink)
                {
                    pass_on(log, &joined, opened.tag.as_deref(), *sink);
                }
            }
            done += found.end;
        }
    }

    /// Passes on the lines whose last piece never came.
    pub fn flush(&mut self, log: &Log, sink: &mut dyn LineSink) {
        self.joiner.flush().for_each(|joined| pass_on(log, &joined, None, sink));
    }

    /// The offset of the first line that lacks its last piece.
    pub fn pending_from(&self) -> Option<u64> {
        self.joiner.pending().map(|joined| joined.mark.0).min()
    }

    pub fn pending_bytes(&self) -> usize {
        self.joiner.pending().map(|joined| joined.text.len()).sum()
    }
}

/// A line from a wrong clock must not outlive its problem.
pub fn time(opened: &Opened<'_>, clock: &Clock, now: Timestamp) -> Option<Timestamp> {
    Some(clock.time(opened.stamp?)?.min(now))
}

fn open<'a>(log: &Log, line: &'a [u8]) -> Option<Opened<'a>> {
    match log.origin.trust {
        Trust::Workload => Some(
            container::cri(line).or_else(|| container::docker(line)).unwrap_or_else(|| Opened::bare(line)),
        ),
        Trust::Syslog => syslog::open(envelope::trim(line)).filter(|opened| {
            opened.stamp.is_some() && opened.tag.as_deref().is_some_and(syslog::is_node_tag)
        }),
        Trust::Node => Some(envelope::open(line)).filter(|opened| !opened.is_own()),
    }
}

fn pass_on(log: &Log, joined: &Joined<'_, Mark>, tag: Option<&str>, sink: &mut dyn LineSink) {
    let program = tag.and_then(programs::of_tag).or(log.program.as_deref());
    let text = envelope::plain(&joined.text[..joined.text.len().min(MAX_LINE_BYTES)]);
    let text = text.trim_ascii_end();
    if !text.is_empty() {
        sink.line(Line { origin: &log.origin, text, time: joined.mark.1, host: None, program, number: 0 });
    }
}
