//! Turns log lines into signals, by rules compiled into one matcher.

mod catalogue;
mod context;
mod dump;
mod examples;
mod literals;
mod matcher;
mod pattern;
mod phrases;
mod prefilter;
mod spec;
mod unquote;

use std::sync::Arc;

pub use catalogue::{Catalogue, Effect, Rule};
pub use examples::{ExampleResults, run_examples};

use crate::model::{Evidence, Line, LineSink, Signal};

/// Classifies one source's lines, and hands each signal to `emit` with the line behind it.
pub struct Classifier<F> {
    catalogue: Arc<Catalogue>,
    dump: dump::Collector,
    memory: context::Memory,
    emit: F,
}

impl<F: FnMut(Signal, &Line<'_>)> Classifier<F> {
    pub fn new(catalogue: Arc<Catalogue>, emit: F) -> Self {
        Self { catalogue, dump: dump::Collector::default(), memory: context::Memory::default(), emit }
    }
}

impl<F: FnMut(Signal, &Line<'_>)> LineSink for Classifier<F> {
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
        if self.dump.is_collecting() && !bytes.is_empty() {
            return Some(0);
        }
        self.catalogue.prefilter.first(bytes)
    }

    fn line(&mut self, line: Line<'_>) {
        let collected = self.dump.feed(&line);
        for verdict in self.catalogue.verdicts(line.text, line.origin.trust) {
            let mut evidence = Vec::new();
            if verdict.rule.recovers().is_empty() {
                let (text, decoded) =
                    dump::decode_bytes(&String::from_utf8_lossy(verdict.rule.up_to_cause(line.text)));
                let source = match line.number {
                    0 => line.origin.name.clone(),
                    number => format!("{}:{number}", line.origin.name),
                };
                evidence.push(Evidence { source, text: text.trim().into() });
                let file = decoded.or_else(|| collected.clone());
                evidence.extend(file.map(|text| Evidence { source: "the file in that line".into(), text }));
            }
            let signal = Signal {
                meaning: verdict.meaning,
                fields: verdict.fields,
                time: line.time,
                trust: line.origin.trust,
                pod: line.origin.pod.clone(),
                evidence,
            };
            if let Some(signal) = self.memory.pass(verdict.rule, signal, &line) {
                (self.emit)(signal, &line);
            }
        }
    }
}
