//! Peels compression and archives off a stream, by content rather than by name, and within limits.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use indicatif::ProgressBar;

use super::copies::{self, Content};
use super::entry::Entry;
use super::meter::{Allowance, Metered, peek};
use super::output::Output;
use super::pool::Workers;
use super::{SavedSink, Summary, content, decompress, tar, zip};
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
        if file.read_exact_at(&mut start, 0).is_err() || !zip::is_zip(&start) {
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
        if tar::is_tar(&head) {
            self.tar(entry, input)
        } else if zip::is_zip(&head) {
            self.zip(entry, zip::spool(input)?)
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

    /// Copies a directory or a link if it is one of a node's.
    pub fn copy(&mut self, archive: &Entry, path: &str, content: Content<'_>) {
        if let Some((copies, (root, path))) = self.output.copies.zip(archive.place_on_node(path)) {
            copies.add(&root, &path, content);
        }
    }

    /// Copies a member if it is one of a node's files, and gives what it has read of it.
    pub fn copy_member(
        &mut self,
        archive: &Entry,
        path: &str,
        content: &mut dyn Read,
        bytes: u64,
        mode: u32,
    ) -> io::Result<Vec<u8>> {
        match archive.place_on_node(path) {
            Some((root, path)) => self.copy_file(&root, &path, content, bytes, mode),
            None => Ok(Vec::new()),
        }
    }

    pub fn copy_file(
        &mut self,
        root: &str,
        path: &Path,
        content: &mut dyn Read,
        bytes: u64,
        mode: u32,
    ) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        if let Some(copies) = self.output.copies {
            content.take(copies::MAX_FILE_BYTES).read_to_end(&mut start)?;
            copies.add(root, path, Content::File { start: &start, bytes, mode });
            if copies::is_of_kubernetes(path) {
                self.output.tally.add_node_files();
            }
        }
        Ok(start)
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
