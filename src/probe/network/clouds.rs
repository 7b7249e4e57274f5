//! What the clouds' plugins write once for each pod, and the node's own services then undo.

use std::collections::BTreeSet;
use std::io;

use super::pods::Pod;
use super::view::{Attached, View, ip_version};
use super::{LINK_BROKEN, ROUTE_BROKEN};
use crate::host::netlink::MAIN_TABLE;
use crate::model::Fault;
use crate::model::variant::{pod_link_broken, pod_route_broken};

/// The flags of a complete and permanent entry in /proc/PID/net/arp.
const PINNED: &str = "0x6";
/// The AWS plugin gives every pod a rule at this priority, and one more to a pod on a secondary interface.
const TO_POD_PRIORITY: u32 = 512;

/// The plugin pins the veth's MAC address in the pod's ARP table, and udev may replace that address just after.
pub fn check_pinned_mac(view: &View<'_>, attached: &Attached) -> Option<Fault> {
    let veth = view.links.get(&attached.veth.filter(|_| view.addon.has_several_uplinks)?)?;
    let own = veth.mac.filter(|_| veth.master.is_none())?.map(|byte| format!("{byte:02x}")).join(":");
    let gateway = attached.pod.gateway?.to_string();
    let table = view.root.read_text(format!("/proc/{}/net/arp", attached.pod.pid)).ok()?;
    let pinned = table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [address, _, PINNED, mac, _, "eth0"] if address == gateway => Some(mac),
        _ => None,
    })?;
    (pinned != own).then(|| {
        let fault = Fault::new(LINK_BROKEN).variant(pod_link_broken::MAC_CHANGED);
        fault.field("link", &veth.name).field("mac", pinned).evidence(&veth.name, format!("has {own}"))
    })
}

/// Without its rules, a pod with an address of a secondary interface sends through the first, and the VPC drops that.
pub fn check_aws_rules<'a>(view: &'a View<'_>) -> io::Result<Vec<(&'a Pod, Fault)>> {
    if view.addon.name != "AWS VPC CNI" {
        return Ok(Vec::new());
    }
    let rules = view.netlink.rules(true)?.into_iter().filter(|rule| rule.priority == TO_POD_PRIORITY);
    let ruled: BTreeSet<_> = rules.filter_map(|rule| Some(rule.to?.addr())).collect();
    let lacking: Vec<_> =
        view.endpoints().filter(|it| it.address.is_ipv4() && !ruled.contains(&it.address)).collect();
    let secondary = || {
        view.netlink.routes_where(|route| {
            let is_default = route.destination.prefix_len() == 0 && route.destination.addr().is_ipv4();
            route.is_unicast && is_default && route.table != MAIN_TABLE
        })
    };
    if lacking.is_empty() || secondary()?.is_empty() {
        return Ok(Vec::new());
    }
    let mut fault = Fault::new(ROUTE_BROKEN).variant(pod_route_broken::RULES_LOST);
    if view.root.exists("/run/systemd/netif/state") {
        fault = fault.field("culprit", "systemd-networkd");
    }
    Ok(lacking.iter().map(|it| (it.pod, fault.clone().field("family", ip_version(it.address)))).collect())
}
