//! The kernel's own choice of a route, as `ip route get` shows it. No packet is sent.

use std::io;
use std::net::IpAddr;

use netlink_sys::protocols::NETLINK_ROUTE;
use nix::libc::{
    AF_INET, AF_INET6, RTA_DST, RTA_GATEWAY, RTA_IIF, RTA_OIF, RTA_PREFSRC, RTA_SRC, RTM_GETROUTE,
};

use super::attribute::{Attributes, octets, push};
use super::{Netlink, RouteType};

/// The size of `struct rtmsg`, and the place of its `rtm_type`.
const HEADER_BYTES: usize = 12;
const TYPE_OFFSET: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Query {
    pub to: IpAddr,
    pub from: Option<IpAddr>,
    /// The index of the link on which the packet arrives. The node's own packets have none.
    pub arrives_on: Option<u32>,
}

impl Query {
    pub fn to(to: IpAddr) -> Self {
        Self { to, from: None, arrives_on: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Way {
    pub kind: RouteType,
    pub link: u32,
    pub gateway: Option<IpAddr>,
    /// The address that the node would send from.
    pub source: Option<IpAddr>,
}

impl Netlink {
    /// Gives no way if the kernel would refuse the packet.
    pub fn way(self, query: Query) -> io::Result<Option<Way>> {
        use nix::libc::{EACCES, EHOSTUNREACH, EINVAL, ENETUNREACH, EXDEV};
        let (family, bits) = if query.to.is_ipv4() { (AF_INET, 32) } else { (AF_INET6, 128) };
        let mut request = vec![family as u8, bits, query.from.map_or(0, |_| bits)];
        request.resize(HEADER_BYTES, 0);
        push(&mut request, RTA_DST, &octets(query.to));
        if let Some(from) = query.from {
            push(&mut request, RTA_SRC, &octets(from));
        }
        if let Some(link) = query.arrives_on {
            push(&mut request, RTA_IIF, &link.to_ne_bytes());
        }
        let answer = match self.get(NETLINK_ROUTE, RTM_GETROUTE, &request) {
            Ok(answer) => answer,
            Err(error) => {
                return match error.raw_os_error() {
                    Some(EACCES | EHOSTUNREACH | EINVAL | ENETUNREACH | EXDEV) => Ok(None),
                    _ => Err(error),
                };
            }
        };
        let kind = RouteType::from(answer.get(TYPE_OFFSET).copied().unwrap_or_default());
        let attributes = Attributes::after(HEADER_BYTES, &answer);
        let is_refused = matches!(kind, RouteType::BlackHole | RouteType::Unreachable | RouteType::Prohibit);
        Ok(attributes.u32(RTA_OIF).filter(|_| !is_refused).map(|link| Way {
            kind,
            link,
            gateway: attributes.ip(RTA_GATEWAY),
            source: attributes.ip(RTA_PREFSRC),
        }))
    }
}
