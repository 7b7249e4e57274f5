//! Saved logs in any form, for `scan`.

mod content;
mod copies;
mod decompress;
mod documents;
mod entry;
mod head;
mod log;
mod meter;
mod output;
mod pager;
mod pool;
mod records;
mod section;
mod summary;
mod tar;
mod text;
mod unpack;
mod walk;
mod yaml;
mod zip;

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};

pub use self::copies::{Copies, NodeRoot};
use self::entry::Entry;
use self::output::Output;
pub use self::summary::{Dating, Summary, Unread};
use self::unpack::Unpacker;
use self::walk::Item;
use crate::model::LineSink;

/// Less than this is read before a progress bar could be.
const PROGRESS_FROM_BYTES: u64 = 16 << 20;

pub trait SavedSink: LineSink {
    /// Follows the last line of each log: a file, a section of one, a member of an archive, or a set
    /// of journal files.
    fn end_of_log(&mut self, summary: Summary);
}

/// Reads files, directories and archives, in order; `-` is standard input. It fails if a path cannot
/// be opened, or if there is nothing readable in any of them.
pub fn read_all(paths: &[PathBuf], sink: &mut dyn SavedSink) -> anyhow::Result<()> {
    read_in_parallel(paths, sink, Vec::new(), None)
}

/// The same with a thread for each of `others`. Each log goes whole to one sink, and which one gets it
/// is left to chance. The nodes' own files go to `copies`.
pub fn read_in_parallel(
    paths: &[PathBuf],
    sink: &mut dyn SavedSink,
    others: Vec<&mut (dyn SavedSink + Send)>,
    copies: Option<&Copies>,
) -> anyhow::Result<()> {
    let items = walk::list(paths)?;
    let progress = progress_bar(items.iter().map(Item::bytes).sum());
    let tally = pool::read(items, &progress, sink, others, copies);
    progress.finish_and_clear();
    tally.finish(&match paths {
        [path] if path == Path::new("-") => "standard input".into(),
        [path] => path.display().to_string(),
        _ => "any of the paths".into(),
    })
}

/// Reads one log or archive from memory or a pipe, as [`read_all`] would from a file.
pub fn read_one(name: &str, input: &mut dyn Read, sink: &mut dyn SavedSink) -> anyhow::Result<()> {
    let mut output = Output::new(sink, None);
    Unpacker::new(&mut output, None).stream(&Entry::given(name), input);
    output.tally.finish(name)
}

fn progress_bar(bytes: u64) -> ProgressBar {
    if bytes < PROGRESS_FROM_BYTES || !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("reading {wide_bar} {bytes} of {total_bytes}, {eta} left");
    ProgressBar::new(bytes).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

#[cfg(test)]
mod tests;
