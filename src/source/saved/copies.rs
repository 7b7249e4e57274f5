//! The copies of nodes' files in a bundle. Those in an archive are unpacked, so that probes can read them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use super::Unread;

/// Of a longer file, which is a binary, only this much is kept.
pub const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_BYTES: u64 = 1 << 30;
/// A file takes at least this much of the disk.
const BLOCK_BYTES: u64 = 4096;

/// A tree is a Kubernetes node's if it has one of these.
const NODE_DIRECTORIES: [&str; 6] =
    ["etc/kubernetes", "etc/cni", "etc/rancher", "var/lib/kubelet", "var/lib/rancher", "var/snap/microk8s"];

/// A tree with a node's files at their own paths.
pub struct NodeRoot {
    /// Its path in the input, with `/` for the `:` after an archive.
    pub name: String,
    pub dir: PathBuf,
}

pub enum Content<'a> {
    File { start: &'a [u8], bytes: u64, mode: u32 },
    Link(PathBuf),
    Directory,
}

#[derive(Default)]
pub struct Copies(Mutex<Trees>);

#[derive(Default)]
struct Trees {
    /// Only its owner can enter it, and it is removed with the last use of the copies.
    scratch: Option<TempDir>,
    dirs: BTreeMap<String, PathBuf>,
    /// They are made last, so that no file is written through one.
    links: Vec<(PathBuf, PathBuf)>,
    bytes: u64,
    failures: BTreeMap<String, String>,
}

pub fn is_node_root(dir: &Path) -> bool {
    NODE_DIRECTORIES.iter().any(|path| dir.join(path).symlink_metadata().is_ok_and(|found| found.is_dir()))
}

pub fn is_of_kubernetes(path: &Path) -> bool {
    NODE_DIRECTORIES.iter().any(|directory| path.starts_with(directory))
}

impl Copies {
    pub fn add_root(&self, dir: &Path) {
        let name = dir.to_string_lossy().trim_end_matches('/').replace(':', "/");
        self.0.lock().unwrap_or_else(PoisonError::into_inner).dirs.insert(name, dir.into());
    }

    /// Adds the file that is at `path` on the node to the tree that is named `root`.
    pub fn add(&self, root: &str, path: &Path, content: Content<'_>) {
        let trees = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if path.components().all(|part| matches!(part, Component::Normal(_)))
            && let Err(error) = trees.add(root, path, content)
        {
            trees
                .failures
                .entry(root.into())
                .or_insert_with(|| format!("its node's files cannot be unpacked: {error}"));
        }
    }

    /// The trees that are whole, and why the others are not.
    pub fn roots(&self) -> (Vec<NodeRoot>, Vec<Unread>) {
        let trees = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for (link, target) in std::mem::take(&mut trees.links) {
            let scratch = trees.scratch.as_ref().map(TempDir::path);
            let is_under_link =
                link.ancestors().take_while(|above| Some(*above) != scratch).any(Path::is_symlink);
            if let Some(parent) = link.parent().filter(|_| !is_under_link) {
                // A file of the same name, which came later in the archive, wins.
                _ = fs::create_dir_all(parent).and_then(|()| symlink(target, &link));
            }
        }
        let whole =
            trees.dirs.iter().filter(|(name, dir)| !trees.failures.contains_key(*name) && is_node_root(dir));
        let roots = whole.map(|(name, dir)| NodeRoot { name: name.clone(), dir: dir.clone() }).collect();
        (roots, trees.failures.iter().map(|(name, error)| Unread::new(name, error)).collect())
    }
}

impl Trees {
    fn add(&mut self, root: &str, path: &Path, content: Content<'_>) -> io::Result<()> {
        let scratch = match &self.scratch {
            Some(scratch) => scratch,
            None => self
                .scratch
                .insert(tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir()?),
        };
        let next = scratch.path().join(self.dirs.len().to_string());
        let dir = self.dirs.entry(root.into()).or_insert(next);
        // A tree that is already on the disk is the user's, and is never written to.
        if !dir.starts_with(scratch.path()) {
            return Ok(());
        }
        let path = dir.join(path);
        self.bytes +=
            BLOCK_BYTES + if let Content::File { start, .. } = content { start.len() as u64 } else { 0 };
        if self.bytes > MAX_BYTES {
            return Err(io::Error::other("the bundle has over 1 GiB of such files"));
        }
        match content {
            Content::Link(target) => self.links.push((path, target)),
            Content::Directory => fs::create_dir_all(path)?,
            Content::File { start, bytes, mode } => {
                path.parent().map(fs::create_dir_all).transpose()?;
                let mut file = File::options()
                    .write(true)
                    .create(true)
                    .truncate(true)
                    .mode(mode & 0o755 | 0o600)
                    .open(path)?;
                file.write_all(start)?;
                file.set_len(bytes.min(MAX_BYTES))?;
            }
        }
        Ok(())
    }
}
