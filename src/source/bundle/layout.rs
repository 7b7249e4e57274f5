//! Tells from a file's path whose log it is, by the layouts that the collectors write.

use crate::model::PodRef;
use crate::source::{paths, programs};

/// Whose log a file or a section is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    /// The directory that it shares with the other files of its node.
    pub directory: Option<Directory>,
    pub program: Option<String>,
    pub pod: Option<PodRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Directory {
    pub path: String,
    /// What the collector calls the node, if the layout has a place for that.
    pub node: Option<String>,
}

impl Owner {
    pub fn of(path: &str) -> Self {
        let parts: Vec<_> = path.split(['/', ':']).collect();
        let pod = paths::pod(path).or_else(|| gathered_pod(&parts));
        // A pod's log that came through the API server may be of any node.
        let directory = node_directory(&parts).map(|(depth, node)| Directory {
            path: parts[..depth].join("/"),
            node: node.filter(|name| !matches!(*name, "" | "." | "..")).map(String::from),
        });
        let directory = directory.or_else(|| pod.is_none().then(|| own_directory(&parts)));
        match pod {
            Some((pod, container)) => {
                Self { directory, program: (!container.is_empty()).then(|| container.into()), pod: Some(pod) }
            }
            None => Self { directory, program: program(&parts).map(String::from), pod: None },
        }
    }

    pub fn node(&self) -> Option<&str> {
        self.directory.as_ref()?.node.as_deref()
    }
}

/// How many parts the innermost directory of one node has, and the node's name.
fn node_directory<'a>(parts: &[&'a str]) -> Option<(usize, Option<&'a str>)> {
    (0..parts.len()).rev().find_map(|depth| {
        let (above, below) = parts.split_at(depth);
        let name = above.last().copied();
        let node = match (above, below) {
            // must-gather, and Harvester with a zip for each node.
            ([.., "nodes", name], _) => Some(name.strip_suffix(".zip").unwrap_or(name)),
            // troubleshoot.sh, from a cluster and on the host itself.
            ([.., "host-collectors", name], ["journald" | "run-host" | "system", _, ..]) => Some(*name),
            ([.., "host-collectors"], ["journald" | "run-host" | "system", _, ..]) => None,
            // A sosreport, or any copy of a node's files.
            (_, ["var", "log" | "lib" | "snap", _, ..] | ["sos_commands", _, ..] | ["run", "log", _, ..]) => {
                name.and_then(host_in)
            }
            ([.., "configs"], _) => return None,
            (_, ["etc", "hostname"] | ["proc", "sys", "kernel", "hostname"]) => name.and_then(host_in),
            // talosctl support.
            (_, ["service-logs" | "kubernetes-logs", _, ..] | ["resources", TALOS_NODE_NAME]) => name,
            // Rancher's collector, for k3s, RKE2, RKE and kubeadm.
            (_, ["journald" | "systemlogs" | "systeminfo", _]) if !above.contains(&"host-collectors") => {
                name.and_then(host_in)
            }
            (_, ["k3s" | "rke2" | "rke" | "kubeadm", rest @ ..]) if is_of_rancher_node(rest) => {
                name.and_then(host_in)
            }
            // The EKS log collector, and microk8s inspect.
            (_, ["var_log", _, ..] | ["kubelet", "kubelet.log"] | ["docker", "docker.log"]) => None,
            (_, ["containerd", "containerd-log.txt"] | ["apparmor", "dmesg"]) => None,
            (_, ["kernel", "dmesg.boot" | "dmesg.current" | "dmesg.human.current"]) => None,
            (_, [unit, "journal.log" | "systemctl.log"]) if unit.starts_with("snap.") => None,
            ([.., name], [file, ..]) if is_kind_node(name) && is_of_kind_node(file) => Some(*name),
            _ => return None,
        };
        Some((depth, node))
    })
}

/// The directory of a file in no known layout. `ash-kubelet.log` counts as `ash/kubelet.log`.
fn own_directory(parts: &[&str]) -> Directory {
    let (file, above) = parts.split_last().unwrap_or((&"", &[]));
    let program = programs::of_file(file).and_then(|program| file.find(program));
    let prefix =
        program.map(|at| file[..at].trim_end_matches(['-', '_', '.'])).filter(|prefix| !prefix.is_empty());
    Directory { path: above.iter().copied().chain(prefix).collect::<Vec<_>>().join("/"), node: None }
}

const TALOS_NODE_NAME: &str = "nodenames.kubernetes.talos.dev.yaml";

fn is_of_rancher_node(path: &[&str]) -> bool {
    matches!(
        path,
        ["containerd.log"] | ["agent-logs" | "server-logs" | "containerlogs", _] | ["podlogs", _, _, _]
    )
}

