//! Finds the files to follow.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;

use super::docker::Docker;
use super::glob;
use super::pods;
use crate::config::{PodSelector, RuntimeKind, Settings};
use crate::host::{Layout, Root, distributions, is_absent};
use crate::model::{Condition, Fault, Origin, PodRef, Trust, Wait};
use crate::source::envelope::OWN_NAME;
use crate::source::{journal, paths, programs};

/// For each [`Area`]. A node runs 110 pods by default, and few of them are the platform's.
pub const MAX_FILES: usize = 1024;

const MAX_DISCOVERED_LOGS: usize = 16;
/// Where both exist, the first holds all that the second does.
const SYSLOGS: [&str; 2] = ["/var/log/syslog", "/var/log/messages"];

/// Files that are reported as one when they cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Area {
    source: Arc<Path>,
    blinds: &'static [Condition],
}

impl Area {
    pub fn new(source: impl AsRef<Path>) -> Self {
        Self { source: source.as_ref().into(), blinds: &[] }
    }

    /// The other conditions also have probes.
    pub fn of_node(source: impl AsRef<Path>) -> Self {
        Self { blinds: &[Condition::KUBELET_OR_RUNTIME], ..Self::new(source) }
    }
}

#[derive(Clone, Debug)]
pub struct Log {
    pub origin: Origin,
    /// Who wrote the lines that have no tag.
    pub program: Option<String>,
    pub area: Area,
}

impl Log {
    pub fn of_pod(pod: PodRef, container: &str, area: &Area) -> Self {
        let name = format!("pod {}/{}", pod.namespace, pod.name);
        let origin = Origin { name, trust: Trust::Workload, pod: Some(pod) };
        Self { origin, program: Some(container.into()), area: area.clone() }
    }

    pub fn named(name: impl Display, trust: Trust, area: &Area) -> Self {
        let name = name.to_string();
        let program = programs::of_file(&name).map(String::from);
        Self { origin: Origin { name, trust, pod: None }, program, area: area.clone() }
    }
}

/// The first failure in each area.
#[derive(Clone, Default)]
pub struct Failures(BTreeMap<Area, String>);

impl Failures {
    pub fn add(&mut self, area: &Area, path: &Path, error: impl Display) {
        self.0.entry(area.clone()).or_insert_with(|| match path == &*area.source {
            true => error.to_string(),
            false => format!("{}: {error}", path.display()),
        });
    }

    pub fn covers(&self, area: &Area) -> bool {
        self.0.contains_key(area)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn faults(&self) -> Vec<Fault> {
        let fault = |(area, error): (&Area, _)| Fault::unreadable(&area.source, error, area.blinds);
        self.0.iter().map(|failure| fault(failure).wait(Wait::Malformed)).collect()
    }
}

/// The result of one search. Paths are the node's own, with every symlink followed.
pub struct Found<'a> {
    pub root: &'a Root,
    pub logs: BTreeMap<PathBuf, Log>,
    /// Where a change may mean new lines or new files.
    pub dirs: BTreeSet<PathBuf>,
    pub failures: Failures,
    pub lacks_descriptors: bool,
    counts: BTreeMap<Area, usize>,
}

impl Found<'_> {
    /// What is absent is no failure: most of these files are on few nodes, and pods come and go.
    pub fn note<T>(&mut self, area: &Area, path: &Path, result: io::Result<T>) -> Option<T> {
        if let Some(error) = result.as_ref().err().filter(|error| !is_absent(error)) {
            self.failures.add(area, path, error);
            self.lacks_descriptors |= is_descriptor_limit(error);
        }
        result.ok()
    }

    pub fn watch(&mut self, dir: &Path) {
        self.dirs.extend(self.root.canonical(dir));
    }

    /// Also watches the directory, if it is there.
    pub fn list(&mut self, area: &Area, dir: &Path) -> Vec<OsString> {
        if self.dirs.len() >= 4 * MAX_FILES {
            self.failures.add(area, &area.source, format!("more than {} directories", 4 * MAX_FILES));
            return Vec::new();
        }
        let names = self.note(area, dir, self.root.list(dir));
        names.inspect(|_| self.watch(dir)).unwrap_or_default()
    }

    /// Follows `path` if it is a regular file. The first claim to a file stands.
    pub fn add(&mut self, path: &Path, log: Log) {
        if let Some(path) = self.note(&log.area, path, self.root.canonical(path)) {
            self.add_resolved(path, log);
        }
    }

    pub fn add_resolved(&mut self, path: PathBuf, log: Log) {
        if self.counts.get(&log.area) == Some(&MAX_FILES) {
            return self.failures.add(&log.area, &log.area.source, format!("more than {MAX_FILES} files"));
        }
        let Some(metadata) = self.note(&log.area, &path, self.root.join(&path).metadata()) else { return };
        if metadata.is_file() {
            *self.counts.entry(log.area.clone()).or_default() += 1;
            self.dirs.extend(path.parent().map(Path::to_owned));
            self.logs.entry(path).or_insert(log);
        } else if path == *log.area.source {
            self.failures.add(&log.area, &path, "not a regular file");
        }
    }
}

