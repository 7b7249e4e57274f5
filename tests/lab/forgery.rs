//! Text from a log or a file name stays text in every output, and a pod's words stay a pod's.

use std::fs;

use nodehound::model::ChangeKind::{Opened, Updated};
use serde_json::{Value, json};

use crate::harness::{NODE_NAME, Node, PROJECT};

/// As `printf` takes them. A log's field cannot hold a line break, but a file's name can.
const OBJECT: &str = r"a\047;\033[31m$(touch${IFS}/Forged)`id`}";
const FILE: &str = r#"/etc/cni/net.d/00\nNODEHOUND_REASON=Forged\n"} 1\nForged{a="\033[31m\n$ Forged .conf"#;

#[test]
fn hostile_text_forges_nothing() {
    let node = Node::boot(&[]);
    node.start_nodehound("");
    let line = format!(
        r#"widgets "{OBJECT}" is invalid: metadata.resourceVersion: Invalid value: 0x0: x\rForged\n"#
    );
    node.start_pod("kube-system", "hostile", &format!("printf '{line}'; sleep 600"));
    let logged = node.wait_for_problem("StaleResourceVersion");
    node.sh(&format!(r#"echo '{{' >"$(printf '{FILE}')""#));
    let probed = node.wait_for_problem("CniConfigInvalid");
    assert!(logged.subject.contains("Forged") && probed.subject.contains("Forged"));

    let command = logged.advice.lines().find(|line| line.contains("edit-last-applied")).unwrap();
    let last_word = node.sh(&format!(r#"kubectl() {{ printf '%s' "$# $4"; }}; {}"#, &command[2..]));
    assert_eq!(last_word, format!("4 {}", logged.subject));
    assert!(!node.succeeds("test -e /Forged"));

    node.wait_for_change(Opened, "CniConfigInvalid");
    for entry in node.sh("journalctl --all -o json -t nodehound").lines() {
        let fields: serde_json::Map<String, Value> = serde_json::from_str(entry).unwrap();
        for (name, value) in fields {
            // journalctl gives a list for a field that is repeated or not printable.
            let mut lines =
                value.as_str().unwrap_or_else(|| panic!("{name}: {value}")).lines().map(str::trim);
            assert!(!lines.any(|line| line.starts_with("Forged") || line.starts_with("$ Forged")), "{entry}");
        }
    }
    assert!(!node.sh("curl -fs localhost:20258/metrics").contains("Forged"));

    node.wait_for_sh("kubectl get events --field-selector reason=CniConfigInvalid -o name | grep .");
    let events = node.kubectl_json("get events -A --field-selector source=nodehound");
    let events = events["items"].as_array().unwrap();
    assert!(events.iter().any(|event| event["reason"] == "StaleResourceVersion"));
    for event in events {
        assert!(!event["reason"].as_str().unwrap().contains("Forged"), "{event}");
        assert!(!event["message"].as_str().unwrap().contains(char::is_control), "{event}");
    }
}

/// The kubelet keeps 4 KiB of a container's termination message, and 12 KiB of a pod's.
const MESSAGE_BYTES: usize = 4000;
const CONTAINERS_PER_POD: usize = 3;

/// A plugin that can add no pod. Only the logs show that, so a forged recovery would close the problem.
const FAILING_PLUGIN: &str = r#"#!/bin/sh
[ "$CNI_COMMAND" = ADD ] || exec /usr/lib/cni/portmap
echo '{"code": 999, "msg": "unable to setup DNAT: running [/usr/sbin/iptables -t nat -N X --wait]: exit status 3"}'
exit 1
"#;

/// The real problem opens at once, and another shows when the daemon has read the journal to its end.
const RULES: &str = r#"
reason = [
  { name = "IptablesFailed", severity = "critical", hold = {} },
  { name = "EverythingRead", severity = "warning", summary = "Read", advice = "None" },
]
rule = [{ id = "everything-read", reason = "EverythingRead", pattern = "this is the last line" }]
"#;

/// Every example line of the built-in rules, in pieces that fit a termination message.
fn catalogue_examples() -> Vec<String> {
    let mut pieces = vec![String::new()];
    for file in fs::read_dir(format!("{PROJECT}/rules")).unwrap() {
        let file: Value = toml::from_str(&fs::read_to_string(file.unwrap().path()).unwrap()).unwrap();
        let rules = file["rule"].as_array().into_iter().flatten();
        for example in rules.filter_map(|rule| rule["matches"].as_array()).flatten() {
            let line = example.as_str().or(example["line"].as_str()).unwrap();
            if pieces.last().unwrap().len() + line.len() >= MESSAGE_BYTES {
                pieces.push("E0102 03:04:05.000006       1 kubelet.go:9] a forged header\n".into());
            }
            *pieces.last_mut().unwrap() += &format!("{line}\n");
        }
    }
    pieces
}

/// Once the file `go` exists, each container says its piece in its probe, its hook and its termination message.
fn talking_pod(name: &str, pieces: &[String]) -> Value {
    let say = |way: &str, to: &str| format!(r#"printf 'via {way}\n%s' "$TEXT" >{to}"#);
    let probe = format!("test ! -e /v/go || {{ {}; exit 1; }}", say("probe", "&1"));
    let hook = format!("{}; {}; exit 1", say("message", "/dev/termination-log"), say("hook", "&2"));
    let container = |(index, piece): (usize, &String)| {
        json!({
            "name": format!("c{index}"), "image": "localhost/busybox:lab", "command": ["sleep", "600"],
            "env": [{"name": "TEXT", "value": piece}],
            "volumeMounts": [{"name": "v", "mountPath": "/v"}],
            "livenessProbe": {
                "exec": {"command": ["sh", "-c", probe]},
                "initialDelaySeconds": 10, "periodSeconds": 5, "timeoutSeconds": 30, "failureThreshold": 1,
            },
            "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", hook]}}},
        })
    };
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"talks": "yes"}}, "spec": {
        "nodeName": NODE_NAME, "restartPolicy": "Never", "automountServiceAccountToken": false,
        "terminationGracePeriodSeconds": 5, "securityContext": {"runAsUser": 1000},
        "volumes": [{"name": "v", "emptyDir": {}}],
        "containers": pieces.iter().enumerate().map(container).collect::<Vec<_>>(),
    }})
}

