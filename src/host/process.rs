//! The node's own daemons, read from its /proc with no privilege.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use nix::sys::statfs::{PROC_SUPER_MAGIC, statfs};
use procfs_core::{FromBufRead, ProcessCGroups};

use super::Root;

/// USER_HZ is 100 on every architecture that Kubernetes runs on.
const MILLIS_PER_TICK: u64 = 10;
const MAX_MATCHES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    pub args: Vec<String>,
    /// On the clock of [`clock`].
    pub started: Duration,
    pub cgroup: String,
}

impl Process {
    /// The service that holds the process.
    pub fn unit(&self) -> Option<String> {
        // Docker's containers can sit below its own service.
        let unit = self.cgroup.rsplit('/').find(|part| part.ends_with(".service"))?;
        (self.docker_container().is_none() && !unit.starts_with("user@")).then(|| unit.into())
    }

    pub fn docker_container(&self) -> Option<&str> {
        let is_id = |word: &&str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_inside = |part: &&str| !part.is_empty() && *part != "..";
        self.cgroup.rsplit('/').find(is_inside)?.split(['-', '.']).find(is_id)
    }
}

/// Whether this is the kernel's own /proc, rather than plain files.
pub fn is_procfs(path: &Path) -> bool {
    statfs(path).is_ok_and(|found| found.filesystem_type() == PROC_SUPER_MAGIC)
}

/// The time since the kernel started, which no change of the date moves.
pub fn clock(root: &Root) -> Option<Duration> {
    if root.is_own() {
        return nix::time::ClockId::CLOCK_BOOTTIME.now().ok().map(Duration::from);
    }
    let seconds = root.read_text("/proc/uptime").ok()?.split(' ').next()?.trim().parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// When the process started, if it still runs.
pub fn start_time(root: &Root, pid: u32) -> Option<Duration> {
    Some(stat(root, pid)?.1)
}

/// The parent and the start time. procfs-core is not used for `stat` and `status`: it panics on a `stat`
/// that is cut short, as in a damaged copy, and it refuses a `status` that lacks any one row.
fn stat(root: &Root, pid: u32) -> Option<(u32, Duration)> {
    let text = root.read_text(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = text.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
    let parent = fields.next()?.parse().ok()?;
    let ticks: u64 = fields.nth(17)?.trim().parse().ok()?;
    Some((parent, Duration::from_millis(ticks.saturating_mul(MILLIS_PER_TICK))))
}

/// The result of the last [`scan`], if all of its processes still run.
pub fn recall(root: &Root) -> Option<Vec<Process>> {
    let processes = root.memory.lock().processes.clone()?;
    let runs = |process: &Process| start_time(root, process.pid) == Some(process.started);
    processes.iter().all(runs).then_some(processes)
}

/// The node's own processes with one of these names, oldest first.
pub fn scan(root: &Root, names: &[&str]) -> io::Result<Vec<Process>> {
    let proc = root.resolve("/proc")?;
    let is_procfs = is_procfs(&proc);
    let init_in_pod = is_in_pod(&cgroup(root, 1));
    let mut processes = Vec::new();
    for entry in fs::read_dir(&proc)? {
        let Some(pid) = entry?.file_name().to_str().and_then(|name| name.parse::<u32>().ok()) else {
            continue;
        };
        // This runs for every process, and the kernel's /proc needs none of the root's precautions.
        let file = if is_procfs {
            fs::File::open(proc.join(format!("{pid}/comm")))
        } else {
            root.open(format!("/proc/{pid}/comm"))
        };
        let mut buffer = [0; 32];
        let Ok(length) = file.and_then(|mut file| file.read(&mut buffer)) else { continue };
        let Some(name) = names.iter().find(|name| name.as_bytes() == buffer[..length].trim_ascii()) else {
            continue;
        };
        processes.extend(read(root, pid, name).filter(|process| init_in_pod || !is_in_pod(&process.cgroup)));
        if processes.len() == MAX_MATCHES {
            break;
        }
    }
    processes.sort_by_key(|process| (process.started, process.pid));
    root.memory.lock().processes = Some(processes.clone());
    Ok(processes)
}

fn read(root: &Root, pid: u32, name: &str) -> Option<Process> {
    let status = root.read_text(format!("/proc/{pid}/status")).unwrap_or_default();
    let row = |key| status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or("").split_whitespace();
    // Any user can give a process any name and flags. A second PID means a container's namespace.
    if row("Uid:").next().is_some_and(|uid| uid != "0") || row("NSpid:").count() > 1 {
        return None;
    }
    let line = root.read_text(format!("/proc/{pid}/cmdline")).ok()?;
    let mut args: Vec<String> = line.split_terminator('\0').map(String::from).collect();
    if args.iter().skip(1).all(String::is_empty) {
        // A process that has rewritten its title, as k3s does, leaves one padded string.
        args = args.first()?.split_whitespace().map(String::from).collect();
    }
    // A program that is only being asked something, as `preflight` asks with the last two, is no daemon.
    if args.iter().any(|arg| matches!(arg.as_str(), "--version" | "--help" | "-h" | "--lock-file=" | "dump"))
    {
        return None;
    }
    let (parent, started) = stat(root, pid)?;
    Some(Process { pid, parent, name: name.into(), args, started, cgroup: cgroup(root, pid) })
}

/// The path in the hierarchy that systemd tracks its units with.
fn cgroup(root: &Root, pid: u32) -> String {
    let text = root.read_text(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let groups = ProcessCGroups::from_buf_read(text.as_bytes()).map_or(Vec::new(), |groups| groups.0);
    let named = groups.iter().find(|group| group.controllers == ["name=systemd"]);
    let unified = || groups.iter().find(|group| group.hierarchy == 0);
    named.or_else(unified).map(|group| group.pathname.clone()).unwrap_or_default()
}

/// Seen from a pod, the path is relative and may have lost its `kubepods`.
fn is_in_pod(cgroup: &str) -> bool {
    let is_pod = |part: &str| part.strip_prefix("pod").is_some_and(|uid| matches!(uid.len(), 32 | 36));
    cgroup.split('/').any(|part| part.starts_with("kubepods") || is_pod(part))
}
