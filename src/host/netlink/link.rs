//! Links, as `ip link` shows them.

use std::io;
use std::net::IpAddr;

use netlink_packet_core::{DecodeError, Emitable, NlasIterator, parse_u32};
use netlink_packet_route::link::{LinkFlags, LinkHeader};
use netlink_sys::protocols::NETLINK_ROUTE;
use nix::libc::{
    IFLA_ADDRESS, IFLA_EXT_MASK, IFLA_IFNAME, IFLA_INFO_DATA, IFLA_INFO_KIND, IFLA_INFO_SLAVE_DATA,
    IFLA_INFO_SLAVE_KIND, IFLA_LINK, IFLA_LINK_NETNSID, IFLA_LINKINFO, IFLA_MASTER, IFLA_MTU,
    IFLA_TARGET_NETNSID, RTM_GETLINK, RTM_GETNSID,
};

use super::attribute::Attributes;
use super::{Netlink, attribute, emit};

const IFLA_VXLAN_LINK: u16 = 3;
const IFLA_VXLAN_LOCAL: u16 = 4;
const IFLA_VXLAN_PORT: u16 = 15;
const IFLA_VXLAN_LOCAL6: u16 = 17;
const IFLA_BR_NF_CALL_IPTABLES: u16 = 36;
const IFLA_BRPORT_STATE: u16 = 1;
const BR_STATE_DISABLED: u8 = 0;
const BR_STATE_BLOCKING: u8 = 4;
const RTEXT_FILTER_SKIP_STATS: u32 = 8;
const NETNSA_NSID: u16 = 1;
const NETNSA_PID: u16 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Link {
    pub index: u32,
    pub name: String,
    /// Such as `bridge`, `veth` or `vxlan`. It is empty for a physical link and for `lo`.
    pub kind: String,
    pub mtu: u32,
    pub mac: Option<[u8; 6]>,
    /// Whether it has been set up.
    pub is_up: bool,
    pub has_carrier: bool,
    /// The index of the bridge or bond that it is a port of.
    pub master: Option<u32>,
    /// Its other end, if that is in another network namespace.
    pub peer: Option<Peer>,
    pub vxlan: Option<Vxlan>,
    /// Whether it is a bridge whose own `nf_call_iptables` is on.
    pub calls_iptables: bool,
    /// Whether it is a port that its bridge has disabled or blocked.
    pub is_blocked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    /// The ID by which the node's namespace knows the other one.
    pub namespace: u32,
    pub index: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vxlan {
    /// The index of the link that it is bound to.
    pub parent: Option<u32>,
    pub local: Option<IpAddr>,
    pub port: u16,
}

impl Netlink {
    pub fn links(self) -> io::Result<Vec<Link>> {
        self.dump_from(NETLINK_ROUTE, RTM_GETLINK, &request(0), |payload| parse(payload).map(Some))
    }

    pub fn link(self, name: &str) -> io::Result<Option<Link>> {
        if name.is_empty() || name.len() >= nix::libc::IFNAMSIZ || name.contains('\0') {
            return Ok(None);
        }
        let mut request = request(0);
        attribute::push(&mut request, IFLA_IFNAME, &[name.as_bytes(), b"\0"].concat());
        match self.get(NETLINK_ROUTE, RTM_GETLINK, &request) {
            Err(error) if error.raw_os_error() == Some(nix::libc::ENODEV) => Ok(None),
            answer => parse(&answer?).map(Some).map_err(io::Error::other),
        }
    }

    /// The other end of a veth. This takes `CAP_NET_ADMIN`.
    pub fn peer_link(self, peer: Peer) -> io::Result<Link> {
        let mut request = request(peer.index);
        attribute::push(&mut request, IFLA_TARGET_NETNSID, &peer.namespace.to_ne_bytes());
        let link = parse(&self.get(NETLINK_ROUTE, RTM_GETLINK, &request)?).map_err(io::Error::other)?;
        // Linux before 4.15 ignores the namespace, and answers with a link of the node's.
        Some(link).filter(|link| link.kind == "veth").ok_or_else(|| io::ErrorKind::Unsupported.into())
    }

    /// The ID of a process's network namespace. It has one once a link that leads there has been listed.
    pub fn namespace_of(self, pid: u32) -> io::Result<Option<u32>> {
        let mut request = vec![0; 4];
        attribute::push(&mut request, NETNSA_PID, &pid.to_ne_bytes());
        let answer = self.get(NETLINK_ROUTE, RTM_GETNSID, &request)?;
        Ok(Attributes::after(4, &answer).u32(NETNSA_NSID).filter(|id| *id != u32::MAX))
    }
}

/// It asks for no statistics of IPv6, which the kernel would add up over every CPU for each link.
fn request(index: u32) -> Vec<u8> {
    let mut request = emit(&LinkHeader { index, ..LinkHeader::default() });
    attribute::push(&mut request, IFLA_EXT_MASK, &RTEXT_FILTER_SKIP_STATS.to_ne_bytes());
    request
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
    let (mut namespace, mut peer_index) = (None, None);
    for attribute in NlasIterator::new(payload.get(header.buffer_len()..).unwrap_or_default()) {
        let attribute = attribute?;
        match attribute.kind() {
            // A link's name need not be UTF-8.
            IFLA_IFNAME => {
                link.name = String::from_utf8_lossy(attribute.value()).trim_end_matches('\0').into()
            }
            IFLA_ADDRESS => link.mac = attribute.value().try_into().ok(),
            IFLA_MTU => link.mtu = parse_u32(attribute.value())?,
            IFLA_MASTER => link.master = Some(parse_u32(attribute.value())?),
            IFLA_LINKINFO => add_details(&mut link, Attributes(attribute.value())),
            IFLA_LINK => peer_index = Some(parse_u32(attribute.value())?),
            IFLA_LINK_NETNSID => namespace = Some(parse_u32(attribute.value())?),
            _ => {}
        }
    }
    link.peer = namespace.map(|namespace| Peer { namespace, index: peer_index.unwrap_or(link.index) });
    Ok(link)
}

fn add_details(link: &mut Link, details: Attributes<'_>) {
    link.kind = details.text(IFLA_INFO_KIND);
    let data = details.nested(IFLA_INFO_DATA);
    link.calls_iptables = link.kind == "bridge" && data.u8(IFLA_BR_NF_CALL_IPTABLES) == Some(1);
    link.vxlan = (link.kind == "vxlan").then(|| Vxlan {
        parent: data.u32(IFLA_VXLAN_LINK),
        local: data.ip(IFLA_VXLAN_LOCAL).or_else(|| data.ip(IFLA_VXLAN_LOCAL6)),
        port: data.array(IFLA_VXLAN_PORT).map_or(0, u16::from_be_bytes),
    });
    let state = details.nested(IFLA_INFO_SLAVE_DATA).u8(IFLA_BRPORT_STATE);
    link.is_blocked = details.text(IFLA_INFO_SLAVE_KIND) == "bridge"
        && matches!(state, Some(BR_STATE_DISABLED | BR_STATE_BLOCKING));
}
