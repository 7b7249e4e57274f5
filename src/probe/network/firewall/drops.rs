//! Finds the rule or the policy that drops traffic which every pod needs.
//!
//! A firewall that blocks one port, one address or one pod is someone's policy. So a drop counts only if
//! it is certain, and if it hits every sample of one kind of traffic for every live pod.

use std::io;

use super::bridge::calls_netfilter;
use super::rule::{IPV4, Packet, TCP, UDP};
use super::ruleset::{INET, Ruleset};
use super::topology::{End, Topology};
use super::walk::{self, Dropper, FORWARD, Fetch, INPUT, OUTPUT, POSTROUTING, PREROUTING};
use crate::model::Fault;
use crate::model::variant::firewall_drops_pod_traffic as wording;
use crate::probe::network::FIREWALL_DROPS;
use crate::probe::network::tunnel::Reached;

const SAMPLES: [(u8, u16); 3] = [(TCP, 443), (TCP, 8080), (UDP, 53)];

pub struct Drops<'a> {
    pub topology: &'a dyn Topology,
    pub ruleset: &'a Ruleset,
    pub fetch: Fetch<'a>,
}

/// What becomes of some packets.
enum Verdict {
    Passes,
    /// A rule that cannot be judged decides.
    Unknown(Dropper),
    Dropped(Dropper),
}

/// What becomes of all the pods' traffic.
pub enum Finding {
    Passes,
    /// This place may drop it, for all that can be told.
    Unknown(Dropper),
    Dropped(Dropper, Box<Fault>),
}

#[derive(Clone, Copy)]
enum Traffic {
    Outward,
    FromNode,
    BetweenPods,
    ToPeer(Reached),
    FromPeer(Reached),
}

impl Drops<'_> {
    pub fn find(&self, peers: &[Reached]) -> io::Result<Finding> {
        let (topology, pods) = (self.topology, self.topology.pods());
        let mut kinds = vec![Traffic::Outward, Traffic::FromNode, Traffic::BetweenPods];
        kinds.extend(peers.iter().flat_map(|peer| [Traffic::ToPeer(*peer), Traffic::FromPeer(*peer)]));
        let mut finding = Finding::Passes;
        for (traffic, is_ipv4) in kinds.into_iter().flat_map(|traffic| [(traffic, true), (traffic, false)]) {
            let pods: Vec<_> =
                pods.iter().copied().filter(|it| it.range.addr().is_ipv4() == is_ipv4).collect();
            let packets = pods.iter().flat_map(|it| traffic.packets(topology, *it, &pods));
            match self.all(packets)? {
                Verdict::Passes => {}
                Verdict::Unknown(dropper) => finding = Finding::Unknown(dropper),
                Verdict::Dropped(dropper) => {
                    let fault = self.fault(&dropper, peers).field("traffic", traffic.words());
                    return Ok(Finding::Dropped(dropper, fault.into()));
                }
            }
        }
        for peer in peers {
            let Some(vxlan) = topology.link(peer.tunnel).and_then(|link| link.vxlan) else { continue };
            let Some((local, parent)) = vxlan.local.zip(vxlan.parent.and_then(|it| topology.link(it))) else {
                continue;
            };
            let (here, there, port) = ((local, None), (peer.node, Some(parent)), (UDP, vxlan.port));
            for packet in [Packet::new(there, here, port), Packet::new(here, there, port)] {
                if let Verdict::Dropped(dropper) = self.follow(packet)? {
                    let fault = self.fault(&dropper, &[*peer]).variant(wording::TUNNEL);
                    return Ok(Finding::Dropped(dropper, fault.field("traffic", "tunnel").into()));
                }
            }
        }
        Ok(finding)
    }

    /// A connection is lost if its first packet or the reply to it is.
    fn all<'p>(&self, packets: impl Iterator<Item = Packet<'p>>) -> io::Result<Verdict> {
        let mut first = None;
        for packet in packets {
            let verdict = match self.follow(packet)? {
                Verdict::Passes => self.follow(packet.reply())?,
                verdict => verdict,
            };
            let Verdict::Dropped(dropper) = verdict else { return Ok(verdict) };
            first.get_or_insert(dropper);
        }
        Ok(first.map_or(Verdict::Passes, Verdict::Dropped))
    }

    fn follow(&self, mut packet: Packet<'_>) -> io::Result<Verdict> {
        let hooks: &[u8] = match (packet.input, packet.output) {
            (None, _) => &[OUTPUT, POSTROUTING],
            (_, None) => &[PREROUTING, INPUT],
            _ => &[PREROUTING, FORWARD, POSTROUTING],
        };
        let (mut verdict, is_reply) = (Verdict::Passes, packet.is_reply);
        for hook in hooks {
            for base in
                self.ruleset.bases(*hook, packet.family()).into_iter().filter(|it| !(it.is_nat && is_reply))
            {
                let fates = walk::fates(self.fetch, base, &mut packet)?;
                // The reply to a masqueraded packet has the node's address until it has passed this hook.
                let is_untranslated = packet.is_reply && *hook == PREROUTING && packet.output.is_some();
                match fates.dropper.filter(|_| !is_untranslated) {
                    Some(dropper) if !fates.passes => return Ok(Verdict::Dropped(dropper)),
                    Some(dropper) => verdict = Verdict::Unknown(dropper),
                    None => {}
                }
                if base.is_nat && fates.destination_nat && *hook != POSTROUTING {
                    return Ok(verdict);
                }
            }
        }
        Ok(verdict)
    }

    /// It names the bridge and the tunnel whatever was dropped, so that one piece of advice opens them all.
    fn fault(&self, dropper: &Dropper, peers: &[Reached]) -> Fault {
        let bridge = self.topology.pods().into_iter().map(|it| it.link).find(|home| home.kind == "bridge");
        let tunnel = peers.first().and_then(|peer| self.topology.link(peer.tunnel));
        let Dropper { table, chain, rule } = dropper;
        let has = |landmark| self.ruleset.has(table.is_legacy, landmark);
        let is_iptables = table.is_legacy || table.is_of_iptables();
        let culprit = match rule {
            _ if table.name == "firewalld" || (is_iptables && has("FORWARD_direct")) => Some("firewalld"),
            _ if chain.starts_with("ufw") => Some("ufw"),
            None if is_iptables && has("ufw") => Some("ufw"),
            None if is_iptables && chain == "FORWARD" && has("DOCKER") => Some("Docker"),
            _ => None,
        };
        let program = if table.family == IPV4 { "iptables" } else { "ip6tables" };
        let backend = match table.is_legacy {
            _ if self.ruleset.is_saved => "",
            true => "-legacy",
            false => "-nft",
        };
        let family = match table.family {
            INET => "inet",
            IPV4 => "ip",
            _ => "ip6",
        };
        let optional = [
            ("culprit", culprit.map(String::from)),
            ("iptables", is_iptables.then(|| format!("{program}{backend}"))),
            ("link", bridge.map(|link| link.name.clone())),
            ("tunnel", tunnel.map(|link| link.name.clone())),
            ("port", tunnel.and_then(|link| link.vxlan).map(|vxlan| vxlan.port.to_string())),
            ("number", rule.map(|(number, _)| number.to_string())),
            (
                "handle",
                rule.filter(|(_, handle)| !is_iptables && *handle != 0).map(|(_, handle)| handle.to_string()),
            ),
        ];
        let fault = Fault::new(FIREWALL_DROPS)
            .field("table", &table.name)
            .field("chain", chain)
            .field("family", family);
        let given = optional.into_iter().filter_map(|(name, value)| Some((name, value?)));
        given.fold(fault, |fault, (name, value)| fault.field(name, value))
    }
}

