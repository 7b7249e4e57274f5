//! Reads the output of `nft list ruleset`. Whatever it does not understand cannot be judged.

use std::collections::BTreeMap;

use super::matches::{self, negate};
use crate::probe::network::firewall::extension;
use crate::probe::network::firewall::rule::{Action, Field, IPV4, IPV6, Rule, STATUS_DNAT, Test, number};
use crate::probe::network::firewall::ruleset::{Base, Contents, INET, IPTABLES_CHAINS, Table};

/// A line's words, and the handle that `nft -a` adds. A string and a set are one word each.
struct Line<'a> {
    words: Vec<&'a str>,
    handle: u64,
}

impl<'a> Line<'a> {
    fn new(text: &'a str) -> Self {
        let handled =
            text.rsplit_once(" # handle ").and_then(|(text, handle)| Some((text, handle.parse().ok()?)));
        let (text, handle) = handled.unwrap_or((text, 0));
        let (mut words, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let end = match rest.as_bytes() {
                [b'"', ..] => rest[1..].find('"').map(|at| at + 2),
                [b'{', ..] => rest.find('}').map(|at| at + 1),
                _ => None,
            };
            let (word, after) =
                rest.split_at(end.or_else(|| rest.find(char::is_whitespace)).unwrap_or(rest.len()));
            words.push(word);
            rest = after.trim_start();
        }
        Self { words, handle }
    }
}

/// The error says why the ruleset cannot be judged.
pub fn read(text: &str) -> Result<Vec<Contents>, String> {
    let (mut tables, mut table, mut chain) = (Vec::new(), None::<Contents>, None);
    let (mut depth, mut count) = (0_usize, 0);
    for Line { words, handle } in text.lines().map(Line::new) {
        match (depth, &words[..], &mut table, chain) {
            (0, ["table", family, name, "{", ..], ..) => {
                let family =
                    [("ip", IPV4), ("ip6", IPV6), ("inet", INET)].into_iter().find(|it| it.0 == *family);
                let named =
                    family.map(|(_, family)| Table { is_legacy: false, family, name: (*name).into() });
                table = named.map(|table| Contents { table, bases: Vec::new(), chains: BTreeMap::new() });
            }
            (0, ["}"], ..) => return Err("the saved ruleset of nft lacks its start".into()),
            (1, ["flags", flags @ ..], ..) if flags.iter().any(|it| it.contains("dormant")) => table = None,
            (1, ["chain", name, "{"], ..) => (chain, count) = (Some(*name), 0),
            (1, ["}"], ..) => tables.extend(table.take()),
            (2, ["}"], ..) => chain = None,
            (2, ["type", ..], Some(contents), Some(chain)) => {
                let base = base(&contents.table, chain, &words);
                contents
                    .bases
                    .push(base.ok_or_else(|| format!("the hook of the saved chain {chain} cannot be read"))?);
            }
            (2, [] | ["comment", _], ..) => {}
            (2, _, Some(contents), Some(chain)) => {
                count += 1;
                let rules = rules(contents.table.family, &words).into_iter();
                let rules = rules.map(|(tests, action)| Rule { number: count, handle, tests, action });
                contents.chains.entry(chain.into()).or_default().extend(rules);
            }
            _ => {}
        }
        // The elements of a named set may take many lines.
        depth += words.iter().filter(|word| **word == "{").count();
        depth = depth.saturating_sub(words.iter().filter(|word| **word == "}").count());
    }
    (depth == 0).then_some(tables).ok_or_else(|| "the saved ruleset of nft lacks its end".into())
}

fn base(table: &Table, chain: &str, words: &[&str]) -> Option<Base> {
    let words: Vec<_> = words.iter().map(|word| word.trim_end_matches(';')).collect();
    let ["type", kind, "hook", hook, rest @ ..] = &words[..] else { return None };
    let priority = match &rest[rest.iter().position(|word| *word == "priority")? + 1..] {
        [name, "+", offset, ..] => priority(name)?.checked_add(offset.parse().ok()?)?,
        [name, "-", offset, ..] => priority(name)?.checked_sub(offset.parse().ok()?)?,
        rest => priority(rest.first()?)?,
    };
    // No imagined packet passes any other hook, such as ingress.
    let hook = (0..).zip(IPTABLES_CHAINS).find(|(_, name)| name.eq_ignore_ascii_case(hook));
    let (hook, drops) = (hook.map_or(u8::MAX, |(hook, _)| hook), rest.ends_with(&["policy", "drop"]));
    Some(Base { table: table.clone(), chain: chain.into(), hook, priority, is_nat: *kind == "nat", drops })
}

fn priority(word: &str) -> Option<i32> {
    Some(match word {
        "raw" => -300,
        "mangle" => -150,
        "dstnat" => -100,
        "filter" => 0,
        "security" => 50,
        "srcnat" => 100,
        _ => word.parse().ok()?,
    })
}

/// A rule may do several things, and a verdict map does one for each element.
fn rules(family: u8, mut words: &[&str]) -> Vec<(Vec<Test>, Action)> {
    let mut tests = Vec::new();
    loop {
        words = match words {
            ["counter", "packets", _, "bytes", _, rest @ ..]
            | ["comment" | "prefix" | "level" | "group", _, rest @ ..]
            | ["xt", "match", "comment" | "\"comment\"", rest @ ..]
            | ["counter" | "log" | "meta", rest @ ..] => rest,
            _ => {
                tests.extend(words.first().and_then(|first| implied(first)));
                let Some((key, rest)) = Key::read(words) else { break };
                if let ["vmap", map, ..] = rest
                    && let Some(rules) = key.map(map, &tests, family)
                {
                    return rules;
                }
                let Some((test, rest)) = key.compare(rest) else { break };
                tests.push(test);
                rest
            }
        };
    }
    if let Some(action) = action(words, family).filter(|it| !matches!(it, Action::Mark | Action::Unknown)) {
        return vec![(tests, action)];
    }
    // What is left starts with something unknown, so any action in it may or may not be taken.
    tests.push(Test::unknown());
    let actions = (0..words.len()).filter_map(|at| action(&words[at..], family));
    actions.map(|action| (tests.clone(), action)).collect()
}

