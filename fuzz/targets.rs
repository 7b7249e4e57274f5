//! What each fuzz target does with its input. The test suite includes this file too, and replays
//! the inputs in `found/` through it.

use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};

use nodehound::classify::{Catalogue, Classifier};
use nodehound::config::Settings;
use nodehound::demo::{SampleNode, sample};
use nodehound::diagnose::{self, Context};
use nodehound::engine::{Setup, once};
use nodehound::fix::edit;
use nodehound::host::machine::Machine;
use nodehound::host::{Root, Snapshot};
use nodehound::model::{Line, LineSink, Origin, Problem, Trust};
use nodehound::probe::preflight;
use nodehound::store::{Checkpoint, History, StateDir};
use nodehound::{npd, source};

static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::default);
static CATALOGUE: LazyLock<Arc<Catalogue>> = LazyLock::new(|| Arc::new(Catalogue::load(&SETTINGS).unwrap()));

/// Counts the lines that it is given.
#[derive(Default)]
struct EveryLine(usize);

impl LineSink for EveryLine {
    fn first_candidate(&self, _: &[u8]) -> Option<usize> {
        Some(0)
    }

    fn line(&mut self, line: Line<'_>) {
        assert!(line.text.len() <= nodehound::model::MAX_LINE_BYTES);
        self.0 += 1;
    }
}

impl source::saved::SavedSink for EveryLine {
    fn end_of_log(&mut self, _: source::saved::Summary) {}
}

/// Where the fixtures' data hash table is. It takes 3.7 MB, and is left out of the journal target's input.
pub const TABLE: std::ops::Range<u64> = 5632..3_733_888;

/// Returns the number of lines that were read.
pub fn journal(bytes: &[u8]) -> usize {
    let (head, tail) = bytes.split_at(bytes.len().min(TABLE.start as usize));
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(head, 0).and_then(|()| file.write_all_at(tail, TABLE.end)).unwrap();

    let mut lines = EveryLine::default();
    source::journal::read_saved(vec![("file".into(), file)], &mut lines);
    lines.0
}

/// Also takes each line on to a finished report, in which it must stay text.
pub fn envelopes(bytes: &[u8]) {
    source::envelope::exercise(bytes);
    _ = source::saved::read_one("input", &mut &*bytes, &mut EveryLine::default());
    let mut scan = diagnose::Scan::new(Context::new(&CATALOGUE.reasons, &SETTINGS));
    let mut classifier =
        Classifier::new(CATALOGUE.clone(), |signal, _: &Line<'_>| scan.observe(&signal, None));
    let origin = Origin { name: "input".into(), trust: Trust::Node, pod: None };
    for text in bytes.split(|byte| *byte == b'\n') {
        classifier.line(Line { origin: &origin, text, time: None, host: None, program: None, number: 0 });
    }
    assert_text(&scan.report().problems);
}

fn assert_text(problems: &[Problem]) {
    for problem in problems {
        let shown = nodehound::sink::text::Style::PLAIN.problem(problem);
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
    }
}

fn setup() -> Setup {
    Setup { settings: Arc::new(SETTINGS.clone()), catalogue: CATALOGUE.clone() }
}

fn saved_as(name: &str, bytes: &[u8]) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(name), bytes).unwrap();
    dir
}

/// Takes an archive, an export or a dump of objects as far as the HTML page.
pub fn bundle(bytes: &[u8]) {
    let dir = saved_as("input", bytes);
    let Ok(scanned) = nodehound::scan::diagnose(&[dir.path().join("input")], &setup(), 1) else { return };
    assert_text(&scanned.report.problems);
    assert!(!nodehound::sink::html::page(&scanned.report, "").contains("<script"));
}

