//! Feeds the engine one time, for `check` and `fix`: the recent logs, then one look of each probe.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Engine, News, Setup};
use crate::classify::Classifier;
use crate::config::Settings;
use crate::diagnose::Input;
use crate::host::machine::Machine;
use crate::host::{Root, Snapshot};
use crate::model::{Check, Condition, Fault, Line, Outcome, ProbeReport, Signal};
use crate::npd;
use crate::probe::{Known, PROBES, ProbeKind, identity};
use crate::sink::kubernetes;
use crate::source::journal::JournalFollower;
use crate::source::{self, Follower, Start};
use crate::store::{Checkpoint, StateDir, silences};

/// A log that grows faster than it can be read must not keep a person waiting.
const READING_TIMEOUT: Duration = Duration::from_secs(20);
/// Every probe has shorter timeouts of its own, so one that takes this long is stuck in the kernel.
const PROBING_TIMEOUT: Duration = Duration::from_secs(30);
/// A server that takes longer than this is left out, and what needs it is listed as not checked.
const API_TIMEOUT: Duration = Duration::from_secs(3);

/// The directory that holds the daemon's state for this node, and the checkpoint in it.
pub fn saved_state(root: &Root, settings: &Settings) -> (StateDir, Checkpoint) {
    let (machine, configured) = (Machine::of(root), StateDir::new(&settings.state_dir));
    let peek = |dir: StateDir| Some((dir.clone(), Checkpoint::peek(&dir, machine.clone())?));
    let is_set = settings.state_dir != Settings::default().state_dir;
    if root.is_own() || (is_set && root.is_live()) {
        return peek(configured.clone()).unwrap_or((configured, Checkpoint::default()));
    }
    // In a pod the directory is not under the root, and on a laptop it is another machine's.
    let is_this_nodes =
        |(_, saved): &(_, Checkpoint)| root.is_live() && machine.machine_id.is_some() && !saved.cloned;
    let under_root =
        StateDir::new(&root.resolve(&settings.state_dir).unwrap_or_else(|_| root.join(&settings.state_dir)));
    let found = peek(under_root.clone()).or_else(|| peek(configured).filter(is_this_nodes));
    found.unwrap_or((under_root, Checkpoint::default()))
}

/// What the daemon's memory can tell a probe or a repair.
pub fn recalled(saved: &Checkpoint) -> Known {
    Known { memories: saved.memories.clone(), cloned: saved.cloned, ..Known::default() }
}

/// Gives an engine that knows how the node is, and the moment at which it is so.
pub fn look(root: &Root, setup: &Setup, saved: &Checkpoint) -> (Engine, Timestamp) {
    let mut engine = Engine::new(setup.clone(), Checkpoint::default(), Input::EndsNow);
    engine.silences = silences::read_or_none(&saved_state(root, &setup.settings).0);
    // A pod may need the journal for the node's hostname, and a copy needs it for its time.
    let newest_entry = (!root.is_own()).then(|| newest_entry(root, setup)).flatten();
    let node = Arc::new(Snapshot::take(root, &setup.settings, newest_entry.as_ref()));
    engine.hear(News::Layout(Box::new(node.layout.clone())), node.now());

    let end = if root.is_live() { Some(node.now()) } else { newest_entry.map(|(time, _)| time) };
    let logs_end = read_logs(&mut engine, &node, end);
    let at = node.now().max(logs_end);
    // The API server can be asked only once the identity probe has given the Node's name.
    let (first, others): (Vec<_>, Vec<_>) = PROBES.iter().partition(|kind| kind.name == identity::KIND.name);
    probe(&mut engine, &first, &node, saved, at);
    if node.is_running_machine() {
        let view = kubernetes::ask(&node, engine.identity(), &setup.settings, API_TIMEOUT);
        view.into_iter().for_each(|view| engine.hear_view(view));
    }
    probe(&mut engine, &others, &node, saved, at);
    if root.is_live() && saved.npd.boot() == npd::logs::boot_id(root) {
        // The monitors were not run just now, so they get no row that says all is well.
        let faults = npd::bridge::report(&setup.catalogue, &saved.npd).faults;
        engine.record(npd::SOURCE, ProbeReport { faults, ..ProbeReport::default() }, at);
    }
    engine.state.timeline.recall(&saved.timeline);
    engine.advance(at);
    (engine, at)
}

