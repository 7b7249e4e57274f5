//! Waits for changes in directories, through inotify or, failing that, by polling.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use notify::event::ModifyKind;
use notify::{EventKind, EventKindMask, INotifyWatcher, RecursiveMode, Watcher as _};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_CHANGED_PATHS: usize = 512;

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
#[derive(Clone, Default)]
pub struct Waker(Arc<(Mutex<Wake>, Condvar)>);

impl Waker {
    pub fn wake(&self) {
        self.update(|wake| wake.everything = true);
    }

    fn pending(&self) -> MutexGuard<'_, Wake> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut Wake)) {
        change(&mut self.pending());
        self.0.1.notify_one();
    }

    fn record(&self, event: notify::Result<notify::Event>) {
        self.update(|wake| match event {
            Ok(event) if !event.need_rescan() && wake.paths.len() < MAX_CHANGED_PATHS => {
                wake.renamed |= !matches!(event.kind, EventKind::Modify(ModifyKind::Data(_)));
                wake.paths.extend(event.paths);
            }
            _ => wake.everything = true,
        });
    }
}

pub struct Watcher {
    inotify: Result<INotifyWatcher, String>,
    waker: Waker,
    /// Each watched directory's inode, which tells when it has been replaced.
    watched: BTreeMap<PathBuf, u64>,
    polling: bool,
}

impl Watcher {
    pub fn new(waker: Waker) -> Self {
        let recorder = waker.clone();
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let inotify = INotifyWatcher::new(move |event| recorder.record(event), config);
        let inotify = inotify.map_err(|error| error.to_string());
        Self { inotify, waker, watched: BTreeMap::new(), polling: false }
    }

    /// Watches exactly these directories, as this process spells them, and not their children.
    /// An absent one is awaited through its nearest ancestor. Call it again after a wake that is
    /// not a mere write, and before reading, so that a directory made anew is watched anew.
    pub fn watch(&mut self, dirs: impl IntoIterator<Item = PathBuf>) {
        let nearest = |dir: PathBuf| {
            let inode =
                |path: &Path| path.metadata().ok().filter(|found| found.is_dir()).map(|found| found.ino());
            dir.ancestors().find_map(|path| Some((path.to_owned(), inode(path)?)))
        };
        let wanted: BTreeMap<_, _> = dirs.into_iter().filter_map(nearest).collect();
        let failure = match &mut self.inotify {
            Ok(inotify) => Self::adjust(inotify, &mut self.watched, wanted),
            Err(error) => Some(error.clone()),
        };
        static WARNED: AtomicBool = AtomicBool::new(false);
        if let Some(error) = failure.as_ref().filter(|_| !WARNED.swap(true, Ordering::Relaxed)) {
            log::warn!("inotify is not available, so files are polled instead: {error}");
        }
        self.polling = failure.is_some();
    }

    fn adjust(
        inotify: &mut INotifyWatcher,
        watched: &mut BTreeMap<PathBuf, u64>,
        wanted: BTreeMap<PathBuf, u64>,
    ) -> Option<String> {
        for (path, _) in watched.extract_if(.., |path, inode| wanted.get(path) != Some(inode)) {
            _ = inotify.unwatch(&path);
        }
        let mut failure = None;
        for (path, inode) in wanted {
            if watched.contains_key(&path) {
                continue;
            }
            match inotify.watch(&path, RecursiveMode::NonRecursive) {
                Ok(()) => _ = watched.insert(path, inode),
                // What is gone or forbidden cannot be polled either; its reader reports it.
                Err(_) if path.read_dir().is_err() => {}
                Err(error) => failure = Some(error.to_string()),
            }
        }
        failure
    }

    pub fn is_polling(&self) -> bool {
        self.polling
    }

    pub fn wait(&mut self, timeout: Duration) -> Wake {
        let timeout = if self.is_polling() { timeout.min(POLL_INTERVAL) } else { timeout };
        let waited = self.waker.0.1.wait_timeout_while(self.waker.pending(), timeout, |wake| wake.is_empty());
        let mut wake = std::mem::take(&mut *waited.unwrap_or_else(PoisonError::into_inner).0);
        wake.everything |= self.is_polling();
        wake.renamed |= wake.everything;
        // A directory that is made anew may get its old inode number, but never its old watch.
        if wake.renamed {
            for (_, inode) in
                self.watched.iter_mut().filter(|(dir, _)| wake.everything || wake.paths.contains(*dir))
            {
                *inode = 0;
            }
        }
        wake
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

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

    fn sees(watcher: &mut Watcher, path: &Path) -> bool {
        wait_until(Duration::from_secs(30), || watcher.wait(Duration::from_secs(1)).paths.contains(path))
    }
}
