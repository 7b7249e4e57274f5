//! Replaces a file so that a runtime notices, and never sees a part of it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};

use crate::host::{Root, write};
use crate::text::sha256;

pub const MAX_FILE_BYTES: usize = 1 << 20;
/// Release 0.1.0 gave every draft this name, and a crash may have left one.
const OLD_DRAFT: &str = ".nodehound.tmp";

/// The directory entry itself, not what it may link to.
pub fn locate(root: &Root, path: &Path) -> io::Result<PathBuf> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(root.resolve(dir)?.join(name))
}

pub fn hash(root: &Root, path: &Path) -> Option<String> {
    root.read(path, MAX_FILE_BYTES).ok().map(|bytes| sha256(&bytes))
}

/// Clears up after a replacement that a crash cut short.
pub fn discard_draft(root: &Root, path: &Path) {
    if let Ok(entry) = locate(root, path) {
        write::recover(&entry);
        _ = fs::remove_file(entry.with_file_name(OLD_DRAFT));
    }
}

/// Puts `content` in place of a file whose hash is still `expected`.
pub fn replace(root: &Root, path: &Path, expected: &str, content: &[u8]) -> Result<()> {
    let attempt = || -> Result<()> {
        let entry = locate(root, path)?;
        ensure!(!entry.is_symlink(), "it has become a symbolic link");
        ensure!(entry.is_file(), "it has been removed, or is no longer a regular file");
        Ok(write::replace_unchanged(&entry, content, |old| sha256(old) == expected)?)
    };
    discard_draft(root, path);
    attempt().with_context(|| format!("cannot replace {}", path.display()))
}
