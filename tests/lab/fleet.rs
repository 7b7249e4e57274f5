//! A node as a laptop, a controller and a vendor see it.

use std::fs;

use nodehound::model::{Problem, Report};
use serde_json::Value;

use crate::harness::{CONFLIST, GOOD_CONFLIST, NODE_NAME, Node, PATIENCE, PROJECT, wait_for};

/// The holds are not what is tested.
const SHORT_HOLDS: &str = "
[[reason]]
name = 'KubeletStopped'
hold = { for = '2s' }
[[reason]]
name = 'KubeletHung'
hold = { for = '2s' }
";
/// Only this right is needed.
const READER: &str = "
kubectl create clusterrole node-reader --verb get,list --resource nodes
kubectl create serviceaccount laptop
kubectl create clusterrolebinding laptop --clusterrole node-reader --serviceaccount default:laptop
kubectl config set-credentials laptop --token \"$(kubectl create token laptop)\"
kubectl config set-context laptop --user laptop --cluster \"$(kubectl config get-clusters | tail -1)\"
ln -s nodehound /usr/bin/kubectl-nodehound";

/// One node serves them all, so the order matters.
#[test]
fn a_laptop_a_controller_and_a_vendor_see_what_the_node_does() {
    // This kubelet logs the whole spec of a container that cannot start.
    let node = Node::boot(&["--k8s", "1.31.4"]);
    node.sh(READER);
    node.write("/etc/nodehound/rules.d/holds.toml", SHORT_HOLDS);
    node.sh("hostnamectl set-hostname worker128");
    node.install("");
    a_node_without_nodehound_is_named_and_left_alone(&node);
    node.start_nodehound("");
    node.wait_for_sh("kubectl nodehound --context laptop --preflight --strict");
    assert_eq!(actions(&node), (false, false));

    a_broken_network_is_tainted_but_not_rebooted_and_a_silence_hides_no_blocker(&node);
    a_hung_kubelet_asks_for_a_reboot_only_if_the_node_would_come_back(&node);
    a_dead_kubelet_is_shown_with_its_advice(&node);
    the_archive_has_the_diagnosis_and_no_secret(&node);
    a_blind_nodehound_has_nothing_done_to_the_node(&node);

    node.sh("systemctl stop nodehound; nodehound cleanup");
    assert!(!node.sh("kubectl get nodes -o json").contains("nodehound"));
}

fn fleet(node: &Node, arguments: &str) -> Report {
    node.report(&format!("fleet --context laptop {arguments}"))
}

#[track_caller]
fn wait_for_fleet(node: &Node, arguments: &str, reasons: &[&str]) -> Vec<Problem> {
    wait_for(&format!("fleet {arguments} to show {reasons:?}"), PATIENCE, || {
        Some(fleet(node, arguments).problems).filter(|all| all.iter().map(|it| &it.reason).eq(reasons))
    })
}

/// Whether the shipped rule would have the node tainted, and the shipped health check have it
/// rebooted, by the way in which each controller reads conditions.
fn actions(node: &Node) -> (bool, bool) {
    let list = |file: &str, key: &str| {
        let text = fs::read_to_string(format!("{PROJECT}/packaging/remediation/{file}")).unwrap();
        serde_saphyr::from_str::<Value>(&text).unwrap()["spec"][key].as_array().unwrap().clone()
    };
    let status = |entry: &Value| node.condition(entry["type"].as_str().unwrap()).map(Value::from);
    let is_unmet = |entry: &Value| {
        let absent = entry.get("defaultStatus").cloned().unwrap_or("Unknown".into());
        status(entry).unwrap_or(absent) != entry["requiredStatus"]
    };
    let is_unhealthy = |entry: &Value| status(entry).as_ref() == Some(&entry["status"]);
    (
        list("node-readiness-rule.yaml", "conditions").iter().any(is_unmet),
        list("node-health-check.yaml", "unhealthyConditions").iter().any(is_unhealthy),
    )
}

fn a_node_without_nodehound_is_named_and_left_alone(node: &Node) {
    assert!(node.sh("kubectl nodehound --context laptop").contains("without nodehound  1 node: worker128"));
    for (arguments, code) in
        [("--strict", 1), ("--preflight", 1), ("absent", 2), ("-l a=b", 2), ("-l '!!'", 2)]
    {
        assert_eq!(node.try_sh(&format!("nodehound fleet {arguments}")).code, Some(code), "{arguments}");
    }
    node.sh("nodehound fleet -l 'kubernetes.io/os in (linux)'");
    assert_eq!(actions(node), (false, false));
}

fn a_broken_network_is_tainted_but_not_rebooted_and_a_silence_hides_no_blocker(node: &Node) {
    node.write(CONFLIST, "{");
    wait_for_fleet(node, "", &["CniConfigInvalid"]);
    assert_eq!(actions(node), (true, false));
    node.wait_for_condition("Ready", "False");
    assert!(node.report("check --cluster").problems.iter().any(|problem| problem.reason == "NodeNotReady"));
    let [problem] = &fleet(node, "").problems[..] else { panic!("NotReady is a symptom") };
    assert!(problem.explains.iter().any(|symptom| symptom.reason == "NodeNotReady"), "{problem:#?}");

    node.sh("nodehound silence CniConfigInvalid --for 1h --comment 'new add-on'");
    node.wait_for_condition("CniProblem", "False");
    assert!(fleet(node, NODE_NAME).checked.iter().any(|row| row.detail.contains("new add-on")));
    wait_for_fleet(node, "--preflight", &["CniConfigInvalid"]);
    node.wait_for_sh("kubectl get events | grep ProblemSilenced");
    assert!(!node.sh("kubectl get events").contains("ProblemResolved"));
    node.sh(&format!("nodehound silence --end CniConfigInvalid; cp {GOOD_CONFLIST} {CONFLIST}"));
    wait_for_fleet(node, "", &[]);
}

