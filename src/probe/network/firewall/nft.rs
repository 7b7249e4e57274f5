//! Turns the expressions of an nftables rule into tests and an action. The numbers are those of nf_tables.h.

use std::collections::BTreeMap;

use super::extension;
use super::rule::{Action, Field, Rule, Test, number, width};
use crate::host::netlink::attribute::Attributes;

/// What a register holds: some bits of a field.
#[derive(Clone, Copy)]
struct Loaded {
    field: Field,
    mask: u128,
}

const OPAQUE: Loaded = Loaded { field: Field::Unknown, mask: 0 };

pub struct Element {
    pub key: u128,
    /// Whether the key is the first value after a range.
    pub is_end: bool,
    pub verdict: Option<Action>,
}

pub struct Set {
    pub elements: Vec<Element>,
}

impl Element {
    pub fn parse(element: Attributes<'_>) -> Option<Self> {
        Some(Self {
            key: number(element.nested(1).bytes(1)?),
            is_end: element.be32(3).is_some_and(|flags| flags & 1 != 0),
            verdict: element.nested(2).bytes(2).map(|data| verdict(Attributes(data))),
        })
    }
}

impl Set {
    /// Each range with its element. A range lasts until the next key, in a set that has ranges at all.
    fn ranges(&self) -> Vec<((u128, u128), &Element)> {
        let mut sorted: Vec<_> = self.elements.iter().collect();
        sorted.sort_by_key(|element| (element.key, !element.is_end));
        let has_ranges = sorted.iter().any(|element| element.is_end);
        let last = |index: usize, key| match has_ranges {
            true => sorted.get(index + 1).map_or(u128::MAX, |next| next.key.saturating_sub(1)),
            false => key,
        };
        let starts = sorted.iter().enumerate().filter(|(_, element)| !element.is_end);
        starts.map(|(index, element)| ((element.key, last(index, element.key)), *element)).collect()
    }
}

