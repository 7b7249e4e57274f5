//! Diagnoses saved logs and whole bundles. Their files are classified on all cores. Only then is it
//! known which node and which year each log is of, so the signals are kept until all have been read.

mod collect;
mod collected;
mod copies;
mod dmesg;
mod merge;
mod objects;
mod parallel;
mod replay;
mod state;
mod store;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use self::collect::Collector;
use self::collected::Archives;
pub use self::merge::{by_cause, cause};
pub use self::objects::Objects;
use self::replay::Bundle;
use self::store::Store;
use crate::diagnose::problem_of;
use crate::engine::Setup;
use crate::model::variant::source_unreadable;
use crate::model::{Check, Fault, Outcome, Report};
use crate::source::saved::{self, Copies, SavedSink, Summary};

/// Each thread has buffers of its own, and more than this many would only wait for the disk.
const MAX_THREADS: usize = 8;
/// Of more unreadable files or warnings than this, the rest are only counted.
const MAX_LISTED: usize = 10;

pub struct Scanned {
    /// It has a problem for each node; [`by_cause`] joins them.
    pub report: Report,
    pub lines: u64,
    pub nodes: usize,
    /// Whether the input was more than the files that were named.
    pub is_archive: bool,
    /// What was read, but perhaps not as its writer meant it.
    pub warnings: Vec<String>,
}

pub fn all_cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS))
}

/// The result does not depend on the number of `threads`.
pub fn diagnose(paths: &[PathBuf], setup: &Setup, threads: usize) -> Result<Scanned> {
    let (store, copies) = (Store::default(), Copies::default());
    let mut own = Collector::new(&setup.catalogue, &store);
    let mut others: Vec<_> =
        (0..threads).filter(|_| threads > 1).map(|_| Collector::new(&setup.catalogue, &store)).collect();
    let sinks = others.iter_mut().map(|sink| sink as &mut (dyn SavedSink + Send)).collect();
    saved::read_in_parallel(paths, &mut own, sinks, Some(&copies))?;

    let mut logs: Vec<_> = others.into_iter().chain([own]).flat_map(Collector::into_logs).collect();
    // One thread has read all the logs of a file, in order, and the sort is stable.
    logs.sort_by(|a, b| a.summary.name.cmp(&b.summary.name));
    let archives = Archives::among(logs.iter().map(|log| &log.summary));
    for log in logs.iter_mut().filter(|log| archives.hold(&log.summary.name)) {
        let Summary { name, lines, unread, .. } = std::mem::take(&mut log.summary);
        (log.summary, log.signals) = (Summary { name, lines, unread, ..Summary::default() }, Vec::new());
    }
    let summaries = || logs.iter().map(|log| &log.summary);
    let bundle = Bundle::new(&logs);
    let (mut roots, unstaged) = copies.roots();
    roots.retain(|root| !archives.hold(&root.name));
    let (mut report, nodes) = bundle.diagnose(&store, &roots, setup, threads)?;
    let (is_all, nodes) = (nodes == 0 && report.problems.is_empty(), nodes + archives.count());
    archives.add_to(&mut report, is_all, &setup.settings);

    let unread: BTreeSet<_> = summaries().flat_map(|log| &log.unread).chain(&unstaged).collect();
    let faults = unread.iter().take(MAX_LISTED).map(|unread| unreadable(&unread.source, &unread.error));
    let rest = (unread.len() > MAX_LISTED).then(|| {
        unreadable(
            &format!("{} more files", unread.len() - MAX_LISTED),
            "scan each directory alone to see why",
        )
    });
    let context = setup.context();
    report.problems.extend(faults.chain(rest).filter_map(|fault| problem_of(&fault, &context)));

    let warnings = warnings(summaries(), bundle.estimated_zones());
    let rows = warnings.iter().map(|warning| Check::new("input", Outcome::Unknown, warning));
    report.checked.extend(Report::new(None, Vec::new(), rows.collect()).checked);
    let is_archive = !roots.is_empty() || summaries().any(|log| !log.is_given && log.unread.is_empty());
    Ok(Scanned { report, is_archive, lines: summaries().map(|log| log.lines).sum(), nodes, warnings })
}

fn unreadable(source: &str, error: &str) -> Fault {
    Fault::unreadable(source.as_ref(), error, &[]).variant(source_unreadable::SAVED)
}

fn warnings<'a>(logs: impl Iterator<Item = &'a Summary>, zones: Vec<String>) -> Vec<String> {
    let mut warnings: Vec<_> = logs.flat_map(|log| log.warnings.clone()).chain(zones).collect();
    warnings.dedup();
    // A line of over 64 KiB is the least of them.
    warnings.sort_by_key(|warning| warning.ends_with(" KiB"));
    if warnings.len() > MAX_LISTED + 1 {
        let rest = warnings.split_off(MAX_LISTED).len();
        warnings.push(format!("there are {rest} more such warnings"));
    }
    warnings
}