/// A match on a header holds only for packets that have that header.
fn implied(header: &str) -> Option<Test> {
    match header {
        "ip" => Some(matches::family(IPV4)),
        "ip6" => Some(matches::family(IPV6)),
        _ => matches::protocols(header).filter(|_| !header.starts_with(|first: char| first.is_ascii_digit())),
    }
}

fn action(words: &[&str], family: u8) -> Option<Action> {
    Some(match words {
        ["accept", ..] => Action::Accept,
        ["drop" | "reject", ..] => Action::Drop,
        ["return", ..] => Action::Return,
        ["jump" | "goto", "{", ..] => Action::Unknown,
        ["jump", chain, ..] => Action::Jump((*chain).into()),
        ["goto", chain, ..] => Action::Goto((*chain).into()),
        ["masquerade" | "snat", ..] => Action::SourceNat,
        ["dnat" | "redirect", ..] => Action::DestinationNat(None),
        ["set" | "notrack", ..] => Action::Mark,
        ["xt", "target", name, ..] => extension::action(name.trim_matches('"'), 0, &[], family),
        // nft prints an extension of iptables that it cannot translate as a comment.
        ["vmap" | "queue" | "tproxy" | "fwd" | "synproxy" | "#", ..] => Action::Unknown,
        _ => return None,
    })
}

/// The left side of a match.
#[derive(Clone, Copy)]
enum Key<'a> {
    Address { family: u8, is_source: bool },
    AddressType(Field),
    Port(Field),
    Link(Field),
    Mark { mask: Option<&'a str> },
    Family,
    Protocol,
    State,
    Status,
}

impl<'a> Key<'a> {
    fn read<'w>(words: &'w [&'a str]) -> Option<(Self, &'w [&'a str])> {
        Some(match words {
            [header @ ("ip" | "ip6"), side @ ("saddr" | "daddr"), rest @ ..] => {
                let family = if *header == "ip" { IPV4 } else { IPV6 };
                (Self::Address { family, is_source: *side == "saddr" }, rest)
            }
            ["fib", "saddr", "type", rest @ ..] => (Self::AddressType(Field::SourceType), rest),
            ["fib", "daddr", "type", rest @ ..] => (Self::AddressType(Field::DestinationType), rest),
            ["tcp" | "udp" | "th", "sport", rest @ ..] => (Self::Port(Field::SourcePort), rest),
            ["tcp" | "udp" | "th", "dport", rest @ ..] => (Self::Port(Field::DestinationPort), rest),
            ["iifname" | "iif", rest @ ..] => (Self::Link(Field::InName), rest),
            ["oifname" | "oif", rest @ ..] => (Self::Link(Field::OutName), rest),
            ["mark", "&", mask, rest @ ..] => (Self::Mark { mask: Some(mask) }, rest),
            ["mark", rest @ ..] => (Self::Mark { mask: None }, rest),
            ["nfproto", rest @ ..] => (Self::Family, rest),
            ["l4proto", rest @ ..] | ["ip", "protocol", rest @ ..] | ["ip6", "nexthdr", rest @ ..] => {
                (Self::Protocol, rest)
            }
            ["ct", "state", rest @ ..] => (Self::State, rest),
            ["ct", "status", rest @ ..] => (Self::Status, rest),
            _ => return None,
        })
    }

    fn test(self, value: &str) -> Option<Test> {
        let list = value.trim_matches(['{', '}', ' ']);
        match (self, list) {
            (Self::Address { family, is_source }, _) => matches::addresses(family, is_source, list),
            (Self::AddressType(field), _) => matches::address_types(field, list),
            (Self::Port(field), _) => matches::ports(field, list),
            // Anything but a string is a named set, an operator or the index of a link that is gone.
            (Self::Link(field), _) => matches::links(field, '*', list).filter(|_| list.starts_with('"')),
            (Self::Mark { mask }, _) => matches::mark(list, mask),
            (Self::Family, "ipv4") => Some(matches::family(IPV4)),
            (Self::Family, "ipv6") => Some(matches::family(IPV6)),
            (Self::Protocol, _) => matches::protocols(list),
            (Self::State, _) => matches::states(list),
            (Self::Status, "dnat") => {
                Some(Test::equals(Field::Status, number(&STATUS_DNAT.to_ne_bytes()), 0, true))
            }
            (Self::Family | Self::Status, _) => None,
        }
    }

    fn compare<'w>(self, words: &'w [&'a str]) -> Option<(Test, &'w [&'a str])> {
        match words {
            // The value has a mask.
            [_, "/", ..] | [_, _, "/", ..] => None,
            ["!=", value, rest @ ..] => Some((negate(self.test(value)?, true), rest)),
            ["==", value, rest @ ..] | [value, rest @ ..] => Some((self.test(value)?, rest)),
            [] => None,
        }
    }

    fn map(self, map: &str, tests: &[Test], family: u8) -> Option<Vec<(Vec<Test>, Action)>> {
        let rule = |element: &str| {
            let (value, verdict) = element.split_once(" : ")?;
            let action = action(&verdict.split_whitespace().collect::<Vec<_>>(), family)?;
            Some(([tests, &[self.test(value)?]].concat(), action))
        };
        map.strip_prefix('{')?.strip_suffix('}')?.split(',').map(rule).collect()
    }
}
