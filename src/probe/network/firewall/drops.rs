//! Finds the rule or the policy that drops traffic which every pod needs.
//!
//! A firewall that blocks one port, one address or one pod is someone's policy. So a drop counts only if
//! it is certain, and if it hits every sample of one kind of traffic for every live pod.

use std::io;

use super::Judge;
use super::rule::{IPV4, Packet, TCP, UDP};
use super::ruleset::INET;
use super::walk::{self, Dropper, FORWARD, INPUT, OUTPUT, POSTROUTING, PREROUTING};
use crate::model::Fault;
use crate::model::variant::firewall_drops_pod_traffic as wording;
use crate::probe::network::FIREWALL_DROPS;
use crate::probe::network::tunnel::Reached;
use crate::probe::network::view::{Endpoint, View};

const SAMPLES: [(u8, u16); 3] = [(TCP, 443), (TCP, 8080), (UDP, 53)];

pub enum Verdict {
    Passes,
    /// A rule that cannot be judged decides.
    Unknown(Dropper),
    Dropped(Dropper),
}

#[derive(Clone, Copy)]
enum Traffic {
    Outward,
    FromNode,
    BetweenPods,
    ToPeer(Reached),
    FromPeer(Reached),
}

impl Judge<'_> {
    /// Gives a fault, or else the place that may drop the pods' traffic for all that can be told.
    pub fn drops(&self, peers: &[Reached]) -> io::Result<(Option<Fault>, Option<Dropper>)> {
        let view = self.view;
        let mut kinds = vec![Traffic::Outward, Traffic::FromNode, Traffic::BetweenPods];
        kinds.extend(peers.iter().flat_map(|peer| [Traffic::ToPeer(*peer), Traffic::FromPeer(*peer)]));
        let mut doubt = None;
        for (traffic, is_ipv4) in kinds.into_iter().flat_map(|traffic| [(traffic, true), (traffic, false)]) {
            let endpoints: Vec<_> = view.endpoints().filter(|it| it.address.is_ipv4() == is_ipv4).collect();
            let packets = endpoints.iter().flat_map(|it| traffic.packets(view, *it, &endpoints));
            match self.all(packets)? {
                Verdict::Passes => {}
                Verdict::Unknown(dropper) => doubt = Some(dropper),
                Verdict::Dropped(dropper) => {
                    return Ok((Some(self.fault(&dropper, peers).field("traffic", traffic.words())), None));
                }
            }
        }
        for peer in peers {
            let Some(vxlan) = view.links.get(&peer.tunnel).and_then(|link| link.vxlan) else { continue };
            let Some((local, parent)) = vxlan.local.zip(vxlan.parent.and_then(|it| view.links.get(&it)))
            else {
                continue;
            };
            let (here, there, port) = ((local, None), (peer.node, Some(parent)), (UDP, vxlan.port));
            for packet in [Packet::new(there, here, port), Packet::new(here, there, port)] {
                if let Verdict::Dropped(dropper) = self.follow(packet)? {
                    let fault = self.fault(&dropper, &[*peer]).variant(wording::TUNNEL);
                    return Ok((Some(fault.field("traffic", "tunnel")), None));
                }
            }
        }
        Ok((None, doubt))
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
                let fates = walk::fates(&|table, chain| self.rules(table, chain), base, &mut packet)?;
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
        let bridge = self.view.endpoints().map(|it| it.home).find(|home| home.kind == "bridge");
        let tunnel = peers.first().and_then(|peer| self.view.links.get(&peer.tunnel));
        let Dropper { table, chain, rule } = dropper;
        let has = |landmark| self.ruleset.has(table.is_legacy, landmark);
        let is_iptables = table.is_legacy
            || (table.family != INET
                && ["filter", "mangle", "raw", "nat", "security"].contains(&table.name.as_str()));
        let culprit = match rule {
            _ if table.name == "firewalld" || (is_iptables && has("FORWARD_direct")) => Some("firewalld"),
            _ if chain.starts_with("ufw") => Some("ufw"),
            None if is_iptables && has("ufw") => Some("ufw"),
            None if is_iptables && chain == "FORWARD" && has("DOCKER") => Some("Docker"),
            _ => None,
        };
        let program = if table.family == IPV4 { "iptables" } else { "ip6tables" };
        let family = match table.family {
            INET => "inet",
            IPV4 => "ip",
            _ => "ip6",
        };
        let optional = [
            ("culprit", culprit.map(String::from)),
            (
                "iptables",
                is_iptables.then(|| format!("{program}-{}", if table.is_legacy { "legacy" } else { "nft" })),
            ),
            ("link", bridge.map(|link| link.name.clone())),
            ("tunnel", tunnel.map(|link| link.name.clone())),
            ("port", tunnel.and_then(|link| link.vxlan).map(|vxlan| vxlan.port.to_string())),
            ("number", rule.map(|(number, _)| number.to_string())),
            ("handle", rule.filter(|_| !is_iptables).map(|(_, handle)| handle.to_string())),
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
    fn packets<'a>(
        self,
        view: &'a View<'_>,
        endpoint: Endpoint<'a>,
        all: &[Endpoint<'a>],
    ) -> Vec<Packet<'a>> {
        let pod = (endpoint.address, Some(endpoint.home));
        let uplink = view.uplink_for(endpoint.address);
        let beyond = |peer: Reached| {
            let tunnel = view.links.get(&peer.tunnel).filter(|_| peer.subnet.is_ipv4() == pod.0.is_ipv4())?;
            Some((peer.subnet, Some(tunnel)))
        };
        let ends: Vec<_> = match self {
            Self::Outward => {
                let targets = uplink.into_iter().flat_map(|it| {
                    let addresses = it.neighbour.into_iter().chain([it.far]);
                    addresses.filter_map(|address| Some((address, Some(view.links.get(&it.link)?))))
                });
                targets.map(|target| (pod, target)).collect()
            }
            Self::FromNode => {
                let way = view.netlink.way(crate::host::netlink::Query::to(pod.0)).ok().flatten();
                way.and_then(|way| way.source).map(|node| ((node, None), pod)).into_iter().collect()
            }
            Self::BetweenPods => {
                // Each pod calls the next. Of fewer than three, one that is isolated would be in every pair.
                let mut rest = all.iter().skip_while(|other| other.address != endpoint.address);
                let other = rest.nth(1).or(all.first()).filter(|_| all.len() >= 3);
                let is_seen = |other: &&Endpoint<'_>| {
                    other.home.index != endpoint.home.index
                        || super::bridge::calls_netfilter(view, endpoint.home, pod.0.is_ipv4()) == Some(true)
                };
                other
                    .filter(is_seen)
                    .map(|other| (pod, (other.address, Some(other.home))))
                    .into_iter()
                    .collect()
            }
            Self::ToPeer(peer) => beyond(peer).map(|peer| (pod, peer)).into_iter().collect(),
            Self::FromPeer(peer) => beyond(peer).map(|peer| (peer, pod)).into_iter().collect(),
        };
        ends.into_iter().flat_map(|(from, to)| SAMPLES.map(|sample| Packet::new(from, to, sample))).collect()
    }
}
