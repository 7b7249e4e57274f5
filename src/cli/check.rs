//! `nodehound check`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::de::IntoDeserializer;

use super::args::{Check, Common};
use super::{cluster, output};
use crate::engine::{Setup, once};
use crate::model::{Collected, Report, State};
use crate::scan::{self, Scanned};
use crate::{config, diagnose};

/// Each look reads the recent logs again, so `--wait` leaves the node some time between two.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

enum Finding {
    /// With the words that end the sentence "No open problem …".
    Report(Report, String),
    Bundle(Scanned),
}

pub fn parse_duration(text: &str) -> Result<Duration, serde::de::value::Error> {
    config::duration(text.into_deserializer())
}

pub fn run(common: &Common, args: &Check) -> Result<ExitCode> {
    let setup = Setup::load(&args.node.sources(common))?;
    let is_copy = args.node.root.is_some() && !args.node.live;
    ensure!(
        args.wait.is_none() || !is_copy,
        "a copy does not change, so --wait needs a running node: add --live to --root"
    );
    let (fail_on, started) = (args.threshold.fail_on, Instant::now());
    let finding = loop {
        let finding = look(&setup, args);
        let is_final = match &finding {
            Ok(Finding::Report(report, _)) => passes(report, args),
            Ok(Finding::Bundle(_)) => true,
            // The API server may be on the very node that is rebooting.
            Err(_) => !args.cluster,
        };
        let left = args.wait.unwrap_or_default().saturating_sub(started.elapsed());
        if is_final || left.is_zero() {
            break finding?;
        }
        std::thread::sleep(left.min(RETRY_INTERVAL));
    };
    let (status, report) = match finding {
        Finding::Report(report, scope) => {
            (output::report(&report, &scope, common.format(), fail_on)?, report)
        }
        Finding::Bundle(scanned) => {
            let rows = Report { checked: scanned.report.checked.clone(), ..Report::default() };
            (super::scan::print(scanned, common.format(), fail_on)?, rows)
        }
    };
    Ok(output::strictly(status, &report, args.strict))
}

fn passes(report: &Report, args: &Check) -> bool {
    let mut open = report.problems.iter().filter(|problem| problem.state == State::Open);
    !open.any(|problem| args.threshold.fail_on.is_met_by(problem.severity))
        && (!args.strict || output::unknown_rows(report).is_empty())
}

fn look(setup: &Setup, args: &Check) -> Result<Finding> {
    let copy = args.node.root.as_ref().filter(|_| !args.node.live && !args.cluster);
    let scan = |path: &PathBuf| scan::diagnose(std::slice::from_ref(path), setup, scan::all_cores());
    // An archive has to be unpacked, and a sosreport keeps the journal as text. Both are `scan`'s work.
    let is_bundle = |path: &&PathBuf| {
        path.is_file() || path.join("sos_commands").is_dir() || path.join(Collected::FILE).is_file()
    };
    if let Some(bundle) = copy.filter(is_bundle) {
        let scanned = scan(bundle)?;
        ensure!(
            bundle.is_dir() || scanned.is_archive,
            "cannot read --root {}: Not a directory, nor an archive of one",
            bundle.display()
        );
        if bundle.is_file() || scanned.report.input_ends.is_some() {
            return Ok(Finding::Bundle(scanned));
        }
    }
    let (report, scope) = if args.cluster {
        let (audit, context) = (cluster::audit(&setup.settings, &setup.catalogue)?, setup.context());
        let problems = audit.faults.iter().filter_map(|fault| diagnose::problem_of(fault, &context));
        let mut problems: Vec<_> = problems.collect();
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.severity));
        (Report::new(None, problems, audit.checked), "in the cluster".into())
    } else {
        let root = args.node.root()?;
        let (engine, at) = once::look(&root, setup, &once::saved_state(&root, &setup.settings).1);
        // A copy that has no log where a node keeps them may have saved ones elsewhere.
        let has_no_log = engine.health().values().all(|health| health.lines_read == 0);
        let saved = copy.filter(|_| has_no_log).and_then(|path| scan(path).ok());
        if let Some(scanned) = saved.filter(|scanned| scanned.report.input_ends.is_some()) {
            return Ok(Finding::Bundle(scanned));
        }
        let report = engine.verdict(at);
        let scope = output::on_node(&report);
        (report, scope)
    };
    Ok(Finding::Report(report, scope))
}
