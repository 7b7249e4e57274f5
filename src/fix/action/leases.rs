//! Removes host-local's leases, under the lock that host-local itself takes.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Act, check_writable};
use crate::host::{Root, wait_until};
use crate::probe::network::leases::Lease;

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// The leases are their own backup, which must not lie in `dir`: host-local reads whatever is below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoveLeases {
    pub dir: PathBuf,
    pub leases: Vec<Lease>,
}

impl RemoveLeases {
    /// Does `work` with the path of each lease, while no plugin can give out or take back an address.
    fn locked(&self, root: &Root, work: impl Fn(&Lease, PathBuf) -> std::io::Result<()>) -> Result<()> {
        let dir = root.resolve(&self.dir)?;
        let name = self.dir.join("lock");
        let lock = File::options().create(true).append(true).open(dir.join("lock"));
        let lock = lock.with_context(|| format!("cannot open {}", name.display()))?;
        ensure!(
            wait_until(LOCK_TIMEOUT, || lock.try_lock().is_ok()),
            "a plugin keeps holding {}",
            name.display()
        );
        self.leases.iter().try_for_each(|lease| {
            let context = || format!("cannot change the lease of {}", lease.address);
            work(lease, dir.join(lease.address.to_string())).with_context(context)
        })
    }
}

impl Act for RemoveLeases {
    fn check_access(&self, root: &Root) -> Result<()> {
        check_writable(root, &self.dir)
    }

    fn apply(&self, root: &Root, _: &[u8]) -> Result<()> {
        // An address may have been freed and given out again since it was judged.
        self.locked(root, |lease, path| match Lease::read(root, &self.dir, lease.address) {
            Some(present) if present == *lease => fs::remove_file(path),
            _ => Ok(()),
        })
    }

    fn is_in_effect(&self, root: &Root) -> bool {
        let stands = |lease: &Lease| {
            Lease::read(root, &self.dir, lease.address)
                .is_some_and(|present| present.content == lease.content)
        };
        !self.leases.iter().all(stands)
    }

    fn revert(&self, root: &Root, _: &dyn Fn() -> Result<Vec<u8>>) -> Result<()> {
        self.locked(root, |lease, path| match File::create_new(path) {
            // A pod has this address now, and keeps it.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            file => file?.write_all(lease.content.as_bytes()),
        })
    }

    fn object(&self) -> String {
        self.dir.display().to_string()
    }

    fn reverted(&self) -> String {
        format!("{} has the leases again, but for those that pods have taken since", self.object())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::scratch::Scratch;

    #[test]
    fn an_address_that_a_pod_has_taken_meanwhile_is_neither_removed_nor_restored() {
        let (node, dir) = (Scratch::stopped("kubeadm"), PathBuf::from("/var/lib/cni/networks/pods"));
        let path = |host: u8| format!("{}/10.1.0.{host}", dir.display());
        let contents = || [2, 3, 4].map(|host| node.root.read_text(path(host)).unwrap_or_default());
        [2, 3, 4].into_iter().for_each(|host| node.write(&path(host), "old"));
        let leases = [2, 3, 4].map(|host| Lease::read(&node.root, &dir, [10, 1, 0, host].into()).unwrap());
        let action = RemoveLeases { dir: dir.clone(), leases: leases.into() };

        node.write(&path(2), "before");
        action.apply(&node.root, &[]).unwrap();
        assert_eq!(contents(), ["before", "", ""]);
        node.write(&path(3), "after");
        action.revert(&node.root, &|| Ok(Vec::new())).unwrap();
        assert_eq!(contents(), ["before", "after", "old"]);
    }
}
