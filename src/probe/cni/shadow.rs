//! A sample or leftover file that sorts ahead of the cluster's network.

use std::path::PathBuf;

use super::chain::is_only_loopback;
use super::config::Network;
use super::findings::{MISSING, SHADOWED};
use super::node::Node;
use super::plugins::{Role, is_gone, role};
use crate::model::{Fault, Severity, Wait, variant};

const MAX_RIVALS: usize = 16;
/// The networks that come with runtimes and their tools.
const SAMPLES: [&str; 5] = ["containerd-net", "crio", "crio-bridge", "podman", "nerdctl"];
/// The add-ons whose configs name only reference plugins.
const PLAIN_ADD_ONS: [&str; 3] = ["kuberouter", "kindnet", "gke"];

fn is_sample(network: &Network) -> bool {
    let is_nerdctl =
        network.path().file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"nerdctl-"));
    !is_add_on(network) && (is_nerdctl || SAMPLES.contains(&network.name.text()))
}

fn is_add_on(network: &Network) -> bool {
    let file = network.path().file_name().unwrap_or_default().to_string_lossy();
    network.plugins.first().is_some_and(|plugin| role(plugin.kind()) == Role::AddOn)
        || PLAIN_ADD_ONS.iter().any(|name| file.contains(name))
}

/// The usable networks among `later`, the files that sort after the winner.
pub fn rivals<'a>(node: &'a Node<'_>, later: &'a [PathBuf]) -> impl Iterator<Item = Network> + 'a {
    let networks =
        later.iter().take(MAX_RIVALS).filter_map(|path| Network::load(node.root, &node.loader, path).ok());
    networks.filter(|network| !is_only_loopback(network))
}

pub fn judge(node: &Node<'_>, winner: &Network, later: &[PathBuf]) -> Option<Fault> {
    let shadowed = |rival: &Network| {
        Fault::new(SHADOWED)
            .field("path", winner.path().display())
            .field("network", winner.name.text())
            .field("shadowed", rival.path().display())
            .evidence(rival.path().display(), format!("the network {} is not used", rival.name.text()))
            .wait(Wait::Absent)
    };
    if is_only_loopback(winner) {
        return Some(match rivals(node, later).next() {
            Some(rival) => shadowed(&rival)
                .severity(Severity::Critical)
                .variant(variant::cni_config_shadowed::BY_LOOPBACK),
            None => Fault::new(MISSING)
                .variant(variant::cni_config_missing::ONLY_LOOPBACK)
                .field("path", winner.path().display())
                .wait(Wait::Absent),
        });
    }
    if is_add_on(winner) {
        return None;
    }
    let is_meant = |rival: &Network| match is_sample(winner) {
        true => !is_sample(rival),
        false => is_add_on(rival) && !rival.plugins.iter().any(|plugin| is_gone(node, plugin)),
    };
    let fault = shadowed(&rivals(node, later).find(is_meant)?).severity(Severity::Warning);
    Some(fault.variant(variant::cni_config_shadowed::BY_LOCAL_NETWORK))
}
