//! Peels compression and archives off a stream, by content rather than by name, and within limits.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use indicatif::ProgressBar;

use super::entry::Entry;
use super::meter::{Allowance, Metered, peek};
use super::output::Output;
use super::pool::Workers;
use super::{SavedSink, Summary, archive, content, decompress};
use crate::model::{Line, LineSink};
use crate::source::journal;

/// Each compression and each archive is a layer, so a `.tar.gz` has two.
const MAX_LAYERS: usize = 8;

pub struct Unpacker<'a, 'b> {
    pub output: &'a mut Output<'b>,
    /// The threads among which an archive's members are shared.
    pub workers: Option<&'a Workers>,
    pub allowance: Allowance,
}

impl<'a, 'b> Unpacker<'a, 'b> {
    pub fn new(output: &'a mut Output<'b>, workers: Option<&'a Workers>) -> Self {
        Self { output, workers, allowance: Allowance::default() }
    }

    pub fn file(mut self, entry: &Entry, file: File, progress: &ProgressBar) {
        let mut start = [0; 4];
        if file.read_exact_at(&mut start, 0).is_err() || !archive::is_zip(&start) {
            return self.stream(entry, &mut progress.wrap_read(file));
        }
        let bytes = file.metadata().map_or(0, |metadata| metadata.len());
        self.allowance.earn(bytes);
        let result = self.zip(entry, file);
        self.report(entry, result);
        progress.inc(bytes);
    }

    pub fn stream(mut self, entry: &Entry, input: &mut dyn Read) {
        let allowance = self.allowance.clone();
        let mut input = Metered(input, |bytes| {
            allowance.earn(bytes.len() as u64);
            Ok(())
        });
        self.entry(entry, &mut input);
    }

    pub fn entry(&mut self, entry: &Entry, input: &mut dyn Read) {
        let result = self.peel(entry, input);
        self.report(entry, result);
    }

    pub fn report(&mut self, entry: &Entry, result: io::Result<()>) {
        if let Err(error) = result {
            self.output.end_of_log(Summary::failed(&entry.name, error));
        }
    }

    fn peel(&mut self, entry: &Entry, input: &mut dyn Read) -> io::Result<()> {
        if entry.layers > MAX_LAYERS {
            return Err(io::Error::other(format!(
                "skipped: it is packed more than {MAX_LAYERS} layers deep"
            )));
        }
        let (head, mut rest) = peek(input);
        let input = &mut head.as_slice().chain(&mut rest);
        if let Some(decoder) = decompress::decoder(&head, input)? {
            let entry = Entry { layers: entry.layers + 1, ..entry.clone() };
            return self.peel(&entry, &mut self.allowance.limit(decoder));
        }
        if archive::is_tar(&head) {
            self.tar(entry, input)
        } else if archive::is_zip(&head) {
            self.zip(entry, archive::spool(input)?)
        } else if head.starts_with(journal::SIGNATURE) {
            self.journal(entry, |sink| journal::read_stream(&entry.name, input, sink));
            Ok(())
        } else {
            content::read(entry, input, self.output)
        }
    }

    /// Has `read` pass on the entries of binary journal files, and adds what their path says.
    pub fn journal(&mut self, entry: &Entry, read: impl FnOnce(&mut dyn LineSink) -> Summary) {
        let mut hosts = Hosts { sink: self.output, summary: entry.summary() };
        let Summary { lines, start, end, unread, warnings, .. } = read(&mut hosts);
        let summary = Summary { lines, start, end, unread, warnings, program: None, ..hosts.summary };
        self.output.end_of_log(summary);
    }
}

/// Notes the hosts of the lines that pass through it.
struct Hosts<'a> {
    sink: &'a mut dyn LineSink,
    summary: Summary,
}

impl LineSink for Hosts<'_> {
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
        // The first entry is wanted in any case, to learn whose journal this is.
        if self.summary.hosts.is_empty() { Some(0) } else { self.sink.first_candidate(bytes) }
    }

    fn line(&mut self, line: Line<'_>) {
        line.host.inspect(|host| self.summary.note_host(host, line.time));
        self.sink.line(line);
    }
}
