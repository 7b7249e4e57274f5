//! Whether a few peers answer through the VXLAN tunnel, against whether they answer beside it.

use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use procfs_core::FromBufRead;
use procfs_core::net::InterfaceDeviceStatus;

use super::{PROXY_PORT, Round, TUNNEL_SILENT, Way};
use crate::host::Root;
use crate::host::knock::{Knock, Reply};
use crate::host::netlink::Link;
use crate::model::{Fault, Outcome, Wait};
use crate::probe::network::{addon_of, tunnel};

const ROW: &str = "Peers";
const MAX_PEERS: usize = 3;
/// Listing the peers of a large cluster is not free, so a choice stands this long.
const CHOICE_LIFETIME: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Peers {
    last_choice: Option<(Instant, Option<Choice>)>,
}

struct Choice {
    tunnel: Link,
    /// Each peer's own address, and its address in the tunnel.
    peers: Vec<(IpAddr, IpAddr)>,
}

impl Peers {
    pub fn check(&mut self, round: &mut Round<'_>) -> io::Result<()> {
        let (time, choice) =
            match self.last_choice.take().filter(|(time, _)| time.elapsed() < CHOICE_LIFETIME) {
                Some(chosen) => chosen,
                None => (Instant::now(), choose(round)?),
            };
        let stands = match &choice {
            Some(choice) => try_peers(round, choice)?,
            // flannel and Calico may make their tunnel at any moment.
            None => !addon_of(round.look.node).is_ok_and(|addon| matches!(addon.name, "flannel" | "Calico")),
        };
        self.last_choice = stands.then_some((time, choice));
        Ok(())
    }
}

/// Takes the peers that follow this node in the order of addresses, so that no node is asked by all.
fn choose(round: &Round<'_>) -> io::Result<Option<Choice>> {
    if !addon_of(round.look.node).is_ok_and(|addon| matches!(addon.name, "flannel" | "Calico")) {
        return Ok(None);
    }
    let is_tunnel = |link: &Link| link.name.starts_with("flannel") || link.name == "vxlan.calico";
    for tunnel in round.netlink.links()?.into_iter().filter(|link| link.is_up && is_tunnel(link)) {
        let Some(local) = tunnel.vxlan.and_then(|vxlan| vxlan.local) else { continue };
        let (mut peers, _) =
            tunnel::peers(round.netlink, &tunnel, &tunnel::gateways(round.netlink, &tunnel)?)?;
        let next = peers.partition_point(|(node, _)| *node < local);
        peers.rotate_left(next);
        peers.truncate(MAX_PEERS);
        if !peers.is_empty() {
            return Ok(Some(Choice { tunnel, peers }));
        }
    }
    Ok(None)
}

/// Says whether the choice stands, which it does unless these peers show a fault.
fn try_peers(round: &mut Round<'_>, Choice { tunnel, peers }: &Choice) -> io::Result<bool> {
    // A tunnel that carries something, though never these packets, has peers that filter them.
    let counts = round.has_worked(Way::Tunnel) || received(&round.look.node.root, tunnel) == Some(0);
    let knock = Knock { attempts: 1, ..round.knock(counts) };
    // A refusal has made the round trip too.
    let answers = |address| knock.connect((address, PROXY_PORT).into()).map(|reply| reply != Reply::Silence);
    let mut witnesses = Vec::new();
    for &(node, inside) in peers {
        if answers(inside)? {
            round.memory.worked.insert(Way::Tunnel);
            round.row(ROW, Outcome::Pass, format!("{node} answers through {}", tunnel.name));
            return Ok(true);
        }
        if counts && answers(node)? {
            witnesses.push(node.to_string());
        }
    }
    if witnesses.is_empty() {
        round.row(
            ROW,
            Outcome::Unknown,
            format!("none answers through {}, and nothing shows why", tunnel.name),
        );
        return Ok(true);
    }
    round.row(ROW, Outcome::Fail, format!("they answer beside {}, but not through it", tunnel.name));
    let fault = Fault::new(TUNNEL_SILENT)
        .field("link", &tunnel.name)
        .field("peers", witnesses.join(", "))
        .field("port", tunnel.vxlan.map_or(0, |vxlan| vxlan.port));
    // A single peer may be one that has just booted, and has not made its own tunnel yet.
    round.report.faults.push(fault.wait(if witnesses.len() > 1 { Wait::Reason } else { Wait::Absent }));
    Ok(false)
}

fn received(root: &Root, link: &Link) -> Option<u64> {
    let table =
        InterfaceDeviceStatus::from_buf_read(root.read_text("/proc/1/net/dev").ok()?.as_bytes()).ok()?;
    table.0.get(&link.name).map(|counters| counters.recv_packets)
}
