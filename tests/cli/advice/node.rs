//! A fixture distribution, and what is wrong with a command when it is typed there.

use std::path::{Path, PathBuf};

use nodehound::config::Settings;
use nodehound::host::discover::discover;
use nodehound::host::{Root, vocabulary};
use nodehound::model::Fields;

use crate::harness::PROJECT;

/// What each distribution has beyond its small fixture tree, from its installer and its manual. A
/// path that ends in a slash stands for all below it.
const BEYOND_THE_FIXTURE: [(&str, &str); 7] = [
    (
        "kubeadm",
        "kubeadm crictl ctr /var/lib/containerd /var/lib/kubelet/ /etc/kubernetes/ /etc/default/kubelet \
         /etc/sysconfig/kubelet /usr/lib/cni",
    ),
    ("k3s", "k3s /var/lib/rancher/k3s/ /etc/rancher/k3s/ /var/lib/kubelet/"),
    ("rke2", "/var/lib/rancher/rke2/ /etc/rancher/rke2/ /var/lib/kubelet/ /run/k3s/ /opt/cni/bin"),
    ("microk8s", "microk8s snap crictl /var/snap/microk8s/ /var/lib/kubelet/"),
    ("rke", "docker rke /var/lib/kubelet/ /etc/docker/daemon.json /opt/cni/bin"),
    (
        "openshift3",
        "docker oc /etc/origin/node/ /var/lib/kubelet/ /var/lib/docker /etc/docker/daemon.json /opt/cni/bin",
    ),
    ("openshift4", "crictl crio oc /var/lib/kubelet/ /var/lib/containers/ /var/lib/cni/"),
];
/// Programs that only some distributions have.
const PROGRAMS: [&str; 10] =
    ["kubeadm", "crictl", "ctr", "crio", "docker", "k3s", "rke", "microk8s", "snap", "oc"];
/// A unit or a path with one of these words belongs to a distribution, and not to Linux.
const MARKS: [&str; 11] = [
    "kubelet",
    "kubernetes",
    "container",
    "crio",
    "docker",
    "rancher",
    "k3s",
    "rke2",
    "microk8s",
    "origin",
    "/cni/",
];
/// Every distribution has these, whatever the files in them are called.
const SHARED: [&str; 3] = ["/var/lib/cni/", "/run/cni/", "/etc/modules-load.d/"];

pub struct Node {
    pub name: &'static str,
    pub tree: PathBuf,
    pub values: Fields,
    beyond: &'static str,
}

pub fn all() -> Vec<Node> {
    let node = |(name, beyond): (&'static str, _)| {
        let tree = Path::new(PROJECT).join("fixtures/nodes").join(name);
        let mut values = vocabulary(&discover(&Root::at(&tree, false).unwrap(), &Settings::default()));
        assert_eq!(values["distribution"], name);
        values.insert("node".into(), "worker128".into());
        Node { name, tree, values, beyond }
    };
    BEYOND_THE_FIXTURE.into_iter().map(node).collect()
}

pub fn commands(advice: &str) -> impl Iterator<Item = &str> {
    advice.lines().filter_map(|line| line.strip_prefix("$ "))
}

impl Node {
    fn has_unit(&self, unit: &str) -> bool {
        let file = format!("{}.service", unit.trim_end_matches(".service"));
        ["etc", "usr/lib", "usr/local/lib"]
            .iter()
            .any(|dir| self.tree.join(dir).join("systemd/system").join(&file).exists())
    }

    fn has_path(&self, path: &str) -> bool {
        // A directory that is moved aside gets a new name beside the old one.
        let path = path.trim_end_matches(".damaged");
        let covers = |known: &str| {
            known.trim_end_matches('/') == path.trim_end_matches('/')
                || (known.ends_with('/') && path.starts_with(known))
        };
        let unit = path.strip_prefix("/etc/systemd/system/").map(|unit| unit.trim_end_matches(".d"));
        let in_cni_dir =
            ["cni_conf_dir", "cni_bin_dir"].iter().any(|dir| path.starts_with(&self.values[*dir]));
        self.tree.join(&path[1..]).exists()
            || in_cni_dir
            || unit.is_some_and(|unit| self.has_unit(unit))
            || self.beyond.split_whitespace().chain(SHARED).any(covers)
    }

    /// The programs, units and paths in `command` that this node lacks. Those in `fields` came from
    /// the evidence, and so were on the node that gave it.
    pub fn lacks(&self, command: &str, fields: &Fields) -> Vec<String> {
        let words = shlex::split(command).unwrap_or_else(|| panic!("a shell cannot split: {command}"));
        let is_lacking = |(at, word): &(usize, &String)| {
            let before = at.checked_sub(1).map_or("|", |at| words[at].as_str());
            let is_marked = MARKS.iter().any(|mark| word.contains(mark));
            let in_systemctl =
                words[..*at].iter().rev().take_while(|word| *word != "|").any(|word| word == "systemctl");
            match word.trim_start_matches("unix://") {
                word if fields.values().any(|value| value.len() > 2 && word.starts_with(value.as_str())) => {
                    false
                }
                path if path.starts_with('/') => is_marked && !self.has_path(path),
                unit if before == "-u" || in_systemctl => is_marked && !self.has_unit(unit),
                program if ["|", "&&", "time"].contains(&before) && PROGRAMS.contains(&program) => {
                    !self.beyond.split_whitespace().any(|known| known == program)
                }
                _ => false,
            }
        };
        words.iter().enumerate().filter(is_lacking).map(|(_, word)| word.clone()).collect()
    }
}
