//! Matches the rules against one part of a record.

use std::ops::Range;

use super::catalogue::{Catalogue, Effect, Rule};
use super::dump;
use super::literals::Literals;
use super::pattern::Found;
use super::prefilter::Prefilter;
use super::quotes::{self, PHRASES, Phrase};
use crate::model::{Fields, Trust};
use crate::npd::Monitors;
use crate::text::clean_line;

const MAX_NAME_BYTES: usize = 63;

/// The prefilter looks for the rules' literals, then the phrases that start a quote, then dockershim's dump, then the
/// literals of imported patterns.
pub fn prefilter(rules: &[Rule], mut required: Vec<Literals>, imported: &Monitors) -> Prefilter {
    let others = PHRASES.iter().map(|phrase| phrase.text.as_bytes()).chain([dump::HEADER]);
    required.extend(others.map(|text| vec![text.to_ascii_lowercase().into()]));
    required.extend(
        imported.all.iter().filter_map(|monitor| monitor.log()).flat_map(|log| log.patterns.literals.clone()),
    );
    // A harmless rule matters only in a line that another rule could match.
    let wakes = |index: usize| match rules.get(index) {
        Some(rule) => rule.effect != Effect::Harmless,
        None => PHRASES.get(index - rules.len()).is_none_or(|phrase| phrase.may_spill),
    };
    Prefilter::new(required, wakes)
}

/// The rules that could match a record, in the order in which they win, and the phrases that it may hold.
pub struct Candidates<'a> {
    pub rules: Vec<&'a Rule>,
    pub phrases: Vec<&'static Phrase>,
}

/// Text of one author, unquoted.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub text: &'a [u8],
    /// The record that it is part of. Only `unless` sees this, since it can do no more than withhold a verdict.
    pub record: &'a [u8],
    pub trust: Trust,
    pub program: Option<&'a str>,
    /// The name of the pod whose log it is from.
    pub pod: Option<&'a str>,
    pub is_about_workload: bool,
    pub may_recover: bool,
}

pub struct Verdict<'a> {
    pub rule: &'a Rule,
    pub fields: Fields,
    /// Where the rule's patterns matched in the part.
    pub ranges: Vec<Range<usize>>,
}

impl Rule {
    pub(super) fn matches(&self, unquoted: &[u8]) -> bool {
        self.patterns.iter().all(|pattern| pattern.is_match(unquoted)) && !self.is_excluded(unquoted)
    }

    fn is_excluded(&self, unquoted: &[u8]) -> bool {
        self.unless.as_ref().is_some_and(|unless| unless.is_match(unquoted))
    }

    fn applies_to(&self, part: &Part<'_>) -> bool {
        // The kernel repeats the names of a pod's processes and files, so only its own rules take its word for a recovery.
        let is_unvouched =
            self.built_in && part.program == Some("kernel") && self.writers.programs.is_empty();
        (!self.node_only || part.trust > Trust::Workload)
            && ((part.may_recover && !is_unvouched) || self.recovers().is_empty())
            && self.writers.include(part.program, part.pod, part.trust)
    }

    fn find(&self, part: &Part<'_>) -> Option<Vec<Found>> {
        let is_name = |found: &Range<usize>| match part.program {
            Some("kernel") => quotes::is_in_process_name(part.text, found),
            _ => quotes::is_in_name(part.text, found, part.is_about_workload),
        };
        // A user's rule may well look for a pod by its name, and so may any rule's `requires`.
        let may_match_names =
            !self.built_in || part.trust == Trust::Workload || self.effect == Effect::Harmless;
        let patterns = self.patterns.iter().enumerate();
        let found = patterns.map(|(index, pattern)| {
            pattern.find(part.text, |found| may_match_names || index > 0 || !is_name(found))
        });
        found.collect::<Option<_>>().filter(|_| !self.is_excluded(part.record))
    }
}

impl Catalogue {
    pub(super) fn candidates(&self, unquoted: &[u8]) -> Candidates<'_> {
        let indices = self.prefilter.candidates(unquoted);
        let phrase = |index: &usize| PHRASES.get(index.checked_sub(self.rules.len())?);
        Candidates {
            rules: indices.iter().filter_map(|index| self.rules.get(*index)).collect(),
            phrases: indices.iter().filter_map(phrase).collect(),
        }
    }

    /// Every recovery and context that the part shows, then at most one failure.
    pub(super) fn verdicts<'a>(&self, rules: &[&'a Rule], part: &Part<'_>) -> Vec<Verdict<'a>> {
        let rules = || rules.iter().copied().filter(|rule| rule.applies_to(part));
        let find = |rule: &'a Rule| Some((rule, rule.find(part)?));
        let recoveries = rules().filter(|rule| !rule.competes()).filter_map(find);
        let winner = rules().filter(|rule| rule.competes()).find_map(find);
        let matched = recoveries.chain(winner).filter(|(rule, _)| rule.effect != Effect::Harmless);
        matched.map(|(rule, found)| self.verdict(rule, &found, part)).collect()
    }

    fn verdict<'a>(&self, rule: &'a Rule, found: &[Found], part: &Part<'_>) -> Verdict<'a> {
        let mut fields = Fields::new();
        found.iter().for_each(|found| found.add_fields(part.text, &mut fields));
        if let Some(name) = part.program.filter(|_| rule.writers.container.is_some()) {
            fields.entry("container".into()).or_insert_with(|| clean_line(name, MAX_NAME_BYTES));
        }
        for (name, value) in &rule.fields {
            fields.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let extractors = rule.reason().and_then(|reason| self.extractors.get(reason));
        extractors.into_iter().flatten().for_each(|pattern| pattern.capture(part.text, &mut fields));
        Verdict { rule, fields, ranges: found.iter().map(|found| found.range.clone()).collect() }
    }
}
