//! The plugins that make the pod's interface, other than bridge, and what all links have in common.

use super::ipam::{self, Route};
use super::{is_recent, need_kernel, need_program};
use crate::model::Wait;
use crate::probe::cni::binary::Binary;
use crate::probe::cni::chain::Chain;
use crate::probe::cni::config::Plugin;
use crate::probe::cni::config::json::{Flaw, Json};
use crate::probe::cni::config::shape::{Shape, decode};

const MIN_IPV6_MTU: i64 = 1280;

pub fn add(chain: &mut Chain<'_>, plugin: &Plugin, binary: &Binary, kind: &str) -> Result<(), Flaw> {
    let conf = &plugin.conf;
    match kind {
        "ptp" => {
            decode(conf, &[("ipMasq", Shape::Bool), ("mtu", Shape::Int)])?;
            masquerade(chain, conf, binary)?;
        }
        "macvlan" => {
            decode(conf, &[("mode", Shape::Text), ("mac", Shape::Text)])?;
            one_of(conf, "mode", &["bridge", "private", "vepa", "passthru"])?;
            check_mac(conf.get("mac"))?;
            need_kernel(chain, binary, "MACVLAN", "macvlan");
        }
        "ipvlan" => {
            decode(conf, &[("mode", Shape::Text)])?;
            one_of(conf, "mode", &["l2", "l3", "l3s"])?;
            need_kernel(chain, binary, "IPVLAN", "ipvlan");
        }
        "vlan" => {
            decode(conf, &[("vlanId", Shape::Int)])?;
            conf.require(!conf.get("master").is_null(), "vlan needs a \"master\"")?;
            check_vlan(conf.get("vlanId"))?;
            need_kernel(chain, binary, "VLAN_8021Q", "8021q");
        }
        "dummy" => need_kernel(chain, binary, "DUMMY", "dummy"),
        _ => host_device(chain, plugin)?,
    }
    if kind.ends_with("vlan") {
        master(chain, plugin)?;
    }
    let Some(assigned) = ipam::assign(chain, plugin)? else { return Ok(()) };
    if kind == "ptp" {
        for address in assigned.first_of_each() {
            let usable = address.gateway.is_some_and(|gateway| gateway.is_ipv4() == address.is_ipv4());
            usable
                .then_some(())
                .ok_or_else(|| address.flaw("ptp needs a gateway of each address's family"))?;
            let is_own = |route: &&Route| {
                route.destination == address.subnet.trunc()
                    && route.gateway.is_none_or(|gateway| Some(gateway) == address.gateway)
            };
            // Releases before 1.0 skip a route that is already there.
            let fails = address.is_ipv4() && !binary.predates("1.0.0");
            if let Some(route) = assigned.routes.iter().find(is_own).filter(|_| fails) {
                return Err(Flaw {
                    at: route.at,
                    error: "ptp adds the route to the pod's own subnet itself".into(),
                });
            }
        }
    }
    if kind == "ptp" || kind.ends_with("vlan") {
        check_mtu(conf.get("mtu"), chain.pod.has_ipv6)?;
    }
    assigned.check_routes(binary)
}

/// The link that macvlan, ipvlan and vlan hang the pod's on.
fn master(chain: &mut Chain<'_>, plugin: &Plugin) -> Result<(), Flaw> {
    let conf = &plugin.conf;
    decode(conf, &[("master", Shape::Text), ("mtu", Shape::Int)])?;
    let (master, mtu) = (conf.get("master"), conf.get("mtu"));
    if conf.get("linkInContainer").is_true() {
        return Ok(());
    }
    master.require(master.text() != "lo", "the master must be an Ethernet link")?;
    let error = match master.text() {
        "" if chain.node.has_default_route() == Some(false) => {
            "it has no master, and the node no default route".into()
        }
        "" => return Ok(()),
        name if chain.node.has_link(name) == Some(false) => format!("the node has no link named {name}"),
        name => {
            let highest = chain.node.link_mtu(name).unwrap_or(i64::MAX);
            return mtu.require((0..=highest).contains(&mtu.int()), "\"mtu\" must not exceed the master's");
        }
    };
    chain.found.fault(plugin.file.fault(&conf.place("master").flaw(error)).wait(Wait::Absent));
    Ok(())
}

fn host_device(chain: &mut Chain<'_>, plugin: &Plugin) -> Result<(), Flaw> {
    let conf = &plugin.conf;
    let named =
        ["device", "hwaddr", "kernelpath", "pciBusID"].iter().any(|key| !conf.get(key).text().is_empty());
    conf.require(named, "host-device names no device")?;
    let device = conf.get("device");
    if device.as_text().is_some_and(|name| name == "lo" || chain.node.has_link(name) == Some(false)) {
        let flaw = device.flaw(format!("the node has no link named {} to give to a pod", device.text()));
        chain.found.fault(plugin.file.fault(&flaw).wait(Wait::Absent));
    }
    Ok(())
}

pub fn masquerade(chain: &mut Chain<'_>, conf: &Json, binary: &Binary) -> Result<(), Flaw> {
    if !conf.get("ipMasq").is_true() {
        return Ok(());
    }
    if is_recent(binary) {
        one_of(conf, "ipMasqBackend", &["iptables", "nftables"])?;
    }
    // A plugin that was not asked may be a recent one.
    let is_old = binary.predates("1.1.0");
    need_program(chain, binary, if is_old { &["iptables"] } else { &["iptables", "nft"] });
    Ok(())
}

/// An absent or empty value means the plugin's default.
pub fn one_of(conf: &Json, key: &str, values: &[&str]) -> Result<(), Flaw> {
    let value = conf.get(key);
    let known = value.text().is_empty() || values.contains(&value.text());
    value.require(known, format!("\"{key}\" must be one of {}", values.join(", ")))
}

pub fn check_vlan(id: &Json) -> Result<(), Flaw> {
    id.require((0..=4094).contains(&id.int()), "a VLAN ID must be from 0 to 4094")
}

/// A new link with an MTU of 0 or less gets the kernel's default.
pub fn check_mtu(mtu: &Json, has_ipv6: bool) -> Result<(), Flaw> {
    let (lowest, why) = if has_ipv6 { (MIN_IPV6_MTU, " for IPv6") } else { (68, "") };
    let valid = mtu.int() <= 0 || (lowest..=65535).contains(&mtu.int());
    mtu.require(valid, format!("\"mtu\" must be from {lowest} to 65535{why}"))
}

pub fn check_mac(mac: &Json) -> Result<(), Flaw> {
    let text = mac.text();
    let is_grouped = |separator, count, digits| {
        let is_group =
            |group: &str| group.len() == digits && group.bytes().all(|byte| byte.is_ascii_hexdigit());
        text.split(separator).count() == count && text.split(separator).all(is_group)
    };
    let is_unicast =
        text.chars().nth(1).and_then(|digit| digit.to_digit(16)).is_some_and(|digit| digit % 2 == 0);
    let is_zero = text.chars().all(|c| "0:-.".contains(c));
    let valid =
        (is_grouped(':', 6, 2) || is_grouped('-', 6, 2) || is_grouped('.', 3, 4)) && is_unicast && !is_zero;
    mac.require(text.is_empty() || valid, "\"mac\" must be a unicast Ethernet address")
}
