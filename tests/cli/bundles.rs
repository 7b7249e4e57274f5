//! `scan` on whole bundles: their nodes, their objects, their nodes' files, and what cannot be read.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use nodehound::config::Sources;
use nodehound::engine::Setup;
use nodehound::model::{Problem, Report, Severity, State};
use nodehound::scan::{self, Scanned};
use serde_json::{Value, json};

use crate::harness::{PROJECT, Run, command, nodehound, scan};

/// Scans in this process, so that the rules are compiled once for hundreds of inputs.
pub fn scanned(path: &Path, threads: usize) -> Scanned {
    static SETUP: LazyLock<Setup> = LazyLock::new(|| Setup::load(&Sources::default()).unwrap());
    scan::diagnose(&[path.into()], &SETUP, threads).unwrap()
}

fn open(report: &Report) -> impl Iterator<Item = &Problem> {
    report
        .problems
        .iter()
        .filter(|problem| problem.state == State::Open && problem.severity != Severity::Info)
}

fn sorted(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

pub fn open_reasons(report: &Report) -> Vec<String> {
    sorted(open(report).map(|problem| problem.reason.clone()))
}

pub fn pack(dir: &str, archive: &Path) {
    assert!(Command::new("tar").args(["-C", dir, "-czf"]).arg(archive).arg(".").status().unwrap().success());
}

#[test]
fn each_kind_of_bundle_gives_what_its_case_expects() {
    let mut wrong = Vec::new();
    for case in fs::read_dir(format!("{PROJECT}/fixtures/bundles"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|case| case.is_dir())
    {
        let expected: Value = serde_json::from_slice(&fs::read(case.join("expect.json")).unwrap()).unwrap();
        let input = case.join("input").join(expected["path"].as_str().unwrap_or(""));
        let run = Run::of(
            command(expected["command"].as_str().unwrap_or("scan").split(' '))
                .arg(input)
                .args(["-o", "json"]),
        );
        let report = run.report();
        let shown =
            |key: &str, is_shown: &dyn Fn(&str) -> bool| expected[key].as_str().filter(|text| is_shown(text));
        let found = json!({
            "open": open_reasons(&report),
            "nodes": sorted(open(&report).filter_map(|problem| problem.node.clone())),
            "count": open(&report).map(|problem| problem.count).sum::<u64>(),
            "resolved": report.problems.iter().filter(|problem| problem.state == State::Resolved).count(),
            "summary_has": shown("summary_has", &|text| open(&report).any(|problem| problem.summary.contains(text))),
            "never_shows": shown("never_shows", &|text| !run.stdout.contains(text)),
        });
        let misses = found
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, value)| expected.get(key).is_some_and(|wanted| wanted != *value));
        wrong.extend(
            misses.map(|(key, value)| format!("{}: {key} is {value}, not {}", case.display(), expected[key])),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn any_number_of_threads_gives_the_same_report() {
    let (dir, bundles) = (tempfile::tempdir().unwrap(), format!("{PROJECT}/fixtures/bundles"));
    pack(&bundles, &dir.path().join("all.tgz"));
    for input in [Path::new(&bundles), &dir.path().join("all.tgz")] {
        let [one, many] = [1, 5].map(|threads| scanned(input, threads));
        assert!(one.report.problems.len() > 10);
        assert_eq!((one.report, one.lines, one.warnings), (many.report, many.lines, many.warnings));
    }
}

#[test]
fn scan_and_check_agree_on_a_copy_of_a_node_packed_or_not() {
    let dir = tempfile::tempdir().unwrap();
    let (root, archive) = (format!("{PROJECT}/fixtures/nodes/rke2-drifted"), dir.path().join("sos.tgz"));
    pack(&root, &archive);
    let summaries = |arguments: &[&str]| {
        let run = nodehound([arguments, &["-o", "json"]].concat());
        sorted(run.open().into_iter().map(|problem| problem.summary))
    };
    let expected = summaries(&["check", "--root", &root]);
    assert_ne!(expected, [""; 0]);
    for arguments in [
        &["scan", &root][..],
        &["scan", archive.to_str().unwrap()],
        &["check", "--root", archive.to_str().unwrap()],
    ] {
        assert_eq!(summaries(arguments), expected, "{arguments:?}");
    }
}

#[test]
fn a_file_that_cannot_be_read_shows_in_the_verdict_and_the_status() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("kubelet.log"), "all is well\n").unwrap();
    fs::write(dir.path().join("node.zip"), b"PK\x03\x04 and no more").unwrap();
    let run = Run::of(command(["scan", "-o", "json"]).arg(dir.path()));
    assert_eq!((run.code, run.reasons()), (Some(1), vec!["SourceUnreadable".into()]));
    assert!(run.open()[0].summary.contains("node.zip"));
}

const NOT_READY: &str =
    "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady";

fn node(name: &str, status: &str, message: &str) -> Value {
    let (heartbeat, since) = ("2025-03-11T08:00:00Z", "2025-03-11T06:00:00Z");
    let ready = json!({"type": "Ready", "status": status, "message": message, "lastHeartbeatTime": heartbeat, "lastTransitionTime": since});
    json!({"kind": "Node", "metadata": {"name": name}, "status": {"conditions": [ready]}})
}

fn list(items: impl IntoIterator<Item = Value>) -> String {
    format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)}))
}

