//! The threads of node-problem-detector's monitors.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::workers::Link;
use super::{Work, spawn};
use crate::engine::Setup;
use crate::host::{Root, Waker};
use crate::npd::logs::{Position, Reader, Tap, Watch};
use crate::npd::{Batch, Ledger, plugins};

/// While lines mean nothing, the position is only worth telling this often.
const QUIET_PROGRESS: Duration = Duration::from_secs(5);

/// Starts a thread for each monitor, but for those that the returned tap feeds.
pub fn start(root: &Root, setup: &Setup, ledger: &Ledger, link: &Link) -> Result<(Tap, Vec<Waker>)> {
    let (mut tap, mut wakers) = (Tap::default(), Vec::new());
    for monitor in &setup.catalogue.npd.all {
        let (link, saved) = (link.clone(), ledger.position(monitor));
        let Some((log, watch)) = monitor.log().zip(Watch::new(monitor, &setup.catalogue)) else {
            let (monitor, root, catalogue) = (monitor.clone(), root.clone(), setup.catalogue.clone());
            let send = |link: &Link, batch: Batch| link.send(vec![Work::Findings(batch)]);
            spawn("npd-plugins", move || {
                plugins::run(&monitor, &root, &catalogue, || link.is_retired(), |batch| send(&link, batch))
            })?;
            continue;
        };
        match log.open(root, &setup.settings, saved.cloned()) {
            None => tap.add(watch, saved),
            Some(reader) => {
                let waker = Waker::default();
                wakers.push(waker.clone());
                spawn("npd-log", move || follow(reader, watch, &link, &waker))?;
            }
        }
    }
    Ok((tap, wakers))
}

fn follow(mut reader: Box<dyn Reader>, mut watch: Watch, link: &Link, waker: &Waker) {
    let name = watch.monitor.log().map(|log| log.log.describe()).unwrap_or_default();
    let mut told: Option<(Instant, Position, Option<String>)> = None;
    while !link.is_retired() {
        let read = reader.read(&mut watch);
        let (position, trouble) =
            (reader.position(), read.as_ref().err().map(|error| format!("{name}: {error}")));
        let is_news = told.as_ref().is_none_or(|(at, known, known_trouble)| {
            *known_trouble != trouble || (*known != position && at.elapsed() >= QUIET_PROGRESS)
        });
        if is_news || watch.has_findings() {
            link.send(vec![Work::Findings(watch.take(position.clone(), trouble.clone()))]);
            told = Some((Instant::now(), position, trouble));
        }
        if !matches!(read, Ok(true)) {
            reader.wait(waker);
        }
    }
}
