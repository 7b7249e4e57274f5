//! Replaces a file without losing the update of a writer that takes no lock.
//!
//! A check before a rename leaves a gap. So the new file is swapped in, the file that came out is
//! checked, and if another writer has touched that one it is swapped back.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;

use super::{Draft, open, recover, sync_parent};
use crate::host::wait_until;

const MAX_FILE_BYTES: u64 = 16 << 20;
/// A writer that had found the old file by its name gets this long to finish opening it.
const GRACE_PERIOD: Duration = Duration::from_millis(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_SWAPS_BACK: usize = 16;

type Swap<'a> = &'a dyn Fn(&Path, &Path) -> io::Result<()>;

pub fn replace(
    path: &Path,
    content: &[u8],
    is_expected: &dyn Fn(&[u8]) -> bool,
    swap: Swap<'_>,
) -> io::Result<()> {
    recover(path);
    let draft = Draft::write(path, Some(&open(path)?), |out| out.write_all(content))?;
    if !is_expected(&read_when_closed(path)?) {
        return Err(changed());
    }
    swap(&draft.0, path).map_err(|error| if is_overtaken(&error) { changed() } else { error })?;
    std::thread::sleep(GRACE_PERIOD);
    let displaced = read_when_closed(&draft.0).ok();
    let outcome = match displaced.as_deref().is_some_and(is_expected) {
        true => Ok(()),
        false => swap_back(&draft.0, path, content, displaced, swap).and(Err(changed())),
    };
    drop(draft);
    outcome.and(sync_parent(path))
}

/// Gives the name back to the other writer's file, which is at `draft` and holds `theirs`. If what
/// comes out in return has been written to as well, that is newer still, and goes back in its turn.
fn swap_back(
    draft: &Path,
    path: &Path,
    ours: &[u8],
    theirs: Option<Vec<u8>>,
    swap: Swap<'_>,
) -> io::Result<()> {
    let (mut placed, mut held) = (Some(ours.to_vec()), theirs);
    for _ in 0..MAX_SWAPS_BACK {
        match swap(draft, path) {
            Err(error) if is_overtaken(&error) => break,
            swapped => swapped?,
        }
        std::thread::sleep(GRACE_PERIOD);
        let displaced = read_when_closed(draft).ok();
        if displaced == placed {
            break;
        }
        (placed, held) = (held, displaced);
    }
    Ok(())
}

fn is_overtaken(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists)
}

fn changed() -> io::Error {
    io::Error::other("it has changed in the meantime")
}

/// A file's content says nothing while someone has it open and may yet write to it.
fn read_when_closed(path: &Path) -> io::Result<Vec<u8>> {
    let file = open(path)?;
    if !wait_until(CLOSE_TIMEOUT, || !is_open_for_writing(&file)) {
        return Err(io::Error::other("another process has it open for writing"));
    }
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The kernel refuses a read lease on a file that is open for writing. Where leases are not to be
/// had, as on NFS or for another user's file, this says no.
#[allow(unsafe_code, reason = "neither nix nor rustix has the lease commands of fcntl")]
fn is_open_for_writing(file: &File) -> bool {
    /// The libc crate lacks this constant, which is the same on every architecture of Kubernetes.
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: The descriptor is open, and these commands take an integer and touch no memory.
    let fcntl =
        |command, value: libc::c_int| Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, value) });
    // A writer that opens the file during the lease raises a signal here. SIGIO would kill; SIGURG is ignored.
    let leased = fcntl(F_SETSIG, libc::SIGURG).and_then(|_| fcntl(libc::F_SETLEASE, libc::F_RDLCK));
    _ = fcntl(libc::F_SETLEASE, libc::F_UNLCK);
    leased == Err(Errno::EAGAIN) && !is_remote(file)
}

/// NFS and SMB give the same refusal whenever the server has not delegated the file.
fn is_remote(file: &File) -> bool {
    const REMOTE: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
    rustix::fs::fstatfs(file).is_ok_and(|found| REMOTE.contains(&(found.f_type as u32)))
}
