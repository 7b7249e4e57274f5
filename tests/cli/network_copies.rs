//! `check --root` judges what a sosreport holds of the pod network.

use nodehound::demo::{SampleNode, sample};

use crate::harness::{Run, command};

const ROUTES: &str = "10.244.0.0/24 via 10.244.0.0 dev flannel.1 onlink\n10.244.1.0/24 dev cni0 scope link\n";

/// Each edit is a text of the saved links or routes, and what takes its place.
fn reasons((old, new): (&str, &str), forwarding: &str) -> Vec<String> {
    let node = SampleNode::new().unwrap();
    node.write(sample::LINKS, sample::HEALTHY_LINKS.replace(old, new)).unwrap();
    node.write("/sos_commands/networking/ip_route_show_table_all", ROUTES.replace(old, new)).unwrap();
    node.set_forwarding(forwarding).unwrap();
    let mut check = command(["check", "-o", "json", "--config"]);
    Run::of(check.arg(node.config()).arg("--root").arg(node.path("/"))).reasons()
}

#[test]
fn saved_links_routes_and_sysctls_are_judged() {
    let bridge_down = ("cni0: <BROADCAST,MULTICAST,UP,LOWER_UP>", "cni0: <BROADCAST,MULTICAST>");
    assert_eq!(reasons(("", ""), "1"), [""; 0]);
    assert_eq!(reasons(("", ""), "0"), ["PodForwardingOff"]);
    assert_eq!(reasons(bridge_down, "1"), ["PodLinkBroken"]);
    assert_eq!(reasons(("10.244.1.0/24 dev cni0 scope link", ""), "1"), ["PodRouteBroken"]);
    assert_eq!(reasons(("mtu 1500", "mtu 1400"), "1"), ["PodMtuTooLarge"]);
}

#[test]
fn a_node_with_no_live_pod_needs_no_forwarding() {
    assert_eq!(reasons(("master cni0 ", ""), "0"), [""; 0]);
}