impl Traffic {
    fn words(self) -> &'static str {
        match self {
            Self::Outward => "the pods' connections beyond this node",
            Self::FromNode => "this node's connections to its pods",
            Self::BetweenPods => "connections between this node's pods",
            Self::ToPeer(_) | Self::FromPeer(_) => "connections between pods here and on other nodes",
        }
    }

    /// The first packets of the connections that stand for this traffic, for one pod.
    fn packets<'a>(self, topology: &'a dyn Topology, own: End<'a>, all: &[End<'a>]) -> Vec<Packet<'a>> {
        let (pod, address) = (own.as_side(), own.range.addr());
        let beyond = |peer: Reached| {
            let tunnel = topology.link(peer.tunnel).filter(|_| peer.subnet.is_ipv4() == address.is_ipv4())?;
            Some((peer.subnet.into(), Some(tunnel)))
        };
        let ends: Vec<_> = match self {
            Self::Outward => {
                let targets = topology.uplink(address).into_iter().flat_map(|it| {
                    let addresses = it.neighbour.into_iter().chain([it.far]);
                    addresses.filter_map(move |address| Some((address.into(), Some(topology.link(it.link)?))))
                });
                targets.map(|target| (pod, target)).collect()
            }
            Self::FromNode => {
                topology.source(own).map(|node| ((node.into(), None), pod)).into_iter().collect()
            }
            Self::BetweenPods => {
                // Each pod calls the next. Of fewer than three, one that is isolated would be in every pair.
                let mut rest = all.iter().skip_while(|other| other.range != own.range);
                let other = rest.nth(1).or(all.first()).filter(|_| all.len() >= 3);
                let is_seen = |other: &&End<'_>| {
                    other.link.index != own.link.index
                        || calls_netfilter(topology.root(), own.link, address.is_ipv4()) == Some(true)
                };
                other.filter(is_seen).map(|other| (pod, other.as_side())).into_iter().collect()
            }
            Self::ToPeer(peer) => beyond(peer).map(|peer| (pod, peer)).into_iter().collect(),
            Self::FromPeer(peer) => beyond(peer).map(|peer| (peer, pod)).into_iter().collect(),
        };
        ends.into_iter().flat_map(|(from, to)| SAMPLES.map(|sample| Packet::new(from, to, sample))).collect()
    }
}
