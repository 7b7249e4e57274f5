//! The logs that nodehound follows. The node's own are kept without what they quote of pods. Of a log
//! that anyone can write, only the lines that a rule knows are kept, as evidence shows them.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Archive;
use crate::classify::{Classifier, Excerpts};
use crate::engine::Setup;
use crate::host::Snapshot;
use crate::model::{Line, LineSink, Signal, Trust};
use crate::source::{self, Start};
use crate::text::clean_line;

const MAX_LOG_BYTES: usize = 4 << 20;
const MAX_LOGS: usize = 8;
const MAX_LINE_BYTES: usize = 4000;
const READING_TIMEOUT: Duration = Duration::from_secs(60);
/// The log that has the lines of pods and of shared files.
const HINTS: &str = "hints";
const OTHERS: &str = "others";

#[derive(Default)]
struct Log {
    lines: VecDeque<String>,
    bytes: usize,
    dropped: usize,
    /// Whether the last line was part of a key or a certificate.
    is_in_pem: bool,
}

impl Log {
    /// The oldest lines make room.
    fn push(&mut self, line: &Line<'_>, host: &str, text: &str) {
        let is_base64 = !text.trim().contains(' ');
        let is_hidden = self.is_in_pem && is_base64;
        self.is_in_pem = is_hidden || (text.contains("-----BEGIN ") && !text.contains("-----END "));
        if is_hidden {
            return;
        }
        let time = line.time.map(|time| format!("{time:.6} ")).unwrap_or_default();
        let writer = line.program.filter(|_| line.origin.pod.is_none()).unwrap_or(&line.origin.name);
        let line =
            format!("{time}{host} {}: {}\n", clean_line(writer, 300), clean_line(text, MAX_LINE_BYTES));
        self.bytes += line.len();
        self.lines.push_back(line);
        while self.bytes > MAX_LOG_BYTES
            && let Some(oldest) = self.lines.pop_front()
        {
            (self.bytes, self.dropped) = (self.bytes - oldest.len(), self.dropped + 1);
        }
    }
}

struct Sorter<N, H> {
    of_node: Excerpts<N>,
    hints: Classifier<H>,
}

impl<N: FnMut(&Line<'_>, &str), H: FnMut(Signal, &Line<'_>)> LineSink for Sorter<N, H> {
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
        (!bytes.is_empty()).then_some(0)
    }

    fn line(&mut self, line: Line<'_>) {
        if line.origin.trust == Trust::Node {
            self.of_node.line(&line);
        } else {
            self.hints.line(line);
        }
    }

    fn flush(&mut self) {
        self.of_node.flush();
        self.hints.flush();
    }
}

fn file_name(line: &Line<'_>) -> String {
    let name = line.origin.name.rsplit('/').next().unwrap_or_default();
    let name = name.trim_end_matches(".service").trim_end_matches(".log").chars().take(64);
    name.map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
}

pub fn add(node: &Snapshot, Setup { settings, catalogue }: &Setup, since: Timestamp, archive: &mut Archive) {
    let host = clean_line(node.hostname.as_deref().unwrap_or("localhost"), 253);
    let logs = RefCell::new(BTreeMap::<String, Log>::new());
    let keep = |name: String, line: &Line<'_>, text: &str| {
        let mut logs = logs.borrow_mut();
        let has_room = logs.len() < MAX_LOGS || logs.contains_key(&name) || name == HINTS;
        logs.entry(if has_room { name } else { OTHERS.into() }).or_default().push(line, &host, text);
    };
    for kind in source::followers(settings) {
        let mut follower = (kind.open)(&node.root, settings, Start { position: None, since });
        follower.adapt(&node.layout);
        let mut sorter = Sorter {
            of_node: Excerpts::new(catalogue.clone(), |line: &Line<'_>, text: &str| {
                keep(file_name(line), line, text)
            }),
            hints: Classifier::new(catalogue.clone(), |signal: Signal, line: &Line<'_>| {
                let evidence = signal.evidence.first().filter(|_| signal.meaning.failure().is_some());
                evidence.inspect(|evidence| keep(HINTS.into(), line, &evidence.text));
            }),
        };
        let (started, mut more) = (Instant::now(), true);
        while more && started.elapsed() < READING_TIMEOUT {
            more = follower.read(&mut sorter);
        }
        sorter.flush();
        if more {
            archive.note_gap(kind.name, "too much to read, so the newest lines are missing; shorten --since");
        }
        for fault in follower.health().faults {
            let field = |name: &str| fault.fields.get(name).map_or(kind.name, String::as_str);
            archive.note_gap(field("source"), field("error"));
        }
    }
    for (name, log) in logs.into_inner() {
        let name = format!("logs/{name}.log");
        if log.dropped > 0 {
            archive.note_gap(&name, format!("its oldest {} lines did not fit", log.dropped));
        }
        archive.add_text(&name, &log.lines.into_iter().collect::<String>());
    }
}
