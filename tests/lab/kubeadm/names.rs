//! A hostname drifts by its true mechanism: DHCP stops giving a name, and NetworkManager asks reverse DNS.

use nodehound::model::ChangeKind::Fixed;

use super::wait_for_traffic;
use crate::harness::Cluster;

pub fn reverse_dns_renames_a_node_at_its_reboot(cluster: &Cluster) {
    let node = &cluster.worker128;
    node.wait_for_problem("HostnameUnpinned");
    cluster.router.sh("/opt/node-lab/kubeadm/bin/name 128 ptr worker128.example.com");
    node.reboot("localhost");
    let drift = node.wait_for_problem("HostnameDrift");
    assert!(drift.summary.contains("worker128.example.com"), "{}", drift.summary);

    node.start_nodehound("fix.hostname = 'on'");
    node.wait_for_change(Fixed, "HostnameDrift");
    assert_eq!(node.sh("nmcli connection up eth0 >/dev/null; hostname"), "worker128");
    node.wait_for_no_problems();
    cluster.wait_for_kubectl("wait --for=condition=Ready node/worker128 --timeout=5s");
    wait_for_traffic(cluster);
}
