//! Saved logs in any form, for `scan`.

mod decompress;
mod section;
mod text;
mod unpack;
mod walk;

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;

use self::unpack::{Entry, Unpacker};
use self::walk::Item;
use super::journal;
use crate::model::{LineSink, PodRef};

/// Less than this is read before a progress bar could be.
const PROGRESS_FROM_BYTES: u64 = 16 << 20;

/// What one log held, including the lines that were skipped as of no interest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub lines: u64,
    /// The earliest time in it.
    pub start: Option<Timestamp>,
    /// The latest time in it.
    pub end: Option<Timestamp>,
    /// The node of its last lines, spelled as in [`Line::host`](crate::model::Line::host).
    pub node: Option<String>,
    /// The program that it is named after, or its container. A whole journal has none.
    pub program: Option<String>,
    /// Whose log it is, if its path says so.
    pub pod: Option<PodRef>,
    /// What could not be read, so that the verdict may have missed a fault.
    pub unread: Vec<Unread>,
    /// What was read, but perhaps not as its writer meant it. Each names its file.
    pub warnings: Vec<String>,
}

impl Summary {
    fn complaint(&self) -> Option<String> {
        self.unread.last().map(Unread::to_string).or_else(|| self.warnings.last().cloned())
    }
}

/// A file, or the rest of one, that could not be read.
#[derive(Clone, Debug, PartialEq)]
pub struct Unread {
    pub source: String,
    pub error: String,
}

impl Unread {
    pub fn new(source: impl Display, error: impl Display) -> Self {
        Self { source: source.to_string(), error: error.to_string() }
    }
}

impl Display for Unread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.source, self.error)
    }
}

pub trait SavedSink: LineSink {
    /// Follows the last line of each log: a file, a member of an archive, or a set of journal files.
    fn end_of_log(&mut self, summary: Summary);
}

/// Reads files, directories and archives; `-` is standard input. It fails if a path cannot be
/// opened, or if there is nothing readable in any of them.
pub fn read_all(paths: &[PathBuf], sink: &mut dyn SavedSink) -> anyhow::Result<()> {
    let items = walk::list(paths)?;
    let progress = progress_bar(items.iter().map(Item::bytes).sum());
    let mut output = Output::new(sink);
    let result = items.iter().try_for_each(|item| read_item(item, &progress, &mut output));
    progress.finish_and_clear();
    result?;
    output.finish(&match paths {
        [path] if path == Path::new("-") => "standard input".into(),
        [path] => path.display().to_string(),
        _ => "any of the paths".into(),
    })
}

/// Reads one log or archive from memory or a pipe, as [`read_all`] would from a file.
pub fn read_one(name: &str, input: &mut dyn Read, sink: &mut dyn SavedSink) -> anyhow::Result<()> {
    let mut output = Output::new(sink);
    Unpacker::read(&Entry::given(name), input, &mut output);
    output.finish(name)
}

fn read_item(item: &Item, progress: &ProgressBar, output: &mut Output<'_>) -> anyhow::Result<()> {
    match item {
        Item::Stdin => Unpacker::read(&Entry::given("-"), &mut io::stdin().lock(), output),
        Item::File(found) => {
            let name = found.path.display().to_string();
            let entry = Entry { is_given: found.is_given, ..Entry::given(&name) }.written(found.modified);
            match File::open(&found.path) {
                Ok(file) => Unpacker::read(&entry, &mut progress.wrap_read(file), output),
                Err(error) if found.is_given => return Err(error).context(format!("cannot read {name}")),
                Err(error) => output.fail(Unread::new(name, error)),
            }
        }
        Item::Journal(found) => {
            let mut files = Vec::new();
            for path in found.iter().map(|found| &found.path) {
                match File::open(path) {
                    Ok(file) => files.push((path.display().to_string(), file)),
                    Err(error) => output.fail(Unread::new(path.display(), error)),
                }
            }
            let summary = journal::read_saved(files, output.sink);
            output.end_of_log(summary);
            progress.inc(item.bytes());
        }
        Item::Unreadable(unread) => output.fail(unread.clone()),
    }
    Ok(())
}

fn progress_bar(bytes: u64) -> ProgressBar {
    if bytes < PROGRESS_FROM_BYTES || !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("reading {wide_bar} {bytes} of {total_bytes}, {eta} left");
    ProgressBar::new(bytes).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// The sink, and whether anything has reached it.
struct Output<'a> {
    sink: &'a mut dyn SavedSink,
    has_lines: bool,
    /// An empty log is held back while its complaint may yet become the error.
    held: Option<Summary>,
}

impl<'a> Output<'a> {
    fn new(sink: &'a mut dyn SavedSink) -> Self {
        Self { sink, has_lines: false, held: None }
    }

    fn end_of_log(&mut self, summary: Summary) {
        self.has_lines |= summary.lines > 0;
        if !self.has_lines && summary.complaint().is_none() {
            return;
        }
        if let Some(held) = self.held.take() {
            self.sink.end_of_log(held);
        }
        match self.has_lines {
            true => self.sink.end_of_log(summary),
            false => self.held = Some(summary),
        }
    }

    fn fail(&mut self, unread: Unread) {
        self.end_of_log(Summary { unread: vec![unread], ..Summary::default() });
    }

    fn finish(self, input: &str) -> anyhow::Result<()> {
        match self.held.and_then(|held| held.complaint()) {
            _ if self.has_lines => Ok(()),
            Some(warning) => bail!("nothing to read: {warning}"),
            None => bail!("nothing to read: there are no log lines in {input}"),
        }
    }
}

#[cfg(test)]
mod tests;
