//! The kernel's notifications of changes to the network, as `ip monitor` shows them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use netlink_packet_core::NetlinkBuffer;
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_ROUTE;
use nix::libc::{self, RTM_DELNEIGH, RTM_NEWNEIGH};
use nix::net::if_::if_indextoname;

use super::Netlink;

/// The two `NETCONF` groups tell of the sysctls for forwarding and reverse-path filtering.
const GROUPS: [u32; 10] = [
    libc::RTNLGRP_LINK,
    libc::RTNLGRP_NEIGH,
    libc::RTNLGRP_IPV4_IFADDR,
    libc::RTNLGRP_IPV4_ROUTE,
    libc::RTNLGRP_IPV4_RULE,
    libc::RTNLGRP_IPV4_NETCONF,
    libc::RTNLGRP_IPV6_IFADDR,
    libc::RTNLGRP_IPV6_ROUTE,
    libc::RTNLGRP_IPV6_RULE,
    libc::RTNLGRP_IPV6_NETCONF,
];
/// Only the start of a notification is looked at, but the parser wants all of it.
const DATAGRAM_BYTES: usize = 8 << 10;
/// This is more than the socket's queue holds, so only a storm that goes on meets it.
const MAX_DATAGRAMS: usize = 1000;

pub struct Monitor(Socket);

impl Netlink {
    pub fn monitor(self) -> io::Result<Monitor> {
        let mut socket = Socket::new(NETLINK_ROUTE)?;
        socket.bind_auto()?;
        socket.set_non_blocking(true)?;
        GROUPS.into_iter().try_for_each(|group| socket.add_membership(group))?;
        Ok(Monitor(socket))
    }
}

impl AsFd for Monitor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Monitor {
    /// Whether anything has changed since the last call. It does not wait.
    pub fn has_news(&self) -> bool {
        let (mut buffer, mut has_news) = (Vec::with_capacity(DATAGRAM_BYTES), false);
        for _ in 0..MAX_DATAGRAMS {
            buffer.clear();
            match self.0.recv(&mut buffer, 0) {
                Ok(_) => has_news = has_news || !is_routine(&buffer),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return has_news,
                // The queue has overflowed, so anything may have happened.
                Err(_) => has_news = true,
            }
        }
        true
    }
}

/// Neighbours come and go all the time, and only those of flannel's tunnels are judged.
fn is_routine(datagram: &[u8]) -> bool {
    let Ok(message) = NetlinkBuffer::new_checked(datagram) else { return false };
    let link = message.payload().get(4..).and_then(<[u8]>::first_chunk).map(|it| u32::from_ne_bytes(*it));
    let is_tunnel = |link| if_indextoname(link).is_ok_and(|name| name.as_bytes().starts_with(b"flannel"));
    matches!(message.message_type(), RTM_NEWNEIGH | RTM_DELNEIGH) && !link.is_some_and(is_tunnel)
}
