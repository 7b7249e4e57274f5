//! The NAT rules that plugins write once, when a pod starts, and that a firewall's reload wipes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::IpAddr;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ipnet::IpNet;
use serde_json::Value;

use super::Judge;
use super::rule::{Packet, TCP, UDP};
use super::walk::{self, POSTROUTING, PREROUTING};
use crate::host::Root;
use crate::model::Fault;
use crate::model::variant::pod_nat_rules_lost as wording;
use crate::probe::network::NAT_LOST;
use crate::probe::network::view::Endpoint;

/// libcni keeps here what each sandbox was set up with, which today's config may no longer say.
const RESULTS: &str = "/var/lib/cni/results";
const MAX_RESULTS: usize = 5000;
const MAX_RESULT_BYTES: usize = 256 << 10;
const MAX_PORTS: usize = 8;

#[derive(Debug, Default, PartialEq)]
pub struct Needs {
    uid: String,
    addresses: Vec<IpAddr>,
    masquerade: bool,
    /// The node's address if only one is meant, the protocol and the port.
    host_ports: Vec<(Option<IpAddr>, u8, u16)>,
}

/// A result is written once, so each is read once.
#[derive(Default)]
pub struct Results(BTreeMap<OsString, Needs>);

impl Results {
    pub fn refresh(&mut self, root: &Root) {
        let mut earlier = std::mem::take(&mut self.0);
        let names = root.list(RESULTS).unwrap_or_default().into_iter();
        for name in names.filter(|name| name.as_encoded_bytes().ends_with(b"-eth0")).take(MAX_RESULTS) {
            let read = || Needs::parse(&root.read(Path::new(RESULTS).join(&name), MAX_RESULT_BYTES).ok()?);
            if let Some(needs) = earlier.remove(&name).or_else(read) {
                self.0.insert(name, needs);
            }
        }
    }

    /// Results outlive reboots, so both the pod and its address have to match.
    fn of(&self, endpoint: Endpoint<'_>) -> impl Iterator<Item = &Needs> {
        let (uid, address) = (endpoint.pod.uid.clone(), endpoint.address);
        self.0.values().filter(move |needs| needs.uid == uid && needs.addresses.contains(&address))
    }
}

impl Needs {
    fn parse(bytes: &[u8]) -> Option<Self> {
        fn items(list: &Value) -> impl Iterator<Item = &Value> {
            list.as_array().into_iter().flatten()
        }
        // Go's decoder ignores the case of keys, and the runtimes spell them differently.
        fn member<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
            object
                .as_object()?
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(key))
                .map(|(_, value)| value)
        }
        let result: Value = serde_json::from_slice(bytes).ok()?;
        let config = STANDARD.decode(result["config"].as_str()?).ok()?;
        let config: Value = serde_json::from_slice(&config).unwrap_or_default();
        let plugins = || items(&config["plugins"]).chain([&config]);
        let maps_ports = plugins().any(|plugin| {
            plugin["type"] == "portmap"
                && plugin["capabilities"]["portMappings"] == true
                && plugin["conditionsV4"].is_null()
                && plugin["conditionsV6"].is_null()
        });
        let host_port = |mapping: &Value| {
            let protocol = match member(mapping, "protocol")?.as_str()?.to_ascii_lowercase().as_str() {
                "tcp" => TCP,
                "udp" => UDP,
                _ => return None,
            };
            let address = member(mapping, "hostIP").and_then(|it| it.as_str()?.parse::<IpAddr>().ok());
            let port =
                u16::try_from(member(mapping, "hostPort")?.as_u64()?).ok().filter(|port| *port != 0)?;
            Some((address, protocol, port))
        };
        let mappings = items(&result["capabilityArgs"]["portMappings"]).filter(|_| maps_ports);
        let uid = items(&result["cniArgs"]).find(|pair| pair[0] == "K8S_POD_UID");
        let addresses =
            items(&result["result"]["ips"]).filter_map(|it| it["address"].as_str()?.parse::<IpNet>().ok());
        Some(Self {
            uid: uid.and_then(|pair| pair[1].as_str()).unwrap_or_default().into(),
            addresses: addresses.map(|address| address.addr()).collect(),
            masquerade: plugins().any(|plugin| {
                (plugin["type"] == "bridge" || plugin["type"] == "ptp") && plugin["ipMasq"] == true
            }),
            host_ports: mappings.filter_map(host_port).take(MAX_PORTS).collect(),
        })
    }
}

impl Judge<'_> {
    pub fn lost_nat(&self, results: &Results) -> io::Result<Option<Fault>> {
        let view = self.view;
        // Either flanneld masquerades, or its plugin tells the bridge plugin to.
        let by_flanneld = view.addon.flannel_value(view.root, "FLANNEL_IPMASQ").map(|value| value == "true");
        let by_flannel = by_flanneld.is_some_and(|by_flanneld| by_flanneld || !view.addon.refuses_masquerade);
        let (mut unmasqueraded, mut unmapped, mut first_port) = (Vec::new(), Vec::new(), None);
        for endpoint in view.endpoints() {
            let Some(uplink) = view.uplink_for(endpoint.address) else { continue };
            let (pod, link) = ((endpoint.address, Some(endpoint.home)), view.links.get(&uplink.link));
            let needs: Vec<_> = results.of(endpoint).collect();
            let is_wanted = !needs.is_empty() && needs.iter().all(|needs| needs.masquerade);
            if (is_wanted || (by_flannel && endpoint.address.is_ipv4()))
                && !self.translates(Packet::new(pod, (uplink.far, link), (TCP, 443)), POSTROUTING)?
            {
                unmasqueraded.push(endpoint.pod);
            }
            for &(address, protocol, port) in needs.iter().take(1).flat_map(|needs| &needs.host_ports) {
                let is_of_family =
                    address.is_none_or(|it| it.is_ipv4() == uplink.far.is_ipv4() && !it.is_loopback());
                let node = address.filter(|it| !it.is_unspecified()).unwrap_or(uplink.address);
                let packet = Packet::new((uplink.far, link), (node, None), (protocol, port));
                if is_of_family && !self.translates(packet, PREROUTING)? {
                    unmapped.push(endpoint.pod);
                    first_port.get_or_insert(port);
                }
            }
        }
        let fault = Fault::new(NAT_LOST);
        let (fault, mut pods) = match first_port {
            _ if !unmasqueraded.is_empty() && by_flanneld == Some(true) => {
                (fault.variant(wording::FLANNEL), unmasqueraded)
            }
            _ if !unmasqueraded.is_empty() => (fault, unmasqueraded),
            Some(port) => (fault.variant(wording::HOST_PORT).field("port", port), unmapped),
            None => return Ok(None),
        };
        pods.dedup_by_key(|pod| pod.pid);
        Ok(Some(view.blame(fault, &pods)))
    }

    /// Whether any rule at this hook may translate the packet.
    pub fn translates(&self, mut packet: Packet<'_>, hook: u8) -> io::Result<bool> {
        // A rule may masquerade by a mark that an earlier hook has set.
        let earlier: &[u8] = if hook == POSTROUTING { &[PREROUTING, walk::FORWARD] } else { &[] };
        for at in earlier.iter().chain([&hook]) {
            for base in self.ruleset.bases(*at, packet.family()) {
                let fates = walk::fates(&|table, chain| self.rules(table, chain), base, &mut packet)?;
                let translates = if hook == POSTROUTING { fates.source_nat } else { fates.destination_nat };
                if *at == hook && base.is_nat && translates {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
