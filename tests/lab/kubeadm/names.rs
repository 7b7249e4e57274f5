//! A hostname drifts by its true mechanism: DHCP stops giving a name, and NetworkManager asks reverse DNS.

use nodehound::model::ChangeKind::Fixed;

use super::wait_for_traffic;
use crate::harness::{Cluster, advised};

pub fn reverse_dns_renames_a_node_at_its_reboot(cluster: &Cluster) {
    let node = &cluster.worker128;
    node.wait_for_problem("HostnameUnpinned");
    cluster.router.sh("/opt/node-lab/kubeadm/bin/name 128 ptr worker128.example.com");
    node.reboot("localhost");
    let drift = node.wait_for_problem("HostnameDrift");
    assert!(drift.summary.contains("worker128.example.com"), "{}", drift.summary);

    node.sh(&advised(&drift, &["hostnamectl", "systemctl"]));
    node.wait_for_no_problems();

    // With the repair on, the next boot under the wrong name ends before the kubelet has seen it.
    node.install("fix.hostname = 'on'");
    node.sh("systemctl stop nodehound; rm /etc/hostname");
    node.reboot("localhost");
    node.wait_for_change(Fixed, "HostnameDrift");
    assert_eq!(node.sh("nmcli connection up eth0 >/dev/null; hostname"), "worker128");
    node.wait_for_no_problems();
    wait_for_traffic(cluster);
    assert!(!node.succeeds("journalctl -b -u kubelet --grep 'worker128.example.com.* is forbidden'"));
}
