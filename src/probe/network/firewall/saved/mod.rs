//! Judges the firewall that a sosreport has saved, as `iptables` and `nft` printed it.
//!
//! Only drops are looked for, since a copy does not tell which NAT rules its pods were set up with.

mod iptables;
mod matches;
mod nft;

pub use self::matches::network;
use super::drops::{Drops, Finding};
use super::rule::{IPV4, IPV6};
use super::ruleset::{Contents, IPTABLES_CHAINS, IPTABLES_TABLES, Ruleset, Table};
use super::topology::Topology;
use super::{ROW, conclude_drops, doubt};
use crate::host::{Root, is_absent};
use crate::model::{Check, Outcome, ProbeReport};
use crate::probe::network::tunnel::Reached;

/// Older releases of sos save the firewall with the rest of the network.
const DIRS: [&str; 2] = ["/sos_commands/firewall_tables", "/sos_commands/networking"];
const NFT_FILES: [&str; 2] = ["nft_-a_list_ruleset", "nft_list_ruleset"];
const MAX_BYTES: usize = 24 << 20;

#[derive(Default)]
struct Saved {
    tables: Vec<Contents>,
    /// The tables in which a drop proves nothing, each with the words that say why.
    unsure: Vec<(Table, &'static str)>,
}

pub fn judge(topology: &dyn Topology, peers: &[Reached], report: &mut ProbeReport) {
    let outcome = Saved::read(topology.root()).and_then(|saved| {
        if !topology.pods().iter().any(|pod| topology.uplink(pod.range.addr()).is_some()) {
            return Err("the copy does not show the pods' addresses and the node's uplink".into());
        }
        let ruleset = Ruleset::saved(saved.tables);
        let fetch = |table: &Table, chain: &str| Ok(ruleset.known_rules(table, chain).unwrap_or_default());
        let finding = Drops { topology, ruleset: &ruleset, fetch: &fetch }.find(peers);
        Ok((finding.map_err(|error| error.to_string())?, saved.unsure))
    });
    match outcome {
        Err(why) => report.checked.push(Check::new(ROW, Outcome::Unknown, why)),
        Ok((finding, unsure)) => {
            if let Finding::Dropped(dropper, _) = &finding
                && let Some((_, why)) = unsure.iter().find(|(table, _)| *table == dropper.table)
            {
                return doubt(report, dropper, why);
            }
            conclude_drops(report, finding);
        }
    }
}

pub fn exercise(text: &str) {
    _ = nft::read(text);
    for family in [IPV4, IPV6] {
        iptables::read(&Table { is_legacy: false, family, name: "filter".into() }, text);
    }
}

/// Gives the text of the first of these files that has been saved.
fn read_first(root: &Root, names: &[&str]) -> Result<Option<String>, String> {
    for path in DIRS.iter().flat_map(|dir| names.iter().map(move |name| format!("{dir}/{name}"))) {
        match root.read(&path, MAX_BYTES) {
            Ok(bytes) => return Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
            Err(error) if is_absent(&error) => {}
            Err(error) => return Err(format!("{path}: {error}")),
        }
    }
    Ok(None)
}

impl Saved {
    fn read(root: &Root) -> Result<Self, String> {
        let ruleset = read_first(root, &NFT_FILES)?;
        let mut saved =
            Self { tables: nft::read(ruleset.as_deref().unwrap_or_default())?, unsure: Vec::new() };
        let mut is_any_saved = ruleset.is_some_and(|text| text.trim().is_empty()) || !saved.tables.is_empty();
        for (family, program) in [(IPV4, "iptables"), (IPV6, "ip6tables")] {
            let mut listings = Vec::new();
            for name in IPTABLES_TABLES {
                let (named, plain) = (format!("{program}_-t_{name}_-nvL"), format!("{program}_-vnxL"));
                let names: &[&str] = if name == "filter" { &[&named, &plain] } else { &[&named] };
                let text = read_first(root, names)?;
                let table = Table { is_legacy: false, family, name: name.into() };
                listings.extend(text.and_then(|text| iptables::read(&table, &text)));
            }
            is_any_saved |= !listings.is_empty();
            saved.add_listings(family, listings);
        }
        is_any_saved.then_some(saved).ok_or_else(|| "not in this copy".into())
    }

    /// What iptables prints of its own table takes the place of what nft does, which may leave matches out.
    fn add_listings(&mut self, family: u8, mut listings: Vec<Contents>) {
        let has_mangle = listings.iter().any(|it| it.table.name == "mangle");
        for in_nft in
            self.tables.iter_mut().filter(|it| it.table.family == family && it.table.is_of_iptables())
        {
            let listing =
                listings.iter().position(|it| it.table == in_nft.table).map(|at| listings.remove(at));
            if in_nft.bases.iter().all(|base| IPTABLES_CHAINS.contains(&base.chain.as_str())) {
                match listing {
                    Some(listing) => *in_nft = listing,
                    None => self
                        .unsure
                        .push((in_nft.table.clone(), "but only nft has listed this table of iptables")),
                }
            }
        }
        // No ruleset of nft shows the neighbours of these tables, where a mark may be set that lets a packet pass.
        let why = "but the table mangle has not been saved";
        self.unsure.extend(listings.iter().filter(|_| !has_mangle).map(|it| (it.table.clone(), why)));
        self.tables.extend(listings);
    }
}
