//! Turns log lines into signals, by rules compiled into one matcher.

mod blocks;
mod catalogue;
mod compiled;
mod context;
mod declarations;
mod dump;
mod evidence;
mod examples;
mod excerpt;
mod klog;
pub(crate) mod literals;
mod matcher;
mod pattern;
mod phrases;
pub(crate) mod prefilter;
mod quotes;
mod reading;
mod scripts;
mod short_literals;
mod spec;
mod starts;
mod unquote;
mod warnings;
mod writers;

use std::sync::Arc;

pub use catalogue::{Catalogue, Effect, Rule};
pub use examples::{ExampleResults, run_examples};
pub use excerpt::Excerpts;

use crate::model::{Line, LineSink, Meaning, Signal, Trust};
use crate::npd::logs::SavedLogs;

/// Classifies one source's lines, and hands each signal to `emit` with the record behind it.
pub struct Classifier<F> {
    catalogue: Arc<Catalogue>,
    blocks: blocks::Blocks,
    spills: quotes::Spills,
    dump: dump::Collector,
    memory: context::Memory,
    imported: SavedLogs,
    emit: F,
}

impl<F: FnMut(Signal, &Line<'_>)> Classifier<F> {
    pub fn new(catalogue: Arc<Catalogue>, emit: F) -> Self {
        let (blocks, spills, dump, memory, imported) = Default::default();
        Self { catalogue, blocks, spills, dump, memory, imported, emit }
    }

    /// Also applies node-problem-detector's log monitors, which on a running node have readers of their own.
    pub fn for_saved_logs(catalogue: Arc<Catalogue>, emit: F) -> Self {
        Self { imported: SavedLogs::new(&catalogue), ..Self::new(catalogue, emit) }
    }

    fn record(&mut self, line: &Line<'_>, quote: Option<quotes::Quote>) {
        let file = quote.is_none().then(|| self.dump.feed(line)).flatten();
        // Only a block has lines that start with a tab. Its first was logged before the daemon began to read.
        if line.number == 0 && line.origin.trust > Trust::Workload && line.text.starts_with(b"\t") {
            return;
        }
        let reading = match quote {
            Some(quote) => self.catalogue.read_spilt(line, quote),
            None => Some(self.catalogue.read(line)),
        };
        let Some(reading) = reading else { return };
        for verdict in reading.verdicts {
            let meaning = match &verdict.rule.effect {
                Effect::Signal(meaning) => meaning.clone(),
                // A context line proves nothing, which is what a recovery of no reason means.
                Effect::Context(_) | Effect::Harmless => Meaning::Recovery(Vec::new()),
            };
            let evidence = match verdict.rule.recovers() {
                [] => evidence::of(line, &reading.text, &verdict.ranges, file.as_deref()),
                _ => Vec::new(),
            };
            let signal = Signal {
                meaning,
                fields: verdict.fields,
                time: line.time,
                trust: reading.trust,
                pod: reading.pod.clone(),
                evidence,
            };
            if let Some(signal) = self.memory.pass(verdict.rule, signal, line) {
                (self.emit)(signal, line);
            }
        }
        if let Some((header, quote)) = reading.spill {
            self.spills.begin(line, header, quote);
        }
    }
}

impl<F: FnMut(Signal, &Line<'_>)> LineSink for Classifier<F> {
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
        let is_within_record = self.dump.is_collecting() || self.blocks.is_joining() || self.spills.is_open();
        if (is_within_record || !self.imported.is_idle()) && !bytes.is_empty() {
            return Some(0);
        }
        self.catalogue.prefilter.first(bytes)
    }

    fn line(&mut self, line: Line<'_>) {
        self.imported.line(&self.catalogue, &line, |signal| (self.emit)(signal, &line));
        if let Some(quote) = self.spills.quote_of(&line) {
            return self.record(&line, Some(quote));
        }
        let (ended, is_taken) = self.blocks.push(&line);
        ended.iter().for_each(|record| self.record(&record.line(), None));
        if !is_taken {
            // The line that cut a record short may belong to that record's quote.
            let quote = (!ended.is_empty()).then(|| self.spills.quote_of(&line)).flatten();
            self.record(&line, quote);
        }
    }

    fn flush(&mut self) {
        self.blocks.flush().iter().for_each(|record| self.record(&record.line(), None));
        self.spills.clear();
    }
}
