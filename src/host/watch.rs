//! Waits for changes in directories, through inotify or, failing that, by polling.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_CHANGED_PATHS: usize = 512;
/// This empties a full queue of the default size, so only a storm that goes on meets it.
const MAX_READS: usize = 256;
/// Without `IN_MASK_ADD`, the kernel loses the events that come while it renews a watch.
const EVENTS: AddWatchFlags = AddWatchFlags::from_bits_retain(nix::libc::IN_MASK_ADD)
    .union(AddWatchFlags::IN_ONLYDIR)
    .union(AddWatchFlags::IN_CREATE)
    .union(AddWatchFlags::IN_DELETE)
    .union(AddWatchFlags::IN_MOVE)
    .union(AddWatchFlags::IN_MODIFY)
    .union(AddWatchFlags::IN_ATTRIB)
    .union(AddWatchFlags::IN_DELETE_SELF)
    .union(AddWatchFlags::IN_MOVE_SELF);

/// What happened since the last wait.
#[derive(Debug, Default)]
pub struct Wake {
    /// As this process spells them.
    pub paths: BTreeSet<PathBuf>,
    /// Something was created, removed or renamed, not just written to.
    pub renamed: bool,
    /// Events were lost or cannot be had, so anything may have changed.
    pub everything: bool,
}

impl Wake {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && !self.everything
    }
}

/// Ends a [`Watcher::wait`] from another thread.
#[derive(Clone)]
pub struct Waker(Arc<(AtomicBool, Option<EventFd>)>);

impl Default for Waker {
    fn default() -> Self {
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        Self(Arc::new((AtomicBool::new(false), bell.ok())))
    }
}

impl Waker {
    /// The wait says that anything may have changed.
    pub fn wake(&self) {
        self.0.0.store(true, Ordering::SeqCst);
        self.nudge();
    }

    /// The wait only ends.
    pub fn nudge(&self) {
        self.0.1.iter().for_each(|bell| _ = bell.write(1));
    }
}

pub struct Watcher {
    inotify: nix::Result<Inotify>,
    waker: Waker,
    /// One directory may have several paths.
    watched: BTreeMap<WatchDescriptor, BTreeSet<PathBuf>>,
    polling: bool,
}

impl Watcher {
    pub fn new(waker: Waker) -> Self {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK);
        Self { inotify, waker, watched: BTreeMap::new(), polling: false }
    }

    /// Watches exactly these directories, as this process spells them, and not their children.
    /// An absent one is awaited through its nearest ancestor. Call it again after a wake that is
    /// not a mere write, and before reading, so that a directory made anew is watched anew.
    pub fn watch(&mut self, dirs: impl IntoIterator<Item = PathBuf>) {
        let mut failure = self.inotify.as_ref().err().copied();
        if let Ok(inotify) = &self.inotify {
            let before = std::mem::take(&mut self.watched);
            for dir in dirs {
                let mut tried = dir.ancestors().map(|path| (path, inotify.add_watch(path, EVENTS)));
                match tried.find(|(_, added)| !matches!(added, Err(Errno::ENOENT | Errno::ENOTDIR))) {
                    Some((path, Ok(watch))) => _ = self.watched.entry(watch).or_default().insert(path.into()),
                    // What is forbidden cannot be polled either; its reader reports it.
                    Some((path, Err(error))) if path.read_dir().is_ok() => failure = Some(error),
                    _ => {}
                }
            }
            let unwanted = before.into_keys().filter(|watch| !self.watched.contains_key(watch));
            unwanted.for_each(|watch| _ = inotify.rm_watch(watch));
        }
        static WARNED: AtomicBool = AtomicBool::new(false);
        if let Some(error) = failure.filter(|_| !WARNED.swap(true, Ordering::Relaxed)) {
            let cause = if error == Errno::ENOSPC { "the limit of watches is reached" } else { error.desc() };
            log::warn!("inotify is not available, so files are polled instead: {cause}");
        }
        self.polling = failure.is_some();
    }

    pub fn is_polling(&self) -> bool {
        self.polling
    }

    pub fn wait(&mut self, timeout: Duration) -> Wake {
        self.wait_also_for(None, timeout)
    }

    /// It also ends once `other` can be read.
    pub fn wait_also_for(&mut self, other: Option<BorrowedFd<'_>>, timeout: Duration) -> Wake {
        let (is_woken, bell) = &*self.waker.0;
        let timeout = if self.polling || bell.is_none() { timeout.min(POLL_INTERVAL) } else { timeout };
        let sources = [bell.as_ref().map(AsFd::as_fd), self.inotify.as_ref().ok().map(AsFd::as_fd), other];
        let mut sources: Vec<_> =
            sources.into_iter().flatten().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let millis = PollTimeout::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX);
        // A process with no descriptors left is refused even this call.
        if poll(&mut sources, millis).is_err_and(|error| error != Errno::EINTR) {
            std::thread::sleep(timeout.min(POLL_INTERVAL));
        }
        if let Some(bell) = bell.as_ref().filter(|_| sources[0].any() == Some(true)) {
            _ = bell.read();
        }
        let mut wake =
            Wake { everything: is_woken.swap(false, Ordering::SeqCst) || self.polling, ..Wake::default() };
        let batches =
            self.inotify.iter().cycle().take(MAX_READS).map_while(|inotify| inotify.read_events().ok());
        batches.flatten().for_each(|event| self.record(&event, &mut wake));
        wake.renamed |= wake.everything;
        wake
    }

    fn record(&self, event: &InotifyEvent, wake: &mut Wake) {
        wake.everything |=
            event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) || wake.paths.len() >= MAX_CHANGED_PATHS;
        for dir in self.watched.get(&event.wd).into_iter().flatten().filter(|_| !wake.everything) {
            wake.renamed |= !event.mask.contains(AddWatchFlags::IN_MODIFY);
            wake.paths.insert(event.name.as_ref().map_or_else(|| dir.clone(), |name| dir.join(name)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::host::wait_until;

    #[test]
    fn a_directory_is_followed_through_absence_and_replacement() {
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path().join("net.d");
        let mut watcher = Watcher::new(Waker::default());
        watcher.watch([dir.clone()]);
        for round in ["first", "second"] {
            _ = fs::remove_dir_all(&dir);
            fs::create_dir(&dir).unwrap();
            assert!(sees(&mut watcher, &dir), "the {round} directory was missed");
            watcher.watch([dir.clone()]);
            fs::write(dir.join(round), "x").unwrap();
            assert!(sees(&mut watcher, &dir.join(round)), "the {round} write was missed");
        }
    }

    #[test]
    fn a_flood_of_changes_means_that_anything_may_have_changed() {
        let dir = tempfile::tempdir().unwrap();
        let mut watcher = Watcher::new(Waker::default());
        watcher.watch([dir.path().into()]);
        (0..2 * MAX_CHANGED_PATHS).for_each(|name| fs::write(dir.path().join(name.to_string()), "").unwrap());
        let wake = watcher.wait(Duration::from_secs(30));
        assert!(wake.everything && wake.paths.len() <= MAX_CHANGED_PATHS);
    }

    #[test]
    fn only_a_wake_says_that_anything_may_have_changed() {
        let waker = Waker::default();
        let mut watcher = Watcher::new(waker.clone());
        waker.nudge();
        assert!(watcher.wait(Duration::from_hours(1)).is_empty());
        waker.wake();
        assert!(watcher.wait(Duration::from_hours(1)).everything);
    }

    fn sees(watcher: &mut Watcher, path: &Path) -> bool {
        wait_until(Duration::from_secs(30), || watcher.wait(Duration::from_secs(1)).paths.contains(path))
    }
}