fn probe(
    engine: &mut Engine,
    kinds: &[&'static ProbeKind],
    node: &Arc<Snapshot>,
    saved: &Checkpoint,
    at: Timestamp,
) {
    let known = Known { memories: saved.memories.clone(), cloned: saved.cloned, ..engine.known() };
    for (kind, report) in run_probes(kinds, node, &engine.setup.settings, known) {
        // No earlier look has shown that the probe is blind to what the logs say, so its pass counts.
        let report = Box::new(ProbeReport { changed: true, ..report });
        engine.hear(News::Look { probe: kind.name, report, memory: None, time: at }, at);
    }
}

/// Reads each log from `look-back` before `end`, and gives the time that they reach.
fn read_logs(engine: &mut Engine, node: &Snapshot, end: Option<Timestamp>) -> Timestamp {
    let Setup { settings, catalogue } = engine.setup.clone();
    let since = end.and_then(|end| end.checked_sub(settings.look_back).ok()).unwrap_or_default();
    let (started, mut newest) = (Instant::now(), Timestamp::default());
    for kind in source::followers(&settings) {
        engine.state.timeline.cover(kind.name, since, since);
        let mut follower = (kind.open)(&node.root, &settings, Start { position: None, since });
        follower.adapt(&node.layout);
        let mut classifier = Classifier::new(catalogue.clone(), |mut signal: Signal, _: &Line<'_>| {
            signal.time = signal.time.or(end);
            newest = newest.max(signal.time.unwrap_or_default());
            engine.hear(News::Signals(kind.name, vec![signal]), newest);
        });
        let mut more = true;
        while more && started.elapsed() < READING_TIMEOUT {
            more = follower.read(&mut classifier);
        }
        drop(classifier);
        let (source, position, health) = (kind.name, follower.position(), follower.health());
        engine.hear(News::Progress { source, position, health, caught_up: !more }, node.now());
        if let Some(report) = engine.reports.get_mut(source).filter(|_| more) {
            report.checked =
                vec![Check::new(source, Outcome::Unknown, "too much to read to the end; shorten look-back")];
        }
    }
    let end = end.unwrap_or(newest);
    source::followers(&settings).for_each(|kind| engine.state.timeline.cover(kind.name, since, end));
    end
}

/// Runs the probes side by side, so that one that waits for a frozen process delays no other.
pub fn run_probes(
    probes: &[&'static ProbeKind],
    node: &Arc<Snapshot>,
    settings: &Arc<Settings>,
    known: Known,
) -> Vec<(&'static ProbeKind, ProbeReport)> {
    let (known, started) = (Arc::new(known), Instant::now());
    let start = |&kind: &&'static ProbeKind| {
        let (sender, report) = mpsc::channel();
        let (node, settings, known) = (node.clone(), settings.clone(), known.clone());
        let look = move || _ = sender.send(kind.look_once(&node, &settings, &known));
        // A node that is out of tasks is one that needs a diagnosis most.
        if std::thread::Builder::new().name(kind.name.into()).spawn(look.clone()).is_err() {
            look();
        }
        (kind, report)
    };
    let finish = |(kind, report): (&'static ProbeKind, mpsc::Receiver<_>)| {
        (
            kind,
            report
                .recv_timeout(PROBING_TIMEOUT.saturating_sub(started.elapsed()))
                .unwrap_or_else(|_| hung(kind.name)),
        )
    };
    probes.iter().map(start).collect::<Vec<_>>().into_iter().map(finish).collect()
}

/// The report for a probe or a reader that does not come back.
pub fn hung(source: &str) -> ProbeReport {
    let error = "reading it has hung; a disk or a mount may be stuck";
    ProbeReport {
        faults: vec![Fault::unreadable(source.as_ref(), error, &[Condition::EVERY])],
        checked: vec![Check::new(source, Outcome::Unknown, error)],
        ..ProbeReport::default()
    }
}

fn newest_entry(root: &Root, Setup { settings, catalogue }: &Setup) -> Option<(Timestamp, String)> {
    if !settings.journal.enabled {
        return None;
    }
    let mut journal = JournalFollower::new(root, settings, Start { position: None, since: Timestamp::now() });
    journal.read(&mut Classifier::new(catalogue.clone(), |_, _: &Line<'_>| {}));
    journal.health().logged_hostname
}
