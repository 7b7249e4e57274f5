//! Follows a packet through the policy rules and routes, to name the one behind a verdict of the kernel.

use std::cmp::Reverse;
use std::io;
use std::net::IpAddr;

use ipnet::IpNet;

use super::view::View;
use crate::host::netlink::{MAIN_TABLE, PolicyRule, Query, Route, RouteType, RuleAction};

pub struct Tables {
    pub ipv4_rules: Vec<PolicyRule>,
    pub ipv6_rules: Vec<PolicyRule>,
    /// Only the routes that cover a pod or the LAN's neighbour.
    pub routes: Vec<Route>,
}

/// A rule without a route has refused the packet by itself. With neither, nothing has matched.
#[derive(Default)]
pub struct Decision<'a> {
    pub rule: Option<&'a PolicyRule>,
    pub route: Option<&'a Route>,
}

impl Tables {
    pub fn read(view: &View<'_>) -> io::Result<Self> {
        let pods = view.pods.iter().flat_map(|it| it.pod.addresses.iter().copied());
        let wanted: Vec<_> = pods.chain(view.uplinks.iter().filter_map(|it| it.neighbour)).collect();
        let rules = |ipv4: bool| match wanted.iter().any(|address| address.is_ipv4() == ipv4) {
            true => view.netlink.rules(ipv4),
            false => Ok(Vec::new()),
        };
        Ok(Self {
            ipv4_rules: rules(true)?,
            // A kernel may be built without IPv6 policy routing.
            ipv6_rules: rules(false).unwrap_or_default(),
            routes: view
                .netlink
                .routes_where(|route| wanted.iter().any(|it| route.destination.contains(it)))?,
        })
    }

    pub fn matching(&self, table: u32, address: IpAddr) -> impl Iterator<Item = &Route> {
        self.routes.iter().filter(move |route| route.table == table && route.destination.contains(&address))
    }

    /// `link` is the name of the link on which the packet arrives, and `lo` for the node's own.
    pub fn decide(&self, query: Query, link: &str) -> Decision<'_> {
        let mut resume_at = 0;
        for rule in if query.to.is_ipv4() { &self.ipv4_rules } else { &self.ipv6_rules } {
            let selects = !rule.is_selective
                && rule.from.is_none_or(|from| query.from.is_some_and(|it| from.contains(&it)))
                && rule.to.is_none_or(|to| to.contains(&query.to))
                && (rule.arrives_on.is_empty() || rule.arrives_on == link);
            if rule.priority < resume_at || selects == rule.is_inverted {
                continue;
            }
            match rule.action {
                RuleAction::Nothing => {}
                RuleAction::Goto(priority) => resume_at = priority,
                RuleAction::Refuse(_) => return Decision { rule: Some(rule), route: None },
                RuleAction::Lookup(table) => {
                    let rank = |route: &&Route| (Reverse(route.destination.prefix_len()), route.metric);
                    let route = self.matching(table, query.to).min_by_key(rank).filter(|route| {
                        route.kind != RouteType::Throw
                            && rule.suppresses.is_none_or(|bits| route.destination.prefix_len() > bits)
                    });
                    if route.is_some() {
                        return Decision { rule: Some(rule), route };
                    }
                }
            }
        }
        Decision::default()
    }
}

/// The rule as `ip rule` prints it.
pub fn describe_rule(rule: &PolicyRule) -> String {
    let mut words = vec![format!("from {}", rule.from.map_or("all".into(), short))];
    words.extend(rule.to.map(|to| format!("to {}", short(to))));
    words.extend((!rule.arrives_on.is_empty()).then(|| format!("iif {}", rule.arrives_on)));
    words.extend(rule.is_selective.then(|| "…".into()));
    words.extend(match rule.action {
        RuleAction::Lookup(table) => Some(format!("lookup {table}")),
        RuleAction::Refuse(word) => Some(word.into()),
        RuleAction::Goto(_) | RuleAction::Nothing => None,
    });
    format!("{}{}", if rule.is_inverted { "not " } else { "" }, words.join(" "))
}

/// The route as `ip route` prints it.
pub fn describe_route(view: &View<'_>, route: &Route) -> String {
    let kind = match route.kind {
        RouteType::BlackHole => "blackhole ",
        RouteType::Unreachable => "unreachable ",
        RouteType::Prohibit => "prohibit ",
        RouteType::Local => "local ",
        _ => "",
    };
    let is_default = route.destination.prefix_len() == 0;
    let mut words =
        vec![format!("{kind}{}", if is_default { "default".into() } else { short(route.destination) })];
    if let Some(hop) = route.next_hops.first().filter(|_| route.is_unicast) {
        words.extend(hop.gateway.map(|gateway| format!("via {gateway}")));
        words.push(format!("dev {}", view.name(hop.link)));
    }
    words.extend((route.table != MAIN_TABLE).then(|| format!("table {}", route.table)));
    words.join(" ")
}

fn short(network: IpNet) -> String {
    if network.prefix_len() == network.max_prefix_len() {
        network.addr().to_string()
    } else {
        network.to_string()
    }
}
