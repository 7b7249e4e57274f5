//! The ways of the pods' packets, as far as saved links and routes show them.

use std::net::IpAddr;

use ipnet::IpNet;

use super::links::Saved;
use crate::host::netlink::Link;
use crate::host::{Root, Snapshot};
use crate::probe::network::firewall::saved::network;
use crate::probe::network::firewall::topology::{End, Topology};
use crate::probe::network::tunnel::Reached;
use crate::probe::network::view::{FAR, Uplink, is_link_local, other_host};

pub struct SavedTopology<'a> {
    node: &'a Snapshot,
    /// Each link with its addresses.
    links: Vec<(Link, Vec<IpNet>)>,
    homes: &'a [&'a str],
    routes: Vec<Route<'a>>,
}

/// A unicast route of the main table. A default route has no destination.
struct Route<'a> {
    destination: Option<IpNet>,
    gateway: Option<IpAddr>,
    link: &'a str,
}

fn after<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_whitespace().skip_while(|word| *word != key).nth(1)
}

impl<'a> Route<'a> {
    fn read(line: &'a str) -> Option<Self> {
        let first = line.split_whitespace().next().filter(|_| after(line, "table").is_none())?;
        let destination = if first == "default" { None } else { Some(network(first)?) };
        let gateway = after(line, "via").and_then(|address| address.parse().ok());
        Some(Self { destination, gateway, link: after(line, "dev")? })
    }
}

impl<'a> SavedTopology<'a> {
    /// `homes` names the links through which the node reaches its live pods.
    pub fn new(node: &'a Snapshot, saved: &[Saved<'_>], homes: &'a [&'a str], routes: &'a str) -> Self {
        let links = saved.iter().map(|link| (link.to_link(saved), link.addresses().collect())).collect();
        Self { node, links, homes, routes: routes.lines().filter_map(Route::read).collect() }
    }

    fn address(&self, link: &Link, like: IpAddr) -> Option<IpAddr> {
        let (_, addresses) = self.links.iter().find(|(own, _)| own.index == link.index)?;
        addresses.iter().map(IpNet::addr).find(|own| own.is_ipv4() == like.is_ipv4())
    }

    /// One peer of each of flannel's tunnels. `entries` is the output of `bridge fdb show`.
    pub fn peers(&self, entries: &str) -> Vec<Reached> {
        let peer = |tunnel: &Link| {
            let mut own = entries.lines().filter(|line| after(line, "dev") == Some(&tunnel.name));
            let node = own.find_map(|line| after(line, "dst")?.parse().ok())?;
            let subnet = self.routes.iter().filter(|it| it.link == tunnel.name).find_map(|it| it.gateway)?;
            Some(Reached { tunnel: tunnel.index, node, subnet })
        };
        let links = self.links.iter().map(|(link, _)| link);
        links
            .filter(|link| link.vxlan.is_some() && link.name.starts_with("flannel"))
            .filter_map(peer)
            .collect()
    }
}

impl Topology for SavedTopology<'_> {
    fn root(&self) -> &Root {
        &self.node.root
    }

    /// A routed pod has a route of its own. Of the pods on a bridge, only the subnet is known.
    fn pods(&self) -> Vec<End<'_>> {
        let mut pods = Vec::new();
        for (link, addresses) in
            self.links.iter().filter(|(link, _)| self.homes.contains(&link.name.as_str()))
        {
            let routed = self.routes.iter().filter(|it| it.link == link.name).filter_map(|it| it.destination);
            let ranges: Vec<_> = match link.kind.as_str() {
                "bridge" => addresses.iter().map(IpNet::trunc).collect(),
                _ => routed.filter(|range| !is_link_local(range.addr())).collect(),
            };
            pods.extend(ranges.into_iter().map(|range| End { range, link }));
        }
        pods
    }

    fn link(&self, index: u32) -> Option<&Link> {
        self.links.iter().map(|(link, _)| link).find(|link| link.index == index)
    }

    fn uplink(&self, like: IpAddr) -> Option<Uplink> {
        let is_of_family = |address: &IpAddr| address.is_ipv4() == like.is_ipv4();
        let is_default =
            |it: &&Route<'_>| it.destination.is_none() && it.gateway.as_ref().is_none_or(is_of_family);
        let route = self.routes.iter().find(is_default);
        let node_ip = self.node.layout.kubelet.config.node_ips.iter().copied().find(is_of_family);
        let holds = |addresses: &[IpNet], address| addresses.iter().any(|own| own.addr() == address);
        let (link, addresses) = match route {
            Some(route) => self.links.iter().find(|(link, _)| link.name == route.link)?,
            None => {
                self.links.iter().find(|(_, addresses)| node_ip.is_some_and(|it| holds(addresses, it)))?
            }
        };
        let subnets = addresses.iter().copied().filter(|own| is_of_family(&own.addr()));
        let gateway = route.and_then(|route| route.gateway).filter(|gateway| !is_link_local(*gateway));
        Some(Uplink {
            link: link.index,
            address: node_ip.or_else(|| self.address(link, like))?,
            neighbour: gateway.or_else(|| other_host(subnets, |host| holds(addresses, host))),
            far: FAR.into_iter().find(is_of_family)?,
        })
    }

    fn source(&self, pod: End<'_>) -> Option<IpAddr> {
        self.address(pod.link, pod.range.addr()).or_else(|| Some(self.uplink(pod.range.addr())?.address))
    }
}