#[test]
fn many_nodes_with_one_cause_are_one_entry_with_the_advice_once() {
    let nodes = list(
        (0..130)
            .map(|number| node(&format!("w{number}"), "False", NOT_READY))
            .chain([node("ash", "Unknown", "")]),
    );
    let open = scan(&nodes).open();
    let entries: Vec<_> = open.iter().map(|problem| (&*problem.reason, problem.nodes.len())).collect();
    assert_eq!(entries, [("NetworkPluginNotReady", 130), ("NodeUnreachable", 0)]);
    let text = Run::with_input(&mut command(["scan"]), nodes.as_bytes()).stdout;
    assert_eq!(text.matches("CRITICAL NetworkPluginNotReady").count(), 1, "{text}");
    assert!(
        text.contains("on 130 nodes: w0, w1,") && text.contains("The input ends at 2025-03-11 08:00:00Z"),
        "{text}"
    );
}

#[test]
fn a_node_is_read_alike_from_json_yaml_and_its_description() {
    let yaml = format!(
        "apiVersion: v1\nitems:\n- kind: Node\n  metadata:\n    name: ash\n  status:\n    conditions:\n    \
         - lastHeartbeatTime: \"2025-03-11T08:00:00Z\"\n      lastTransitionTime: \"2025-03-11T06:00:00Z\"\n      \
         message: '{NOT_READY}'\n      status: \"False\"\n      type: Ready\nkind: List\n"
    );
    let described = format!(
        "Name:   ash\nRoles:  <none>\nConditions:\n  Ready  False  Tue, 11 Mar 2025 09:00:00 +0100  \
         Tue, 11 Mar 2025 07:00:00 +0100  KubeletNotReady  {NOT_READY}\n"
    );
    for text in [list([node("ash", "False", NOT_READY)]), yaml, described] {
        let [problem] = &scan(&text).open()[..] else { panic!("not one problem in {text}") };
        let times =
            [problem.first_seen, problem.last_seen].map(|time| time.unwrap().strftime("%R").to_string());
        assert_eq!(
            (&*problem.reason, problem.node.as_deref(), times),
            ("NetworkPluginNotReady", Some("ash"), ["06:00".into(), "08:00".into()])
        );
    }
    let unknown_words = scan(list([node("ash", "False", "node is shutting down")])).open();
    assert!(unknown_words[0].summary.ends_with("node is shutting down"), "{unknown_words:#?}");
}

#[test]
fn a_pods_status_shows_a_crash_loop_on_its_node() {
    let pod = |namespace: &str, container: &str| {
        let message = format!(
            "back-off 5m0s restarting failed container={container} pod={container}-oak_{namespace}(1f)"
        );
        let status = json!({"name": container, "restartCount": 9, "state": {"waiting": {"reason": "CrashLoopBackOff", "message": message}}});
        let conditions =
            [json!({"type": "Ready", "status": "False", "lastTransitionTime": "2025-03-11T07:00:00Z"})];
        json!({
            "metadata": {"name": format!("{container}-oak"), "namespace": namespace},
            "spec": {"nodeName": "oak"},
            "status": {"phase": "Running", "conditions": conditions, "containerStatuses": [status]},
        })
    };
    let open = scan(list([
        node("ash", "True", ""),
        node("oak", "True", ""),
        pod("kube-system", "kube-scheduler"),
        pod("shop", "web"),
    ]))
    .open();
    let found: Vec<_> = open.iter().map(|problem| (&*problem.reason, problem.node.as_deref())).collect();
    assert_eq!(found, [("ControlPlanePodCrashLoop", Some("oak"))]);
}

