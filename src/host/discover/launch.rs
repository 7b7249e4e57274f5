//! The kubelet's flags at its next start, from wherever its distribution keeps them.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::files::Files;
use super::flags::{Flags, words};
use super::unit::{self, Environment, Service};
use super::{docker, supervisor};
use crate::config::Distribution;
use crate::host::distributions::SNAP_DATA;
use crate::host::process::Process;
use crate::host::{Root, Version};

const FLAG_FILES: [&str; 3] =
    ["/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet", "/etc/sysconfig/kubelet"];
const MAX_DOCKER_CONTAINERS: usize = 4096;

#[derive(Default)]
pub struct Launch {
    pub flags: Flags,
    /// Whether `flags` is the whole command line, so that a flag's absence means something.
    pub complete: bool,
    /// The kubelet's version, where no binary on the node would tell it.
    pub version: Option<Version>,
    /// The data directory of k3s or RKE2.
    pub data_dir: Option<PathBuf>,
    /// What k3s or RKE2 chooses for the settings that neither a flag nor a config file gives.
    pub presets: Flags,
    /// The cloud whose metadata RKE2 takes the node's name from.
    pub naming_cloud: Option<&'static str>,
    /// Whether this is a k3s server that runs no kubelet.
    pub is_agentless: bool,
}

pub fn read(
    files: &mut Files,
    distribution: Distribution,
    unit: Option<&str>,
    running: Option<&Process>,
    processes: &[Process],
) -> Launch {
    match distribution {
        Distribution::Kubeadm | Distribution::Openshift4 => from_unit(files, unit),
        Distribution::Openshift3 => openshift3(files),
        Distribution::K3s | Distribution::Rke2 => supervisor::read(files, distribution, unit, running),
        Distribution::Rke => rke(files.root, running, processes).unwrap_or_default(),
        Distribution::Microk8s => Launch { flags: snap_arguments(files, "kubelet"), ..Launch::default() },
    }
}

/// MicroK8s keeps each daemon's flags in a file of its name.
pub fn snap_arguments(files: &mut Files, daemon: &str) -> Flags {
    let environment = Environment::from([("SNAP_COMMON".into(), "/var/snap/microk8s/common".into())]);
    let text = files.text(format!("{SNAP_DATA}/args/{daemon}")).unwrap_or_default();
    unit::expand(&in_snap(&text), &environment)
}

pub fn in_snap(text: &str) -> String {
    text.replace("${SNAP_DATA}", SNAP_DATA).replace("$SNAP_DATA", SNAP_DATA)
}

fn from_unit(files: &mut Files, unit: Option<&str>) -> Launch {
    let Service { command: mut flags, is_partial, .. } = unit::read(files, unit.unwrap_or("kubelet.service"));
    let complete = !is_partial && flags.0.iter().any(|word| Path::new(word).ends_with("kubelet"));
    if flags.0.is_empty() {
        for path in FLAG_FILES {
            flags.0.extend(unit::read_environment(files, path).values().flat_map(|value| words(value)));
        }
    }
    Launch { flags, complete, ..Launch::default() }
}

fn openshift3(files: &mut Files) -> Launch {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct NodeConfig {
        node_name: Option<String>,
        kubelet_arguments: Option<BTreeMap<String, Value>>,
    }
    let config: NodeConfig = files.yaml("/etc/origin/node/node-config.yaml").unwrap_or_default();
    let mut flags = Flags::default();
    flags.push("network-plugin", "cni");
    flags.push("cert-dir", "/etc/origin/node/certificates");
    let name = config.node_name.filter(|name| !name.is_empty());
    let name = name.or_else(|| files.text("/etc/sysconfig/KUBELET_HOSTNAME_OVERRIDE"));
    flags.push("hostname-override", name.unwrap_or_default().trim());
    push_all(&mut flags, config.kubelet_arguments.unwrap_or_default());
    Launch { flags, version: Some(Version(1, 11, 0)), ..Launch::default() }
}

/// Turns YAML keys into flags; a list repeats its flag.
pub fn push_all(flags: &mut Flags, keys: BTreeMap<String, Value>) {
    for (key, value) in keys {
        for value in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
            match value {
                Value::String(text) => flags.push(key.trim_end_matches('+'), text),
                Value::Bool(_) | Value::Number(_) => flags.push(&key, &value.to_string()),
                _ => {}
            }
        }
    }
}

/// RKE's kubelet is a Docker container, and Docker keeps its command and image.
fn rke(root: &Root, running: Option<&Process>, processes: &[Process]) -> Option<Launch> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Container {
        name: String,
        args: Vec<String>,
        config: Config,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Config {
        image: String,
    }
    let dir = docker::Config::read(root, processes).data_root().join("containers");
    let ids = match running.and_then(Process::docker_container) {
        Some(id) => vec![id.into()],
        None => root.list(&dir).ok()?,
    };
    let mut containers = ids.iter().take(MAX_DOCKER_CONTAINERS).filter_map(|id| {
        let file = std::io::Read::take(root.open(dir.join(id).join("config.v2.json")).ok()?, 1 << 20);
        serde_json::from_reader::<_, Container>(BufReader::new(file)).ok()
    });
    let kubelet = containers.find(|container| container.name == "/kubelet")?;
    let version = kubelet.config.image.rsplit(':').next().and_then(Version::find);
    Some(Launch { flags: Flags(kubelet.args), complete: true, version, ..Launch::default() })
}
