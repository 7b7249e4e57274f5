//! Do packets really get through? This sends a few, only to the cluster's own addresses.
//!
//! A way counts only once it has worked since the boot, or while its twin works. Whatever could be a
//! fault of the whole cluster is a warning, and so sets no condition.

mod dns;
mod peers;
mod services;

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::peers::Peers;
use self::services::Services;
use crate::host::knock::Knock;
use crate::host::machine::boot_id;
use crate::host::netlink::Netlink;
use crate::model::{Check, Outcome, ProbeReport, Scope};
use crate::probe::{Look, Next, Probe, ProbeKind, Start};

const SERVICES_UNREACHABLE: &str = "ServicesUnreachable";
const PROXY_UNHEALTHY: &str = "KubeProxyUnhealthy";
const DNS_UNREACHABLE: &str = "ClusterDnsUnreachable";
const TUNNEL_SILENT: &str = "PodTunnelSilent";

const ROW: &str = "Cluster traffic";
const INTERVAL: Duration = Duration::from_secs(20);
const WHILE_FAULTY: Duration = Duration::from_secs(5);
/// kube-proxy serves its health here on every address, for load balancers to ask, and logs no connection.
const PROXY_PORT: u16 = 10256;

pub const KIND: ProbeKind = ProbeKind {
    name: "traffic",
    reasons: &[SERVICES_UNREACHABLE, PROXY_UNHEALTHY, DNS_UNREACHABLE, TUNNEL_SILENT],
    follows: &[],
    needs_fresh_snapshot: false,
    new: |start| Box::new(Traffic::new(start)),
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Way {
    Service,
    Dns,
    Tunnel,
}

/// What has been learnt since the boot, and since the node joined its cluster.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    boot: Option<String>,
    worked: BTreeSet<Way>,
    /// The address of the `kubernetes` Service.
    service: Option<SocketAddr>,
}

/// One look, as the three checks share it.
struct Round<'a> {
    look: &'a Look<'a>,
    netlink: Netlink,
    memory: &'a mut Memory,
    report: &'a mut ProbeReport,
}

impl Round<'_> {
    /// A way whose failure would prove nothing gets one brief attempt, which keeps `check` quick.
    fn knock(&self, counts: bool) -> Knock {
        let (attempts, millis) = if counts { (3, 800) } else { (1, 200) };
        Knock { _proof: self.netlink, attempts, timeout: Duration::from_millis(millis) }
    }

    fn has_worked(&self, way: Way) -> bool {
        self.memory.worked.contains(&way)
    }

    fn row(&mut self, name: &str, outcome: Outcome, detail: impl ToString) {
        self.report.checked.push(Check::new(name, outcome, detail));
    }

    /// A packet that this process could not send says nothing about the network.
    fn or_unknown<T>(&mut self, reason: &str, outcome: io::Result<T>) -> Option<T> {
        let unknown = |error: &io::Error| {
            self.row(ROW, Outcome::Unknown, error);
            self.report.unknown.push(Scope::from(reason));
        };
        outcome.inspect_err(unknown).ok()
    }
}

struct Traffic {
    memory: Memory,
    services: Services,
    peers: Peers,
}

impl Traffic {
    fn new(start: &Start<'_>) -> Self {
        let memory = start.memory.and_then(|saved| Memory::deserialize(saved).ok()).unwrap_or_default();
        Self { memory, services: Services::default(), peers: Peers::default() }
    }
}

impl Probe for Traffic {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        let (root, kubelet) = (&look.node.root, &look.node.layout.kubelet);
        let Some(netlink) = Netlink::of(root).filter(|_| kubelet.installed) else { return Next::default() };
        if !look.settings.network.send_packets {
            report.checked.push(Check::new(
                ROW,
                Outcome::Found,
                "not tried, as network.send-packets is false",
            ));
            return Next::default();
        }
        let has_left = kubelet.kubeconfig.as_ref().is_none_or(|path| root.sees(path) && !root.exists(path));
        let boot = boot_id(root);
        if has_left || self.memory.boot != boot {
            self.memory = Memory { boot, ..Memory::default() };
        }
        if has_left {
            return Next::default();
        }
        let mut round = Round { look, netlink, memory: &mut self.memory, report };
        let dns = dns::check(&mut round);
        let dns = round.or_unknown(DNS_UNREACHABLE, dns).flatten();
        let services = self.services.check(&mut round, dns);
        round.or_unknown(SERVICES_UNREACHABLE, services);
        let peers = self.peers.check(&mut round);
        round.or_unknown(TUNNEL_SILENT, peers);
        Next { after: if report.faults.is_empty() { INTERVAL } else { WHILE_FAULTY }, ..Next::default() }
    }

    fn memory(&self) -> Option<serde_json::Value> {
        serde_json::to_value(&self.memory).ok().filter(|_| !self.memory.worked.is_empty())
    }
}
