//! The mounts as one process sees them. Reading them touches no file system, so it cannot hang.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use procfs_core::process::MountInfo;

use crate::host::Root;

/// This holds about 100,000 mounts, which is the kernel's default limit.
const MAX_TABLE_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mount {
    pub point: PathBuf,
    /// The major and minor number, which all mounts of one file system share.
    pub device: String,
    pub source: String,
    pub fs_type: String,
    /// Whether the file system itself refuses writes, as it does after an error.
    pub is_read_only: bool,
    /// Whether this mount of it refuses writes.
    pub is_mounted_read_only: bool,
    id: i32,
    parent: i32,
    /// The number of its line in the table.
    line: usize,
}

#[derive(Debug, Default)]
pub struct MountTable(pub Vec<Mount>);

impl MountTable {
    /// Keeps only the mounts whose points are wanted, since a busy node has thousands.
    /// `process` is a PID or `self`.
    pub fn read(root: &Root, process: &str, is_wanted: impl Fn(&Path) -> bool) -> io::Result<Self> {
        Self::parse(root.open(format!("/proc/{process}/mountinfo"))?, is_wanted)
    }

    /// The same mounts as they are now, if all are still there. It would miss one that has been added, but it
    /// spares the kernel the pods' mounts, which come later in the table.
    pub fn read_again(&self, root: &Root, process: &str, is_wanted: impl Fn(&Path) -> bool) -> Option<Self> {
        let table = root.open(format!("/proc/{process}/mountinfo")).ok()?;
        let anew = Self::parse_lines(table, self.0.last()?.line, is_wanted).ok()?;
        anew.0.iter().map(|mount| mount.id).eq(self.0.iter().map(|mount| mount.id)).then_some(anew)
    }

    pub fn parse(table: impl Read, is_wanted: impl Fn(&Path) -> bool) -> io::Result<Self> {
        Self::parse_lines(table, usize::MAX, is_wanted)
    }

    fn parse_lines(table: impl Read, lines: usize, is_wanted: impl Fn(&Path) -> bool) -> io::Result<Self> {
        let mut mounts = Vec::new();
        for (number, line) in (1..=lines).zip(BufReader::new(table.take(MAX_TABLE_BYTES)).split(b'\n')) {
            let line = line?;
            let line = String::from_utf8_lossy(&line);
            let Some(point) = line.split(' ').nth(4).map(unescape).filter(|point| is_wanted(point)) else {
                continue;
            };
            let Ok(info) = MountInfo::from_line(&line) else { continue };
            mounts.push(Mount {
                point,
                // From Linux 6.15, ext4 stays `rw` after an error and adds the second option.
                is_read_only: ["ro", "emergency_ro"]
                    .iter()
                    .any(|name| info.super_options.contains_key(*name)),
                is_mounted_read_only: info.mount_options.contains_key("ro"),
                source: info.mount_source.unwrap_or_else(|| info.fs_type.clone()),
                device: info.majmin,
                fs_type: info.fs_type,
                id: info.mnt_id,
                parent: info.pid,
                line: number,
            });
        }
        Ok(Self(mounts))
    }

    /// The mount through which `path` is reached. The path must have no symlinks in it.
    pub fn holding(&self, path: &Path) -> Option<&Mount> {
        let on_the_way = || self.0.iter().filter(|mount| path.starts_with(&mount.point));
        let is_child = |child: &Mount, parent: &Mount| child.parent == parent.id && child.id != parent.id;
        let mut holder = on_the_way().find(|mount| !on_the_way().any(|parent| is_child(mount, parent)))?;
        for _ in 0..self.0.len() {
            // A mount hides its siblings that lie below it, even those that were made earlier.
            let children = on_the_way().filter(|child| is_child(child, holder));
            let Some(child) = children.min_by_key(|child| child.point.as_os_str().len()) else { break };
            holder = child;
        }
        Some(holder)
    }
}

/// The kernel escapes these four characters, and procfs-core leaves them so.
fn unescape(field: &str) -> PathBuf {
    if !field.contains('\\') {
        return field.into();
    }
    field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "\
30 20 8:3 / /var/lib/kubelet rw - xfs /dev/hidden rw
20 1 8:1 / / ro shared:1 - ext4 /dev/root rw
31 20 8:2 / /var rw - ext4 /dev/var rw,emergency_ro
32 31 0:40 / /var/lib/cni rw - tmpfs under rw
33 32 0:41 / /var/lib/cni rw - tmpfs over ro
34 20 8:4 / /big\\040disk rw - xfs /dev/big rw
35 20 cut short /var
";

    #[test]
    fn reading_again_sees_a_remount_and_refuses_a_table_that_has_lost_a_mount() {
        let node = crate::host::scratch::Scratch::stopped("kubeadm");
        let is_wanted = |point: &Path| Path::new("/var/log").starts_with(point);
        let table = MountTable::parse(TABLE.as_bytes(), is_wanted).unwrap();
        node.write("/proc/1/mountinfo", &TABLE.replace("/dev/root rw", "/dev/root ro"));
        assert!(table.read_again(&node.root, "1", is_wanted).unwrap().0[0].is_read_only);
        node.write("/proc/1/mountinfo", &TABLE.replace("31 20", "36 20"));
        assert!(table.read_again(&node.root, "1", is_wanted).is_none());
    }

    #[test]
    fn a_path_is_held_by_the_mount_that_is_on_top() {
        let table = MountTable::parse(TABLE.as_bytes(), |_| true).unwrap();
        let holder = |path: &str| {
            let mount = table.holding(path.as_ref()).unwrap();
            (mount.source.as_str(), mount.is_read_only, mount.is_mounted_read_only)
        };
        assert_eq!(holder("/var/lib/kubelet/pods"), ("/dev/var", true, false));
        assert_eq!(holder("/var/lib/cni"), ("over", true, false));
        assert_eq!(holder("/big disk/images"), ("/dev/big", false, false));
        assert_eq!(holder("/variable"), ("/dev/root", false, true));
    }
}
