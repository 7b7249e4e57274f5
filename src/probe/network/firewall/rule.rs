//! A firewall rule in one form for both backends, and whether it matches a packet.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::host::netlink::Link;
use crate::host::netlink::attribute::octets;

pub const IPV4: u8 = 2;
pub const IPV6: u8 = 10;
pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
/// The bits of a connection's state, which both backends share.
pub const ESTABLISHED: u32 = 2;
pub const NEW: u32 = 8;
pub const STATUS_DNAT: u32 = 32;
pub const ADDRESS_UNICAST: u32 = 1;
pub const ADDRESS_LOCAL: u32 = 2;
const CLIENT_PORT: u16 = 49_731;

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// Its position in its chain from 1, and nftables' handle for it.
    pub number: u32,
    pub handle: u64,
    pub tests: Vec<Test>,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Continue,
    Accept,
    Drop,
    Return,
    Jump(Box<str>),
    Goto(Box<str>),
    SourceNat,
    DestinationNat(Option<IpAddr>),
    /// It changes the packet's mark or its tracking, so later tests of those cannot be judged.
    Mark,
    /// It may do anything, as a queue to a program does.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// The bytes at this offset of the IP header.
    Header(u32),
    SourcePort,
    DestinationPort,
    Family,
    Protocol,
    InName,
    OutName,
    InIndex,
    OutIndex,
    Mark,
    State,
    Status,
    SourceType,
    DestinationType,
    Unknown,
}

/// A value is its bytes in the high end of a number, so that numbers compare as the kernel's bytes do.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    pub field: Field,
    pub mask: u128,
    /// The masked value has to be in one of these inclusive ranges.
    pub ranges: Box<[(u128, u128)]>,
    pub is_negated: bool,
}

pub fn number(bytes: &[u8]) -> u128 {
    let mut padded = [0; 16];
    padded.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    u128::from_be_bytes(padded)
}

/// The mask of a value of this many bytes.
pub fn width(bytes: usize) -> u128 {
    number(&[0xff; 16][..bytes.min(16)])
}

impl Test {
    pub fn unknown() -> Self {
        Self::equals(Field::Unknown, 0, 0, false)
    }

    pub fn equals(field: Field, mask: u128, value: u128, is_negated: bool) -> Self {
        Self { field, mask, ranges: [(value, value)].into(), is_negated }
    }

    /// Gives nothing if that cannot be told.
    fn matches(&self, packet: &Packet<'_>) -> Option<bool> {
        let (value, known) = packet.value(self.field)?;
        let (least, most) = (value & known & self.mask, (value | !known) & self.mask);
        let is_inside = self.ranges.iter().any(|(low, high)| *low <= least && most <= *high);
        let is_outside = self.ranges.iter().all(|(low, high)| most < *low || *high < least);
        (is_inside || is_outside).then_some(is_inside != self.is_negated)
    }
}

impl Rule {
    /// One test that fails decides, whatever else cannot be told.
    pub fn matches(&self, packet: &Packet<'_>) -> Option<bool> {
        let mut verdict = Some(true);
        for test in &self.tests {
            match test.matches(packet) {
                Some(false) => return Some(false),
                Some(true) => {}
                None => verdict = None,
            }
        }
        verdict
    }

    pub fn tests_header(&self, offset: u32) -> bool {
        self.tests.iter().any(|test| test.field == Field::Header(offset))
    }
}

/// A packet that is only imagined. Without a link on one side, it is the node's own there.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// A range stands for some address in it, where a copy does not tell which.
    pub from: IpNet,
    pub to: IpNet,
    pub protocol: u8,
    /// The server's port.
    pub port: u16,
    pub input: Option<&'a Link>,
    pub output: Option<&'a Link>,
    pub is_reply: bool,
    /// Whether a rule may have changed its mark or its tracking.
    pub is_marked: bool,
}

impl<'a> Packet<'a> {
    pub fn new(
        from: (impl Into<IpNet>, Option<&'a Link>),
        to: (impl Into<IpNet>, Option<&'a Link>),
        (protocol, port): (u8, u16),
    ) -> Self {
        Self {
            from: from.0.into(),
            input: from.1,
            to: to.0.into(),
            output: to.1,
            protocol,
            port,
            is_reply: false,
            is_marked: false,
        }
    }

    pub fn reply(self) -> Self {
        Self { from: self.to, to: self.from, input: self.output, output: self.input, is_reply: true, ..self }
    }

    pub fn family(&self) -> u8 {
        if self.to.addr().is_ipv4() { IPV4 } else { IPV6 }
    }

    /// The field's value, and the mask of the bits of it that are known.
    fn value(&self, field: Field) -> Option<(u128, u128)> {
        let exactly = |bytes: &[u8]| Some((number(bytes), width(bytes.len())));
        let within = |range: IpNet| Some((number(&octets(range.addr())), number(&octets(range.netmask()))));
        let word = |value: u32| exactly(&value.to_ne_bytes());
        let name =
            |link: Option<&Link>| Some((link.map_or(0, |link| number(link.name.as_bytes())), u128::MAX));
        let kind = |link: Option<&Link>| word(if link.is_some() { ADDRESS_UNICAST } else { ADDRESS_LOCAL });
        let port =
            |is_servers: bool| exactly(&(if is_servers { self.port } else { CLIENT_PORT }).to_be_bytes());
        match (field, self.family()) {
            (Field::Header(12), IPV4) | (Field::Header(8), IPV6) => within(self.from),
            (Field::Header(16), IPV4) | (Field::Header(24), IPV6) => within(self.to),
            (Field::Header(9), IPV4) | (Field::Header(6), IPV6) | (Field::Protocol, _) => {
                exactly(&[self.protocol])
            }
            (Field::SourcePort, _) => port(self.is_reply),
            (Field::DestinationPort, _) => port(!self.is_reply),
            (Field::Family, family) => exactly(&[family]),
            (Field::InName, _) => name(self.input),
            (Field::OutName, _) => name(self.output),
            (Field::InIndex, _) => word(self.input?.index),
            (Field::OutIndex, _) => word(self.output?.index),
            (Field::SourceType, _) => kind(self.input),
            (Field::DestinationType, _) => kind(self.output),
            (Field::Mark | Field::State, _) if self.is_marked => None,
            (Field::Mark, _) => word(0),
            (Field::State, _) => word(if self.is_reply { ESTABLISHED } else { NEW }),
            (Field::Status, _) => Some((0, number(&STATUS_DNAT.to_ne_bytes()))),
            (Field::Header(_) | Field::Unknown, _) => None,
        }
    }
}
