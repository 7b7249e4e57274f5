//! The image and the Helm chart, with the README's commands.

use std::path::Path;
use std::thread;

use nodehound::model::ChangeKind;

use crate::harness::artefacts::{build, on_host, readme_command};
use crate::harness::{CONFLIST, GOOD_CONFLIST, NODE_NAME, Node, PATIENCE, wait_until};

const CONTAINERS: &str = "/var/log/pods/kube-system_nodehound-*/nodehound";
const IN_POD: &str = "kubectl exec --namespace kube-system daemonset/nodehound -- nodehound";
const UPGRADE: &str =
    "helm upgrade nodehound /share/checkout/packaging/helm/nodehound --namespace kube-system";

/// Gives every container a UTS namespace of its own even on the host's network, as CRI-O does.
const RUNC_WITH_PRIVATE_UTS: &str = r#"#!/bin/bash
if [[ " $* " =~ \ create\ --bundle\ ([^ ]+) ]]; then
    config=${BASH_REMATCH[1]}/config.json
    changed=$(jq '.linux.namespaces |= map(select(.type != "uts")) + [{type: "uts"}]' "$config")
    echo "$changed" >"$config"
fi
exec /usr/sbin/runc "$@"
"#;

/// The PID of the pod's process, as the node numbers it.
fn pod_process(node: &Node) -> String {
    node.sh("pgrep -f '^/usr/bin/nodehound run --root=/host'")
}

fn wait_for_rollout(node: &Node) {
    node.sh("kubectl rollout status --namespace kube-system daemonset/nodehound --timeout=120s");
}

fn writable_mounts(node: &Node) -> Vec<String> {
    let mounts = node
        .sh(&format!("findmnt --task {} --uniq --raw -n -o TARGET,VFS-OPTIONS | sort", pod_process(node)));
    let writable = mounts.lines().filter_map(|mount| Some(mount.split_once(" rw")?.0));
    // Only in the lab are there mounts below /proc/sys.
    writable
        .filter(|path| path.starts_with("/host") && !path.starts_with("/host/proc/sys/"))
        .map(String::from)
        .collect()
}

fn runs_unprivileged_on_a_node_with_no_network(node: &Node) {
    node.wait_for_condition("CniProblem", "True");
    assert_eq!(node.condition("Ready").as_deref(), Some("False"));
    for command in ["status", "check"] {
        let report = node.sh(&format!("{IN_POD} {command} --fail-on never"));
        assert!(report.contains("CniConfigMissing"), "{report}");
    }
    assert_eq!(node.reasons(), ["CniConfigMissing"]);

    let pid = pod_process(node);
    assert_eq!(node.sh(&format!("awk '/^CapEff/ {{print $2}}' /proc/{pid}/status")), "0000000000000000");
    // glibc splits the variable in place.
    node.sh(&format!("grep -qz glibc.malloc.tcache_count=0 /proc/{pid}/environ"));
    assert_eq!(writable_mounts(node), [""; 0]);
    assert_eq!(
        node.sh(&format!("cd /proc/{pid}/root/host; find run var -type s -o -path '*/kubelet/pods'")),
        ""
    );
}

/// The node still has no CNI config.
fn shows_collects_and_silences_from_the_pod(node: &Node) {
    node.wait_for_sh("nodehound fleet --fail-on never | grep CniConfigMissing");
    node.sh(&format!("{IN_POD} collect - >/share/node.tar.gz"));
    assert!(
        node.sh("nodehound scan --fail-on never /share/node.tar.gz").contains("CRITICAL CniConfigMissing")
    );
    node.sh(&format!("{IN_POD} silence CniConfigMissing --for 1h --comment 'no add-on yet'"));
    node.wait_for_condition("CniProblem", "False");
    node.sh(&format!("{IN_POD} silence --end CniConfigMissing"));
    node.wait_for_condition("CniProblem", "True");
}

fn reads_the_journal_and_pod_logs(node: &Node) {
    node.sh(&format!("cp {GOOD_CONFLIST} {CONFLIST}"));
    node.wait_for_condition("Ready", "True");
    node.sh(&format!("rm {CONFLIST}"));
    // Only the kubelet's own lines tell of this symptom.
    wait_until("the kubelet's lines to be explained", PATIENCE, || {
        let cause = node.wait_for_problem("CniConfigMissing");
        cause.explains.iter().any(|symptom| symptom.reason == "NetworkPluginNotReady")
    });
    node.sh(&format!("cp {GOOD_CONFLIST} {CONFLIST}"));
    node.wait_for_condition("CniProblem", "False");

    let line = r#"The customresourcedefinitions "widgets.example.com" is invalid: metadata.resourceVersion: Invalid value: 0x0: must be specified for an update"#;
    node.start_pod("kube-system", "deploy-job", &format!("while :; do echo '{line}'; sleep 1; done"));
    assert_eq!(node.wait_for_problem("StaleResourceVersion").pods[0].name, "deploy-job");
    node.delete_pod("kube-system", "deploy-job");
}

fn sees_the_hostname_change_from_a_private_namespace(node: &Node) {
    node.sh("hostname worker128.example.com; logger renamed");
    assert_eq!(node.sh(&format!("nsenter --uts --target {} hostname", pod_process(node))), NODE_NAME);
    node.wait_for_problem("HostnameDrift");
    node.wait_for_condition("NodeIdentityProblem", "True");
    node.sh(&format!("hostname {NODE_NAME}; logger renamed"));
    node.wait_for_condition("NodeIdentityProblem", "False");
}

