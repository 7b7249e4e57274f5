//! The node's firewall in both backends, kept from one look to the next.
//!
//! An nftables chain is fetched only once a packet reaches it, so most of kube-proxy's never are.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::legacy::{self, Outline};
use super::nft::{self, Element, Set};
use super::rule::{IPV4, IPV6, Rule};
use super::walk::{OUTPUT, PREROUTING};
use crate::host::Root;
use crate::host::netlink::Netlink;
use crate::host::netlink::attribute::Attributes;
use crate::host::netlink::nftables::Object;

/// nftables' family for tables that see both IPv4 and IPv6.
pub const INET: u8 = 1;
pub const IPTABLES_TABLES: [&str; 5] = ["filter", "mangle", "raw", "nat", "security"];
/// iptables names its chains after the hooks, which are here in the order of their numbers.
pub const IPTABLES_CHAINS: [&str; 5] = ["PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"];
/// The starts of chains' names that show which programs write rules here.
const LANDMARKS: [&str; 7] =
    ["KUBE-SERVICES", "FLANNEL-", "cali-", "CILIUM_", "DOCKER", "ufw", "FORWARD_direct"];
/// Legacy tables have no generation, and a new policy leaves their outline as it is. So small ones are
/// read at each look, and large ones at least this often.
const SMALL_TABLE_BYTES: usize = 256 << 10;
/// A legacy table comes only as a whole. This is about 10,000 rules, and only Services bring that many.
const LARGEST_NAT_BYTES: usize = 4 << 20;
const MAX_AGE: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Table {
    pub is_legacy: bool,
    pub family: u8,
    pub name: String,
}

impl Table {
    /// Whether it has the family and the name of one of iptables' tables.
    pub fn is_of_iptables(&self) -> bool {
        self.family != INET && IPTABLES_TABLES.contains(&self.name.as_str())
    }
}

/// A chain that one of the kernel's hooks calls.
#[derive(Clone, Debug, PartialEq)]
pub struct Base {
    pub table: Table,
    pub chain: String,
    pub hook: u8,
    pub priority: i32,
    pub is_nat: bool,
    /// Whether its policy is to drop.
    pub drops: bool,
}

impl Base {
    /// Gives nothing unless `chain` is one of iptables' own.
    pub fn of_iptables(table: &Table, chain: &str, drops: bool) -> Option<Self> {
        let (hook, _) = (0..).zip(IPTABLES_CHAINS).find(|(_, name)| *name == chain)?;
        let priority = match (table.name.as_str(), hook) {
            ("raw", _) => -300,
            ("mangle", _) => -150,
            ("nat", PREROUTING | OUTPUT) => -100,
            ("nat", _) => 100,
            _ => 0,
        };
        Some(Self {
            table: table.clone(),
            chain: chain.into(),
            hook,
            priority,
            is_nat: table.name == "nat",
            drops,
        })
    }
}

/// A table that has been read as a whole.
pub struct Contents {
    pub table: Table,
    pub bases: Vec<Base>,
    pub chains: BTreeMap<String, Vec<Rule>>,
}

type ChainName = (Table, String);

/// The chains of nftables, or those of one legacy table.
#[derive(Default, PartialEq)]
struct Chains {
    bases: Vec<Base>,
    landmarks: BTreeSet<&'static str>,
    rules: RefCell<BTreeMap<ChainName, Arc<[Rule]>>>,
}

impl Chains {
    fn of(tables: impl IntoIterator<Item = Contents>) -> Self {
        let mut all = Self::default();
        for Contents { table, bases, chains } in tables {
            all.bases.extend(bases);
            all.landmarks.extend(chains.keys().filter_map(|chain| landmark(chain.as_bytes())));
            // kube-proxy has a chain for each endpoint, and none of our packets goes to a Service.
            let wanted = chains.into_iter().filter(|(chain, _)| !chain.starts_with("KUBE-SEP-"));
            all.rules.get_mut().extend(wanted.map(|(chain, rules)| ((table.clone(), chain), rules.into())));
        }
        all
    }
}

#[derive(Default)]
pub struct Ruleset {
    generation: Option<u32>,
    nft: Chains,
    legacy: Vec<(Outline, Instant, Chains)>,
    /// Whether a legacy nat table has been left unread for its size.
    pub lacks_nat: bool,
    /// Whether it was read from saved output, which does not tell the backend of iptables.
    pub is_saved: bool,
}

impl Ruleset {
    pub fn saved(tables: Vec<Contents>) -> Self {
        Self { nft: Chains::of(tables), is_saved: true, ..Self::default() }
    }

    /// Reads again whatever may have changed, and says whether anything has.
    pub fn refresh(&mut self, root: &Root, netlink: Netlink) -> io::Result<bool> {
        let generation = generation(root, netlink)?;
        let mut has_changed = generation != self.generation;
        if has_changed {
            self.nft = if generation.is_some() { read_nft(netlink)? } else { Chains::default() };
            self.generation = generation;
        }
        let mut earlier = std::mem::take(&mut self.legacy);
        let is_too_large = |outline: &Outline| outline.name() == "nat" && outline.size() > LARGEST_NAT_BYTES;
        let (unread, outlines): (Vec<_>, _) = legacy::outlines(root)?.into_iter().partition(is_too_large);
        self.lacks_nat = !unread.is_empty();
        for outline in outlines {
            let known = earlier.iter().position(|(known, ..)| *known == outline);
            self.legacy.push(match known.map(|index| earlier.swap_remove(index)) {
                Some(known) if outline.size() > SMALL_TABLE_BYTES && known.1.elapsed() < MAX_AGE => known,
                known => {
                    let chains = Chains::of([outline.read()?]);
                    has_changed |= known.is_none_or(|(_, _, known)| known != chains);
                    (outline, Instant::now(), chains)
                }
            });
        }
        Ok(has_changed || !earlier.is_empty())
    }

