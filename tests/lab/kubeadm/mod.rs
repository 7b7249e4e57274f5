//! nodehound on three kubeadm nodes, with kube-proxy, CoreDNS, VXLAN, NetworkManager and firewalld.

mod faults;
mod fleet;
mod names;
mod soak;
mod upkeep;

use nodehound::model::ChangeKind;

use crate::harness::{Cluster, Node, PATIENCE, wait_until};

/// This is true of worker128 throughout, since only DHCP names it.
const UNPINNED: &str = "HostnameUnpinned";

/// A cluster takes minutes to form, so one serves every scenario, and the order matters.
#[test]
fn a_cluster_is_silent_until_its_network_breaks() {
    let cluster = form();
    faults::each_gives_one_cause(&cluster, &faults::ON_A_NODE[..2]);
    fleet::shows_a_dead_kubelet_and_an_unpinned_name(&cluster);
    names::reverse_dns_renames_a_node_at_its_reboot(&cluster);
}

#[test]
#[ignore = "takes eight minutes"]
fn every_fault_gives_one_cause() {
    let cluster = form();
    // A drop is held back after a join. This one outlasts that hold, so the later times are a settled node's.
    faults::each_gives_one_cause(&cluster, &faults::ON_A_NODE[4..5]);
    faults::each_gives_one_cause(&cluster, &faults::ON_A_NODE);
    faults::a_tunnel_that_the_network_blocks_is_noticed(&cluster);
    faults::an_outage_of_dns_sets_no_condition(&cluster);
    upkeep::kube_proxy_moves_to_nftables(&cluster);
    faults::each_gives_one_cause(&cluster, &faults::ON_A_NODE[2..3]);
}

#[test]
#[ignore = "takes eight minutes"]
fn upkeep_raises_nothing() {
    let cluster = form();
    upkeep::restarts_of_kube_proxy_and_the_overlay(&cluster);
    upkeep::a_rolling_reboot(&cluster);
    upkeep::a_nodes_death(&cluster);
    upkeep::a_reset_and_a_join(&cluster);
}

/// nodehound runs from before `kubeadm init`, with its default holds.
fn form() -> Cluster {
    let cluster = Cluster::boot();
    for node in [&cluster.master127, &cluster.worker129] {
        node.sh(&format!("hostnamectl set-hostname {}", node.name()));
    }
    cluster.nodes().into_iter().for_each(|node| node.start_nodehound(""));
    stays_silent(&cluster, "init and join", || {
        cluster.lab("init", &[]);
        cluster.lab("join", &["worker128"]);
        cluster.lab("join", &["worker129"]);
        cluster.master127.sh("/opt/node-lab/kubeadm/bin/deploy");
    });
    cluster
}

/// The pod on worker129 fetches a page from the pod on worker128, by the name of its Service.
fn carries_traffic(cluster: &Cluster) -> bool {
    let fetch = "kubectl exec client -- timeout 4 wget -qO- http://web.default.svc.cluster.local/";
    cluster.master127.try_sh(fetch).stdout.trim() == "web"
}

#[track_caller]
fn wait_for_traffic(cluster: &Cluster) {
    wait_until("the pods' traffic to get through", PATIENCE * 2, || carries_traffic(cluster));
}

/// The messages of the problems that a node has announced so far.
fn announced(node: &Node) -> Vec<String> {
    let changes = node.changes().into_iter();
    let opened = changes.filter(|logged| logged.change == ChangeKind::Opened && logged.reason != UNPINNED);
    opened.map(|logged| format!("{}: {}", node.name(), logged.message)).collect()
}

/// No daemon announces anything while `work` is done, nor until `check` has found every node well again.
#[track_caller]
fn stays_silent(cluster: &Cluster, what: &str, work: impl FnOnce()) {
    let before = cluster.nodes().map(|node| announced(node).len());
    work();
    wait_for_traffic(cluster);
    for node in cluster.nodes() {
        wait_until(&format!("`check` to pass {} after {what}", node.name()), PATIENCE, || {
            node.check().iter().all(|problem| problem.reason == UNPINNED)
        });
    }
    let nodes = cluster.nodes().into_iter().zip(before);
    let said: Vec<_> = nodes.flat_map(|(node, before)| announced(node).split_off(before)).collect();
    assert!(said.is_empty(), "{what} raised:\n{}", said.join("\n"));
    eprintln!("{} silent through {what}", jiff::Timestamp::now().strftime("%T"));
}
