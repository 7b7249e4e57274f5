//! Routes of both families and of every table, as `ip route show table all` shows them.

use std::io;
use std::net::IpAddr;

use ipnet::IpNet;
use netlink_packet_core::{Emitable, parse_ip, parse_u32};
use netlink_packet_route::AddressFamily;
use netlink_packet_route::route::RouteHeader;
pub use netlink_packet_route::route::RouteType;
use nix::libc::{RTA_DST, RTA_GATEWAY, RTA_MULTIPATH, RTA_OIF, RTA_PRIORITY, RTA_TABLE, RTM_GETROUTE};

use super::Netlink;
use super::attribute::Attributes;

pub const MAIN_TABLE: u32 = 254;
const HOP_BYTES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub table: u32,
    pub destination: IpNet,
    /// False for a local, broadcast, blackhole or unreachable route.
    pub is_unicast: bool,
    pub kind: RouteType,
    pub metric: u32,
    pub next_hops: Vec<NextHop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NextHop {
    /// The index of its link.
    pub link: u32,
    pub gateway: Option<IpAddr>,
}

impl Netlink {
    pub fn routes(self) -> io::Result<Vec<Route>> {
        self.routes_where(|_| true)
    }

    /// Holds only the wanted routes in memory, however many the node has.
    pub fn routes_where(self, is_wanted: impl Fn(&Route) -> bool) -> io::Result<Vec<Route>> {
        self.of_routes(|route| Some(route).filter(&is_wanted))
    }

    /// Holds only what `take` makes of each route.
    pub fn of_routes<T>(self, take: impl Fn(Route) -> Option<T>) -> io::Result<Vec<T>> {
        self.dump(RTM_GETROUTE, &RouteHeader::default(), |payload| {
            Ok(parse(&RouteHeader::parse(payload)?, payload).and_then(&take))
        })
    }
}

fn parse(header: &RouteHeader, payload: &[u8]) -> Option<Route> {
    let mut destination = match header.address_family {
        AddressFamily::Inet => IpAddr::from([0_u8; 4]),
        AddressFamily::Inet6 => IpAddr::from([0_u8; 16]),
        _ => return None,
    };
    let (mut table, mut metric, mut next_hops) = (header.table.into(), 0, Vec::new());
    let (mut link, mut gateway) = (None, None);
    for (kind, value) in Attributes::after(header.buffer_len(), payload).all() {
        match kind {
            RTA_TABLE => table = parse_u32(value).ok()?,
            RTA_PRIORITY => metric = parse_u32(value).ok()?,
            RTA_DST => destination = parse_ip(value).ok()?,
            RTA_OIF => link = parse_u32(value).ok(),
            RTA_GATEWAY => gateway = parse_ip(value).ok(),
            RTA_MULTIPATH => next_hops.extend(multipath(value)),
            _ => {}
        }
    }
    next_hops.extend(link.map(|link| NextHop { link, gateway }));
    let destination = IpNet::new(destination, header.destination_prefix_length).ok()?;
    let kind = header.kind;
    Some(Route { table, destination, is_unicast: kind == RouteType::Unicast, kind, metric, next_hops })
}

/// Each hop is a `struct rtnexthop`, with its length first and its link's index last, and then its attributes.
fn multipath(mut hops: &[u8]) -> impl Iterator<Item = NextHop> {
    std::iter::from_fn(move || {
        let hop;
        (hop, hops) = hops.split_at_checked(u16::from_ne_bytes(*hops.first_chunk()?).into())?;
        let link = parse_u32(hop.get(4..HOP_BYTES)?).ok()?;
        Some(NextHop { link, gateway: Attributes::after(HOP_BYTES, hop).ip(RTA_GATEWAY) })
    })
}
