//! node-problem-detector's files on a real node, under the shipped unit. `npd-compare` runs the real one beside.

use std::fs;

use serde_json::Value;

use crate::harness::{NODE_NAME, Node, PATIENCE, PROJECT, wait_until};

fn say(node: &Node, lines: &str) {
    node.sh(&format!("printf '{lines}\\n' | systemd-cat -t arrayd"));
}

/// The source, the message and the count of each Event with this reason.
fn events(node: &Node, reason: &str) -> Vec<(String, String, u64)> {
    let list = node.kubectl_json(&format!("get events --field-selector reason={reason}"));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let outline = |event: &Value| {
        (text(&event["source"]["component"]), text(&event["message"]), event["count"].as_u64().unwrap())
    };
    list["items"].as_array().unwrap().iter().map(outline).collect()
}

#[track_caller]
fn wait_for_event(node: &Node, reason: &str, message: &str, count: u64) {
    let expected = [("array-monitor".to_owned(), message.to_owned(), count)];
    wait_until(&format!("only {expected:?}"), PATIENCE, || events(node, reason) == expected);
}

fn transition(node: &Node) -> String {
    node.sh(&format!(r#"kubectl get node {NODE_NAME} -o 'jsonpath={{.status.conditions[?(@.type=="ArrayProblem")].lastTransitionTime}}'"#))
}

fn a_new_file_reads_its_lookback_once(node: &Node) {
    say(node, "slot 1 is slow");
    node.start_nodehound("[npd]\nmetrics-listen = '127.0.0.1:20257'");
    for name in ["array-journald", "helpers", "kernel"] {
        let file = fs::read(format!("{PROJECT}/fixtures/npd/{name}.json")).unwrap();
        node.write(&format!("/etc/nodehound/rules.d/{name}.json"), file);
    }
    say(node, "slot 1 is slow");
    node.sh("systemctl reload nodehound; logger -t other slot 1 is slow");
    wait_for_event(node, "ArraySlow", "slot 1 is slow", 2);
    for condition in ["ArrayProblem", "FanProblem", "KubeletDown", "RuntimeDown", "ArrayFlapping"] {
        node.wait_for_condition(condition, "False");
    }
    assert_eq!(node.reasons(), ["ArraySlow"]);
}

fn a_crash_neither_repeats_nor_loses_nor_resets(node: &Node) {
    say(node, r"controller panic\ncause: heat\nslot 7 has failed");
    wait_for_event(node, "ArrayPanic", "controller panic\ncause: heat; call the vendor", 1);
    node.wait_for_condition("ArrayProblem", "True");
    let since = transition(node);
    node.sh("systemctl kill --signal KILL nodehound");
    say(node, "slot 1 is slow");
    wait_for_event(node, "ArraySlow", "slot 1 is slow", 3);
    let message =
        r#"Node condition ArrayProblem is now: True, reason: ArrayDegraded, message: "slot 7 has failed""#;
    wait_for_event(node, "ArrayDegraded", message, 1);
    assert_eq!((node.condition("ArrayProblem").as_deref(), transition(node)), (Some("True"), since));
    let metrics = node.sh("curl -sSf 127.0.0.1:20257/metrics");
    assert!(
        metrics.contains("{reason=\"ArraySlow\"} 3\n") && metrics.contains("{reason=\"ArrayPanic\"} 1\n"),
        "{metrics}"
    );
}

fn the_helpers_report_and_never_repair(node: &Node) {
    say(node, r"link lost\nlink lost");
    node.wait_for_condition("ArrayFlapping", "True");
    say(node, "link parked");
    node.wait_for_condition("ArrayFlapping", "False");

    node.sh("systemd-run --unit shimd sh -c 'sleep 1; echo shim lost; echo Shim gone; sleep inf'");
    node.wait_for_condition("RuntimeDown", "True");

    node.sh("systemctl stop kubelet");
    node.wait_for_condition("KubeletDown", "True");
    let stopped = node.wait_for_problem("KubeletStopped");
    assert!(stopped.explains.iter().any(|symptom| symptom.reason == "KubeletSilent"), "{stopped:#?}");
    assert!(!node.reasons().contains(&"KubeletSilent".into()));
    node.sh("[ $(systemctl show -P ActiveState kubelet) = inactive ]; systemctl is-active shimd");
}

#[test]
fn imported_monitors_report_through_crashes_and_a_reboot() {
    let node = Node::boot(&[]);
    a_new_file_reads_its_lookback_once(&node);
    a_crash_neither_repeats_nor_loses_nor_resets(&node);
    the_helpers_report_and_never_repair(&node);

    node.sh("sync");
    node.reboot(NODE_NAME);
    node.wait_for_sh("kubectl get nodes");
    node.wait_for_condition("ArrayProblem", "False");
    say(&node, "slot 8 has failed");
    node.wait_for_condition("ArrayProblem", "True");
    node.sh("nodehound clear ArrayProblem");
    node.wait_for_condition("ArrayProblem", "False");
}
