//! Runs a kubeconfig's credential plugin. The client library would wait on one for ever.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::config::{Cluster, ExecAuthCluster, ExecConfig};
use serde::Deserialize;
use serde_json::json;

use crate::host::Root;
use crate::host::exec::{self, Limits, Output};

const LIMITS: Limits = Limits::new(Duration::from_secs(20), 256 << 10);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issued {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
}

/// `dir` holds the kubeconfig.
pub fn run(root: &Root, dir: &Path, plugin: &ExecConfig, cluster: &Cluster) -> Result<Issued> {
    #[derive(Deserialize)]
    struct ExecCredential {
        status: Issued,
    }
    let name = plugin.command.as_deref().context("its exec plugin has no command")?;
    let failed = || format!("the exec plugin {name} failed");
    let mut command = command(root, dir, name).with_context(failed)?;
    let mut info =
        json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": false}});
    if plugin.provide_cluster_info {
        info["spec"]["cluster"] = serde_json::to_value(ExecAuthCluster::try_from(cluster)?)?;
    }
    let variables = plugin.env.iter().flatten().filter_map(|pair| pair.get("name").zip(pair.get("value")));
    command.args(plugin.args.iter().flatten()).envs(variables).env("KUBERNETES_EXEC_INFO", info.to_string());

    let output = exec::run(command, LIMITS).and_then(Output::into_success).with_context(failed)?;
    // The parser's error could quote the credential.
    let credential: ExecCredential = serde_json::from_slice(&output)
        .map_err(|_| anyhow!("the exec plugin {name} printed no ExecCredential"))?;
    Ok(credential.status)
}

fn command(root: &Root, dir: &Path, name: &str) -> Result<Command> {
    // The kubelet or the caller's kubectl runs this very plugin, wherever it is installed.
    if root.is_own() || (root.is_live() && !name.contains('/')) {
        return Ok(Command::new(if name.contains('/') { root.join(dir.join(name)) } else { name.into() }));
    }
    let mut command = exec::command(root, &dir.join(name))?;
    // Cloud plugins take their proxy and their region from the environment.
    command.envs(std::env::vars_os());
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plugin_of_a_copied_node_is_not_run() {
        let copy = Root::at(Path::new("/"), false).unwrap();
        for name in ["true", "/bin/true"] {
            let refusal = command(&copy, Path::new("/etc/kubernetes"), name).unwrap_err();
            assert_eq!(refusal.to_string(), "nothing in a copy is run");
        }
    }
}
