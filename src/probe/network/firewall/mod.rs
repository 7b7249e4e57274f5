//! The firewall, in nftables and in legacy iptables. It is security policy, and is never changed.
//!
//! `nft` and `legacy` read both into one form of `rule`, and `walk` follows imagined packets through it.
//! `saved` reads the same from a sosreport.

mod bridge;
mod drops;
mod extension;
mod legacy;
mod nat;
mod nft;
mod rule;
mod ruleset;
pub mod saved;
#[cfg(test)]
mod tests;
pub mod topology;
mod walk;

use std::io;
use std::sync::Arc;

use self::drops::{Drops, Finding};
use self::nat::Results;
use self::rule::Rule;
use self::ruleset::{Ruleset, Table};
use super::tunnel::Reached;
use super::view::View;
use super::{BACKENDS_MIXED, BRIDGE_NETFILTER_OFF, FIREWALL_DROPS, NAT_LOST, conclude};
use crate::host::Root;
use crate::host::netlink::Netlink;
use crate::host::netlink::attribute::Attributes;
use crate::model::{Check, Fault, Outcome, ProbeReport, Scope};

const ROW: &str = "Firewall";
const NAT_ROW: &str = "Pod NAT";
const SERVICES: &str = "KUBE-SERVICES";

#[derive(Default)]
pub struct Firewall {
    ruleset: Ruleset,
    results: Results,
    /// Whether the last look read the rules, and so has a verdict that a change would outdate.
    has_verdict: bool,
}

struct Judge<'a> {
    view: &'a View<'a>,
    ruleset: &'a Ruleset,
}

impl Firewall {
    pub fn forget_verdict(&mut self) {
        self.has_verdict = false;
    }

    pub fn is_unchanged(&mut self, root: &Root, netlink: Netlink) -> bool {
        !self.has_verdict || self.ruleset.refresh(root, netlink).is_ok_and(|has_changed| !has_changed)
    }

    pub fn check(&mut self, view: &View<'_>, peers: &[Reached], report: &mut ProbeReport) {
        let outcome = self.judge(view, peers, report);
        self.has_verdict = !outcome.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::PermissionDenied);
        let Err(error) = outcome else { return };
        let why = match error.kind() {
            io::ErrorKind::PermissionDenied if view.root.is_own() => "reading it takes CAP_NET_ADMIN".into(),
            io::ErrorKind::PermissionDenied => {
                "reading it takes CAP_NET_ADMIN: set the chart's readFirewall".into()
            }
            _ => error.to_string(),
        };
        report.checked.push(Check::new(ROW, Outcome::Unknown, why));
        report
            .unknown
            .extend([FIREWALL_DROPS, NAT_LOST, BACKENDS_MIXED, BRIDGE_NETFILTER_OFF].map(Scope::from));
    }

    fn judge(&mut self, view: &View<'_>, peers: &[Reached], report: &mut ProbeReport) -> io::Result<()> {
        self.ruleset.refresh(view.root, view.netlink)?;
        self.results.refresh(view.root);
        let judge = Judge { view, ruleset: &self.ruleset };
        let fetch = |table: &Table, chain: &str| judge.rules(table, chain);
        let finding = Drops { topology: view, ruleset: &self.ruleset, fetch: &fetch }.find(peers)?;
        let (lost, unfiltered) = match self.ruleset.lacks_nat {
            true => (None, None),
            false => (judge.lost_nat(&self.results)?, judge.bridge_netfilter()?),
        };
        if (matches!(finding, Finding::Dropped(..)) || lost.is_some() || unfiltered.is_some())
            && !self.ruleset.is_current(view.netlink)
        {
            return Err(io::Error::other("the rules changed while they were read"));
        }
        conclude_drops(report, finding);
        match self.ruleset.lacks_nat {
            true => report.checked.push(Check::new(
                NAT_ROW,
                Outcome::Unknown,
                "the legacy nat table is over 4 MiB",
            )),
            false => conclude(report, NAT_ROW, "no rule is known to be lost", lost),
        }
        for (name, fault) in [("Bridge netfilter", unfiltered), ("iptables backends", judge.mixed_backends())]
        {
            if fault.is_some() {
                conclude(report, name, "", fault);
            }
        }
        Ok(())
    }
}

fn conclude_drops(report: &mut ProbeReport, finding: Finding) {
    match finding {
        Finding::Passes => conclude(report, ROW, "lets the pods' packets pass", None),
        // The reason is not called unknown here, since that would keep a mended drop open for ever.
        Finding::Unknown(dropper) => doubt(report, &dropper, "by rules that cannot be judged"),
        Finding::Dropped(_, fault) => conclude(report, ROW, "", Some(*fault)),
    }
}

fn doubt(report: &mut ProbeReport, walk::Dropper { table, chain, .. }: &walk::Dropper, why: &str) {
    let detail = format!("{chain} in the table {} may drop pods' packets, {why}", table.name);
    report.checked.push(Check::new(ROW, Outcome::Unknown, detail));
}

/// Reads `bytes` as a rule of nftables, as a legacy table and as saved output, for the fuzzer.
pub fn exercise(bytes: &[u8]) {
    saved::exercise(&String::from_utf8_lossy(bytes));
    let attributes = Attributes(bytes);
    let elements = || attributes.all().filter_map(|(_, element)| nft::Element::parse(Attributes(element)));
    for family in [rule::IPV4, rule::IPV6] {
        nft::parse(family, attributes, &|_| Some(nft::Set { elements: elements().collect() }));
        legacy::exercise(family, bytes);
    }
}

impl Judge<'_> {
    fn rules(&self, table: &Table, chain: &str) -> io::Result<Arc<[Rule]>> {
        self.ruleset.rules(self.view.netlink, table, chain)
    }

    fn mixed_backends(&self) -> Option<Fault> {
        let has = |is_legacy, landmark| self.ruleset.has(is_legacy, landmark);
        let fault = Fault::new(BACKENDS_MIXED);
        let in_legacy = match (has(true, SERVICES), has(false, SERVICES)) {
            (true, true) => return Some(fault),
            (false, false) => return None,
            (in_legacy, _) => in_legacy,
        };
        let own = match self.view.addon.name {
            "flannel" => "FLANNEL-",
            "Calico" => "cali-",
            _ => return None,
        };
        let backend = |is_legacy| if is_legacy { "iptables-legacy" } else { "iptables-nft" };
        (has(!in_legacy, own) && !has(in_legacy, own)).then(|| {
            let fault = fault.variant(crate::model::variant::iptables_backends_mixed::ADD_ON);
            fault
                .field("addon", self.view.addon.name)
                .field("proxy", backend(in_legacy))
                .field("other", backend(!in_legacy))
        })
    }
}
