//! A report as one page that needs no network and runs no script, to attach to a ticket.

mod picture;

use std::cmp::Reverse;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::text::clock;
use crate::model::{Problem, Report, State};
use crate::text::counted;

const STYLE: &str = include_str!("page.css");
/// The template escapes all text. With this policy, even a slip in that could load and run nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A problem, and its position in the report, by which the picture links to it.
type Numbered<'a> = (usize, &'a Problem);

/// `report` has a problem for each node. `scope` ends the sentence "No open problem …".
pub fn page(report: &Report, scope: &str) -> String {
    let causes = by_cause(report);
    let verdict = match causes.iter().filter(|cause| cause[0].1.state == State::Open).count() {
        0 => format!("No open problem {scope}"),
        count => format!("{} {scope}", counted(count, "open problem")),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "nodehound: " (verdict) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (verdict) }
                p.dim {
                    @if let Some(end) = report.input_ends { "The input ends at " (clock(end)) ". " }
                    "All times are UTC. Made by nodehound " (env!("CARGO_PKG_VERSION")) "."
                }
                ul.verdicts {
                    @for cause in causes.iter().filter(|cause| cause[0].1.state == State::Open) {
                        li { (badge(cause[0].1)) " " a href={ "#c" (cause[0].0) } { (cause[0].1.reason) } (extent(cause)) ": " (cause[0].1.summary) }
                    }
                }
                (picture::timeline(report))
                @for cause in &causes { (section(cause)) }
                (events(report))
                @if !report.checked.is_empty() {
                    h2 { "Checked" }
                    table {
                        @for check in &report.checked {
                            tr { td { (check.outcome.label()) } td { (check.name) } td { (check.detail) } }
                        }
                    }
                }
            }
        }
    };
    page.into_string() + "\n"
}

/// The problems of each state, reason and subject. Open ones come first, the gravest and most widespread on top.
fn by_cause(report: &Report) -> Vec<Vec<Numbered<'_>>> {
    let mut problems: Vec<_> = report.problems.iter().enumerate().collect();
    problems.sort_by_key(|(_, problem)| {
        (problem.state, &problem.reason, &problem.subject, Reverse(problem.severity))
    });
    let alike = |(_, a): &Numbered<'_>, (_, b): &Numbered<'_>| {
        (a.state, &a.reason, &a.subject) == (b.state, &b.reason, &b.subject)
    };
    let mut causes: Vec<_> = problems.chunk_by(alike).map(<[_]>::to_vec).collect();
    causes.sort_by_key(|cause| (cause[0].1.state, Reverse((cause[0].1.severity, cause.len()))));
    causes
}

fn extent(cause: &[Numbered<'_>]) -> String {
    let nodes: std::collections::BTreeSet<_> =
        cause.iter().filter_map(|(_, problem)| problem.node.as_ref()).collect();
    match nodes.first() {
        Some(only) if nodes.len() == 1 => format!(" on {only}"),
        Some(_) => format!(" on {} nodes", nodes.len()),
        None => String::new(),
    }
}

fn badge(problem: &Problem) -> Markup {
    let label = if problem.state == State::Open { problem.severity.to_string() } else { "resolved".into() };
    html! { span class={ "badge " (label) } { (label) } }
}

/// The advice stands once, and again only for a node that needs other commands.
fn section(cause: &[Numbered<'_>]) -> Markup {
    let (number, first) = cause[0];
    html! {
        section id={ "c" (number) } {
            h2 { (badge(first)) " " (first.reason) (extent(cause)) }
            @if first.state == State::Open { (advice(&first.advice)) }
            @for (number, problem) in cause {
                details open[cause.len() == 1 && problem.state == State::Open] {
                    summary {
                        @if let Some(node) = &problem.node { b { (node) } " " }
                        @if let Some(time) = problem.first_seen { span.dim { (clock(time)) } " " }
                        (problem.summary)
                    }
                    // A browser opens the details when a link leads to something inside them.
                    div.episode id={ "p" (number) } {
                        (episode(problem))
                        @if problem.state != State::Open || problem.advice != first.advice { (advice(&problem.advice)) }
                    }
                }
            }
        }
    }
}

fn episode(problem: &Problem) -> Markup {
    html! {
        p {
            "Seen " (counted(problem.count as usize, "time"))
            @if let Some(last) = problem.last_seen { ", last at " (clock(last)) }
            @if let Some(end) = problem.resolved_at { ", and resolved at " (clock(end)) }
            "."
            @if let Some(began) = &problem.began_after { " It " (began.to_string()) "." }
            @for (index, symptom) in problem.explains.iter().enumerate() {
                (if index == 0 { " It explains " } else { ", " }) (symptom.reason) " (" (symptom.count) ")"
            }
            @if !problem.explains.is_empty() { "." }
        }
        @for evidence in &problem.evidence {
            div.dim { (evidence.source) }
            pre { (evidence.text) }
        }
        @if let Some(began) = &problem.began_after { (diff(&began.change.diff)) }
    }
}

fn advice(advice: &str) -> Markup {
    html! {
        @for line in advice.lines() {
            @match line.strip_prefix("$ ") {
                Some(command) => pre.command { (command) },
                None => p { (line) },
            }
        }
    }
}

fn diff(diff: &str) -> Markup {
    html! {
        @if !diff.is_empty() {
            pre {
                @for line in diff.lines() {
                    span.added[line.starts_with('+')].removed[line.starts_with('-')] { (line) } "\n"
                }
            }
        }
    }
}

fn events(report: &Report) -> Markup {
    let entry = |id: String, time, text: &str, changed: &str| {
        html! {
            @if changed.is_empty() {
                p.event id=(id) { span.dim { (clock(time)) } " " (text) }
            } @else {
                details { summary { span.dim { (clock(time)) } " " (text) } div.episode id=(id) { (diff(changed)) } }
            }
        }
    };
    html! {
        @if !report.changes.is_empty() { h2 { "Changes on the node" } }
        @for (number, mark) in report.changes.iter().enumerate() {
            (entry(format!("m{number}"), mark.time, &mark.summary, &mark.diff))
        }
        @if !report.repairs.is_empty() { h2 { "Repairs" } }
        @for (number, change) in report.repairs.iter().enumerate() {
            @if let Some(fix) = &change.fix {
                (entry(format!("r{number}"), change.time, &format!("{}: {}", fix.repair, fix.message), &fix.diff))
            }
        }
    }
}
