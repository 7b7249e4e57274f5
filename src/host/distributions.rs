//! What each Kubernetes distribution calls its daemons, and where it keeps their files.

use std::path::{Path, PathBuf};

use crate::config::Distribution;

pub const SNAP_DATA: &str = "/var/snap/microk8s/current";

pub struct Profile {
    /// A profile without one is discovered as kubeadm is, and only its logs and plugins are looked for.
    pub distribution: Option<Distribution>,
    pub name: &'static str,
    /// The units that may hold the kubelet.
    pub kubelet_units: &'static [&'static str],
    /// The other units whose lines are the node's own, such as the runtime's.
    other_units: &'static [&'static str],
    /// Installers add a role or a chosen name to these, as in `k3s-edge.service`.
    unit_prefixes: &'static [&'static str],
    /// The daemons' names in /proc.
    processes: &'static [&'static str],
    /// The daemons' names in syslog.
    syslog_tags: &'static [&'static str],
    /// Paths that only this distribution has.
    pub marks: &'static [&'static str],
    /// The default data directory. The relative paths below are inside it.
    pub data_dir: &'static str,
    kubeconfig: &'static str,
    /// Where the kubelet and the runtime write instead of to the journal.
    logs: &'static [&'static str],
    /// These repeat the journal where there is one, so they are read only where there is none.
    logs_without_journal: &'static [&'static str],
    cni_bin_dirs: &'static [&'static str],
}

const BLANK: Profile = Profile {
    distribution: None,
    name: "",
    kubelet_units: &[],
    other_units: &[],
    unit_prefixes: &[],
    processes: &[],
    syslog_tags: &[],
    marks: &[],
    data_dir: "/",
    kubeconfig: "",
    logs: &[],
    logs_without_journal: &[],
    cni_bin_dirs: &[],
};

/// The first row also holds the runtimes and the plugin packages that any distribution may use.
static PROFILES: [Profile; 13] = [
    Profile {
        distribution: Some(Distribution::Kubeadm),
        name: "kubeadm",
        kubelet_units: &["kubelet.service"],
        other_units: &[
            "containerd.service",
            "crio.service",
            "cri-o.service",
            "docker.service",
            "snap.docker.dockerd.service",
            "cri-docker.service",
            "cri-dockerd.service",
        ],
        processes: &["kubelet", "containerd", "crio", "dockerd", "cri-dockerd"],
        syslog_tags: &["kubelet", "containerd", "crio", "dockerd", "cri-dockerd"],
        kubeconfig: "/etc/kubernetes/kubelet.conf",
        cni_bin_dirs: &[
            "/opt/cni/bin",
            "/usr/lib/cni",
            "/usr/libexec/cni",
            "/usr/local/lib/cni",
            "/usr/local/libexec/cni",
        ],
        ..BLANK
    },
    Profile {
        distribution: Some(Distribution::Openshift3),
        name: "OpenShift 3",
        kubelet_units: &["atomic-openshift-node.service", "origin-node.service"],
        processes: &["hyperkube", "dockerd-current"],
        syslog_tags: &["origin-node", "atomic-openshift-node", "dockerd-current"],
        marks: &["/etc/origin/node"],
        kubeconfig: "/etc/origin/node/node.kubeconfig",
        ..BLANK
    },
    Profile {
        distribution: Some(Distribution::Openshift4),
        name: "OpenShift 4",
        kubelet_units: &["kubelet.service"],
        syslog_tags: &["kubenswrapper", "hyperkube"],
        marks: &["/etc/machine-config-daemon", "/etc/kubernetes/cni/net.d", "/etc/kubernetes/kubelet-ca.crt"],
        kubeconfig: "/var/lib/kubelet/kubeconfig",
        cni_bin_dirs: &["/var/lib/cni/bin"],
        ..BLANK
    },
    Profile {
        distribution: Some(Distribution::K3s),
        name: "k3s",
        kubelet_units: &["k3s.service", "k3s-agent.service"],
        unit_prefixes: &["k3s-"],
        processes: &["k3s", "k3s-server", "k3s-agent"],
        syslog_tags: &["k3s", "k3s-agent"],
        marks: &["/var/lib/rancher/k3s/agent"],
        data_dir: "/var/lib/rancher/k3s",
        kubeconfig: "agent/kubelet.kubeconfig",
        logs: &["agent/containerd/containerd.log", "/var/log/k3s.log", "/var/log/k3s-agent.log"],
        cni_bin_dirs: &["data/cni", "data/current/bin"],
        ..BLANK
    },
    Profile {
        distribution: Some(Distribution::Rke),
        name: "RKE",
        marks: &["/etc/kubernetes/ssl/kubecfg-kube-node.yaml"],
        kubeconfig: "/etc/kubernetes/ssl/kubecfg-kube-node.yaml",
        ..BLANK
    },
    Profile {
        distribution: Some(Distribution::Rke2),
        name: "RKE2",
        kubelet_units: &["rke2-server.service", "rke2-agent.service"],
        other_units: &["rke2.service"],
        unit_prefixes: &["rke2-"],
        syslog_tags: &["rke2"],
        marks: &["/var/lib/rancher/rke2/agent"],
        data_dir: "/var/lib/rancher/rke2",
        kubeconfig: "agent/kubelet.kubeconfig",
        logs: &["agent/logs/kubelet.log", "agent/containerd/containerd.log"],
        ..BLANK
    },
    Profile {
        distribution: Some(Distribution::Microk8s),
        name: "MicroK8s",
        kubelet_units: &["snap.microk8s.daemon-kubelite.service", "snap.microk8s.daemon-kubelet.service"],
        other_units: &["snap.microk8s.daemon-containerd.service", "microk8s.service"],
        processes: &["kubelite"],
        syslog_tags: &["microk8s.daemon-kubelet", "microk8s.daemon-kubelite", "microk8s.daemon-containerd"],
        marks: &["/var/snap/microk8s/current/args/kubelet"],
        data_dir: SNAP_DATA,
        kubeconfig: "credentials/kubelet.config",
        cni_bin_dirs: &["opt/cni/bin"],
        ..BLANK
    },
    Profile {
        name: "k0s",
        kubelet_units: &["k0sworker.service", "k0scontroller.service"],
        syslog_tags: &["k0s"],
        ..BLANK
    },
    Profile {
        name: "MicroShift",
        kubelet_units: &["microshift.service"],
        syslog_tags: &["microshift"],
        ..BLANK
    },
    Profile {
        name: "Canonical Kubernetes",
        kubelet_units: &["snap.k8s.kubelet.service"],
        other_units: &["snap.k8s.containerd.service"],
        syslog_tags: &["k8s.kubelet", "k8s.containerd"],
        ..BLANK
    },
    Profile {
        name: "EKS on Ubuntu",
        kubelet_units: &["kubelet-eks.service"],
        unit_prefixes: &["snap.kubelet"],
        syslog_tags: &["kubelet-eks.daemon"],
        ..BLANK
    },
    Profile { name: "GKE", cni_bin_dirs: &["/home/kubernetes/bin"], ..BLANK },
    Profile { name: "Talos", logs_without_journal: &["/var/log/kubelet.log", "/var/log/cri.log"], ..BLANK },
];

