//! The bridge plugin.

use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};

use super::ipam::{self, Address, Assigned, Route};
use super::link::{check_mac, check_mtu, check_vlan, masquerade};
use super::{if_read, is_recent, need_kernel, need_program};
use crate::model::{Fault, Outcome, Severity, Wait, variant};
use crate::probe::cni::binary::Binary;
use crate::probe::cni::chain::Chain;
use crate::probe::cni::config::Plugin;
use crate::probe::cni::config::json::{Flaw, Json};
use crate::probe::cni::config::shape::{Shape, Struct, decode};
use crate::probe::cni::findings::{ADDRESS_DENIED, BRIDGE_CONFLICT, INTERFACE_CONFLICT, MODULE_MISSING};

const MAC: Shape = Shape::Object(&[("mac", Shape::Text)]);
const FIELDS: Struct = &[
    ("bridge", Shape::Text),
    ("isGateway", Shape::Bool),
    ("isDefaultGateway", Shape::Bool),
    ("forceAddress", Shape::Bool),
    ("ipMasq", Shape::Bool),
    ("mtu", Shape::Int),
    ("hairpinMode", Shape::Bool),
    ("promiscMode", Shape::Bool),
    ("vlan", Shape::Int),
    ("macspoofchk", Shape::Bool),
    ("enabledad", Shape::Bool),
    ("args", Shape::Object(&[("cni", MAC)])),
    ("runtimeConfig", MAC),
];
const TRUNK: Shape = Shape::Object(&[("id", Shape::Int), ("minID", Shape::Int), ("maxID", Shape::Int)]);
const RECENT_FIELDS: Struct = &[
    ("ipMasqBackend", Shape::Text),
    ("preserveDefaultVlan", Shape::Bool),
    ("disableContainerInterface", Shape::Bool),
];

pub fn add(chain: &mut Chain<'_>, plugin: &Plugin, binary: &Binary) -> Result<(), Flaw> {
    let conf = &plugin.conf;
    let is_on = |key| conf.get(key).is_true();
    check_options(conf, binary)?;
    check_ports(chain, conf, binary)?;
    let name = conf.get("bridge").text_or("cni0");
    let has_vlan = conf.get("vlan").int() != 0;
    if has_vlan {
        need_kernel(chain, binary, "BRIDGE_VLAN_FILTERING", "bridge");
    }
    if is_on("macspoofchk") {
        need_program(chain, binary, &["nft"]);
    }
    masquerade(chain, conf, binary)?;
    check_netfilter(chain, name);
    let exists = chain.node.has_link(name);
    let is_taken = name == "lo" || (exists == Some(true) && chain.node.is_bridge(name) == Some(false));
    if is_taken {
        chain.found.fault(not_a_bridge(plugin, name));
    }

    let assigned = ipam::assign(chain, plugin)?;
    check_mtu(conf.get("mtu"), chain.pod.has_ipv6)?;
    let Some(mut assigned) = assigned.filter(|_| !is_taken) else { return Ok(()) };
    if !is_on("isGateway") && !is_on("isDefaultGateway") {
        chain.found.passed.insert(BRIDGE_CONFLICT);
        return assigned.check_routes(binary);
    }
    for address in assigned.sets.iter_mut().flatten() {
        address.gateway = address.gateway.or_else(|| ipam::after(address.subnet.network()));
    }
    if is_on("isDefaultGateway") {
        add_default_routes(&mut assigned, conf.get("isDefaultGateway"));
    }
    assigned.check_routes(binary)?;
    if chain.pod.has_ipv6 {
        check_ipv6(chain, name, exists == Some(true));
    }
    if is_on("forceAddress") {
        chain.found.passed.insert(BRIDGE_CONFLICT);
        return Ok(());
    }
    let is_link_local =
        |address: &&Address| matches!(address.gateway, Some(IpAddr::V6(it)) if it.is_unicast_link_local());
    if let Some(address) = assigned.first_of_each().find(is_link_local) {
        return Err(address.flaw("the bridge has a link-local address of its own, and cannot take another"));
    }
    let mut gateways = assigned.first_of_each().filter(|address| address.is_ipv4());
    let first = gateways.next().and_then(on_bridge);
    if let Some(second) = gateways.find(|address| on_bridge(address) != first) {
        return Err(second.flaw("a bridge can be the gateway of only one IPv4 subnet"));
    }
    // With a VLAN, the gateway's address is on a link of its own.
    let holder = if has_vlan { format!("{name}.{}", conf.get("vlan").int()) } else { name.into() };
    check_address(chain, &holder, &assigned);
    Ok(())
}

