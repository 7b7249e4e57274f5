//! Points out what a user's rule file may say, but probably does not mean.

use super::catalogue::Rule;
use super::spec::{Example, RuleSpec, Specs, TextOr};
use crate::config::Settings;
use crate::source::programs;
use crate::source::units::Units;
use crate::text::LazyRegex;

/// `sshd[812]: `, as syslog and journalctl print it.
static TAG: LazyRegex = LazyRegex::new(r"(?:^| )([\w@.-]+)\[\d+\]: ");
static UNIT: LazyRegex = LazyRegex::new(r"(?:^|systemd\[1\]: )([\w@.-]+)\.service: ");

/// Release 0.1.0 loaded such a file, so it is no error.
pub fn empty_summaries(specs: &Specs<'_>) -> Vec<String> {
    let is_empty = |summary: &Option<String>| summary.as_ref().is_some_and(|text| text.trim().is_empty());
    let empty = specs.reasons.iter().filter(|(_, spec)| is_empty(&spec.summary));
    let cause = "`summary` is empty, so the reason's name is shown instead";
    empty.map(|(place, _)| place.error("summary", cause).to_string()).collect()
}

/// Says why the daemon would never see a line of this rule's, if its `programs` or its examples tell.
pub fn unfollowed(rule: &Rule, spec: &RuleSpec, settings: &Settings) -> Option<String> {
    if rule.built_in || rule.writers.container.is_some() {
        return None;
    }
    let names = match rule.writers.programs.as_slice() {
        [] => spec.matches.iter().flatten().map(writer_of).collect::<Option<_>>()?,
        listed => listed.to_vec(),
    };
    let units = Units::new(settings);
    let is_followed =
        |name: &String| programs::known(name).is_some() || units.contains(&format!("{name}.service"));
    let name = names.first().filter(|_| !names.iter().any(is_followed))?;
    Some(format!(
        "rule {}: the unit {name} is not followed. Unless its lines are in a followed file or pod, \
         only `scan` can match them: add it to `journal.units`",
        rule.id
    ))
}

fn writer_of(example: &TextOr<Example>) -> Option<String> {
    let line = match example {
        TextOr::Text(line) => line,
        TextOr::Table(example) => &example.line,
    };
    // systemd's line about a unit is followed with that unit.
    let name = [&UNIT, &TAG].iter().find_map(|regex| regex.get()?.captures(line.as_bytes())?.get(1))?;
    Some(String::from_utf8_lossy(name.as_bytes()).into())
}
