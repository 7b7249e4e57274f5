//! Tells the network probe which plugins make the pods' network, without running any.

use std::path::{Path, PathBuf};

use super::EXTENSIONS;
use super::chain::is_only_loopback;
use super::config::{Network, Plugin, candidates};
use super::loader::Loader;
use crate::config::RuntimeKind;
use crate::host::{Layout, Root};

const MAX_FILES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PluginInUse {
    pub kind: String,
    pub ipam: String,
    /// The rest is what the bridge plugin is told, directly or through flannel.
    pub delegate: String,
    pub bridge: String,
    pub is_gateway: bool,
    pub has_vlan: bool,
    pub refuses_masquerade: bool,
    pub subnet_file: PathBuf,
}

/// The plugins of the config that the runtime has chosen, or of Multus's default network.
pub fn plugins_in_use(root: &Root, layout: &Layout) -> Option<Vec<PluginInUse>> {
    let (cni, loader) = (&layout.cni, Loader::of(layout));
    let wanted =
        cni.default_network.as_deref().filter(|name| !name.is_empty() && loader.kind == RuntimeKind::Crio);
    let is_installed = |plugin: &Plugin| cni.bin_dirs.iter().any(|dir| root.exists(dir.join(plugin.kind())));
    for path in
        candidates(root, &cni.conf_dir, &EXTENSIONS).ok().filter(|_| cni.in_use)?.iter().take(MAX_FILES)
    {
        let network = match Network::load(root, &loader, path) {
            Ok(network) => network,
            Err(_) if loader.skips_bad_files() => continue,
            Err(_) => return None,
        };
        let is_passed_over = wanted.is_some_and(|name| name != network.name.text())
            || is_only_loopback(&network)
            || (loader.skips_bad_files() && loader.validates() && !network.plugins.iter().all(is_installed));
        if !is_passed_over {
            let network = behind_multus(root, &loader, &network).unwrap_or(network);
            return Some(network.plugins.iter().map(describe).collect());
        }
    }
    None
}

fn behind_multus(root: &Root, loader: &Loader, network: &Network) -> Option<Network> {
    let multus = network.plugins.first().filter(|plugin| plugin.kind().starts_with("multus"))?;
    if let Some(delegate) = multus.conf.get("delegates").items().first() {
        return Network::parse(&multus.file, delegate, delegate.exact("plugins").is_some(), loader).ok();
    }
    let path = multus.conf.get("clusterNetwork").text();
    let path = Path::new(path.strip_prefix("/host").unwrap_or(path));
    Network::load(root, loader, Some(path).filter(|path| path.is_absolute())?).ok()
}

fn describe(plugin: &Plugin) -> PluginInUse {
    let is_flannel = plugin.kind() == "flannel";
    let conf = if is_flannel { plugin.conf.get("delegate") } else { &plugin.conf };
    PluginInUse {
        kind: plugin.kind().into(),
        ipam: plugin.conf.get("ipam").get("type").text().into(),
        delegate: conf.get("type").text_or("bridge").into(),
        bridge: conf.get("bridge").text_or("cni0").into(),
        is_gateway: conf.get("isGateway").is_true()
            || conf.get("isDefaultGateway").is_true()
            || (is_flannel && conf.get("isGateway").is_null()),
        has_vlan: conf.get("vlan").int() != 0,
        refuses_masquerade: !conf.get("ipMasq").is_null() && !conf.get("ipMasq").is_true(),
        subnet_file: plugin.conf.get("subnetFile").text_or("/run/flannel/subnet.env").into(),
    }
}
