//! The state of the links between a live pod and the LAN. Flags decide, never the operational state.

use super::LINK_BROKEN;
use super::addon::Datapath;
use super::view::{Attached, View};
use crate::host::netlink::{Link, Query};
use crate::model::variant::pod_link_broken as wording;
use crate::model::{Fault, Severity};

/// What is wrong between this pod and the node.
pub fn check(view: &View<'_>, attached: &Attached) -> Option<Fault> {
    let link = |index: Option<u32>| view.links.get(&index?);
    let (veth, home) = (link(attached.veth), link(attached.home));
    // A pod with the right to administer its network can do these two to itself, so they are only warnings.
    let own_doing = |variant| Some(Fault::new(LINK_BROKEN).variant(variant).severity(Severity::Warning));
    if attached.pod.has_lost_interface {
        return own_doing(wording::INTERFACE_GONE);
    }
    // Open vSwitch's own master link is always down.
    let bridge = home.filter(|home| home.kind == "bridge");
    if let Some(down) = bridge.into_iter().chain(veth).find(|link| !link.is_up) {
        return Some(broken(down));
    }
    if let Some(veth) = veth {
        if !veth.has_carrier {
            return own_doing(wording::POD_END_DOWN).map(|fault| fault.field("link", &veth.name));
        }
        if veth.is_blocked {
            return Some(broken(veth).variant(wording::PORT_BLOCKED));
        }
        if let Some(wanted) = view.addon.bridge.as_ref().filter(|name| is_astray(view, attached, veth, name))
        {
            let variant =
                if view.named(wanted).is_some() { wording::NO_MASTER } else { wording::BRIDGE_GONE };
            return Some(broken(veth).variant(variant).field("bridge", wanted));
        }
    }
    lost_gateway(view, attached, home?)
}

/// A pod from the time of another config has a way of its own, and needs no place on today's bridge.
fn is_astray(view: &View<'_>, attached: &Attached, veth: &Link, bridge: &str) -> bool {
    let taken = || Some(view.netlink.way(Query::to(*attached.pod.addresses.first()?)).ok()??.link);
    match veth.master {
        None => taken() != Some(veth.index),
        Some(master) => view.named(bridge).is_some_and(|it| it.index != master && taken() == Some(it.index)),
    }
}

fn lost_gateway(view: &View<'_>, attached: &Attached, home: &Link) -> Option<Fault> {
    let is_nodes = view.addon.owns_gateway && view.addon.datapath == Datapath::Routed;
    let gateway = attached.pod.gateway.filter(|gateway| is_nodes && view.holder(*gateway).is_none())?;
    // A bridge with a port on the LAN may leave the routing to a router there.
    let is_on_lan = view.links.values().any(|port| port.master == Some(home.index) && port.peer.is_none());
    let is_proxied = view.sysctl(&format!("ipv4/conf/{}/proxy_arp", home.name)) == Some(1);
    let prefix = attached.pod.prefix_len.filter(|_| home.kind == "bridge").unwrap_or(32);
    (!is_on_lan && !is_proxied)
        .then(|| broken(home).variant(wording::GATEWAY_GONE).field("address", format!("{gateway}/{prefix}")))
}

/// The link that has the node's address carries every pod's packets to the rest of the cluster.
pub fn check_uplink(view: &View<'_>) -> Option<Fault> {
    let used = view
        .uplinks
        .iter()
        .filter(|it| view.endpoints().any(|pod| pod.address.is_ipv4() == it.far.is_ipv4()));
    let mut links = used.filter_map(|uplink| view.links.get(&uplink.link));
    let link = links.find(|link| !link.is_up || !link.has_carrier)?;
    Some(if link.is_up { broken(link).variant(wording::NO_CARRIER) } else { broken(link) })
}

fn broken(link: &Link) -> Fault {
    Fault::new(LINK_BROKEN).field("link", &link.name)
}
