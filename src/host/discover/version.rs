//! The version of a program on the node, asked once for each process or file.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::host::exec::{self, Limits};
use crate::host::{Root, Version};

const PATH: [&str; 7] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/opt/bin"];
const LIMITS: Limits = Limits::new(Duration::from_secs(3), 4096);
const RETRY_AFTER: Duration = Duration::from_hours(1);
const MAX_REMEMBERED: usize = 8;
const MAX_PACKAGE_LIST_BYTES: u64 = 32 << 20;

/// A process outlives an upgrade of its file, so it is the key while there is one.
#[derive(PartialEq)]
enum Key {
    Process(u32, Duration),
    File(Option<(u64, i64, i64)>),
}

struct Answer {
    key: (PathBuf, Key),
    version: Option<Version>,
    asked: Instant,
}

#[derive(Default)]
pub struct KnownVersions(Vec<Answer>);

impl KnownVersions {
    fn recall(&mut self, key: &(PathBuf, Key)) -> Option<Option<Version>> {
        self.0.retain(|answer| answer.version.is_some() || answer.asked.elapsed() < RETRY_AFTER);
        self.0.iter().find(|answer| answer.key == *key).map(|answer| answer.version)
    }

    fn remember(&mut self, key: (PathBuf, Key), version: Option<Version>) {
        self.0.truncate(MAX_REMEMBERED - 1);
        self.0.insert(0, Answer { key, version, asked: Instant::now() });
    }
}

pub fn locate(root: &Root, program: &Path) -> Option<PathBuf> {
    // Joining an absolute path yields that path.
    let is_file = |path: &PathBuf| root.metadata(path).is_ok_and(|found| found.is_file());
    PATH.iter().map(|dir| Path::new(dir).join(program)).find(is_file)
}

/// CRI-O writes its version down as it starts.
pub fn noted_by_crio(root: &Root) -> Option<Version> {
    let paths = ["/run/crio/version", "/var/lib/crio/version"];
    paths.iter().find_map(|path| Version::find(&root.read_text(path).ok()?))
}

/// Asks the program, and failing that the package lists. `run` is its PID and start time.
pub fn of(root: &Root, program: &Path, run: Option<(u32, Duration)>, packages: &[&str]) -> Option<Version> {
    let binary = locate(root, program);
    let file = binary.as_ref().and_then(|path| root.metadata(path).ok());
    let file = Key::File(file.map(|file| (file.ino(), file.ctime(), file.ctime_nsec())));
    let key = (root.join(program), run.map_or(file, |(pid, started)| Key::Process(pid, started)));

    if let Some(known) = root.memory.lock().versions.recall(&key) {
        return known;
    }
    let version = binary.and_then(|path| ask(root, &path)).or_else(|| packaged(root, packages));
    root.memory.lock().versions.remember(key, version);
    version
}

fn ask(root: &Root, path: &Path) -> Option<Version> {
    let mut command = exec::command(root, path).ok()?;
    command.arg("--version");
    Version::find(&String::from_utf8_lossy(&exec::run(command, LIMITS).ok()?.stdout))
}

/// From dpkg's list, or the one that sosreport saves of RPMs.
fn packaged(root: &Root, packages: &[&str]) -> Option<Version> {
    let lines = |path| {
        let file = root.open(path).ok().filter(|_| !packages.is_empty());
        file.into_iter()
            .flat_map(|file| BufReader::new(file.take(MAX_PACKAGE_LIST_BYTES)).lines().map_while(Result::ok))
    };
    let mut is_wanted = false;
    let in_dpkg = lines("/var/lib/dpkg/status").find_map(|line| {
        match line.split_once(": ")? {
            ("Package", name) => is_wanted = packages.contains(&name),
            ("Status", status) => is_wanted &= status.ends_with(" installed"),
            ("Version", version) if is_wanted => return Version::find(version),
            _ => {}
        }
        None
    });
    in_dpkg.or_else(|| {
        lines("/installed-rpms").find_map(|line| {
            let rest = packages.iter().find_map(|name| line.strip_prefix(name)?.strip_prefix('-'))?;
            Version::find(rest.split(' ').next()?)
        })
    })
}
