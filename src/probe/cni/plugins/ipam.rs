//! The addresses and routes that an IPAM plugin hands out, and whether the kernel would take them.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::{Role, agent, host_local, is_recent, role, true_kind};
use crate::probe::cni::binary::Binary;
use crate::probe::cni::chain::{Caller, Chain};
use crate::probe::cni::config::Plugin;
use crate::probe::cni::config::json::{Flaw, Json};
use crate::probe::cni::config::shape::{DNS, Shape, Struct, cidr, decode, ip};
use crate::probe::cni::versions::is_early;

pub const ROUTES: Shape = Shape::List(&Shape::Object(&[("dst", Shape::Cidr), ("gw", Shape::Ip)]));
/// Plugins read these from release 1.6.
const ROUTE_OPTIONS: Struct = &[
    ("mtu", Shape::Int),
    ("advmss", Shape::Int),
    ("priority", Shape::Int),
    ("table", Shape::Int),
    ("scope", Shape::Int),
];
const ADDRESS: Shape = Shape::Object(&[("address", Shape::Text), ("gateway", Shape::Ip)]);
const STATIC: Struct = &[("routes", ROUTES), ("addresses", Shape::List(&ADDRESS)), ("dns", DNS)];

pub struct Address {
    pub at: usize,
    pub subnet: IpNet,
    pub gateway: Option<IpAddr>,
}

pub struct Route {
    pub at: usize,
    pub destination: IpNet,
    pub gateway: Option<IpAddr>,
    /// Added by `isDefaultGateway`.
    pub implied: bool,
    /// Without the priority, table and scope that recent plugins read.
    pub plain: bool,
}

pub struct Assigned {
    /// A pod gets one address from each set.
    pub sets: Vec<Vec<Address>>,
    pub routes: Vec<Route>,
}

pub fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

pub fn after(address: IpAddr) -> Option<IpAddr> {
    Some(match address {
        IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits().checked_add(1)?).into(),
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits().checked_add(1)?).into(),
    })
}

/// Runs the plugin's `ipam.type`. Gives nothing if there is none, or its result cannot be foreseen.
pub fn assign(chain: &mut Chain<'_>, plugin: &Plugin) -> Result<Option<Assigned>, Flaw> {
    let ipam = plugin.conf.merged("ipam");
    if ipam.get("type").text().is_empty() {
        return Ok(None);
    }
    let binary = chain.find(plugin, ipam.get("type"), Caller::Plugin)?;
    let kind = true_kind(chain, &binary);
    ipam.get("type")
        .require(matches!(role(&kind), Role::Ipam | Role::AddOn), format!("{kind} is no IPAM plugin"))?;
    assign_with(chain, plugin, &binary, &kind)
}

pub fn assign_with(
    chain: &mut Chain<'_>,
    plugin: &Plugin,
    binary: &Binary,
    kind: &str,
) -> Result<Option<Assigned>, Flaw> {
    let ipam = plugin.conf.merged("ipam");
    chain.pod.has_address = true;
    let sets = match kind {
        "host-local" => host_local::assign(chain, plugin, &ipam)?,
        "static" => fixed(chain, plugin, &ipam)?,
        _ => {
            chain.understood = false;
            agent::check(chain, kind, &ipam);
            return Ok(None);
        }
    };
    for is_ipv4 in [true, false] {
        let second = sets.iter().filter_map(|set| set.first()).filter(|it| it.is_ipv4() == is_ipv4).nth(1);
        if let Some(second) = second.filter(|_| is_early(plugin.conf.get("cniVersion").text())) {
            return Err(second.flaw("two addresses of one family need cniVersion 0.3.0 or later"));
        }
    }
    chain.pod.has_ipv6 |= sets.iter().flatten().any(|address| !address.is_ipv4());
    if is_recent(binary) {
        ipam.get("routes").items().iter().try_for_each(|route| decode(route, ROUTE_OPTIONS))?;
    }
    let routes = ipam.get("routes").items().iter().map(Route::parse).collect::<Result<_, _>>()?;
    Ok(Some(Assigned { sets, routes }).filter(|assigned| !assigned.sets.is_empty()))
}

