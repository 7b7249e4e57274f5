//! Processes and threads, against the kernel's limits and those of the cgroups that matter.
//!
//! `RLIMIT_NPROC` is left out because the kernel does not apply it to root. One pod's own limit is
//! left out because reaching it harms no other pod.

use std::path::{Component, Path, PathBuf};

use procfs_core::{FromBufRead, FromRead, LoadAverage, ProcessCGroups};

use super::gauge::{Gauge, Gauges};
use super::{Daemon, number};
use crate::host::Root;

/// A CNI plugin, a shim and runc each start several threads for one pod.
const TASKS_FOR_A_POD: u64 = 20;
/// The kubelet only runs helpers such as `mount`, and starts a thread now and then.
const TASKS_FOR_THE_KUBELET: u64 = 4;
const PODS_CGROUPS: [&str; 2] = ["kubepods.slice", "kubepods"];

pub fn read(root: &Root, daemons: &[Daemon]) -> Gauges {
    let mut gauges = Gauges::default();
    match machine(root) {
        Some(gauge) => gauges.read.push(gauge),
        None => gauges.unread.push("the machine's count or limits cannot be read in /proc".into()),
    }
    let is_v1 = root.exists("/sys/fs/cgroup/pids");
    let hierarchy = Path::new(if is_v1 { "/sys/fs/cgroup/pids" } else { "/sys/fs/cgroup" });
    if !root.exists(hierarchy) {
        let why =
            "the units' and the pods' limits are in /sys/fs/cgroup; add it to the chart's hostPaths.extra";
        gauges.unread.push(why.into());
        return gauges;
    }
    let mut add = |cgroup: &Path, reserve| {
        let gauge = of_cgroup(root, hierarchy, cgroup, reserve);
        let is_new = |gauge: &Gauge| gauges.read.iter().all(|known| known.source != gauge.source);
        gauges.read.extend(gauge.filter(is_new));
    };
    for daemon in daemons {
        let reserve = if daemon.starts_pods { TASKS_FOR_A_POD } else { TASKS_FOR_THE_KUBELET };
        // A limit on a slice binds every unit in it.
        cgroup_of(root, daemon, is_v1)
            .iter()
            .flat_map(|cgroup| cgroup.ancestors())
            .for_each(|cgroup| add(cgroup, reserve));
    }
    PODS_CGROUPS.iter().for_each(|cgroup| add(cgroup.as_ref(), TASKS_FOR_A_POD));
    gauges
}

fn machine(root: &Root) -> Option<Gauge> {
    let used = LoadAverage::from_read(root.open("/proc/loadavg").ok()?).ok()?.max.into();
    let limit = |(setting, file): (_, &str)| Some((number(root, file)?, setting, file.to_owned()));
    let limits = [
        ("kernel.pid_max", "/proc/sys/kernel/pid_max"),
        ("kernel.threads-max", "/proc/sys/kernel/threads-max"),
    ];
    let (limit, setting, source) = limits.into_iter().filter_map(limit).min()?;
    // Once the numbers have wrapped around, the kernel never gives out the first 300 again.
    let reserve = TASKS_FOR_A_POD + 300;
    Some(Gauge { holder: "the machine".into(), setting, source, used, limit, reserve, fields: Vec::new() })
}

/// The path below the hierarchy's root.
fn cgroup_of(root: &Root, daemon: &Daemon, is_v1: bool) -> Option<PathBuf> {
    let of_process = || {
        let text = root.read_text(format!("/proc/{}/cgroup", daemon.pid?)).ok()?;
        let groups = ProcessCGroups::from_buf_read(text.as_bytes()).ok()?.0;
        let group = groups.into_iter().find(|group| match is_v1 {
            true => group.controllers.iter().any(|name| name == "pids"),
            false => group.hierarchy == 0,
        })?;
        // From inside a pod's cgroup namespace, the path first climbs to the root.
        Some(
            Path::new(&group.pathname)
                .components()
                .filter(|part| matches!(part, Component::Normal(_)))
                .collect(),
        )
    };
    // The runtime's shims stay in its unit while it cannot start.
    of_process().or_else(|| Some(Path::new("system.slice").join(daemon.unit.as_ref()?)))
}

/// Gives nothing for a cgroup that has no limit.
fn of_cgroup(root: &Root, hierarchy: &Path, cgroup: &Path, reserve: u64) -> Option<Gauge> {
    let dir = hierarchy.join(cgroup);
    let (limit, used) = (number(root, dir.join("pids.max"))?, number(root, dir.join("pids.current"))?);
    let name = cgroup.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let (holder, setting) = match name {
        _ if PODS_CGROUPS.contains(&name) => ("the cgroup of all pods".into(), "pids.max"),
        _ if [".service", ".slice", ".scope"].iter().any(|kind| name.ends_with(kind)) => {
            (name.into(), "TasksMax")
        }
        _ => (format!("the cgroup /{}", cgroup.display()), "pids.max"),
    };
    let fields = vec![("cgroup", dir.display().to_string())];
    Some(Gauge {
        holder,
        setting,
        source: dir.join("pids.max").display().to_string(),
        used,
        limit,
        reserve,
        fields,
    })
}