fn repairs_only_on_canary_nodes(node: &Node) {
    node.sh(&format!(r"sed '1s/^/\xef\xbb\xbf/' {GOOD_CONFLIST} >{CONFLIST}"));
    node.sh(&format!("{UPGRADE} --reuse-values --set canaryLabel=canary,fix.cniBom=on,fix.hostname=on"));
    wait_for_rollout(node);
    node.wait_for_problem("CniConfigInvalid");
    assert_eq!(writable_mounts(node), [""; 0]);

    let refusal = node.try_sh(&format!("{IN_POD} fix --yes")).stdout;
    assert!(refusal.contains("refused") && refusal.contains("read-only"), "{refusal}");

    node.sh(&format!("kubectl label node {NODE_NAME} canary=yes"));
    node.wait_for_sh(&format!("cmp {GOOD_CONFLIST} {CONFLIST}"));
    assert_eq!(writable_mounts(node), ["/host/etc/cni", "/host/run/dbus"]);

    node.sh("hostnamectl set-hostname worker128.example.com; logger renamed");
    node.wait_for_sh(&format!("[ $(hostname) = {NODE_NAME} ] && grep -qx {NODE_NAME} /etc/hostname"));
}

/// The image has no shell, so the plugin's interpreter is nodehound, which finds no problem in it.
fn runs_the_monitors_of_an_existing_config_map(node: &Node) {
    node.write("/share/npd/plugin", "#!/usr/bin/nodehound scan\n");
    node.write(
        "/share/npd/plugin.json",
        r#"{"plugin": "custom", "pluginConfig": {"skip_initial_status": true, "timeout": "1m"},
            "conditions": [{"type": "PluginProblem", "reason": "PluginRan"}],
            "rules": [{"type": "permanent", "condition": "PluginProblem", "reason": "Bad", "path": "./config/plugin"}]}"#,
    );
    node.write("/share/npd/array.json", include_str!("../../fixtures/npd/array-journald.json"));
    node.sh(&format!(
        "kubectl create configmap npd --namespace kube-system --from-file /share/npd
        {UPGRADE} --reuse-values --set npd.configMap=npd"
    ));
    node.wait_for_condition("PluginProblem", "False");
    node.sh("logger -t arrayd slot 3 has failed");
    node.wait_for_condition("ArrayProblem", "True");
    node.sh(&format!(
        "curl -sSf 127.0.0.1:20257/metrics | grep 'ArrayProblem\"}} 1'; {IN_POD} clear ArrayProblem"
    ));
    node.wait_for_condition("ArrayProblem", "False");
}

fn takes_turns_with_the_service(node: &Node) {
    let by_pod = || node.sh(&format!("cat {CONTAINERS}/*.log | grep -c 05-broken || true"));
    node.start_nodehound("");
    node.write("/etc/cni/net.d/05-broken.conflist", "{");
    node.wait_for_change(ChangeKind::Opened, "CniConfigInvalid");
    node.wait_for_condition("CniProblem", "True");
    assert_eq!(by_pod(), "0");
    node.sh("curl --fail --silent 127.0.0.1:20259/healthz 127.0.0.1:20259/readyz");

    node.sh("systemctl stop nodehound");
    node.wait_for_problem("CniConfigInvalid");
    node.sh("rm /etc/cni/net.d/05-broken.conflist");
    node.wait_for_condition("CniProblem", "False");
    node.sh(&format!("rm {CONFLIST}"));
    node.wait_for_condition("CniProblem", "True");
}

fn uninstalls_without_a_trace(node: &Node) {
    node.sh("helm uninstall nodehound --namespace kube-system --timeout 120s");
    node.wait_for_sh("! pgrep -x nodehound");
    for condition in ["CniProblem", "NodeIdentityProblem", "KubeletOrRuntimeProblem"] {
        assert_eq!(node.condition(condition), None);
    }
    let kinds = "daemonsets,jobs,configmaps,serviceaccounts,clusterroles,clusterrolebindings";
    node.wait_for_sh(&format!(
        "all=$(kubectl get {kinds} --all-namespaces -o name); [[ $all != *nodehound* ]]"
    ));
}

fn the_plain_manifest_works_too(node: &Node, dist: &Path) {
    node.follow_readme("kubectl apply", dist);
    // The problem is still open in the node's state, so no hold applies.
    node.wait_for_condition("CniProblem", "True");
}

#[test]
fn chart_watches_repairs_and_leaves() {
    let helm = format!(
        "{}:/usr/local/bin/helm",
        on_host("command -v helm || { echo helm is not installed >&2; false; }")
    );
    let (node, dist) = thread::scope(|scope| {
        let building = scope.spawn(|| build(&readme_command("packaging/build image"), 1));
        (Node::boot(&["--controllers", "--no-cni", "--bind", &helm]), building.join().unwrap())
    });
    node.write("/usr/local/sbin/runc", RUNC_WITH_PRIVATE_UTS);
    node.sh("chmod +x /usr/local/sbin/runc");
    // The node's own copy, which is not started, reaches the pod through the state directory.
    node.install("");

    node.follow_readme("ctr", &dist);
    node.follow_readme("helm install", &dist);
    wait_for_rollout(&node);
    // By default an empty net.d is given five minutes after a boot.
    node.write("/share/values.yaml", "config: |\n  [holds]\n  absent = '1s'\n  boot = '1s'\n");
    node.sh(&format!("{UPGRADE} --values /share/values.yaml"));
    wait_for_rollout(&node);

    runs_unprivileged_on_a_node_with_no_network(&node);
    shows_collects_and_silences_from_the_pod(&node);
    reads_the_journal_and_pod_logs(&node);
    sees_the_hostname_change_from_a_private_namespace(&node);
    runs_the_monitors_of_an_existing_config_map(&node);
    repairs_only_on_canary_nodes(&node);
    takes_turns_with_the_service(&node);
    uninstalls_without_a_trace(&node);
    the_plain_manifest_works_too(&node, &dist);
}
