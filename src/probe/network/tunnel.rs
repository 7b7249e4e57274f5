//! The add-on's tunnels, and the three entries that flannel's VXLAN needs for each peer.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::IpAddr;

use super::TUNNEL_BROKEN;
use super::view::View;
use crate::host::netlink::{Link, Neighbour, Netlink};
use crate::model::variant::pod_tunnel_broken as wording;
use crate::model::{Fault, Severity};

pub const VXLAN_OVERHEAD: u32 = 50;
const MAX_PEERS_SHOWN: usize = 5;

/// The tunnels that this add-on makes, each with the bytes that it adds to a packet.
pub fn of_addon<'a>(view: &'a View<'_>) -> impl Iterator<Item = (&'a Link, u32)> {
    view.links.values().filter_map(|link| {
        // Canal is Calico's plugin over flannel's tunnel, and kube-router uses the bridge plugin.
        let overhead = match (view.addon.name, link.name.as_str()) {
            ("flannel" | "Calico", "flannel.ipip") | ("Calico", "tunl0") | ("bridge", "kube-tunnel-if") => 20,
            ("flannel" | "Calico", name) if name.starts_with("flannel") && link.vxlan.is_some() => {
                VXLAN_OVERHEAD
            }
            ("flannel" | "Calico", "flannel-wg") | ("Calico", "wireguard.cali") => 60,
            ("flannel", "flannel-wg-v6") | ("Calico", "wg-v6.cali") => 80,
            ("Calico", "vxlan.calico" | "vxlan-v6.calico") => VXLAN_OVERHEAD,
            _ => return None,
        };
        let is_over_ipv6 = link.vxlan.and_then(|vxlan| vxlan.local).is_some_and(|local| local.is_ipv6());
        Some((link, overhead + if is_over_ipv6 { 20 } else { 0 }))
    })
}

/// An idle tunnel, such as Calico's `tunl0` without IPIP, has no route to a peer.
pub fn has_routes(view: &View<'_>, tunnel: &Link) -> bool {
    tunnel.is_up && view.gateways(tunnel).is_ok_and(|gateways| !gateways.is_empty())
}

/// The next hops of the routes through a tunnel.
pub fn gateways(netlink: Netlink, tunnel: &Link) -> io::Result<BTreeSet<IpAddr>> {
    let gateways = netlink.of_routes(|route| {
        let hops = route.next_hops.iter().filter(|hop| route.is_unicast && hop.link == tunnel.index);
        Some(hops.filter_map(|hop| hop.gateway).collect::<Vec<_>>()).filter(|gateways| !gateways.is_empty())
    })?;
    Ok(gateways.into_iter().flatten().collect())
}

/// A peer that flannel's VXLAN reaches.
#[derive(Clone, Copy, Debug)]
pub struct Reached {
    pub tunnel: u32,
    /// The peer's own address, and the first address of its pods' subnet.
    pub node: IpAddr,
    pub subnet: IpAddr,
}

/// Adds one peer of each tunnel to `reached`, for the firewall's check.
pub fn check_flannel(view: &View<'_>, reached: &mut Vec<Reached>) -> io::Result<Option<Fault>> {
    if !view.links.values().any(|link| link.name.starts_with("flannel")) {
        return Ok(missing(view));
    }
    for (link, _) in of_addon(view) {
        let Some(vxlan) = link.vxlan else { continue };
        let (complete, broken) = peers(view.netlink, link, &*view.gateways(link)?)?;
        // Without a peer, no pod uses the tunnel.
        if complete.is_empty() && broken.is_empty() {
            continue;
        }
        let fault = Fault::new(TUNNEL_BROKEN).field("link", &link.name);
        if !link.is_up {
            return Ok(Some(fault));
        }
        if let Some(local) = vxlan.local.filter(|local| view.holder(*local).is_none()) {
            return Ok(Some(fault.variant(wording::ADDRESS_GONE).field("address", local)));
        }
        reached.extend(complete.first().map(|&(node, subnet)| Reached { tunnel: link.index, node, subnet }));
        let Some((peer, lacks)) = broken.first_key_value() else { continue };
        let fault = fault.variant(wording::PEERS_LOST).field("peer", peer).field("lacks", lacks);
        let fault = fault.field("count", broken.len()).field("total", broken.len() + complete.len());
        let shown = broken.iter().take(MAX_PEERS_SHOWN);
        let fault = shown
            .fold(fault, |fault, (peer, lacks)| fault.evidence(&link.name, format!("{peer} has no {lacks}")));
        // Beside peers that are whole, an odd entry may be that of a node which has left.
        return Ok(Some(if complete.is_empty() { fault } else { fault.severity(Severity::Warning) }));
    }
    Ok(None)
}

/// flanneld does not write down its backend, but only VXLAN's MTU is 50 below that of a link.
fn missing(view: &View<'_>) -> Option<Fault> {
    let mtu: u32 = view.addon.flannel_value(view.root, "FLANNEL_MTU")?.parse().ok()?;
    let addressed = view.addresses.iter().filter_map(|own| view.links.get(&own.link));
    let mtus: Vec<_> = addressed.filter(|link| !view.is_pods_link(link)).map(|link| link.mtu).collect();
    let is_vxlan = !mtus.contains(&mtu) && mtus.contains(&mtu.saturating_add(VXLAN_OVERHEAD));
    is_vxlan.then(|| {
        Fault::new(TUNNEL_BROKEN)
            .variant(wording::MISSING)
            .evidence("subnet.env", format!("FLANNEL_MTU={mtu}"))
    })
}

type Peers = (Vec<(IpAddr, IpAddr)>, BTreeMap<IpAddr, &'static str>);

/// The peers of a VXLAN tunnel, as [`compare`] gives them. A whole one has its node's address and its tunnel's.
pub fn peers(netlink: Netlink, tunnel: &Link, gateways: &BTreeSet<IpAddr>) -> io::Result<Peers> {
    let (entries, neighbours) =
        (netlink.forwarding_entries(tunnel.index)?, netlink.neighbours(tunnel.index)?);
    Ok(compare(&entries, &neighbours, gateways))
}

/// Gives the peers that have all three entries, and what each of the others lacks.
pub(super) fn compare(entries: &[Neighbour], neighbours: &[Neighbour], gateways: &BTreeSet<IpAddr>) -> Peers {
    let permanent = || neighbours.iter().filter(|it| it.is_permanent);
    let subnets: BTreeMap<_, _> = permanent().map(|it| (it.mac, it.address)).collect();
    let (mut complete, mut broken) = (BTreeMap::new(), BTreeMap::new());
    for entry in entries {
        match subnets.get(&entry.mac) {
            Some(subnet) if gateways.contains(subnet) => _ = complete.insert(entry.address, *subnet),
            Some(_) => _ = broken.insert(entry.address, "route"),
            None => _ = broken.insert(entry.address, "neighbour entry"),
        }
    }
    // A peer that has rebooted leaves an entry for its old MAC address behind.
    broken.retain(|peer, _| !complete.contains_key(peer));
    let forwarded: BTreeSet<_> = entries.iter().map(|entry| entry.mac).collect();
    let unforwarded = permanent().filter(|it| gateways.contains(&it.address) && !forwarded.contains(&it.mac));
    broken.extend(unforwarded.map(|it| (it.address, "forwarding entry")));
    if broken.is_empty() {
        let resolved: BTreeSet<_> = permanent().map(|it| it.address).collect();
        broken.extend(gateways.difference(&resolved).map(|gateway| (*gateway, "neighbour entry")));
    }
    (complete.into_iter().collect(), broken)
}
