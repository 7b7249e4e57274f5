//! Do the live pods' packets have a way? This only reads: it sends no packet and runs no tool.
//!
//! `addon` says what is normal and `pods` whose packets matter. Each further module checks one
//! invariant on the `view`, and gives at most one fault.

mod addon;
mod firewall;
mod forwarding;
pub mod leases;
mod links;
mod lookup;
mod mtu;
mod pods;
mod routes;
mod sysctl;
mod tables;
#[cfg(test)]
mod tests;
mod tunnel;
mod view;

use std::io;
use std::time::Duration;

use self::addon::{AddOn, Datapath};
use self::firewall::Firewall;
use self::pods::{Census, Pod};
use self::routes::Routes;
use self::tables::Tables;
use self::view::View;
use super::{Look, Next, Probe, ProbeKind, cni};
use crate::host::Snapshot;
use crate::host::netlink::Netlink;
use crate::model::{Check, Fault, Outcome, ProbeReport, Scope, Severity, Wait};

const FORWARDING_OFF: &str = "PodForwardingOff";
const FORWARDING_AT_RISK: &str = "PodForwardingAtRisk";
const LINK_BROKEN: &str = "PodLinkBroken";
const ROUTE_BROKEN: &str = "PodRouteBroken";
const RANGE_OVERLAP: &str = "PodRangeOverlap";
const REVERSE_PATH: &str = "PodTrafficFailsReversePath";
const TUNNEL_BROKEN: &str = "PodTunnelBroken";
const MTU_TOO_LARGE: &str = "PodMtuTooLarge";
const FIREWALL_DROPS: &str = "FirewallDropsPodTraffic";
const NAT_LOST: &str = "PodNatRulesLost";
const BACKENDS_MIXED: &str = "IptablesBackendsMixed";
const BRIDGE_NETFILTER_OFF: &str = "BridgeNetfilterOff";
const CONNTRACK_FULL: &str = "ConntrackTableFull";
const NEIGHBOURS_FULL: &str = "NeighbourTableFull";

const ROW: &str = "Pod network";
const SECOND_LOOK: Duration = Duration::from_secs(2);

pub const KIND: ProbeKind = ProbeKind {
    name: "network",
    reasons: &[
        FORWARDING_OFF,
        FORWARDING_AT_RISK,
        LINK_BROKEN,
        ROUTE_BROKEN,
        RANGE_OVERLAP,
        REVERSE_PATH,
        TUNNEL_BROKEN,
        MTU_TOO_LARGE,
        FIREWALL_DROPS,
        NAT_LOST,
        BACKENDS_MIXED,
        BRIDGE_NETFILTER_OFF,
        CONNTRACK_FULL,
        NEIGHBOURS_FULL,
    ],
    follows: &[],
    needs_fresh_snapshot: false,
    new: |_| Box::<NetworkProbe>::default(),
};

#[derive(Default)]
struct NetworkProbe {
    census: Census,
    tables: Tables,
    firewall: Firewall,
}

impl Probe for NetworkProbe {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        let node = look.node;
        if !node.layout.kubelet.installed {
            return Next::default();
        }
        let Some(netlink) = Netlink::of(&node.root) else {
            let why = if node.root.is_live() { "the node's network cannot be seen" } else { "not in a copy" };
            report.checked.push(Check::new(ROW, Outcome::Unknown, why));
            return Next::default();
        };
        let mut found = ProbeReport::default();
        let mut next = Next::default();
        match self.judge(node, netlink, &mut found) {
            Ok(()) => *report = found,
            Err(error) => {
                report.checked.push(Check::new(ROW, Outcome::Unknown, &error));
                report
                    .unknown
                    .extend(KIND.reasons.iter().filter(|it| !is_of_tables(it)).map(|it| Scope::from(*it)));
                if error.kind() == io::ErrorKind::Interrupted {
                    next.after = SECOND_LOOK;
                }
            }
        }
        self.tables.check(&node.root, report);
        next
    }
}

fn is_of_tables(reason: &str) -> bool {
    [CONNTRACK_FULL, NEIGHBOURS_FULL].contains(&reason)
}