fn a_hung_kubelet_asks_for_a_reboot_only_if_the_node_would_come_back(node: &Node) {
    node.sh("systemctl disable -q kubelet; systemctl kill -s STOP kubelet");
    node.wait_for_sh("kubectl get node -o jsonpath='{..reason}' | grep RebootUnsafe");
    wait_for_fleet(node, "--preflight", &["UnitNotStartedAtBoot"]);
    let verdict = node.try_sh("kubectl nodehound --preflight");
    assert!(verdict.code == Some(1) && verdict.stdout.contains("systemctl enable kubelet"), "{verdict:?}");
    assert_eq!(actions(node), (true, false));
    node.sh("systemctl enable -q kubelet");
    node.wait_for_condition("NeedsReboot", "True");
    assert_eq!(actions(node), (true, true));
    node.sh("systemctl kill -s CONT kubelet");
}

fn a_dead_kubelet_is_shown_with_its_advice(node: &Node) {
    node.write("/share/secrets.yaml", PODS_WITH_SECRETS);
    node.sh("kubectl create serviceaccount default || true; kubectl apply -f /share/secrets.yaml");
    node.wait_for_sh("journalctl -u kubelet | grep hunter1");
    node.sh("systemctl stop kubelet");
    let published = wait_for_fleet(node, NODE_NAME, &["KubeletStopped"]).remove(0);
    let local = node.wait_for_problem("KubeletStopped");
    assert_eq!((published.node.as_deref(), &published.advice), (Some(NODE_NAME), &local.advice));
    let text = node.try_sh(&format!("kubectl nodehound {NODE_NAME}")).stdout;
    assert!(
        text.contains(local.evidence[0].text.lines().next().unwrap()) && text.contains("$ systemctl"),
        "{text}"
    );
    assert_eq!(actions(node), (true, false));
}

const PODS_WITH_SECRETS: &str = "
apiVersion: v1
kind: Pod
metadata: {name: stuck, annotations: {note: hunter2}}
spec:
  nodeName: worker128
  automountServiceAccountToken: false
  containers:
    - name: stuck
      image: localhost/busybox:lab
      args: [hunter3]
      env: [{name: A, value: hunter1}, {name: B, valueFrom: {secretKeyRef: {name: absent, key: b}}}]
    - name: probed
      image: localhost/busybox:lab
      command: [sh, -c, 'echo hunter4; sleep inf']
      readinessProbe: {periodSeconds: 1, exec: {command: [sh, -c, 'echo hunter5; false']}}
";

fn the_archive_has_the_diagnosis_and_no_secret(node: &Node) {
    node.sh(r#"echo 'HTTPS_PROXY=https://a:hunter6@proxy.example.com CLOUD=hunter7' >>/etc/default/kubelet
        echo 'EXTRA_ARGS=--provider-id=hunter9 --token hunter10' >>/etc/default/kubelet
        printf '[plugins."io.containerd.grpc.v1.cri".registry.configs."r.example.com".auth]\npassword = "hunter8"\n' \
            >>/etc/containerd/config.toml
        sed 's/name: stuck,/name: static,/' /share/secrets.yaml >/etc/kubernetes/manifests/static.yaml
        nodehound collect /share/node.tgz
        mkdir /tmp/unpacked; tar -xf /share/node.tgz -C /tmp/unpacked --strip-components 1"#);
    let key = "$(sed -n 2p /etc/kubernetes/pki/kubelet.key)";
    let found = node.try_sh(&format!("grep -rF -e hunter -e 'PRIVATE KEY' -e \"{key}\" /tmp/unpacked"));
    assert_eq!((found.code, found.stdout.as_str()), (Some(1), ""));
    node.sh("cd /tmp/unpacked
             grep -q 'Starting kubelet main sync loop' logs/kubelet.log
             grep -q 'password = ' configs/etc/containerd/config.toml
             grep -q 'type bridge' network/links.txt
             grep -q 'kubelet release: 1.31' reports/versions.txt
             grep -q CniConfigInvalid reports/history.json");
    let words = |problems: Vec<Problem>| {
        let open = problems.into_iter().filter(|problem| problem.resolved_at.is_none());
        Vec::from_iter(open.map(|problem| (problem.reason, problem.advice)))
    };
    let scanned = words(node.report("scan /share/node.tgz").problems);
    assert!(scanned == words(node.check()) && scanned[0].0 == "KubeletStopped", "{scanned:#?}");
    node.sh(": >/etc/default/kubelet; rm /etc/kubernetes/manifests/static.yaml; systemctl start kubelet");
}

fn a_blind_nodehound_has_nothing_done_to_the_node(node: &Node) {
    node.write(
        "/etc/systemd/system/nodehound.service.d/blind.conf",
        "[Service]\nInaccessiblePaths=/etc/cni/net.d\nCapabilityBoundingSet=\n",
    );
    node.sh("systemctl daemon-reload; systemctl restart nodehound");
    node.wait_for_condition("CniProblem", "Unknown");
    node.wait_for_sh("nodehound fleet --fail-on critical");
    assert_eq!(actions(node), (false, false));
}
