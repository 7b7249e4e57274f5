//! Neighbours and forwarding entries, as `ip neighbour` and `bridge fdb` show them.

use std::io;
use std::net::IpAddr;

use netlink_packet_route::AddressFamily;
use netlink_packet_route::link::LinkHeader;
use netlink_sys::protocols::NETLINK_ROUTE;
use nix::libc::{NDA_DST, NDA_LLADDR, NUD_PERMANENT, RTM_GETNEIGH};

use super::attribute::Attributes;
use super::{Netlink, emit};

/// The size of `struct ndmsg`.
const HEADER_BYTES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbour {
    /// For a tunnel's forwarding entry, this is the address of the far end.
    pub address: IpAddr,
    pub mac: [u8; 6],
    pub is_permanent: bool,
}

impl Netlink {
    /// The resolved neighbours on a link, of both families.
    pub fn neighbours(self, link: u32) -> io::Result<Vec<Neighbour>> {
        self.entries(&[0; HEADER_BYTES], link)
    }

    pub fn forwarding_entries(self, tunnel: u32) -> io::Result<Vec<Neighbour>> {
        // With a link's header the kernel lists only that link, and not also each port of the pods' bridge.
        let request =
            LinkHeader { interface_family: AddressFamily::Bridge, index: tunnel, ..LinkHeader::default() };
        self.entries(&emit(&request), tunnel)
    }

    fn entries(self, request: &[u8], link: u32) -> io::Result<Vec<Neighbour>> {
        self.dump_from(NETLINK_ROUTE, RTM_GETNEIGH, request, |payload| Ok(parse(payload, link)))
    }
}

fn parse(payload: &[u8], link: u32) -> Option<Neighbour> {
    payload.get(4..8).filter(|index| **index == link.to_ne_bytes())?;
    let state = u16::from_ne_bytes(*payload.get(8..)?.first_chunk()?);
    let attributes = Attributes::after(HEADER_BYTES, payload);
    Some(Neighbour {
        address: attributes.ip(NDA_DST)?,
        mac: attributes.array(NDA_LLADDR)?,
        is_permanent: state & NUD_PERMANENT != 0,
    })
}
