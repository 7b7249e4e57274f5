//! `run` and `check` on a node's pod logs and plain files.

use std::fs;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use nodehound::demo::{SampleNode, sample};
use nodehound::model::ChangeKind;

use crate::harness::{Daemon, PROJECT, Run, on};

/// Leaves an incident's lines as the log of a pod in kube-system.
fn write_pod_log(node: &SampleNode, pod: &str, incident: &str, minutes_ago: i64) {
    let time = Timestamp::now() - SignedDuration::from_mins(minutes_ago);
    let log = fs::read_to_string(format!("{PROJECT}/fixtures/incidents/{incident}.log")).unwrap();
    let lines: String = log.lines().map(|line| format!("{time} stderr F {line}\n")).collect();
    node.write(&format!("/var/log/pods/kube-system_{pod}_uid/main/0.log"), lines).unwrap();
}

#[test]
fn check_reads_the_look_back_of_pods_logs() {
    let node = SampleNode::new().unwrap();
    write_pod_log(&node, "earlier", "rke-crd-annotation", 60);
    write_pod_log(&node, "lately", "lease-api-missing", 1);
    let run = on(&node, "check -o json");
    assert_eq!(run.reasons(), ["LeaseApiMissing"]);
    assert_eq!(run.open()[0].evidence[0].source, "pod kube-system/lately");
}

#[test]
fn a_plugins_late_failure_is_not_reported_beside_a_config_that_does_not_load() {
    let node = SampleNode::new().unwrap();
    node.write(sample::CONFLIST, "{").unwrap();
    node.log("failed (delete): failed to find plugin \"loopback\" in path [/opt/cni/bin]\n").unwrap();
    assert_eq!(on(&node, "check -o json").reasons(), ["CniConfigInvalid"]);
}

#[test]
fn open_files_are_given_up_when_descriptors_run_out() {
    let node = SampleNode::new().unwrap();
    for pod in 0..100 {
        node.write(&format!("/var/log/pods/kube-system_a{pod}_uid/main/0.log"), "fine\n").unwrap();
    }
    write_pod_log(&node, "b", "lease-api-missing", 0);
    let mut daemon = Daemon::start(&node, "");
    daemon.expect(ChangeKind::Opened, "LeaseApiMissing");

    let pid = daemon.process.child.id().to_string();
    assert!(fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() > 100);
    assert_eq!(Run::of(Command::new("prlimit").args(["--nofile=60:", "--pid", &pid])).code, Some(0));
    write_pod_log(&node, "c", "rke-crd-annotation", 0);
    daemon.expect(ChangeKind::Opened, "StaleResourceVersion");
}
