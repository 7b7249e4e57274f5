//! One thread's sink: it classifies each log's lines, and keeps the signals by host.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};

use super::store::{Signals, Store};
use crate::classify::{Catalogue, Classifier};
use crate::model::{Line, LineSink, Signal};
use crate::source::saved::{SavedSink, Summary};

/// Signals are compressed in blocks of about this size.
const PENDING_BYTES: usize = 128 << 10;
/// Kubernetes supports this many nodes in a cluster. Further hosts in one log count as one.
const MAX_HOSTS: usize = 5000;
const OTHER_HOSTS: &str = "(other hosts)";

pub struct Log {
    pub summary: Summary,
    /// By the host that their lines name.
    pub signals: Vec<(Option<String>, Signals)>,
}

type Emit = Box<dyn FnMut(Signal, &Line<'_>) + Send>;

pub struct Collector<'a> {
    catalogue: &'a Arc<Catalogue>,
    store: &'a Store,
    classifier: Classifier<Emit>,
    emitted: mpsc::Receiver<(Signal, Option<String>)>,
    signals: BTreeMap<Option<String>, Signals>,
    pending_bytes: usize,
    logs: Vec<Log>,
}

impl<'a> Collector<'a> {
    pub fn new(catalogue: &'a Arc<Catalogue>, store: &'a Store) -> Self {
        let (sender, emitted) = mpsc::channel();
        let emit: Emit = Box::new(move |signal, line| _ = sender.send((signal, line.host.map(String::from))));
        let classifier = Classifier::for_saved_logs(catalogue.clone(), emit);
        Self {
            catalogue,
            store,
            classifier,
            emitted,
            signals: BTreeMap::new(),
            pending_bytes: 0,
            logs: Vec::new(),
        }
    }

    pub fn into_logs(self) -> Vec<Log> {
        self.logs
    }

    fn keep_emitted(&mut self) {
        for (signal, mut host) in self.emitted.try_iter() {
            if self.signals.len() >= MAX_HOSTS && !self.signals.contains_key(&host) {
                host = Some(OTHER_HOSTS.into());
            }
            self.pending_bytes += self.signals.entry(host).or_default().push(signal);
        }
        if self.pending_bytes > PENDING_BYTES {
            self.pack();
        }
    }

    fn pack(&mut self) {
        self.signals.values_mut().for_each(|signals| signals.pack(self.store));
        self.pending_bytes = 0;
    }
}

impl LineSink for Collector<'_> {
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
        self.classifier.first_candidate(bytes)
    }

    fn line(&mut self, line: Line<'_>) {
        self.classifier.line(line);
        self.keep_emitted();
    }

    fn flush(&mut self) {
        self.classifier.flush();
        self.keep_emitted();
    }
}

impl SavedSink for Collector<'_> {
    fn end_of_log(&mut self, summary: Summary) {
        self.pack();
        // A classifier remembers lines, and which log this thread reads next is left to chance.
        let Self { signals, mut logs, .. } = std::mem::replace(self, Self::new(self.catalogue, self.store));
        logs.push(Log { summary, signals: signals.into_iter().collect() });
        self.logs = logs;
    }
}
