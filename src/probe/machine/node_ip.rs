//! Whether a link has each address that the kubelet was given with `--node-ip`.

use std::net::IpAddr;

use super::recovery::Recovery;
use super::{is_running_node, outcome, pace};
use crate::host::netlink::Netlink;
use crate::host::{Kubelet, machine};
use crate::model::variant::node_ip_invalid;
use crate::model::{Check, Fault, Outcome, ProbeReport, Wait};
use crate::probe::{Logged, Look, Next, Probe, ProbeKind};

const INVALID: &str = "NodeIpInvalid";
const ROW: &str = "node IP";
const MAX_ADDRESSES_SHOWN: usize = 6;

pub const KIND: ProbeKind = ProbeKind {
    name: "node-ip",
    reasons: &[INVALID],
    follows: &[],
    needs_fresh_snapshot: false,
    new: |start| Box::new(NodeIp(Recovery::new(start))),
};

struct NodeIp(Recovery);

impl Probe for NodeIp {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        let (kubelet, at) = (&look.node.layout.kubelet, (look.known, look.node.now()));
        // Without the flag the kubelet picks an address that the machine has.
        if !kubelet.config.node_ips.is_empty()
            && is_running_node(look.node, ROW, report)
            && let Err(why) = judge(look, report)
        {
            report.checked.push(Check::new(ROW, Outcome::Unknown, why));
            report.unknown.push(INVALID.into());
        }
        // The kubelet's other complaints, such as that the cloud does not know the address, cannot be seen here.
        let rules_out = |lines: &Logged| {
            let is_about_links =
                lines.evidence.iter().any(|line| line.text.contains("not found in the host"));
            is_about_links && kubelet.pid.is_some() && kubelet.config.is_complete
        };
        let has_lines = self.0.settle(INVALID, at, report, rules_out);
        pace(report, has_lines)
    }

    fn memory(&self) -> Option<serde_json::Value> {
        self.0.memory()
    }
}

fn judge(look: &Look<'_>, report: &mut ProbeReport) -> Result<(), String> {
    let (root, kubelet) = (&look.node.root, &look.node.layout.kubelet);
    let netlink = Netlink::of(root).ok_or("this process is not in the node's network namespace")?;
    let addresses = netlink.addresses().map_err(|error| format!("the addresses cannot be read: {error}"))?;
    let present: Vec<_> = addresses.iter().map(|found| found.address.addr()).collect();
    let is_booting = machine::uptime(root).is_some_and(|up| up < look.settings.holds.boot);
    let missing = missing(kubelet, &present, is_booting, look.known.logged.contains_key(INVALID))?;

    let detail = match missing {
        Some(address) => format!("no link has {address}"),
        None => list(kubelet.config.node_ips.iter()),
    };
    report.checked.push(Check::new(ROW, outcome(missing.is_some()), detail));
    report.faults.extend(missing.map(|address| {
        let others = Some(list(usable(&present, address))).filter(|list| !list.is_empty());
        Fault::new(INVALID)
            .variant(node_ip_invalid::ON_NO_LINK)
            .field("address", address)
            .evidence(
                "ip address",
                format!("of that family, the links have {}", others.as_deref().unwrap_or("none")),
            )
            .wait(Wait::Reason)
    }));
    Ok(())
}

/// The first address that no link has. It fails with the cause if that may be in order.
fn missing(
    kubelet: &Kubelet,
    present: &[IpAddr],
    is_booting: bool,
    is_logged: bool,
) -> Result<Option<IpAddr>, String> {
    let Some(&address) = kubelet.config.node_ips.iter().find(|address| !present.contains(address)) else {
        return Ok(None);
    };
    let has_cloud = kubelet.args.iter().any(|arg| arg.starts_with("--cloud-provider") && !arg.ends_with('='));
    let doubt = match () {
        () if is_booting && usable(present, address).next().is_none() => "the network is still coming up",
        () if has_cloud && !is_logged => "the cloud may route it here, and the kubelet does not object",
        () => return Ok(Some(address)),
    };
    Err(format!("no link has {address}, but {doubt}"))
}

/// The addresses that could stand in for `wanted`.
fn usable(present: &[IpAddr], wanted: IpAddr) -> impl Iterator<Item = &IpAddr> {
    present.iter().filter(move |address| match address {
        _ if address.is_loopback() || address.is_ipv4() != wanted.is_ipv4() => false,
        IpAddr::V4(address) => !address.is_link_local(),
        IpAddr::V6(address) => !address.is_unicast_link_local(),
    })
}

fn list<'a>(addresses: impl Iterator<Item = &'a IpAddr>) -> String {
    addresses.take(MAX_ADDRESSES_SHOWN).map(IpAddr::to_string).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(list: &str) -> Vec<IpAddr> {
        list.split(' ').map(|address| address.parse().unwrap()).collect()
    }

    #[test]
    fn a_missing_address_is_a_fault_unless_a_boot_or_a_cloud_excuses_it() {
        let mut kubelet = Kubelet::default();
        kubelet.config.node_ips = parse("192.0.2.7 2001:db8::7");
        let found = |kubelet: &Kubelet, present, is_booting, is_logged| {
            missing(kubelet, &parse(present), is_booting, is_logged).ok().map(|found| list(found.iter()))
        };
        assert_eq!(found(&kubelet, "192.0.2.1 192.0.2.7 2001:db8::7", false, false).unwrap(), "");
        assert_eq!(found(&kubelet, "192.0.2.7 fe80::1", false, false).unwrap(), "2001:db8::7");
        assert_eq!(found(&kubelet, "192.0.2.7 fe80::1", true, true), None);
        assert_eq!(found(&kubelet, "127.0.0.1 169.254.0.9", true, true), None);
        assert_eq!(found(&kubelet, "192.0.2.8", true, false).unwrap(), "192.0.2.7");
        kubelet.args = vec!["--cloud-provider=external".into()];
        assert_eq!(found(&kubelet, "192.0.2.8", false, false), None);
        assert_eq!(found(&kubelet, "192.0.2.8", false, true).unwrap(), "192.0.2.7");
    }
}
