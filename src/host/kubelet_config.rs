//! The kubelet's effective settings: its flags, over its config files, over its defaults.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CgroupDriver {
    Cgroupfs,
    Systemd,
}

impl CgroupDriver {
    pub fn parse(name: &str) -> Option<Self> {
        [Self::Cgroupfs, Self::Systemd].into_iter().find(|driver| driver.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cgroupfs => "cgroupfs",
            Self::Systemd => "systemd",
        }
    }
}

/// How little of a resource may be left before the kubelet evicts pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// From 0 to 100.
    Percent(f64),
    /// Bytes, inodes or PIDs.
    Amount(u64),
}

impl Threshold {
    /// Reads `10%`, or a Kubernetes quantity such as `100Mi`. `0%` and `100%` turn a signal off.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if let Some(percent) = text.strip_suffix('%') {
            return percent.parse().ok().filter(|share| *share > 0.0 && *share < 100.0).map(Self::Percent);
        }
        let scaled = ["k", "M", "G", "T", "P", "E"].iter().zip(1..).find_map(|(unit, power)| {
            let binary = text.strip_suffix(&format!("{}i", unit.to_uppercase()));
            let binary = binary.map(|number| (number, 1024_f64.powi(power)));
            binary.or_else(|| Some((text.strip_suffix(unit)?, 1000_f64.powi(power))))
        });
        let (number, scale) = scaled.unwrap_or((text, 1.0));
        let amount = number.parse::<f64>().ok().filter(|number| number.is_finite() && *number > 0.0)?;
        Some(Self::Amount((amount * scale) as u64))
    }

    /// The threshold as an amount, for a resource of this capacity.
    pub fn of(self, capacity: u64) -> u64 {
        match self {
            Self::Percent(percent) => (capacity as f64 * percent / 100.0) as u64,
            Self::Amount(amount) => amount,
        }
    }
}

/// The files are read as they are on disk, even if the kubelet has not restarted since an edit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KubeletConfig {
    /// Whether the whole command line and every config file were read. If not, a value below may be a
    /// default that something unseen overrides.
    pub is_complete: bool,
    /// The address to call, which is loopback for a wildcard. It is absent if healthz is turned off.
    pub healthz: Option<SocketAddr>,
    /// The HTTPS port.
    pub port: u16,
    /// It is absent if it is not known. From 1.31 a kubelet ignores it if the runtime reports its own,
    /// as containerd 2 and CRI-O 1.28 do.
    pub cgroup_driver: Option<CgroupDriver>,
    /// It is absent if it is not known, or if pods get no resolver file from the node.
    pub resolv_conf: Option<PathBuf>,
    /// The addresses in `--node-ip`, without the unspecified ones that only choose a family.
    pub node_ips: Vec<IpAddr>,
    /// By signal, such as `nodefs.available`. A signal that is not here evicts nothing.
    pub eviction_hard: BTreeMap<String, Threshold>,
    pub eviction_soft: BTreeMap<String, Threshold>,
    /// It is absent if it is not known.
    pub fail_swap_on: Option<bool>,
    pub server_tls_bootstrap: bool,
    pub cluster_dns: Vec<IpAddr>,
    pub cluster_domain: Option<String>,
    pub static_pod_path: Option<PathBuf>,
}
