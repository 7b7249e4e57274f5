//! iptables' matches and targets, whose structs are the same in the legacy tables and inside nftables.

use std::net::IpAddr;

use super::rule::{ADDRESS_LOCAL, ADDRESS_UNICAST, Action, Field, IPV4, Test, number, width};

const CONNTRACK_STATE: u16 = 1;
const CONNTRACK_STATE_ALIAS: u16 = 1 << 13;
const STATE_SNAT: u32 = 1 << 6;

/// The tests that a match stands for. One that is not understood cannot be judged.
pub fn tests(name: &str, revision: u32, info: &[u8]) -> Vec<Test> {
    known_tests(name, revision, info).unwrap_or_else(|| vec![Test::unknown()])
}

fn known_tests(name: &str, revision: u32, info: &[u8]) -> Option<Vec<Test>> {
    let byte = |at: usize| info.get(at).copied();
    let short = |at: usize| Some(u16::from_ne_bytes(*info.get(at..)?.first_chunk()?));
    let port = |at: usize| Some(number(&short(at)?.to_be_bytes()));
    let ports =
        |field, ranges: Vec<_>, is_negated| Test { field, mask: width(2), ranges: ranges.into(), is_negated };
    let state =
        |bits: u32, is_negated: bool| Test::equals(Field::State, number(&bits.to_ne_bytes()), 0, !is_negated);
    Some(match (name, revision) {
        ("comment", _) => Vec::new(),
        ("tcp" | "udp", 0) => {
            let inverted = byte(if name == "tcp" { 11 } else { 8 })?;
            let mut tests = vec![
                ports(Field::SourcePort, vec![(port(0)?, port(2)?)], inverted & 1 != 0),
                ports(Field::DestinationPort, vec![(port(4)?, port(6)?)], inverted & 2 != 0),
            ];
            // These two bytes ask for a TCP option and for flags.
            tests.extend((name == "tcp" && short(8)? != 0).then(Test::unknown));
            tests
        }
        ("multiport", 1) => {
            let field = *[Field::SourcePort, Field::DestinationPort].get(usize::from(byte(0)?))?;
            let (mut ranges, mut index) = (Vec::new(), 0);
            while index < usize::from(byte(1)?) {
                let last = index + usize::from(byte(32 + index)? != 0);
                ranges.push((port(2 + 2 * index)?, port(2 + 2 * last)?));
                index = last + 1;
            }
            vec![ports(field, ranges, byte(47)? != 0)]
        }
        ("mark", 1) => {
            vec![Test::equals(Field::Mark, number(info.get(4..8)?), number(info.get(..4)?), byte(8)? != 0)]
        }
        ("state", 0) => vec![state(u32::from_ne_bytes(*info.first_chunk()?), false)],
        ("conntrack", 2 | 3) => {
            let bits = u32::from(short(150)?);
            let asks_only_state = short(146)? & !CONNTRACK_STATE_ALIAS == CONNTRACK_STATE;
            (asks_only_state && bits & STATE_SNAT == 0).then_some(())?;
            vec![state(bits, short(148)? & CONNTRACK_STATE != 0)]
        }
        ("addrtype", 1) => {
            let flags = u32::from_ne_bytes(*info.get(4..)?.first_chunk()?);
            (flags < 4).then_some(())?;
            let sides =
                [(Field::SourceType, short(0)?, flags & 1), (Field::DestinationType, short(2)?, flags & 2)];
            let test = |(field, kinds, inverted): (Field, u16, u32)| {
                let wanted =
                    [ADDRESS_UNICAST, ADDRESS_LOCAL].into_iter().filter(|kind| (kinds >> *kind) & 1 != 0);
                let ranges =
                    wanted.map(|kind| number(&kind.to_ne_bytes())).map(|kind| (kind, kind)).collect();
                Test { field, mask: width(4), ranges, is_negated: inverted != 0 }
            };
            sides.into_iter().filter(|(_, kinds, _)| *kinds != 0).map(test).collect()
        }
        _ => return None,
    })
}

pub fn action(name: &str, revision: u32, info: &[u8], family: u8) -> Action {
    match name {
        "REJECT" => Action::Drop,
        "MASQUERADE" | "SNAT" => Action::SourceNat,
        "DNAT" => {
            // The first revision has a count before the flags, which the address follows.
            let address = info.get(if revision == 0 { 8 } else { 4 }..).and_then(<[u8]>::first_chunk::<4>);
            Action::DestinationNat(address.filter(|_| family == IPV4).map(|bytes| IpAddr::from(*bytes)))
        }
        "REDIRECT" => Action::DestinationNat(None),
        "LOG" | "NFLOG" | "TRACE" | "AUDIT" | "TCPMSS" | "CHECKSUM" | "CLASSIFY" | "SET" => Action::Continue,
        "MARK" | "CONNMARK" | "HMARK" | "CT" | "NOTRACK" | "DSCP" | "TOS" | "TTL" | "HL" => Action::Mark,
        _ => Action::Unknown,
    }
}
