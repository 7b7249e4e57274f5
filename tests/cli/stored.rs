//! What a release has stored opens whole. The files in fixtures/state never change.

use std::fs;
use std::path::Path;

use nodehound::demo::{SampleNode, sample};
use nodehound::model::ChangeKind::Resolved;
use nodehound::store::Checkpoint;
use serde_json::{Value, json};

use crate::harness::{Daemon, PROJECT, on};

/// Whether `new` has all that `old` has. A later release may store more.
pub fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn a_version_1_checkpoint_loses_nothing() {
    let stored = fs::read(format!("{PROJECT}/fixtures/state/v1/checkpoint.json")).unwrap();
    let loaded = Checkpoint::parse(&stored).unwrap();
    assert!(loaded.outbox.waiting_for("kubernetes").count() > 2 && loaded.positions.len() == 2);
    let (mut old, new): (Value, _) =
        (serde_json::from_slice(&stored).unwrap(), serde_json::to_value(&loaded).unwrap());
    let mut take = |key: &str| old.as_object_mut().unwrap().remove(key).unwrap();
    let (tracker, outbox, identity, _) = (take("tracker"), take("outbox"), take("identity"), take("version"));

    assert_eq!((&new["memories"]["identity"], &new["timeline"]["cleared"]), (&identity, &tracker["cleared"]));
    let cursors = json!({"output": outbox["shown"], "kubernetes": outbox["delivered"]});
    assert!(keeps(
        &new["outbox"],
        &json!({"changes": outbox["changes"], "newest": outbox["newest"], "cursors": cursors})
    ));
    let findings = tracker["findings"].as_array().unwrap();
    assert_eq!(findings.len(), loaded.timeline.episodes().len());
    for (finding, episode) in findings.iter().zip(loaded.timeline.episodes()) {
        let wording = &episode.answer.as_ref().unwrap_or(&episode.detail).wording;
        let migrated = json!({
            "reason": episode.reason, "subject": episode.subject, "basis": episode.basis,
            "open": episode.has_served_hold(), "hold": episode.hold, "alone": episode.alone,
            "severity": episode.detail.severity, "count": episode.count, "first_seen": episode.first,
            "last_seen": episode.last, "fields": episode.detail.fields, "evidence": episode.detail.evidence,
            "pods": episode.pods, "summary": wording.summary, "advice": wording.advice, "blinds": episode.detail.blinds,
        });
        assert!(keeps(&migrated, finding), "{migrated:#}\n{finding:#}");
    }
    assert!(keeps(&new, &old));
}

fn node_with_state(version: &str) -> SampleNode {
    let node = SampleNode::new().unwrap();
    let state = node.dir().join("state");
    fs::create_dir(&state).unwrap();
    for file in
        fs::read_dir(Path::new(PROJECT).join("fixtures/state").join(version)).unwrap().map(Result::unwrap)
    {
        fs::copy(file.path(), state.join(file.file_name())).unwrap();
    }
    node
}

#[test]
fn a_version_2_checkpoint_and_its_history_lose_nothing() {
    let stored = fs::read(format!("{PROJECT}/fixtures/state/v2/checkpoint.json")).unwrap();
    let loaded = serde_json::to_value(Checkpoint::parse(&stored).unwrap()).unwrap();
    assert!(keeps(&loaded, &serde_json::from_slice(&stored).unwrap()));

    let node = node_with_state("v2");
    let run = on(&node, "history -o json");
    let history = run.report();
    assert_eq!(
        (history.problems[0].reason.as_str(), run.reasons()),
        ("CniVersionMissing", vec!["HostnameDrift".into()])
    );
    assert_eq!((history.changes.len(), history.repairs.len(), history.checked.len()), (2, 1, 0));
    assert_eq!(on(&node, "undo 1").code, Some(0));
}

#[test]
fn a_version_1_state_directory_serves_the_daemon_and_undo() {
    let node = node_with_state("v1");
    let mut daemon = Daemon::start(&node, "");
    daemon.expect(Resolved, "HostnameDrift");
    assert_eq!(daemon.stderr(), "");
    assert!(daemon.seen.iter().all(|change| change.change == Resolved), "{:#?}", daemon.seen);

    assert_eq!(on(&node, "undo 1").code, Some(0));
    assert_eq!(fs::read_to_string(node.path(sample::CONFLIST)).unwrap(), sample::VERSIONLESS_CONFLIST);
}