fn check_options(conf: &Json, binary: &Binary) -> Result<(), Flaw> {
    decode(conf, FIELDS)?;
    check_vlan(conf.get("vlan"))?;
    check_mac(conf.get("args").get("cni").get("mac"))?;
    check_mac(conf.get("runtimeConfig").get("mac"))?;
    let both = conf.get("hairpinMode").is_true() && conf.get("promiscMode").is_true();
    conf.get("promiscMode").require(!both, "hairpinMode and promiscMode cannot both be on")?;
    if let Some(name) = conf.get("bridge").as_text() {
        let valid = (1..=15).contains(&name.len())
            && !matches!(name, "." | ".." | "all" | "default")
            && !name.contains(|c: char| c.is_ascii_whitespace() || "/:%".contains(c));
        conf.get("bridge")
            .require(valid, "a bridge's name must be 1 to 15 bytes, without spaces or any of /:%")?;
    }
    if is_recent(binary) {
        decode(conf, RECENT_FIELDS)?;
        let disabled = conf.get("disableContainerInterface");
        disabled
            .require(!disabled.is_true(), "disableContainerInterface leaves the pod without an address")?;
    }
    Ok(())
}

/// These options came and changed in releases that list the same spec versions.
fn check_ports(chain: &mut Chain<'_>, conf: &Json, binary: &Binary) -> Result<(), Flaw> {
    let isolation = decode(conf, &[("portIsolation", Shape::Bool)]);
    if_read(chain, binary, "json:\"portIsolation", is_recent(binary), isolation)?;
    let trunk = conf.get("vlanTrunk");
    let entries = decode(conf, &[("vlanTrunk", Shape::List(&TRUNK))])
        .and_then(|()| trunk.items().iter().try_for_each(check_trunk_entry));
    if_read(chain, binary, "json:\"vlanTrunk", is_recent(binary), entries)?;
    // From release 1.8, `vlan` is the trunk's native VLAN, and the refusal is gone from the binary.
    let has_both = !trunk.items().is_empty() && conf.get("vlan").int() != 0;
    let is_refused = has_both && chain.mentions(binary, "cannot set vlan and vlanTrunk") == Some(true);
    trunk.require(!is_refused, "vlan and vlanTrunk cannot both be set before plugins 1.8")
}

fn check_trunk_entry(entry: &Json) -> Result<(), Flaw> {
    let [id, lowest, highest] = ["id", "minID", "maxID"].map(|key| entry.get(key));
    for id in [id, lowest, highest] {
        id.require(
            id.is_null() || (1..=4094).contains(&id.int()),
            "a trunk's VLAN ID must be from 1 to 4094",
        )?;
    }
    entry.require(lowest.is_null() == highest.is_null(), "minID and maxID must be set together")?;
    lowest.require(lowest.int() <= highest.int(), "minID must not exceed maxID")
}

/// The plugin overlooks a default route that has no `gw`, and adds its own as well.
fn add_default_routes(assigned: &mut Assigned, switch: &Json) {
    for any in [IpAddr::from([0u8; 4]), IpAddr::from([0u8; 16])] {
        let destination = IpNet::new_assert(any, 0);
        let gateway = assigned.first_of_each().find(|address| address.is_ipv4() == any.is_ipv4());
        let gateway = gateway.and_then(|address| address.gateway);
        let is_there =
            assigned.routes.iter().any(|route| route.destination == destination && route.gateway.is_some());
        if gateway.is_some() && !is_there {
            assigned.routes.push(Route { at: switch.at, destination, gateway, implied: true, plain: true });
        }
    }
}

