//! Turns the paths that were given into a list of things to read.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::Unread;
use super::copies::is_node_root;
use super::entry::Entry;
use crate::source::bundle::node_files;
use crate::source::{journal, paths};

const MAX_DEPTH: usize = 64;

pub struct Found {
    pub path: PathBuf,
    pub bytes: u64,
    /// In seconds since 1970.
    pub modified: i64,
    /// Named by the user, rather than met in a directory.
    pub is_given: bool,
}

impl Found {
    pub fn entry(&self) -> Entry {
        Entry { is_given: self.is_given, ..Entry::given(&self.path.display().to_string()) }
            .modified(self.modified)
    }
}

pub enum Item {
    Stdin,
    File(Found),
    /// Files whose entries interleave.
    Journal(Vec<Found>),
    /// A directory that stands for a node's `/`.
    Root(PathBuf),
    /// A node's file that a collector has put in a place of its own.
    NodeFile(Found),
    Unreadable(Unread),
}

impl Item {
    /// Whether it is a pipe, whose size is not known.
    pub fn is_stream(&self) -> bool {
        matches!(self, Self::Stdin | Self::File(Found { bytes: 0, .. }))
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::File(found) => found.bytes,
            Self::Journal(files) => files.iter().map(|found| found.bytes).sum(),
            Self::Stdin | Self::Root(_) | Self::NodeFile(_) | Self::Unreadable(_) => 0,
        }
    }
}

pub fn list(paths: &[PathBuf]) -> anyhow::Result<Vec<Item>> {
    let mut walk = Walk::default();
    for path in paths {
        walk.given(path).with_context(|| format!("cannot read {}", path.display()))?;
    }
    Ok(walk.items)
}

#[derive(Default)]
struct Walk {
    items: Vec<Item>,
    /// By device and inode: /var/log holds each pod's log under two names.
    seen: HashSet<(u64, u64)>,
    /// Which item holds the journal files of each directory.
    journals: HashMap<PathBuf, usize>,
    /// The directory that was given. Only the part of a path below it tells what a file is.
    top: PathBuf,
}

impl Walk {
    fn given(&mut self, path: &Path) -> io::Result<()> {
        if path == Path::new("-") {
            self.items.push(Item::Stdin);
            return Ok(());
        }
        let metadata = fs::metadata(path)?;
        let kind = metadata.file_type();
        if kind.is_dir() {
            self.top = path.into();
            return self.directory(path, 0);
        }
        // A pipe is fine, as in `scan <(journalctl)`, but a device may never end.
        if kind.is_block_device() || (kind.is_char_device() && path != Path::new("/dev/stdin")) {
            return Err(io::Error::other("it is a device"));
        }
        if kind.is_file() {
            File::open(path)?;
        }
        self.file(path.into(), &metadata, true);
        Ok(())
    }

    fn directory(&mut self, dir: &Path, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!("more than {MAX_DEPTH} directories deep")));
        }
        let mut names =
            fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        if names.iter().any(|name| name == "etc")
            && is_node_root(dir)
            && !node_files::is_partial(&dir.to_string_lossy())
        {
            self.items.push(Item::Root(dir.into()));
        }
        names.sort_by_cached_key(|name| paths::oldest_first(&name.to_string_lossy()));
        for path in names.iter().filter(|name| *name != ".git").map(|name| dir.join(name)) {
            if let Err(error) = self.entry(&path, depth) {
                self.items.push(Item::Unreadable(Unread::new(path.display(), error)));
            }
        }
        Ok(())
    }

    fn entry(&mut self, path: &Path, depth: usize) -> io::Result<()> {
        let mut metadata = fs::symlink_metadata(path)?;
        if metadata.is_dir() {
            return self.directory(path, depth + 1);
        }
        let name = path.to_string_lossy();
        // With Docker, a pod's log is a link. Other links in a copied tree lead to this machine's files.
        if metadata.is_symlink() && paths::pod(&name).is_some() {
            metadata = fs::metadata(path).unwrap_or(metadata);
        }
        if metadata.is_file() && node_files::relocated(&name).is_some() {
            self.items.push(Item::NodeFile(Found {
                path: path.into(),
                bytes: metadata.len(),
                modified: 0,
                is_given: false,
            }));
        }
        let below_top = path.strip_prefix(&self.top).unwrap_or(path);
        // The files in /proc claim to be empty, and some never end.
        let is_log =
            metadata.is_file() && metadata.len() > 0 && paths::is_worth_reading(&below_top.to_string_lossy());
        if is_log && self.seen.insert((metadata.dev(), metadata.ino())) {
            self.file(path.into(), &metadata, false);
        }
        Ok(())
    }

    fn file(&mut self, path: PathBuf, metadata: &Metadata, is_given: bool) {
        let is_journal = metadata.is_file() && is_journal(&path);
        let found = Found { path, bytes: metadata.len(), modified: metadata.mtime(), is_given };
        if !is_journal {
            return self.items.push(Item::File(found));
        }
        let directory = found.path.parent().unwrap_or(&found.path).to_owned();
        let at = *self.journals.entry(directory).or_insert(self.items.len());
        match self.items.get_mut(at) {
            Some(Item::Journal(files)) => files.push(found),
            _ => self.items.push(Item::Journal(vec![found])),
        }
    }
}

fn is_journal(path: &Path) -> bool {
    let mut start = [0; journal::SIGNATURE.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == journal::SIGNATURE
}