impl NetworkProbe {
    fn judge(&mut self, node: &Snapshot, netlink: Netlink, report: &mut ProbeReport) -> io::Result<()> {
        let plugins = cni::plugins_in_use(&node.root, &node.layout);
        let mut row = |outcome, detail: String| report.checked.push(Check::new(ROW, outcome, detail));
        let addon =
            match plugins.ok_or_else(|| "no CNI config is in use".to_owned()).and_then(|it| AddOn::of(&it)) {
                Ok(addon) => addon,
                Err(why) => {
                    row(Outcome::Unknown, format!("{why}, so only the kernel's tables are checked"));
                    return Ok(());
                }
            };
        if addon.datapath == Datapath::Direct {
            row(Outcome::Found, format!("{}: the pods' packets do not pass through the node", addon.name));
            return Ok(());
        }
        let pods = self.census.pods(&node.root)?;
        if pods.is_empty() {
            row(Outcome::Found, format!("{}, with no running pod on it", addon.name));
            return Ok(());
        }
        let view = View::read(node, netlink, addon, pods)?;
        row(Outcome::Found, format!("{}, running pods: {}", view.addon.name, view.pods.len()));
        self.check_path(&view, report)?;
        // The links of a pod that has ended meanwhile were being torn down.
        if !report.faults.is_empty() {
            let still_live = self.census.pods(&node.root)?;
            if !view.pods.iter().all(|attached| still_live.contains(&attached.pod)) {
                return Err(io::Error::new(
                    io::ErrorKind::Interrupted,
                    "a pod ended while its links were read",
                ));
            }
        }
        report.faults.iter_mut().for_each(|fault| fault.wait = Wait::Reason);
        Ok(())
    }

    fn check_path(&mut self, view: &View<'_>, report: &mut ProbeReport) -> io::Result<()> {
        let mut forwards = true;
        if forwarding::is_needed(view) {
            let fault = forwarding::check(view);
            forwards = fault.as_ref().is_none_or(|fault| fault.reason != FORWARDING_OFF);
            conclude(report, "IP forwarding", "on where the pods need it", fault);
        }
        let cut_off: Vec<_> =
            view.pods.iter().filter_map(|it| Some((&it.pod, links::check(view, it)?))).collect();
        let uplink = links::check_uplink(view);
        let routes = Routes::new(view, forwards && uplink.is_none());
        let mut misrouted = Vec::new();
        // A link that is down has lost its routes too, which is no second fault.
        for endpoint in view.endpoints().filter(|it| !cut_off.iter().any(|(pod, _)| pod.uid == it.pod.uid)) {
            misrouted.extend(routes.check(endpoint)?.map(|fault| (endpoint.pod, fault)));
        }
        let is_whole = cut_off.is_empty() && misrouted.is_empty() && uplink.is_none();
        conclude(report, "Pod links", "up", uplink.or_else(|| merge(view, &cut_off)));
        if view.addon.datapath != Datapath::Routed {
            return Ok(());
        }
        let unplaced = view.pods.iter().filter(|it| it.home.is_none() || it.pod.addresses.is_empty()).count();
        if unplaced > 0 && is_whole {
            let why = format!("the link or the address of {unplaced} of the pods cannot be told");
            report.checked.push(Check::new("Pod routes", Outcome::Unknown, why));
        } else if cut_off.len() < view.pods.len() {
            conclude(
                report,
                "Pod routes",
                "the kernel has a way to and from each pod",
                merge(view, &misrouted),
            );
        }
        if let Some(fault) = (is_whole && forwards).then(|| routes::check_reverse_path(view)).flatten() {
            conclude(report, "Reverse-path filter", "", Some(fault));
        }
        let mut peers = Vec::new();
        if view.addon.flannel_lease.is_some() {
            let fault = tunnel::check_flannel(view, &mut peers)?;
            conclude(report, "flannel's tunnel", "no peer lacks an entry", fault);
        }
        conclude(report, "Pod MTU", "fits each link on the way", mtu::check(view));
        self.firewall.check(view, &peers, report);
        Ok(())
    }
}

/// Makes one fault of what several pods have. The trouble of only some pods sets no condition on the node.
fn merge(view: &View<'_>, faults: &[(&Pod, Fault)]) -> Option<Fault> {
    let (_, first) = faults.iter().min_by_key(|(_, fault)| fault.severity.is_some())?;
    let alike =
        faults.iter().filter(|(_, fault)| fault.reason == first.reason && fault.variants == first.variants);
    let mut pods: Vec<_> = alike.map(|(pod, _)| *pod).collect();
    pods.dedup_by_key(|pod| pod.pid);
    let fault = view.blame(first.clone(), &pods);
    Some(if pods.len() * 2 > view.pods.len() { fault } else { fault.severity(Severity::Warning) })
}

/// Adds one invariant's row, and its fault if it has one.
fn conclude(report: &mut ProbeReport, name: &str, passed: &str, fault: Option<Fault>) {
    report.checked.push(match &fault {
        Some(fault) => Check::new(name, Outcome::Fail, &fault.reason),
        None => Check::new(name, Outcome::Pass, passed),
    });
    report.faults.extend(fault);
}
