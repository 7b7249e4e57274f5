//! Works out which node each log of a bundle belongs to, once all of them have been read.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use super::Object;
use crate::model::PodRef;
use crate::source::saved::Summary;

#[derive(Default)]
pub struct Nodes {
    /// The name of each Node object, by its names and addresses in lower case. One that several
    /// Nodes share leads to none.
    names: HashMap<String, Option<String>>,
    /// By namespace and name.
    pods: HashMap<(String, String), String>,
    directories: HashMap<String, DirectoryNode>,
}

struct DirectoryNode {
    name: String,
    /// Whatever host its logs name is this node, under an earlier or another name.
    has_all_hosts: bool,
}

/// What the logs in one directory say of its node.
#[derive(Default)]
struct Clues<'a> {
    /// From a file such as /etc/hostname.
    stated: Option<&'a str>,
    /// From the layout.
    label: Option<&'a str>,
    hosts: BTreeMap<&'a str, Option<jiff::Timestamp>>,
    has_kubelet: bool,
}

impl Nodes {
    pub fn of(logs: &[&Summary]) -> Self {
        let mut nodes = Self::default();
        for (_, object) in logs.iter().flat_map(|log| &log.objects) {
            nodes.learn(object);
        }
        let mut directories = BTreeMap::<&str, Clues<'_>>::new();
        for (log, directory) in logs.iter().filter_map(|log| Some((log, log.directory.as_ref()?))) {
            let clues = directories.entry(&directory.path).or_default();
            clues.stated = log.node_name.as_deref().filter(|name| !is_placeholder(name)).or(clues.stated);
            clues.label = clues.label.or(directory.node.as_deref());
            clues.has_kubelet |= log.pod.is_none() && log.program.as_deref() == Some("kubelet");
            for (host, time) in log.hosts.iter().filter(|(host, _)| !is_placeholder(host)) {
                let last = clues.hosts.entry(host).or_default();
                *last = (*last).max(*time);
            }
        }
        let has_many_kubelets = directories.values().filter(|clues| clues.has_kubelet).count() > 1;
        let mut labels = HashMap::<&str, usize>::new();
        directories.keys().for_each(|path| *labels.entry(last_part(path)).or_default() += 1);
        for (path, mut clues) in directories {
            // Two kubelets in two directories are two nodes, even if nothing names them.
            if clues.has_kubelet && has_many_kubelets && clues.hosts.is_empty() {
                clues.label =
                    clues.label.or(Some(if labels[last_part(path)] > 1 { path } else { last_part(path) }));
            }
            let node = nodes.judge(&clues);
            nodes.directories.extend(node.map(|node| (path.into(), node)));
        }
        nodes
    }

    fn learn(&mut self, object: &Object) {
        match object {
            Object::Node(node) => {
                for alias in node.addresses.iter().map(String::as_str).chain([first_label(&node.name)]) {
                    let known = self
                        .names
                        .entry(alias.to_ascii_lowercase())
                        .or_insert_with(|| Some(node.name.clone()));
                    known.take_if(|known| *known != node.name && !known.eq_ignore_ascii_case(alias));
                }
                self.names.insert(node.name.to_ascii_lowercase(), Some(node.name.clone()));
            }
            Object::Pod(pod) => {
                let key = (pod.pod.namespace.clone(), pod.pod.name.clone());
                self.pods.extend(pod.node.clone().map(|node| (key, node)));
            }
            Object::Event(_) => {}
        }
    }

    fn judge(&self, clues: &Clues<'_>) -> Option<DirectoryNode> {
        let newest = clues.hosts.iter().max_by_key(|(_, time)| **time).map(|(host, _)| *host);
        let is_logged = |name: &&str| {
            clues.hosts.keys().any(|host| first_label(host).eq_ignore_ascii_case(first_label(name)))
        };
        let named = || clues.stated.into_iter().chain(clues.label);
        let name = match clues.hosts.len() {
            0 | 1 => named()
                .chain(newest)
                .find(|name| self.object_name(name).is_some())
                .or(clues.stated)
                .or(newest)
                .or(clues.label),
            // With other hosts in it, it may be the directory of a log server.
            _ => named().find(is_logged),
        }?;
        // Several hosts are one node that was renamed if all but one of them fell silent.
        let latest = clues.hosts.values().max().copied().flatten();
        let is_recent = |time: &&Option<jiff::Timestamp>| {
            latest.zip(**time).is_none_or(|(latest, time)| latest.duration_since(time).as_secs() < 60)
        };
        let is_variant = |host: &&str| first_label(host).eq_ignore_ascii_case(first_label(name));
        let has_all_hosts = clues.hosts.keys().all(is_variant)
            || (clues.hosts.len() <= 3 && clues.hosts.values().filter(is_recent).count() <= 1);
        Some(DirectoryNode { name: name.into(), has_all_hosts })
    }

    fn object_name(&self, name: &str) -> Option<&str> {
        self.names.get(&name.to_ascii_lowercase())?.as_deref()
    }

    /// The node of the lines in `log` that name `host` and are of `pod`.
    pub fn node<'a>(&'a self, log: &Summary, host: Option<&'a str>, pod: Option<&PodRef>) -> Option<&'a str> {
        let directory = log.directory.as_ref().and_then(|directory| self.directories.get(&directory.path));
        let of_pod = || self.pods.get(&pod.map(|pod| (pod.namespace.clone(), pod.name.clone()))?);
        let name = match (directory, host) {
            (Some(directory), Some(host))
                if !directory.has_all_hosts && log.hosts.iter().any(|(known, _)| known == host) =>
            {
                host
            }
            (Some(directory), _) => &directory.name,
            (None, Some(host)) => host,
            (None, None) => of_pod().or_else(|| self.above(&log.name))?,
        };
        Some(self.named(name))
    }

    pub fn of_directory(&self, path: &str) -> Option<&str> {
        Some(self.named(&self.directories.get(path)?.name))
    }

    /// The name of the Node that is known as `name`, or else `name` itself.
    pub fn named<'a>(&'a self, name: &'a str) -> &'a str {
        self.object_name(name).unwrap_or(name)
    }

    /// The node of the nearest directory above `path` that is one node's.
    fn above(&self, path: &str) -> Option<&String> {
        let path = path.replace(':', "/");
        let directory = path.rmatch_indices('/').find_map(|(end, _)| self.directories.get(&path[..end]))?;
        directory.has_all_hosts.then_some(&directory.name)
    }
}

/// A node has this name until DHCP or cloud-init gives it its own.
fn is_placeholder(host: &str) -> bool {
    first_label(host) == "localhost"
}

/// A host's name up to its first dot, or the whole of an address.
pub fn first_label(name: &str) -> &str {
    if name.parse::<IpAddr>().is_ok() { name } else { name.split('.').next().unwrap_or(name) }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
