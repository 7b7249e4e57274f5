//! One log on its way to the sink. The sink searches whole buffers, and only the lines that it points at
//! are taken apart.

use std::io;

use jiff::Timestamp;

use super::entry::Entry;
use super::head::{Head, Timing};
use super::section::Section;
use super::{Dating, SavedSink, Summary, Unread};
use crate::model::{Line, MAX_LINE_BYTES, Origin, PodRef, Trust};
use crate::source::bundle::Description;
use crate::source::envelope::container::Joined;
use crate::source::envelope::{
    self, Joiner, Opened, Stamp, count_lines, kernel, may_hide_text, without_ending,
};
use crate::source::export::Record;
use crate::source::programs;

/// What a line without a time takes from the last line that had one.
#[derive(Default)]
struct Context {
    time: Option<Timestamp>,
    host: Option<String>,
    tag: Option<String>,
    is_own: bool,
}

pub struct Log<'a> {
    pub entry: &'a Entry,
    pub cut_lines: u64,
    origin: Origin,
    /// Who wrote the lines that have no tag.
    program: Option<String>,
    summary: Summary,
    /// It is set from the first lines that hold any text.
    timing: Option<Timing>,
    is_wrapped: bool,
    description: Option<Description>,
    /// The number, in its file, of the last line so far.
    number: u64,
    context: Context,
    /// Its marks are line numbers.
    joiner: Joiner<u64>,
}

impl<'a> Log<'a> {
    pub fn new(entry: &'a Entry, lines_before: u64) -> Self {
        let summary = entry.summary();
        Self {
            entry,
            cut_lines: 0,
            origin: Origin { name: entry.name.clone(), trust: trust(&summary.pod), pod: summary.pod.clone() },
            program: summary.program.clone(),
            summary,
            timing: None,
            is_wrapped: false,
            description: None,
            number: lines_before,
            context: Context::default(),
            joiner: Joiner::default(),
        }
    }

    /// Ends this log at a header, and starts the one below it. A header cannot make a pod's text the node's.
    pub fn enter(&mut self, Section { owner, is_workload, is_foreign }: Section, sink: &mut dyn SavedSink) {
        self.count(1);
        let next = Self::new(self.entry, self.number);
        std::mem::replace(self, next).finish(Ok(()), sink);
        if self.origin.pod.is_none() {
            self.summary.node = owner.node().map(String::from).or(self.summary.node.take());
            let directory =
                self.summary.directory.take().filter(|own| own.node.is_some() || owner.pod.is_none());
            self.summary.directory = owner.directory.or(directory);
            self.summary.dating.is_foreign = is_foreign;
            (self.program, self.summary.program) = (owner.program.clone(), owner.program);
            (self.origin.pod, self.summary.pod) = (owner.pod.clone(), owner.pod);
            self.origin.trust = if is_workload { Trust::Workload } else { Trust::Node };
        }
    }

    pub fn warn(&mut self, warning: String) {
        self.summary.warnings.push(format!("{}: {warning}", self.entry.name));
    }

    pub fn is_fitted(&self) -> bool {
        self.timing.is_some()
    }

    pub fn time(&self, stamp: Stamp) -> Option<Timestamp> {
        self.timing.as_ref()?.clock.time(stamp)
    }

