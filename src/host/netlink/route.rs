//! Routes of both families and of every table, as `ip route show table all` shows them.

use std::io;
use std::net::IpAddr;

use ipnet::IpNet;
use netlink_packet_core::Parseable;
use netlink_packet_route::AddressFamily;
pub use netlink_packet_route::route::RouteType;
use netlink_packet_route::route::{RouteAddress, RouteAttribute, RouteHeader, RouteMessage};
use nix::libc::RTM_GETROUTE;

use super::Netlink;

pub const MAIN_TABLE: u32 = 254;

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
        self.dump(RTM_GETROUTE, &RouteHeader::default(), |payload| {
            Ok(convert(&RouteMessage::parse(payload)?).filter(&is_wanted))
        })
    }
}

fn convert(RouteMessage { header, attributes, .. }: &RouteMessage) -> Option<Route> {
    let mut destination = match header.address_family {
        AddressFamily::Inet => IpAddr::from([0_u8; 4]),
        AddressFamily::Inet6 => IpAddr::from([0_u8; 16]),
        _ => return None,
    };
    let (mut table, mut metric, mut next_hops) = (header.table.into(), 0, Vec::new());
    for attribute in attributes {
        match attribute {
            RouteAttribute::Table(number) => table = *number,
            RouteAttribute::Priority(number) => metric = *number,
            RouteAttribute::Destination(address) => destination = ip(address)?,
            RouteAttribute::Oif(link) => next_hops.push(next_hop(*link, attributes)),
            RouteAttribute::MultiPath(hops) => {
                next_hops.extend(hops.iter().map(|hop| next_hop(hop.interface_index, &hop.attributes)));
            }
            _ => {}
        }
    }
    let destination = IpNet::new(destination, header.destination_prefix_length).ok()?;
    let kind = header.kind;
    Some(Route { table, destination, is_unicast: kind == RouteType::Unicast, kind, metric, next_hops })
}

fn next_hop(link: u32, attributes: &[RouteAttribute]) -> NextHop {
    let gateway = attributes.iter().find_map(|attribute| match attribute {
        RouteAttribute::Gateway(address) => ip(address),
        _ => None,
    });
    NextHop { link, gateway }
}

fn ip(address: &RouteAddress) -> Option<IpAddr> {
    match *address {
        RouteAddress::Inet(address) => Some(address.into()),
        RouteAddress::Inet6(address) => Some(address.into()),
        _ => None,
    }
}
