//! Decides what one line means.

use super::catalogue::{Catalogue, Effect, Rule};
use super::unquote::unquote;
use crate::model::{Fields, Meaning, Trust};

pub struct Verdict<'a> {
    pub rule: &'a Rule,
    pub meaning: Meaning,
    pub fields: Fields,
}

/// How much of a long line is kept after the match. The rest is usually a stack trace.
const MAX_TAIL_BYTES: usize = 400;

impl Rule {
    /// The line without a long tail, so that shortening it for display keeps the cause.
    pub(super) fn up_to_cause<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        if text.len() <= 2 * MAX_TAIL_BYTES {
            return text;
        }
        let unquoted = unquote(text);
        let end = self.patterns.iter().filter_map(|pattern| pattern.end_of_match(&unquoted)).max();
        match end.map(|end| end + text.len() - unquoted.len()) {
            Some(end) if text.len() - end > MAX_TAIL_BYTES => &text[..end + MAX_TAIL_BYTES / 2],
            _ => text,
        }
    }

    pub(super) fn matches(&self, unquoted: &[u8]) -> bool {
        self.patterns.iter().all(|pattern| pattern.is_match(unquoted))
            && !self.unless.as_ref().is_some_and(|unless| unless.is_match(unquoted))
    }
}

impl Catalogue {
    /// Every recovery and context that the line shows, then at most one failure.
    pub(super) fn verdicts(&self, text: &[u8], trust: Trust) -> Vec<Verdict<'_>> {
        let text = unquote(text);
        let candidates = self.prefilter.candidates(&text);
        let rules = || {
            let rules = candidates.iter().filter_map(|index| self.rules.get(*index));
            rules.filter(move |rule| !rule.node_only || trust > Trust::Workload)
        };
        let recoveries = rules().filter(|rule| !rule.competes() && rule.matches(&text));
        let winner = rules().find(|rule| rule.competes() && rule.matches(&text));
        recoveries.chain(winner).filter_map(|rule| self.verdict(rule, &text)).collect()
    }

    fn verdict<'a>(&self, rule: &'a Rule, text: &[u8]) -> Option<Verdict<'a>> {
        let meaning = match &rule.effect {
            Effect::Signal(meaning) => meaning.clone(),
            // A context line proves nothing, which is what a recovery of no reason means.
            Effect::Context(_) => Meaning::Recovery(Vec::new()),
            Effect::Harmless => return None,
        };
        let mut fields = Fields::new();
        rule.patterns.iter().for_each(|pattern| pattern.capture(text, &mut fields));
        for (name, value) in &rule.fields {
            fields.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let extractors = rule.reason().and_then(|reason| self.extractors.get(reason));
        extractors.into_iter().flatten().for_each(|pattern| pattern.capture(text, &mut fields));
        Some(Verdict { rule, meaning, fields })
    }
}
