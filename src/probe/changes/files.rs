//! Notices edits of the kubelet's, the runtime's and CNI's configs, of the sysctls' files, and of the CNI plugins.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::host::hostname::{self, STATIC_FILE};
use crate::host::{Root, SYSCTL_DIR, SYSCTL_FILE, Snapshot, is_absent};
use crate::model::{Condition, Mark, MarkKind};
use crate::text::{clean_line, counted, diff, mask_values, sha256};

const MAX_CONFIGS: usize = 64;
const MAX_PLUGINS: usize = 200;
/// The edit of a larger file is marked without a diff, since every text is kept in the checkpoint.
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_HASHED_BYTES: usize = 4 << 20;
const CNI_EXTENSIONS: [&str; 3] = ["conf", "conflist", "json"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Files {
    /// When the files were first listed. One that is found later and is older than this has only come into view.
    since: Option<Timestamp>,
    configs: BTreeMap<String, Config>,
    /// The size and the mode of each plugin. An add-on copies its plugins in at each start, so their times say nothing.
    plugins: BTreeMap<String, (u64, u32)>,
}

#[derive(Serialize, Deserialize)]
struct Config {
    part: Condition,
    sha256: String,
    /// The content with every value masked that could be a secret.
    masked: Option<String>,
    /// The file is read again only when this has moved.
    #[serde(skip)]
    changed: Option<Timestamp>,
}

impl Files {
    /// Gives the directories to watch.
    pub fn compare(&mut self, node: &Snapshot, marks: &mut Vec<Mark>) -> Vec<PathBuf> {
        let Snapshot { root, layout, .. } = node;
        let is_cni_config =
            |path: &PathBuf| CNI_EXTENSIONS.iter().any(|wanted| path.extension() == Some(wanted.as_ref()));
        let of_programs =
            layout.files_read.iter().chain(&layout.kubelet.config_files).chain(&layout.runtime.config_files);
        // A file stays in view once it has been seen, since a program that is down shows fewer of its files.
        let mut configs: BTreeMap<_, _> =
            self.configs.iter().map(|(path, known)| (path.into(), known.part.clone())).collect();
        configs.extend(of_programs.map(|path| (path.clone(), Condition::KUBELET_OR_RUNTIME)));
        configs.extend(
            entries(root, &layout.cni.conf_dir).filter(is_cni_config).map(|path| (path, Condition::CNI)),
        );
        let sysctls =
            entries(root, Path::new(SYSCTL_DIR)).filter(|path| path.extension() == Some("conf".as_ref()));
        configs.extend(sysctls.chain([SYSCTL_FILE.into()]).map(|path| (path, Condition::CNI)));
        configs.insert(STATIC_FILE.into(), Condition::IDENTITY);
        for (path, part) in &configs {
            marks.extend(self.compare_config(node, path, part));
        }
        for dir in &layout.cni.bin_dirs {
            marks.extend(self.compare_plugins(node, dir));
        }
        self.since.get_or_insert_with(|| node.now());

        let parents = self.configs.keys().filter_map(|path| Path::new(path).parent()).map(Path::to_owned);
        let dirs: BTreeSet<_> =
            parents.chain(layout.cni.bin_dirs.iter().chain([&layout.cni.conf_dir]).cloned()).collect();
        dirs.into_iter().filter(|dir| root.sees(dir)).collect()
    }

    fn is_new(&self, changed: Timestamp) -> bool {
        self.since.is_some_and(|since| changed > since)
    }

    fn compare_config(&mut self, node: &Snapshot, path: &Path, part: &Condition) -> Option<Mark> {
        let key = path.to_string_lossy().into_owned();
        let file = match node.root.metadata(path) {
            Err(error) if is_absent(&error) && node.root.sees(path) => {
                let old = self.configs.remove(&key)?;
                return Some(edit(
                    &key,
                    "was removed",
                    removal_time(node, path),
                    part,
                    old.masked.zip(Some(String::new())),
                ));
            }
            found => found.ok()?,
        };
        let changed = change_time(node, &file);
        let known = self.configs.get(&key);
        if known.map_or(self.configs.len() >= MAX_CONFIGS, |known| known.changed == Some(changed)) {
            return None;
        }
        let bytes = node.root.read(path, MAX_HASHED_BYTES).ok()?;
        let masked = (bytes.len() <= MAX_TEXT_BYTES).then(|| mask_values(&String::from_utf8_lossy(&bytes)));
        let (hash, is_new) = (sha256(&bytes), self.is_new(changed));
        let new = Config {
            part: part.clone(),
            sha256: hash.clone(),
            masked: masked.clone(),
            changed: Some(changed),
        };
        match self.configs.insert(key.clone(), new) {
            // The masking would hide the name, which is no secret.
            Some(old) if old.sha256 != hash && path == Path::new(STATIC_FILE) => {
                let name =
                    hostname::read_static(&node.root).ok().flatten().unwrap_or_else(|| "no name".into());
                Some(edit(&key, &format!("was set to {name}"), changed, part, None))
            }
            Some(old) if old.sha256 != hash => {
                Some(edit(&key, "changed", changed, part, old.masked.zip(masked)))
            }
            None if is_new => Some(edit(&key, "was created", changed, part, Some(String::new()).zip(masked))),
            _ => None,
        }
    }

    /// An installer changes many plugins at once, so they share one mark.
    fn compare_plugins(&mut self, node: &Snapshot, dir: &Path) -> Option<Mark> {
        let known = self.plugins.keys().map(PathBuf::from).filter(|path| path.parent() == Some(dir));
        let paths: BTreeSet<_> = known.chain(entries(&node.root, dir)).collect();
        let mut changes = Vec::new();
        for path in paths {
            let key = path.to_string_lossy().into_owned();
            match node.root.metadata(&path) {
                Ok(file) if self.plugins.len() < MAX_PLUGINS || self.plugins.contains_key(&key) => {
                    let (stamp, time) = ((file.len(), file.mode()), change_time(node, &file));
                    match self.plugins.insert(key, stamp) {
                        Some((size, _)) if size != stamp.0 => changes.push((path, "was replaced", time)),
                        Some(old) if old != stamp => changes.push((path, "changed its mode", time)),
                        None if self.is_new(time) => changes.push((path, "was installed", time)),
                        _ => {}
                    }
                }
                Err(error)
                    if is_absent(&error) && node.root.sees(dir) && self.plugins.remove(&key).is_some() =>
                {
                    let time = removal_time(node, &path);
                    changes.push((path, "was removed", time));
                }
                _ => {}
            }
        }
        let time = changes.iter().map(|(.., time)| *time).max()?;
        if let [(path, what, _)] = &changes[..] {
            return Some(edit(&path.to_string_lossy(), what, time, &Condition::CNI, None));
        }
        let names: Vec<_> = changes.iter().filter_map(|(path, ..)| path.file_name()?.to_str()).collect();
        let what = format!("had {} changed: {}", counted(changes.len(), "plugin"), names.join(", "));
        Some(edit(&dir.to_string_lossy(), &what, time, &Condition::CNI, None))
    }
}

/// Installers keep their drafts in dot files.
fn entries(root: &Root, dir: &Path) -> impl Iterator<Item = PathBuf> {
    let names = root
        .list(dir)
        .unwrap_or_default()
        .into_iter()
        .filter(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.take(MAX_PLUGINS).map(move |name| dir.join(name))
}

/// The inode's change time is used because `cp -a` and package managers set the modification time back.
fn change_time(node: &Snapshot, file: &Metadata) -> Timestamp {
    let changed = Timestamp::new(file.ctime(), file.ctime_nsec().try_into().unwrap_or_default());
    changed.map_or(node.now(), |time| time.min(node.now()))
}

fn removal_time(node: &Snapshot, path: &Path) -> Timestamp {
    let holder = path.ancestors().find_map(|dir| node.root.metadata(dir).ok());
    holder.map_or(node.now(), |dir| change_time(node, &dir))
}

fn edit(path: &str, what: &str, time: Timestamp, part: &Condition, texts: Option<(String, String)>) -> Mark {
    let (path, mut what) = (clean_line(path, 300), clean_line(what, 300));
    let diff = match texts {
        Some((old, new)) if old != new => diff(&path, old.as_bytes(), new.as_bytes()),
        Some((old, _)) if !old.is_empty() => {
            what += " in a value that is not shown";
            String::new()
        }
        _ => String::new(),
    };
    Mark {
        condition: Some(part.clone()),
        confined: *part == Condition::CNI,
        diff,
        ..Mark::new(MarkKind::Edit, time, &path, &format!("{path} {what}"))
    }
}
