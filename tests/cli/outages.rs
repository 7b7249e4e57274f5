//! Each outage in fixtures/outages gives one problem, whose words name its cause.

use std::fs;
use std::path::Path;

use nodehound::model::Severity;
use serde::Deserialize;

use crate::harness::{PROJECT, Run, command};

#[derive(Deserialize)]
struct Case {
    must_mention: Vec<String>,
}

fn fault_of(folder: &Path) -> Option<String> {
    let case: Case = serde_json::from_slice(&fs::read(folder.join("case.json")).unwrap()).unwrap();
    let mut problems = Run::of(command(["scan", "-o", "json"]).arg(folder.join("input.log"))).open();
    problems.retain(|problem| problem.severity > Severity::Info);
    let words: Vec<_> =
        problems.iter().map(|it| format!("{} {}", it.summary, it.advice).to_lowercase()).collect();
    let is_right = matches!(&words[..], [only] if case.must_mention.iter().any(|word| only.contains(word)));
    (!is_right).then(|| format!("{}: want one of {:?}, got {words:#?}", folder.display(), case.must_mention))
}

#[test]
fn each_gives_one_problem_that_names_its_cause() {
    let entries = fs::read_dir(Path::new(PROJECT).join("fixtures/outages")).unwrap();
    let folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(folders.len() >= 30);
    let faults: Vec<_> = folders.iter().filter_map(|folder| fault_of(folder)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
