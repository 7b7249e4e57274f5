//! The node's links, addresses, routes and nftables, as the kernel gives them. Nothing here changes them.
//!
//! Each kind of object is one file with one method on [`Netlink`], built on its `dump`.

mod address;
pub mod attribute;
mod link;
mod monitor;
mod neighbour;
pub mod nftables;
mod route;
mod rule;
#[cfg(test)]
mod tests;
mod verdict;

use std::cell::Cell;
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use netlink_packet_core::{
    DecodeError, Emitable, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR,
    NetlinkBuffer, NetlinkHeader,
};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_ROUTE;
use nix::sys::socket::setsockopt;
use nix::sys::socket::sockopt::ReceiveTimeout;
use nix::sys::time::TimeVal;

pub use self::address::Address;
pub use self::link::{Link, Peer, Vxlan};
pub use self::monitor::Monitor;
pub use self::neighbour::Neighbour;
pub use self::route::{MAIN_TABLE, NextHop, Route, RouteType};
pub use self::rule::{PolicyRule, RuleAction};
pub use self::verdict::{Query, Way};
use super::{Root, process};

const TIMEOUT: TimeVal = TimeVal::new(2, 0);
/// The kernel fills no more than 32 KiB at once.
const DATAGRAM_BYTES: usize = 64 << 10;
/// A node with a full BGP table has far more routes than are worth holding in memory.
const MAX_OBJECTS: usize = 50_000;
/// Pods that come and go can interrupt a dump, which is then made again.
const MAX_ATTEMPTS: usize = 3;

/// Proof that this process is in the node's network namespace, which is the only one that netlink shows.
#[derive(Clone, Copy, Debug)]
pub struct Netlink(());

impl Netlink {
    /// Gives nothing for a copy, for a scratch tree, and in a pod that has a network of its own.
    pub fn of(root: &Root) -> Option<Self> {
        Self::through(root, 1)
    }

    /// The same, where `pid` is one of the node's daemons.
    pub fn through(root: &Root, pid: u32) -> Option<Self> {
        // Each namespace has files of its own under /proc/PID/net, and reading them takes no privilege.
        let nodes = root.resolve(format!("/proc/{pid}/net/dev")).ok()?;
        let inode = |path| fs::metadata(path).ok().map(|file| file.ino());
        let is_shared = root.is_live()
            && process::is_procfs(&nodes)
            && inode(nodes.as_path())? == inode("/proc/self/net/dev".as_ref())?;
        is_shared.then_some(Self(()))
    }

    /// Asks for every object of one kind. `request` is that kind's header, with nothing filled in.
    fn dump<T>(
        self,
        kind: u16,
        request: &impl Emitable,
        parse: impl Fn(&[u8]) -> Result<Option<T>, DecodeError>,
    ) -> io::Result<Vec<T>> {
        self.dump_from(NETLINK_ROUTE, kind, &emit(request), parse)
    }

    fn dump_from<T>(
        self,
        protocol: isize,
        kind: u16,
        request: &[u8],
        parse: impl Fn(&[u8]) -> Result<Option<T>, DecodeError>,
    ) -> io::Result<Vec<T>> {
        for _ in 0..MAX_ATTEMPTS {
            let mut objects = Vec::new();
            let outcome = exchange(protocol, kind, NLM_F_DUMP, request, &mut |payload| {
                objects.extend(parse(payload).map_err(io::Error::other)?);
                (objects.len() <= MAX_OBJECTS).then_some(()).ok_or_else(|| {
                    io::Error::other(format!(
                        "the kernel lists more than {MAX_OBJECTS} entries, which is the limit"
                    ))
                })
            });
            match outcome {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome.map(|()| objects),
            }
        }
        Err(io::Error::other("the network kept changing while it was read"))
    }

    /// Asks for one object, and gives the answer's payload.
    fn get(self, protocol: isize, kind: u16, request: &[u8]) -> io::Result<Vec<u8>> {
        let mut answer = Vec::new();
        exchange(protocol, kind, 0, request, &mut |payload| {
            answer = payload.to_vec();
            Ok(())
        })?;
        Ok(answer)
    }
}

fn emit(header: &impl Emitable) -> Vec<u8> {
    let mut bytes = vec![0; header.buffer_len()];
    header.emit(&mut bytes);
    bytes
}

thread_local! {
    /// The socket of this thread's last request, with its protocol and its buffer. It is kept only if the whole
    /// answer was read, so that the rest of an abandoned one cannot be taken for the next.
    static IDLE: Cell<Option<(isize, Socket, Vec<u8>)>> = const { Cell::new(None) };
}

fn open(protocol: isize) -> io::Result<Socket> {
    let socket = Socket::new(protocol)?;
    setsockopt(&socket, ReceiveTimeout, &TIMEOUT)?;
    Ok(socket)
}

fn exchange(
    protocol: isize,
    kind: u16,
    flags: u16,
    request: &[u8],
    take: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut header = NetlinkHeader::default();
    (header.length, header.message_type, header.flags) =
        ((header.buffer_len() + request.len()) as u32, kind, NLM_F_REQUEST | flags);
    let (socket, mut buffer) = match IDLE.take().filter(|(known, ..)| *known == protocol) {
        Some((_, socket, buffer)) => (socket, buffer),
        None => (open(protocol)?, Vec::with_capacity(DATAGRAM_BYTES)),
    };
    socket.send(&[&emit(&header), request].concat(), 0)?;
    loop {
        buffer.clear();
        socket.recv(&mut buffer, 0).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
            _ => error,
        })?;
        let mut rest = buffer.as_slice();
        while !rest.is_empty() {
            let message = NetlinkBuffer::new_checked(rest).map_err(io::Error::other)?;
            let length = message.length() as usize;
            let payload = rest.get(header.buffer_len()..length).ok_or(io::ErrorKind::InvalidData)?;
            let is_last = match message.message_type() {
                _ if message.flags() & NLM_F_DUMP_INTR != 0 => return Err(io::ErrorKind::Interrupted.into()),
                // Both start with 0 or a negated error number.
                NLMSG_DONE | NLMSG_ERROR => match payload.first_chunk().map(|code| i32::from_ne_bytes(*code))
                {
                    Some(code @ ..0) => return Err(io::Error::from_raw_os_error(code.saturating_neg())),
                    _ => true,
                },
                _ => {
                    take(payload)?;
                    // Any request but a dump has one answer, and an acknowledgement would double its cost.
                    flags & NLM_F_DUMP == 0
                }
            };
            if is_last {
                IDLE.set(Some((protocol, socket, buffer)));
                return Ok(());
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}
