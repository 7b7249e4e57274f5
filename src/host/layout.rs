//! Where things are on this node. Paths are the node's own, not prefixed with a root.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::{CgroupDriver, KubeletConfig};
use crate::config::{Distribution, RuntimeKind};
use crate::model::{Check, Fault};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// The first word of `text` that is a version, such as `v1.7.2-k3s1`, `1.6.20~ds1` or `1.16`.
    pub fn find(text: &str) -> Option<Self> {
        text.split([' ', '\t', '\n', '"', ':']).find_map(|word| {
            let word = word.strip_prefix('v').unwrap_or(word);
            let numbers = word.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
            let mut parts = numbers.split('.').map(|part| part.parse().ok());
            Some(Self(parts.next()??, parts.next()??, parts.next().flatten().unwrap_or(0)))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Runtime {
    pub kind: RuntimeKind,
    /// For the kubelet's own dockershim, the kubelet's version; below 1.0, cri-dockerd's.
    /// If absent, assume a current release, and Kubernetes 1.16 for dockershim.
    pub version: Option<Version>,
    /// The running process, as numbered in the node's /proc.
    pub pid: Option<u32>,
    /// The unit that holds the process; for k3s and RKE2 it is the supervisor's.
    pub unit: Option<String>,
    /// When the process started, on the clock of [`super::process::clock`].
    pub started: Option<Duration>,
    /// The daemon's program, if it can be found.
    pub binary: Option<PathBuf>,
    /// The socket that the kubelet calls. It serves CRI, unless it is also `docker_socket`.
    pub socket: Option<PathBuf>,
    /// The socket of Docker's own API, under dockershim and cri-dockerd.
    pub docker_socket: Option<PathBuf>,
    /// The main config file, which need not exist, and then its imports or drop-ins.
    pub config_files: Vec<PathBuf>,
    /// Those of them that do not parse, each as an unreadable source.
    pub malformed: Vec<Fault>,
    /// Where it keeps images and containers' layers.
    pub root_dir: Option<PathBuf>,
    /// Where it keeps what a reboot discards.
    pub state_dir: Option<PathBuf>,
    /// This and the next two are absent if the config cannot be read or leaves them to the release.
    pub cgroup_driver: Option<CgroupDriver>,
    /// The default handler's program. The daemon looks a bare name, such as `runc`, up on its own PATH.
    pub oci_runtime: Option<PathBuf>,
    pub sandbox_image: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CniLayout {
    /// False for a kubelet with kubenet or no network plugin.
    pub in_use: bool,
    pub conf_dir: PathBuf,
    pub bin_dirs: Vec<PathBuf>,
    /// containerd's `max_conf_num`; 0 is all.
    pub max_conf_num: usize,
    /// containerd's `use_internal_loopback`.
    pub internal_loopback: bool,
    /// CRI-O's `cni_default_network`.
    pub default_network: Option<String>,
}

impl Default for CniLayout {
    fn default() -> Self {
        Self {
            in_use: true,
            conf_dir: "/etc/cni/net.d".into(),
            bin_dirs: vec!["/opt/cni/bin".into()],
            max_conf_num: 1,
            internal_loopback: false,
            default_network: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kubelet {
    /// Whether there is any sign of a kubelet, running or not.
    pub installed: bool,
    pub pid: Option<u32>,
    pub unit: Option<String>,
    /// Where the kubeconfig is, or will be once the node joins.
    pub kubeconfig: Option<PathBuf>,
    /// A name that does not follow the hostname.
    pub fixed_name: Option<String>,
    /// Where the name comes from at the next start, unless it is fixed.
    pub naming: Naming,
    /// The name on the running kubelet's command line.
    pub running_name: Option<String>,
    /// When the process started, on the clock of [`super::process::clock`].
    pub started: Option<Duration>,
    /// The kubelet's own data directory.
    pub root_dir: PathBuf,
    /// Where it keeps the client certificates that it requests itself.
    pub cert_dir: PathBuf,
    pub rotates_certificates: bool,
    /// The kubelet's own program. k3s and MicroK8s have it built in, and RKE's is in a container.
    pub binary: Option<PathBuf>,
    /// The arguments of the running kubelet, or else those of its next start, without the program.
    pub args: Vec<String>,
    /// The file that `--config` names, which need not exist.
    pub config_file: Option<PathBuf>,
    /// That file, and then the drop-ins in `--config-dir`.
    pub config_files: Vec<PathBuf>,
    /// Those of its config files that do not parse, each as an unreadable source.
    pub malformed: Vec<Fault>,
    pub config: KubeletConfig,
    /// The kubeconfig with which it asks for its first certificate.
    pub bootstrap_kubeconfig: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Naming {
    #[default]
    Hostname,
    /// Made from the hostname, for which `%H` stands as in a unit; `%l` is its first label.
    Pattern(String),
    /// This cloud provider chooses it, through the kubelet's in-tree code or through RKE2.
    Cloud(String),
    /// A file that could set it is unreadable, or only a shell and DNS could work it out.
    Unknown,
}

impl Kubelet {
    /// The name that the kubelet would take if it started under this hostname.
    pub fn name_under(&self, hostname: &str) -> Option<String> {
        let hostname = hostname.trim();
        let name = match (&self.fixed_name, &self.naming) {
            (Some(name), _) => name.clone(),
            (None, Naming::Hostname) => hostname.into(),
            (None, Naming::Pattern(pattern)) => {
                pattern.replace("%H", hostname).replace("%l", hostname.split('.').next()?)
            }
            (None, Naming::Cloud(_) | Naming::Unknown) => return None,
        };
        Some(name.to_lowercase())
    }

    /// A hostname under which the kubelet would take `name`.
    pub fn hostname_for<'a>(&self, name: &'a str) -> &'a str {
        let Naming::Pattern(pattern) = &self.naming else { return name };
        let around = pattern.split_once("%H").or_else(|| pattern.split_once("%l"));
        around.and_then(|(before, after)| name.strip_prefix(before)?.strip_suffix(after)).unwrap_or(name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub distribution: Distribution,
    pub runtime: Runtime,
    pub cni: CniLayout,
    pub kubelet: Kubelet,
    /// The data directory of k3s or RKE2.
    pub data_dir: Option<PathBuf>,
    /// The files that the kubelet and the runtime write to instead of the journal. They need not exist.
    pub log_files: Vec<PathBuf>,
    /// The units, environment files and configs of the kubelet and the runtime that discovery read.
    pub files_read: Vec<PathBuf>,
    /// What was found and where, for `check` to show.
    pub found: Vec<Check>,
    /// What discovery needed and could not read.
    pub unreadable: Vec<Fault>,
}