/// The static plugin.
fn fixed(chain: &mut Chain<'_>, plugin: &Plugin, ipam: &Json) -> Result<Vec<Vec<Address>>, Flaw> {
    decode(ipam, STATIC)?;
    let parse = |address: &Json, gateway| {
        let subnet = cidr(address.text())
            .ok_or_else(|| address.flaw("an address needs a prefix length, as in /24"))?;
        Ok(vec![Address { at: address.at, subnet, gateway }])
    };
    let sets: Vec<_> = match requested(&plugin.conf) {
        [] => {
            let listed = ipam.get("addresses").items().iter();
            listed
                .map(|entry| parse(entry.place("address"), ip(entry.get("gateway"))))
                .collect::<Result<_, _>>()?
        }
        requested => requested.iter().map(|address| parse(address, None)).collect::<Result<_, Flaw>>()?,
    };
    ipam.require(!sets.is_empty(), "the static IPAM has no \"addresses\"")?;
    chain.warn(plugin, &ipam.place("addresses").flaw("every pod gets the same address"));
    Ok(sets)
}

/// The addresses that the config asks for outside its `ipam`.
pub fn requested(conf: &Json) -> &[Json] {
    match conf.get("runtimeConfig").get("ips").items() {
        [] => conf.get("args").get("cni").get("ips").items(),
        addresses => addresses,
    }
}

impl Address {
    pub fn is_ipv4(&self) -> bool {
        self.subnet.addr().is_ipv4()
    }

    pub fn flaw(&self, error: &str) -> Flaw {
        Flaw { at: self.at, error: error.into() }
    }

    fn reaches(&self, gateway: IpAddr) -> bool {
        self.subnet.contains(&gateway) && !(self.is_ipv4() && gateway == self.subnet.broadcast())
    }
}

impl Route {
    fn parse(route: &Json) -> Result<Self, Flaw> {
        let destination =
            cidr(route.get("dst").text()).ok_or_else(|| route.flaw("a route has no \"dst\""))?;
        let plain = ROUTE_OPTIONS.iter().all(|(key, _)| route.get(key).is_null());
        Ok(Self { at: route.at, destination, gateway: ip(route.get("gw")), implied: false, plain })
    }
}

impl Assigned {
    pub fn first_of_each(&self) -> impl Iterator<Item = &Address> {
        self.sets.iter().filter_map(|set| set.first())
    }

    /// `binary` is the plugin that installs the routes.
    pub fn check_routes(&self, binary: &Binary) -> Result<(), Flaw> {
        let mut installed = BTreeSet::new();
        // Destinations without a gateway, which later routes can have theirs in.
        let mut direct: Vec<IpNet> = Vec::new();
        for route in &self.routes {
            let fail = |error: String| Err(Flaw { at: route.at, error });
            let destination = route.destination;
            let is_ipv4 = destination.addr().is_ipv4();
            if is_ipv4 && destination != destination.trunc() {
                return fail(format!(
                    "the route to {destination} has host bits set; it must be {}",
                    destination.trunc()
                ));
            }
            let usual =
                || self.first_of_each().filter_map(|it| it.gateway).find(|it| it.is_ipv4() == is_ipv4);
            let gateway = route.gateway.or_else(usual).filter(|gateway| !gateway.is_unspecified());
            match gateway {
                None => direct.push(destination),
                Some(gateway) if gateway.is_ipv4() != is_ipv4 => {
                    return fail(format!("the route to {destination} has a gateway of the other family"));
                }
                Some(IpAddr::V6(gateway)) if gateway.is_unicast_link_local() => {}
                Some(gateway) if self.sets.iter().flatten().any(|address| address.reaches(gateway)) => {}
                Some(gateway) if !route.plain || direct.iter().any(|network| network.contains(&gateway)) => {}
                Some(gateway) => {
                    return fail(format!("the gateway {gateway} is no host in the pod's subnet"));
                }
            }
            // Releases before 1.0 skip a route that is already there.
            if route.plain && !installed.insert((destination.trunc(), gateway)) && binary.has("1.0.0") {
                return fail(match route.implied {
                    true => format!(
                        "isDefaultGateway adds the route to {destination}, and ipam.routes has it too"
                    ),
                    false => format!("the route to {destination} is there twice"),
                });
            }
        }
        Ok(())
    }
}
