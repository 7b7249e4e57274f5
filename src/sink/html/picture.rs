//! The timeline as a picture: a lane for each node, with each cause above its symptoms.

use std::collections::BTreeMap;

use jiff::Timestamp;
use maud::{Markup, html};

use super::Numbered;
use crate::model::{Problem, Report, State};
use crate::sink::text::clock;

const MAX_TICKS: i64 = 8;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// The distances between ticks that read well, in seconds.
const STEPS: [i64; 14] =
    [1, 5, 15, 30, 60, 300, 900, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 7 * DAY];

/// The stretch of time that the picture shows, in seconds.
#[derive(Clone, Copy)]
struct Axis {
    start: i64,
    end: i64,
}

impl Axis {
    fn of(report: &Report) -> Option<Self> {
        let of_problems = report.problems.iter().flat_map(|problem| {
            let symptoms =
                problem.explains.iter().flat_map(|symptom| [symptom.first_seen, symptom.last_seen]);
            [problem.first_seen, problem.last_seen, problem.resolved_at].into_iter().chain(symptoms)
        });
        let events = report
            .changes
            .iter()
            .map(|mark| mark.time)
            .chain(report.repairs.iter().map(|change| change.time));
        let seconds: Vec<_> = of_problems.flatten().chain(events).map(Timestamp::as_second).collect();
        let (start, last) = (*seconds.iter().min()?, *seconds.iter().max()?);
        let end = report.input_ends.map_or(last, |end| end.as_second().max(last));
        let margin = (end - start) / 50 + 1;
        Some(Self { start: start - margin, end: end + margin })
    }

    fn percent(self, second: i64) -> f64 {
        100.0 * (second - self.start) as f64 / (self.end - self.start) as f64
    }

    fn at(self, time: Timestamp) -> String {
        format!("left:{:.2}%", self.percent(time.as_second()))
    }

    fn span(self, from: Timestamp, to: Timestamp) -> String {
        let width = self.percent(to.as_second()) - self.percent(from.as_second());
        format!("{};width:{:.2}%", self.at(from), width.max(0.0))
    }

    fn ticks(self) -> impl Iterator<Item = (Timestamp, String)> {
        let wanted = (self.end - self.start) / MAX_TICKS + 1;
        let step = STEPS.into_iter().find(|step| *step >= wanted).unwrap_or((wanted / DAY + 1) * DAY);
        let format = match step {
            ..60 => "%H:%M:%S",
            DAY.. => "%Y-%m-%d",
            _ if self.start / DAY == self.end / DAY => "%H:%M",
            _ => "%m-%d %H:%M",
        };
        let times = (self.start / step + 1..=self.end / step)
            .filter_map(move |nth| Timestamp::from_second(nth * step).ok());
        // A label at the very end would not fit.
        times
            .filter(move |time| self.percent(time.as_second()) < 93.0)
            .map(move |time| (time, time.strftime(format).to_string()))
    }
}

/// There is no picture if nothing in the report has a time.
pub fn timeline(report: &Report) -> Markup {
    let Some(axis) = Axis::of(report) else { return html! {} };
    let mut lanes = BTreeMap::<_, Vec<Numbered<'_>>>::new();
    for (number, problem) in
        report.problems.iter().enumerate().filter(|(_, problem)| problem.first_seen.is_some())
    {
        lanes.entry(problem.node.as_ref().or(report.node.as_ref())).or_default().push((number, problem));
    }
    // The nodes that are still broken come first, in the order in which they broke.
    let mut lanes: Vec<_> = lanes.into_iter().collect();
    lanes.sort_by_key(|(_, problems)| {
        problems.iter().map(|(_, problem)| (problem.state, problem.first_seen)).min()
    });
    html! {
        div.timeline {
            div.row.axis {
                div.label {}
                div.track { @for (time, label) in axis.ticks() { span style=(axis.at(time)) { (label) } } }
            }
            @if !report.changes.is_empty() || !report.repairs.is_empty() { (events(report, axis)) }
            @for (node, problems) in &lanes {
                div.lane {
                    div.node { (node.map_or("no host named", String::as_str)) }
                    div { (rows(problems, axis, report.input_ends)) }
                }
            }
        }
        p.dim { "A solid bar is the time in which a problem was seen, and a faint one the time for which it stayed open. Click a bar for its evidence." }
    }
}

fn events(report: &Report, axis: Axis) -> Markup {
    html! {
        div.lane {
            div.node {}
            div {
                div.row {
                    div.label { "Changes ◆ and repairs ●" }
                    div.track {
                        @for (number, mark) in report.changes.iter().enumerate() {
                            a.mark href={ "#m" (number) } style=(axis.at(mark.time)) title={ (clock(mark.time)) " " (mark.summary) } { "◆" }
                        }
                        @for (number, change) in report.repairs.iter().enumerate() {
                            @let message = change.fix.as_ref().map_or("", |fix| &fix.message);
                            a.mark.repair href={ "#r" (number) } style=(axis.at(change.time)) title={ (clock(change.time)) " " (message) } { "●" }
                        }
                    }
                }
            }
        }
    }
}

/// The episodes of one reason share a row, and so do those of each of its symptoms.
fn rows(problems: &[Numbered<'_>], axis: Axis, input_ends: Option<Timestamp>) -> Markup {
    let mut by_reason = BTreeMap::<_, Vec<Numbered<'_>>>::new();
    problems.iter().for_each(|numbered| by_reason.entry(&numbered.1.reason).or_default().push(*numbered));
    let mut by_reason: Vec<_> = by_reason.into_iter().collect();
    by_reason.sort_by_key(|(_, episodes)| episodes.iter().map(|(_, problem)| problem.first_seen).min());
    html! {
        @for (reason, episodes) in by_reason {
            div.row.cause {
                div.label { (reason) }
                div.track { @for (number, problem) in &episodes { (bar(*number, problem, axis, input_ends)) } }
            }
            (symptoms(&episodes, axis))
        }
    }
}

fn bar(number: usize, problem: &Problem, axis: Axis, input_ends: Option<Timestamp>) -> Markup {
    let Some((first, last)) = problem.first_seen.zip(problem.last_seen) else { return html! {} };
    let still_open = || input_ends.or_else(|| Timestamp::from_second(axis.end).ok());
    let until = if problem.state == State::Open { still_open() } else { problem.resolved_at }.unwrap_or(last);
    html! {
        @for (class, end) in [("bar faint", until), ("bar", last)] {
            a class={ (class) " " (problem.severity) } href={ "#p" (number) } style=(axis.span(first, end)) title=(problem.headline()) {}
        }
    }
}

fn symptoms(episodes: &[Numbered<'_>], axis: Axis) -> Markup {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (number, problem) in episodes {
        for symptom in &problem.explains {
            by_reason
                .entry(&symptom.reason)
                .or_default()
                .extend(symptom.first_seen.zip(symptom.last_seen).map(|times| (number, times)));
        }
    }
    html! {
        @for (reason, bars) in by_reason {
            div.row.symptom {
                div.label { (reason) }
                div.track {
                    @for (number, (first, last)) in bars { a.bar href={ "#p" (number) } style=(axis.span(first, last)) title=(reason) {} }
                }
            }
        }
    }
}
