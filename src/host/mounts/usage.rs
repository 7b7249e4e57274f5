//! Asks file systems how full they are, on threads that may never come back.
//!
//! A directory has at most one question under way, so a hung mount costs a fixed number of threads.
//! While a question is overdue, [`Root`] refuses every path below that directory, which keeps the
//! other probes and the log readers from hanging there too.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use nix::sys::statvfs::statvfs;

use crate::host::{Root, process};

/// A file system answers from memory, or in one round trip to its server.
pub const TIMEOUT: Duration = Duration::from_secs(4);
/// One thread asks all directories in turn. After this long, each that is left gets a thread of its own.
const HEAD_START: Duration = Duration::from_millis(100);
/// Discovery and the log readers go to these before any probe has asked whether they answer.
const READ_FIRST: [&str; 5] =
    ["/var/lib/kubelet", "/var/lib/rancher", "/var/lib/cni", "/var/log", "/var/log/pods"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// The directory, with its symlinks followed.
    pub path: PathBuf,
    pub bytes: u64,
    /// This leaves out the reserved blocks, as the kubelet and `df` do.
    pub free_bytes: u64,
    /// It is 0 if the file system has no limit on them.
    pub inodes: u64,
    pub free_inodes: u64,
    /// The device and the flags of the mount, as this process sees it.
    pub mount: (u64, u64),
}

/// The directories that have been asked and have not answered, and since when.
#[derive(Default)]
pub struct Unanswered(BTreeMap<PathBuf, Instant>);

fn timed_out() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "its file system does not answer")
}

impl Root {
    /// Fails with [`io::ErrorKind::TimedOut`] if touching `path` is known to hang.
    pub(in crate::host) fn refuse_hung(&self, path: &Path) -> io::Result<()> {
        let is_hung =
            |(dir, asked): (&PathBuf, &Instant)| path.starts_with(dir) && asked.elapsed() >= TIMEOUT;
        if self.memory.lock().unanswered.0.iter().any(is_hung) { Err(timed_out()) } else { Ok(()) }
    }
}

/// Finds out which of the usual directories hang, so that [`Root`] refuses them from then on.
pub fn fence_off_hung(root: &Root) {
    if root.is_live() && process::is_procfs(&root.join("/proc")) {
        measure(root, &READ_FIRST.map(Path::new));
    }
}

/// Measures each directory, and takes little more than [`TIMEOUT`] however many of them hang.
/// One that hangs gives [`io::ErrorKind::TimedOut`].
pub fn measure(root: &Root, dirs: &[&Path]) -> Vec<io::Result<Usage>> {
    measure_with(root, dirs, usage)
}

type Question = fn(&Root, &Path) -> io::Result<Usage>;

fn measure_with(root: &Root, dirs: &[&Path], question: Question) -> Vec<io::Result<Usage>> {
    let mut answers = in_turn(root, dirs, question);
    if let Some((slow, later)) = dirs.get(answers.len()..).and_then(<[_]>::split_first) {
        // The question to the first may still be under way, and the others must not wait for it.
        let later = side_by_side(root, later, question);
        answers.extend(side_by_side(root, &[slow], question).into_iter().chain(later));
    }
    answers
}

/// The answers that come within [`HEAD_START`], up to the first directory that is slow or is being asked already.
fn in_turn(root: &Root, dirs: &[&Path], question: Question) -> Vec<io::Result<Usage>> {
    let ((sender, answers), (working, ended)) = (mpsc::channel(), mpsc::channel::<()>());
    let (root, dirs) = (root.clone(), Vec::from_iter(dirs.iter().map(PathBuf::from)));
    _ = std::thread::Builder::new().name("statvfs".into()).spawn(move || {
        let free = dirs.iter().take_while(|dir| claim(&root, dir).unwrap_or(false));
        _ = free.map(|dir| answer(&root, dir, question)).try_for_each(|usage| sender.send(usage));
        drop(working);
    });
    _ = ended.recv_timeout(HEAD_START);
    answers.try_iter().collect()
}

