//! What each fuzz target does with its input. The test suite includes this file too, and replays
//! the inputs in `found/` through it.

use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};

use nodehound::classify::{Catalogue, Classifier};
use nodehound::config::Settings;
use nodehound::diagnose::{self, Context};
use nodehound::fix::edit;
use nodehound::model::{Line, LineSink, Origin, Trust};
use nodehound::source;
use nodehound::store::Checkpoint;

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
    for problem in scan.report().problems {
        let shown = nodehound::sink::text::Style::PLAIN.problem(&problem);
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
    }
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
