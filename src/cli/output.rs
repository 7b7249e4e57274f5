//! What commands print, and the status that they exit with.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;

use super::args::{FailOn, Format};
use crate::model::{Fault, Outcome, Problem, Report, Severity, State};
use crate::sink::text::{Style, clock};
use crate::text::counted;

const MAX_SHOWN_RESOLVED: usize = 20;
const MAX_SHOWN_NODES: usize = 8;

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

pub fn warn(message: &str) {
    _ = writeln!(io::stderr(), "nodehound: {message}");
}

pub fn log_to_stderr() {
    struct Stderr;

    impl log::Log for Stderr {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &log::Record<'_>) {
            crate::sink::local::note(record).inspect(|note| warn(note));
        }

        fn flush(&self) {}
    }

    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

impl FailOn {
    pub fn is_met_by(self, severity: Severity) -> bool {
        match self {
            Self::Warning => severity >= Severity::Warning,
            Self::Critical => severity == Severity::Critical,
            Self::Never => false,
        }
    }
}

/// Prints a diagnosis. `scope` ends the sentence "No open problem …".
pub fn report(report: &Report, scope: &str, format: Format, fail_on: FailOn) -> Result<ExitCode> {
    let open: Vec<_> = report.problems.iter().filter(|problem| problem.state == State::Open).collect();
    let failing = open.iter().find(|problem| fail_on.is_met_by(problem.severity));
    match (format, failing) {
        (Format::Json, _) => print_json(report)?,
        (Format::Text, _) => print(&text(report, &open, scope))?,
        (Format::Html, _) => print(&crate::sink::html::page(report, scope))?,
        (Format::Brief, Some(problem)) => print(&format!("{}: {}\n", problem.reason, problem.headline()))?,
        (Format::Brief, None) => print("nodehound finds no problem\n")?,
    }
    // To node-problem-detector, 2 means Unknown.
    let mut failures = open.iter().filter(|problem| fail_on.is_met_by(problem.severity));
    let only_blind = format == Format::Brief && failures.all(|problem| problem.reason == Fault::UNREADABLE);
    Ok(failing.map_or(0, |_| if only_blind { 2 } else { 1 }).into())
}

/// What could not be checked, which `--strict` does not let pass.
pub fn unknown_rows(report: &Report) -> Vec<&str> {
    let unknown = report.checked.iter().filter(|row| row.outcome == Outcome::Unknown);
    unknown.map(|row| row.name.as_str()).collect()
}

/// Turns a success into a failure if `is_strict` and something could not be checked.
pub fn strictly(status: ExitCode, report: &Report, is_strict: bool) -> ExitCode {
    let unknown = unknown_rows(report);
    if !is_strict || unknown.is_empty() || status != ExitCode::SUCCESS {
        return status;
    }
    warn(&format!("--strict fails on what could not be checked: {}", unknown.join(", ")));
    ExitCode::FAILURE
}

fn text(report: &Report, open: &[&Problem], scope: &str) -> String {
    let style = Style::for_stdout().until(report.input_ends);
    let mut parts = Vec::new();
    let mut heading = None;
    let has_nodes = report.node.is_none() && report.problems.iter().any(|problem| problem.node.is_some());
    let resolved: Vec<_> =
        report.problems.iter().filter(|problem| problem.state == State::Resolved).collect();
    let left_out = resolved.len().saturating_sub(MAX_SHOWN_RESOLVED);
    for problem in open.iter().chain(&resolved[left_out..]) {
        let nodes = nodes_of(problem);
        if has_nodes && heading.as_ref() != Some(&nodes) {
            parts.push(style.bold(&format!("== {} ==\n", heading.insert(nodes))));
        }
        parts.push(style.problem(problem));
    }
    if left_out > 0 {
        parts.push(format!(
            "Left out here, and listed with -o json: {}.\n",
            counted(left_out, "earlier resolved problem")
        ));
    }
    parts.extend(report.silenced.iter().map(|problem| style.silenced(problem)));
    if !report.checked.is_empty() {
        parts.push(format!("Checked:\n{}", style.checks(&report.checked)));
    }
    let failing = report.checked.iter().filter(|row| row.outcome == Outcome::Fail && open.is_empty());
    let failing: Vec<_> = failing.map(|row| row.name.as_str()).collect();
    if !failing.is_empty() {
        parts.push(format!("These fail, but are within their holds or silenced: {}.\n", failing.join(", ")));
    }
    let end = report.input_ends.map(|end| format!("The input ends at {}.\n", clock(end))).unwrap_or_default();
    let silenced = report.silenced.len();
    let scope = if silenced == 0 { scope.into() } else { format!("{scope}, apart from {silenced} silenced") };
    parts.push(
        end + &match open.len() {
            0 => format!("No open problem {scope}.\n"),
            count => format!("{} {scope}.\n", counted(count, "open problem")),
        },
    );
    parts.join("\n")
}

fn nodes_of(problem: &Problem) -> String {
    let node = problem.node.as_deref().unwrap_or("no host named");
    let (named, rest) = problem.nodes.split_at(problem.nodes.len().min(MAX_SHOWN_NODES));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    match problem.nodes.len() {
        0 => node.into(),
        count => format!("on {count} nodes: {}{more}; shown for {node}", named.join(", ")),
    }
}

pub fn on_node(report: &Report) -> String {
    format!("on {}", report.node.as_deref().unwrap_or("this node"))
}
