//! The lab's tests cover the reading of real rules. These cover what is made of them.

use std::net::IpAddr;
use std::sync::Arc;

use super::rule::*;
use super::ruleset::{Base, Table};
use super::walk::{FORWARD, Fates, fates};
use crate::host::netlink::Link;

type Rules = Vec<(Vec<Test>, Action)>;

fn walk(policy_drops: bool, chains: &[(&str, Rules)]) -> Fates {
    let link = |name: &str| Link { name: name.into(), ..Link::default() };
    let (bridge, uplink) = (link("cni0"), link("eth0"));
    let (pod, far) = (IpAddr::from([10, 244, 0, 9]), IpAddr::from([192, 0, 2, 1]));
    let mut packet = Packet::new((pod, Some(&bridge)), (far, Some(&uplink)), (TCP, 443));
    let table = Table { is_legacy: false, family: IPV4, name: "filter".into() };
    let base = Base {
        table,
        chain: "FORWARD".into(),
        hook: FORWARD,
        priority: 0,
        is_nat: false,
        drops: policy_drops,
    };
    let fetch = |_: &Table, name: &str| {
        let rules = chains.iter().filter(|(chain, _)| *chain == name).flat_map(|(_, rules)| rules.clone());
        let rules =
            (1..).zip(rules).map(|(number, (tests, action))| Rule { number, handle: 0, tests, action });
        Ok(rules.collect::<Arc<[Rule]>>())
    };
    fates(&fetch, &base, &mut packet).unwrap()
}

fn from(network: &[u8]) -> Test {
    Test::equals(Field::Header(12), width(network.len()), number(network), false)
}

#[test]
fn a_drop_is_certain_only_if_nothing_before_it_may_accept() {
    let accepts = |tests| walk(true, &[("FORWARD", vec![(tests, Action::Accept)])]).passes;
    assert!(accepts(vec![from(&[10, 244])]) && accepts(vec![Test::unknown()]));
    assert!(!accepts(vec![from(&[172, 17])]) && !accepts(vec![Test::unknown(), from(&[172, 17])]));
    assert!(walk(false, &[("FORWARD", vec![(vec![Test::unknown()], Action::Drop)])]).passes);
}

#[test]
fn a_mark_counts_as_unset_until_a_rule_may_have_set_it() {
    let mark = number(&0x4000_u32.to_ne_bytes());
    let accept = (vec![Test::equals(Field::Mark, mark, mark, false)], Action::Accept);
    assert!(!walk(true, &[("FORWARD", vec![accept.clone()])]).passes);
    assert!(walk(true, &[("FORWARD", vec![(vec![Test::unknown()], Action::Mark), accept])]).passes);
}

#[test]
fn a_goto_does_not_come_back_and_a_jump_does() {
    let through = |action| walk(false, &[("FORWARD", vec![(vec![], action), (vec![], Action::Drop)])]);
    assert!(through(Action::Goto("empty".into())).passes);
    let jumped = through(Action::Jump("empty".into()));
    assert_eq!((jumped.passes, jumped.dropper.unwrap().rule), (false, Some((2, 0))));
}

#[test]
fn a_network_policy_or_a_loop_of_jumps_is_no_drop() {
    let passes = |chain: &str, inside| {
        walk(
            false,
            &[("FORWARD", vec![(vec![], Action::Jump(chain.into()))]), (chain, vec![(vec![], inside)])],
        )
        .passes
    };
    assert!(!passes("SITE", Action::Drop));
    assert!(passes("KUBE-POD-FW-X7", Action::Drop) && passes("cali-FORWARD", Action::Drop));
    assert!(passes("SITE", Action::Jump("SITE".into())));
}

#[test]
fn an_extension_that_is_cut_short_cannot_be_judged() {
    for (name, revision) in
        [("tcp", 0), ("multiport", 1), ("mark", 1), ("conntrack", 3), ("addrtype", 1), ("set", 4)]
    {
        assert_eq!(super::extension::tests(name, revision, &[1, 2, 3]), [Test::unknown()], "{name}");
    }
}
