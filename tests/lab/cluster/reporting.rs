//! What the daemon tells the API server, with the kubelet's credentials.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{break_cni, broken_config, events, mend_cni, wait_for_event};
use crate::harness::{NODE_NAME, Node};

const OURS: [&str; 6] = [
    "CniProblem",
    "NodeIdentityProblem",
    "KubeletOrRuntimeProblem",
    "MachineProblem",
    "NodeUnfit",
    "NeedsReboot",
];

pub fn a_pods_problem_goes_on_the_pod_with_discoverys_verdict(node: &Node) {
    node.sh("kubectl apply -f /opt/node-lab/files/crd.yaml");
    node.wait_for_sh("kubectl get widgets");
    let line = "the server could not find the requested resource (put widgets.example.com w)";
    node.start_pod("shop", "widget-operator", &format!("while sleep 1; do echo '{line}'; done"));
    wait_for_event(node, "shop", "CrdStatusSubresourceMissing", "as API discovery confirms");
    assert!(node.sh("kubectl describe pod -n shop widget-operator").contains("CrdStatusSubresourceMissing"));
    node.delete_pod("shop", "widget-operator");
    assert_eq!(OURS.map(|name| node.condition(name).unwrap()), ["False"; OURS.len()]);
}

pub fn a_fault_sets_a_condition_and_an_event_and_its_repair_clears_it(node: &Node) {
    // A busy machine can only add to the time, so one quick attempt proves the point.
    let in_time = (0..5).any(|attempt| {
        let name = format!("quick{attempt}");
        let started = Instant::now();
        break_cni(node, &name);
        node.wait_for_condition("CniProblem", "True");
        wait_for_event(node, "default", "CniConfigInvalid", &name);
        let took = started.elapsed();
        eprintln!("from the fault to its condition and Event: {took:?}");
        assert!(
            node.sh("kubectl describe node").split_once("Events:").unwrap().1.contains(&broken_config(&name))
        );
        assert!(node.condition("Ready").is_some());
        mend_cni(node, &name);
        wait_for_event(node, "default", "ProblemResolved", &name);
        took < Duration::from_secs(5)
    });
    assert!(in_time, "no fault was reported within 5 s");
}

pub fn a_fault_during_an_outage_and_a_restart_arrives_once(node: &Node) {
    // First hung, then gone.
    node.sh("systemctl kill --signal STOP kube-apiserver");
    break_cni(node, "outage");
    node.wait_for_sh("nodehound status --fail-on never | grep 05-outage");
    node.sh("systemctl stop --no-block kube-apiserver
             systemctl kill --signal KILL kube-apiserver || true
             systemctl stop kube-apiserver
             systemctl restart nodehound");
    let back = Timestamp::now();
    node.sh("systemctl start kube-apiserver");
    node.wait_for_sh("kubectl get namespace default");

    node.wait_for_condition("CniProblem", "True");
    let event = wait_for_event(node, "default", "CniConfigInvalid", "outage");
    assert!(event["firstTimestamp"].as_str().unwrap().parse::<Timestamp>().unwrap() < back);
    mend_cni(node, "outage");
    // Events keep their order, so after this one no copy of the first can come.
    wait_for_event(node, "default", "ProblemResolved", "outage");
    assert_eq!(events(node, "default", "CniConfigInvalid", "outage").len(), 1);
}

pub fn drift_is_reported_on_the_old_node(node: &Node) {
    node.sh("hostnamectl set-hostname worker128.example.com; systemctl restart kubelet");
    let event = wait_for_event(node, "default", "HostnameDrift", "worker128.example.com");
    assert_eq!(event["involvedObject"]["name"], NODE_NAME);
    node.wait_for_condition("NodeIdentityProblem", "True");
}

pub fn cleanup_removes_only_our_conditions(node: &Node) {
    let types = || node.sh("kubectl get nodes -o jsonpath='{.items[*].status.conditions[*].type}'");
    let ours = || types().split(' ').filter(|name| OURS.contains(name)).count();
    node.sh("systemctl stop nodehound");
    let (all, before) = (types().split(' ').count(), ours());
    assert!(before >= 3);
    node.sh("nodehound cleanup --cluster");
    assert_eq!((ours(), types().split(' ').count()), (0, all - before));

    node.sh("systemctl start nodehound");
    node.wait_for_sh("kubectl get nodes -o json | grep CniProblem");
    node.sh("systemctl stop nodehound; KUBECONFIG= nodehound cleanup");
    assert_eq!((ours(), types().split(' ').count()), (0, all - before));
}