/// The host in `sosreport-HOST-2024-01-02-abcdefg` or `HOST-2024-01-02_15_04_05`, or else the whole name.
fn host_in(directory: &str) -> Option<&str> {
    let is_date = |text: &str| text.get(1..11).is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok());
    let end = directory.match_indices("-20").map(|(at, _)| at).find(|at| is_date(&directory[*at..]));
    let name = &directory[..end.unwrap_or(directory.len())];
    let is_archive = [".tar", ".tgz", ".zip"].iter().any(|extension| name.contains(extension));
    (!is_archive && name != "-").then(|| name.strip_prefix("sosreport-").unwrap_or(name))
}

/// kind calls its nodes `CLUSTER-control-plane`, `CLUSTER-worker`, `CLUSTER-worker2` and so on.
fn is_kind_node(name: &str) -> bool {
    let role = name.trim_end_matches(|c: char| c.is_ascii_digit());
    role.ends_with("-control-plane") || role.ends_with("-worker")
}

fn is_of_kind_node(name: &str) -> bool {
    matches!(name, "journal.log" | "kubelet.log" | "containerd.log" | "serial.log" | "pods" | "containers")
}

fn program(parts: &[&str]) -> Option<&'static str> {
    match parts {
        [.., unit, "journal.log"] if unit.starts_with("snap.") => programs::known(unit),
        [.., file] => programs::of_file(file),
        [] => None,
    }
}

/// The pod and the container of a log that a collector has saved under a name of its own.
fn gathered_pod<'a>(parts: &[&'a str]) -> Option<(PodRef, &'a str)> {
    let stem = |file: &'a str, endings: &[&str]| {
        endings.iter().fold(file, |name, ending| name.strip_suffix(ending).unwrap_or(name))
    };
    let is_kit =
        || parts.iter().any(|part| part.contains("supportbundle_") || part.contains("support-bundle_"));
    let is_runtimes = |file: &str| {
        ["crictl_logs_", "docker_logs_", "podman_logs_"].iter().any(|command| file.starts_with(command))
    };
    let (namespace, name, container) = match *parts {
        // Talos names the file after the container alone.
        [.., "kubernetes-logs", namespace, file] => {
            let container = stem(file, &[".log", "-exited"]);
            (namespace, container, container)
        }
        // troubleshoot.sh.
        [.., "pods", "logs", namespace, name, file] => (namespace, name, stem(file, &[".log", "-previous"])),
        // Harvester's and Longhorn's kit.
        [.., "logs", namespace, name, file]
            if file.contains(".log") && (namespace.ends_with("-system") || is_kit()) =>
        {
            (namespace, name, stem(file, &[".1", ".log"]))
        }
        // A sosreport, whose files are named after `kubectl logs POD -c CONTAINER`.
        [.., namespace, "podlogs", name, file] if parts.contains(&"sos_commands") => {
            (namespace, name, file.rsplit_once("_-c_").map_or("", |(_, container)| container))
        }
        // Older releases of sos have no directory for the pod.
        [.., "sos_commands", "kubernetes", "pods", file] => {
            let (namespace, name) = file.rsplit_once("--namespace")?.1.get(1..)?.split_once("_logs_")?;
            let (name, container) = name.split_once("_-c_").unwrap_or((name, ""));
            (namespace, name, container)
        }
        // What sos gets from the runtime names only the container's ID.
        [.., file] if is_runtimes(file) => ("", file.rsplit('_').next()?, ""),
        // Rancher's collector joins the namespace and the pod with a hyphen, and all containers in one file.
        [.., "podlogs", file] => {
            let file = stem(file, &["-previous"]);
            let end = file.find("-system-").map(|at| at + "-system".len()).or_else(|| file.find('-'))?;
            (&file[..end], &file[end + 1..], "")
        }
        _ => return None,
    };
    Some((PodRef { namespace: namespace.into(), name: name.into(), uid: String::new() }, container))
}

/// Whether the file holds the name of the node in whose directory it lies.
pub fn holds_node_name(path: &str) -> bool {
    let files = ["proc/sys/kernel/hostname", "etc/hostname", "systeminfo/hostname", TALOS_NODE_NAME];
    files.iter().any(|file| path.ends_with(file))
}

/// Whether a collector keeps Nodes, Pods or Events as YAML in this file.
pub fn holds_yaml_objects(path: &str) -> bool {
    let Some(path) = path.strip_suffix(".yaml") else { return false };
    match path.rsplit(['/', ':']).take(3).collect::<Vec<_>>()[..] {
        ["nodes" | "pods" | "events" | "systemPods", ..] | [_, "nodes", ..] => true,
        [file, pod, "pods"] => file == pod,
        _ => false,
    }
}
