//! Applies the log monitors to a saved log, for `scan`.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use super::{Log, Matcher};
use crate::classify::Catalogue;
use crate::model::{Line, Meaning, Signal, Trust};
use crate::npd::{Finding, Monitor, Status, bridge};
use crate::text::clean_line;

/// The rules that have been warned of. Every thread of a scan has matchers of its own.
static WARNED: Mutex<BTreeSet<(String, usize)>> = Mutex::new(BTreeSet::new());

#[derive(Default)]
pub struct SavedLogs {
    /// Each with the position of its monitor.
    matchers: Vec<(usize, Matcher)>,
}

impl SavedLogs {
    pub fn new(catalogue: &Catalogue) -> Self {
        let monitors = catalogue.npd.all.iter().enumerate();
        Self {
            matchers: monitors
                .filter_map(|(index, monitor)| Some((index, Matcher::new(monitor.log()?.patterns.clone()))))
                .collect(),
        }
    }

    /// Whether only the lines that pass the catalogue's prefilter matter.
    pub fn is_idle(&self) -> bool {
        self.matchers.iter().all(|(_, matcher)| matcher.is_idle())
    }

    pub fn line(&mut self, catalogue: &Catalogue, line: &Line<'_>, mut emit: impl FnMut(Signal)) {
        for (index, matcher) in self.matchers.iter_mut().filter(|_| line.origin.trust > Trust::Workload) {
            let monitor = &catalogue.npd.all[*index];
            let Some(log) = monitor.log() else { continue };
            let text = String::from_utf8_lossy(line.text);
            let message = match &log.log {
                Log::File(_, format) if format.skips(&text) => continue,
                // The line's envelope is gone, and `message` may be written for that.
                Log::File(_, format) => format.message.last_group(&text).unwrap_or(&text),
                _ if line.program.zip(log.program()).is_some_and(|(writer, wanted)| writer != wanted) => {
                    continue;
                }
                _ => text.trim(),
            };
            let mut has_matched = false;
            matcher.push(message.as_bytes(), 0, |found| {
                has_matched = true;
                let (rule, status) = log.meaning(found.pattern);
                let same_as = catalogue.reason_of(found.text, line.program);
                let finding = Finding {
                    same_as,
                    ..Finding::new(rule, status, log.message(rule, found.text), Default::default())
                };
                let mut signal = Signal {
                    time: line.time,
                    trust: line.origin.trust,
                    ..bridge::signal(catalogue, monitor, &finding)
                };
                if status == Status::False {
                    signal.meaning = Meaning::Recovery(vec![monitor.rules[rule].name.clone()]);
                }
                // One of our rules has counted the line under this very reason.
                if finding.same_as.as_ref() != Some(&monitor.rules[rule].name) {
                    emit(signal);
                }
            });
            if !has_matched {
                warn_of_near_miss(monitor, message);
            }
        }
    }
}

/// The commonest mistake in a pattern is to stop before the end of the line, and only a line can show it.
fn warn_of_near_miss(monitor: &Monitor, message: &str) {
    let Some(log) = monitor.log() else { return };
    for pattern in log.patterns.candidates(message.as_bytes()) {
        let found = &log.patterns.all[pattern];
        if !found.needs_buffer()
            && found.unanchored().is_some_and(|anywhere| anywhere.is_match(message))
            && WARNED.lock().unwrap_or_else(PoisonError::into_inner).insert((monitor.key.clone(), pattern))
        {
            log::warn!(
                "{}: rules[{}]: the pattern misses this line only because it must reach the end; add `.*` to match it: {}",
                monitor.path.display(),
                log.meaning(pattern).0,
                clean_line(message, 300)
            );
        }
    }
}
