//! Matches a monitor's patterns against its newest lines.
//!
//! node-problem-detector joins the buffer and runs every pattern after each line. The result here is
//! the same, but a pattern runs only while the buffer holds a line with one of its literals, and
//! lines are kept only while a pattern could still use them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Pattern;
use crate::classify::literals::{self, Literals};
use crate::classify::prefilter::Prefilter;

const MAX_BUFFER_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct Patterns {
    pub all: Vec<Pattern>,
    pub buffer_lines: usize,
    /// The literals of the patterns that have some.
    pub literals: Vec<Literals>,
    /// For how many lines each pattern can match, from a line that holds its literal.
    reach: Vec<u64>,
    prefilter: Prefilter,
}

impl Patterns {
    pub fn new(all: Vec<Pattern>, buffer_lines: usize) -> Self {
        let literals = |pattern: &Pattern| {
            pattern.literals().filter(|_| buffer_lines == 1 || !pattern.sees_buffer_start())
        };
        let literals: Vec<_> = all.iter().map(literals).collect();
        let required = literals.iter().map(|literals| literals.clone().unwrap_or_else(literals::nothing));
        Self {
            prefilter: Prefilter::new(required.collect(), |_| true),
            reach: all
                .iter()
                .map(|pattern| if pattern.needs_buffer() { buffer_lines as u64 } else { 1 })
                .collect(),
            literals: literals.into_iter().flatten().collect(),
            buffer_lines,
            all,
        }
    }

    /// The patterns whose match could start in this line.
    pub fn candidates(&self, message: &[u8]) -> Vec<usize> {
        self.prefilter.candidates(message)
    }
}

/// The whole lines that a pattern has matched, and the time of the first in microseconds.
pub struct Match<'a> {
    pub pattern: usize,
    pub text: &'a str,
    pub micros: i64,
}

pub struct Matcher {
    patterns: Arc<Patterns>,
    /// The lines, joined. Some that have left the buffer may still be at its start.
    text: String,
    /// Where each line of the buffer starts, and its time. The empty ones that it begins with have none.
    lines: VecDeque<(usize, Option<i64>)>,
    /// The number of lines that have been looked at, and the number up to which each pattern can match.
    seen: u64,
    armed_until: Vec<u64>,
    last_armed: u64,
}

impl Matcher {
    pub fn new(patterns: Arc<Patterns>) -> Self {
        let blanks = patterns.buffer_lines.saturating_sub(1);
        Self {
            text: "\n".repeat(blanks.saturating_sub(1)),
            lines: (0..blanks).map(|start| (start, None)).collect(),
            seen: 0,
            armed_until: vec![0; patterns.all.len()],
            last_armed: 0,
            patterns,
        }
    }

    /// Whether the next line matters only if it holds one of [`Patterns::literals`].
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.last_armed <= self.seen && self.patterns.literals.len() == self.patterns.all.len()
    }

    /// Shows `found` each pattern that matches with this line, in order.
    pub fn push(&mut self, message: &[u8], micros: i64, mut found: impl FnMut(Match<'_>)) {
        let candidates = self.patterns.candidates(message);
        if self.is_idle() {
            if candidates.is_empty() {
                return;
            }
            self.text.clear();
            self.lines.clear();
        }
        for pattern in candidates {
            self.armed_until[pattern] = self.seen + self.patterns.reach[pattern];
            self.last_armed = self.last_armed.max(self.armed_until[pattern]);
        }
        let newest = self.keep(&String::from_utf8_lossy(message), micros);
        let oldest = self.lines.front().map_or(newest, |(start, _)| *start);
        for (index, pattern) in
            self.patterns.all.iter().enumerate().filter(|(index, _)| self.armed_until[*index] > self.seen)
        {
            let start = match self.patterns.reach[index] {
                1 => pattern.is_match(&self.text[newest..]).then_some(newest),
                _ => pattern.find(&self.text[oldest..]).map(|start| oldest + start),
            };
            let Some(start) = start else { continue };
            // A match that starts with a line break does not include the line before it.
            let start = start + usize::from(self.text.as_bytes().get(start) == Some(&b'\n'));
            let first = self.lines.partition_point(|(line, _)| *line <= start).saturating_sub(1);
            if let Some((start, Some(micros))) = self.lines.range(first..).find(|(_, time)| time.is_some()) {
                found(Match { pattern: index, text: &self.text[*start..], micros: *micros });
            }
        }
        self.seen += 1;
    }

    /// Adds a line to the buffer, and gives its start.
    fn keep(&mut self, line: &str, micros: i64) -> usize {
        let is_too_long = |(start, _): &(usize, _), text: &str| text.len() - start > MAX_BUFFER_BYTES;
        while self.lines.len() >= self.patterns.buffer_lines
            || self.lines.front().is_some_and(|oldest| is_too_long(oldest, &self.text))
        {
            self.lines.pop_front();
        }
        let unused = self.lines.front().map_or(self.text.len(), |(start, _)| *start);
        if unused > self.text.len() / 2 {
            self.text.drain(..unused);
            self.lines.iter_mut().for_each(|(start, _)| *start -= unused);
        }
        if !self.lines.is_empty() {
            self.text.push('\n');
        }
        let start = self.text.len();
        self.lines.push_back((start, Some(micros)));
        self.text.push_str(line);
        start
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};

    use super::*;

    const PATTERNS: [&str; 11] = [
        "alpha.*",
        r"alpha\nbeta",
        r"alpha.*\n.*\ngamma",
        "alpha|beta",
        r"\s+gamma",
        "(?m)^beta$",
        r"^alpha(\n.*){2}",
        r"beta[^x]*gamma",
        r"\nbeta",
        "(?i)ALPHA x",
        ".",
    ];

    /// Runs the pattern on the whole buffer after every line.
    fn plainly(pattern: &Pattern, lines: &[&str], size: usize) -> Vec<(usize, String)> {
        let padded = [vec![""; size], lines.to_vec()].concat();
        let matched = |number: usize| {
            let buffer = &padded[number + 1..][..size];
            let length = buffer.join("\n").len() - pattern.find(&buffer.join("\n"))?;
            let real = size.min(number + 1);
            let text = |count: usize| buffer[size - count..].join("\n");
            Some((number, text((1..=real).find(|count| text(*count).len() + 1 >= length).unwrap_or(real))))
        };
        (0..lines.len()).filter_map(matched).collect()
    }

    proptest! {
        #[test]
        fn skipping_lines_changes_no_match(
            sources in subsequence(PATTERNS.to_vec(), 1..4),
            lines in prop::collection::vec(select(vec!["alpha", "alpha x", "beta", "gamma", "other", "", "é"]), 0..30),
            size in 1..5_usize,
        ) {
            let patterns = sources.iter().map(|source| Pattern::to_the_end(source).unwrap()).collect();
            let patterns = Arc::new(Patterns::new(patterns, size));
            let (mut matcher, mut found) = (Matcher::new(patterns.clone()), vec![Vec::new(); sources.len()]);
            for (number, line) in lines.iter().enumerate() {
                matcher.push(line.as_bytes(), 0, |hit| found[hit.pattern].push((number, hit.text.to_owned())));
            }
            for (pattern, found) in patterns.all.iter().zip(found) {
                prop_assert_eq!(found, plainly(pattern, &lines, size), "{}", &pattern.source);
            }
        }
    }
}
