//! The node's run-time state, as far as the plugins depend on it.
//!
//! Mounts are read through one of the node's own processes, so it does not matter
//! which namespaces nodehound is in. What cannot be read is `None`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flate2::read::GzDecoder;
use jiff::Timestamp;
use procfs_core::process::MountInfo;

use super::loader::Loader;
use crate::config::{Distribution, RuntimeKind};
use crate::host::{Layout, Root, is_absent};

const MAX_TABLE_BYTES: u64 = 4 << 20;

/// Which options the kernel was built with. That lasts as long as this process does.
pub type KernelOptions = RefCell<BTreeMap<&'static str, Option<bool>>>;

pub struct Node<'a> {
    pub root: &'a Root,
    pub layout: &'a Layout,
    pub loader: Loader,
    /// The present, or the moment at which a copy was made.
    pub now: Timestamp,
    pub kernel_options: &'a KernelOptions,
}

/// The time since a file was last written, renamed or given another mode.
pub fn unchanged_for(file: &Metadata) -> Duration {
    let changed =
        Duration::new(file.ctime().try_into().unwrap_or(0), file.ctime_nsec().try_into().unwrap_or(0));
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(changed)
}

fn lines(file: impl Read) -> impl Iterator<Item = String> {
    let lines = BufReader::new(file.take(MAX_TABLE_BYTES)).split(b'\n').map_while(Result::ok);
    lines.map(|line| String::from_utf8_lossy(&line).into_owned())
}

impl Node<'_> {
    /// Whether `path` is known not to be there.
    pub fn lacks(&self, path: impl AsRef<Path>) -> bool {
        self.root.is_live()
            && self.root.metadata(&path).is_err_and(|error| is_absent(&error))
            && self.root.sees(&path)
    }

    /// The node's daemons through which its namespaces can be seen.
    pub fn processes(&self) -> impl Iterator<Item = u32> {
        self.layout.runtime.pid.into_iter().chain([1]).filter(|_| self.root.is_live())
    }

    /// The lines of a file under /proc/PID.
    pub fn table(&self, name: &str) -> Option<impl Iterator<Item = String> + use<>> {
        self.processes().find_map(|pid| self.root.open(format!("/proc/{pid}/{name}")).ok()).map(lines)
    }

    pub fn is_noexec(&self, path: &Path) -> bool {
        let mounts = self.table("mountinfo").into_iter().flatten().filter_map(|line| {
            let mount = MountInfo::from_line(&line).ok()?;
            let point = mount.mount_point.to_string_lossy().replace("\\040", " ");
            path.starts_with(&point).then(|| (point.len(), mount.mount_options.contains_key("noexec")))
        });
        mounts.max_by_key(|(length, _)| *length).is_some_and(|(_, noexec)| noexec)
    }

    /// Whether the plugins, which inherit the runtime's PATH, would find a program.
    pub fn has_program(&self, name: &str) -> Option<bool> {
        // The others may run in a container or a snap, with files of their own.
        let plain =
            self.layout.distribution == Distribution::Kubeadm && self.loader.kind != RuntimeKind::Dockershim;
        let pid = self.layout.runtime.pid.filter(|_| plain && self.root.exists("/bin/sh"))?;
        let environment = self.root.read_text(format!("/proc/{pid}/environ")).ok()?;
        let path = environment.split('\0').find_map(|variable| variable.strip_prefix("PATH="))?;
        Some(path.split(':').any(|dir| !self.lacks(Path::new(dir).join(name))))
    }

    /// Whether the kernel has `CONFIG_<option>`, built in or as a module.
    pub fn kernel_has(&self, option: &'static str) -> Option<bool> {
        let look = || {
            let config: Box<dyn Read> = match self.root.open("/proc/config.gz") {
                Ok(file) => Box::new(GzDecoder::new(file)),
                Err(_) => {
                    let release = self.root.read_text("/proc/sys/kernel/osrelease").ok()?;
                    Box::new(self.root.open(format!("/boot/config-{}", release.trim())).ok()?)
                }
            };
            let (wanted, mut is_config) = (format!("CONFIG_{option}="), false);
            let found = lines(config).any(|line| {
                is_config |= line == "CONFIG_NET=y";
                line.starts_with(&wanted)
            });
            is_config.then_some(found)
        };
        *self.kernel_options.borrow_mut().entry(option).or_insert_with(look)
    }

    /// Where the network sysctls are, if they can be seen.
    pub fn sysctls(&self) -> Option<PathBuf> {
        (self.root.is_live() && self.root.exists("/proc/sys/net/ipv4")).then(|| "/proc/sys/net".into())
    }
}