/// Notes that `dir` is about to be asked, unless it is being asked already.
fn claim(root: &Root, dir: &Path) -> io::Result<bool> {
    root.refuse_hung(dir)?;
    let unanswered = &mut root.memory.lock().unanswered.0;
    Ok(!unanswered.contains_key(dir) && unanswered.insert(dir.into(), Instant::now()).is_none())
}

fn answer(root: &Root, dir: &Path, question: Question) -> io::Result<Usage> {
    let usage = question(root, dir);
    root.memory.lock().unanswered.0.remove(dir);
    usage
}

fn side_by_side(root: &Root, dirs: &[&Path], question: Question) -> Vec<io::Result<Usage>> {
    let begin = |dir: &&Path| {
        let (answer, deadline) = (ask(root, dir, question), Instant::now() + TIMEOUT);
        let early = answer.as_ref().ok().and_then(|answer| answer.recv_timeout(HEAD_START).ok());
        (answer, deadline, early)
    };
    let finish = |(answer, deadline, early): (io::Result<Receiver<_>>, Instant, Option<_>)| match early {
        Some(usage) => usage,
        None => answer?
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .unwrap_or_else(|_| Err(timed_out())),
    };
    dirs.iter().map(begin).collect::<Vec<_>>().into_iter().map(finish).collect()
}

fn ask(root: &Root, dir: &Path, question: Question) -> io::Result<Receiver<io::Result<Usage>>> {
    // Another probe may be asking the same. Its question is soon either answered or overdue.
    while !claim(root, dir)? {
        std::thread::sleep(HEAD_START);
    }
    let (sender, answered) = mpsc::channel();
    let (own_root, own_dir) = (root.clone(), dir.to_owned());
    let thread = std::thread::Builder::new().name("statvfs".into());
    let thread = thread.spawn(move || _ = sender.send(answer(&own_root, &own_dir, question)));
    thread.inspect_err(|_| _ = root.memory.lock().unanswered.0.remove(dir))?;
    Ok(answered)
}

#[allow(clippy::useless_conversion, reason = "these fields are narrower on some targets")]
fn usage(root: &Root, dir: &Path) -> io::Result<Usage> {
    let path = root.canonical(dir)?;
    let found = statvfs(&root.join(&path))?;
    // An XFS that has been shut down still answers the first call, and fails this one.
    let device = std::fs::metadata(root.join(&path))?.dev();
    let block = u64::from(found.fragment_size());
    Ok(Usage {
        path,
        bytes: block.saturating_mul(found.blocks().into()),
        free_bytes: block.saturating_mul(found.blocks_available().into()),
        inodes: found.files().into(),
        free_inodes: found.files_free().into(),
        mount: (device, found.flags().bits().into()),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::host::wait_until;

    #[test]
    fn a_hung_directory_costs_one_thread_and_is_refused_until_it_answers() {
        static SERVER: Mutex<()> = Mutex::new(());
        static ASKED: AtomicUsize = AtomicUsize::new(0);
        let question: Question = |_, dir| {
            if dir == Path::new("/hung") {
                ASKED.fetch_add(1, Ordering::Relaxed);
                drop(SERVER.lock());
            }
            Ok(Usage::default())
        };
        let dir = tempfile::tempdir().unwrap();
        let (root, outage) = (Root::at(dir.path(), true).unwrap(), SERVER.lock());
        for _ in 0..3 {
            let answers = measure_with(&root, &["/hung", "/sound"].map(Path::new), question);
            let kinds: Vec<_> =
                answers.iter().map(|answer| answer.as_ref().err().map(io::Error::kind)).collect();
            assert_eq!(kinds, [Some(io::ErrorKind::TimedOut), None]);
        }
        assert_eq!(ASKED.load(Ordering::Relaxed), 1);
        assert_eq!(root.read_text("/hung/file").unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert_eq!(root.read_text("/hungry").unwrap_err().kind(), io::ErrorKind::NotFound);

        drop(outage);
        assert!(wait_until(Duration::from_secs(30), || root.resolve("/hung/file").is_ok()));
    }
}
