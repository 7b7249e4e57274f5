//! `nodehound fix`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;

use super::args::{Common, Fix, Format};
use super::{cluster, output};
use crate::config::FixMode;
use crate::diagnose;
use crate::engine::{Setup, once};
use crate::fix::{Actor, Guard, Job, Outcome, Repair, RestoreHostname};
use crate::host::Snapshot;
use crate::model::{Change, ChangeKind, NodeIdentity, SCHEMA};
use crate::sink::kubernetes;
use crate::sink::text::Style;
use crate::text::printable;

const API_TIMEOUT: Duration = Duration::from_secs(5);
/// The kubelet waits for all of `--boot`.
const API_TIMEOUT_AT_BOOT: Duration = Duration::from_secs(2);
const BOOT_TIMEOUT: Duration = Duration::from_secs(9);
/// One repair can bring the next fault to light, as a byte order mark hides a missing version.
const MAX_ROUNDS: usize = 3;

pub fn run(common: &Common, args: &Fix) -> Result<ExitCode> {
    if args.boot {
        std::thread::Builder::new().spawn(|| {
            std::thread::sleep(BOOT_TIMEOUT);
            output::warn("giving up, so as not to delay the kubelet; the daemon finishes or reverts what was begun");
            std::process::exit(0);
        }).ok();
        at_boot(common, args).unwrap_or_else(|error| log::error!("{error:#}"));
        return Ok(ExitCode::SUCCESS);
    }
    let setup = Setup::load(&args.node.sources(common))?;
    let (node, outcomes) = if args.cluster {
        let with_problem = |(fault, kind, fix)| {
            Some(Outcome {
                kind,
                problem: diagnose::problem_of(&fault, &setup.context())?,
                fix,
                can_be_undone: false,
            })
        };
        (
            None,
            cluster::fix(&setup.settings, &setup.catalogue, args.yes)?
                .into_iter()
                .filter_map(with_problem)
                .collect(),
        )
    } else {
        on_node(args, &setup)?
    };
    let failed = outcomes.iter().any(|outcome| outcome.kind == ChangeKind::FixFailed);
    print(node.as_deref(), outcomes, args, common.format())?;
    Ok(u8::from(failed).into())
}

fn on_node(args: &Fix, setup: &Setup) -> Result<(Option<String>, Vec<Outcome>)> {
    let root = if args.yes { args.node.live_root()? } else { args.node.root()? };
    let (settings, reasons) = (&*setup.settings, &setup.catalogue.reasons);
    let (_, saved) = once::saved_state(&root, settings);
    let ask =
        |node: &Snapshot, identity: &NodeIdentity| kubernetes::ask(node, identity, settings, API_TIMEOUT);
    let known = once::recalled(&saved);
    let mut guard = Guard { root: &root, settings, reasons, known, paused: saved.paused, ask_api: &ask };
    if args.yes {
        guard.history()?;
    }
    let (mut node, mut outcomes, mut tried) = (None, Vec::new(), Vec::<Job>::new());
    for _ in 0..if args.yes { MAX_ROUNDS } else { 1 } {
        let (engine, at) = once::look(&root, setup, &saved);
        (guard.known.newest_entry, node) = (engine.known().newest_entry, engine.identity().name.clone());
        let earlier = tried.len();
        for job in engine.jobs(at) {
            if settings.fix.mode(job.repair.name()) != FixMode::Off
                && !tried.iter().any(|old| old.is_like(&job))
            {
                outcomes.extend(if args.yes {
                    guard.handle(&job, Actor::Person)
                } else {
                    Some(guard.preview(&job))
                });
                tried.push(job);
            }
        }
        if tried.len() == earlier {
            break;
        }
    }
    if !args.yes && !outcomes.is_empty() {
        guard.check_pause().unwrap_or_else(|pause| output::warn(&printable(&pause.to_string())));
    }
    Ok((node, outcomes))
}

/// Looks at nothing but the name. What it does is in the repair log, from where the daemon reports it.
fn at_boot(common: &Common, args: &Fix) -> Result<()> {
    let (sources, repair) = (args.node.sources(common), &RestoreHostname);
    if sources.load()?.fix.mode(repair.name()) != FixMode::On {
        return Ok(());
    }
    let (root, setup) = (args.node.live_root()?, Setup::load(&sources)?);
    let (settings, reasons) = (&*setup.settings, &setup.catalogue.reasons);
    let (_, saved) = once::saved_state(&root, settings);
    let ask = |node: &Snapshot, identity: &NodeIdentity| {
        kubernetes::ask(node, identity, settings, API_TIMEOUT_AT_BOOT)
    };
    let known = once::recalled(&saved);
    let report = repair.probe().look_once(&Snapshot::take(&root, settings, None), settings, &known);
    let mut guard = Guard { root: &root, settings, reasons, known, paused: saved.paused, ask_api: &ask };
    for fault in
        report.faults.iter().filter(|_| report.identity.as_ref().is_some_and(|identity| identity.joined))
    {
        let problem = diagnose::problem_of(fault, &setup.context());
        let job = repair.subject(fault).zip(problem).map(|(subject, problem)| Job {
            repair,
            subject,
            fault: fault.clone(),
            problem,
        });
        if let Some(outcome) = job.and_then(|job| guard.handle(&job, Actor::Daemon)) {
            output::print(&Style::PLAIN.fix(outcome.kind, &outcome.problem.reason, &outcome.fix))?;
        }
    }
    Ok(())
}

fn print(node: Option<&str>, outcomes: Vec<Outcome>, args: &Fix, format: Format) -> Result<()> {
    if format == Format::Json {
        let change = |Outcome { kind, problem, fix, .. }| Change {
            fix: Some(fix),
            ..Change::new(kind, problem, node.unwrap_or_default(), Timestamp::now())
        };
        let repairs: Vec<_> = outcomes.into_iter().map(change).collect();
        return output::print_json(&json!({"schema": SCHEMA, "node": node, "repairs": repairs}));
    }
    let style = Style::for_stdout();
    let mut parts: Vec<_> = outcomes
        .iter()
        .map(|outcome| style.fix(outcome.kind, &outcome.problem.reason, &outcome.fix))
        .collect();
    if outcomes.is_empty() {
        parts.push("Nothing to repair. `nodehound check` shows problems that have no repair.\n".into());
    } else if !args.yes {
        parts.push("Nothing was changed. Add --yes to apply.\n".into());
    } else if outcomes.iter().any(|outcome| outcome.can_be_undone) {
        parts.push("`nodehound undo` reverts the last repair.\n".into());
    }
    output::print(&parts.join("\n"))
}
