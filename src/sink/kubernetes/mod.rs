//! Events and Node conditions.

mod conditions;
mod event;
mod events;
mod imported;
mod pace;
mod reporter;
mod sink;
#[cfg(test)]
mod tests;
mod verdicts;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use self::reporter::Reporter;
pub use self::sink::{KIND, ask};
use crate::config;
use crate::host::Root;
use crate::kube::{self, credentials::Pod};
use crate::model::{ApiView, Bulletin, Change, ConditionState, ProbeReport, Problem};

/// What the cluster should be told. The daemon replaces it whenever any of it changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    /// The registered name. Nothing is sent without one.
    pub node: Option<String>,
    /// The name that the kubelet would take now, if that is another.
    pub drifted_name: Option<String>,
    pub kubelet_kubeconfig: Option<PathBuf>,
    /// Empty until every source has been looked at once.
    pub conditions: Vec<ConditionState>,
    /// Changes that are not yet delivered, oldest first, each with its rising number.
    pub undelivered: Vec<(u64, Arc<Change>)>,
    pub problems: Vec<Problem>,
    /// The Events of node-problem-detector's monitors that the server lacks.
    pub imported_events: Vec<crate::npd::Event>,
    pub npd: config::Npd,
    /// It goes out with the conditions, in the same write.
    pub bulletin: Option<Bulletin>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Feedback {
    /// Every change up to this number is delivered, or can never be.
    Delivered(u64),
    /// The server has the imported Event of this ID with this count.
    Recorded(String, u64),
    /// Whether a request succeeded, for the metrics.
    Request {
        ok: bool,
    },
    /// How nodehound reaches the API server, or why it does not, in one line for `status`.
    Connection {
        connected: bool,
        detail: String,
    },
    View(ApiView),
    /// What API discovery says of the open problems that it can settle.
    Discovery(ProbeReport),
}

/// Blocks until `wanted` has no sender, so it needs a thread of its own.
pub fn run(
    root: Root,
    settings: config::Kubernetes,
    mut wanted: watch::Receiver<Wanted>,
    feedback: Box<dyn Fn(Feedback) + Send + Sync>,
) {
    let runtime = loop {
        match kube::runtime() {
            Ok(runtime) => break runtime,
            Err(_) if wanted.has_changed().is_err() => return,
            // At the descriptor limit, which may pass.
            Err(error) => feedback(Feedback::Connection { connected: false, detail: error.to_string() }),
        }
        std::thread::sleep(Duration::from_secs(5));
    };
    let mut reporter = Reporter::new(runtime.clone(), root, settings, Pod::from_env(), feedback);
    loop {
        // A copy, so that no request holds the lock that the daemon needs.
        let current = wanted.borrow_and_update().clone();
        let next = reporter.step(&current, &Instant::now);
        drop(current);
        let changed =
            runtime.block_on(async { tokio::time::timeout_at(next.into(), wanted.changed()).await });
        if matches!(changed, Ok(Err(_))) {
            return;
        }
    }
}
