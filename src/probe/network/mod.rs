//! Do the live pods' packets have a way? This only reads: it sends no packet and runs no tool.
//!
//! `addon` says what is normal and `pods` whose packets matter. Each further module checks one
//! invariant on the `view`, and gives at most one fault. `traffic` is a probe of its own, which does send.

mod addon;
mod clouds;
mod copy;
mod firewall;
pub mod forwarding;
pub mod leases;
mod links;
mod lookup;
mod managers;
mod mtu;
mod pods;
mod routes;
pub mod sysctl;
mod tables;
#[cfg(test)]
mod tests;
pub mod traffic;
mod tunnel;
mod view;

use std::io;
use std::time::{Duration, Instant};

use self::addon::{AddOn, Datapath};
use self::firewall::Firewall;
pub use self::firewall::exercise as exercise_firewall;
use self::pods::{Census, Pod};
use self::routes::Routes;
use self::tables::Tables;
use self::view::View;
use super::{Look, Next, Probe, ProbeKind, cni};
use crate::host::netlink::Netlink;
use crate::host::{Root, SYSCTL_DIR, Snapshot};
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
const WHILE_FAULTY: Duration = Duration::from_secs(5);
/// The firewall is polled, because a listener makes the kernel slower at each of kube-proxy's updates.
const FIREWALL_POLL: Duration = Duration::from_secs(20);
/// What changes inside a pod's namespace comes with no notification.
const MAX_AGE: Duration = Duration::from_mins(5);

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
    settled: Option<Settled>,
}

/// A look that found live pods and no fault. It stands until something changes.
struct Settled {
    report: ProbeReport,
    time: Instant,
    bridge_netfilter: Option<u64>,
}

impl Probe for NetworkProbe {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        let node = look.node;
        if !node.layout.kubelet.installed {
            return Next::default();
        }
        let watch = vec![node.layout.cni.conf_dir.clone(), SYSCTL_DIR.into()];
        let Some(netlink) = Netlink::of(&node.root) else {
            copy::judge(node, report);
            return Next { watch, ..Next::default() };
        };
        let mut next = Next { after: FIREWALL_POLL, watch, watch_network: true };
        let stands = |settled: &Settled| {
            !look.files_changed
                && settled.time.elapsed() < MAX_AGE
                && settled.bridge_netfilter == bridge_netfilter(&node.root)
        };
        self.settled =
            self.settled.take().filter(stands).filter(|_| self.firewall.is_unchanged(&node.root, netlink));
        let outcome = match &self.settled {
            Some(settled) => Ok(settled.report.clone()),
            None => self.judge_anew(node, netlink),
        };
        match outcome {
            Ok(found) => *report = found,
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
        // A warning may stand for weeks, so it is no cause to hurry.
        let is_urgent = |fault: &Fault| {
            [FORWARDING_OFF, FIREWALL_DROPS, NAT_LOST, BRIDGE_NETFILTER_OFF].contains(&fault.reason.as_str())
                && fault.severity.is_none()
        };
        if report.faults.iter().any(is_urgent) {
            next.after = WHILE_FAULTY;
        }
        self.tables.check(&node.root, report);
        next
    }
}

/// The kernel tells nobody when this changes.
fn bridge_netfilter(root: &Root) -> Option<u64> {
    sysctl::read(root, "bridge/bridge-nf-call-iptables")
}

/// The error says why the pods' path cannot be judged.
fn addon_of(node: &Snapshot) -> Result<AddOn, String> {
    let plugins = cni::plugins_in_use(&node.root, &node.layout).ok_or("no CNI config is in use")?;
    AddOn::of(&plugins)
}

fn is_of_tables(reason: &str) -> bool {
    [CONNTRACK_FULL, NEIGHBOURS_FULL].contains(&reason)
}

impl NetworkProbe {
    fn judge_anew(&mut self, node: &Snapshot, netlink: Netlink) -> io::Result<ProbeReport> {
        let (mut report, bridge_netfilter) = (ProbeReport::default(), bridge_netfilter(&node.root));
        self.firewall.forget_verdict();
        let has_pods = self.judge(node, netlink, &mut report)?;
        if has_pods && report.faults.is_empty() {
            self.settled = Some(Settled { report: report.clone(), time: Instant::now(), bridge_netfilter });
        }
        Ok(report)
    }

    /// Says whether there was a pod to judge.
    fn judge(&mut self, node: &Snapshot, netlink: Netlink, report: &mut ProbeReport) -> io::Result<bool> {
        let mut row = |outcome, detail: String| report.checked.push(Check::new(ROW, outcome, detail));
        let addon = match addon_of(node) {
            Ok(addon) => addon,
            Err(why) => {
                row(Outcome::Unknown, format!("{why}, so only the kernel's tables are checked"));
                return Ok(false);
            }
        };
        if addon.datapath == Datapath::Direct {
            row(Outcome::Found, format!("{}: the pods' packets do not pass through the node", addon.name));
            return Ok(false);
        }
        let pods = self.census.pods(&node.root)?;
        if pods.is_empty() {
            row(Outcome::Found, format!("{}, with no running pod on it", addon.name));
            return Ok(false);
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
        let faults = std::mem::take(&mut report.faults).into_iter();
        report.faults = faults.map(|fault| managers::blame(&view, fault).wait(Wait::Reason)).collect();
        Ok(true)
    }

    fn check_path(&mut self, view: &View<'_>, report: &mut ProbeReport) -> io::Result<()> {
        let mut forwards = true;
        if forwarding::is_needed(view) {
            let fault = forwarding::check(view);
            forwards = fault.as_ref().is_none_or(|fault| fault.reason != FORWARDING_OFF);
            conclude(report, forwarding::ROW, "on where the pods need it", fault);
        }
        let cut_off: Vec<_> = view
            .pods
            .iter()
            .filter_map(|it| {
                Some((&it.pod, links::check(view, it).or_else(|| clouds::check_pinned_mac(view, it))?))
            })
            .collect();
        let uplink = links::check_uplink(view);
        let routes = Routes::new(view, forwards && uplink.is_none());
        let mut misrouted = Vec::new();
        // A link that is down has lost its routes too, which is no second fault.
        for endpoint in view.endpoints().filter(|it| !cut_off.iter().any(|(pod, _)| pod.uid == it.pod.uid)) {
            misrouted.extend(routes.check(endpoint)?.map(|fault| (endpoint.pod, fault)));
        }
        if misrouted.is_empty() {
            misrouted = clouds::check_aws_rules(view)?;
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
