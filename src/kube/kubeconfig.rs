//! Reads a kubeconfig. No error quotes the file, which holds keys and tokens.

use anyhow::{Context, Result};
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use serde_json::Value;

use crate::host::discover::parse_yaml;

/// As Go's client does, this turns the YAML into JSON first, and takes an omitted name for an empty one.
pub fn parse(text: &str) -> Result<Kubeconfig, String> {
    fn default_to_empty(object: Option<&mut Value>, key: &str) {
        if let Some(Value::Object(object)) = object {
            object.entry(key).or_insert_with(|| "".into());
        }
    }
    let mut document: serde_json::Map<String, Value> = parse_yaml(text)?;
    for entry in document.values_mut().filter_map(Value::as_array_mut).flatten() {
        default_to_empty(entry.get_mut("context"), "cluster");
        default_to_empty(Some(entry), "name");
    }
    serde_json::from_value(document.into()).map_err(|_| "it is YAML, but not a kubeconfig".into())
}

fn current_context(kubeconfig: &Kubeconfig) -> Result<&kube::config::Context> {
    let name = kubeconfig.current_context.as_ref().context("it has no current-context")?;
    let context = kubeconfig.contexts.iter().find(|named| named.name == *name);
    context.and_then(|named| named.context.as_ref()).with_context(|| format!("it has no context {name:?}"))
}

/// The user of the current context. If there is no such context, it is the first user.
pub fn user(kubeconfig: &Kubeconfig) -> AuthInfo {
    let context = current_context(kubeconfig).ok();
    let is_wanted = |name: &String| context.is_none_or(|context| context.user.as_ref() == Some(name));
    let user = kubeconfig.auth_infos.iter().find(|named| is_wanted(&named.name));
    user.and_then(|named| named.auth_info.clone()).unwrap_or_default()
}

/// The cluster and the user of the current context.
pub fn current(kubeconfig: &Kubeconfig) -> Result<(Cluster, AuthInfo)> {
    let name = &current_context(kubeconfig)?.cluster;
    let cluster = kubeconfig.clusters.iter().find(|named| named.name == *name);
    let cluster = cluster.and_then(|named| named.cluster.clone());
    Ok((cluster.with_context(|| format!("it has no cluster {name:?}"))?, user(kubeconfig)))
}