    /// Whether all the chains that were fetched are of one generation.
    pub fn is_current(&self, netlink: Netlink) -> bool {
        self.generation.is_none_or(|known| netlink.nftables_generation().is_ok_and(|now| now == known))
    }

    fn backend(&self, is_legacy: bool) -> impl Iterator<Item = &Chains> {
        let legacy = self.legacy.iter().map(|(_, _, chains)| chains).filter(move |_| is_legacy);
        legacy.chain((!is_legacy).then_some(&self.nft))
    }

    /// The chains that a hook calls for packets of one family, in their order.
    pub fn bases(&self, hook: u8, family: u8) -> Vec<&Base> {
        let all = self.backend(false).chain(self.backend(true)).flat_map(|chains| &chains.bases);
        let mut bases: Vec<_> =
            all.filter(|base| base.hook == hook && [family, INET].contains(&base.table.family)).collect();
        bases.sort_by_key(|base| base.priority);
        bases
    }

    /// `landmark` is one of [`LANDMARKS`].
    pub fn has(&self, is_legacy: bool, landmark: &str) -> bool {
        self.backend(is_legacy).any(|chains| chains.landmarks.contains(landmark))
    }

    /// The rules of a chain that has been read already.
    pub fn known_rules(&self, table: &Table, chain: &str) -> Option<Arc<[Rule]>> {
        let key = (table.clone(), chain.to_owned());
        self.backend(table.is_legacy).find_map(|chains| chains.rules.borrow().get(&key).cloned())
    }

    pub fn rules(&self, netlink: Netlink, table: &Table, chain: &str) -> io::Result<Arc<[Rule]>> {
        let known = self.known_rules(table, chain);
        if known.is_some() || table.is_legacy {
            return Ok(known.unwrap_or_default());
        }
        let set = |name: &str| read_set(netlink, table, name);
        // Linux before 4.10 lists the rules of every chain.
        let listed =
            netlink.nftables(Object::Rule, table.family, &[&table.name, chain], |family, rule| {
                (rule.text(1) == table.name && rule.text(2) == chain).then(|| nft::parse(family, rule, &set))
            })?;
        let numbered = (1..)
            .zip(listed)
            .flat_map(|(number, rules)| rules.into_iter().map(move |it| Rule { number, ..it }));
        let rules: Arc<[Rule]> = numbered.collect();
        self.nft.rules.borrow_mut().insert((table.clone(), chain.into()), rules.clone());
        Ok(rules)
    }
}

/// Gives nothing where nftables is absent. A request would load its module, so none is made while that is unloaded.
fn generation(root: &Root, netlink: Netlink) -> io::Result<Option<u32>> {
    let is_loaded = || {
        root.read_text("/proc/modules").is_ok_and(|all| all.lines().any(|it| it.starts_with("nf_tables ")))
    };
    let is_module = || {
        let release = root.read_text("/proc/sys/kernel/osrelease").unwrap_or_default();
        let modules = root.list(format!("/lib/modules/{}/kernel/net/netfilter", release.trim()));
        modules
            .is_ok_and(|names| names.iter().any(|name| name.as_encoded_bytes().starts_with(b"nf_tables.ko")))
    };
    if !root.exists("/sys/module/nf_tables") && !is_loaded() && is_module() {
        return Ok(None);
    }
    use nix::libc::{EINVAL, EOPNOTSUPP, EPROTONOSUPPORT};
    match netlink.nftables_generation() {
        Err(error) if matches!(error.raw_os_error(), Some(EINVAL | EOPNOTSUPP | EPROTONOSUPPORT)) => Ok(None),
        generation => generation.map(Some),
    }
}

fn landmark(chain: &[u8]) -> Option<&'static str> {
    LANDMARKS.into_iter().find(|landmark| chain.starts_with(landmark.as_bytes()))
}

fn read_nft(netlink: Netlink) -> io::Result<Chains> {
    let table = |family, name| Table { is_legacy: false, family, name };
    let dormant = netlink.nftables(Object::Table, 0, &[], |family, found| {
        (found.be32(2)? & 1 != 0).then(|| table(family, found.text(1)))
    })?;
    let landmarks = RefCell::new(BTreeSet::new());
    let mut bases = netlink.nftables(Object::Chain, 0, &[], |family, chain| {
        [INET, IPV4, IPV6].contains(&family).then_some(())?;
        landmarks.borrow_mut().extend(landmark(chain.bytes(3)?));
        Some(Base {
            hook: chain.nested(4).be32(1)?.try_into().ok()?,
            priority: chain.nested(4).be32(2)?.cast_signed(),
            table: table(family, chain.text(1)),
            chain: chain.text(3),
            is_nat: chain.text(7) == "nat",
            drops: chain.be32(5) == Some(0),
        })
    })?;
    bases.retain(|base| !dormant.contains(&base.table));
    Ok(Chains { bases, landmarks: landmarks.into_inner(), rules: RefCell::default() })
}

/// Only a set that was written inside a rule is read. A named one may be huge, or be filled by packets.
fn read_set(netlink: Netlink, table: &Table, name: &str) -> Option<Set> {
    (name.starts_with("__set") || name.starts_with("__map")).then_some(())?;
    let lists = netlink.nftables(Object::SetElement, table.family, &[&table.name, name], |_, list| {
        Some(list.nested(3).all().map(|(_, element)| Element::parse(Attributes(element))).collect::<Vec<_>>())
    });
    Some(Set { elements: lists.ok()?.into_iter().flatten().collect::<Option<_>>()? })
}
