//! The repairs of the pod network, under the shipped unit and beside running pods.

use std::collections::BTreeSet;

use nodehound::model::ChangeKind::{FixPlanned, Fixed};

use crate::harness::{CONFLIST, Node, PATIENCE, wait_until};

const LEASES: &str = "/var/lib/cni/networks/lab";
const HOLDS: &str = "holds = { absent = '2s', boot = '0s' }";

/// The addresses that live network namespaces have, once for each namespace.
fn addresses_in_use(node: &Node) -> Vec<String> {
    let script =
        "for name in $(ls /run/netns); do ip -n $name -o -4 address show dev eth0 2>/dev/null || :; done";
    node.sh(script).lines().filter_map(|line| line.split_whitespace().nth(3)).map(String::from).collect()
}

#[test]
fn leaked_leases_are_freed_and_forwarding_is_turned_on() {
    let node = Node::boot(&[]);
    node.sh(&format!(
        r#"jq '.plugins[0].ipam.rangeEnd = "10.244.0.40"' {CONFLIST} >/root/conf; cat /root/conf >{CONFLIST}"#
    ));
    node.start_pod("default", "old", "sleep 6000");
    node.wait_for_sh("kubectl wait --for=condition=Ready pod/old --timeout=5s");
    a_full_pool_heals_while_pods_come_and_go(&node);
    forwarding_is_turned_on_and_off_again(&node);
}

fn a_full_pool_heals_while_pods_come_and_go(node: &Node) {
    let own = node.sh("kubectl get pod old -o 'jsonpath={.status.podIP}'");
    // The live pod's lease is made as old as the leaked ones. Two addresses stay free for the churn.
    node.sh(&format!(
        r"for host in $(seq 2 38); do
              [[ -e {LEASES}/10.244.0.$host ]] || printf '%064x\r\neth0' $host >{LEASES}/10.244.0.$host
          done
          touch -d '1 hour ago' {LEASES}/10.*"
    ));
    node.start_nodehound(HOLDS);
    let problem = node.wait_for_problem("IpamNearlyFull");
    assert_eq!(problem.fields["leaked"], "36", "{}", problem.summary);
    node.wait_for_change(FixPlanned, "IpamNearlyFull");

    let mut pods = 0;
    let mut churn = || {
        pods += 1;
        node.start_pod("default", &format!("churn-{pods}"), "sleep inf");
        node.sh(&format!("kubectl delete pod churn-{} --ignore-not-found --wait=false", pods - 4));
        let addresses = addresses_in_use(node);
        assert_eq!(addresses.iter().collect::<BTreeSet<_>>().len(), addresses.len(), "{addresses:?}");
    };
    let leaked = || node.sh(&format!("grep -l '^0\\{{60\\}}' {LEASES}/10.* || :")).lines().count();
    wait_until("the pool to fill", PATIENCE, || {
        churn();
        node.sh(&format!("ls {LEASES}/10.*")).lines().count() == 39
    });
    assert_eq!(leaked(), 36, "a dry run removes nothing");

    node.start_nodehound(&format!("fix.leaked-leases = 'on'\n{HOLDS}"));
    wait_until("the leaked leases to go", PATIENCE, || {
        churn();
        leaked() == 0
    });
    (0..8).for_each(|_| churn());
    node.sh(&format!("test -e {LEASES}/{own}"));
    node.wait_for_sh(&format!("kubectl wait --for=condition=Ready pod/churn-{pods} --timeout=5s"));
    node.wait_for_no_problems();

    let before = addresses_in_use(node);
    node.sh("nodehound undo");
    assert!(leaked() > 0, "undo puts back those that no pod has taken");
    for address in before.iter().filter(|address| addresses_in_use(node).contains(address)) {
        let lease = node.read(&format!("{LEASES}/{}", address.trim_end_matches("/24")));
        assert!(!lease.starts_with(&"0".repeat(60)), "{address} is a pod's");
    }
    node.sh(&format!("grep -l '^0\\{{60\\}}' {LEASES}/10.* | xargs rm"));
}

fn forwarding_is_turned_on_and_off_again(node: &Node) {
    let forwarding = || node.sh("sysctl -n net.ipv4.ip_forward net.ipv4.conf.cni0.forwarding");
    node.start_nodehound(&format!("fix.forwarding = 'on'\n{HOLDS}"));
    node.sh("sysctl -qw net.ipv4.ip_forward=0");
    node.wait_for_change(Fixed, "PodForwardingOff");
    assert_eq!(forwarding(), "1\n1");
    node.wait_for_no_problems();
    node.sh("nodehound undo");
    assert_eq!(forwarding(), "0\n0");
}
