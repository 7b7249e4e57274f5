//! Runs the examples that rules carry.

use anyhow::Result;
use serde::Serialize;

use super::catalogue::{Catalogue, Effect, Examples, Rule, with_specs};
use super::klog::flatten;
use super::matcher::Verdict;
use super::spec::TextOr;
use super::unquote::unquote;
use super::warnings;
use crate::config::Settings;
use crate::host::{Root, exec};
use crate::model::{Fields, Line, Origin, Script, Trust};

#[derive(Debug, Default, Serialize)]
pub struct ExampleResults {
    pub passed: usize,
    /// Each names its file and line.
    pub failures: Vec<String>,
    /// The rules that have no line that they must match.
    pub untested: Vec<String>,
    /// What loads, but is probably a mistake. Each names its file and line.
    pub warnings: Vec<String>,
}

pub fn run_examples(settings: &Settings) -> Result<ExampleResults> {
    with_specs(settings, Examples::Needed, |specs, monitors| {
        let catalogue = Catalogue::compile(specs, monitors, settings)?;
        let mut results = crate::npd::lint::check(&catalogue.npd);
        results.warnings.extend(warnings::empty_summaries(specs));
        for Script { id, program, .. } in &catalogue.scripts {
            let refusal = exec::script_command(&Root::own(), program).err();
            results
                .warnings
                .extend(refusal.map(|cause| format!("script {id}: {}: {cause}", program.display())));
        }
        for (place, spec) in &specs.rules {
            let Some(rule) = catalogue.rules.iter().find(|rule| rule.id == spec.id) else { continue };
            let mut record = |key: &str, line: &str, outcome: Result<(), String>| match outcome {
                Ok(()) => results.passed += 1,
                Err(cause) => {
                    let failure = place.error(key, format!("rule {}: {cause}: {line}", rule.id));
                    results.failures.push(failure.to_string());
                }
            };
            let no_fields = Fields::new();
            for example in spec.matches.iter().flatten() {
                let (line, fields) = match example {
                    TextOr::Text(line) => (line, &no_fields),
                    TextOr::Table(example) => (&example.line, &example.fields),
                };
                record("matches", line, must_match(&catalogue, rule, line, fields));
            }
            for line in spec.ignores.iter().flatten() {
                record("ignores", line, must_ignore(&catalogue, rule, line));
            }
            let unfollowed = warnings::unfollowed(rule, spec, settings);
            results.warnings.extend(unfollowed.map(|cause| place.error("programs", cause).to_string()));
            if spec.matches.as_ref().is_none_or(Vec::is_empty) {
                results.untested.push(rule.id.clone());
            }
        }
        Ok(results)
    })
}

/// As a source would classify it, prefilter included. A rule for a container gets the line from the one that
/// the example's fields name, or else from one that suits.
fn classify<'a>(catalogue: &'a Catalogue, rule: &Rule, line: &str, fields: &Fields) -> Vec<Verdict<'a>> {
    let container = rule.writers.container.as_ref();
    let program = container.map(|pattern| fields.get("container").map_or(pattern.source(), String::as_str));
    let trust = if container.is_some() { Trust::Workload } else { Trust::Node };
    let origin = Origin { name: String::new(), trust, pod: None };
    let line = Line { origin: &origin, text: line.as_bytes(), time: None, host: None, program, number: 1 };
    let passes = catalogue.prefilter.first(line.text).is_some();
    if passes { catalogue.read(&line).verdicts } else { Vec::new() }
}

fn agrees(rule: &Rule, verdict: &Verdict<'_>) -> bool {
    verdict.rule.id == rule.id || (rule.reason().is_some() && verdict.rule.reason() == rule.reason())
}

fn must_match(catalogue: &Catalogue, rule: &Rule, line: &str, fields: &Fields) -> Result<(), String> {
    if !rule.matches(&unquote(&flatten(line.as_bytes()))) {
        return Err("it does not match".into());
    }
    let verdicts = classify(catalogue, rule, line, fields);
    let failure = verdicts.iter().find(|verdict| verdict.rule.reason().is_some());
    match (verdicts.iter().find(|verdict| agrees(rule, verdict)), failure) {
        (Some(verdict), _) => {
            let wrong = fields.iter().find(|(name, value)| verdict.fields.get(*name) != Some(value));
            wrong.map_or(Ok(()), |(name, value)| {
                let got = verdict.fields.get(name).map_or("nothing".into(), |got| format!("{got:?}"));
                Err(format!("field `{name}` should be {value:?}, but is {got}"))
            })
        }
        (None, Some(other)) => Err(format!("rule {} wins over it", other.rule.id)),
        (None, None) if rule.effect == Effect::Harmless => Ok(()),
        (None, None) => {
            Err("a harmless rule wins over it, escaping hides its plain text, or it matches in a pod's words"
                .into())
        }
    }
}

fn must_ignore(catalogue: &Catalogue, rule: &Rule, line: &str) -> Result<(), String> {
    let matched = match rule.effect {
        Effect::Harmless => rule.matches(&unquote(line.as_bytes())).then_some(rule),
        Effect::Signal(_) | Effect::Context(_) => classify(catalogue, rule, line, &Fields::new())
            .iter()
            .find(|found| agrees(rule, found))
            .map(|found| found.rule),
    };
    matched.map_or(Ok(()), |by| Err(format!("it should be ignored, but rule {} matches", by.id)))
}
