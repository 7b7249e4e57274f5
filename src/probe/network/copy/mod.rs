//! Judges what a sosreport holds of the pod network: its sysctls, and the saved output of `ip` and the firewall.
//!
//! A copy shows no processes, so a pod's veth that has a carrier stands for a live pod.

mod links;
mod topology;

use self::links::Saved;
use self::topology::SavedTopology;
use super::addon::Datapath;
use super::tables::Tables;
use super::tunnel::VXLAN_OVERHEAD;
use super::{LINK_BROKEN, ROUTE_BROKEN, ROW, TUNNEL_BROKEN, addon_of, conclude, firewall, forwarding, mtu};
use crate::host::{Root, Snapshot};
use crate::model::variant::{pod_mtu_too_large, pod_route_broken};
use crate::model::{Check, Fault, Outcome, ProbeReport, Severity};

const ADDRESSES: &str = "/sos_commands/networking/ip_-d_address";
const ROUTES: &str = "/sos_commands/networking/ip_route_show_table_all";
const FORWARDING_ENTRIES: &str = "/sos_commands/networking/bridge_-s_-s_-d_-t_fdb_show";
const MAX_BYTES: usize = 8 << 20;

pub fn judge(node: &Snapshot, report: &mut ProbeReport) {
    let root = &node.root;
    let read =
        |path| root.read(path, MAX_BYTES).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let mut row = |outcome, detail: &str| report.checked.push(Check::new(ROW, outcome, detail));
    let Some(addresses) = read(ADDRESSES).filter(|_| !node.is_running_machine()) else {
        let why = if root.is_live() { "the node's network cannot be seen" } else { "not in this copy" };
        return row(Outcome::Unknown, why);
    };
    match addon_of(node) {
        Ok(addon) if addon.datapath == Datapath::Routed => {
            let links = Saved::all(&addresses);
            let mut homes: Vec<_> = links.iter().filter_map(|link| link.home(&addon)).collect();
            let pods = homes.len();
            row(Outcome::Found, &format!("{}, pods' links: {pods}", addon.name));
            homes.dedup();
            if pods > 0 {
                let routes = read(ROUTES);
                check_path(root, &links, &homes, routes.as_deref(), report);
                let topology =
                    SavedTopology::new(node, &links, &homes, routes.as_deref().unwrap_or_default());
                let entries = read(FORWARDING_ENTRIES).filter(|_| addon.flannel_lease.is_some());
                firewall::saved::judge(&topology, &topology.peers(&entries.unwrap_or_default()), report);
            }
        }
        Ok(addon) => row(Outcome::Unknown, &format!("{} cannot be judged from a copy", addon.name)),
        Err(why) => row(Outcome::Unknown, &why),
    }
    Tables::default().check(root, report);
}

fn check_path(
    root: &Root,
    links: &[Saved<'_>],
    homes: &[&str],
    routes: Option<&str>,
    report: &mut ProbeReport,
) {
    let named = |name: &str| links.iter().find(|link| link.name == name);
    let has_route = |link: &Saved<'_>| {
        let via = format!(" dev {} ", link.name);
        let is_in_main = |line: &&str| !line.contains(" table ") && !line.starts_with("fe80:");
        routes.map(|routes| routes.lines().filter(is_in_main).any(|line| format!("{line} ").contains(&via)))
    };
    if root.exists("/proc/sys/net/ipv4/conf") {
        conclude(report, forwarding::ROW, "on where the pods need it", forwarding::check_links(root, homes));
    }
    let bridge = homes.first().and_then(|home| named(home)).filter(|home| home.words.contains(&"bridge"));
    let fault = bridge.and_then(|bridge| {
        let fault = if bridge.has_flag("UP") {
            has_route(bridge).filter(|has| !has)?;
            let range = bridge.after("inet")?.parse::<ipnet::IpNet>().ok()?.trunc();
            Fault::new(ROUTE_BROKEN).variant(pod_route_broken::MISSING).field("range", range)
        } else {
            Fault::new(LINK_BROKEN)
        };
        Some(fault.field("link", bridge.name))
    });
    conclude(report, "Pod links", "up", fault);

    let is_tunnel = |link: &&Saved<'_>| {
        link.words.contains(&"vxlan") && (link.name.starts_with("flannel") || link.name == "vxlan.calico")
    };
    let Some(tunnel) = links.iter().find(is_tunnel) else { return };
    let fault = if tunnel.has_flag("UP") {
        let too_narrow = || {
            let parent = named(tunnel.after("dev")?).filter(|_| has_route(tunnel) == Some(true))?;
            let needed = tunnel.mtu()?.saturating_add(VXLAN_OVERHEAD);
            let fault = mtu::too_narrow(parent.name, parent.mtu().filter(|mtu| *mtu < needed)?, needed);
            Some(
                fault
                    .variant(pod_mtu_too_large::TUNNEL)
                    .severity(Severity::Critical)
                    .field("tunnel", tunnel.name),
            )
        };
        too_narrow()
    } else {
        // A copy does not show whether the tunnel had peers.
        Some(Fault::new(TUNNEL_BROKEN).field("link", tunnel.name).severity(Severity::Warning))
    };
    conclude(report, "Pod tunnel", "up, and no wider than the link below it", fault);
}
