//! A node that is still booting, or has lost a file, is told from one that is broken or was reset.

use super::*;

/// Stands for a DHCP client: it holds the kubelet back until the test gives the lease, which may name the node.
const DHCP_UNIT: &str = "[Unit]
Before=kubelet.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'until [ -e /run/lease ]; do sleep 0.1; done; [ ! -s /run/lease ] || hostname -F /run/lease'
[Install]
RequiredBy=kubelet.service
";

/// Boots as localhost, and returns once the daemon has seen that name with the kubelet still waiting.
fn boot_without_a_lease(node: &Node) {
    node.power_cycle("localhost");
    node.wait_for_sh("nodehound status --fail-on never | grep 'a kubelet would now take localhost'");
    assert_eq!(kubelet_pid(node), "0");
}

#[test]
fn localhost_at_boot_is_a_problem_only_if_the_kubelet_takes_it() {
    let node = Node::boot(&[]);
    node.start_nodehound("");
    node.write("/etc/systemd/system/dhcp.service", DHCP_UNIT);
    node.sh("systemctl enable --quiet dhcp; rm /etc/hostname");
    let criticals =
        || node.changes().into_iter().filter(|logged| logged.severity == "critical").collect::<Vec<_>>();

    boot_without_a_lease(&node);
    let drift = node.check().into_iter().find(|problem| problem.reason == "HostnameDrift");
    assert_eq!(drift.map(|drift| drift.severity), Some(Severity::Warning));
    node.sh(&format!("echo {NODE_NAME} >/run/offer; mv /run/offer /run/lease"));
    wait_for_registration(&node, NODE_NAME);
    node.wait_for_sh("nodehound status --fail-on never | grep 'the hostname agrees'");
    assert_eq!((criticals(), node.count_changes(ChangeKind::Opened, "HostnameDrift")), (vec![], 0));

    boot_without_a_lease(&node);
    node.sh("touch /run/lease");
    let drift = node.wait_for_problem("HostnameDrift");
    assert_eq!((drift.severity, drift.fields["drift_kind"].as_str()), (Severity::Critical, "localhost"));
}

#[test]
fn a_joined_node_that_loses_its_kubeconfig_is_not_taken_for_a_reset_one() {
    let node = Node::boot(&[]);
    node.start_nodehound("");
    node.sh("mv /etc/kubernetes/kubelet.conf /share/; systemctl restart kubelet");
    let lost = node.wait_for_problem("KubeletKubeconfigUnusable");
    assert!(lost.severity == Severity::Critical && lost.summary.contains("kubelet.conf"), "{lost:?}");
    wait_until("the crash loop to fold under it", PATIENCE, || {
        node.reasons() == ["KubeletKubeconfigUnusable"]
    });
    node.sh("mv /share/kubelet.conf /etc/kubernetes/");
    node.wait_for_no_problems();
}
