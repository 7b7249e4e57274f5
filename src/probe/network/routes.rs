//! The kernel's own verdict on packets to and from a live pod, and the rule or route behind a wrong one.

use std::cell::OnceCell;
use std::io;
use std::net::IpAddr;

use ipnet::IpNet;

use super::lookup::{Decision, Tables, describe_route, describe_rule};
use super::view::{Endpoint, View, ip_version};
use super::{RANGE_OVERLAP, REVERSE_PATH, ROUTE_BROKEN, sysctl};
use crate::host::netlink::{MAIN_TABLE, Query, Route, RouteType};
use crate::model::Fault;
use crate::model::variant::{pod_range_overlap, pod_route_broken as wording};

const MAX_NEIGHBOURS: usize = 16;

pub struct Routes<'a> {
    view: &'a View<'a>,
    /// With forwarding off, the kernel refuses every packet that is not the node's own.
    forwards: bool,
    /// These are read only once a verdict is wrong.
    tables: OnceCell<Tables>,
}

impl<'a> Routes<'a> {
    pub fn new(view: &'a View<'a>, forwards: bool) -> Self {
        Self { view, forwards, tables: OnceCell::new() }
    }

    pub fn check(&self, endpoint: Endpoint<'_>) -> io::Result<Option<Fault>> {
        let (view, Endpoint { address, home, .. }) = (self.view, endpoint);
        let uplink = view.uplink_for(address);
        let neighbour = uplink.and_then(|it| Some((it.neighbour?, it.link))).filter(|_| self.forwards);
        // A routed pod has a /32 of its own, so the address that stands for the LAN may be a pod's.
        let neighbour = neighbour.filter(|(it, _)| !view.pods.iter().any(|of| of.pod.addresses.contains(it)));
        let from_node = uplink.map(|it| Query { from: Some(it.address), ..Query::to(address) });
        let from_lan = neighbour.filter(|_| !view.addon.has_several_uplinks).map(|(from, link)| Query {
            to: address,
            from: Some(from),
            arrives_on: Some(link),
        });
        let inbound = [Some(Query::to(address)), from_node, from_lan];
        for query in inbound.into_iter().flatten() {
            let way = view.netlink.way(query)?;
            if way.is_none_or(|way| way.link != home.index || way.gateway.is_some_and(|via| via != address))
                && let Some(fault) = self.explain_inbound(endpoint, query)?
            {
                return Ok(Some(fault.field("family", ip_version(address)).field("address", address)));
            }
        }
        let Some((to, uplink)) = neighbour else { return Ok(None) };
        let query = Query { to, from: Some(address), arrives_on: Some(home.index) };
        let way = view.netlink.way(query)?;
        let is_dead_end = |link: u32| {
            link != uplink && view.links.get(&link).is_some_and(|it| link == home.index || !it.has_carrier)
        };
        // A rule that hands packets to the node itself is how transparent proxies work.
        if way.is_some_and(|way| way.kind == RouteType::Local || !is_dead_end(way.link)) {
            return Ok(None);
        }
        let fault = self.explain_outbound(endpoint, query, way.is_some())?;
        Ok(fault.map(|fault| fault.field("family", ip_version(address)).field("address", to)))
    }

