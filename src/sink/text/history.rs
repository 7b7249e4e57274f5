//! The history as text: episodes, changes and repairs, in the order in which they happened.

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};

use super::{Style, clock};
use crate::model::{Mark, MarkKind, Problem, Report, Silence, State};
use crate::text::{counted, printable};

/// What is said about an entry is indented this far.
const INDENT: &str = "    ";

impl Style {
    pub fn history(self, report: &Report) -> String {
        // A change comes before the problem that began in the same instant.
        let mut entries: Vec<(Timestamp, String)> =
            report.changes.iter().map(|mark| (mark.time, self.mark(mark))).collect();
        let episodes = report.problems.iter();
        entries
            .extend(episodes.map(|problem| (problem.first_seen.unwrap_or_default(), self.episode(problem))));
        entries.extend(report.repairs.iter().map(|change| (change.time, self.change(change))));
        let silenced = |problem: &Problem| (problem.first_seen.unwrap_or_default(), self.silenced(problem));
        entries.extend(report.silenced.iter().map(silenced));
        let label = self.paint("1;36", "SILENCE");
        let silence =
            |silence: &Silence| (silence.since, format!("{label} {}", printable(&silence.to_string())));
        entries.extend(report.silences.iter().map(silence));
        entries.sort_by_key(|(time, _)| *time);

        let mut out = String::new();
        for (time, text) in entries {
            let mut lines = text.lines();
            _ = writeln!(out, "{}  {}", self.dim(&clock(time)), lines.next().unwrap_or_default());
            lines.for_each(|line| _ = writeln!(out, "{INDENT}{}", line.strip_prefix("  ").unwrap_or(line)));
        }
        let rows: Vec<_> = report.checked.iter().filter(|row| row.name != Silence::ROW).cloned().collect();
        if !rows.is_empty() {
            _ = write!(out, "\n{}", self.checks(&rows));
        }
        let open = report.problems.iter().filter(|problem| problem.state == State::Open).count();
        let (episodes, changes) =
            (counted(report.problems.len(), "episode"), counted(report.changes.len(), "change"));
        let (gap, node) =
            (if out.is_empty() { "" } else { "\n" }, report.node.as_deref().unwrap_or("this node"));
        _ = writeln!(
            out,
            "{gap}{episodes} ({open} still open), {changes} and {} on {node}.",
            counted(report.repairs.len(), "repair")
        );
        out
    }

    fn mark(self, mark: &Mark) -> String {
        let label = match mark.kind {
            MarkKind::Boot => "BOOT",
            MarkKind::Join => "JOIN",
            MarkKind::Restart => "RESTART",
            MarkKind::Version => "VERSION",
            MarkKind::Edit => "EDIT",
        };
        // The line already names the file, as the diff's header would again.
        let hunks = mark.diff.find("@@").map_or("", |start| &mark.diff[start..]);
        format!("{} {}\n{}", self.paint("1;36", label), printable(&mark.summary), self.diff(hunks))
    }

    fn episode(self, problem: &Problem) -> String {
        let mut out = self.headline(&self.label(&Problem { state: State::Open, ..problem.clone() }), problem);
        let ending = match problem.first_seen.zip(problem.resolved_at) {
            Some((first, end)) => {
                let lasted = SignedDuration::from_secs(end.duration_since(first).as_secs().max(0));
                format!("{} at {}, after {lasted:#}", self.paint("32", "resolved"), clock(end))
            }
            None => self.bold("still open"),
        };
        _ = writeln!(out, "  {ending}");
        out + &self.relations(problem)
    }
}
