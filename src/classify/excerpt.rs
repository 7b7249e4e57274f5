//! Cuts the node's own logs down to what may leave the node.

use std::sync::Arc;

use super::catalogue::Catalogue;
use super::{blocks, dump, klog, quotes};
use crate::model::{Line, Trust};
use crate::text::without_dumps;

/// Passes on each record without the words of pods that it quotes, and without the data that it dumps.
pub struct Excerpts<F> {
    catalogue: Arc<Catalogue>,
    blocks: blocks::Blocks,
    spills: quotes::Spills,
    dump: dump::Collector,
    keep: F,
}

impl<F: FnMut(&Line<'_>, &str)> Excerpts<F> {
    pub fn new(catalogue: Arc<Catalogue>, keep: F) -> Self {
        let (blocks, spills, dump) = Default::default();
        Self { catalogue, blocks, spills, dump, keep }
    }

    pub fn line(&mut self, line: &Line<'_>) {
        if self.spills.quote_of(line).is_some() {
            return;
        }
        let (ended, is_taken) = self.blocks.push(line);
        ended.iter().for_each(|record| self.block(&record.line()));
        if !is_taken && (ended.is_empty() || self.spills.quote_of(line).is_none()) {
            self.record(line);
        }
    }

    pub fn flush(&mut self) {
        self.blocks.flush().iter().for_each(|record| self.block(&record.line()));
    }

    /// A value of several lines is some program's data, unless it is the record's error.
    fn block(&mut self, record: &Line<'_>) {
        let mut openers = record.text.split(|byte| *byte == b'\n').filter(|line| klog::opens_block(line));
        let is_error = openers.all(|line| line.trim_ascii_end().ends_with(b" err=<"));
        let end = memchr::memchr(b'\n', record.text).filter(|_| !is_error).unwrap_or(record.text.len());
        self.record(&Line { text: &record.text[..end], ..*record });
    }

    fn record(&mut self, line: &Line<'_>) {
        let was_in_dump = self.dump.is_collecting();
        self.dump.feed(line);
        // These go on from an earlier line, so nothing in them tells what kind of data they are.
        let is_fragment = line.text.first().is_some_and(u8::is_ascii_whitespace)
            || klog::is_indented(line.text)
            || (was_in_dump && klog::Header::parse(line.text).is_none());
        if is_fragment {
            return;
        }
        let reading = self.catalogue.read(line);
        if let Some((header, quote)) = reading.spill {
            self.spills.begin(line, header, quote);
        }
        // The text is then the whole record, with what a pod printed.
        if reading.trust > Trust::Workload {
            let text = String::from_utf8_lossy(&reading.text);
            (self.keep)(line, &dump::decode_bytes(&without_dumps(&text, &[])).0);
        }
    }
}
