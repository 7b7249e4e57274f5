//! Tells which files of a bundle are copies of a node's own, and where the node has them.

use std::path::PathBuf;

/// The probes look under these. One that ends in `_` stands for a command's output, whatever its arguments.
const TREES: [&str; 26] = [
    "etc",
    "lib/systemd",
    "usr/lib/systemd",
    "usr/local/lib/systemd",
    "usr/lib/os-release",
    "usr/lib/sysctl.d",
    "usr/lib/modules-load.d",
    "usr/libexec/cni",
    "opt/cni",
    "proc",
    "run",
    "var/run",
    "var/lib/kubelet",
    "var/lib/cni",
    "var/lib/calico",
    "var/lib/rancher",
    "var/lib/k0s",
    "var/snap",
    "sys/fs/cgroup/cgroup.controllers",
    "sos_commands/firewall_tables",
    "sos_commands/networking/ip_-d_address",
    "sos_commands/networking/ip_route_show_table_all",
    "sos_commands/networking/bridge_-s_-s_-d_-t_fdb_show",
    "sos_commands/networking/iptables_",
    "sos_commands/networking/ip6tables_",
    "sos_commands/networking/nft_",
];

/// These are large or secret, and no probe looks at them.
const LEFT_OUT: [&str; 9] = [
    "etc/ssh",
    "etc/shadow",
    "etc/gshadow",
    "etc/selinux/targeted",
    "etc/alternatives",
    "run/log",
    "run/udev",
    "var/lib/kubelet/pods",
    "proc/irq",
];

/// Splits a path in an archive into the directory that stands for the node's `/`, and the path on the node.
pub fn in_tree(path: &str) -> Option<(&str, PathBuf)> {
    let is_under = |path: &str, tree: &&str| {
        path.strip_prefix(*tree)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || tree.ends_with('_'))
    };
    let mut starts = [0].into_iter().chain(path.match_indices('/').map(|(at, _)| at + 1));
    let (root, rest) =
        path.split_at(starts.find(|at| TREES.iter().any(|tree| is_under(&path[*at..], tree)))?);
    let is_of_process = rest
        .strip_prefix("proc/")
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()) && !rest.starts_with("1/"));
    let is_wanted =
        !is_of_process && !rest.contains(".log") && !LEFT_OUT.iter().any(|tree| is_under(rest, tree));
    (is_wanted && !is_partial(root)).then(|| (root.trim_end_matches('/'), rest.into()))
}

/// Harvester's kit keeps a few files of /etc under `configs`, which are too few to judge a node by.
pub fn is_partial(root: &str) -> bool {
    root.trim_end_matches('/').rsplit('/').next() == Some("configs")
}

/// The same for a CNI config that the EKS collector or Rancher's has copied to a directory of its own.
pub fn relocated(path: &str) -> Option<(&str, PathBuf)> {
    let (above, file) = path.rsplit_once("cni/")?;
    let is_config =
        [".conf", ".conflist"].iter().any(|extension| file.ends_with(extension)) && !file.contains('/');
    let root = above.strip_suffix("networking/").unwrap_or(above);
    let is_place = (root.is_empty() || root.ends_with('/')) && !root.ends_with("etc/");
    (is_config && is_place).then(|| (root.trim_end_matches('/'), PathBuf::from("etc/cni/net.d").join(file)))
}