pub fn is_descriptor_limit(error: &io::Error) -> bool {
    matches!(error.raw_os_error().map(Errno::from_raw), Some(Errno::EMFILE | Errno::ENFILE))
}

pub struct Finder {
    selector: PodSelector,
    docker: Docker,
    globs: Vec<String>,
    uses_journal: bool,
    /// Where the kubelet and the runtime write instead of to the journal.
    node_logs: Vec<PathBuf>,
    has_kubelet: bool,
    /// Whether the last search found a kubelet, but neither a journal nor a file with the node's own lines.
    pub is_blind: bool,
}

impl Finder {
    pub fn new(settings: &Settings) -> Self {
        Self {
            selector: PodSelector::new(&settings.pods),
            docker: Docker::default(),
            globs: settings.files.paths.clone(),
            uses_journal: settings.journal.enabled,
            node_logs: distributions::default_logs().collect(),
            has_kubelet: false,
            is_blind: false,
        }
    }

    /// Returns whether the next search could find something else than the last.
    pub fn adapt(&mut self, layout: &Layout) -> bool {
        let before = (self.node_logs.len(), self.docker.data_root.clone(), self.has_kubelet);
        let limit = distributions::default_logs().count() + MAX_DISCOVERED_LOGS;
        for path in &layout.log_files {
            if !self.node_logs.contains(path) && self.node_logs.len() < limit {
                self.node_logs.push(path.clone());
            }
        }
        if layout.runtime.kind == RuntimeKind::Dockershim {
            self.docker.data_root.clone_from(&layout.runtime.root_dir);
        }
        self.has_kubelet = layout.kubelet.installed;
        before != (self.node_logs.len(), self.docker.data_root.clone(), self.has_kubelet)
    }

    pub fn find<'a>(&mut self, root: &'a Root) -> Found<'a> {
        let (logs, dirs, failures, counts) = Default::default();
        let mut found = Found { root, logs, dirs, failures, counts, lacks_descriptors: false };
        pods::find(&self.selector, &mut found);
        self.docker.find(&self.selector, &mut found);
        let add = |found: &mut Found<'_>, path: &Path, trust| {
            found.add(path, Log::named(path.display(), trust, &Area::of_node(path)));
        };
        self.node_logs.iter().for_each(|path| add(&mut found, path, Trust::Node));
        for pattern in &self.globs {
            self.configured(pattern, &mut found);
        }
        let has_journal = self.uses_journal && journal::is_present(root);
        if !has_journal {
            found.watch("/var/log".as_ref());
            if let Some(path) = SYSLOGS.into_iter().find(|path| root.exists(path)) {
                add(&mut found, path.as_ref(), Trust::Syslog);
            }
            distributions::logs_without_journal().for_each(|path| add(&mut found, &path, Trust::Node));
        }
        let has_node_log = found.logs.values().any(|log| log.origin.trust != Trust::Workload);
        self.is_blind = self.has_kubelet && !has_journal && !has_node_log;
        found
    }

    /// A pod's log is a workload's word, however it comes to be followed.
    fn configured(&self, pattern: &str, found: &mut Found<'_>) {
        let area = Area::new(pattern);
        for path in glob::expand(pattern, &area, found) {
            let target = found.root.canonical(&path).unwrap_or_default();
            let (name, target_name) = (path.to_string_lossy(), target.to_string_lossy());
            let pod = paths::pod(&name).or_else(|| paths::pod(&target_name));
            match pod.or_else(|| self.docker.pod(&target)) {
                Some((_, OWN_NAME)) => {}
                Some((pod, container)) => found.add(&path, Log::of_pod(pod, container, &area)),
                None if target.starts_with(pods::PODS) => {
                    found.add(&path, Log::named(name, Trust::Workload, &area))
                }
                None => found.add(&path, Log::named(name, Trust::Node, &area)),
            }
        }
    }
}