    fn decide(&self, query: Query) -> io::Result<Decision<'_>> {
        let tables = match self.tables.get() {
            Some(tables) => tables,
            None => {
                let tables = Tables::read(self.view)?;
                self.tables.get_or_init(|| tables)
            }
        };
        Ok(tables.decide(query, query.arrives_on.map_or("lo", |link| self.view.name(link))))
    }

    fn explain_inbound(&self, endpoint: Endpoint<'_>, query: Query) -> io::Result<Option<Fault>> {
        let (view, Endpoint { address, home, .. }) = (self.view, endpoint);
        let decision = self.decide(query)?;
        let leads_home = |route: &Route| {
            route.is_unicast
                && route
                    .next_hops
                    .iter()
                    .any(|hop| hop.link == home.index && hop.gateway.is_none_or(|it| it == address))
        };
        if decision.route.is_some_and(leads_home) {
            return Ok(None);
        }
        if let Some(own) = view.holder(address) {
            return Ok(Some(overlap(view.name(own.link), own.address)));
        }
        let mut in_main =
            self.tables.get().into_iter().flat_map(|tables| tables.matching(MAIN_TABLE, address));
        if !in_main.any(leads_home) {
            let own = view.addresses.iter().filter(|own| own.link == home.index && home.kind == "bridge");
            let subnet = own.map(|own| own.address.trunc()).find(|subnet| subnet.contains(&address));
            let range = subnet.unwrap_or(IpNet::from(address));
            // A route that has taken the place of the pods' own is the cause. A wider one only catches what is left.
            if decision.route.is_none_or(|route| route.destination.prefix_len() < range.prefix_len()) {
                let fault = Fault::new(ROUTE_BROKEN).variant(wording::MISSING);
                return Ok(Some(fault.field("range", range).field("link", &home.name)));
            }
        }
        let connected = decision.route.filter(|route| route.table == MAIN_TABLE).and_then(|route| {
            let is_on_link =
                |link| route.next_hops.iter().any(|hop| hop.link == link && hop.gateway.is_none());
            view.addresses.iter().find(|own| own.address.trunc() == route.destination && is_on_link(own.link))
        });
        Ok(match connected {
            Some(own) => Some(overlap(view.name(own.link), own.address)),
            None => self.culprit(&decision).map(|fault| fault.field("direction", "to")),
        })
    }

    fn explain_outbound(
        &self,
        endpoint: Endpoint<'_>,
        query: Query,
        has_way: bool,
    ) -> io::Result<Option<Fault>> {
        let decision = self.decide(query)?;
        let route = decision.route.filter(|route| route.is_unicast);
        let leads_back = |route: &&Route| {
            route.table == MAIN_TABLE && route.next_hops.iter().any(|hop| hop.link == endpoint.home.index)
        };
        if let Some(route) = route.filter(leads_back) {
            let fault = overlap(&endpoint.home.name, route.destination);
            return Ok(Some(fault.variant(pod_range_overlap::COVERS_LAN)));
        }
        // A refusal in spite of a good route comes from the reverse-path filter, which has its own check.
        let culprit = self.culprit(&decision).filter(|_| has_way || route.is_none());
        Ok(culprit.map(|fault| fault.field("direction", "from")))
    }

    fn culprit(&self, decision: &Decision<'_>) -> Option<Fault> {
        let (rule, fault) = (decision.rule?, Fault::new(ROUTE_BROKEN));
        let text = decision.route.map(|route| describe_route(self.view, route));
        if let Some((route, text)) =
            decision.route.zip(text.as_ref()).filter(|(it, _)| it.table == MAIN_TABLE)
        {
            let fault =
                fault.field("route", text).field("range", route.destination).field("metric", route.metric);
            return Some(fault.evidence("ip route", text));
        }
        let described = describe_rule(rule);
        let mut fault =
            fault.variant(wording::RULE).field("priority", rule.priority).field("rule", &described);
        fault = fault.evidence("ip rule", format!("{}: {described}", rule.priority));
        // NetworkManager's cloud helper numbers its rules and tables from 30200.
        if (30200..30500).contains(&rule.priority) {
            fault = fault.field("culprit", "nm-cloud-setup");
        }
        Some(text.into_iter().fold(fault, |fault, text| fault.evidence("ip route", text)))
    }
}

fn overlap(link: &str, network: IpNet) -> Fault {
    Fault::new(RANGE_OVERLAP)
        .field("link", link)
        .field("range", network)
        .evidence(link, format!("has {network}"))
}

/// A strict uplink drops what its own neighbours send to a pod, if the way back to them is another link.
pub fn check_reverse_path(view: &View<'_>) -> Option<Fault> {
    let endpoint = view.endpoints().find(|it| it.address.is_ipv4() && !view.addon.has_several_uplinks)?;
    let uplink = view.uplink_for(endpoint.address)?;
    let paths = ["all", view.name(uplink.link)].map(|link| format!("ipv4/conf/{link}/rp_filter"));
    paths.iter().filter_map(|path| view.sysctl(path)).max().filter(|mode| *mode == 1)?;
    let drops =
        reverse_path_drops(&view.root.read_text("/proc/1/net/netstat").ok()?).filter(|drops| *drops > 0)?;
    let seen =
        view.netlink.neighbours(uplink.link).ok()?.into_iter().map(|it| it.address).filter(IpAddr::is_ipv4);
    uplink.neighbour.into_iter().chain(seen).take(MAX_NEIGHBOURS).find_map(|peer| {
        let inbound = Query { to: endpoint.address, from: Some(peer), arrives_on: Some(uplink.link) };
        view.netlink.way(inbound).ok()?.is_none().then_some(())?;
        let outbound =
            Query { to: peer, from: Some(endpoint.address), arrives_on: Some(endpoint.home.index) };
        let back = view
            .netlink
            .way(outbound)
            .ok()?
            .filter(|way| way.link != uplink.link && way.kind == RouteType::Unicast)?;
        let fault = Fault::new(REVERSE_PATH)
            .field("link", view.name(uplink.link))
            .field("other", view.name(back.link))
            .field("address", peer)
            .field("assignment", format!("{}=2", sysctl::key(&paths[1])));
        Some(fault.evidence("/proc/net/netstat", format!("IPReversePathFilter {drops}")))
    })
}

fn reverse_path_drops(netstat: &str) -> Option<u64> {
    let mut rows = netstat.lines().filter(|line| line.starts_with("TcpExt:")).map(str::split_whitespace);
    let (names, values) = (rows.next()?, rows.next()?);
    names.zip(values).find(|(name, _)| *name == "IPReversePathFilter")?.1.parse().ok()
}
