//! `nodehound check`

use std::process::ExitCode;

use anyhow::Result;

use super::args::{Check, Common};
use super::{cluster, output};
use crate::diagnose;
use crate::engine::{Setup, once};
use crate::model::Report;

pub fn run(common: &Common, args: &Check) -> Result<ExitCode> {
    let setup = Setup::load(&args.node.sources(common))?;
    let (report, scope) = if args.cluster {
        let (audit, context) = (cluster::audit(&setup.settings, &setup.catalogue)?, setup.context());
        let problems = audit.faults.iter().filter_map(|fault| diagnose::problem_of(fault, &context));
        let mut problems: Vec<_> = problems.collect();
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.severity));
        (Report::new(None, problems, audit.checked), "in the cluster".into())
    } else {
        let root = args.node.root()?;
        let (engine, at) = once::look(&root, &setup, &once::saved_state(&root, &setup.settings).1);
        let (problems, checked) = (engine.diagnosis(at).problems(), engine.checked().cloned().collect());
        let report = Report::new(engine.identity().name.clone(), problems, checked);
        let scope = output::on_node(&report);
        (report, scope)
    };
    output::report(&report, &scope, common.format(), args.threshold.fail_on)
}
