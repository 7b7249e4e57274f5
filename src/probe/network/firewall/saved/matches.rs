//! Makes a test of the values that `iptables` and `nft` both print. Each gives nothing for a value that it cannot read.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::host::netlink::attribute::octets;
use crate::probe::network::firewall::rule::{
    ADDRESS_LOCAL, ADDRESS_UNICAST, ESTABLISHED, Field, IPV4, NEW, TCP, Test, UDP, number, width,
};

type Range = (u128, u128);

fn any_of(field: Field, mask: u128, list: &str, range: impl Fn(&str) -> Option<Range>) -> Option<Test> {
    let ranges = list.split(',').map(|item| range(item.trim())).collect::<Option<_>>()?;
    Some(Test { field, mask, ranges, is_negated: false })
}

fn exactly(bytes: &[u8]) -> Range {
    (number(bytes), number(bytes))
}

pub fn negate(test: Test, is_negated: bool) -> Test {
    Test { is_negated: test.is_negated != is_negated, ..test }
}

pub fn family(family: u8) -> Test {
    Test::equals(Field::Family, width(1), number(&[family]), false)
}

/// An address stands for the range of itself alone.
pub fn network(text: &str) -> Option<IpNet> {
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()
}

pub fn addresses(family: u8, is_source: bool, list: &str) -> Option<Test> {
    let (source, bytes) = if family == IPV4 { (12, 4) } else { (8, 16) };
    let field = Field::Header(if is_source { source } else { source + bytes });
    any_of(field, width(bytes as usize), list, |item| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some((number(&octets(network(first)?.network())), number(&octets(network(last)?.broadcast()))))
    })
}

pub fn ports(field: Field, list: &str) -> Option<Test> {
    let port = |text: &str| Some(number(&text.parse::<u16>().ok()?.to_be_bytes()));
    any_of(field, width(2), list, |item| {
        let (first, last) = item.split_once([':', '-']).unwrap_or((item, item));
        Some((port(first)?, port(last)?))
    })
}

pub fn protocols(list: &str) -> Option<Test> {
    any_of(Field::Protocol, width(1), list, |name| {
        Some(exactly(&[match name {
            "icmp" => 1,
            "igmp" => 2,
            "ipencap" => 4,
            "tcp" => TCP,
            "udp" => UDP,
            "gre" => 47,
            "esp" => 50,
            "ah" => 51,
            "icmpv6" | "ipv6-icmp" => 58,
            "vrrp" => 112,
            "sctp" => 132,
            _ => name.parse().ok()?,
        }]))
    })
}

/// A name that ends in `wildcard` stands for all that start like it.
pub fn links(field: Field, wildcard: char, list: &str) -> Option<Test> {
    any_of(field, u128::MAX, list, |item| {
        let name = item.trim_matches('"');
        Some(match name.strip_suffix(wildcard) {
            Some(start) => (number(start.as_bytes()), number(start.as_bytes()) | !width(start.len())),
            None => exactly(name.as_bytes()),
        })
    })
}

pub fn address_types(field: Field, list: &str) -> Option<Test> {
    any_of(field, width(4), list, |name| {
        let kind = match name.to_ascii_lowercase().as_str() {
            "unicast" => ADDRESS_UNICAST,
            "local" => ADDRESS_LOCAL,
            // No imagined packet has one of these.
            "broadcast" | "anycast" | "multicast" => u32::MAX,
            _ => return None,
        };
        Some(exactly(&kind.to_ne_bytes()))
    })
}

pub fn states(list: &str) -> Option<Test> {
    let bit = |name: &str| match name.trim().to_ascii_lowercase().as_str() {
        "new" => Some(NEW),
        "established" => Some(ESTABLISHED),
        // No imagined packet is in one of these.
        "related" | "invalid" | "untracked" | "dnat" => Some(0),
        _ => None,
    };
    let bits = list.split(',').try_fold(0, |bits, name| Some(bits | bit(name)?))?;
    Some(Test::equals(Field::State, number(&bits.to_ne_bytes()), 0, true))
}

/// Both are hexadecimal.
pub fn mark(value: &str, mask: Option<&str>) -> Option<Test> {
    let word =
        |text: &str| Some(number(&u32::from_str_radix(text.strip_prefix("0x")?, 16).ok()?.to_ne_bytes()));
    Some(Test::equals(Field::Mark, mask.map_or(Some(width(4)), word)?, word(value)?, false))
}
