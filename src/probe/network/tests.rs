//! What needs a kernel is tested in the lab.

use super::*;
use crate::host::netlink::Neighbour;
use crate::host::scratch::Scratch;

#[test]
fn a_pod_is_known_by_its_cgroup_under_each_driver() {
    let uid = "3f2a9c1e-7b44-4d0a-9e55-0c6d1b2a8f77";
    let slice = format!("0::/kubepods.slice/kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
    for cgroup in [
        format!("4:cpu:/kubepods/pod{uid}/ab12\n"),
        format!("0::/../../pod{uid}/ab12\n"),
        format!("{slice}/crio-ab12.scope\n"),
    ] {
        assert_eq!(pods::uid_in(&cgroup).as_deref(), Some(uid), "{cgroup}");
    }
    for cgroup in [format!("{slice}/crio-conmon-ab12.scope\n"), "0::/system.slice/podman.service\n".into()] {
        assert_eq!(pods::uid_in(&cgroup), None, "{cgroup}");
    }
}

#[test]
fn only_a_known_chain_of_plugins_is_judged() {
    let datapath = |kinds: &[&str]| {
        let plugin = |kind: &&str| cni::PluginInUse { kind: (*kind).into(), ..Default::default() };
        AddOn::of(&kinds.iter().map(plugin).collect::<Vec<_>>()).map(|addon| addon.datapath).ok()
    };
    assert_eq!(datapath(&["calico", "portmap", "bandwidth"]), Some(Datapath::Routed));
    assert_eq!(datapath(&["bridge"]), Some(Datapath::Switched));
    assert_eq!(datapath(&["macvlan", "tuning"]), Some(Datapath::Direct));
    assert_eq!(
        [datapath(&["aws-cni", "cilium-cni"]), datapath(&["weave-net"]), datapath(&["ptp", "sbr"])],
        [None; 3]
    );
}

#[test]
fn the_last_line_that_would_be_applied_is_named() {
    let node = Scratch::stopped("kubeadm");
    let found =
        || sysctl::configured(&node.root, &["ipv4/ip_forward"]).map(|it| (it.file, it.line, it.value));
    node.write("/usr/lib/sysctl.d/99-z.conf", "net.ipv4.ip_forward = 1\n");
    node.write("/etc/sysctl.d/60-cis.conf", "# net.ipv4.ip_forward = 1\n-net/ipv4/ip_forward=0\n");
    assert_eq!(found(), Some(("/usr/lib/sysctl.d/99-z.conf".into(), 1, "1".into())));
    node.write("/etc/sysctl.d/99-z.conf", "");
    assert_eq!(found(), Some(("/etc/sysctl.d/60-cis.conf".into(), 2, "0".into())));
    assert_eq!(sysctl::key("ipv4/conf/flannel.1/forwarding"), "net.ipv4.conf.flannel/1.forwarding");
}

#[test]
fn a_peer_needs_all_three_entries_and_its_old_mac_does_no_harm() {
    let entry =
        |address: [u8; 4], mac| Neighbour { address: address.into(), mac: [mac; 6], is_permanent: true };
    let entries = [entry([192, 0, 2, 7], 1), entry([192, 0, 2, 7], 2)];
    let (neighbours, gateways) = ([entry([10, 244, 7, 0], 2)], [std::net::IpAddr::from([10, 244, 7, 0])]);
    let lacks = |entries: &[Neighbour], neighbours: &[Neighbour], gateways: &[std::net::IpAddr]| {
        tunnel::compare(entries, neighbours, &gateways.iter().copied().collect())
            .1
            .into_values()
            .collect::<Vec<_>>()
    };
    assert!(lacks(&entries, &neighbours, &gateways).is_empty());
    assert_eq!(lacks(&entries, &neighbours, &[]), ["route"]);
    assert_eq!(lacks(&entries, &[], &gateways), ["neighbour entry"]);
    assert_eq!(lacks(&[], &neighbours, &gateways), ["forwarding entry"]);
}

#[test]
fn a_statistic_is_summed_over_the_cpus_by_its_header() {
    let table = "entries  found drop\n00000010  00000000 0000000a\n00000010  00000001 00000011\n";
    assert_eq!(
        [tables::column_sum(table, "drop"), tables::column_sum(table, "early_drop")],
        [Some(27), None]
    );
}
