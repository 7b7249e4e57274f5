//! Turns one monitor's lines into findings.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Log, LogMonitor, Matcher, Position};
use crate::classify::Catalogue;
use crate::npd::{Batch, Finding, MAX_MESSAGE_BYTES, Monitor, Status};

/// In a storm, a temporary rule's further matches in one batch are counted with the last of these.
const MAX_FINDINGS_OF_A_RULE: usize = 32;
/// In a storm, asking our own rules about every match would double the work.
const ASK_AGAIN: Duration = Duration::from_secs(5);

pub struct Watch {
    pub monitor: Arc<Monitor>,
    matcher: Matcher,
    catalogue: Arc<Catalogue>,
    findings: Vec<Finding>,
    /// For each rule, how many findings it has.
    counts: Vec<usize>,
    /// For each rule, the reason that our own rules last gave to its line.
    same_as: Vec<Option<(Instant, Option<String>)>>,
}

impl LogMonitor {
    /// The rule that has this pattern, and what a match says of its problem.
    pub(super) fn meaning(&self, pattern: usize) -> (usize, Status) {
        let rule = self.rules.partition_point(|rule| rule.pattern <= pattern).saturating_sub(1);
        (rule, if self.rules[rule].pattern == pattern { Status::True } else { Status::False })
    }

    pub(super) fn message(&self, rule: usize, lines: &str) -> String {
        let lines = &lines[..lines.floor_char_boundary(2 * MAX_MESSAGE_BYTES)];
        match self.rules[rule].suffix.as_str() {
            "" => lines.into(),
            suffix => format!("{lines}; {suffix}"),
        }
    }

    /// The program that writes its lines, as our own rules name it.
    pub(super) fn program(&self) -> Option<&str> {
        match &self.log {
            Log::Journal { tag, .. } => crate::source::programs::of_tag(tag),
            Log::Kernel => Some("kernel"),
            Log::File(path, _) => crate::source::programs::of_file(path.to_str()?),
        }
    }
}

impl Watch {
    /// Gives nothing for a monitor of plugins.
    pub fn new(monitor: &Arc<Monitor>, catalogue: &Arc<Catalogue>) -> Option<Self> {
        Some(Self {
            matcher: Matcher::new(monitor.log()?.patterns.clone()),
            monitor: monitor.clone(),
            catalogue: catalogue.clone(),
            findings: Vec::new(),
            counts: vec![0; monitor.rules.len()],
            same_as: vec![None; monitor.rules.len()],
        })
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.matcher.is_idle()
    }

    pub fn line(&mut self, message: &[u8], micros: i64) {
        let Self { monitor, matcher, catalogue, findings, counts, same_as } = self;
        let Some(log) = monitor.log() else { return };
        matcher.push(message, micros, |found| {
            let (rule, status) = log.meaning(found.pattern);
            let [time, last] =
                [found.micros, micros].map(|micros| Timestamp::from_microsecond(micros).unwrap_or_default());
            let earlier = match &monitor.rules[rule].condition {
                None if counts[rule] < MAX_FINDINGS_OF_A_RULE => None,
                None => findings.iter_mut().rfind(|earlier| earlier.rule == rule),
                condition => findings
                    .iter_mut()
                    .rfind(|earlier| monitor.rules[earlier.rule].condition == *condition)
                    .filter(|earlier| (earlier.rule, earlier.status) == (rule, status)),
            };
            if let Some(earlier) = earlier {
                (earlier.count, earlier.last) = (earlier.count + 1, last);
                return;
            }
            same_as[rule].take_if(|(asked, answer)| {
                answer.is_none() && counts[rule] == 0 || asked.elapsed() > ASK_AGAIN
            });
            let ask = || (Instant::now(), catalogue.reason_of(found.text, log.program()));
            let same_as =
                (status == Status::True).then(|| same_as[rule].get_or_insert_with(ask).1.clone()).flatten();
            findings.push(Finding {
                last,
                same_as,
                ..Finding::new(rule, status, log.message(rule, found.text), time)
            });
            counts[rule] += 1;
        });
    }

    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }

    pub fn take(&mut self, position: Position, trouble: Option<String>) -> Batch {
        self.counts.fill(0);
        Batch {
            monitor: self.monitor.clone(),
            findings: std::mem::take(&mut self.findings),
            position: Some(position),
            trouble,
        }
    }
}
