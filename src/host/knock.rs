//! Sends a few packets to an address of the cluster, to learn whether anything answers there.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use simple_dns::{CLASS, Name, Packet, Question, TYPE};

use super::netlink::Netlink;

const DNS_PORT: u16 = 53;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    Answered,
    /// Something has said no: a host with nothing on that port, or a firewall's rule.
    Refused,
    Silence,
}

/// Each attempt comes from a new port, so a Service may give it to another endpoint.
#[derive(Clone, Copy, Debug)]
pub struct Knock {
    /// No packet is sent from outside the node's network.
    pub _proof: Netlink,
    pub attempts: usize,
    pub timeout: Duration,
}

impl Knock {
    /// Opens a TCP connection and closes it again. An error means that this process could not try.
    pub fn connect(self, address: SocketAddr) -> io::Result<Reply> {
        self.repeat(|| TcpStream::connect_timeout(&address, self.timeout).map(drop))
    }

    /// Asks a DNS server over UDP. Any answer counts, also one that says that there is no such name.
    pub fn resolve(self, server: IpAddr, name: &str) -> io::Result<Reply> {
        let mut query = Packet::new_query(fastrand::u16(..));
        let name = Name::new(name).map_err(io::Error::other)?;
        query.questions.push(Question::new(name, TYPE::A.into(), CLASS::IN.into(), false));
        let query = query.build_bytes_vec().map_err(io::Error::other)?;
        let any: IpAddr =
            if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        self.repeat(|| {
            let socket = UdpSocket::bind((any, 0))?;
            socket.connect((server, DNS_PORT))?;
            socket.set_read_timeout(Some(self.timeout))?;
            socket.send(&query)?;
            socket.recv(&mut [0; 512]).map(drop)
        })
    }

    pub fn connect_to_dns(self, server: IpAddr) -> io::Result<Reply> {
        self.connect((server, DNS_PORT).into())
    }

    fn repeat(self, attempt: impl Fn() -> io::Result<()>) -> io::Result<Reply> {
        let mut reply = Reply::Silence;
        for _ in 0..self.attempts {
            let Err(error) = attempt() else { return Ok(Reply::Answered) };
            match error.kind() {
                ErrorKind::ConnectionRefused => reply = Reply::Refused,
                // The node's own firewall fails a send with "permission denied".
                ErrorKind::TimedOut
                | ErrorKind::WouldBlock
                | ErrorKind::HostUnreachable
                | ErrorKind::NetworkUnreachable
                | ErrorKind::PermissionDenied => {}
                _ => return Err(error),
            }
        }
        Ok(reply)
    }
}
