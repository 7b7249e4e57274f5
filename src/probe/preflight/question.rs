//! What the checks go by. Every file that they read is noted, so that the daemon knows when to look again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::findings::{Stop, unknown};
use crate::config::Settings;
use crate::host::discover::NextStart;
use crate::host::{Root, Snapshot, is_absent, process};

const MAX_ENTRIES: usize = 1024;

pub struct Question<'a> {
    pub(super) present: &'a Snapshot,
    pub(super) settings: &'a Settings,
    pub(super) next: NextStart,
    /// The kubelet that an upgrade will bring.
    pub(super) upgrade: Option<PathBuf>,
    /// Whether this is a routine look, which asks no server, and no program that runs with these very files.
    pub(super) is_routine: bool,
    pub(super) noted: RefCell<BTreeSet<PathBuf>>,
}

impl<'a> Question<'a> {
    pub fn new(present: &'a Snapshot, settings: &'a Settings, upgrade: Option<PathBuf>) -> Self {
        let next = NextStart::read(&present.root, settings, &present.layout);
        let layout = &next.layout;
        let files = [&layout.files_read, &layout.kubelet.config_files, &layout.runtime.config_files];
        let noted = RefCell::new(files.into_iter().flatten().cloned().collect());
        Self { present, settings, next, upgrade, is_routine: false, noted }
    }

    /// The node as a fresh runtime would see it, for the identity and CNI probes.
    pub fn snapshot(&self) -> Snapshot {
        let (mut layout, running) = (self.next.layout.clone(), &self.present.layout.kubelet);
        // The name under which the kubelet runs now is what tells a changed name from an unusual one.
        (layout.kubelet.pid, layout.kubelet.started) = (running.pid, running.started);
        layout.kubelet.running_name.clone_from(&running.running_name);
        self.present.with_layout(layout)
    }

    pub(super) fn root(&self) -> &'a Root {
        &self.present.root
    }

    pub(super) fn note(&self, path: impl AsRef<Path>) {
        self.noted.borrow_mut().insert(path.as_ref().into());
    }

    pub(super) fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        self.note(&path);
        self.root().read_text(path).ok()
    }

    /// The files that end in `suffix`, in name order. One in an earlier directory hides its namesakes.
    pub(super) fn layered(&self, dirs: &[impl AsRef<Path>], suffix: &str) -> Vec<PathBuf> {
        let mut files = BTreeMap::<OsString, PathBuf>::new();
        for dir in dirs.iter().map(AsRef::as_ref) {
            self.note(dir);
            let names = self.root().list(dir).unwrap_or_default().into_iter().take(MAX_ENTRIES);
            for name in names.filter(|name| name.to_string_lossy().ends_with(suffix)) {
                files.entry(name.clone()).or_insert_with(|| dir.join(name));
            }
        }
        files.into_values().collect()
    }

    /// Whether a file that the start needs is absent. It fails where absence would prove nothing.
    pub(super) fn lacks(&self, path: &Path) -> Result<bool, Stop> {
        self.note(path);
        let name = path.display();
        match self.root().metadata(path) {
            Ok(_) => Ok(false),
            Err(error) if !is_absent(&error) => unknown(format!("{name} cannot be read: {error}")),
            Err(_) if is_volatile(path) => {
                unknown(format!("{name} is absent, but may be made during the boot"))
            }
            Err(_) => self.must_see(path).map(|()| true),
        }
    }

    pub(super) fn must_see(&self, path: &Path) -> Result<(), Stop> {
        let name = path.display();
        if !self.root().sees(path) {
            unknown(format!("{name} is not visible here; hostPaths.extra in the chart can mount it"))
        } else if !self.root().is_running_machine() {
            unknown(format!("{name} may have been left out of this copy"))
        } else {
            Ok(())
        }
    }

    /// Whether a process that started at `started` may have missed a change of one of these files.
    pub(super) fn changed_since<'p>(
        &self,
        started: Option<Duration>,
        files: impl IntoIterator<Item = &'p PathBuf>,
    ) -> bool {
        let age = || process::clock(self.root())?.checked_sub(started?);
        let Some(start) = age().and_then(|age| self.present.now().checked_sub(age).ok()) else { return true };
        let changed = |path: &PathBuf| {
            // A file that was removed has left its mark on its directory.
            let file =
                self.root().metadata(path).ok().or_else(|| self.root().metadata(path.parent()?).ok())?;
            Timestamp::new(file.ctime(), file.ctime_nsec().try_into().ok()?).ok()
        };
        files.into_iter().filter_map(changed).any(|time| time > start)
    }

    pub(super) fn is_kubelet_edited(&self) -> bool {
        let (next, present) = (&self.next.layout.kubelet, &self.present.layout.kubelet);
        next.args != present.args || self.changed_since(present.started, &next.config_files)
    }

    pub(super) fn is_runtime_edited(&self) -> bool {
        self.changed_since(self.present.layout.runtime.started, &self.next.layout.runtime.config_files)
    }

    /// The types of the plugins in the first CNI config.
    pub(super) fn cni_plugins(&self) -> Vec<String> {
        let cni = &self.next.layout.cni;
        let is_config = |path: &PathBuf| {
            path.extension().is_some_and(|it| it == "conf" || it == "conflist" || it == "json")
        };
        let first = self.layered(&[&cni.conf_dir], "").into_iter().find(is_config).filter(|_| cni.in_use);
        let config: Value =
            first.and_then(|path| serde_json::from_str(&self.text(path)?).ok()).unwrap_or_default();
        let plugins = config["plugins"].as_array().map_or(std::slice::from_ref(&config), Vec::as_slice);
        plugins.iter().filter_map(|plugin| plugin["type"].as_str()).map(String::from).collect()
    }
}

/// Whether a reboot discards the file.
pub fn is_volatile(path: &Path) -> bool {
    ["/run", "/var/run", "/tmp", "/dev", "/proc", "/sys"].iter().any(|dir| path.starts_with(dir))
}