impl Profile {
    pub fn of(distribution: Distribution) -> &'static Self {
        PROFILES.iter().find(|profile| profile.distribution == Some(distribution)).unwrap_or(&PROFILES[0])
    }

    pub fn kubeconfig(&self) -> PathBuf {
        Path::new(self.data_dir).join(self.kubeconfig)
    }

    /// The log files of an installation whose data is in `data_dir`.
    pub fn logs_in(&self, data_dir: &Path) -> impl Iterator<Item = PathBuf> {
        self.logs.iter().map(move |log| data_dir.join(log))
    }
}

/// One column of the table, as absolute paths under each distribution's default data directory.
fn paths(column: fn(&Profile) -> &'static [&'static str]) -> impl Iterator<Item = PathBuf> {
    PROFILES.iter().flat_map(move |row| column(row).iter().map(|path| Path::new(row.data_dir).join(path)))
}

pub fn default_logs() -> impl Iterator<Item = PathBuf> {
    paths(|profile| profile.logs)
}

pub fn logs_without_journal() -> impl Iterator<Item = PathBuf> {
    paths(|profile| profile.logs_without_journal)
}

/// Where packages and distributions put CNI plugins.
pub fn cni_bin_dirs() -> impl Iterator<Item = PathBuf> {
    paths(|profile| profile.cni_bin_dirs)
}

pub fn process_names() -> Vec<&'static str> {
    PROFILES.iter().flat_map(|profile| profile.processes).copied().collect()
}

/// Whether `unit`, spelled as in `_SYSTEMD_UNIT`, is some distribution's kubelet or runtime.
pub fn is_node_unit(unit: &str) -> bool {
    let has = |profile: &Profile| {
        profile.kubelet_units.contains(&unit)
            || profile.other_units.contains(&unit)
            || profile.unit_prefixes.iter().any(|prefix| unit.starts_with(prefix))
    };
    unit.ends_with(".service") && PROFILES.iter().any(has)
}

/// Whether some distribution's kubelet or runtime logs under this syslog tag.
pub fn is_daemon_tag(tag: &str) -> bool {
    PROFILES.iter().any(|profile| profile.syslog_tags.contains(&tag))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distribution_whose_units_are_followed_is_also_known_in_syslog() {
        for profile in PROFILES.iter().filter(|profile| !profile.kubelet_units.is_empty()) {
            assert!(!profile.syslog_tags.is_empty(), "{}", profile.name);
        }
        assert!(is_daemon_tag("microshift") && is_node_unit("microshift.service"));
    }

    #[test]
    fn only_the_services_themselves_count() {
        for unit in ["kubelet.service", "rke2-agent.service", "snap.microk8s.daemon-kubelite.service"] {
            assert!(is_node_unit(unit), "{unit}");
        }
        for unit in
            ["kubelet", "crio-conmon-1a2b.scope", "docker-1a2b.scope", "k3s-x.scope", "user@0.service"]
        {
            assert!(!is_node_unit(unit), "{unit}");
        }
    }
}
