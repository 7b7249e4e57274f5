//! Each fault of the pod network is one cause on the node that has it, and closes with its mend.

use std::time::Instant;

use nodehound::model::{Problem, Severity};

use super::{UNPINNED, announced, wait_for_traffic};
use crate::harness::{Cluster, Node, PATIENCE, advised, wait_for, wait_until};
use crate::network::copies;

/// A script that breaks worker129, the reason, a part of its summary, and a script that mends it.
/// A mend that starts with `$` stands for the commands of the advice that start so.
pub type Case = [&'static str; 4];

const RESTART_OVERLAY: &str = "systemctl restart overlay";

#[rustfmt::skip]
pub const ON_A_NODE: [Case; 6] = [
    ["firewall-offline-cmd -q --add-port=10250/tcp; systemctl start firewalld", "FirewallDropsPodTraffic", "firewalld", "$ firewall-cmd"],
    ["iptables -t nat -F KUBE-SERVICES", "ServicesUnreachable", "kube-proxy's rules", "$ kubectl delete"],
    ["ip link delete flannel.1", "PodTunnelBroken", "is gone", RESTART_OVERLAY],
    ["ip link set flannel.1 down; ip link set flannel.1 up", "PodTunnelBroken", "192.0.2.127", RESTART_OVERLAY],
    ["iptables -I INPUT -p udp --dport 8472 -j DROP", "FirewallDropsPodTraffic", "8472", "iptables -D INPUT 1"],
    ["ip link set eth0 mtu 1400", "PodMtuTooLarge", "flannel.1", "ip link set eth0 mtu 1500"],
];

fn open(node: &Node) -> Vec<Problem> {
    node.problems().into_iter().filter(|problem| problem.reason != UNPINNED).collect()
}

/// The types of a Node's conditions that are true.
fn true_conditions(cluster: &Cluster, node: &Node) -> String {
    let path = r#"{.status.conditions[?(@.status=="True")].type}"#;
    let types = cluster.kubectl(&format!("get node {} -o 'jsonpath={path}'", node.name()));
    types.split_whitespace().filter(|name| *name != "Ready").collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn wait_for_cause(node: &Node, reason: &str, words: &str) -> Problem {
    let started = Instant::now();
    let mut problems = wait_for(reason, PATIENCE * 2, || {
        Some(open(node)).filter(|open| open.iter().any(|problem| problem.reason == reason))
    });
    let headlines: Vec<_> = problems.iter().map(Problem::headline).collect();
    eprintln!("{} after {} s: {headlines:?}", node.name(), started.elapsed().as_secs());
    assert!(matches!(&problems[..], [one] if one.summary.contains(words)), "{headlines:?}");
    problems.remove(0)
}

#[track_caller]
fn wait_for_recovery(cluster: &Cluster) {
    let started = Instant::now();
    for node in cluster.nodes() {
        wait_until("the problem to close", PATIENCE, || {
            open(node).is_empty() && true_conditions(cluster, node).is_empty()
        });
    }
    eprintln!("  closed after {} s", started.elapsed().as_secs());
    wait_for_traffic(cluster);
}

pub fn each_gives_one_cause(cluster: &Cluster, cases: &[Case]) {
    let (broken, others) = (&cluster.worker129, [&cluster.master127, &cluster.worker128]);
    for &[stage, reason, words, mend] in cases {
        let before = others.map(announced);
        broken.sh(stage);
        let problem = wait_for_cause(broken, reason, words);
        assert_eq!(copies::disagreement(broken, "nft", std::slice::from_ref(&problem)), None, "{stage}");
        wait_until("a condition", PATIENCE, || !true_conditions(cluster, broken).is_empty());
        assert_eq!(others.map(|node| true_conditions(cluster, node)), ["", ""], "{stage}");
        let script = mend.strip_prefix("$ ").map_or(mend.into(), |start| advised(&problem, &[start]));
        (if script.starts_with("kubectl") { &cluster.master127 } else { broken }).sh(&script);
        wait_for_recovery(cluster);
        assert_eq!(others.map(announced), before, "{stage}");
    }
}

pub fn a_tunnel_that_the_network_blocks_is_noticed(cluster: &Cluster) {
    cluster.router.sh("sysctl -qw net.bridge.bridge-nf-call-iptables=1
                       iptables -I FORWARD -d 192.0.2.129 -p udp --dport 8472 -j DROP");
    wait_for_cause(&cluster.worker129, "PodTunnelSilent", "8472");
    cluster.router.sh("iptables -D FORWARD 1");
    wait_for_recovery(cluster);
}

pub fn an_outage_of_dns_sets_no_condition(cluster: &Cluster) {
    cluster.kubectl("-n kube-system scale deployment coredns --replicas 0");
    for node in cluster.nodes() {
        assert_eq!(wait_for_cause(node, "ClusterDnsUnreachable", "CoreDNS").severity, Severity::Warning);
        assert_eq!(true_conditions(cluster, node), "");
    }
    cluster.kubectl("-n kube-system scale deployment coredns --replicas 2");
    wait_for_recovery(cluster);
}
