//! Watches the directories that the probes ask for, with one inotify instance, and the network.
//!
//! It has a thread apart from the scheduler's, because even resolving a path can hang on a sick mount.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::{Duration, Instant};

use super::scheduler::Message;
use crate::host::netlink::{Monitor, Netlink};
use crate::host::{Root, Waker, Watcher};

/// This lets a writer finish, and bounds how often a busy directory sets a probe off.
const DEBOUNCE: Duration = Duration::from_millis(100);
/// Without inotify, the probes that watch something look this often.
const POLLING_PAUSE: Duration = Duration::from_secs(1);
/// Pods that come and go change the network all the time, and a look at a large one is not free.
const NETWORK_PAUSE: Duration = Duration::from_secs(10);
/// The kernel also tells of each neighbour that comes or goes, which is worth no more wake-ups than this allows.
const ROUTINE_PAUSE: Duration = Duration::from_secs(2);

/// Runs until the scheduler ends. `wishes` brings each probe's directories whenever they change, with a nudge of `waker`.
pub fn watch(
    root: &Root,
    wishes: &Receiver<(usize, Vec<PathBuf>)>,
    waker: Waker,
    scheduler: &Sender<Message>,
) {
    let mut watcher = Watcher::new(waker);
    let mut wanted = BTreeMap::<usize, Vec<PathBuf>>::new();
    let mut watched = BTreeMap::<usize, Vec<PathBuf>>::new();
    let network = Netlink::of(root).map(Netlink::monitor);
    let mut network_due = Instant::now();
    loop {
        let pause = network_due.saturating_duration_since(Instant::now());
        let mut wake = match &network {
            Some(Ok(monitor)) if pause.is_zero() => {
                watcher.wait_also_for(Some(monitor.as_fd()), Duration::MAX)
            }
            Some(_) => watcher.wait(pause),
            None => watcher.wait(Duration::MAX),
        };
        if !wake.is_empty() {
            std::thread::sleep(if watcher.is_polling() { POLLING_PAUSE } else { DEBOUNCE });
            let more = watcher.wait(Duration::ZERO);
            wake.everything |= more.everything;
            wake.paths.extend(more.paths);
        }
        let mut messages = Vec::new();
        for (probe, dirs) in watched.iter().filter(|(_, dirs)| !dirs.is_empty()) {
            // A directory that is absent is awaited through one of its ancestors.
            let bears_on =
                |path: &Path| dirs.iter().any(|dir| path.parent() == Some(dir) || dir.starts_with(path));
            if wake.paths.iter().any(|path| bears_on(path)) {
                messages.push(Message::FilesChanged(*probe));
            } else if wake.everything {
                messages.push(Message::MayHaveChanged(*probe));
            }
        }
        let before = wanted.clone();
        loop {
            match wishes.try_recv() {
                Ok((probe, dirs)) => _ = wanted.insert(probe, dirs),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return,
            }
        }
        if !wake.is_empty() || wanted != before {
            let resolved = |dirs: &[PathBuf]| dirs.iter().filter_map(|dir| root.resolve(dir).ok()).collect();
            watched = wanted.iter().map(|(probe, dirs)| (*probe, resolved(dirs))).collect();
            watcher.watch(watched.values().flatten().cloned());
            // A change may have come between the probe's look and the start of the watch.
            let newly = wanted.iter().filter(|(probe, dirs)| before.get(probe) != Some(dirs));
            messages.extend(newly.map(|(probe, _)| Message::MayHaveChanged(*probe)));
        }
        // Without notifications, any moment may have brought a change.
        let has_news = |monitor: &std::io::Result<Monitor>| monitor.as_ref().map_or(true, Monitor::has_news);
        match network.as_ref().filter(|_| network_due <= Instant::now()).map(has_news) {
            Some(true) => {
                network_due = Instant::now() + NETWORK_PAUSE;
                messages.push(Message::NetworkChanged);
            }
            Some(false) if pause.is_zero() => network_due = Instant::now() + ROUTINE_PAUSE,
            _ => {}
        }
        messages.into_iter().for_each(|message| _ = scheduler.send(message));
    }
}
