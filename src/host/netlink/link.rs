//! Links, as `ip link` shows them.

use std::io;

use netlink_packet_core::{DecodeError, Emitable, NlasIterator, parse_string, parse_u32};
use netlink_packet_route::link::{LinkFlags, LinkHeader};
use nix::libc::{IFLA_IFNAME, IFLA_INFO_KIND, IFLA_LINKINFO, IFLA_MASTER, IFLA_MTU, RTM_GETLINK};

use super::Netlink;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Link {
    pub index: u32,
    pub name: String,
    /// Such as `bridge`, `veth` or `vxlan`. It is empty for a physical link and for `lo`.
    pub kind: String,
    pub mtu: u32,
    /// Whether it has been set up.
    pub is_up: bool,
    pub has_carrier: bool,
    /// The index of the bridge or bond that it is a port of.
    pub master: Option<u32>,
}

impl Netlink {
    pub fn links(self) -> io::Result<Vec<Link>> {
        self.dump(RTM_GETLINK, &LinkHeader::default(), |payload| parse(payload).map(Some))
    }
}

/// The crate's `LinkMessage` would bring the parsers of every kind of link into the binary, and would
/// fail on any attribute that a new kernel has changed. So only the wanted attributes are read.
fn parse(payload: &[u8]) -> Result<Link, DecodeError> {
    let header = LinkHeader::parse(payload)?;
    let mut link = Link {
        index: header.index,
        is_up: header.flags.contains(LinkFlags::Up),
        has_carrier: header.flags.contains(LinkFlags::LowerUp),
        ..Link::default()
    };
    for attribute in NlasIterator::new(payload.get(header.buffer_len()..).unwrap_or_default()) {
        let attribute = attribute?;
        match attribute.kind() {
            // A link's name need not be UTF-8.
            IFLA_IFNAME => {
                link.name = String::from_utf8_lossy(attribute.value()).trim_end_matches('\0').into()
            }
            IFLA_MTU => link.mtu = parse_u32(attribute.value())?,
            IFLA_MASTER => link.master = Some(parse_u32(attribute.value())?),
            IFLA_LINKINFO => {
                let mut details = NlasIterator::new(attribute.value()).map_while(Result::ok);
                if let Some(kind) = details.find(|detail| detail.kind() == IFLA_INFO_KIND) {
                    link.kind = parse_string(kind.value())?;
                }
            }
            _ => {}
        }
    }
    Ok(link)
}
