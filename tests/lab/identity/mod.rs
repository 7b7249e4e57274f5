//! The node's name: what is reported, and when it is put back.

mod joining;

use nodehound::model::{ChangeKind, Problem, Report, Severity};
use serde_json::Value;

use crate::harness::{NODE_NAME, Node, PATIENCE, wait_for, wait_until};

const FQDN: &str = "worker128.test495.example.com";
const REPAIRING: &str = "fix.hostname = 'on'";
const PKI: &str = "/etc/kubernetes/pki";

fn reasons(problems: Vec<Problem>) -> Vec<String> {
    problems.into_iter().map(|problem| problem.reason).collect()
}

fn kubelet_pid(node: &Node) -> String {
    node.sh("systemctl show --property MainPID --value kubelet")
}

/// The outcome and detail of one row of `check`.
fn checked(node: &Node, prefix: &str, name: &str) -> String {
    let report: Value =
        serde_json::from_str(&node.try_sh(&format!("{prefix} nodehound check -o json")).stdout).unwrap();
    let row = report["checked"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    format!("{}: {}", row["outcome"].as_str().unwrap(), row["detail"].as_str().unwrap())
}

fn wait_for_registration(node: &Node, name: &str) {
    node.wait_for_sh(&format!(
        "journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show --property InvocationID --value kubelet) |
         grep 'Successfully registered node.*\"{name}\"'"
    ));
}

fn wait_for_hostname(node: &Node, name: &str) {
    node.wait_for_sh(&format!("[[ $(hostname) == {name} && $(cat /etc/hostname) == {name} ]]"));
}

fn issue_certificate(node: &Node, name: &str) {
    node.sh(&format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 30 -config /dev/null \
           -subj /O=system:nodes/CN=system:node:{name} -CA {PKI}/ca.crt -CAkey {PKI}/ca.key \
           -addext basicConstraints=CA:FALSE -keyout {PKI}/kubelet.key -out {PKI}/kubelet.crt"
    ));
}

/// Restarts the kubelet under the FQDN, and waits for its refusals to fold under the drift.
fn get_refused(node: &Node) {
    node.sh("systemctl restart kubelet");
    wait_until("the refusals to fold under the drift", PATIENCE, || match node.problems().as_slice() {
        [only] => {
            only.reason == "HostnameDrift" && only.explains.iter().any(|it| it.reason == "NodeNameMismatch")
        }
        _ => false,
    });
}

fn get_repaired(node: &Node) {
    node.start_nodehound(REPAIRING);
    wait_for_hostname(node, NODE_NAME);
    wait_for_registration(node, NODE_NAME);
    node.wait_for_change(ChangeKind::Fixed, "HostnameDrift");
    node.wait_for_no_problems();
}

#[track_caller]
fn assert_fix_refuses(node: &Node, arguments: &str, why: &str) {
    let before = node.sh("hostname; cat /etc/hostname");
    let output = node.try_sh(&format!("nodehound fix --yes {arguments}"));
    assert!(output.stdout.contains(why), "{output:?}");
    assert_eq!(node.sh("hostname; cat /etc/hostname"), before);
}

#[test]
fn drift_is_foreseen_reported_and_repaired_and_a_rename_is_accepted() {
    let node = Node::boot(&[]);
    node.start_nodehound("");
    check_says_what_it_found_and_what_it_could_not_read(&node);
    an_unpinned_name_is_a_warning(&node);
    an_override_makes_the_hostname_harmless(&node);
    a_private_hostname_does_not_hide_drift(&node);

    let kubelet = kubelet_pid(&node);
    node.sh(&format!("hostnamectl set-hostname {FQDN}"));
    let drift = node.wait_for_problem("HostnameDrift");
    assert_eq!(drift.severity, Severity::Critical);
    let fields = ["registered_name", "current_name", "drift_kind"].map(|name| drift.fields[name].as_str());
    assert_eq!(fields, [NODE_NAME, FQDN, "short to FQDN"]);
    node.wait_for_change(ChangeKind::FixPlanned, "HostnameDrift");
    assert_eq!(kubelet_pid(&node), kubelet);
    get_refused(&node);
    assert_eq!(node.sh("hostname"), FQDN, "by default nothing changes");
    assert_eq!(node.count_changes(ChangeKind::Opened, "NodeNameMismatch"), 0);
    get_repaired(&node);

    a_reset_node_is_quiet_and_may_join_as_an_fqdn(&node);
}