/// A rule with a verdict map becomes one rule for each element. `set` gives a set that cannot change.
pub fn parse(family: u8, rule: Attributes<'_>, set: &dyn Fn(&str) -> Option<Set>) -> Vec<Rule> {
    let handle = rule.array(3).map_or(0, u64::from_be_bytes);
    let make = |tests: Vec<Test>, action| Rule { number: 0, handle, tests, action };
    let (mut rules, mut tests) = (Vec::new(), Vec::new());
    let mut registers = BTreeMap::<u32, Loaded>::new();
    for (_, expression) in rule.nested(4).all() {
        let (name, data) = (Attributes(expression).text(1), Attributes(expression).nested(2));
        let word = |kind| data.be32(kind);
        let value = |kind| data.nested(kind).bytes(1).unwrap_or_default();
        let source = |kind| word(kind).and_then(|it| registers.get(&it).copied()).unwrap_or(OPAQUE);
        let (mut load, mut action) = (None, None);
        match name.as_str() {
            "counter" | "log" | "flow_offload" => {}
            // Without a register to load, these write to the packet or to its connection.
            "payload" | "meta" | "ct" if word(1).is_none() => action = Some(Action::Mark),
            "notrack" => action = Some(Action::Mark),
            "payload" | "meta" | "ct" | "fib" => load = Some((word(1), loaded(&name, data))),
            "bitwise" => {
                let is_mask = word(6).unwrap_or(0) == 0 && number(value(5)) == 0;
                let masked = Loaded { mask: source(1).mask & number(value(4)), ..source(1) };
                load = Some((word(2), if is_mask { masked } else { OPAQUE }));
            }
            "cmp" | "range" => {
                let (low, mask) = (number(value(3)), source(1).mask & width(value(3).len()));
                let (range, is_negated) = match (name.as_str(), word(2)) {
                    ("range", operator) => ((low, number(value(4))), operator == Some(1)),
                    (_, Some(operator @ (0 | 1))) => ((low, low), operator == 1),
                    (_, Some(operator @ (3 | 4))) => ((0, low), operator == 4),
                    (_, operator) => ((low, u128::MAX), operator == Some(2)),
                };
                tests.push(Test { field: source(1).field, mask, ranges: [range].into(), is_negated });
            }
            "lookup" => {
                // A key that joins several fields has been loaded into several registers.
                let key = if registers.len() == 1 { source(2) } else { OPAQUE };
                let test = |ranges, is_negated| Test { field: key.field, mask: key.mask, ranges, is_negated };
                match (set(&data.text(1)).filter(|_| key.field != Field::Unknown), word(3)) {
                    (Some(set), None) => {
                        let ranges = set.ranges().into_iter().map(|(range, _)| range).collect();
                        tests.push(test(ranges, word(5).is_some_and(|flags| flags & 1 != 0)));
                    }
                    (Some(set), Some(0)) => rules.extend(set.ranges().into_iter().map(|(range, element)| {
                        let tests = tests.iter().cloned().chain([test([range].into(), false)]).collect();
                        make(tests, element.verdict.clone().unwrap_or(Action::Unknown))
                    })),
                    (None, Some(0)) => action = Some(Action::Unknown),
                    (_, register) => {
                        tests.push(Test::unknown());
                        load = Some((register, OPAQUE));
                    }
                }
            }
            "immediate" if word(1) == Some(0) => action = Some(verdict(data.nested(2).nested(2))),
            "immediate" => load = Some((word(1), OPAQUE)),
            "match" => {
                tests.extend(extension::tests(&data.text(1), word(2).unwrap_or(0), data.nested(3).0));
            }
            "target" => {
                action =
                    Some(extension::action(&data.text(1), word(2).unwrap_or(0), data.nested(3).0, family));
            }
            "reject" => action = Some(Action::Drop),
            "masq" => action = Some(Action::SourceNat),
            "nat" if word(1) == Some(0) => action = Some(Action::SourceNat),
            "nat" | "redir" => action = Some(Action::DestinationNat(None)),
            "queue" | "tproxy" | "fwd" | "synproxy" => action = Some(Action::Unknown),
            // Anything else may end the rule, and may have written to any register.
            _ => {
                tests.push(Test::unknown());
                registers.clear();
            }
        }
        if let Some((Some(register), loaded)) = load {
            registers.insert(register, loaded);
        }
        rules.extend(action.map(|action| make(tests.clone(), action)));
    }
    rules
}

fn loaded(expression: &str, data: Attributes<'_>) -> Loaded {
    let word = |kind| data.be32(kind).unwrap_or(u32::MAX);
    let (field, bytes) = match (expression, word(2)) {
        ("payload", 1) => (Field::Header(word(3)), word(4)),
        ("payload", 2) if word(3) == 0 => (Field::SourcePort, word(4)),
        ("payload", 2) if word(3) == 2 => (Field::DestinationPort, word(4)),
        ("meta", 3) => (Field::Mark, 4),
        ("meta", 4) => (Field::InIndex, 4),
        ("meta", 5) => (Field::OutIndex, 4),
        ("meta", 6) => (Field::InName, 16),
        ("meta", 7) => (Field::OutName, 16),
        ("meta", 15) => (Field::Family, 1),
        ("meta", 16) => (Field::Protocol, 1),
        ("ct", 0) => (Field::State, 4),
        ("ct", 2) => (Field::Status, 4),
        ("fib", 3) if word(3) == 1 => (Field::SourceType, 4),
        ("fib", 3) if word(3) == 2 => (Field::DestinationType, 4),
        _ => return OPAQUE,
    };
    Loaded { field, mask: width(bytes as usize) }
}

fn verdict(verdict: Attributes<'_>) -> Action {
    match verdict.be32(1).map(u32::cast_signed) {
        Some(0) => Action::Drop,
        Some(1) => Action::Accept,
        Some(-1 | -2) => Action::Continue,
        Some(-3) => Action::Jump(verdict.text(2).into()),
        Some(-4) => Action::Goto(verdict.text(2).into()),
        Some(-5) => Action::Return,
        _ => Action::Unknown,
    }
}
