//! Requests to nftables, all of which take `CAP_NET_ADMIN`. The caller picks the attributes that it needs.

use std::io;

use netlink_sys::protocols::NETLINK_NETFILTER;

use super::Netlink;
use super::attribute::{Attributes, push};

const SUBSYSTEM: u16 = 10 << 8;
const GET_GENERATION: u16 = 16;
const NFTA_GEN_ID: u16 = 1;
/// The size of `struct nfgenmsg`, which starts with the family.
const HEADER_BYTES: usize = 4;

#[derive(Clone, Copy, Debug)]
pub enum Object {
    Table = 1,
    Chain = 4,
    Rule = 7,
    SetElement = 13,
}

impl Netlink {
    /// A number that changes with every change of the rules.
    pub fn nftables_generation(self) -> io::Result<u32> {
        let answer = self.get(NETLINK_NETFILTER, SUBSYSTEM | GET_GENERATION, &[0; HEADER_BYTES])?;
        Attributes::after(HEADER_BYTES, &answer).be32(NFTA_GEN_ID).ok_or(io::ErrorKind::InvalidData.into())
    }

    /// Lists the objects of a family, or of all for 0. `within` names a table and then a chain or a set.
    pub fn nftables<T>(
        self,
        object: Object,
        family: u8,
        within: &[&str],
        parse: impl Fn(u8, Attributes<'_>) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        let mut request = vec![family, 0, 0, 0];
        for (kind, name) in (1..).zip(within) {
            push(&mut request, kind, &[name.as_bytes(), &[0]].concat());
        }
        self.dump_from(NETLINK_NETFILTER, SUBSYSTEM | object as u16, &request, |payload| {
            Ok(payload.first().and_then(|family| parse(*family, Attributes::after(HEADER_BYTES, payload))))
        })
    }
}
