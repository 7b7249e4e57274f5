//! Policy routing rules, as `ip rule` shows them.

use std::io;

use ipnet::IpNet;
use netlink_sys::protocols::NETLINK_ROUTE;
use nix::libc::{AF_INET, AF_INET6, RTM_GETRULE};

use super::Netlink;
use super::attribute::Attributes;

/// The size of `struct fib_rule_hdr`.
const HEADER_BYTES: usize = 12;
const FRA_DST: u16 = 1;
const FRA_SRC: u16 = 2;
const FRA_IIFNAME: u16 = 3;
const FRA_GOTO: u16 = 4;
const FRA_PRIORITY: u16 = 6;
const FRA_FWMARK: u16 = 10;
const FRA_SUPPRESS_PREFIXLEN: u16 = 14;
const FRA_TABLE: u16 = 15;
/// These select by tunnel ID, output link, VRF, user, protocol, ports, DSCP and flow label.
const OTHER_SELECTORS: [u16; 9] = [12, 17, 19, 20, 22, 23, 24, 25, 26];
const FIB_RULE_INVERT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyRule {
    pub priority: u32,
    pub from: Option<IpNet>,
    pub to: Option<IpNet>,
    /// The name of the link on which the packet arrives, or nothing.
    pub arrives_on: String,
    /// Whether it also asks for something that a plain packet lacks, such as a firewall mark.
    pub is_selective: bool,
    pub is_inverted: bool,
    /// A route whose prefix is no longer than this is passed over.
    pub suppresses: Option<u8>,
    pub action: RuleAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleAction {
    Lookup(u32),
    Goto(u32),
    /// The word that `ip rule` has for it.
    Refuse(&'static str),
    Nothing,
}

impl Netlink {
    /// The rules of one family, in the order in which they apply.
    pub fn rules(self, is_ipv4: bool) -> io::Result<Vec<PolicyRule>> {
        let mut request = [0; HEADER_BYTES];
        request[0] = (if is_ipv4 { AF_INET } else { AF_INET6 }) as u8;
        self.dump_from(NETLINK_ROUTE, RTM_GETRULE, &request, |payload| Ok(parse(payload)))
    }
}

fn parse(payload: &[u8]) -> Option<PolicyRule> {
    let [_, to_bits, from_bits, tos, table, _, _, action, flags @ ..] =
        *payload.first_chunk::<HEADER_BYTES>()?;
    let attributes = Attributes::after(HEADER_BYTES, payload);
    let network = |kind, bits| IpNet::new(attributes.ip(kind)?, bits).ok();
    Some(PolicyRule {
        priority: attributes.u32(FRA_PRIORITY).unwrap_or(0),
        from: network(FRA_SRC, from_bits),
        to: network(FRA_DST, to_bits),
        arrives_on: attributes.text(FRA_IIFNAME),
        is_selective: tos != 0
            || attributes.u32(FRA_FWMARK).is_some_and(|mark| mark != 0)
            || attributes.all().any(|(kind, _)| OTHER_SELECTORS.contains(&kind)),
        is_inverted: u32::from_ne_bytes(flags) & FIB_RULE_INVERT != 0,
        suppresses: attributes.u32(FRA_SUPPRESS_PREFIXLEN).and_then(|bits| bits.try_into().ok()),
        action: match action {
            1 => RuleAction::Lookup(attributes.u32(FRA_TABLE).unwrap_or(table.into())),
            2 => RuleAction::Goto(attributes.u32(FRA_GOTO)?),
            6 => RuleAction::Refuse("blackhole"),
            7 => RuleAction::Refuse("unreachable"),
            8 => RuleAction::Refuse("prohibit"),
            _ => RuleAction::Nothing,
        },
    })
}
