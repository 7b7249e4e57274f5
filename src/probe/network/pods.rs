//! The live pods and their addresses, from /proc, which shows them to root without any capability.
//!
//! A pod is live while one of its containers runs. That is after its network has been set up and
//! before it is torn down, under every runtime.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::time::Duration;

use ipnet::Ipv4Net;
use procfs_core::FromBufRead;
use procfs_core::net::RouteEntries;

use crate::host::{Root, process};

/// Every runtime gives this name to the pod's end of the cluster's network.
const INTERFACE: &str = "eth0";
const MAX_PODS: usize = 2000;
const USUAL_FILE_BYTES: usize = 4 << 10;
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub uid: String,
    /// Its oldest process. A younger one may have made a network namespace of its own.
    pub pid: u32,
    /// At most one of each family.
    pub addresses: Vec<IpAddr>,
    pub gateway: Option<IpAddr>,
    /// The prefix length of its IPv4 subnet.
    pub prefix_len: Option<u32>,
    /// Whether its sandbox is left with no link to the cluster's network.
    pub has_lost_interface: bool,
}

impl Pod {
    /// `NAMESPACE/NAME`, which the kubelet has put in the name of the pod's log directory.
    pub fn name(&self, root: &Root) -> Option<String> {
        root.list("/var/log/pods").ok()?.iter().find_map(|dir| {
            let name = dir.to_str()?.strip_suffix(self.uid.as_str())?.strip_suffix('_')?;
            Some(name.replacen('_', "/", 1))
        })
    }
}

struct Member {
    uid: String,
    started: Duration,
    is_pause: bool,
}

/// Remembers which pod each process belongs to, so that a look reads only the new ones.
#[derive(Default)]
pub struct Census {
    /// The key is the PID and the inode of its directory, which tells a reused PID apart.
    /// The flag says that it was read twice: a runtime moves a process to its cgroup after starting it.
    processes: BTreeMap<(u32, u64), (bool, Option<Member>)>,
}

impl Census {
    /// The live pods outside the node's network namespace, oldest first.
    pub fn pods(&mut self, root: &Root) -> io::Result<Vec<Pod>> {
        let mut earlier = std::mem::take(&mut self.processes);
        for entry in fs::read_dir(root.resolve("/proc")?)? {
            let entry = entry?;
            let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            let key = (pid, entry.ino());
            let known = match earlier.remove(&key) {
                Some(settled @ (true, _)) => settled,
                seen => (seen.is_some(), member(root, pid)),
            };
            self.processes.insert(key, known);
        }
        let mut members: Vec<_> = self
            .processes
            .iter()
            .filter_map(|((pid, _), (_, member))| Some((member.as_ref()?, *pid)))
            .collect();
        members.sort_by_key(|(member, pid)| (member.started, *pid));
        let mut unseen: BTreeSet<_> =
            members.iter().filter(|(member, _)| !member.is_pause).map(|(member, _)| &member.uid).collect();
        let nodes = namespace(root, 1);
        let oldest = members.iter().filter(|(member, _)| unseen.remove(&member.uid));
        let apart = oldest.filter(|(_, pid)| namespace(root, *pid).is_some_and(|own| Some(own) != nodes));
        Ok(apart.filter_map(|(member, pid)| read(root, member, *pid)).take(MAX_PODS).collect())
    }
}

/// Each namespace has files of its own under /proc/PID/net.
pub fn namespace(root: &Root, pid: u32) -> Option<u64> {
    fs::metadata(root.join(format!("/proc/{pid}/net/dev"))).ok().map(|file| file.ino())
}

