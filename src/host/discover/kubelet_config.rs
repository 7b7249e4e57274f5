//! Works out the kubelet's effective settings.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use serde_json::{Map, Value};

use super::files::Files;
use super::flags::{Flags, absolute};
use super::launch::Launch;
use crate::host::{CgroupDriver, KubeletConfig, Root, Threshold};
use crate::model::Fault;

const HEALTHZ_PORT: u16 = 10248;
const SERVING_PORT: u16 = 10250;
const EVICTION_HARD: &str = "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%,imagefs.inodesFree<5%";

/// The places that a setting can come from.
pub struct Sources<'a> {
    flags: &'a Flags,
    /// The config file, with its drop-ins merged in.
    document: Map<String, Value>,
    /// The flags that stand for what k3s or RKE2 chooses when nothing else does.
    presets: &'a Flags,
    pub files: Vec<PathBuf>,
    pub malformed: Vec<Fault>,
    is_complete: bool,
}

impl<'a> Sources<'a> {
    /// A file that does not parse is skipped, and noted in `malformed`.
    pub fn read(root: &Root, launch: &'a Launch) -> Self {
        let (flags, presets, mut reader) = (&launch.flags, &launch.presets, Files::new(root, &[]));
        let dir = flags.path("config-dir").or(presets.path("config-dir"));
        let mut is_complete = launch.complete && dir.as_ref().is_none_or(|dir| root.exists(dir));
        let drop_ins = dir.map(|dir| reader.list(dir, &["conf"])).unwrap_or_default();
        let files: Vec<_> = flags.path("config").into_iter().chain(drop_ins).collect();
        let mut document = Map::new();
        for path in &files {
            let part: Option<Map<String, Value>> = reader.yaml(path);
            is_complete &= part.is_some();
            for (key, value) in part.into_iter().flatten().filter(|(_, value)| !value.is_null()) {
                match (document.get_mut(&key), value) {
                    (Some(Value::Object(earlier)), Value::Object(later)) => earlier.extend(later),
                    (_, value) => _ = document.insert(key, value),
                }
            }
        }
        Self { flags, document, presets, files, malformed: reader.malformed, is_complete }
    }

    /// A setting in the spelling of its flag, so a list is `a,b` and a map is `a<1,b<2`.
    pub fn text(&self, flag: &str, key: &str) -> Option<String> {
        let scalar = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let in_document = || {
            Some(match self.document.get(key)? {
                Value::Array(items) => items.iter().map(scalar).collect::<Vec<_>>().join(","),
                Value::Object(map) => {
                    let pairs = map.iter().map(|(signal, limit)| format!("{signal}<{}", scalar(limit)));
                    pairs.collect::<Vec<_>>().join(",")
                }
                value => scalar(value),
            })
        };
        let in_flags = |flags: &Flags| flags.all(flag).last().map(String::from);
        in_flags(self.flags).or_else(in_document).or_else(|| in_flags(self.presets))
    }

    pub fn switch(&self, flag: &str, key: &str) -> Option<bool> {
        self.flags.switch(flag).or_else(|| self.document.get(key)?.as_bool()).or(self.presets.switch(flag))
    }

    /// The entries of a map, such as `kubeReserved`. In the flag, `separator` stands between key and value.
    pub fn pairs(&self, flag: &str, key: &str, separator: char) -> Vec<(String, String)> {
        let text = self.text(flag, key).unwrap_or_default();
        let pairs = text.split(',').filter_map(|entry| entry.split_once([separator, '<']));
        pairs.map(|(name, value)| (name.trim().into(), value.trim().into())).collect()
    }

    /// A setting that stands in a table of the config file, as `authorization.mode` does.
    pub fn nested(&self, flag: &str, keys: &[&str]) -> Option<String> {
        let (first, rest) = keys.split_first()?;
        let in_document =
            || rest.iter().try_fold(self.document.get(*first)?, |value, key| value.get(key))?.as_str();
        self.flags.all(flag).last().or_else(in_document).filter(|text| !text.is_empty()).map(String::from)
    }

    pub fn effective(&self) -> KubeletConfig {
        let given = |flag, key| self.text(flag, key).filter(|text| !text.is_empty());
        let port =
            |flag, key, default| given(flag, key).and_then(|port| port.parse().ok()).unwrap_or(default);
        let default = |value: &str| self.is_complete.then(|| value.to_owned());
        let healthz_port = port("healthz-port", "healthzPort", HEALTHZ_PORT);
        let healthz_address =
            match given("healthz-bind-address", "healthzBindAddress").map(|text| text.parse()) {
                Some(Ok(IpAddr::V6(Ipv6Addr::UNSPECIFIED))) => Ipv6Addr::LOCALHOST.into(),
                Some(Ok(address)) if !address.is_unspecified() => address,
                _ => Ipv4Addr::LOCALHOST.into(),
            };
        let eviction_hard = self.text("eviction-hard", "evictionHard");
        let keeps_defaults = self.document.get("mergeDefaultEvictionSettings") == Some(&Value::Bool(true));
        let defaults = if eviction_hard.is_none() || keeps_defaults { EVICTION_HARD } else { "" };
        let driver = given("cgroup-driver", "cgroupDriver").or_else(|| default("cgroupfs"));
        let resolv_conf = self.text("resolv-conf", "resolvConf").or_else(|| default("/etc/resolv.conf"));
        KubeletConfig {
            is_complete: self.is_complete,
            healthz: (healthz_port != 0).then(|| SocketAddr::new(healthz_address, healthz_port)),
            port: port("port", "port", SERVING_PORT),
            cgroup_driver: driver.and_then(|name| CgroupDriver::parse(&name)),
            resolv_conf: resolv_conf.filter(|path| !path.is_empty()).map(|path| absolute(&path)),
            node_ips: addresses(given("node-ip", "")),
            eviction_hard: thresholds(&format!("{defaults},{}", eviction_hard.unwrap_or_default())),
            eviction_soft: thresholds(&given("eviction-soft", "evictionSoft").unwrap_or_default()),
            fail_swap_on: self.switch("fail-swap-on", "failSwapOn").or(self.is_complete.then_some(true)),
            server_tls_bootstrap: self.switch("rotate-server-certificates", "serverTLSBootstrap")
                == Some(true),
            cluster_dns: addresses(given("cluster-dns", "clusterDNS")),
            cluster_domain: given("cluster-domain", "clusterDomain"),
            static_pod_path: given("pod-manifest-path", "staticPodPath")
                .map(|path| self.beside_config(&path)),
        }
    }

    /// The kubelet resolves a relative path against the directory of its config file.
    pub fn beside_config(&self, path: &str) -> PathBuf {
        self.flags
            .path("config")
            .map_or_else(|| absolute(path), |config| config.with_file_name("").join(path))
    }
}

fn addresses(list: Option<String>) -> Vec<IpAddr> {
    let parsed = list.iter().flat_map(|list| list.split(',')).filter_map(|text| text.trim().parse().ok());
    parsed.filter(|address: &IpAddr| !address.is_unspecified()).collect()
}

/// Reads `nodefs.available<10%,memory.available<100Mi`. A later entry replaces an earlier one.
fn thresholds(list: &str) -> BTreeMap<String, Threshold> {
    let last: BTreeMap<_, _> = list.split(',').filter_map(|entry| entry.trim().split_once('<')).collect();
    last.into_iter().filter_map(|(signal, limit)| Some((signal.into(), Threshold::parse(limit)?))).collect()
}
