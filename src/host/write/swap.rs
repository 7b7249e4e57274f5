//! Makes two files trade names, so that the one that is replaced can still be examined.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::beside;

/// Fails with `NotFound` if another writer has removed `path`, and with `AlreadyExists` if another
/// writer has made it anew during the swap. In both cases that writer's result stays.
pub fn swap(draft: &Path, path: &Path) -> io::Result<()> {
    match renameat_with(CWD, draft, CWD, path, RenameFlags::EXCHANGE) {
        // Kernels before 3.15, NFS and old XFS lack the call or the flag. Old seccomp profiles say EPERM.
        Err(Errno::NOSYS | Errno::INVAL | Errno::NOTSUP | Errno::PERM) => swap_in_steps(draft, path),
        swapped => Ok(swapped?),
    }
}

/// Leaves the name free between two system calls. That is the price of overwriting nothing: a rename
/// onto the name would destroy whatever another writer had just put there, and a link refuses to.
pub fn swap_in_steps(draft: &Path, path: &Path) -> io::Result<()> {
    let aside = beside(path, "old");
    fs::rename(path, &aside)?;
    if let Err(error) = fs::hard_link(draft, path) {
        recover(path);
        return Err(error);
    }
    fs::rename(&aside, draft)
}

/// Puts back a file that was moved aside, unless its name has been taken since.
pub fn recover(path: &Path) {
    let aside = beside(path, "old");
    match fs::hard_link(&aside, path).map_err(|error| error.kind()) {
        Err(ErrorKind::NotFound) => {}
        Ok(()) | Err(ErrorKind::AlreadyExists) => _ = fs::remove_file(aside),
        // The file system has no hard links, or no room for one.
        Err(_) => _ = fs::rename(aside, path),
    }
}