/// The kernel's files need none of [`Root::read`]'s precautions, which would treble the system calls for each pod.
fn proc_text(root: &Root, path: fmt::Arguments<'_>) -> Option<String> {
    let mut bytes = Vec::with_capacity(USUAL_FILE_BYTES);
    File::open(root.join(format!("/proc/{path}"))).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn member(root: &Root, pid: u32) -> Option<Member> {
    let uid = uid_in(&proc_text(root, format_args!("{pid}/cgroup"))?)?;
    let name = proc_text(root, format_args!("{pid}/comm"))?;
    // OpenShift's pause program is called `pod`.
    Some(Member {
        uid,
        started: process::start_time(root, pid)?,
        is_pause: matches!(name.trim(), "pause" | "pod"),
    })
}

/// CRI-O's monitor is in the pod's cgroup, but in the node's namespaces.
pub(super) fn uid_in(cgroups: &str) -> Option<String> {
    let mut parts = cgroups.split(['/', '\n', ':']).filter(|_| !cgroups.contains("conmon"));
    parts.find_map(|part| {
        let uid = part.trim_end_matches(".slice").rsplit_once("pod")?.1.replace('_', "-");
        let is_uid = matches!(uid.len(), 32 | 36) && uid.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
        is_uid.then_some(uid)
    })
}

fn read(root: &Root, member: &Member, pid: u32) -> Option<Pod> {
    let table = |name: &str| proc_text(root, format_args!("{pid}/net/{name}"));
    let routes = RouteEntries::from_buf_read(table("route")?.as_bytes()).ok()?.0;
    let direct = |address: &Ipv4Addr, on_interface: bool| {
        let mut direct = routes.iter().filter(|it| it.gateway.is_unspecified() && !it.mask.is_unspecified());
        direct.any(|route| {
            (route.iface == INTERFACE) == on_interface
                && Ipv4Net::with_netmask(route.destination, route.mask).is_ok_and(|net| net.contains(address))
        })
    };
    // /proc does not say which link has an IPv4 address, so the routes have to tell.
    let mut ipv4 = local_ipv4(&table("fib_trie")?);
    ipv4.retain(|address| !address.is_loopback() && !address.is_link_local() && !direct(address, false));
    if ipv4.len() > 1 {
        ipv4.retain(|address| direct(address, true));
    }
    let ipv6 = global_ipv6(&table("if_inet6").unwrap_or_default());
    let ipv6: Vec<_> = ipv6.into_iter().filter(|(_, link)| link == INTERFACE).collect();
    let only_ipv4 = ipv4.first().filter(|_| ipv4.len() == 1).map(|address| IpAddr::V4(*address));
    let only_ipv6 = ipv6.first().filter(|_| ipv6.len() == 1).map(|(address, _)| IpAddr::V6(*address));
    let has_interface = routes.iter().any(|route| route.iface == INTERFACE)
        || table("dev")?.lines().any(|line| line.trim_start().starts_with(INTERFACE));
    let default = routes.iter().find(|route| route.iface == INTERFACE && route.mask.is_unspecified());
    let subnet = routes.iter().find(|route| route.iface == INTERFACE && route.gateway.is_unspecified());
    Some(Pod {
        uid: member.uid.clone(),
        pid,
        addresses: only_ipv4.into_iter().chain(only_ipv6).filter(|_| has_interface).collect(),
        gateway: default.map(|route| IpAddr::V4(route.gateway)).filter(|gateway| !gateway.is_unspecified()),
        prefix_len: subnet.map(|route| route.mask.to_bits().count_ones()),
        // The helpers of a sandboxed runtime, such as gVisor's, live in empty namespaces.
        has_lost_interface: !has_interface && member.is_pause && routes.is_empty(),
    })
}

/// The namespace's own addresses in /proc/PID/net/fib_trie.
pub fn local_ipv4(trie: &str) -> BTreeSet<Ipv4Addr> {
    let (mut addresses, mut leaf) = (BTreeSet::new(), None::<Ipv4Addr>);
    for line in trie.lines().map(str::trim) {
        match line.strip_prefix("|-- ") {
            Some(address) => leaf = address.parse().ok(),
            None => addresses.extend(leaf.filter(|_| line == "/32 host LOCAL")),
        }
    }
    addresses
}

/// The addresses of global scope in /proc/PID/net/if_inet6, with the names of their links.
pub fn global_ipv6(table: &str) -> Vec<(Ipv6Addr, String)> {
    let row = |line: &str| {
        let [address, _, _, "00", _, link] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some((Ipv6Addr::from(u128::from_str_radix(address, 16).ok()?), link.to_owned()))
    };
    table.lines().filter_map(row).collect()
}
