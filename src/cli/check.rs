//! `nodehound check`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::args::{Check, Common};
use super::{cluster, output};
use crate::diagnose;
use crate::engine::{Setup, once};
use crate::model::Report;
use crate::scan;

pub fn run(common: &Common, args: &Check) -> Result<ExitCode> {
    let setup = Setup::load(&args.node.sources(common))?;
    let copy = args.node.root.as_ref().filter(|_| !args.node.live && !args.cluster);
    let scan = |path: &PathBuf| scan::diagnose(std::slice::from_ref(path), &setup, scan::all_cores());
    let print = |scanned| super::scan::print(scanned, common.format(), args.threshold.fail_on);
    // An archive has to be unpacked, and a sosreport keeps the journal as text. Both are `scan`'s work.
    if let Some(bundle) = copy.filter(|path| path.is_file() || path.join("sos_commands").is_dir()) {
        let scanned = scan(bundle)?;
        ensure!(
            bundle.is_dir() || scanned.is_archive,
            "cannot read --root {}: Not a directory, nor an archive of one",
            bundle.display()
        );
        if bundle.is_file() || scanned.report.input_ends.is_some() {
            return print(scanned);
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
        let (engine, at) = once::look(&root, &setup, &once::saved_state(&root, &setup.settings).1);
        // A copy that has no log where a node keeps them may have saved ones elsewhere.
        let has_no_log = engine.health().values().all(|health| health.lines_read == 0);
        let saved = copy.filter(|_| has_no_log).and_then(|path| scan(path).ok());
        if let Some(scanned) = saved.filter(|scanned| scanned.report.input_ends.is_some()) {
            return print(scanned);
        }
        let (problems, checked) = (engine.diagnosis(at).problems(), engine.checked().cloned().collect());
        let report = Report::new(engine.identity().name.clone(), problems, checked);
        let scope = output::on_node(&report);
        (report, scope)
    };
    output::report(&report, &scope, common.format(), args.threshold.fail_on)
}
