//! Follows an imagined packet through the chains, and keeps every fate that it could meet.
//!
//! A rule that cannot be judged is taken both ways, so it can never make a drop certain.

use std::io;
use std::sync::Arc;

use super::rule::{Action, Packet, Rule};
use super::ruleset::{Base, Table};

pub const PREROUTING: u8 = 0;
pub const INPUT: u8 = 1;
pub const FORWARD: u8 = 2;
pub const OUTPUT: u8 = 3;
pub const POSTROUTING: u8 = 4;
/// A chain before this priority sees packets before connection tracking does.
const CONNTRACK_PRIORITY: i32 = -200;
/// The starts of the names of the chains and tables in which add-ons enforce NetworkPolicy.
const NETWORK_POLICY: [&str; 11] = [
    "cali",
    "KUBE-ROUTER-",
    "KUBE-POD-FW-",
    "KUBE-NWPLCY-",
    "AZURE-NPM",
    "azure-npm",
    "WEAVE-NPC",
    "ANTREA-",
    "MULTI-",
    "kube-network-policies",
    "kindnet-network-policies",
];
/// kube-proxy has a rule here for each Service, and none of our packets goes to one.
const SERVICES: [&str; 2] = ["KUBE-SERVICES", "KUBE-EXTERNAL-SERVICES"];
/// The kernel allows jumps to nest this deeply.
const MAX_DEPTH: usize = 16;
const MAX_STEPS: usize = 200_000;

/// Gives the rules of a chain.
pub type Fetch<'a> = &'a dyn Fn(&Table, &str) -> io::Result<Arc<[Rule]>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Dropper {
    pub table: Table,
    pub chain: String,
    /// The rule's number and handle. Without one, it is the chain's policy.
    pub rule: Option<(u32, u64)>,
}

/// What one base chain may do with a packet.
#[derive(Debug, Default)]
pub struct Fates {
    pub passes: bool,
    /// The last place that may drop it, which is the one that catches whatever the others have left.
    pub dropper: Option<Dropper>,
    pub source_nat: bool,
    pub destination_nat: bool,
}

struct Walk<'a, 'p> {
    fetch: Fetch<'a>,
    table: &'a Table,
    packet: &'a mut Packet<'p>,
    fates: Fates,
    steps: usize,
}

fn is_network_policy(name: &str) -> bool {
    NETWORK_POLICY.iter().any(|start| name.starts_with(start))
}

pub fn fates(fetch: Fetch<'_>, base: &Base, packet: &mut Packet<'_>) -> io::Result<Fates> {
    let mut untracked = Packet { is_marked: true, ..*packet };
    let is_early = base.priority <= CONNTRACK_PRIORITY;
    let seen = if is_early { &mut untracked } else { &mut *packet };
    let mut walk = Walk { fetch, table: &base.table, packet: seen, fates: Fates::default(), steps: 0 };
    if walk.chain(&base.chain, 0)? {
        match base.drops && !is_network_policy(&base.table.name) {
            true => walk.drop_in(&base.chain, None),
            false => walk.fates.passes = true,
        }
    }
    let fates = walk.fates;
    if is_early && !packet.is_marked {
        // The walk above could not tell whether one of these rules marks the packet.
        let mut again = Walk { fetch, table: &base.table, packet, fates: Fates::default(), steps: 0 };
        again.chain(&base.chain, 0)?;
    }
    Ok(fates)
}

impl Walk<'_, '_> {
    /// Whether the packet may come back from the chain.
    fn chain(&mut self, name: &str, depth: usize) -> io::Result<bool> {
        if is_network_policy(name) || is_network_policy(&self.table.name) || depth > MAX_DEPTH {
            self.allow_anything();
            return Ok(true);
        }
        if SERVICES.contains(&name) {
            return Ok(true);
        }
        let mut returns = false;
        for rule in (self.fetch)(self.table, name)?.iter() {
            self.steps += 1;
            if self.steps > MAX_STEPS {
                self.allow_anything();
                return Ok(true);
            }
            let matches = rule.matches(self.packet);
            if matches == Some(false) {
                continue;
            }
            let goes_on = match &rule.action {
                Action::Jump(chain) => self.chain(chain, depth + 1)?,
                Action::Goto(chain) => {
                    returns |= self.chain(chain, depth + 1)?;
                    false
                }
                Action::Return => {
                    returns = true;
                    false
                }
                _ => self.act(name, rule),
            };
            if !goes_on && matches == Some(true) {
                return Ok(returns);
            }
        }
        Ok(true)
    }

    /// Whether the packet may go on to the next rule.
    fn act(&mut self, chain: &str, rule: &Rule) -> bool {
        match rule.action {
            Action::Drop => self.drop_in(chain, Some((rule.number, rule.handle))),
            Action::Accept => self.fates.passes = true,
            Action::SourceNat => (self.fates.passes, self.fates.source_nat) = (true, true),
            Action::DestinationNat(_) => (self.fates.passes, self.fates.destination_nat) = (true, true),
            Action::Mark => self.packet.is_marked = true,
            Action::Unknown => self.allow_anything(),
            _ => {}
        }
        matches!(rule.action, Action::Continue | Action::Mark | Action::Unknown)
    }

    fn drop_in(&mut self, chain: &str, rule: Option<(u32, u64)>) {
        self.fates.dropper = Some(Dropper { table: self.table.clone(), chain: chain.into(), rule });
    }

    fn allow_anything(&mut self) {
        let Fates { passes, source_nat, destination_nat, .. } = &mut self.fates;
        (*passes, *source_nat, *destination_nat, self.packet.is_marked) = (true, true, true, true);
    }
}
