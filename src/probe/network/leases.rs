//! Which of host-local's leases belong to no sandbox any more. host-local never collects them itself.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::pods::{Census, global_ipv6, local_ipv4, namespace};
use crate::host::cri::Cri;
use crate::host::netlink::Netlink;
use crate::host::{Layout, Root};

/// A runtime lists a sandbox only after its network is set up, so every starting pod briefly looks leaked.
const MIN_AGE: Duration = Duration::from_mins(10);
const CRI_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LEASES: usize = 5000;
const MAX_LEASE_BYTES: usize = 256;
const MAX_RESULT_BYTES: usize = 256 << 10;
const SANDBOX_ID_BYTES: usize = 64;

/// A lease's file as it was judged. The repair log stores this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub address: IpAddr,
    /// The sandbox's ID, and on a second line the name of its interface.
    pub content: String,
    inode: u64,
    modified: (i64, i64),
}

/// For the repair.
#[derive(Clone, Debug, PartialEq)]
pub struct Leaked {
    pub dir: PathBuf,
    pub leases: Vec<Lease>,
}

impl Lease {
    pub fn read(root: &Root, dir: &Path, address: IpAddr) -> Option<Self> {
        let path = dir.join(address.to_string());
        let content = String::from_utf8(root.read(&path, MAX_LEASE_BYTES).ok()?).ok()?;
        let file = root.metadata(&path).ok()?;
        Some(Self { address, content, inode: file.ino(), modified: (file.mtime(), file.mtime_nsec()) })
    }

    fn sandbox(&self) -> &str {
        self.content.lines().next().unwrap_or_default().trim()
    }

    /// A crash between creating the file and writing it leaves an empty one.
    fn is_a_sandboxes(&self) -> bool {
        let id = self.sandbox();
        id.is_empty() || (id.len() == SANDBOX_ID_BYTES && id.bytes().all(|it| it.is_ascii_hexdigit()))
    }

    fn is_old(&self) -> bool {
        let age = jiff::Timestamp::now().as_second().saturating_sub(self.modified.0);
        u64::try_from(age).is_ok_and(|age| age >= MIN_AGE.as_secs())
    }

    /// A sandbox that is still starting has a namespace and no process. It looks old if the clock has just been set.
    fn has_namespace(&self, root: &Root, dir: &Path) -> bool {
        let network = dir.file_name().unwrap_or_default().display();
        let result =
            root.read(format!("/var/lib/cni/results/{network}-{}-eth0", self.sandbox()), MAX_RESULT_BYTES);
        let result: serde_json::Value =
            serde_json::from_slice(&result.unwrap_or_default()).unwrap_or_default();
        let mut interfaces = result["result"]["interfaces"].as_array().into_iter().flatten();
        interfaces.any(|it| it["sandbox"].as_str().is_some_and(|path| !path.is_empty() && root.exists(path)))
    }
}

/// `dir` holds the leases of the runtime's own network. Gives nothing if any of the proofs cannot be had.
pub fn leaked(root: &Root, layout: &Layout, dir: &Path) -> Option<Vec<Lease>> {
    let netlink = Netlink::of(root)?;
    let names = root.list(dir).ok().filter(|names| names.len() <= MAX_LEASES)?;
    let leases = names.iter().filter_map(|name| Lease::read(root, dir, name.to_str()?.parse().ok()?));
    let leases: Vec<_> = leases.collect();
    if !leases.iter().any(Lease::is_old) {
        return Some(Vec::new());
    }
    // A call to the socket of a stopped cri-dockerd would start it.
    let socket = layout.runtime.socket.as_ref().filter(|_| layout.runtime.pid.is_some())?;
    let sandboxes = Cri::at(root, socket, CRI_TIMEOUT)?.sandboxes(None).ok()?;
    let sandboxes: BTreeSet<_> = sandboxes.iter().map(|sandbox| sandbox.id.as_str()).collect();
    let (owned, mut orphans): (Vec<_>, Vec<_>) =
        leases.into_iter().partition(|it| sandboxes.contains(it.sandbox()));
    orphans.retain(|lease| lease.is_a_sandboxes() && lease.is_old() && !lease.has_namespace(root, dir));
    if orphans.is_empty() {
        return Some(orphans);
    }
    // A live pod without a lease shows that this is the wrong runtime or the wrong directory. One that has
    // started since the leases were read has a new one.
    let is_leased = |address: &IpAddr| {
        owned.iter().any(|lease| lease.address == *address)
            || Lease::read(root, dir, *address).is_some_and(|lease| !lease.is_old())
    };
    let pods = Census::default().pods(root).ok()?;
    pods.iter().all(|pod| pod.addresses.is_empty() || pod.addresses.iter().any(is_leased)).then_some(())?;
    let mut held = held_addresses(root)?;
    let routes =
        netlink.routes_where(|route| route.destination.prefix_len() == route.destination.max_prefix_len());
    held.extend(routes.ok()?.iter().map(|route| route.destination.addr()));
    orphans.retain(|lease| !held.contains(&lease.address));
    orphans.sort_unstable_by_key(|lease| lease.address);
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
