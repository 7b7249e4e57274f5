//! The network's state: links, addresses, routes and rules from the kernel, sysctls, and the firewall.

use std::io;
use std::time::Duration;

use super::Archive;
use super::archive::MAX_MEMBER_BYTES;
use crate::host::Snapshot;
use crate::host::exec::{self, Limits};
use crate::host::netlink::{Address, Link, Netlink, PolicyRule, Route, RuleAction};

const SYSCTLS: [&str; 9] = [
    "ipv4/ip_forward",
    "ipv4/conf/all/rp_filter",
    "ipv4/conf/default/rp_filter",
    "ipv6/conf/all/forwarding",
    "ipv6/conf/all/disable_ipv6",
    "bridge/bridge-nf-call-iptables",
    "netfilter/nf_conntrack_count",
    "netfilter/nf_conntrack_max",
    "ipv4/neigh/default/gc_thresh3",
];
/// Each only prints. One that is not installed has no rules to show.
const FIREWALLS: [(&str, &[&str]); 3] =
    [("iptables-save", &[]), ("ip6tables-save", &[]), ("nft", &["list", "ruleset"])];
const LIMITS: Limits = Limits::new(Duration::from_secs(20), MAX_MEMBER_BYTES / 2);

pub fn add(Snapshot { root, .. }: &Snapshot, archive: &mut Archive) {
    let sysctl = |name: &&str| {
        let value = root.read_text(format!("/proc/sys/net/{name}")).ok()?;
        Some(format!("net.{} = {}\n", name.replace('/', "."), value.trim()))
    };
    archive.add_text("network/sysctls.txt", &SYSCTLS.iter().filter_map(sysctl).collect::<String>());
    let Some(netlink) = Netlink::of(root) else {
        return archive.note_gap("network", "the node's links and routes cannot be seen from here");
    };
    if let Err(error) = add_tables(netlink, archive) {
        archive.note_gap("network", error);
    }
    if !root.is_own() {
        return archive.note_gap("firewall", "its tools are run only on the node itself");
    }
    for (program, arguments) in FIREWALLS {
        let Ok(mut command) = exec::own_command(program) else { continue };
        command.args(arguments);
        match exec::run(command, LIMITS).and_then(exec::Output::into_success) {
            Ok(rules) => {
                archive.add_text(&format!("network/{program}.txt"), &String::from_utf8_lossy(&rules))
            }
            Err(error) => archive.note_gap(program, error),
        }
    }
}

fn add_tables(netlink: Netlink, archive: &mut Archive) -> io::Result<()> {
    let (links, addresses) = (netlink.links()?, netlink.addresses()?);
    let text: String = links.iter().map(|link| describe_link(link, &links, &addresses)).collect();
    archive.add_text("network/links.txt", &text);
    let text: String = netlink.routes()?.iter().map(|route| describe_route(route, &links)).collect();
    archive.add_text("network/routes.txt", &text);
    // A kernel without IPv6 refuses the second question.
    let rules = [netlink.rules(true)?, netlink.rules(false).unwrap_or_default()];
    let [v4, v6] = rules.map(|rules| rules.iter().map(describe_rule).collect::<String>());
    archive.add_text("network/rules.txt", &format!("IPv4\n{v4}IPv6\n{v6}"));
    Ok(())
}

fn name_of(index: u32, links: &[Link]) -> String {
    links
        .iter()
        .find(|link| link.index == index)
        .map_or_else(|| format!("if{index}"), |link| link.name.clone())
}

fn part(word: &str, value: Option<impl ToString>) -> String {
    value.map(|value| format!(" {word} {}", value.to_string())).unwrap_or_default()
}

fn describe_link(link: &Link, links: &[Link], addresses: &[Address]) -> String {
    let state = match (link.is_up, link.has_carrier) {
        (true, true) => "UP",
        (true, false) => "NO-CARRIER",
        (false, _) => "DOWN",
    };
    let kind = part("type", Some(&link.kind).filter(|kind| !kind.is_empty()));
    let master = part("master", link.master.map(|index| name_of(index, links)));
    let own = addresses.iter().filter(|address| address.link == link.index);
    let own: String = own.map(|address| format!("    {}\n", address.address)).collect();
    format!("{}: {} {state} mtu {}{kind}{master}\n{own}", link.index, link.name, link.mtu)
}

fn describe_route(route: &Route, links: &[Link]) -> String {
    let hops = route
        .next_hops
        .iter()
        .map(|hop| format!("{} dev {}", part("via", hop.gateway), name_of(hop.link, links)));
    let kind = format!("{:?}", route.kind).to_lowercase();
    format!(
        "{kind} {}{} table {} metric {}\n",
        route.destination,
        hops.collect::<String>(),
        route.table,
        route.metric
    )
}

fn describe_rule(rule: &PolicyRule) -> String {
    let action = match rule.action {
        RuleAction::Lookup(table) => format!("lookup {table}"),
        RuleAction::Goto(priority) => format!("goto {priority}"),
        RuleAction::Refuse(word) => word.into(),
        RuleAction::Nothing => "nop".into(),
    };
    let selectors = [
        if rule.is_inverted { " not" } else { "" }.into(),
        part("from", rule.from),
        part("to", rule.to),
        part("iif", Some(&rule.arrives_on).filter(|link| !link.is_empty())),
        part("suppress_prefixlength", rule.suppresses),
        if rule.is_selective { " (and a mark or another selector)" } else { "" }.into(),
    ];
    format!("{}:{} {action}\n", rule.priority, selectors.concat())
}
