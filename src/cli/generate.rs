//! `nodehound generate`, for packaging and the docs.

use std::fmt::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::args::{Args, Generate};
use super::explain::Explanation;
use super::output;
use crate::classify::Catalogue;
use crate::config::Settings;

pub fn run(what: &Generate) -> Result<ExitCode> {
    match what {
        Generate::Man { dir } => std::fs::create_dir_all(dir)
            .and_then(|()| clap_mangen::generate_to(Args::command(), dir))
            .with_context(|| format!("cannot write to {}", dir.display()))?,
        Generate::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "nodehound", &mut script);
            output::print(&String::from_utf8_lossy(&script))?;
        }
        Generate::Reasons => output::print(&reasons_page()?)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn reasons_page() -> Result<String> {
    let catalogue = Catalogue::load(&Settings::default())?;
    let mut page = String::from(
        "# Reasons\n\n\
        These names are the Event reasons, the metric labels and the JSON values. `nodehound explain REASON` gives\n\
        the remedy. A condition is `True` while one of its critical problems is open. A probe may find a fault more\n\
        or less severe on this node's runtime than the table says, and a single wording may have a hold of its own.\n\n\
        This page is made from `rules/` by `nodehound generate reasons`.\n",
    );
    for declared in catalogue.conditions.iter().map(Some).chain([None]) {
        let condition = declared.map(|(condition, _)| condition);
        match declared {
            Some((condition, description)) => writeln!(page, "\n## {condition}\n\n{description}.\n")?,
            None => writeln!(page, "\n## No condition\n")?,
        }
        writeln!(page, "| Reason | Severity | Meaning | Opens | Explains |\n|---|---|---|---|---|")?;
        for reason in catalogue.reasons.values().filter(|reason| reason.condition.as_ref() == condition) {
            let Explanation { reason, severity, summary, opens, explains, .. } =
                Explanation::of(reason, &catalogue);
            writeln!(
                page,
                "| `{reason}` | {severity} | {} | {opens} | {} |",
                summary.replace('|', "\\|"),
                explains.join(", ")
            )?;
        }
    }
    Ok(page)
}
