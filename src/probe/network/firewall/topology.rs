//! What the search for a drop has to know of a node's network, so that a copy can stand in for a live node.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::host::Root;
use crate::host::netlink::{Link, Query};
use crate::probe::network::view::{Uplink, View};

/// A pod's address and the link through which the node reaches it. A range stands for all the pods in it.
#[derive(Clone, Copy)]
pub struct End<'a> {
    pub range: IpNet,
    pub link: &'a Link,
}

impl<'a> End<'a> {
    /// This end as one side of a packet.
    pub fn as_side(self) -> (IpNet, Option<&'a Link>) {
        (self.range, Some(self.link))
    }
}

pub trait Topology {
    fn root(&self) -> &Root;
    fn pods(&self) -> Vec<End<'_>>;
    fn link(&self, index: u32) -> Option<&Link>;
    /// The way out for packets of this address's family.
    fn uplink(&self, address: IpAddr) -> Option<Uplink>;
    /// The address from which the node calls a pod.
    fn source(&self, pod: End<'_>) -> Option<IpAddr>;
}

impl Topology for View<'_> {
    fn root(&self) -> &Root {
        self.root
    }

    fn pods(&self) -> Vec<End<'_>> {
        self.endpoints().map(|it| End { range: it.address.into(), link: it.home }).collect()
    }

    fn link(&self, index: u32) -> Option<&Link> {
        self.links.get(&index)
    }

    fn uplink(&self, address: IpAddr) -> Option<Uplink> {
        self.uplink_for(address).copied()
    }

    fn source(&self, pod: End<'_>) -> Option<IpAddr> {
        self.netlink.way(Query::to(pod.range.addr())).ok()??.source
    }
}