    /// Fits the clock of an export or of a dump of the journal to its first records.
    pub fn fit_records(&mut self, head: &[Opened<'_>]) {
        if !self.is_fitted() && !head.is_empty() {
            self.timing = Some(Timing::of_records(head, self.entry.written));
        }
    }

    fn fit(&mut self, head: &Head<'_>) {
        self.timing = Some(head.timing(self.entry.written));
        self.is_wrapped = head.is_wrapped();
        let times: Vec<_> = head.opened.iter().filter_map(|line| self.time(line.stamp?)).collect();
        self.summary.start = times.first().copied();
        // The newest line comes first with `journalctl --reverse`.
        self.summary.end = self.summary.start.filter(|_| times.is_sorted_by(|newer, older| newer >= older));
        head.opened.iter().filter(|line| line.host.is_some()).for_each(|line| self.note(line));
        if self.origin.trust == Trust::Workload {
            return;
        }
        self.description = Description::starts_in(&head.lines).then(Description::default);
        self.summary.dating.uptime = head.uptime();
        // Collectors keep what `systemctl status` has cut beside the whole log.
        if let Some(width) = head.cut_width().filter(|_| self.entry.is_given || !head.is_unit_status()) {
            self.warn(format!(
                "its lines are cut at {width} columns, so a cause may be missing or mistaken; save it again with \
                 `journalctl --no-pager --full` into a file"
            ));
        }
    }

    /// Takes whole lines of text.
    pub fn lines(&mut self, mut rest: &[u8], sink: &mut dyn SavedSink) {
        if !self.is_fitted()
            && let Some(head) = Head::of(rest)
        {
            self.fit(&head);
        }
        if let Some(uptime) = &mut self.summary.dating.uptime {
            *uptime = rest.rsplit(|byte| *byte == b'\n').find_map(kernel::uptime).unwrap_or(*uptime);
        }
        let looks_at_all = self.description.is_some() || (self.is_wrapped && may_hide_text(rest));
        while !rest.is_empty() {
            let is_joining = self.joiner.pending().next().is_some();
            let candidate = if looks_at_all || is_joining { Some(0) } else { sink.first_candidate(rest) };
            let Some(found) = envelope::line_at(rest, candidate) else { return self.skip(rest) };
            let (skipped, line) = (&rest[..found.start], without_ending(&rest[found.clone()]));
            let opened = envelope::open(line);
            match opened.stamp {
                Some(_) => self.count(count_lines(skipped)),
                None => self.skip(skipped),
            }
            self.count(1);
            if !self.description.as_mut().is_some_and(|description| description.take(line, self.number)) {
                self.take(&opened, line.starts_with(b" "), sink);
            }
            rest = &rest[found.end..];
        }
    }

    /// Takes an entry of journalctl's export format, whose message is on line `number`.
    pub fn entry(&mut self, opened: &Opened<'_>, number: u64, sink: &mut dyn SavedSink) {
        self.fit_records(std::slice::from_ref(opened));
        self.count(number - self.number);
        self.take(opened, false, sink);
    }

    /// Takes a record of an export. The records of all programs and pods may be in one file.
    pub fn record(&mut self, opened: &Opened<'_>, record: &Record, number: u64, sink: &mut dyn SavedSink) {
        self.summary.lines += 1;
        self.number = number;
        if self.origin.pod != record.pod {
            self.flush(sink);
            (self.origin.trust, self.origin.pod) = (trust(&record.pod), record.pod.clone());
        }
        self.program = record.program.clone().or_else(|| self.summary.program.clone());
        if record.program.as_deref() != Some(envelope::OWN_NAME) {
            self.take(opened, false, sink);
        }
        self.summary.end = self.summary.end.max(self.context.time);
    }

    fn count(&mut self, lines: u64) {
        self.number += lines;
        self.summary.lines += lines;
    }

    /// Passes over lines of no interest, but keeps the last time among them.
    fn skip(&mut self, lines: &[u8]) {
        self.count(count_lines(lines));
        let mut backwards = lines.rsplit(|byte| *byte == b'\n').map(without_ending).map(envelope::open);
        if let Some(timed) = backwards.find(|opened| opened.stamp.is_some()) {
            self.remember(&timed);
        }
    }

    /// A pod can print any host and any date, so only an envelope's count towards what the log covers.
    fn note(&mut self, opened: &Opened<'_>) {
        let time = opened.stamp.and_then(|stamp| self.time(stamp));
        if let Some(host) = opened.host.as_deref().filter(|_| self.summary.pod.is_none()) {
            self.summary.note_host(host, time);
            self.summary.end = self.summary.end.max(time);
        }
        self.summary.start = self.summary.start.into_iter().chain(time).min();
    }

    fn remember(&mut self, opened: &Opened<'_>) {
        if let Some(timing) = self.timing.as_mut().filter(|timing| !timing.is_timed && opened.stamp.is_some())
        {
            *timing = Timing::fitted(std::slice::from_ref(opened), self.entry.written);
        }
        self.note(opened);
        let Some(stamp) = opened.stamp else { return };
        self.context.time = self.time(stamp);
        self.context.is_own = opened.is_own();
        for (kept, new) in [(&mut self.context.host, &opened.host), (&mut self.context.tag, &opened.tag)] {
            if kept.as_deref() != new.as_deref() {
                *kept = new.as_deref().map(String::from);
            }
        }
    }

    fn take(&mut self, opened: &Opened<'_>, is_indented: bool, sink: &mut dyn SavedSink) {
        self.remember(opened);
        // journalctl indents the further lines of an entry.
        if opened.is_own() || (self.context.is_own && is_indented && opened.stamp.is_none()) {
            return;
        }
        if let Some(joined) = self.joiner.push(opened.piece, &opened.text, self.number) {
            self.pass_on(&joined, opened, sink);
        }
    }

    fn pass_on(&mut self, joined: &Joined<'_, u64>, opened: &Opened<'_>, sink: &mut dyn SavedSink) {
        self.cut_lines += u64::from(joined.text.len() > MAX_LINE_BYTES);
        let text = envelope::plain(&joined.text[..joined.text.len().min(MAX_LINE_BYTES)]);
        let text = text.trim_ascii_end();
        if text.is_empty() {
            return;
        }
        let host =
            opened.host.as_deref().or(self.context.host.as_deref()).filter(|_| self.summary.pod.is_none());
        let tag = opened
            .tag
            .as_deref()
            .or(self.context.tag.as_deref())
            .filter(|_| self.origin.trust > Trust::Workload);
        let of_dmesg = self.summary.dating.uptime.map(|_| "kernel");
        sink.line(Line {
            origin: &self.origin,
            text,
            time: self.context.time,
            host: host.or_else(|| self.summary.directory.as_ref()?.node.as_deref()),
            program: tag.and_then(programs::of_tag).or(self.program.as_deref()).or(of_dmesg),
            number: joined.mark,
        });
    }

    fn flush(&mut self, sink: &mut dyn SavedSink) {
        for joined in self.joiner.flush() {
            self.pass_on(&joined, &Opened::default(), sink);
        }
    }

    /// Returns the number of its last line.
    pub fn finish(mut self, result: io::Result<()>, sink: &mut dyn SavedSink) -> u64 {
        self.flush(sink);
        let kib = MAX_LINE_BYTES / 1024;
        match self.cut_lines {
            0 => {}
            1 => self.warn(format!("a long line was cut to {kib} KiB")),
            count => self.warn(format!("{count} long lines were cut to {kib} KiB")),
        }
        let Self { mut summary, number, .. } = self;
        summary.unread.extend(result.err().map(|error| match number {
            0 => Unread::new(&summary.name, error),
            _ => Unread::new(&summary.name, format!("after line {number}: {error}")),
        }));
        summary.end = summary.end.max(self.context.time);
        let Dating { is_foreign, uptime, .. } = summary.dating;
        summary.dating = Dating {
            is_foreign,
            uptime,
            ..self.timing.as_ref().map(|timing| timing.dating).unwrap_or_default()
        };
        summary.objects = self.description.map(Description::finish).unwrap_or_default();
        if self.timing.is_some() || !summary.unread.is_empty() || !summary.warnings.is_empty() {
            sink.end_of_log(Summary {
                lines: if self.timing.is_some() { summary.lines } else { 0 },
                ..summary
            });
        }
        number
    }
}

fn trust(pod: &Option<PodRef>) -> Trust {
    if pod.is_some() { Trust::Workload } else { Trust::Node }
}
