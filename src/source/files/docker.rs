//! Docker's json-file logs: those of pods, and that of RKE's kubelet, which is a plain container.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::find::{Area, Found, Log};
use super::pods::is_followed;
use crate::config::PodSelector;
use crate::host::Root;
use crate::host::discover::docker::data_root;
use crate::model::{PodRef, Trust};

const MAX_CONFIG_BYTES: usize = 1 << 20;

enum Container {
    Kubelet,
    Pod(PodRef, String),
    Other,
}

/// Remembers what each container is, since that does not change.
#[derive(Default)]
pub struct Docker {
    containers: BTreeMap<OsString, Container>,
    /// Docker's data directory, if discovery has found it.
    pub data_root: Option<PathBuf>,
}

impl Docker {
    pub fn find(&mut self, selector: &PodSelector, found: &mut Found<'_>) {
        let top = self.data_root.clone().unwrap_or_else(|| data_root(found.root)).join("containers");
        let area = Area::new(&top);
        let ids = found.list(&area, &top);
        self.containers.retain(|id, _| ids.binary_search(id).is_ok());
        for id in ids {
            let dir = top.join(&id);
            if !self.containers.contains_key(&id) {
                let config = dir.join("config.v2.json");
                match found.note(&area, &config, identify(found.root, &config)) {
                    Some(container) => _ = self.containers.insert(id.clone(), container),
                    // Docker makes the directory first.
                    None => _ = found.list(&area, &dir),
                }
            }
            let log = match self.containers.get(&id) {
                Some(Container::Kubelet) => {
                    Log::named("container kubelet", Trust::Node, &Area::of_node(&dir))
                }
                Some(Container::Pod(pod, name)) if is_followed(selector, pod, name) => {
                    Log::of_pod(pod.clone(), name, &area)
                }
                _ => continue,
            };
            found.watch(&dir);
            found.add(&dir.join(format!("{}-json.log", id.display())), log);
        }
    }

    /// The pod and the container whose log this is.
    pub fn pod(&self, log: &Path) -> Option<(PodRef, &str)> {
        match self.containers.get(log.parent()?.file_name()?)? {
            Container::Pod(pod, name) => Some((pod.clone(), name)),
            _ => None,
        }
    }
}

fn identify(root: &Root, config: &Path) -> io::Result<Container> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct File {
        name: String,
        config: Config,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Config {
        labels: Option<BTreeMap<String, String>>,
    }
    let bytes = match root.read(config, MAX_CONFIG_BYTES) {
        // Only a pod's annotations and environment grow so large, and its link still leads to its log.
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return Ok(Container::Other),
        bytes => bytes?,
    };
    // Docker itself passes over a container whose file it cannot parse.
    let File { name, config } = serde_json::from_slice(&bytes).map_err(|_| io::ErrorKind::NotFound)?;
    let labels = config.labels.unwrap_or_default();
    let label = |key: &str| labels.get(&format!("io.kubernetes.{key}")).cloned();
    Ok(match (label("pod.namespace"), label("pod.name"), label("pod.uid"), label("container.name")) {
        (Some(namespace), Some(name), Some(uid), Some(container)) if container != "POD" => {
            Container::Pod(PodRef { namespace, name, uid }, container)
        }
        (None, None, None, _) if name == "/kubelet" => Container::Kubelet,
        _ => Container::Other,
    })
}
