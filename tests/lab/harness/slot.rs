//! Limits how many nodes are up at once, across all test processes.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::wait_for;

const SLOTS: usize = 4;
const HOME: &str = "/var/lib/node-lab";

/// The right to run one node, or the one cluster, in `dir`. The kernel frees it however the test ends.
pub struct Slot {
    pub dir: PathBuf,
    _lock: File,
}

impl Slot {
    pub fn for_node() -> Self {
        Self::one_of(&(0..SLOTS).map(|number| format!("node{number}")).collect::<Vec<_>>())
    }

    pub fn for_cluster() -> Self {
        Self::one_of(&["cluster".into()])
    }

    fn one_of(names: &[String]) -> Self {
        assert!(nix::unistd::geteuid().is_root(), "the lab tests need root");
        DirBuilder::new().recursive(true).mode(0o700).create(HOME).unwrap();
        wait_for("another test to free its nodes", Duration::from_mins(30), || {
            names.iter().find_map(|name| Self::try_take(name))
        })
    }

    fn try_take(name: &str) -> Option<Self> {
        let dir = Path::new(HOME).join(name);
        let lock = File::create(dir.with_extension("lock")).unwrap();
        lock.try_lock().ok().map(|()| Self { dir, _lock: lock })
    }
}
