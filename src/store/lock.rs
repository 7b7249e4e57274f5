//! Keeps two daemons off one state directory. The kernel frees the locks however a daemon ends.

use std::fs::{File, Permissions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::StateDir;
use crate::host::wait_until;
use crate::text::clean_line;

/// Held by a daemon that does not stand by, and names it. The directory itself is locked by the
/// one at work, which takes no room on a full disk.
const CLAIM: &str = "daemon.lock";
/// A standby looks at the claim by locking it for an instant.
const CLAIM_TIMEOUT: Duration = Duration::from_millis(200);
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(10);

pub struct DaemonLock {
    _work: File,
    _claim: Option<File>,
}

/// False only if another process holds the lock: a file system without locks must not stop the watch.
fn lock_within(file: &File, timeout: Duration) -> bool {
    wait_until(timeout, || !matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

impl DaemonLock {
    /// Gives `None` if the directory cannot be made because its disk is full or read-only.
    pub fn claim(dir: &StateDir) -> Result<Option<Self>> {
        let shown = dir.path().display();
        let claim = match dir.create().and_then(|()| dir.open(CLAIM)) {
            Ok(claim) => Some(claim),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem
                ) =>
            {
                File::open(dir.file(CLAIM)).ok()
            }
            Err(error) => {
                return Err(error).with_context(|| format!("cannot use the state directory {shown}"));
            }
        };
        if let Some(claim) = &claim {
            if !lock_within(claim, CLAIM_TIMEOUT) {
                let holder = dir.read(CLAIM).map(|pid| clean_line(String::from_utf8_lossy(&pid).trim(), 20));
                bail!("another nodehound, pid {}, already runs on {shown}", holder.unwrap_or_default());
            }
            _ = claim.write_all_at(format!("{:<10}\n", std::process::id()).as_bytes(), 0);
        }
        let Ok(work) = File::open(dir.path()) else { return Ok(None) };
        if !lock_within(&work, HANDOVER_TIMEOUT) {
            bail!("another nodehound runs on {shown} and does not give way");
        }
        Ok(Some(Self { _work: work, _claim: claim }))
    }

    /// Whether a daemon that does not stand by runs on the directory, or is about to.
    pub fn is_claimed(dir: &StateDir) -> bool {
        File::open(dir.file(CLAIM))
            .is_ok_and(|claim| matches!(claim.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Takes the directory if no other daemon has or wants it.
    pub fn take_if_free(dir: &StateDir) -> Result<Option<Self>> {
        let work = dir.create().and_then(|()| File::open(dir.path()));
        // In a pod, the kubelet has made the directory, and for all to read.
        _ = work.as_ref().map(|work| work.set_permissions(Permissions::from_mode(0o700)));
        let work =
            work.with_context(|| format!("cannot use the state directory {}", dir.path().display()))?;
        let free = !Self::is_claimed(dir) && lock_within(&work, Duration::ZERO);
        Ok(free.then_some(Self { _work: work, _claim: None }))
    }
}