fn on_bridge(address: &Address) -> Option<IpNet> {
    IpNet::new(address.gateway?, address.subnet.prefix_len()).ok()
}

fn check_address(chain: &mut Chain<'_>, name: &str, assigned: &Assigned) {
    let wanted: Vec<_> =
        assigned.sets.iter().flatten().filter(|it| it.is_ipv4()).filter_map(on_bridge).collect();
    let Some(first) = wanted.first() else { return };
    let is_wanted = |address: &Ipv4Net| wanted.contains(&IpNet::V4(*address));
    let Some(present) = chain.node.first_address(name, is_wanted) else {
        return chain.found.cannot_judge(&[BRIDGE_CONFLICT], "CNI bridge", "the node's links cannot be seen");
    };
    // The plugin gives up at the first address that is not its own.
    let Some(wrong) = present.filter(|address| !is_wanted(address)) else {
        let state =
            present.map_or(format!("gets {first} with the next pod"), |address| format!("has {address}"));
        chain.found.passed.insert(BRIDGE_CONFLICT);
        return chain.found.row("CNI bridge", Outcome::Pass, format!("{name} {state}"));
    };
    let fault = Fault::new(BRIDGE_CONFLICT)
        .variant(variant::cni_bridge_address_conflict::SEEN_ON_BRIDGE)
        .field("bridge", name)
        .field("address", first)
        .field("present", wrong)
        .evidence(name, format!("inet {wrong}"));
    chain.found.fault(fault.wait(Wait::Malformed));
}

fn not_a_bridge(plugin: &Plugin, name: &str) -> Fault {
    Fault::new(INTERFACE_CONFLICT)
        .severity(Severity::Critical)
        .variant(variant::cni_interface_conflict::NOT_A_BRIDGE)
        .field("path", plugin.file.path.display())
        .field("bridge", name)
        .wait(Wait::Malformed)
}

/// The plugin turns IPv6 on in the pod, but not on the bridge.
fn check_ipv6(chain: &mut Chain<'_>, name: &str, exists: bool) {
    // These sysctls are those of the reader's network namespace, which may not be the node's.
    let Some(sysctls) = chain.node.sysctls().filter(|_| chain.node.shares_network()) else { return };
    let switch = sysctls.join("ipv6/conf").join(if exists { name } else { "default" }).join("disable_ipv6");
    if chain.node.lacks(sysctls.join("ipv6"))
        || chain.node.root.read_text(&switch).is_ok_and(|it| it.trim() == "1")
    {
        let fault = Fault::new(ADDRESS_DENIED)
            .variant(variant::cni_address_denied::IPV6_OFF)
            .field("bridge", name)
            .evidence(switch.display(), "not 0");
        chain.found.fault(fault.wait(Wait::Malformed));
    }
}

/// Without it, a reply from a pod on the same bridge bypasses kube-proxy's rules.
fn check_netfilter(chain: &mut Chain<'_>, name: &str) {
    let Some(sysctls) = chain.node.sysctls() else {
        chain.found.unknown.insert(MODULE_MISSING);
        return;
    };
    if chain.node.lacks(sysctls.join("bridge")) && !chain.node.root.exists("/sys/module/br_netfilter") {
        let fault = Fault::new(MODULE_MISSING)
            .severity(Severity::Warning)
            .variant(variant::kernel_module_missing::BRIDGE_NETFILTER)
            .field("module", "br_netfilter")
            .field("bridge", name)
            .evidence(sysctls.join("bridge").display(), "no such directory");
        chain.found.fault(fault.wait(Wait::Absent));
    }
}
