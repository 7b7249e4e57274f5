//! Addresses, as `ip address` shows them.

use std::io;

use ipnet::IpNet;
use netlink_packet_core::Parseable;
use netlink_packet_route::address::{AddressAttribute, AddressHeader, AddressMessage};
use nix::libc::RTM_GETADDR;

use super::Netlink;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The index of its link.
    pub link: u32,
    /// The address itself, with its prefix length.
    pub address: IpNet,
}

impl Netlink {
    /// In the kernel's order, in which a link's primary address comes first.
    pub fn addresses(self) -> io::Result<Vec<Address>> {
        self.dump(RTM_GETADDR, &AddressHeader::default(), |payload| {
            Ok(convert(&AddressMessage::parse(payload)?))
        })
    }
}

fn convert(message: &AddressMessage) -> Option<Address> {
    let mut own = None;
    for attribute in &message.attributes {
        match attribute {
            AddressAttribute::Local(local) => own = Some(*local),
            // On a point-to-point link this is the peer's, and `Local` is there too.
            AddressAttribute::Address(address) => own = own.or(Some(*address)),
            _ => {}
        }
    }
    Some(Address { link: message.header.index, address: IpNet::new(own?, message.header.prefix_len).ok()? })
}