#[test]
fn an_event_is_of_its_own_time_and_host() {
    let event = |host: &str, last: &str| {
        json!({
            "involvedObject": {"kind": "Pod", "namespace": "shop", "name": format!("web-{host}")},
            "type": "Warning",
            "reason": "FailedCreatePodSandBox",
            "message": "Failed to create pod sandbox: plugin type=\"bridge\" failed (add): failed to find plugin \"bridge\" in path [/opt/cni/bin]",
            "source": {"component": "kubelet", "host": host},
            "firstTimestamp": "2025-03-11T06:00:00Z",
            "lastTimestamp": last,
            "count": 500,
        })
    };
    let nodes = [node("ash", "True", ""), node("oak", "True", "")];
    let open = scan(list(
        nodes.into_iter().chain([event("ash", "2025-03-11T07:00:00Z"), event("oak", "2025-03-11T07:59:50Z")]),
    ))
    .open();
    let found: Vec<_> =
        open.iter().map(|problem| (&*problem.reason, problem.node.as_deref(), problem.count)).collect();
    assert_eq!(found, [("CniPluginMissing", Some("oak"), 500)]);
}

#[test]
fn a_failure_to_assign_a_range_is_over_once_the_node_has_one() {
    let event = json!({
        "involvedObject": {"kind": "Node", "name": "ash"},
        "message": "Node ash status is now: CIDRNotAvailable",
        "lastTimestamp": "2025-03-11T07:59:00Z",
    });
    let mut ash = node("ash", "True", "");
    assert_eq!(scan(list([ash.clone(), event.clone()])).reasons(), ["PodCidrNotAssigned"]);
    ash["spec"] = json!({"podCIDR": "10.244.1.0/24"});
    assert_eq!(scan(list([ash, event])).reasons(), [""; 0]);
}

/// The open reasons of a directory with these files.
fn reasons_in(files: &[(&str, &str)]) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    for (path, text) in files {
        fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
        fs::write(dir.path().join(path), text).unwrap();
    }
    open_reasons(&scanned(dir.path(), 1).report)
}

#[test]
fn what_has_no_time_is_judged_beside_the_logs_that_have() {
    let journal = ("var/log/syslog", "2025-03-11T08:00:00+0000 ash kubelet[7]: all quiet\n");
    let collectors = (
        "sos_commands/kubernetes/get_projects",
        "error: the server doesn't have a resource type \"projects\"\n",
    );
    assert_eq!(reasons_in(&[collectors]), ["ApiResourceNotServed"]);
    assert_eq!(reasons_in(&[collectors, journal]), [""; 0]);

    let full: String = (100..400)
        .step_by(10)
        .map(|second| format!("[{second}.000000] nf_conntrack: table full, dropping packet\n"))
        .collect();
    assert_eq!(reasons_in(&[("sos_commands/kernel/dmesg", &full), journal]), ["ConntrackTableFull"]);
    let long_ago = full + "[90000.000000] eth0: renamed from tmp1\n";
    assert_eq!(reasons_in(&[("sos_commands/kernel/dmesg", &long_ago), journal]), [""; 0]);
}

#[test]
fn a_kubelet_that_fails_to_start_is_why_its_node_is_unreachable() {
    let swap = |minute: i32| {
        format!(
            "2025-03-11T{:02}:{:02}:00+0000 ash kubelet[7]: failed to run Kubelet: running with swap on is not supported\n",
            minute / 60,
            minute % 60
        )
    };
    let (nodes, log) = (list([node("ash", "Unknown", "")]), (359..=480).map(swap).collect::<String>());
    assert_eq!(reasons_in(&[("nodes.json", &nodes), ("kubelet.log", &log)]), ["SwapEnabled"]);
}

#[test]
fn a_cni_config_that_a_collector_has_moved_is_judged() {
    let config = ("cni/10-aws.conflist", "{\"cniVersion\": \"0.4.0\", \"name\": \"aws-cni\", \"plugins\": [");
    let kubelet = ("kubelet/kubelet.log", "2025-03-11T08:00:00+0000 ash kubelet[7]: all quiet\n");
    assert_eq!(reasons_in(&[config, kubelet]), ["CniConfigInvalid"]);
}
