//! What the kubelet's settings take for granted about the machine: its cgroups, its port and its cloud.

use std::path::Path;

use super::Question;
use super::findings::{KUBELET, Verdict, fault};
use crate::host::discover::KubeletSettings;
use crate::host::{CgroupDriver, Version};

const CLOUD_PROVIDERS_REMOVED: Version = Version(1, 31, 0);
/// Each cgroup's flag and key, and the entry of `enforceNodeAllocatable` that makes the kubelet need it.
const CGROUPS: [(&str, &str, &str); 3] = [
    ("cgroup-root", "cgroupRoot", ""),
    ("kube-reserved-cgroup", "kubeReservedCgroup", "kube-reserved"),
    ("system-reserved-cgroup", "systemReservedCgroup", "system-reserved"),
];
const LISTENING: &str = "0A";

pub fn judge(question: &Question<'_>, settings: &KubeletSettings<'_>, release: Option<Version>) -> Verdict {
    let provider = settings.nested("cloud-provider", &[""]).filter(|name| name != "external");
    let removed = provider.zip(release.filter(|release| *release >= CLOUD_PROVIDERS_REMOVED));
    let flaw = removed.map(|(name, release)| {
        format!("--cloud-provider is {name}, and kubelet {release} knows only \"external\"")
    });
    let on_node = || missing_cgroup(question, settings).or_else(|| taken_port(question, settings));
    match flaw.or_else(|| question.root().is_own().then(on_node)?) {
        Some(flaw) => Err(fault(KUBELET, flaw).into()),
        None => Ok("no cgroup, port or cloud provider is known to be in its way".into()),
    }
}

/// The systemd driver spells a cgroup in its own way, so only a plain path is looked for.
fn missing_cgroup(question: &Question<'_>, settings: &KubeletSettings<'_>) -> Option<String> {
    let is_plain = question.next.layout.kubelet.config.cgroup_driver == Some(CgroupDriver::Cgroupfs)
        && settings.switch("cgroups-per-qos", "cgroupsPerQOS") != Some(false);
    let enforced = settings.text("enforce-node-allocatable", "enforceNodeAllocatable").unwrap_or_default();
    CGROUPS.iter().filter(|(.., entry)| is_plain && enforced.contains(entry)).find_map(|(flag, key, _)| {
        let name = settings.nested(flag, &[*key])?;
        let exists = |base: &&str| question.root().exists(Path::new(base).join(name.trim_start_matches('/')));
        let is_there = ["/sys/fs/cgroup", "/sys/fs/cgroup/memory"].iter().any(exists);
        (!is_there).then(|| format!("{key} (--{flag}) is {name}, and there is no such cgroup"))
    })
}

/// Only a kubelet that listens on every address is judged, since any other listener then conflicts with it.
fn taken_port(question: &Question<'_>, settings: &KubeletSettings<'_>) -> Option<String> {
    let (root, port) = (question.root(), question.next.layout.kubelet.config.port);
    let pid = question.present.layout.kubelet.pid.filter(|_| question.is_kubelet_edited())?;
    if settings.nested("address", &["address"]).is_some_and(|address| address != "0.0.0.0") {
        return None;
    }
    let descriptors = root.join(format!("/proc/{pid}/fd"));
    let own: Vec<_> = root
        .list(&descriptors)
        .ok()?
        .iter()
        .filter_map(|name| descriptors.join(name).read_link().ok())
        .collect();
    let is_other = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, _, _, inode, ..] => {
            local.ends_with(&format!(":{port:04X}")) && !own.contains(&format!("socket:[{inode}]").into())
        }
        _ => false,
    };
    let mut tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|table| root.read_text(table).ok());
    (!own.is_empty() && tables.any(|table| table.lines().any(is_other)))
        .then(|| format!("another program listens on its port, {port}"))
}
