//! The node's network and its live pods, as one look finds them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::rc::Rc;

use ipnet::IpNet;

use super::addon::{AddOn, Datapath};
use super::pods::Pod;
use crate::host::netlink::{Address, Link, Netlink, Query, RouteType};
use crate::host::{Root, Snapshot};
use crate::model::Fault;

/// Addresses that are reserved for documentation stand for "anywhere else". Nothing is sent to them.
pub const FAR: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(203, 0, 113, 77)),
    IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0xffff, 0, 0, 0, 0, 0x77)),
];
const MAX_PODS_NAMED: usize = 3;

pub struct View<'a> {
    pub root: &'a Root,
    pub netlink: Netlink,
    pub addon: AddOn,
    pub links: BTreeMap<u32, Link>,
    pub addresses: Vec<Address>,
    pub pods: Vec<Attached>,
    /// At most one of each family.
    pub uplinks: Vec<Uplink>,
    /// By the tunnel's index. Each costs a dump of all routes, so it is made once.
    gateways: RefCell<BTreeMap<u32, Rc<BTreeSet<IpAddr>>>>,
}

pub struct Attached {
    pub pod: Pod,
    /// The node's end of the pod's veth. It is unknown from inside a pod, where PIDs mean other processes.
    pub veth: Option<u32>,
    /// The link through which the node reaches the pod: its bridge, or else its veth.
    pub home: Option<u32>,
}

/// The node's way to its LAN and beyond, in one family.
#[derive(Clone, Copy, Debug)]
pub struct Uplink {
    pub link: u32,
    /// The node's own address.
    pub address: IpAddr,
    /// The gateway, or else another address of the LAN.
    pub neighbour: Option<IpAddr>,
    pub far: IpAddr,
}

/// One address of one pod whose packets the kernel routes.
#[derive(Clone, Copy)]
pub struct Endpoint<'a> {
    pub pod: &'a Pod,
    pub address: IpAddr,
    pub home: &'a Link,
}

impl<'a> View<'a> {
    /// `pods` must have been listed first, so that the links of each were there before they are read.
    pub fn read(node: &'a Snapshot, netlink: Netlink, addon: AddOn, pods: Vec<Pod>) -> io::Result<Self> {
        let links = netlink.links()?.into_iter().map(|link| (link.index, link)).collect();
        let (root, addresses) = (&node.root, netlink.addresses()?);
        let (attached, uplinks, gateways) = Default::default();
        let mut view = Self { root, netlink, addon, links, addresses, pods: attached, uplinks, gateways };
        // Calico's config is the same in its eBPF mode, which makes this link.
        if view.addon.name == "Calico" && view.named("bpfin.cali").is_some() {
            view.addon.datapath = Datapath::Bpf;
        }
        view.pods = pods.into_iter().map(|pod| view.attach(pod)).collect();
        for far in FAR {
            let uplink = view.find_uplink(far, &node.layout.kubelet.config.node_ips);
            view.uplinks.extend(uplink);
        }
        Ok(view)
    }

    fn attach(&self, pod: Pod) -> Attached {
        let bridge = self.addon.bridge.as_ref().and_then(|name| self.named(name));
        if !self.root.is_own() {
            let way = pod.addresses.first().and_then(|to| self.netlink.way(Query::to(*to)).ok()?);
            let veth = way.and_then(|way| self.links.get(&way.link)).filter(|link| is_pod_veth(link));
            return Attached { pod, veth: None, home: veth.or(bridge).map(|link| link.index) };
        }
        let namespace = self.netlink.namespace_of(pod.pid).ok().flatten();
        let leads_there =
            |link: &&Link| link.peer.map(|peer| peer.namespace) == namespace && is_pod_veth(link);
        // The cluster's network is set up before any that Multus adds, so its link has the lowest index.
        // AWS routes a pod with security groups of its own through a VLAN, apart from the node.
        let veth = self.links.values().find(leads_there).filter(|link| !link.name.starts_with("vlan"));
        Attached {
            pod,
            veth: veth.map(|link| link.index),
            home: veth.map(|link| link.master.unwrap_or(link.index)),
        }
    }

