//! The guard, with a repair of several files and subjects.

use std::fs;

use anyhow::Result;

use super::action::ReplaceFile;
use super::*;
use crate::config::Settings;
use crate::host::Root;
use crate::model::{ChangeKind, ProbeReport, Reason, Reasons};
use crate::probe::{Known, Look, Next, Probe};
use crate::text::sha256;

/// Finds each directory under /pairs whose file `a` says "bad".
struct PairProbe;

const PAIRS: ProbeKind = ProbeKind {
    name: "pairs",
    reasons: &["Bad"],
    follows: &[],
    needs_fresh_snapshot: false,
    new: |_| Box::new(PairProbe),
};

impl Probe for PairProbe {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        let root = &look.node.root;
        for name in root.list("/pairs").unwrap() {
            let dir = format!("/pairs/{}", name.display());
            if root.read_text(format!("{dir}/a")).unwrap() == "bad a" || look.known.logged.contains_key("Bad")
            {
                report.faults.push(Fault::new("Bad").field("dir", dir));
            }
        }
        Next::default()
    }
}

struct MendPair;

impl Repair for MendPair {
    fn name(&self) -> &'static str {
        "pair"
    }

    fn probe(&self) -> &'static ProbeKind {
        &PAIRS
    }

    fn subject(&self, fault: &Fault) -> Option<String> {
        fault.fields.get("dir").cloned()
    }

    fn plan(&self, _: &Snapshot, fault: &Fault) -> Result<Plan> {
        let step = |name: &str| {
            let (old, path) = (format!("bad {name}"), format!("{}/{name}", fault.fields["dir"]).into());
            let action = ReplaceFile { path, before: sha256(old.as_bytes()), after: sha256(b"good") };
            Step { action: action.into(), backup: Some(old.into()), content: b"good".into() }
        };
        Ok(Plan { summary: "mend both".into(), diff: String::new(), steps: ["a", "b"].map(step).into() })
    }

    fn culprit(&self, _: &Fault) -> String {
        "the test".into()
    }
}

struct Node {
    root: Root,
    settings: Settings,
    reasons: Reasons,
    _dir: tempfile::TempDir,
}

impl Node {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let settings = Settings { state_dir: dir.path().join("state"), ..Settings::default() };
        let reasons = [("Bad".into(), Reason::unlisted("Bad"))].into();
        Self { root: Root::at(dir.path(), true).unwrap(), settings, reasons, _dir: dir }
    }

    fn write(&self, pair: &str, contents: [&str; 2]) {
        let dir = self.root.join("/pairs").join(pair);
        fs::create_dir_all(&dir).unwrap();
        ["a", "b"]
            .iter()
            .zip(contents)
            .for_each(|(name, content)| fs::write(dir.join(name), content).unwrap());
    }

    fn read(&self, pair: &str) -> [String; 2] {
        ["a", "b"].map(|name| self.root.read_text(format!("/pairs/{pair}/{name}")).unwrap())
    }

    fn guard(&self) -> Guard<'_> {
        let (root, settings, reasons) = (&self.root, &self.settings, &self.reasons);
        let known = Known { logged: [("Bad".into(), Default::default())].into(), ..Known::default() };
        Guard { root, settings, reasons, known, paused: false, ask_api: &|_, _| None }
    }

    fn repair(&self, pair: &str) -> Option<Outcome> {
        let subject = format!("/pairs/{pair}");
        let fault = Fault::new("Bad").field("dir", &subject);
        let context = crate::diagnose::Context::new(&self.reasons, &self.settings);
        let problem = crate::diagnose::problem_of(&fault, &context).unwrap();
        self.guard().handle(&Job { repair: &MendPair, subject, fault, problem }, Actor::Person)
    }
}

const BAD: [&str; 2] = ["bad a", "bad b"];

#[test]
fn each_file_of_a_repair_gets_its_own_bytes_back() {
    let node = Node::new();
    node.write("x", BAD);
    assert_eq!(node.repair("x").unwrap().kind, ChangeKind::Fixed);
    assert_eq!(node.read("x"), ["good"; 2]);
    node.guard().undo(None).unwrap();
    assert_eq!(node.read("x"), BAD);
}

#[test]
fn a_second_action_that_fails_reverts_the_first() {
    let node = Node::new();
    node.write("x", ["bad a", "another writer's"]);
    assert!(node.repair("x").unwrap().fix.message.contains("rolled back"));
    assert_eq!(node.read("x"), ["bad a", "another writer's"]);
}

#[test]
fn attempts_count_for_each_subject() {
    let node = Node::new();
    let results = ["w", "x", "y", "z", "z", "z", "z"].map(|pair| {
        node.write(pair, BAD);
        node.repair(pair).unwrap().kind
    });
    assert_eq!((&results[..6], results[6]), (&[ChangeKind::Fixed; 6][..], ChangeKind::FixFailed));
}

#[test]
fn a_job_from_before_the_last_repair_is_dropped_and_not_refused() {
    let node = Node::new();
    for _ in 0..3 {
        node.write("x", BAD);
        node.repair("x").unwrap();
    }
    assert_eq!(node.repair("x"), None);
}

#[test]
fn a_fault_that_the_probe_finds_only_with_the_logs_help_is_not_repaired() {
    let node = Node::new();
    node.write("x", ["fine", "fine"]);
    assert_eq!(node.repair("x"), None);
}
