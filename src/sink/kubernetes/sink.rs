//! Connects the reporter's thread to the daemon, and to a repair that has one question to ask.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::watch;

use super::{Feedback, Wanted, imported};
use crate::config::{self, Settings};
use crate::host::{Root, Snapshot};
use crate::model::{ApiView, Bulletin, NodeIdentity, Silence};
use crate::sink::{Sink, SinkKind, State, Wiring};
use crate::store::Numbered;

pub const KIND: SinkKind = SinkKind {
    name: "kubernetes",
    takes_changes: true,
    needs_evidence: false,
    remembers_delivery: false,
    start,
};

#[derive(Default)]
struct Progress {
    delivered: AtomicU64,
    failures: AtomicU64,
}

struct KubernetesSink {
    root: Root,
    settings: Option<config::Kubernetes>,
    npd: config::Npd,
    /// The reporter's thread ends when this is dropped. There is none while the sink is turned off.
    wanted: Option<watch::Sender<Wanted>>,
    progress: Arc<Progress>,
    feedback: Arc<dyn Fn(Feedback) + Send + Sync>,
}

fn start(wiring: &Wiring<'_>) -> Result<Box<dyn Sink>> {
    let (root, feedback) = (wiring.root.clone(), wiring.feedback.clone());
    let mut sink = KubernetesSink {
        root,
        settings: None,
        npd: Default::default(),
        wanted: None,
        progress: Arc::default(),
        feedback,
    };
    sink.reload(wiring.settings)?;
    Ok(Box::new(sink))
}

fn spawn_reporter(
    root: &Root,
    settings: &config::Kubernetes,
    wanted: Wanted,
    feedback: impl Fn(Feedback) + Send + Sync + 'static,
) -> Result<watch::Sender<Wanted>> {
    let ((sender, wanted), root, settings) = (watch::channel(wanted), root.clone(), settings.clone());
    let report = move || super::run(root, settings, wanted, Box::new(feedback));
    std::thread::Builder::new().name(KIND.name.into()).spawn(report).context("cannot start a thread")?;
    Ok(sender)
}

impl Sink for KubernetesSink {
    fn deliver(&mut self, state: &State<'_>, changes: &[Numbered]) {
        let Some(sender) = &self.wanted else { return };
        let config::Npd { write_events, write_conditions, .. } = self.npd;
        let conditions = (write_conditions && state.is_ready)
            .then(|| imported::merge(state.conditions, state.imported_conditions));
        let rows: Vec<_> =
            state.silences.iter().map(Silence::row).chain(state.checked.iter().cloned()).collect();
        let bulletin = Bulletin::new(state.problems, state.reboot_blockers, state.next_start, &rows);
        let has_evidence = self.settings.as_ref().is_some_and(|settings| settings.publish_evidence);
        let wanted = Wanted {
            node: state.identity.name.clone().filter(|_| !state.is_unjoined || !state.ledger.is_empty()),
            drifted_name: state.identity.drifted_name.clone(),
            kubelet_kubeconfig: state.layout.and_then(|layout| layout.kubelet.kubeconfig.clone()),
            conditions: conditions.unwrap_or_default(),
            undelivered: changes.to_vec(),
            problems: state.problems.to_vec(),
            imported_events: state.ledger.events.undelivered().filter(|_| write_events).cloned().collect(),
            npd: self.npd.clone(),
            bulletin: (write_conditions && !state.conditions.is_empty())
                .then(|| bulletin.fitted(has_evidence)),
        };
        sender.send_if_modified(|current| std::mem::replace(current, wanted) != *current);
    }

    fn delivered(&self) -> u64 {
        if self.wanted.is_some() { self.progress.delivered.load(Ordering::Relaxed) } else { u64::MAX }
    }

    fn failures(&self) -> u64 {
        self.progress.failures.load(Ordering::Relaxed)
    }

    fn reload(&mut self, Settings { kubernetes, npd, .. }: &Settings) -> Result<()> {
        self.npd.clone_from(npd);
        if self.settings.as_ref() == Some(kubernetes) {
            return Ok(());
        }
        let (progress, pass_on) = (self.progress.clone(), self.feedback.clone());
        let feedback = move |feedback: Feedback| {
            match feedback {
                Feedback::Delivered(number) => _ = progress.delivered.fetch_max(number, Ordering::Relaxed),
                Feedback::Request { ok: false } => _ = progress.failures.fetch_add(1, Ordering::Relaxed),
                _ => {}
            }
            pass_on(feedback);
        };
        let spawn = || spawn_reporter(&self.root, kubernetes, Wanted::default(), feedback);
        self.wanted = kubernetes.enabled.then(spawn).transpose()?;
        self.settings = Some(kubernetes.clone());
        Ok(())
    }
}

/// The node as the API server shows it now, if it answers within `timeout`.
pub fn ask(
    node: &Snapshot,
    identity: &NodeIdentity,
    settings: &Settings,
    timeout: Duration,
) -> Option<ApiView> {
    let wanted = Wanted {
        node: Some(identity.name.clone().filter(|_| settings.kubernetes.enabled)?),
        drifted_name: identity.drifted_name.clone(),
        kubelet_kubeconfig: node.layout.kubelet.kubeconfig.clone(),
        ..Wanted::default()
    };
    let (answer, answers) = mpsc::channel();
    // The thread ends when `_asking` is dropped, so a server that hangs holds nobody up.
    let _asking =
        spawn_reporter(&node.root, &settings.kubernetes, wanted, move |feedback| _ = answer.send(feedback))
            .ok()?;
    let start = Instant::now();
    loop {
        match answers.recv_timeout(timeout.checked_sub(start.elapsed())?).ok()? {
            Feedback::View(view) => return Some(view),
            Feedback::Connection { connected: false, .. } => return None,
            _ => {}
        }
    }
}