/// The files that the probes and `preflight` parse.
pub const NODE_FILES: [&str; 12] = [
    "/usr/lib/systemd/system/kubelet.service",
    "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf",
    "/var/lib/kubelet/kubeadm-flags.env",
    "/var/lib/kubelet/config.yaml",
    "/etc/containerd/config.toml",
    "/etc/kubernetes/kubelet.conf",
    "/etc/fstab",
    "/etc/sysctl.d/90-site.conf",
    "/etc/NetworkManager/NetworkManager.conf",
    "/proc/1/mountinfo",
    "/proc/1/net/stat/nf_conntrack",
    sample::LINKS,
];

/// The input is those files in turn, each ended by a NUL. The node is a copy, so nothing is run or connected to.
pub fn node_files(bytes: &[u8]) {
    let node = SampleNode::new().unwrap();
    NODE_FILES
        .iter()
        .zip(bytes.split(|byte| *byte == 0))
        .for_each(|(path, text)| node.write(path, text).unwrap());
    let root = Root::at(&node.path("/"), false).unwrap();
    let (engine, at) = once::look(&root, &setup(), &Checkpoint::default());
    assert_text(&engine.diagnosis(at).problems());
    preflight::judge(&preflight::Question::new(&Snapshot::take(&root, &SETTINGS, None), &SETTINGS, None));
}

/// Returns the number of records that were read.
pub fn history(bytes: &[u8]) -> usize {
    let dir = saved_as("history.jsonl", bytes);
    History::read(&StateDir::new(dir.path()), &Machine::default()).map_or(0, |history| history.records.len())
}

/// Loads a monitor's file. Its first two lines are also tried as a pattern and as a time layout, on the third.
pub fn monitor(bytes: &[u8]) {
    let (dir, mut settings) = (saved_as("monitor.json", bytes), SETTINGS.clone());
    settings.npd.files = vec![dir.path().join("monitor.json")];
    _ = npd::Monitors::load(&settings);
    let text = String::from_utf8_lossy(bytes);
    let [pattern, layout, line, ..] = text.lines().collect::<Vec<_>>()[..] else { return };
    _ = npd::logs::Pattern::to_the_end(pattern).map(|pattern| (pattern.find(line), pattern.literals()));
    npd::go::Layout::new(layout).parse(line, &jiff::tz::TimeZone::UTC, jiff::Timestamp::UNIX_EPOCH);
    _ = npd::go::duration(layout);
}

pub fn firewall(bytes: &[u8]) {
    nodehound::probe::network::exercise_firewall(bytes);
}

pub fn conflist(bytes: &[u8]) {
    nodehound::probe::cni::parse_config(bytes);
    let Some(edited) = edit::insert_cni_version(bytes, "0.3.1") else { return };
    edit::diff("file", bytes, &edited);
    assert_eq!(edit::insert_cni_version(&edited, "0.3.1"), None, "the edit must take");
    if let Ok(mut expected) = serde_json::from_slice::<serde_json::Value>(bytes) {
        expected["cniVersion"] = "0.3.1".into();
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&edited).unwrap(), expected);
    }
}

/// Whatever loads must also bear the daemon's first round.
pub fn state(bytes: &[u8]) {
    let Ok(mut saved) = Checkpoint::parse(bytes) else { return };
    let now = jiff::Timestamp::constant(1_800_000_000, 0);
    let context = Context::new(&CATALOGUE.reasons, &SETTINGS);
    saved.timeline.resume(now, Some(now));
    saved.timeline.next_look("cni");
    saved.timeline.retire(now, &context);
    diagnose::conditions(&saved.timeline, &CATALOGUE.condition_types(), &context, now);
    for (kind, problem) in saved.announced.update(&diagnose::diagnose(&saved.timeline, &context, now), now) {
        saved.outbox.push(nodehound::model::Change::new(kind, problem, "node", now));
    }
    saved.outbox.advance("output", saved.outbox.newest());
    saved.outbox.trim();
    assert_eq!(Checkpoint::parse(&serde_json::to_vec(&saved).unwrap()).unwrap().timeline, saved.timeline);
}
