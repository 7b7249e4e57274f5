//! Bridge netfilter, without which a Service's reply from a pod on the same bridge is never translated back.

use std::io;

use super::Judge;
use super::rule::{Action, IPV4, Packet, Rule, TCP};
use super::ruleset::Table;
use super::walk::{POSTROUTING, PREROUTING};
use crate::host::Root;
use crate::host::netlink::Link;
use crate::model::Fault;
use crate::probe::network::{BRIDGE_NETFILTER_OFF, sysctl};

const SOURCE: u32 = 12;
const DESTINATION: u32 = 16;
const MAX_JUMPS: usize = 3;
/// A few Services show whether kube-proxy masquerades all of them.
const MAX_RULES: usize = 64;

/// Gives nothing while br_netfilter is not loaded, which the CNI probe reports.
pub fn calls_netfilter(root: &Root, bridge: &Link, is_ipv4: bool) -> Option<bool> {
    let switch = if is_ipv4 { "bridge/bridge-nf-call-iptables" } else { "bridge/bridge-nf-call-ip6tables" };
    Some(sysctl::read(root, switch)? != 0 || (is_ipv4 && bridge.calls_iptables))
}

#[derive(Default)]
struct Services {
    exist: bool,
    are_masqueraded: bool,
}

impl Judge<'_> {
    pub fn bridge_netfilter(&self) -> io::Result<Option<Fault>> {
        let mut bridged = self.view.endpoints().filter(|it| it.home.kind == "bridge" && it.address.is_ipv4());
        let Some((one, other)) = bridged.next().zip(bridged.next()) else { return Ok(None) };
        if one.home.index != other.home.index
            || calls_netfilter(self.view.root, one.home, true) != Some(false)
        {
            return Ok(None);
        }
        let mut services = Services::default();
        for base in self.ruleset.bases(PREROUTING, IPV4).into_iter().filter(|base| base.is_nat) {
            services.exist |= base.table.name == "kube-proxy";
            self.survey(&base.table, &base.chain, 0, &mut services)?;
        }
        let between =
            Packet::new((one.address, Some(one.home)), (other.address, Some(other.home)), (TCP, 443));
        let is_broken =
            services.exist && !services.are_masqueraded && !self.translates(between, POSTROUTING)?;
        let fault = Fault::new(BRIDGE_NETFILTER_OFF).field("link", &one.home.name);
        Ok(is_broken.then(|| fault.evidence("net.bridge.bridge-nf-call-iptables", "0")))
    }

    fn survey(&self, table: &Table, chain: &str, depth: usize, services: &mut Services) -> io::Result<()> {
        let is_for_any_source = |rule: &Rule| {
            !rule.tests_header(SOURCE)
                && !rule.tests.iter().any(|test| test.field == super::rule::Field::InName)
                && (rule.tests_header(DESTINATION) || chain == "services" || chain == "KUBE-SERVICES")
        };
        for rule in self.rules(table, chain)?.iter().take(MAX_RULES) {
            match &rule.action {
                Action::DestinationNat(Some(to)) => {
                    services.exist |= self.view.endpoints().any(|it| it.address == *to)
                }
                Action::Jump(next) if matches!(&**next, "KUBE-MARK-MASQ" | "mark-for-masquerade") => {
                    services.are_masqueraded |= is_for_any_source(rule);
                }
                // portmap masquerades what a pod sends to a host port by itself.
                Action::Jump(next) | Action::Goto(next) if depth < MAX_JUMPS && !next.starts_with("CNI-") => {
                    services.exist |= &**next == "KUBE-SERVICES";
                    self.survey(table, next, depth + 1, services)?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
