//! Finds the file system under each of our directories, and measures it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::directories::{self, Directory};
use crate::host::mounts::{self, Mount, MountTable, Usage};
use crate::host::{Root, Snapshot, is_absent};

#[derive(Debug)]
pub enum Reading {
    Measured(Usage),
    /// The pod has no mount of this file system.
    NotMounted,
    Failed(io::Error),
}

#[derive(Debug)]
pub struct Place {
    pub directory: Directory,
    /// The process whose view of the mounts was read.
    pub pid: u32,
    /// The mount as the directory's writer sees it.
    pub mount: Mount,
    pub reading: Reading,
}

/// A new mount that changes nothing that this process can see is noticed after this long.
const TABLES_LIFETIME: Duration = Duration::from_mins(5);

/// The mount tables of the last survey, by the process that sees them.
pub struct Tables {
    by_pid: BTreeMap<u32, MountTable>,
    /// Each directory, and its mount as this process saw it.
    seen: Vec<(PathBuf, Option<(u64, u64)>)>,
    read_whole: Instant,
}

/// Every directory that exists, or that may exist where the pod cannot see.
pub fn survey(node: &Snapshot, kept: &mut Option<Tables>) -> io::Result<Vec<Place>> {
    let (root, directories) = (&node.root, directories::of(&node.layout));
    let paths: Vec<_> = directories.iter().map(|directory| directory.path.as_path()).collect();
    let mut found = Vec::new();
    for (directory, usage) in directories.iter().zip(mounts::measure(root, &paths)) {
        let path = usage.as_ref().map_or(&directory.path, |usage| &usage.path).clone();
        let reading = match usage {
            Err(error) if !is_absent(&error) => Reading::Failed(error),
            _ if !root.is_own() && !root.sees(&path) => Reading::NotMounted,
            Err(_) => continue,
            Ok(usage) => Reading::Measured(usage),
        };
        found.push((directory.clone(), path, reading));
    }

    let mount_of =
        |reading: &Reading| if let Reading::Measured(usage) = reading { Some(usage.mount) } else { None };
    let seen: Vec<_> = found.iter().map(|(_, path, reading)| (path.clone(), mount_of(reading))).collect();
    let known =
        kept.take().filter(|known| known.seen == seen && known.read_whole.elapsed() < TABLES_LIFETIME);
    let is_wanted = |point: &Path| seen.iter().any(|(path, _)| path.starts_with(point));
    let (mut by_pid, mut places) = (BTreeMap::new(), Vec::new());
    for (directory, path, reading) in found {
        let pid = directory.role.writer(&node.layout);
        if let std::collections::btree_map::Entry::Vacant(entry) = by_pid.entry(pid) {
            let again = known
                .as_ref()
                .and_then(|it| it.by_pid.get(&pid)?.read_again(root, &pid.to_string(), is_wanted));
            let table = again.map_or_else(|| MountTable::read(root, &pid.to_string(), is_wanted), Ok);
            // The process may have exited since it was discovered.
            entry.insert(table.or_else(|_| MountTable::read(root, "1", is_wanted))?);
        }
        let mount = by_pid.get(&pid).and_then(|table| table.holding(&path)).cloned();
        places.extend(mount.map(|mount| Place { directory, pid, mount, reading }));
    }
    *kept =
        Some(Tables { by_pid, seen, read_whole: known.map_or_else(Instant::now, |known| known.read_whole) });
    measure_through_other_mounts(root, &mut places);
    Ok(places)
}

/// A pod has few of the node's directories, but any directory of a file system shows how full it is.
fn measure_through_other_mounts(root: &Root, places: &mut [Place]) {
    let mut unseen =
        places.iter_mut().filter(|place| matches!(place.reading, Reading::NotMounted)).peekable();
    if unseen.peek().is_none() {
        return;
    }
    let own =
        MountTable::read(&Root::own(), "self", |point| point.starts_with(root.dir())).unwrap_or_default();
    for place in unseen {
        let same = own.0.iter().find(|mount| mount.device == place.mount.device);
        let Some(dir) = same.and_then(|mount| mount.point.strip_prefix(root.dir()).ok()) else { continue };
        if let Some(Ok(usage)) = mounts::measure(root, &[&PathBuf::from("/").join(dir)]).pop() {
            place.reading = Reading::Measured(Usage { path: place.directory.path.clone(), ..usage });
        }
    }
}
