//! Reports for a tired operator: the cause, then the evidence, then the commands to run.

mod fleet;
mod history;

use std::fmt::Write;
use std::io::IsTerminal;

use jiff::Timestamp;

use crate::model::{Change, ChangeKind, Check, FixReport, Outcome, Problem, Severity, State};
use crate::text::{clean_block, clean_line, printable, shorten};

const MAX_SHOWN_LINE_BYTES: usize = 600;
const PROSE_WIDTH: usize = 110;

#[derive(Clone, Copy, Default)]
pub struct Style {
    colour: bool,
    /// Where a saved input ends, to say how long before that a problem was last seen.
    input_ends: Option<Timestamp>,
}

impl Style {
    pub const PLAIN: Self = Self { colour: false, input_ends: None };

    pub fn for_stdout() -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { colour: std::io::stdout().is_terminal() && !refused && !dumb, input_ends: None }
    }

    pub fn until(self, input_ends: Option<Timestamp>) -> Self {
        Self { input_ends, ..self }
    }

    fn paint(self, code: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
    }

    pub fn bold(self, text: &str) -> String {
        self.paint("1", text)
    }

    fn dim(self, text: &str) -> String {
        self.paint("2", text)
    }

    fn label(self, problem: &Problem) -> String {
        match (problem.state, problem.severity) {
            (State::Resolved, _) => self.paint("1;32", "RESOLVED"),
            (_, Severity::Critical) => self.paint("1;31", "CRITICAL"),
            (_, Severity::Warning) => self.paint("1;33", "WARNING"),
            (_, Severity::Info) => self.paint("1;36", "INFO"),
        }
    }

    fn headline(self, label: &str, problem: &Problem) -> String {
        format!("{label} {}: {}\n", self.bold(&problem.reason), problem.summary)
    }

    pub fn silenced(self, problem: &Problem) -> String {
        self.headline(&self.dim("SILENCED"), problem)
    }

    /// A resolved problem needs no evidence or remedy.
    pub fn problem(self, problem: &Problem) -> String {
        let mut out = self.headline(&self.label(problem), problem);
        out += &self.facts(problem);
        if problem.state == State::Open {
            for evidence in &problem.evidence {
                _ = writeln!(out, "\n  {}", self.dim(&format!("{}:", evidence.source)));
                for line in evidence.text.lines() {
                    _ = writeln!(out, "  {} {}", self.dim("|"), shorten(line, MAX_SHOWN_LINE_BYTES));
                }
            }
            if let Some(began) = problem.began_after.as_ref().filter(|began| !began.change.diff.is_empty()) {
                _ = write!(out, "\n{}", self.diff(&began.change.diff));
            }
            _ = write!(out, "\n{}", self.advice(&problem.advice));
        }
        out
    }

    fn facts(self, problem: &Problem) -> String {
        let mut facts = Vec::new();
        if problem.count > 1 {
            facts.push(format!("seen {} times", problem.count));
        }
        match (problem.first_seen.map(clock), problem.last_seen.map(clock)) {
            (Some(first), Some(last)) if first != last => facts.push(format!("from {first} to {last}")),
            (Some(first), _) => facts.push(format!("at {first}")),
            _ => {}
        }
        if let Some((end, last)) = self.input_ends.zip(problem.last_seen) {
            facts.push(format!("({})", before_the_end(end.duration_since(last).as_secs())));
        }
        let mut out = String::new();
        if !facts.is_empty() {
            _ = writeln!(out, "  {}", self.dim(&facts.join(" ")));
        }
        out + &self.relations(problem)
    }

    /// The change that came before a problem, and the symptoms that came with it.
    fn relations(self, problem: &Problem) -> String {
        let mut out = String::new();
        if let Some(began) = &problem.began_after {
            _ = writeln!(out, "  {}", printable(&began.to_string()));
        }
        if !problem.explains.is_empty() {
            let symptoms: Vec<_> =
                problem.explains.iter().map(|s| format!("{} ({})", s.reason, s.count)).collect();
            _ = writeln!(out, "  {}", self.dim(&format!("explains {}", symptoms.join(", "))));
        }
        out
    }

    /// Commands stand on lines of their own, unbroken, to be copied.
    pub fn advice(self, advice: &str) -> String {
        let line = |line: &str| match line.starts_with("$ ") {
            true => format!("    {}\n", self.bold(line)),
            false => wrap(line),
        };
        let mut paragraphs = Vec::<String>::new();
        for next in advice.lines() {
            match paragraphs.last_mut().filter(|last| runs_on(last) && !next.starts_with('$')) {
                Some(last) => last.extend([" ", next]),
                None => paragraphs.push(next.into()),
            }
        }
        paragraphs.iter().map(|paragraph| line(paragraph)).collect()
    }

    pub fn change(self, change: &Change) -> String {
        let problem = &change.problem;
        match (change.change, &change.fix, &problem.explained_by) {
            (kind, Some(fix), _) => self.fix(kind, &problem.reason, fix),
            (_, _, Some(cause)) => {
                format!("{} {} is a symptom of {cause}\n", self.dim("FOLDED"), problem.reason)
            }
            (ChangeKind::Opened, ..) => self.problem(problem),
            (ChangeKind::Silenced, ..) => self.silenced(problem),
            (ChangeKind::Resolved, ..) => self.headline(&self.label(problem), problem),
            _ => self.headline(&format!("{} (still)", self.label(problem)), problem) + &self.facts(problem),
        }
    }

    pub fn fix(self, kind: ChangeKind, reason: &str, fix: &FixReport) -> String {
        let label = match kind {
            ChangeKind::Fixed => self.paint("1;32", "FIXED"),
            ChangeKind::FixFailed => self.paint("1;31", "NOT FIXED"),
            _ => self.paint("1;36", "PLANNED"),
        };
        format!("{label} {} ({}): {}\n", self.bold(reason), fix.repair, clean_line(&fix.message, 2000))
            + &self.diff(&fix.diff)
    }

    fn diff(self, diff: &str) -> String {
        let mut out = String::new();
        for line in clean_block(diff, 16 << 10).lines() {
            let line = match line.as_bytes().first() {
                Some(b'+') => self.paint("32", line),
                Some(b'-') => self.paint("31", line),
                _ => line.into(),
            };
            _ = writeln!(out, "  {line}");
        }
        out
    }

    pub fn checks(self, checks: &[Check]) -> String {
        let width = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
        let row = |check: &Check| {
            let colour = match check.outcome {
                Outcome::Found => "2",
                Outcome::Pass => "32",
                Outcome::Fail => "31",
                Outcome::Unknown => "33",
            };
            let outcome = self.paint(colour, &format!("{:7}", check.outcome.label()));
            format!("  {outcome}  {:width$}  {}\n", check.name, check.detail)
        };
        checks.iter().map(row).collect()
    }
}

/// Whether this is prose that its author broke in the middle of a sentence, for want of room.
fn runs_on(line: &str) -> bool {
    line.len() > PROSE_WIDTH * 3 / 4 && !line.starts_with('$') && !line.ends_with(['.', ':'])
}

fn wrap(prose: &str) -> String {
    let (mut out, mut width) = (String::from(" "), 0);
    for word in prose.split_whitespace() {
        // A word that came from a log must not begin what looks like a command.
        if width > 0 && width + word.len() > PROSE_WIDTH && !word.starts_with('$') {
            out += "\n ";
            width = 0;
        }
        out.extend([" ", word]);
        width += word.len() + 1;
    }
    out + "\n"
}

fn before_the_end(seconds: i64) -> String {
    let gap = match seconds {
        ..=0 => return "where the input ends".into(),
        1..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    };
    format!("{gap} before the input ends")
}

pub fn clock(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%SZ").to_string()
}
