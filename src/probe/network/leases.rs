//! Which of host-local's leases belong to no sandbox any more. host-local never collects them itself.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use super::pods::{Census, global_ipv6, local_ipv4, namespace};
use crate::config::RuntimeKind;
use crate::host::netlink::Netlink;
use crate::host::{Layout, Root};

/// containerd has a directory here for each sandbox, ready or not, until the sandbox is removed.
const SANDBOXES: &str = "io.containerd.grpc.v1.cri/sandboxes";
/// containerd records a sandbox only after its network is set up, so every starting pod briefly looks leaked.
const MIN_AGE: Duration = Duration::from_mins(10);
const MAX_LEASES: usize = 5000;
const SANDBOX_ID_BYTES: usize = 64;

/// `dir` holds the leases of the runtime's own network. Gives nothing if any of the proofs cannot be had.
pub fn leaked(root: &Root, layout: &Layout, dir: &Path) -> Option<Vec<IpAddr>> {
    let netlink = Netlink::of(root).filter(|_| layout.runtime.kind == RuntimeKind::Containerd)?;
    let sandboxes = root.list(layout.runtime.root_dir.as_ref()?.join(SANDBOXES)).ok()?;
    let sandboxes: BTreeSet<_> = sandboxes.iter().filter_map(|name| name.to_str()).collect();
    let (mut owned, mut orphans) = (BTreeSet::new(), Vec::new());
    for name in root.list(dir).ok().filter(|names| names.len() <= MAX_LEASES)? {
        let Some(address) = name.to_str().and_then(|name| name.parse::<IpAddr>().ok()) else { continue };
        let path = dir.join(name);
        let Ok(text) = root.read_text(&path) else { continue };
        let id = text.lines().next().unwrap_or_default().trim();
        // A crash between creating the file and writing it leaves an empty one.
        let is_sandboxes =
            id.is_empty() || (id.len() == SANDBOX_ID_BYTES && id.bytes().all(|it| it.is_ascii_hexdigit()));
        let age = root.metadata(&path).ok().and_then(|file| file.modified().ok()?.elapsed().ok());
        if sandboxes.contains(id) {
            owned.insert(address);
        } else if is_sandboxes && age.is_some_and(|age| age >= MIN_AGE) {
            orphans.push(address);
        }
    }
    if orphans.is_empty() {
        return Some(orphans);
    }
    // A live pod without a lease shows that this is the wrong runtime or the wrong directory.
    let pods = Census::default().pods(root).ok()?;
    pods.iter()
        .all(|pod| pod.addresses.is_empty() || pod.addresses.iter().any(|it| owned.contains(it)))
        .then_some(())?;
    let mut held = held_addresses(root)?;
    let routes =
        netlink.routes_where(|route| route.destination.prefix_len() == route.destination.max_prefix_len());
    held.extend(routes.ok()?.iter().map(|route| route.destination.addr()));
    orphans.retain(|address| !held.contains(address));
    orphans.sort_unstable();
    Some(orphans)
}

/// The addresses of every network namespace that has a process.
fn held_addresses(root: &Root) -> Option<BTreeSet<IpAddr>> {
    let (mut seen, mut held) = (BTreeSet::new(), BTreeSet::new());
    for pid in root.list("/proc").ok()?.iter().filter_map(|name| name.to_str()?.parse::<u32>().ok()) {
        if namespace(root, pid).is_some_and(|inode| seen.insert(inode)) {
            let table = |name: &str| root.read_text(format!("/proc/{pid}/net/{name}")).unwrap_or_default();
            held.extend(local_ipv4(&table("fib_trie")).into_iter().map(IpAddr::V4));
            held.extend(global_ipv6(&table("if_inet6")).into_iter().map(|(address, _)| IpAddr::V6(address)));
        }
    }
    Some(held)
}