    fn find_uplink(&self, far: IpAddr, node_ips: &[IpAddr]) -> Option<Uplink> {
        let is_of_family = |address: &IpAddr| address.is_ipv4() == far.is_ipv4();
        let way =
            self.netlink.way(Query::to(far)).ok().flatten().filter(|way| way.kind == RouteType::Unicast);
        let chosen = node_ips.iter().filter(|address| is_of_family(address)).find_map(|it| self.holder(*it));
        let address = chosen.map(|own| own.address.addr()).or_else(|| way?.source)?;
        let link = way.map(|way| way.link).or_else(|| Some(chosen?.link))?;
        let on_lan = || {
            let own = self.addresses.iter().filter(|own| own.link == link).map(|own| own.address);
            other_host(own.filter(|own| is_of_family(&own.addr())), |host| self.holder(host).is_some())
        };
        let gateway = way.and_then(|way| way.gateway).filter(|it| is_of_family(it) && !is_link_local(*it));
        let is_loopback = self.name(link) == "lo";
        (!is_loopback).then(|| Uplink { link, address, neighbour: gateway.or_else(on_lan), far })
    }

    pub fn gateways(&self, tunnel: &Link) -> io::Result<Rc<BTreeSet<IpAddr>>> {
        if let Some(known) = self.gateways.borrow().get(&tunnel.index) {
            return Ok(known.clone());
        }
        let gateways = Rc::new(super::tunnel::gateways(self.netlink, tunnel)?);
        self.gateways.borrow_mut().insert(tunnel.index, gateways.clone());
        Ok(gateways)
    }

    pub fn named(&self, name: &str) -> Option<&Link> {
        self.links.values().find(|link| link.name == name)
    }

    pub fn name(&self, index: u32) -> &str {
        self.links.get(&index).map_or("?", |link| &link.name)
    }

    /// The node's own address of this value.
    pub fn holder(&self, address: IpAddr) -> Option<&Address> {
        self.addresses.iter().find(|own| own.address.addr() == address)
    }

    pub fn uplink_for(&self, address: IpAddr) -> Option<&Uplink> {
        self.uplinks.iter().find(|uplink| uplink.far.is_ipv4() == address.is_ipv4())
    }

    pub fn endpoints(&self) -> impl Iterator<Item = Endpoint<'_>> {
        let routed = self.pods.iter().filter(|_| self.addon.datapath == Datapath::Routed);
        routed.filter_map(|it| Some((&it.pod, self.links.get(&it.home?)?))).flat_map(|(pod, home)| {
            pod.addresses.iter().map(move |address| Endpoint { pod, address: *address, home })
        })
    }

    /// Whether this is the pods' bridge or one of their veths.
    pub fn is_pods_link(&self, link: &Link) -> bool {
        self.addon.bridge.as_ref() == Some(&link.name)
            || self.pods.iter().any(|it| [it.veth, it.home].contains(&Some(link.index)))
    }

    /// The value of a sysctl under `net`, given with slashes.
    pub fn sysctl(&self, path: &str) -> Option<u64> {
        super::sysctl::read(self.root, path)
    }

    /// Adds the field `pods`, which names the first few of them.
    pub fn blame(&self, fault: Fault, pods: &[&Pod]) -> Fault {
        let name = |pod: &&Pod| {
            let address = || pod.addresses.first().map(IpAddr::to_string);
            pod.name(self.root).or_else(address).unwrap_or_else(|| pod.uid.clone())
        };
        let names: Vec<_> = pods.iter().take(MAX_PODS_NAMED).map(name).collect();
        let listed = match pods.len() - names.len() {
            0 if names.len() == 1 => format!("the pod {}", names.join(", ")),
            0 => format!("the pods {}", names.join(", ")),
            more => format!("the pods {} and {more} more", names.join(", ")),
        };
        match names.first().and_then(|name| name.split_once('/')) {
            Some((namespace, name)) => fault.field("pod_namespace", namespace).field("pod_name", name),
            None => fault,
        }
        .field("pods", listed)
    }
}

/// An address on one of these subnets that is not the node's own.
pub fn other_host(subnets: impl Iterator<Item = IpNet>, is_own: impl Fn(IpAddr) -> bool) -> Option<IpAddr> {
    let lans = subnets.filter(|own| !is_link_local(own.addr()));
    let mut hosts = lans.flat_map(|lan| lan.hosts().take(4).filter(move |host| *host != lan.network()));
    hosts.find(|host| !is_own(*host))
}

fn is_pod_veth(link: &Link) -> bool {
    link.peer.is_some() && matches!(link.kind.as_str(), "veth" | "netkit")
}

pub fn is_link_local(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}

/// The `ip` command's option for the family of this address.
pub fn ip_version(address: IpAddr) -> u8 {
    if address.is_ipv4() { 4 } else { 6 }
}