fn check_says_what_it_found_and_what_it_could_not_read(node: &Node) {
    assert_eq!(node.check(), []);
    assert_eq!(
        checked(node, "", "kubelet"),
        format!("found: running as PID {} (kubelet.service)", kubelet_pid(node))
    );
    assert!(checked(node, "", "runtime").starts_with("found: containerd 1.6."));
    assert!(checked(node, "", "node name").starts_with("pass: worker128"));

    let nobody = "setpriv --reuid nobody --regid nogroup --clear-groups";
    node.sh("chmod 600 /etc/kubernetes/kubelet.conf");
    let output = node.try_sh(&format!("{nobody} nodehound check"));
    assert!(!output.success() && output.stdout.contains("/etc/kubernetes/kubelet.conf"), "{output:?}");
    assert!(output.stdout.contains("SourceUnreadable"), "{output:?}");
    assert!(checked(node, nobody, "node name").starts_with("unknown"));
}

fn an_unpinned_name_is_a_warning(node: &Node) {
    node.sh("rm /etc/hostname");
    assert_eq!(node.wait_for_problem("HostnameUnpinned").severity, Severity::Warning);
    node.sh("nodehound fix --yes");
    assert_eq!(node.read("/etc/hostname"), "worker128\n");
    node.wait_for_no_problems();
    node.sh("nodehound undo; test ! -e /etc/hostname");
    assert_eq!(node.sh("hostname"), NODE_NAME);

    node.write("/etc/hostname", FQDN);
    assert_eq!(reasons(node.check()), ["HostnameUnpinned"]);
    node.write("/etc/hostname", NODE_NAME);
    node.wait_for_no_problems();
    // An undo holds the repair back, which the later scenarios need.
    node.sh("systemctl stop nodehound; rm -r /var/lib/nodehound; systemctl start nodehound");
}

fn an_override_makes_the_hostname_harmless(node: &Node) {
    node.sh(&format!(
        "echo EXTRA_ARGS=--hostname-override={NODE_NAME} >/etc/default/kubelet
         hostnamectl set-hostname {FQDN}
         systemctl restart kubelet"
    ));
    wait_for_registration(node, NODE_NAME);
    assert_eq!(node.check(), []);
    assert_eq!(node.count_changes(ChangeKind::Opened, "HostnameDrift"), 0);
    node.sh(&format!(
        "hostnamectl set-hostname {NODE_NAME}; : >/etc/default/kubelet; systemctl restart kubelet"
    ));
    wait_for_registration(node, NODE_NAME);
}

/// As in a CRI-O pod: the node under /host, no capabilities, and a hostname that stays as it was.
fn a_private_hostname_does_not_hide_drift(node: &Node) {
    for bus in ["", "mount -t tmpfs none /host/run/dbus"] {
        let report = node.sh(&format!(
            "systemctl stop nodehound
             hostnamectl set-hostname {FQDN}
             logger renamed; journalctl --sync
             mkdir -p /host
             unshare --mount --uts bash -ec 'hostname {NODE_NAME}; mount --rbind / /host; {bus}
               setpriv --bounding-set -all nodehound check --root /host --live -o json --fail-on never'
             hostnamectl set-hostname {NODE_NAME}
             systemctl start nodehound"
        ));
        let report: Report = serde_json::from_str(&report).unwrap();
        let drift = report.problems.iter().find(|problem| problem.reason == "HostnameDrift");
        assert_eq!(drift.map(|drift| drift.fields["current_name"].as_str()), Some(FQDN), "{bus}");
    }
}

