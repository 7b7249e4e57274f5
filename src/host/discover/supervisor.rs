//! k3s and RKE2 make the kubelet's flags from their own.

use std::path::{Path, PathBuf};

use super::files::Files;
use super::flags::Flags;
use super::launch::{Launch, push_all};
use super::unit;
use crate::config::Distribution;
use crate::host::distributions::Profile;
use crate::host::process::Process;

/// The flags that an environment variable can also set, as `K3S_NODE_NAME` sets `node-name`.
const FROM_ENVIRONMENT: [&str; 6] = [
    "node-name",
    "data-dir",
    "resolv-conf",
    "disable-agent",
    "cloud-provider-name",
    "node-name-from-cloud-provider-metadata",
];

/// The supervisor's own flags, from its environment, its config files and its command line.
fn own_flags(files: &mut Files, product: &str, unit: Option<&str>, running: Option<&Process>) -> Flags {
    let service = unit.map(|unit| unit::read(files, unit)).unwrap_or_default();
    let variable = |flag: &str| {
        let name = format!("{product}_{flag}").to_uppercase().replace('-', "_");
        service.environment.get(&name).map(String::as_str).filter(|value| !value.is_empty())
    };
    let mut command = service.command.clone();
    if command.0.is_empty() && product == "k3s" {
        command.0.extend(running.iter().flat_map(|process| process.args.clone()));
    }
    let config = command.get("config").or(command.get("c")).or(variable("config-file"));
    let config = config.map_or_else(|| format!("/etc/rancher/{product}/config.yaml"), String::from);

    let mut own = Flags::default();
    for flag in FROM_ENVIRONMENT {
        variable(flag).into_iter().for_each(|value| own.push(flag, value));
    }
    let drop_ins = files.list(format!("{config}.d"), &["yaml", "yml"]);
    for path in [PathBuf::from(config)].into_iter().chain(drop_ins) {
        push_all(&mut own, files.yaml(path).unwrap_or_default());
    }
    own.0.extend(command.0);
    own
}

pub fn read(
    files: &mut Files,
    distribution: Distribution,
    unit: Option<&str>,
    running: Option<&Process>,
) -> Launch {
    let is_k3s = distribution == Distribution::K3s;
    let own = own_flags(files, if is_k3s { "k3s" } else { "rke2" }, unit, running);
    let data_dir = own.path("d").or(own.path("data-dir"));
    let data_dir = data_dir.unwrap_or_else(|| Profile::of(distribution).data_dir.into());
    let mut name = own.get("node-name").unwrap_or("%H").to_owned();
    if own.switch("with-node-id") == Some(true)
        && let Some(id) = files.text("/etc/rancher/node/id")
    {
        name = format!("{name}-{}", id.trim());
    }
    let endpoint = match own.get("container-runtime-endpoint") {
        Some(endpoint) => endpoint,
        None if own.switch("docker") == Some(true) => "/run/k3s/cri-dockerd/cri-dockerd.sock",
        None => "/run/k3s/containerd/containerd.sock",
    };
    let extra =
        Flags(own.all("kubelet-arg").map(|arg| format!("--{}", arg.trim_start_matches('-'))).collect());
    // Either key makes RKE2 replace `node-name` with the name in the instance's metadata.
    let asks_metadata = own.get("cloud-provider-name") == Some("aws")
        || own.switch("node-name-from-cloud-provider-metadata") == Some(true);
    let is_named_by_cloud = !is_k3s && asks_metadata && extra.get("hostname-override").is_none();

    let mut flags = Flags::default();
    flags.push("hostname-override", &name);
    flags.push("kubeconfig", &data_dir.join("agent/kubelet.kubeconfig").to_string_lossy());
    flags.push("container-runtime-endpoint", endpoint);
    flags.0.extend(extra.0);
    Launch {
        flags,
        presets: presets(&own, &data_dir),
        data_dir: Some(data_dir),
        naming_cloud: is_named_by_cloud.then_some("aws"),
        // k3s wipes its arguments as it starts, so only its files show this. An agent ignores the key.
        is_agentless: is_k3s
            && own.switch("disable-agent") == Some(true)
            && !own.0.iter().any(|word| word == "agent"),
        ..Launch::default()
    }
}

fn presets(own: &Flags, data_dir: &Path) -> Flags {
    let mut presets = Flags::default();
    presets.push("config-dir", &data_dir.join("agent/etc/kubelet.conf.d").to_string_lossy());
    presets.push("pod-manifest-path", &data_dir.join("agent/pod-manifests").to_string_lossy());
    presets.push("eviction-hard", "imagefs.available<5%,nodefs.available<5%");
    presets.push("fail-swap-on", "false");
    for flag in ["node-ip", "cluster-dns", "cluster-domain", "resolv-conf"] {
        let values: Vec<_> = own.all(flag).filter(|value| !value.is_empty()).collect();
        match values.last() {
            Some(_) if matches!(flag, "node-ip" | "cluster-dns") => presets.push(flag, &values.join(",")),
            Some(last) => presets.push(flag, last),
            None => {}
        }
    }
    presets
}
