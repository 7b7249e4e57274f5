//! These only read. The lab's CNI tests cover bridges and routes that are made for the purpose.

use std::os::unix::fs::symlink;
use std::path::Path;

use super::*;
use crate::host::scratch::Scratch;

#[test]
fn the_loopback_link_has_its_address_and_its_local_route() {
    let netlink = Netlink::through(&Root::own(), std::process::id()).unwrap();
    let lo = netlink.links().unwrap().into_iter().find(|link| link.name == "lo").unwrap();
    assert_eq!((lo.index, lo.is_up, &*lo.kind, lo.master), (1, true, "", None));
    assert_eq!(["lo", "no-such-link"].map(|name| netlink.link(name).unwrap()), [Some(lo.clone()), None]);
    assert!(lo.mtu >= 1280);
    let address = Address { link: 1, address: "127.0.0.1/8".parse().unwrap() };
    assert!(netlink.addresses().unwrap().contains(&address));
    let local = Route {
        table: 255,
        destination: "127.0.0.1/32".parse().unwrap(),
        is_unicast: false,
        kind: RouteType::Local,
        metric: 0,
        next_hops: vec![NextHop { link: 1, gateway: None }],
    };
    assert!(netlink.routes().unwrap().contains(&local));
}

#[test]
fn a_copy_or_a_scratch_tree_never_reaches_this_machines_network() {
    let own = std::process::id();
    assert!(Netlink::through(&Root::at(Path::new("/"), false).unwrap(), own).is_none());
    let node = Scratch::stopped("kubeadm");
    node.write("/proc/1/net/dev", &fs::read_to_string("/proc/self/net/dev").unwrap());
    symlink(format!("/proc/{own}"), node.path("/proc/2")).unwrap();
    assert!(Netlink::of(&node.root).is_none() && Netlink::through(&node.root, 2).is_none());
}
