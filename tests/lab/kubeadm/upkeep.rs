//! What operators do to a healthy cluster raises nothing.

use super::{stays_silent, wait_for_traffic};
use crate::harness::Cluster;

fn restart_kube_proxy(cluster: &Cluster) {
    cluster.kubectl("-n kube-system delete pod --selector k8s-app=kube-proxy");
    cluster.kubectl("-n kube-system rollout status daemonset/kube-proxy");
}

pub fn restarts_of_kube_proxy_and_the_overlay(cluster: &Cluster) {
    stays_silent(cluster, "restarts of kube-proxy and of the overlay", || {
        restart_kube_proxy(cluster);
        cluster.nodes().into_iter().for_each(|node| _ = node.sh("systemctl restart overlay"));
    });
}

pub fn kube_proxy_moves_to_nftables(cluster: &Cluster) {
    stays_silent(cluster, "a move to nftables", || {
        cluster.kubectl(
            "-n kube-system get configmap kube-proxy -o yaml | sed 's/mode: iptables/mode: nftables/' | kubectl replace -f -",
        );
        restart_kube_proxy(cluster);
        cluster.nodes().into_iter().for_each(|node| node.wait_for_sh("nft list table ip kube-proxy"));
    });
}

pub fn a_rolling_reboot(cluster: &Cluster) {
    stays_silent(cluster, "a rolling reboot", || {
        for node in cluster.nodes() {
            node.reboot("localhost");
            wait_for_traffic(cluster);
            cluster.kubectl("-n kube-system rollout status deployment/coredns");
        }
    });
}

/// It stays dead until the control plane has noticed, which takes longer than any hold of the network's.
pub fn a_nodes_death(cluster: &Cluster) {
    stays_silent(cluster, "a node's death", || {
        cluster.worker128.sh("systemctl stop nodehound; ip link set eth0 down");
        cluster.kubectl("wait --for=condition=Ready=Unknown node/worker128 --timeout=120s");
        cluster.worker128.reboot("localhost");
    });
}

pub fn a_reset_and_a_join(cluster: &Cluster) {
    stays_silent(cluster, "a reset and a join", || {
        let node = &cluster.worker129;
        cluster.kubectl("drain worker129 --ignore-daemonsets --force");
        node.sh("kubeadm reset --force");
        // The Node object stays, and with it the range of addresses that the overlay expects.
        cluster.kubectl("wait --for=condition=Ready=Unknown node/worker129 --timeout=120s");
        cluster.lab("join", &["worker129"]);
        cluster.kubectl("uncordon worker129");
        cluster.kubectl(
            r#"run client --image=localhost/busybox:lab --overrides='{"spec":{"nodeName":"worker129"}}'"#,
        );
    });
}