fn a_reset_node_is_quiet_and_may_join_as_an_fqdn(node: &Node) {
    let opened = || node.changes().iter().filter(|logged| logged.change == ChangeKind::Opened).count();
    let before = opened();
    node.sh(&format!(
        "systemctl stop kubelet
         kubectl delete node {NODE_NAME}
         mv /etc/kubernetes/kubelet.conf /var/lib/kubelet/config.yaml /share/
         rm {PKI}/kubelet.*
         hostnamectl set-hostname {FQDN}"
    ));
    assert!(checked(node, "", "kubelet").contains("not running"));
    node.sh("systemctl start kubelet");
    assert!(checked(node, "", "node name").contains("has not joined"));
    wait_until("the crash loop to fold under its fatal line", PATIENCE, || {
        let fatal = node.check().into_iter().find(|problem| problem.reason == "KubeletConfigInvalid");
        fatal.is_some_and(|fatal| fatal.explains.iter().any(|it| it.reason == "KubeletCrashLoop"))
    });

    issue_certificate(node, FQDN);
    node.sh("mv /share/kubelet.conf /etc/kubernetes/; mv /share/config.yaml /var/lib/kubelet/");
    wait_for_registration(node, FQDN);
    wait_until("the daemon to take the new name", PATIENCE, || {
        node.report("status").node.as_deref() == Some(FQDN)
    });
    node.wait_for_no_problems();
    assert_eq!(node.check(), []);
    assert_eq!((node.sh("hostname").as_str(), opened()), (FQDN, before), "{:#?}", node.changes());
}

#[test]
fn the_name_is_restored_at_boot_and_under_a_running_kubelet_unless_that_is_unsafe() {
    let node = Node::boot(&["--k8s", "1.31.4"]);
    a_first_start_with_no_api_server_is_ahead_of_the_kubelet(&node);

    let kubelet = kubelet_pid(&node);
    node.sh(&format!("systemctl mask --now systemd-hostnamed; echo {FQDN} >/etc/hostname; hostname {FQDN}"));
    wait_for_hostname(&node, NODE_NAME);
    node.wait_for_no_problems();
    assert_eq!(kubelet_pid(&node), kubelet, "a kubelet with the right name is left alone");
    node.sh("systemctl unmask systemd-hostnamed");

    node.start_nodehound("");
    node.sh(&format!("hostnamectl set-hostname {FQDN}"));
    get_refused(&node);
    assert_fix_refuses(&node, "--set node.name=worker129", "the evidence disagrees");
    let config = r#"{"spec": {"config": {"storage": {"files": [{"path": "/etc/hostname"}]}}}}"#;
    node.write("/etc/machine-config-daemon/currentconfig", config);
    assert_fix_refuses(&node, "", "a MachineConfig owns");
    node.sh("rm -r /etc/machine-config-daemon");
    node.sh(&format!(r#"echo '{{"apiVersion": "v1", "kind": "Node", "metadata": {{"name": "{FQDN}"}}}}' | kubectl create -f -"#));
    assert_fix_refuses(&node, "", "has joined");
    node.sh(&format!("kubectl delete node {FQDN}"));
    get_repaired(&node);

    a_clone_keeps_its_own_name(&node);
}

fn a_first_start_with_no_api_server_is_ahead_of_the_kubelet(node: &Node) {
    node.install(REPAIRING);
    node.sh("rm /etc/hostname; systemctl disable --quiet kube-apiserver");
    node.reboot(FQDN);
    node.wait_for_sh("journalctl --unit kubelet --boot | grep 'Attempting to register node'");
    assert_eq!(node.sh("hostname; cat /etc/hostname"), "worker128\nworker128");
    node.sh("systemctl enable --quiet --now kube-apiserver");
    wait_for_registration(node, NODE_NAME);
    assert!(!node.sh("journalctl --unit kubelet --output cat").contains(FQDN));
}

fn a_clone_keeps_its_own_name(node: &Node) {
    node.sh("systemctl stop nodehound; systemd-id128 new >/etc/machine-id; echo worker128.clone.example.com >/etc/hostname");
    node.reboot("localhost");
    let refusal = wait_for("the drift to be refused", PATIENCE, || {
        node.wait_for_problem("HostnameDrift").fields.get("refusal").cloned()
    });
    assert!(refusal.contains("clone"), "{refusal}");
    assert_fix_refuses(node, "", "clone");
    assert_eq!(node.sh("hostname"), "worker128.clone.example.com");
}
