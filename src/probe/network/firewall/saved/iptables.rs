//! Reads the listing of `iptables -nvL`. Whatever it does not understand cannot be judged.

use std::collections::{BTreeMap, BTreeSet};

use super::matches::{self, negate};
use crate::probe::network::firewall::extension;
use crate::probe::network::firewall::rule::{Action, Field, Rule, Test};
use crate::probe::network::firewall::ruleset::{Base, Contents, Table};

/// Gives nothing if the text has no chain, as when the command failed.
pub fn read(table: &Table, text: &str) -> Option<Contents> {
    let heading = |line| str::split_once(str::strip_prefix(line, "Chain ")?, " (");
    let names: BTreeSet<_> = text.lines().filter_map(heading).map(|(name, _)| name).collect();
    let mut contents = Contents { table: table.clone(), bases: Vec::new(), chains: BTreeMap::new() };
    let mut rules = None;
    for line in text.lines().map(str::trim) {
        if let Some((name, rest)) = heading(line) {
            contents.bases.extend(Base::of_iptables(table, name, rest.starts_with("policy DROP")));
            rules = Some(contents.chains.entry(name.into()).or_default());
        } else if let Some(rules) = rules.as_mut().filter(|_| is_rule(line)) {
            let (tests, action) = rule(table.family, line, &names).unwrap_or((Vec::new(), Action::Unknown));
            rules.push(Rule { number: rules.len() as u32 + 1, handle: 0, tests, action });
        }
    }
    (!names.is_empty()).then_some(contents)
}

fn is_rule(line: &str) -> bool {
    !line.is_empty() && !line.starts_with("pkts ") && !line.starts_with('#')
}

/// Takes the `!` off a word.
fn sign(word: &str) -> (&str, bool) {
    word.strip_prefix('!').map_or((word, false), |rest| (rest, true))
}

fn signed(word: &str, read: impl Fn(&str) -> Option<Test>) -> Option<Test> {
    let (value, is_negated) = sign(word);
    Some(negate(read(value)?, is_negated))
}

fn rule(family: u8, line: &str, chains: &BTreeSet<&str>) -> Option<(Vec<Test>, Action)> {
    let (before, comment) = line.split_once("/* ").unwrap_or((line, " */"));
    let (_, after) = comment.rsplit_once(" */")?;
    let words: Vec<_> = before.split_whitespace().chain(after.split_whitespace()).collect();
    // The target and the options may be blank, so the columns are counted from the two addresses.
    let is_address = |word: &&str| matches::network(sign(word).0).is_some();
    let (columns, extras) = words.split_at(words.windows(2).position(|two| two.iter().all(is_address))? + 2);
    let [_packets, _bytes, head @ .., input, output, source, destination] = columns else { return None };
    let (target, protocol) = match head.strip_suffix(&["--"]).unwrap_or(head) {
        [.., "-f" | "!f"] => return None,
        [target, protocol] => (*target, *protocol),
        [protocol] => ("", *protocol),
        _ => return None,
    };

    let mut tests = vec![
        signed(source, |it| matches::addresses(family, true, it))?,
        signed(destination, |it| matches::addresses(family, false, it))?,
    ];
    for (field, name) in [(Field::InName, input), (Field::OutName, output)] {
        if *name != "*" {
            tests.push(signed(name, |it| matches::links(field, '+', it))?);
        }
    }
    if !["all", "0"].contains(&protocol) {
        tests.push(signed(protocol, matches::protocols).unwrap_or_else(Test::unknown));
    }
    if add_extras(extras, &mut tests).is_none() {
        tests.push(Test::unknown());
    }
    let action = match target {
        "" => Action::Continue,
        "ACCEPT" => Action::Accept,
        "DROP" => Action::Drop,
        "RETURN" => Action::Return,
        chain if chains.contains(chain) && extras.contains(&"[goto]") => Action::Goto(chain.into()),
        chain if chains.contains(chain) => Action::Jump(chain.into()),
        _ => extension::action(target, 0, &[], family),
    };
    Some((tests, action))
}

/// Adds the matches that follow the columns. It gives nothing at the first that it cannot read.
fn add_extras(mut words: &[&str], tests: &mut Vec<Test>) -> Option<()> {
    let side = |word: &str, source, destination| if word.starts_with('s') { source } else { destination };
    let port = |word: &str| side(word, Field::SourcePort, Field::DestinationPort);
    loop {
        let (test, rest) = match words {
            [] => return Some(()),
            ["[goto]" | "tcp" | "udp", rest @ ..] | ["reject-with", _, rest @ ..] => (None, rest),
            ["ctstate" | "state", list, rest @ ..] => (Some(matches::states(list)?), rest),
            ["!", "ctstate" | "state", list, rest @ ..] => (Some(negate(matches::states(list)?, true)), rest),
            ["multiport", key @ ("sports" | "dports"), list, rest @ ..] => {
                (Some(signed(list, |it| matches::ports(port(key), it))?), rest)
            }
            ["mark", "match", "!", value, rest @ ..] => (Some(negate(mark(value)?, true)), rest),
            ["mark", "match", value, rest @ ..] => (Some(mark(value)?), rest),
            ["ADDRTYPE", "match", key @ ("src-type" | "dst-type"), list, rest @ ..] => {
                let field = side(key, Field::SourceType, Field::DestinationType);
                (Some(signed(list, |it| matches::address_types(field, it))?), rest)
            }
            [word, rest @ ..] => {
                let (key, list) =
                    word.split_once(':').filter(|(key, _)| ["spt", "spts", "dpt", "dpts"].contains(key))?;
                (Some(signed(list, |it| matches::ports(port(key), it))?), rest)
            }
        };
        tests.extend(test);
        words = rest;
    }
}

fn mark(text: &str) -> Option<Test> {
    let mut parts = text.split('/');
    matches::mark(parts.next()?, parts.next())
}
