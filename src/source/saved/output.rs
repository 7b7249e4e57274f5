//! Stands before a sink, to tell in the end whether anything could be read.

use anyhow::bail;

use super::{Copies, SavedSink, Summary, Unread};
use crate::model::{Line, LineSink};

pub struct Output<'a> {
    sink: &'a mut dyn SavedSink,
    pub copies: Option<&'a Copies>,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    has_lines: bool,
    /// Why a file gave nothing. The least by its text is kept, so that threads cannot change which.
    complaint: Option<String>,
}

impl<'a> Output<'a> {
    pub fn new(sink: &'a mut dyn SavedSink, copies: Option<&'a Copies>) -> Self {
        Self { sink, copies, tally: Tally::default() }
    }
}

impl LineSink for Output<'_> {
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
        self.sink.first_candidate(bytes)
    }

    fn line(&mut self, line: Line<'_>) {
        self.sink.line(line);
    }

    fn flush(&mut self) {
        self.sink.flush();
    }
}

impl SavedSink for Output<'_> {
    fn end_of_log(&mut self, summary: Summary) {
        let complaint =
            summary.unread.first().map(Unread::to_string).or_else(|| summary.warnings.first().cloned());
        self.tally.add(Tally { has_lines: summary.lines > 0, complaint });
        self.sink.flush();
        self.sink.end_of_log(summary);
    }
}

impl Tally {
    /// A node's files can be judged without a line of its logs.
    pub fn add_node_files(&mut self) {
        self.has_lines = true;
    }

    pub fn add(&mut self, other: Self) {
        self.has_lines |= other.has_lines;
        self.complaint = self.complaint.take().into_iter().chain(other.complaint).min();
    }

    pub fn finish(self, input: &str) -> anyhow::Result<()> {
        match self.complaint {
            _ if self.has_lines => Ok(()),
            Some(complaint) => bail!("nothing to read: {complaint}"),
            None => bail!("nothing to read: there are no log lines in {input}"),
        }
    }
}
