//! Every configuration key, with its default.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::Fix;
use super::values::{Silence, duration, listen_address};
use crate::model::{Hold, Script};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    pub state_dir: PathBuf,
    #[serde(deserialize_with = "duration")]
    pub look_back: Duration,
    pub silence: Vec<Silence>,
    pub http: Http,
    pub fix: Fix,
    pub history: History,
    pub holds: Holds,
    pub rules: Rules,
    pub journal: Journal,
    pub files: Files,
    pub pods: Pods,
    pub node: Node,
    pub cni: Cni,
    pub network: Network,
    pub kubernetes: Kubernetes,
    pub npd: Npd,
    /// These come from the rule files, and are here because a probe is given only the settings.
    #[serde(skip)]
    pub scripts: Vec<Script>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            state_dir: "/var/lib/nodehound".into(),
            look_back: Duration::from_mins(10),
            silence: Vec::new(),
            http: Http::default(),
            fix: Fix::default(),
            history: History::default(),
            holds: Holds::default(),
            rules: Rules::default(),
            journal: Journal::default(),
            files: Files::default(),
            pods: Pods::default(),
            node: Node::default(),
            cni: Cni::default(),
            network: Network::default(),
            kubernetes: Kubernetes::default(),
            npd: Npd::default(),
            scripts: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    #[serde(deserialize_with = "listen_address")]
    pub listen: Option<SocketAddr>,
}

impl Default for Http {
    fn default() -> Self {
        Self { listen: Some(([127, 0, 0, 1], 20258).into()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct History {
    /// No history is kept if this is zero.
    pub days: u16,
    pub max_bytes: u32,
}

impl Default for History {
    fn default() -> Self {
        Self { days: 30, max_bytes: 2 << 20 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Holds {
    #[serde(deserialize_with = "duration")]
    pub malformed: Duration,
    #[serde(deserialize_with = "duration")]
    pub absent: Duration,
    #[serde(deserialize_with = "duration")]
    pub boot: Duration,
    /// How long the daemon stays quiet on a node that has never joined a cluster.
    #[serde(deserialize_with = "duration")]
    pub join: Duration,
}

impl Default for Holds {
    fn default() -> Self {
        Self {
            malformed: Duration::from_secs(2),
            absent: Duration::from_mins(2),
            boot: Duration::from_mins(5),
            join: Duration::from_mins(30),
        }
    }
}

impl Holds {
    /// The wait for things that are absent during any upgrade.
    pub fn upgrade(&self) -> Hold {
        Hold { span: self.absent, after_boot: self.boot, ..Hold::NONE }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rules {
    /// By default, `rules.d` beside the configuration file.
    pub dir: Option<PathBuf>,
    pub built_in: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self { dir: None, built_in: true }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Journal {
    pub enabled: bool,
    /// Followed as well as the kubelet's and the runtime's.
    pub units: Vec<String>,
}

impl Default for Journal {
    fn default() -> Self {
        Self { enabled: true, units: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Files {
    /// Globs, followed as well as the files that are found automatically.
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pods {
    pub enabled: bool,
    /// A pod is followed if its namespace or its name matches one of these globs.
    pub namespaces: Vec<String>,
    pub names: Vec<String>,
    pub max_open_files: usize,
    /// For each pod.
    pub max_bytes_per_second: u64,
}

impl Default for Pods {
    fn default() -> Self {
        let namespaces = [
            "*-system",
            "openshift-*",
            "open-cluster-management*",
            "cattle-*",
            "kube-flannel",
            "calico-*",
            "tigera-*",
            "cilium*",
            "weave",
            "kube-ovn",
            "ovn-kubernetes",
            "kube-router",
            "antrea*",
            "multus*",
        ];
        Self {
            enabled: true,
            namespaces: namespaces.map(String::from).into(),
            names: vec!["*operator*".into()],
            max_open_files: 256,
            max_bytes_per_second: 1 << 20,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeKind {
    #[default]
    Containerd,
    Crio,
    /// The kubelet's own dockershim, or cri-dockerd.
    Dockershim,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    /// Also any node that is laid out the same way, or not recognised.
    #[default]
    Kubeadm,
    Openshift3,
    Openshift4,
    K3s,
    Rke,
    Rke2,
    Microk8s,
}

/// Overrides for what discovery finds.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Node {
    /// The registered name.
    pub name: Option<String>,
    pub distribution: Option<Distribution>,
    pub runtime: Option<RuntimeKind>,
    pub runtime_version: Option<String>,
    pub runtime_unit: Option<String>,
    pub kubelet_unit: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub hostname_override: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Cni {
    pub conf_dir: Option<PathBuf>,
    pub bin_dirs: Option<Vec<PathBuf>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Network {
    /// Whether the `traffic` probe runs.
    pub send_packets: bool,
}

impl Default for Network {
    fn default() -> Self {
        Self { send_packets: true }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Kubernetes {
    pub enabled: bool,
    /// Used instead of the service account or the kubelet's kubeconfig.
    pub kubeconfig: Option<PathBuf>,
    /// The API server's URL.
    pub server: Option<String>,
    /// Whether `server` is called with no credentials.
    pub anonymous: bool,
    /// Whether the server's certificate goes unchecked.
    pub insecure: bool,
    /// Whether the bulletin on the Node holds the lines and the fields behind each problem.
    pub publish_evidence: bool,
}

impl Default for Kubernetes {
    fn default() -> Self {
        Self {
            enabled: true,
            kubeconfig: None,
            server: None,
            anonymous: false,
            insecure: false,
            publish_evidence: true,
        }
    }
}

/// What node-problem-detector's flags set.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Npd {
    /// Its files, or directories of them, besides those in `rules.d`.
    pub files: Vec<PathBuf>,
    #[serde(deserialize_with = "listen_address")]
    pub listen: Option<SocketAddr>,
    #[serde(deserialize_with = "listen_address")]
    pub metrics_listen: Option<SocketAddr>,
    pub write_events: bool,
    pub write_conditions: bool,
    #[serde(deserialize_with = "duration")]
    pub heartbeat: Duration,
    pub event_namespace: String,
}

impl Default for Npd {
    fn default() -> Self {
        Self {
            files: Vec::new(),
            listen: None,
            metrics_listen: None,
            write_events: true,
            write_conditions: true,
            heartbeat: Duration::from_mins(5),
            event_namespace: String::new(),
        }
    }
}
