use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Daemon, Fleet, Query, Safety, survey};
use crate::classify::Catalogue;
use crate::config::Settings;
use crate::engine::Setup;
use crate::kube::mock::{Reply, Server};
use crate::model::Bulletin;

fn ago(minutes: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_mins(minutes)
}

fn notice(reason: &str, severity: &str, summary: &str, minutes: i64) -> Value {
    json!({"blocks_reboot": severity == "warning", "problem": {
        "reason": reason, "severity": severity, "state": "open", "subject": "", "summary": summary,
        "advice": "Mend it", "fields": {}, "count": 1, "first_seen": ago(minutes), "evidence": [], "explains": [],
    }})
}

/// A Ready node whose nodehound last wrote this many minutes ago.
fn node(name: &str, minutes: i64, notices: &[Value]) -> Value {
    let bulletin = json!({"version": 1, "time": ago(minutes), "next_start": "judged", "notices": notices});
    json!({
        "metadata": {"name": name, "annotations": {Bulletin::ANNOTATION: bulletin.to_string()}},
        "status": {"conditions": [
            {"type": "Ready", "status": "True"},
            {"type": "CniProblem", "status": "False", "lastHeartbeatTime": ago(minutes)},
        ]},
    })
}

fn with(mut node: Value, pointer: &str, value: Value) -> Value {
    *node.pointer_mut(pointer).unwrap() = value;
    node
}

fn unreachable(node: Value) -> Value {
    let ready = json!({"type": "Ready", "status": "Unknown", "lastHeartbeatTime": ago(4), "lastTransitionTime": ago(2)});
    with(node, "/status/conditions/0", ready)
}

fn fleet(nodes: &[Value], is_preflight: bool) -> Fleet {
    let list = json!({"items": nodes});
    let server = Server::start(move |_| Reply::Json(list.clone()));
    let settings = Settings::default();
    let setup =
        Setup { catalogue: Arc::new(Catalogue::load(&settings).unwrap()), settings: Arc::new(settings) };
    let fleet =
        survey(&server.api(), &setup, &Query { nodes: &[], selector: Some("a=b"), is_preflight }).unwrap();
    let requests: Vec<_> = server.take().into_iter().map(|request| request.line).collect();
    assert_eq!(requests, ["GET /api/v1/nodes?labelSelector=a%3Db&limit=250"]);
    fleet
}

fn groups(fleet: &Fleet) -> Vec<String> {
    fleet.groups.iter().map(|group| format!("{}: {}", group.reason, group.nodes.join(" "))).collect()
}

#[test]
fn problems_are_grouped_by_cause_and_onset() {
    let missing =
        |plugin: &str, minutes| [notice("CniPluginMissing", "critical", &format!("No {plugin}"), minutes)];
    let unpinned = |name: &str| {
        node(name, 1, &[notice("HostnameUnpinned", "warning", &format!("{name} may change"), 9)])
    };
    let nodes = [
        node("a", 1, &missing("bridge", 10)),
        node("b", 1, &missing("bridge", 35)),
        node("c", 1, &missing("bridge", 60)),
        node("d", 1, &missing("bridge", 900)),
        node("e", 1, &missing("portmap", 10)),
        unpinned("fox"),
        unpinned("gnu"),
        node("healthy", 1, &[]),
    ];
    let fleet = fleet(&nodes, false);
    assert_eq!(
        groups(&fleet),
        [
            "CniPluginMissing: c b a",
            "CniPluginMissing: d",
            "CniPluginMissing: e",
            "HostnameUnpinned: fox gnu"
        ]
    );
    let of_problems: Vec<_> =
        fleet.report.problems.iter().filter_map(|problem| problem.node.as_deref()).collect();
    assert_eq!(of_problems, ["c", "b", "a", "d", "e", "fox", "gnu"]);
}

#[test]
fn a_silent_kubelet_is_a_symptom_only_of_what_was_published_as_it_fell_silent() {
    let stopped = [notice("KubeletStopped", "critical", "Stopped", 3)];
    let disk = [notice("DiskFull", "critical", "Full", 600)];
    let fleet = fleet(&[unreachable(node("told", 2, &stopped)), unreachable(node("off", 6, &disk))], false);
    assert_eq!(groups(&fleet), ["DiskFull: off", "KubeletStopped: told", "NodeUnreachable: off"]);
    assert_eq!(fleet.report.problems[1].explains[0].reason, "NodeUnreachable");
}

#[test]
fn no_node_that_was_not_judged_passes_for_safe() {
    let annotation = "/metadata/annotations/nodehound.io~1bulletin";
    let old_condition = json!({"type": "CniProblem", "status": "True", "reason": "CniConfigInvalid",
        "message": "Bad\u{1b}[2J", "lastHeartbeatTime": ago(1)});
    let nodes = [
        node("safe", 1, &[]),
        node("unsafe", 1, &[notice("UnitNotStartedAtBoot", "warning", "Disabled\u{1b}[2J", 5)]),
        node("stale", 20, &[]),
        with(node("downgraded", 60, &[]), "/status/conditions/1", old_condition),
        with(node("newer", 1, &[]), annotation, r#"{"version": 2}"#.into()),
        json!({"metadata": {"name": "bare"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
        unreachable(node("off", 5, &[])),
    ];
    let (plain, preflight) = (fleet(&nodes, false), fleet(&nodes, true));
    let states: Vec<_> = preflight.nodes.iter().map(|member| (member.nodehound, member.reboot)).collect();
    let unknown =
        [Daemon::Stale, Daemon::ConditionsOnly, Daemon::ConditionsOnly, Daemon::Absent, Daemon::Reporting];
    assert_eq!(states[..2], [(Daemon::Reporting, Safety::Safe), (Daemon::Reporting, Safety::Unsafe)]);
    assert_eq!(states[2..], unknown.map(|daemon| (daemon, Safety::Unknown)));
    let has_problem =
        |name: &String| preflight.report.problems.iter().any(|it| it.node.as_ref() == Some(name));
    assert!(preflight.nodes.iter().all(|member| has_problem(&member.name) == (member.name != "safe")));

    let mut found = groups(&plain);
    found.sort();
    assert_eq!(
        found,
        [
            "CniConfigInvalid: downgraded",
            "NodeUnreachable: off",
            "SourceUnreadable: newer",
            "SourceUnreadable: stale",
            "UnitNotStartedAtBoot: unsafe"
        ]
    );
    assert!(plain.report.problems.iter().all(|problem| !problem.summary.contains('\u{1b}')));
}

#[test]
fn a_version_1_bulletin_opens_whole() {
    let stored = include_str!("../../fixtures/state/bulletin-v1.json");
    let bulletin = Bulletin::parse(stored).unwrap();
    assert!(bulletin.notices[0].blocks_reboot);
    assert_eq!(serde_json::to_value(bulletin).unwrap(), serde_json::from_str::<Value>(stored).unwrap());
}