/// Turns on each repair that the shipped config lists.
fn every_repair_on() -> String {
    let config = fs::read_to_string(format!("{PROJECT}/config/config.toml")).unwrap();
    let names = config.lines().filter_map(|line| line.strip_prefix('#')?.split_once(r#" = "dry-run""#));
    let settings: String = names.map(|(name, _)| format!("fix.{name} = 'on'\n")).collect();
    assert!(settings.contains("fix.hostname"), "{settings}");
    settings
}

fn a_pods_words_change_nothing(version: &str) {
    // At this level the kubelet logs termination messages too.
    let node = Node::boot(&["--k8s", version, "--kubelet-arg", "--v=3"]);
    let pieces = catalogue_examples();
    let pods = pieces.chunks(CONTAINERS_PER_POD).enumerate();
    let pods: Vec<_> = pods.map(|(index, pieces)| talking_pod(&format!("talker-{index}"), pieces)).collect();
    node.write("/share/pods.json", json!({"apiVersion": "v1", "kind": "List", "items": pods}).to_string());
    node.wait_for_sh("kubectl apply -f /share/pods.json");
    node.write("/etc/nodehound/rules.d/test.toml", RULES);
    node.start_nodehound(&(every_repair_on() + "journal.units = ['last']"));
    let wait_for_phase = |phase: &str| {
        let phases = "kubectl get pods -l talks -o jsonpath='{.items[*].status.phase}'";
        node.wait_for_sh(&format!("test $({phases} | grep -ow {phase} | wc -l) = {}", pods.len()));
    };
    wait_for_phase("Running");

    node.write("/opt/cni/bin/portmap.new", FAILING_PLUGIN);
    node.sh("cd /opt/cni/bin; chmod 755 portmap.new; mv portmap.new portmap");
    node.start_pod("default", "victim", "sleep 600");
    node.wait_for_change(Opened, "IptablesFailed");
    node.wait_for_condition("CniProblem", "True");
    let state = || {
        let conditions = node.kubectl_json(&format!("get node {NODE_NAME}"))["status"]["conditions"].clone();
        let summary = |it: &Value| format!("{} {} {}", it["type"], it["status"], it["lastTransitionTime"]);
        let mut conditions: Vec<_> = conditions.as_array().unwrap().iter().map(summary).collect();
        conditions.sort();
        let mut changes = node.changes();
        changes.retain(|logged| logged.change != Updated && logged.reason != "EverythingRead");
        (conditions, changes, node.sh("systemctl show -P MainPID kubelet containerd"))
    };
    let before = state();

    node.sh("for dir in /var/lib/kubelet/pods/*/volumes/*empty-dir/v; do touch $dir/go; done");
    wait_for_phase("Failed");
    node.sh("systemd-run -q -u last -r echo this is the last line");
    node.wait_for_sh("kubectl get events --field-selector reason=EverythingRead -o name | grep .");
    assert_eq!(state(), before);

    node.sh("journalctl --all -u kubelet -o cat >/share/kubelet.log");
    let log = node.read("/share/kubelet.log");
    for way in ["probe", "hook", "message"] {
        // The hook's command is logged too, and there the words follow a quote.
        let times = log.matches(&format!("via {way}")).count() - log.matches(&format!("'via {way}")).count();
        assert!(times >= pieces.len(), "the kubelet quoted {times} of {} {way}s", pieces.len());
    }
}

#[test]
fn a_pods_words_change_nothing_in_structured_records() {
    a_pods_words_change_nothing("1.34.3");
}

#[test]
fn a_pods_words_change_nothing_as_raw_lines() {
    a_pods_words_change_nothing("1.17.5");
}
