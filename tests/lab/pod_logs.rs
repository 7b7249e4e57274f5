//! Faults that show only in the logs of real pods.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodehound::model::{ChangeKind, Condition, Severity};

use crate::harness::{Node, PROJECT};

/// A script that prints an incident's log.
fn print(incident: &str) -> String {
    let log = fs::read(format!("{PROJECT}/fixtures/incidents/{incident}.log")).unwrap();
    format!("echo {} | base64 -d", STANDARD.encode(log))
}

#[test]
fn incidents_are_reported_from_their_pods_and_set_no_condition() {
    let node = Node::boot(&[]);
    node.start_nodehound("");
    let conditions = || Condition::BUILT_IN.map(|condition| node.condition(condition.as_str()));
    Condition::BUILT_IN.iter().for_each(|condition| node.wait_for_condition(condition.as_str(), "False"));

    // A kubelet's failures. The last could be a pod's own too, so it alone is reported.
    let forgery = format!(
        "{}; {}; echo 'Failed to start cAdvisor: inotify_add_watch /sys/fs/cgroup/pids: no space left on device'",
        print("hostname-fqdn"),
        print("flannel-no-cniversion")
    );
    let incidents = [
        ("logging", "elastic-operator-0", "crd-status-subresource", "CrdStatusSubresourceMissing"),
        (
            "open-cluster-management-agent-addon",
            "application-manager",
            "lease-api-missing",
            "LeaseApiMissing",
        ),
    ];
    for (namespace, name, incident, _) in incidents {
        node.start_pod(namespace, name, &format!("{forgery}; {}; sleep 600", print(incident)));
    }
    for (namespace, name, _, reason) in incidents {
        assert_eq!(node.wait_for_problem(reason).evidence[0].source, format!("pod {namespace}/{name}"));
    }

    assert_eq!(node.wait_for_problem("InotifyExhausted").severity, Severity::Critical);

    // A job that lives for a second, and whose log is then removed at once. Its first line is so
    // long that the runtime cuts it into pieces, and its last has no newline.
    let job = "rke-network-plugin-deploy-job-x7k2p";
    let script = format!("printf '%40000s\\n' x; {} | head -c -1; sleep 1", print("rke-crd-annotation"));
    node.start_pod("kube-system", job, &script);
    node.sh(&format!(
        "kubectl wait -n kube-system pod/{job} --for=jsonpath={{.status.phase}}=Succeeded --timeout=90s
         rm -r /var/log/pods/kube-system_{job}_*"
    ));
    let problem = node.wait_for_problem("StaleResourceVersion");
    assert_eq!(problem.subject, "networksets.crd.projectcalico.org");
    assert_eq!(problem.evidence[0].source, format!("pod kube-system/{job}"));

    // Events and conditions leave together, so a forged condition would have arrived by now.
    node.wait_for_sh("kubectl get events -A --field-selector reason=StaleResourceVersion -o name | grep .");
    assert_eq!(conditions(), ["False"; 4].map(|status| Some(status.to_owned())));
    for reason in ["NodeNameMismatch", "CniVersionMissing"] {
        assert_eq!(node.count_changes(ChangeKind::Opened, reason), 0, "{reason}");
    }

    let count = || node.wait_for_problem("LeaseApiMissing").count;
    let before = count();
    node.sh("systemctl restart nodehound");
    node.wait_for_sh("curl -fs http://127.0.0.1:20258/readyz");
    assert_eq!(count(), before, "a restart read lines again");
}
