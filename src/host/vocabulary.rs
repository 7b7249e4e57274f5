//! What this node calls its units, files and tools, so that advice can be typed as it stands.

use std::path::Path;

use super::Layout;
use super::distributions::SNAP_DATA;
use crate::config::{Distribution, RuntimeKind};
use crate::model::Fields;

const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
const KUBEADM_KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";

/// The values that templates may use. One that is not known is left out, so that its fallback shows.
pub fn vocabulary(layout: &Layout) -> Fields {
    let mut words = Words(Fields::new());
    if layout.kubelet.installed {
        words.set("distribution", distribution(layout));
        kubelet(layout, &mut words);
        runtime(layout, &mut words);
    }
    words.set("cni_conf_dir", layout.cni.conf_dir.display());
    layout.cni.bin_dirs.iter().take(1).for_each(|dir| words.set("cni_bin_dir", dir.display()));
    words.0
}

struct Words(Fields);

impl Words {
    fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.into(), value.to_string());
    }
}

fn distribution(layout: &Layout) -> &'static str {
    let kubeconfig = layout.kubelet.kubeconfig.as_deref();
    match layout.distribution {
        // Discovery also says kubeadm for the clouds' images, on which kubeadm's commands do not work.
        Distribution::Kubeadm if kubeconfig.is_some_and(|path| path != Path::new(KUBEADM_KUBECONFIG)) => {
            "other"
        }
        Distribution::Kubeadm => "kubeadm",
        Distribution::Openshift3 => "openshift3",
        Distribution::Openshift4 => "openshift4",
        Distribution::K3s => "k3s",
        Distribution::Rke => "rke",
        Distribution::Rke2 => "rke2",
        Distribution::Microk8s => "microk8s",
    }
}

fn data_dir(layout: &Layout) -> Option<String> {
    layout.data_dir.as_ref().map(|dir| dir.display().to_string())
}

fn kubelet(layout: &Layout, words: &mut Words) {
    let (kubelet, name) = (&layout.kubelet, distribution(layout));
    words.set("kubelet_root", kubelet.root_dir.display());
    if let Some(unit) = &kubelet.unit {
        words.set("kubelet_unit", unit);
        words.set("restart_kubelet", format!("systemctl restart {unit}"));
        words.set("kubelet_log", format!("journalctl -u {unit} -b -n 200"));
    } else if name == "rke" {
        words.set("restart_kubelet", "docker restart kubelet");
        words.set("kubelet_log", "docker logs --tail 200 kubelet");
    }
    let rotated = kubelet.cert_dir.join("kubelet-client-current.pem").display().to_string();
    let (config, certificate) = match (name, data_dir(layout)) {
        (_, Some(dir)) => {
            if name == "rke2" {
                words.set("kubelet_log", format!("tail -n 200 {dir}/agent/logs/kubelet.log"));
            }
            words.set("data_dir", &dir);
            (Some(format!("/etc/rancher/{name}/config.yaml")), format!("{dir}/agent/client-kubelet.crt"))
        }
        ("openshift3", _) => (
            Some("/etc/origin/node/node-config.yaml".into()),
            "/etc/origin/node/certificates/kubelet-client-current.pem".into(),
        ),
        ("microk8s", _) => {
            (Some(format!("{SNAP_DATA}/args/kubelet")), format!("{SNAP_DATA}/certs/kubelet.crt"))
        }
        ("rke", _) => (None, "/etc/kubernetes/ssl/kube-node.pem".into()),
        _ => (kubelet.config_file.as_ref().map(|path| path.display().to_string()), rotated),
    };
    words.set("certificate", certificate);
    kubelet.kubeconfig.iter().for_each(|path| words.set("kubeconfig", path.display()));
    config.iter().for_each(|path| words.set("kubelet_config", path));
    words.set("kubelet_settings", kubelet_settings(layout, config));
}

/// The files and directories in which a flag or a setting of the kubelet may stand. Some may not exist.
fn kubelet_settings(layout: &Layout, config: Option<String>) -> String {
    const PACKAGED: &str = "/etc/default/kubelet /etc/sysconfig/kubelet";
    let own = match distribution(layout) {
        "kubeadm" => format!("/var/lib/kubelet/kubeadm-flags.env {PACKAGED}"),
        "other" => format!("/etc/eks {PACKAGED}"),
        "rke" => "/var/lib/docker/containers --include=config.v2.json".into(),
        name @ ("k3s" | "rke2") => format!("/etc/rancher/{name}/config.yaml.d"),
        _ => String::new(),
    };
    let unit = layout.kubelet.unit.iter();
    let unit = unit.map(|unit| format!("/etc/systemd/system/{unit} /etc/systemd/system/{unit}.d"));
    let all = config.into_iter().chain([own]).chain(unit);
    all.filter(|paths| !paths.is_empty()).collect::<Vec<_>>().join(" ")
}

fn runtime(layout: &Layout, words: &mut Words) {
    let runtime = &layout.runtime;
    if let Some(unit) = &runtime.unit {
        words.set("runtime_unit", unit);
        words.set("runtime_log", format!("journalctl -u {unit} -b -n 200"));
        for verb in ["start", "stop", "restart"] {
            words.set(&format!("{verb}_runtime"), format!("systemctl {verb} {unit}"));
        }
    }
    let (name, config, root) = match runtime.kind {
        RuntimeKind::Containerd => ("containerd", "/etc/containerd/config.toml", "/var/lib/containerd"),
        RuntimeKind::Crio => ("crio", "/etc/crio", "/var/lib/containers/storage"),
        RuntimeKind::Dockershim => ("docker", "/etc/docker/daemon.json", "/var/lib/docker"),
    };
    words.set("runtime", name);
    words.set("runtime_config", config);
    words.set("runtime_root", root);
    words.set("crictl", "crictl");
    // Under Docker the version is that of the shim.
    runtime.version.iter().filter(|_| name != "docker").for_each(|it| words.set("runtime_version", it));
    if runtime.kind == RuntimeKind::Containerd {
        containerd(layout, words);
    }
    runtime.root_dir.iter().for_each(|dir| words.set("runtime_root", dir.display()));
}

/// k3s, RKE2 and MicroK8s bring a containerd of their own, with its own paths and socket.
fn containerd(layout: &Layout, words: &mut Words) {
    let socket = layout.runtime.socket.as_deref().unwrap_or(Path::new(CONTAINERD_SOCKET)).display();
    words.set("ctr", "ctr -n k8s.io");
    layout.runtime.config_files.iter().take(1).for_each(|path| words.set("runtime_config", path.display()));
    if layout.distribution == Distribution::Microk8s {
        // The snap writes containerd.toml afresh from the template at each start.
        words.set("runtime_config", format!("{SNAP_DATA}/args/containerd-template.toml"));
        words.set("crictl", format!("crictl -r unix://{socket}"));
        words.set("ctr", "microk8s ctr");
    } else if let Some(dir) = data_dir(layout).filter(|_| layout.runtime.unit == layout.kubelet.unit) {
        words.set("runtime_log", format!("tail -n 200 {dir}/agent/containerd/containerd.log"));
        if layout.distribution == Distribution::K3s {
            words.set("crictl", "k3s crictl");
            words.set("ctr", "k3s ctr");
        } else {
            words.set("crictl", format!("{dir}/bin/crictl -r unix://{socket}"));
            words.set("ctr", format!("{dir}/bin/ctr -a {socket} -n k8s.io"));
        }
    }
}
