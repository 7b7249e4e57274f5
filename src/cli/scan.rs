//! `nodehound scan`

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;

use super::args::{self, Common, Format};
use super::output;
use crate::classify::{Catalogue, Classifier};
use crate::engine::Setup;
use crate::model::{Failure, Fields, Line, LineSink, Severity, Signal};
use crate::scan::{self, Objects, Scanned};
use crate::source::saved::{self, SavedSink, Summary};
use crate::text::{counted, printable};

pub fn run(common: &Common, args: &args::Scan) -> Result<ExitCode> {
    let settings = common.settings()?;
    let catalogue = Arc::new(Catalogue::load(&settings)?);
    ensure!(!args.paths.is_empty() || !io::stdin().is_terminal(), "give scan a path, or pipe a log into it");
    let stdin = [PathBuf::from("-")];
    let paths = if args.paths.is_empty() { &stdin[..] } else { &args.paths };
    if args.lines {
        return print_verdicts(paths, catalogue, common.format(), args.threshold.fail_on);
    }

    let setup = Setup { settings: Arc::new(settings), catalogue };
    print(scan::diagnose(paths, &setup, scan::all_cores())?, common.format(), args.threshold.fail_on)
}

pub fn print(scanned: Scanned, format: Format, fail_on: args::FailOn) -> Result<ExitCode> {
    scanned.warnings.iter().for_each(|warning| output::warn(&printable(warning)));
    let nodes = if scanned.nodes > 1 { format!(" of {} nodes", scanned.nodes) } else { String::new() };
    let scope = format!("in {}{nodes}", counted(scanned.lines as usize, "line"));
    // The page draws a lane for each node, so it needs each node's own problems.
    let report = if format == Format::Html { scanned.report } else { scan::by_cause(scanned.report) };
    output::report(&report, &scope, format, fail_on)
}

#[derive(Serialize)]
struct LineVerdict<'a> {
    path: &'a str,
    line: u64,
    reason: &'a str,
    fields: &'a Fields,
}

fn print_verdicts(
    paths: &[PathBuf],
    catalogue: Arc<Catalogue>,
    format: Format,
    fail_on: args::FailOn,
) -> Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    let (mut written, mut failing) = (Ok(()), false);
    let mut print = |signal: &Signal, path: &str, line: u64| {
        let Some(Failure { reason, severity, alone: true, .. }) = signal.meaning.failure() else { return };
        failing |= fail_on.is_met_by(*severity);
        if written.is_ok() {
            written =
                write_verdict(&mut out, &LineVerdict { path, line, reason, fields: &signal.fields }, format);
        }
    };
    let emit = |signal: Signal, line: &Line<'_>| print(&signal, &line.origin.name, line.number);
    let mut sink = Verdicts(Classifier::for_saved_logs(catalogue.clone(), emit), Vec::new());
    saved::read_all(paths, &mut sink)?;
    let logs = std::mem::take(&mut sink.1);
    drop(sink);
    let objects = Objects::of(&logs);
    for said in objects.statements(&catalogue, objects.newest) {
        print(&said.signal, said.place.0, said.place.1);
    }
    let unread = || logs.iter().flat_map(|log| &log.unread);
    let complaints =
        unread().map(ToString::to_string).chain(logs.iter().flat_map(|log| log.warnings.clone()));
    complaints.for_each(|complaint| output::warn(&printable(&complaint)));
    failing |= unread().next().is_some() && fail_on.is_met_by(Severity::Warning);
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(u8::from(failing).into()),
    }
}

fn write_verdict(out: &mut impl Write, verdict: &LineVerdict<'_>, format: Format) -> io::Result<()> {
    if format == Format::Json {
        serde_json::to_writer(&mut *out, verdict)?;
    } else {
        write!(out, "{}:{}: {}", printable(verdict.path), verdict.line, verdict.reason)?;
        verdict.fields.iter().try_for_each(|(name, value)| write!(out, " {name}={value:?}"))?;
    }
    writeln!(out)
}

/// A classifier, and the logs that have ended.
struct Verdicts<L>(L, Vec<Summary>);

impl<L: LineSink> LineSink for Verdicts<L> {
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
        self.0.first_candidate(bytes)
    }

    fn line(&mut self, line: Line<'_>) {
        self.0.line(line);
    }

    fn flush(&mut self) {
        self.0.flush();
    }
}

impl<L: LineSink> SavedSink for Verdicts<L> {
    fn end_of_log(&mut self, summary: Summary) {
        self.1.push(summary);
    }
}
