//! `nodehound history`

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned, civil};

use super::args::{self, Common, Format};
use super::output;
use crate::config::Settings;
use crate::engine::once::saved_state;
use crate::host::Root;
use crate::host::machine::Machine;
use crate::model::{Check, Outcome, Problem, Report, State};
use crate::sink::text::Style;
use crate::store::{History, Record, silences};
use crate::text::counted;

pub fn run(common: &Common, args: &args::History) -> Result<ExitCode> {
    let (root, settings) = (args.node.root()?, args.node.sources(common).load()?);
    let (since, until) = (args.since.unwrap_or(Timestamp::MIN), args.until.unwrap_or(Timestamp::MAX));
    ensure!(since <= until, "--since is later than --until");
    let report = read(&root, &settings, since, until)?;
    if common.format() != Format::Text {
        return output::report(&report, &output::on_node(&report), common.format(), args.threshold.fail_on);
    }
    output::print(&Style::for_stdout().history(&report))?;
    let fails = |problem: &Problem| {
        problem.state == State::Open && args.threshold.fail_on.is_met_by(problem.severity)
    };
    Ok(u8::from(report.problems.iter().any(fails)).into())
}

pub fn read(root: &Root, settings: &Settings, since: Timestamp, until: Timestamp) -> Result<Report> {
    // The checkpoint is read first, so that a problem that is resolved in between is not missed.
    let (dir, saved) = saved_state(root, settings);
    let unreadable = || format!("cannot read the history in {}", dir.path().display());
    let mut history = History::read(&dir, &Machine::of(root)).with_context(unreadable)?;
    let has_run = !saved.positions.is_empty() || !history.records.is_empty();
    ensure!(
        has_run,
        "there is no history in {}; the daemon keeps it, so start that first",
        dir.path().display()
    );

    // What the daemon has saved but not yet appended belongs to the history too.
    saved
        .outbox
        .waiting_for("history")
        .filter_map(|(_, change)| Record::of(change))
        .for_each(|record| history.add(record));
    saved.timeline.marks().iter().for_each(|mark| history.add(Record::Mark(mark.clone())));
    let damage = format!("{} could not be read", counted(history.damaged, "record"));
    let checked =
        Vec::from_iter((history.damaged > 0).then(|| Check::new("history", Outcome::Unknown, damage)));
    let mut report = Report::new(saved.node.clone(), Vec::new(), checked);
    for record in history.records {
        match record {
            Record::Episode(problem) => report.problems.push(problem),
            _ if !(since..=until).contains(&record.time()) => {}
            Record::Repair(change) => report.repairs.push(change),
            Record::Mark(mark) => report.changes.push(mark),
        }
    }
    let key = |problem: &Problem| (problem.reason.clone(), problem.subject.clone(), problem.first_seen);
    let resolved: Vec<_> = report.problems.iter().map(key).collect();
    report.problems.extend(saved.announced.problems().filter(|open| !resolved.contains(&key(open))).cloned());
    report.problems.retain(|problem| {
        problem.first_seen.is_none_or(|first| first <= until)
            && problem.resolved_at.is_none_or(|end| end >= since)
    });
    report.problems.sort_by_key(|problem| problem.first_seen);
    report.changes.sort_by_key(|mark| mark.time);

    let mut silences = silences::read_or_none(&dir);
    silences.retain(|silence| silence.since <= until && silence.until >= since);
    let mut silenced: Vec<_> = saved.announced.silenced().cloned().collect();
    silenced.retain(|problem| problem.first_seen.is_none_or(|first| first <= until));
    Ok(report.with_silences(&silences, silenced))
}

/// Reads a time as `journalctl --since` does, and also a bare duration as that long ago.
pub fn parse_time(text: &str) -> Result<Timestamp> {
    parse_time_at(text, &Zoned::now())
}

fn parse_time_at(text: &str, now: &Zoned) -> Result<Timestamp> {
    let local = |time: civil::DateTime| Some(time.to_zoned(now.time_zone().clone()).ok()?.timestamp());
    let in_utc = |time: civil::DateTime| Some(time.to_zoned(TimeZone::UTC).ok()?.timestamp());
    let text = text.trim();
    let named = match text {
        "now" => Some(now.timestamp()),
        "today" => local(now.date().into()),
        "yesterday" => now.date().yesterday().ok().and_then(|day| local(day.into())),
        _ => None,
    };
    named
        .or_else(|| text.parse().ok())
        .or_else(|| in_utc(text.strip_suffix(" UTC")?.parse().ok()?))
        .or_else(|| local(text.parse().ok()?))
        .or_else(|| Some(now.checked_sub(text.parse::<Span>().ok()?.abs()).ok()?.timestamp()))
        .or_else(|| local(now.date().to_datetime(text.parse().ok().filter(|_| text.contains(':'))?)))
        .ok_or_else(|| {
            anyhow!(r#"it is not a time such as "2h", "yesterday", "03:00" or "2026-05-01 03:00""#)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_write_them() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let now = civil::date(2026, 5, 2).at(9, 30, 0, 0).to_zoned(zone).unwrap();
        for (text, meant) in [
            ("2h", "2026-05-02T05:30:00Z"),
            ("-90m", "2026-05-02T06:00:00Z"),
            ("3 days ago", "2026-04-29T07:30:00Z"),
            ("yesterday", "2026-04-30T22:00:00Z"),
            ("03:00", "2026-05-02T01:00:00Z"),
            ("2026-05-01", "2026-04-30T22:00:00Z"),
            ("2026-05-01 03:00", "2026-05-01T01:00:00Z"),
            ("2026-05-01 03:00:07Z", "2026-05-01T03:00:07Z"),
            ("2026-05-01 03:00 UTC", "2026-05-01T03:00:00Z"),
        ] {
            assert_eq!(parse_time_at(text, &now).unwrap().to_string(), meant, "{text}");
        }
        assert!(["", "12", "last night", "01/02/2026"].iter().all(|text| parse_time_at(text, &now).is_err()));
    }
}
