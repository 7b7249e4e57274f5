//! `nodehound scan`

use std::cell::RefCell;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;

use super::args::{self, Common, Format};
use super::output;
use crate::classify::{Catalogue, Classifier};
use crate::diagnose::{Context, SavedLog, Scan};
use crate::model::text::{counted, printable};
use crate::model::{Failure, Fields, Line, LineSink, Signal};
use crate::source::saved::{self, SavedSink, Summary};

pub fn run(common: &Common, args: &args::Scan) -> Result<ExitCode> {
    let settings = common.settings()?;
    let catalogue = Arc::new(Catalogue::load(&settings)?);
    ensure!(!args.paths.is_empty() || !io::stdin().is_terminal(), "give scan a path, or pipe a log into it");
    let stdin = [PathBuf::from("-")];
    let paths = if args.paths.is_empty() { &stdin[..] } else { &args.paths };
    if args.lines {
        return print_verdicts(paths, catalogue, common.format(), args.threshold.fail_on);
    }

    let scan = RefCell::new(Scan::new(Context::new(&catalogue.reasons, &settings)));
    let mut lines = 0;
    let observe = |signal: Signal, line: &Line<'_>| scan.borrow_mut().observe(&signal, line.host);
    read(paths, Classifier::new(catalogue.clone(), observe), |summary| {
        lines += summary.lines;
        let Summary { node, program, pod, start, end, .. } = summary.clone();
        scan.borrow_mut().end_of_log(SavedLog { node, program, pod, start, end });
    })?;
    let scope = format!("in {}", counted(lines as usize, "line"));
    output::report(&scan.into_inner().report(), &scope, common.format(), args.threshold.fail_on)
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
    let print = |signal: Signal, line: &Line<'_>| {
        let Some(Failure { reason, severity, alone: true, .. }) = signal.meaning.failure() else { return };
        failing |= fail_on.is_met_by(*severity);
        let verdict =
            LineVerdict { path: &line.origin.name, line: line.number, reason, fields: &signal.fields };
        if written.is_ok() {
            written = write_verdict(&mut out, &verdict, format);
        }
    };
    read(paths, Classifier::new(catalogue, print), |_| {})?;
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

fn read(paths: &[PathBuf], lines: impl LineSink, end_of_log: impl FnMut(&Summary)) -> Result<()> {
    struct Sink<L, E>(L, E);

    impl<L: LineSink, E> LineSink for Sink<L, E> {
        fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
            self.0.first_candidate(bytes)
        }

        fn line(&mut self, line: Line<'_>) {
            self.0.line(line);
        }
    }

    impl<L: LineSink, E: FnMut(&Summary)> SavedSink for Sink<L, E> {
        fn end_of_log(&mut self, summary: Summary) {
            self.0.flush();
            summary.unread.iter().for_each(|unread| output::warn(&printable(&unread.to_string())));
            summary.warnings.iter().for_each(|warning| output::warn(&printable(warning)));
            (self.1)(&summary);
        }
    }

    saved::read_all(paths, &mut Sink(lines, end_of_log))
}
