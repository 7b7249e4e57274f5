//! OpenShift marks a node Degraded when a file of its MachineConfig changes.

use std::io::{BufReader, Read};

use serde::Deserialize;

use super::{Root, is_absent};

/// The first of these that has content is the node's MachineConfig. On a hosted cluster's worker the first
/// is empty, and until the daemon has run there is only the last, which the node was provisioned with.
const MACHINE_CONFIGS: [&str; 3] = [
    "/etc/machine-config-daemon/currentconfig",
    "/etc/mcd-currentconfig.json",
    "/etc/mcs-machine-config-content.json",
];
const MAX_MACHINE_CONFIG_BYTES: u64 = 16 << 20;

/// Why the file at `path` must not be changed, if a MachineConfig owns it or may.
pub fn refusal(root: &Root, path: &str) -> Option<String> {
    /// Follows `spec.config.storage.files[].path`, and skips the files' large contents.
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Part {
        #[serde(alias = "spec", alias = "config", alias = "storage")]
        inner: Option<Box<Part>>,
        files: Option<Vec<Part>>,
        path: Option<String>,
    }
    let parse = |file: std::fs::File| {
        Ok(serde_json::from_reader(BufReader::new(file.take(MAX_MACHINE_CONFIG_BYTES)))?)
    };
    let has_content =
        |file: &&str| root.metadata(file).map_or_else(|error| !is_absent(&error), |it| it.len() > 0);
    let source = MACHINE_CONFIGS.into_iter().find(has_content)?;
    let config: Part = match root.open(source).and_then(parse) {
        Ok(config) => config,
        Err(error) => {
            return Some(format!("a MachineConfig may own {path}: cannot read {source} ({})", error.kind()));
        }
    };
    let parts = std::iter::successors(Some(&config), |part| part.inner.as_deref());
    let mut files = parts.flat_map(|part| part.files.iter().flatten());
    files
        .any(|file| file.path.as_deref() == Some(path))
        .then(|| format!("a MachineConfig owns {path}, and changing it here would mark the node Degraded"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::scratch::Scratch;

    #[test]
    fn a_hosted_or_new_worker_keeps_its_machine_config_elsewhere() {
        let node = Scratch::stopped("openshift4");
        let owning = |path| serde_json::json!({"spec": {"config": {"storage": {"files": [{"path": path}]}}}});
        let owned = || ["/provisioned", "/updated"].map(|path| refusal(&node.root, path).is_some());
        node.write(MACHINE_CONFIGS[0], "");
        assert_eq!(owned(), [false, false]);
        node.write(MACHINE_CONFIGS[2], &owning("/provisioned").to_string());
        assert_eq!(owned(), [true, false]);
        node.write(MACHINE_CONFIGS[1], &owning("/updated").to_string());
        assert_eq!(owned(), [false, true]);
    }
}
