//! `nodehound collect`

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::args::{Collect, Common, Format};
use super::{history, output, preflight};
use crate::collect::{self, Archive};
use crate::engine::{Setup, once};
use crate::host::write::{self, Access};
use crate::host::{Root, Snapshot};
use crate::model::{Collected, SCHEMA, State};
use crate::text::{counted, printable};

/// As many as `scan` gives of any node.
const MAX_RESOLVED: usize = 200;

pub fn run(common: &Common, args: &Collect) -> Result<ExitCode> {
    let (setup, root) = (Setup::load(&args.node.sources(common))?, args.node.root()?);
    let is_to_stdout = args.file.as_deref() == Some(Path::new("-"));
    ensure!(
        !is_to_stdout || !io::stdout().is_terminal(),
        "an archive is not written to a terminal; give a file"
    );

    let mut archive = Archive::default();
    let collected = add_reports(&root, &setup, &mut archive);
    collect::gather(&Snapshot::take(&root, &setup.settings, None), &setup, args.since, &mut archive);
    let warn_of_gaps = || archive.gaps.iter().for_each(|gap| output::warn(&format!("not whole: {gap}")));

    let Collected { time, report, .. } = collected;
    let node = report.node.as_deref().unwrap_or("node").chars().take(63);
    let node: String = node.map(|c| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' }).collect();
    let top = format!("nodehound-{node}-{}", time.strftime("%Y%m%dT%H%M%SZ"));
    if is_to_stdout {
        archive.write(&top, time, &mut io::stdout().lock()).context("cannot write to standard output")?;
        warn_of_gaps();
        return Ok(ExitCode::SUCCESS);
    }
    let path = destination(args.file.as_deref(), &top)?;
    write::replace(&path, Access::Private, |out| archive.write(&top, time, out))
        .with_context(|| format!("cannot write {}", path.display()))?;
    warn_of_gaps();
    let open = report.problems.iter().filter(|problem| problem.state == State::Open).count();
    match common.format() {
        Format::Json => output::print_json(
            &json!({"schema": SCHEMA, "file": path.to_string_lossy(), "gaps": archive.gaps}),
        )?,
        _ => output::print(&format!(
            "Wrote {}, with {}. It is redacted, but names this node and its addresses: look through it before you send it.\n",
            printable(&path.to_string_lossy()),
            counted(open, "open problem")
        ))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn add_reports(root: &Root, setup: &Setup, archive: &mut Archive) -> Collected {
    let (engine, time) = once::look(root, setup, &once::saved_state(root, &setup.settings).1);
    let mut report = engine.verdict(time);
    let history = history::read(root, &setup.settings, Timestamp::MIN, Timestamp::MAX);
    if let Ok(history) = &history {
        let resolved: Vec<_> =
            history.problems.iter().filter(|problem| problem.state == State::Resolved).collect();
        report
            .problems
            .extend(resolved[resolved.len().saturating_sub(MAX_RESOLVED)..].iter().copied().cloned());
    }
    let collected = Collected { version: Collected::VERSION, time, report };
    archive.add_json(Collected::FILE, &collected);
    match history {
        Ok(history) => archive.add_json("reports/history.json", &history),
        Err(error) => archive.note_gap("history", format!("{error:#}")),
    }
    archive.add_json("reports/preflight.json", &preflight::judge(root, setup.clone(), None));
    collected
}

fn destination(given: Option<&Path>, top: &str) -> Result<PathBuf> {
    let path = std::path::absolute(given.unwrap_or(Path::new(".")))?;
    let path = if path.is_dir() { path.join(format!("{top}.tar.gz")) } else { path };
    // The archive is renamed into place, which would replace a device or a link rather than write to it.
    let is_special = path.symlink_metadata().is_ok_and(|file| !file.is_file());
    ensure!(!is_special, "{} is not a regular file; give - for standard output", path.display());
    Ok(path)
}
