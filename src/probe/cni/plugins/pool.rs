//! How many of host-local's addresses are taken.

use std::net::IpAddr;
use std::path::Path;
use std::{fmt, fs, io};

use ipnet::IpNet;

use super::ipam::number;
use crate::model::{Fault, Outcome, Severity, Wait, variant};
use crate::probe::cni::chain::Chain;
use crate::probe::cni::findings::{EXHAUSTED, NEARLY_FULL, unreadable};
use crate::probe::cni::node::Node;
use crate::probe::network::leases::{self, Leaked};

const MAX_LEASES: usize = 100_000;
const MAX_SETS: usize = 8;
const MAX_LEAKS_LISTED: usize = 20;
const NEARLY_FULL_PERCENT: u128 = 90;

pub struct Range {
    pub at: usize,
    pub subnet: IpNet,
    pub start: IpAddr,
    pub end: IpAddr,
    pub gateway: IpAddr,
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.start, self.end)
    }
}

impl Range {
    pub fn contains(&self, address: IpAddr) -> bool {
        (self.start..=self.end).contains(&address)
    }

    pub fn offers(&self, address: IpAddr) -> bool {
        self.contains(address) && address != self.gateway
    }

    fn size(&self) -> u128 {
        (number(self.end) - number(self.start)).saturating_add(u128::from(!self.contains(self.gateway)))
    }
}

/// The leases in each set. A lease is a file that is named after its address.
fn count(node: &Node<'_>, dir: &Path, sets: &[Vec<Range>]) -> io::Result<Vec<u128>> {
    let mut counts = vec![0; sets.len()];
    let entries = match fs::read_dir(node.root.resolve(dir)?) {
        Err(_) if node.lacks(dir) => return Ok(counts),
        entries => entries?,
    };
    for entry in entries.take(MAX_LEASES) {
        let Ok(address) = entry?.file_name().to_string_lossy().parse() else { continue };
        if let Some(index) = sets.iter().position(|set| set.iter().any(|range| range.offers(address))) {
            counts[index] += 1;
        }
    }
    Ok(counts)
}

pub fn check(chain: &mut Chain<'_>, network: &str, dir: &Path, sets: &[Vec<Range>]) {
    let sets = &sets[..sets.len().min(MAX_SETS)];
    let counts = match count(chain.node, dir, sets) {
        Ok(counts) => counts,
        Err(error) => {
            chain.found.cannot_judge(&[EXHAUSTED, NEARLY_FULL], "Pod addresses", "the leases cannot be seen");
            if error.kind() == io::ErrorKind::PermissionDenied {
                chain.found.fault(unreadable(dir, error));
            }
            return;
        }
    };
    chain.found.passed.extend([EXHAUSTED, NEARLY_FULL]);
    for (set, used) in sets.iter().zip(counts) {
        let size = set.iter().map(Range::size).fold(0, u128::saturating_add);
        let range = set.iter().map(Range::to_string).collect::<Vec<_>>().join(",");
        let detail = format!("{used} of {size} in use in {range}");
        let fault = if size == 0 {
            Fault::new(EXHAUSTED).variant(variant::ipam_exhausted::ONLY_GATEWAY)
        } else if used >= size {
            Fault::new(EXHAUSTED).variant(variant::ipam_exhausted::COUNTED)
        } else if used * 100 > size.saturating_mul(NEARLY_FULL_PERCENT) {
            Fault::new(NEARLY_FULL).severity(Severity::Warning).variant(variant::ipam_nearly_full::COUNTED)
        } else {
            chain.found.row("Pod addresses", Outcome::Pass, detail);
            continue;
        };
        chain.found.row("Pod addresses", Outcome::Fail, &detail);
        let fault =
            fault.field("network", network).field("range", range).field("used", used).field("size", size);
        let fault = with_leaks(chain.node, dir, set, fault.evidence(dir.display(), detail));
        // After a reboot, the old pods' leases stay until their sandboxes are cleaned up.
        chain.found.fault(fault.wait(Wait::Absent));
    }
}

fn with_leaks(node: &Node<'_>, dir: &Path, set: &[Range], fault: Fault) -> Fault {
    let mut leaked = leases::leaked(node.root, node.layout, dir).unwrap_or_default();
    leaked.retain(|lease| set.iter().any(|range| range.offers(lease.address)));
    let Some(first) = leaked.first().map(|lease| lease.address) else { return fault };
    let mut listed: Vec<_> = leaked.iter().take(MAX_LEAKS_LISTED).map(|it| it.address.to_string()).collect();
    if leaked.len() > MAX_LEAKS_LISTED {
        listed.push(format!("and {} more", leaked.len() - MAX_LEAKS_LISTED));
    }
    let is_full = fault.reason == EXHAUSTED;
    fault
        .variant(if is_full { variant::ipam_exhausted::LEAKED } else { variant::ipam_nearly_full::LEAKED })
        .field("leaked", leaked.len())
        .field("lease", dir.join(first.to_string()).display())
        .field("lock", dir.join("lock").display())
        .evidence("leaked", listed.join(" "))
        .target(Leaked { dir: dir.into(), leases: leaked })
}
