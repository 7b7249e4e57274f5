//! `nodehound rules`

use std::fmt::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::args::{Common, Format, Rules};
use super::explain::Explanation;
use super::output;
use crate::classify::{Catalogue, Effect, run_examples};
use crate::config::Settings;
use crate::model::SCHEMA;
use crate::sink::text::Style;
use crate::text::printable;

pub fn run(common: &Common, command: Rules) -> Result<ExitCode> {
    let settings = common.settings()?;
    match command {
        Rules::List => list(&settings, common.format()).map(|()| ExitCode::SUCCESS),
        Rules::Test => test(&settings, common.format()),
    }
}

fn list(settings: &Settings, format: Format) -> Result<()> {
    let catalogue = Catalogue::load(settings)?;
    let reasons: Vec<_> =
        catalogue.reasons.values().map(|reason| Explanation::of(reason, &catalogue)).collect();
    let harmless = catalogue.rules.iter().filter(|rule| rule.effect == Effect::Harmless);
    let harmless: Vec<_> = harmless.map(|rule| rule.id.as_str()).collect();
    if format == Format::Json {
        return output::print_json(&json!({"schema": SCHEMA, "reasons": reasons, "harmless": harmless}));
    }
    let (style, mut out) = (Style::for_stdout(), String::new());
    for reason in &reasons {
        writeln!(out, "{} ({}): {}", style.bold(reason.reason), reason.severity, reason.summary)?;
        reason.rules.iter().try_for_each(|rule| writeln!(out, "    {}", rule.id))?;
        reason.recoveries.iter().try_for_each(|rule| writeln!(out, "    {} (recovery)", rule.id))?;
    }
    writeln!(out, "{}", style.bold("Harmless look-alikes"))?;
    harmless.iter().try_for_each(|id| writeln!(out, "    {id}"))?;
    output::print(&out)
}

fn test(settings: &Settings, format: Format) -> Result<ExitCode> {
    let results = run_examples(settings)?;
    if format == Format::Json {
        let (passed, failures, untested) = (results.passed, &results.failures, &results.untested);
        output::print_json(
            &json!({"schema": SCHEMA, "passed": passed, "failures": failures, "untested": untested, "warnings": results.warnings}),
        )?;
    } else {
        let mut out = String::new();
        results.failures.iter().try_for_each(|failure| writeln!(out, "{}", printable(failure)))?;
        results.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", printable(warning)))?;
        results.untested.iter().try_for_each(|id| writeln!(out, "rule {id} has no `matches` to test"))?;
        writeln!(out, "{} passed, {} failed", results.passed, results.failures.len())?;
        output::print(&out)?;
    }
    Ok(u8::from(!results.failures.is_empty()).into())
}
