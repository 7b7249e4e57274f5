//! Lends what one line said to a failure that is logged after it. systemd's line says only that a
//! program has exited; the program's own last line says why.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;

use super::catalogue::{Effect, Rule};
use crate::model::{Evidence, Fields, Line, Meaning, Signal};

pub const DEFAULT_WITHIN: Duration = Duration::from_secs(15);
/// One line is kept for each rule and host, and a saved log may name any number of hosts.
const MAX_REMEMBERED: usize = 256;

/// Which failures a context rule's line is lent to.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub reasons: Vec<String>,
    pub within: Duration,
}

struct Remembered {
    rule: String,
    priority: i32,
    scope: Scope,
    host: Option<String>,
    origin: String,
    time: Option<Timestamp>,
    fields: Fields,
    evidence: Vec<Evidence>,
}

impl Remembered {
    fn applies_to(&self, reason: &str, line: &Line<'_>) -> bool {
        let is_recent = match self.time.zip(line.time) {
            // A program's stamp and systemd's differ in precision, so the later line may seem a moment older.
            Some((then, now)) => {
                let age = now.duration_since(then);
                age.as_secs() >= -1 && age.unsigned_abs() <= self.scope.within
            }
            None => self.origin == line.origin.name,
        };
        let is_same_host = self.host.as_deref().zip(line.host).is_none_or(|(ours, theirs)| ours == theirs);
        is_recent && is_same_host && self.scope.reasons.iter().any(|name| name == reason)
    }
}

/// The latest line of each context rule, newest first.
#[derive(Default)]
pub struct Memory(VecDeque<Remembered>);

impl Memory {
    /// Keeps the signal of a context rule. Any other is handed back, with what earlier lines lend it.
    pub fn pass(&mut self, rule: &Rule, mut signal: Signal, line: &Line<'_>) -> Option<Signal> {
        if let Effect::Context(scope) = &rule.effect {
            self.0.retain(|old| old.rule != rule.id || old.host.as_deref() != line.host);
            self.0.truncate(MAX_REMEMBERED - 1);
            self.0.push_front(Remembered {
                rule: rule.id.clone(),
                priority: rule.priority,
                scope: scope.clone(),
                host: line.host.map(String::from),
                origin: line.origin.name.clone(),
                time: line.time,
                fields: signal.fields,
                evidence: signal.evidence,
            });
            return None;
        }
        if let Meaning::Failure(crate::model::Failure { reason, .. }) = &signal.meaning {
            let mut lenders: Vec<_> = self.0.iter().filter(|old| old.applies_to(reason, line)).collect();
            lenders.sort_by_key(|old| Reverse(old.priority));
            for old in lenders {
                let known = signal.fields.len();
                for (name, value) in &old.fields {
                    signal.fields.entry(name.clone()).or_insert_with(|| value.clone());
                }
                if signal.fields.len() > known && !old.evidence.iter().all(|it| signal.evidence.contains(it))
                {
                    signal.evidence.extend_from_slice(&old.evidence);
                }
            }
        }
        Some(signal)
    }
}
