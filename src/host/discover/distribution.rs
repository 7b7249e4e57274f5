//! Tells the distributions apart.

use super::unit;
use crate::config::Distribution::{self, K3s, Kubeadm, Microk8s, Openshift3, Openshift4, Rke, Rke2};
use crate::host::Root;
use crate::host::distributions::Profile;
use crate::host::process::Process;

/// Whether the process is a kubelet, or has one built in.
pub fn is_kubelet(process: &Process) -> bool {
    let command = process.args.get(1).map(String::as_str);
    match process.name.as_str() {
        "kubelet" | "kubelite" => true,
        "hyperkube" => command == Some("kubelet"),
        "k3s" | "k3s-server" | "k3s-agent" => {
            matches!(command, Some("server" | "agent"))
                && !process.args.iter().any(|arg| arg == "--disable-agent")
        }
        _ => false,
    }
}

/// A running kubelet outweighs the files, which an earlier installation may have left.
pub fn detect(root: &Root, kubelet: Option<&Process>) -> Distribution {
    // A pod's hostPath volume makes an empty directory on any node.
    let is_mark = |path: &&str| root.exists(path) && !root.list(path).is_ok_and(|names| names.is_empty());
    let has_files = |distribution: &Distribution| Profile::of(*distribution).marks.iter().any(is_mark);
    let Some(kubelet) = kubelet else {
        let has_unit = |distribution: &Distribution| {
            unit::installed(root, Profile::of(*distribution).kubelet_units).is_some()
        };
        let plain = if has_files(&Openshift4) { Openshift4 } else { Kubeadm };
        let by_unit = [Rke2, K3s, Microk8s, Openshift3, plain].into_iter().find(has_unit);
        let by_files = || [Rke2, K3s, Microk8s, Openshift3, Rke].into_iter().find(has_files);
        return by_unit.or_else(by_files).unwrap_or(plain);
    };
    let mentions = |text: &str| kubelet.args.iter().any(|arg| arg.contains(text));
    match kubelet.name.as_str() {
        name if name.starts_with("k3s") => K3s,
        _ if kubelet.name == "kubelite" || mentions("/snap/microk8s/") => Microk8s,
        _ if mentions("/agent/kubelet.kubeconfig") => Rke2,
        _ if mentions("/kubecfg-kube-node.yaml") => Rke,
        _ if mentions("/etc/origin/node") => Openshift3,
        _ if has_files(&Openshift4) => Openshift4,
        _ => Kubeadm,
    }
}
