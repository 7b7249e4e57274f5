//! `nodehound preflight`

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::args::{Common, Preflight};
use super::output;
use crate::diagnose::Input;
use crate::engine::{Engine, News, Setup, once};
use crate::host::{Root, Snapshot};
use crate::model::{ProbeReport, Report};
use crate::probe::preflight::{self, Question};
use crate::probe::{cni, identity};
use crate::store::Checkpoint;

pub fn run(common: &Common, args: &Preflight) -> Result<ExitCode> {
    let setup = Setup::load(&args.node.sources(common))?;
    let root = args.node.root()?;
    let kubelet = match &args.kubelet {
        Some(path) => {
            ensure!(
                root.is_own(),
                "--kubelet has to run that kubelet on the node itself, not in a pod or on a copy"
            );
            let path = std::path::absolute(path)?;
            let named = || format!("cannot use --kubelet {}", path.display());
            preflight::kubelet_release(&root, &path).map_err(anyhow::Error::msg).with_context(named)?;
            Some(path)
        }
        None => None,
    };
    let report = judge(&root, setup, kubelet);
    let scope = format!("for the next start of {}", report.node.as_deref().unwrap_or("this node"));
    let status = output::report(&report, &scope, common.format(), args.threshold.fail_on)?;
    Ok(output::strictly(status, &report, args.strict))
}

pub fn judge(root: &Root, setup: Setup, kubelet: Option<PathBuf>) -> Report {
    let settings = setup.settings.clone();
    let present = Snapshot::take(root, &settings, None);
    let question = Question::new(&present, &settings, kubelet);
    let mut findings = preflight::judge(&question);

    let next = Arc::new(question.snapshot());
    let known = once::recalled(&once::saved_state(root, &settings).1);
    let mut identity = None;
    for (kind, mut report) in once::run_probes(&[&identity::KIND, &cni::KIND], &next, &settings, known) {
        identity = identity.or(report.identity.take());
        findings.adopt(kind, report, &question);
    }

    let (mut engine, at) = (Engine::new(setup, Checkpoint::default(), Input::EndsNow), present.now());
    let (faults, checked) = findings.for_command();
    let report = Box::new(ProbeReport { faults, identity, ..ProbeReport::default() });
    engine.hear(News::Layout(Box::new(next.layout.clone())), at);
    engine.hear(News::Look { probe: preflight::KIND.name, report, memory: None, time: at }, at);
    Report::new(engine.identity().name.clone(), engine.diagnosis(at).problems(), checked)
}
