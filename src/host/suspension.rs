//! Whether a process is kept from running, by a signal, a debugger, its cgroup or a disk.

use std::path::{Path, PathBuf};

use procfs_core::{FromBufRead, ProcessCGroups};

use super::Root;

const MAX_THREADS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Suspension {
    /// SIGSTOP, which SIGCONT undoes.
    Signal,
    Debugger,
    /// Writing `thawed` to `file` lets it run again.
    Freezer {
        file: PathBuf,
        thawed: &'static str,
    },
}

pub fn suspension(root: &Root, pid: u32) -> Option<Suspension> {
    match state(root, format!("/proc/{pid}/stat"))? {
        'T' => Some(Suspension::Signal),
        't' => Some(Suspension::Debugger),
        _ => frozen_cgroup(root, pid),
    }
}

/// Whether a thread of the process is in uninterruptible sleep, as it is while it waits for a disk.
pub fn waits_for_io(root: &Root, pid: u32) -> bool {
    let dir = PathBuf::from(format!("/proc/{pid}/task"));
    let mut threads = root.list(&dir).unwrap_or_default().into_iter().take(MAX_THREADS);
    threads.any(|thread| state(root, dir.join(thread).join("stat")) == Some('D'))
}

fn state(root: &Root, stat: impl AsRef<Path>) -> Option<char> {
    root.read_text(stat).ok()?.rsplit_once(") ")?.1.chars().next()
}

/// A cgroup is frozen with any of its ancestors, and only the one that was told to freeze can be thawed.
fn frozen_cgroup(root: &Root, pid: u32) -> Option<Suspension> {
    let text = root.read_text(format!("/proc/{pid}/cgroup")).ok()?;
    let groups = ProcessCGroups::from_buf_read(text.as_bytes()).ok()?.0;
    groups.iter().find_map(|group| {
        let (mount, flag, control, thawed) = match group.hierarchy {
            0 if groups.len() == 1 => ("", "cgroup.freeze", "cgroup.freeze", "0"),
            0 => ("unified", "cgroup.freeze", "cgroup.freeze", "0"),
            _ if group.controllers == ["freezer"] => {
                ("freezer", "freezer.self_freezing", "freezer.state", "THAWED")
            }
            _ => return None,
        };
        // Seen from another cgroup namespace, the path leads out of the hierarchy.
        let path = Some(group.pathname.trim_start_matches('/')).filter(|path| !path.starts_with(".."))?;
        let mount = Path::new("/sys/fs/cgroup").join(mount);
        let mut dirs = Path::new(path).ancestors().map(|dir| mount.join(dir));
        let dir = dirs.find(|dir| root.read_text(dir.join(flag)).is_ok_and(|text| text.trim() == "1"))?;
        Some(Suspension::Freezer { file: dir.join(control), thawed })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::scratch::Scratch;

    #[test]
    fn signals_and_both_freezers_are_seen() {
        let node = Scratch::stopped("kubeadm");
        node.start("7 1 kubelet /system.slice/kubelet.service kubelet", 5);
        node.write("/sys/fs/cgroup/system.slice/kubelet.service/cgroup.freeze", "0\n");
        assert_eq!(suspension(&node.root, 7), None);
        let freezer = |file: &str, thawed| Some(Suspension::Freezer { file: file.into(), thawed });

        node.write("/sys/fs/cgroup/system.slice/cgroup.freeze", "1\n");
        assert_eq!(suspension(&node.root, 7), freezer("/sys/fs/cgroup/system.slice/cgroup.freeze", "0"));
        node.write("/proc/7/cgroup", "3:freezer:/held\n0::/other\n");
        node.write("/sys/fs/cgroup/freezer/held/freezer.self_freezing", "1\n");
        assert_eq!(suspension(&node.root, 7), freezer("/sys/fs/cgroup/freezer/held/freezer.state", "THAWED"));
        node.write("/proc/7/stat", "7 (a) S b) T 1 0\n");
        assert_eq!(suspension(&node.root, 7), Some(Suspension::Signal));

        assert!(!waits_for_io(&node.root, 7));
        node.write("/proc/7/task/9/stat", "9 (kubelet) D 1 0\n");
        assert!(waits_for_io(&node.root, 7));
    }
}
