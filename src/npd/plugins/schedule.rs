//! Runs a monitor's plugins, each at its interval and no more of them at once than it allows.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Verdict;
use crate::classify::Catalogue;
use crate::host::Root;
use crate::npd::{Batch, Finding, Monitor};

/// This is how soon the thread notices a reload.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Blocks until `is_retired`.
pub fn run(
    monitor: &Arc<Monitor>,
    root: &Root,
    catalogue: &Arc<Catalogue>,
    is_retired: impl Fn() -> bool,
    send: impl Fn(Batch),
) {
    let Some(config) = monitor.plugins() else { return };
    // A plugin that is running has no due time.
    let mut due = vec![Some(Instant::now()); config.plugins.len()];
    let (mut refusals, (finished, verdicts)) = (BTreeMap::new(), mpsc::channel());
    while !is_retired() {
        let has_room = due.iter().filter(|due| due.is_none()).count() < config.concurrency;
        let next =
            due.iter().enumerate().filter_map(|(rule, due)| Some(((*due)?, rule))).min().filter(|_| has_room);
        let now = Instant::now();
        if let Some((_, rule)) = next.filter(|(time, _)| *time <= now) {
            due[rule] = None;
            let (monitor, root, catalogue, finished) =
                (monitor.clone(), root.clone(), catalogue.clone(), finished.clone());
            let work = move || {
                if let Some(config) = monitor.plugins() {
                    _ = finished.send((rule, now, config.plugins[rule].run(&root, &catalogue)));
                }
            };
            if std::thread::Builder::new().name("npd-plugin".into()).spawn(work.clone()).is_err() {
                work();
            }
            continue;
        }
        let wait = next.map_or(LONGEST_WAIT, |(time, _)| LONGEST_WAIT.min(time - now));
        let Ok((rule, started, Verdict { status, mut output, same_as, refusal })) =
            verdicts.recv_timeout(wait)
        else {
            continue;
        };
        due[rule] = Some((started + config.plugins[rule].interval).max(Instant::now()));
        match refusal {
            Some(refusal) => _ = refusals.insert(rule, refusal),
            None => _ = refusals.remove(&rule),
        }
        // A secret that the cut goes through could no longer be recognised.
        output = crate::text::redact(&output).to_string();
        output.truncate(output.floor_char_boundary(config.max_output_bytes));
        let findings = vec![Finding { same_as, ..Finding::new(rule, status, output, Timestamp::now()) }];
        send(Batch {
            monitor: monitor.clone(),
            findings,
            position: None,
            trouble: refusals.values().next().cloned(),
        });
    }
}
