//! The one way to replace a file. A reader sees it wholly old or wholly new, also after a power cut.
//!
//! Paths are as this process spells them, and name the directory entry itself.

mod contest;
mod swap;
#[cfg(test)]
mod tests;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use xattr::FileExt;

/// Leaves room for a suffix within the 255 bytes of a file name.
const MAX_STEM_BYTES: usize = 200;

/// Who owns the new file, and who may read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only nodehound's own user.
    Private,
    /// As for the old file, with its SELinux label and other attributes. With no old file, mode 644.
    Inherited,
}

/// Replaces or makes a file, whatever it holds by now.
pub fn replace(
    path: &Path,
    access: Access,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let is_new = access == Access::Inherited && create_empty(path)?;
    let attempt = || {
        let old = (access == Access::Inherited).then(|| open(path)).transpose()?;
        let draft = Draft::write(path, old.as_ref(), fill)?;
        fs::rename(&draft.0, path)
    };
    attempt().inspect_err(|_| _ = is_new.then(|| fs::remove_file(path)))?;
    sync_parent(path)
}

/// Replaces a file that others may write too, if its content `is_expected`. If another writer comes
/// first or meanwhile, its version stays, and this fails.
pub fn replace_unchanged(path: &Path, content: &[u8], is_expected: impl Fn(&[u8]) -> bool) -> io::Result<()> {
    contest::replace(path, content, &is_expected, &swap::swap)
}

/// Clears up after a write to `path` that a crash cut short.
pub fn recover(path: &Path) {
    swap::recover(path);
    _ = fs::remove_file(beside(path, "tmp"));
}

/// The new content, on disk under another name. Whatever has that name is removed with the value.
struct Draft(PathBuf);

impl Draft {
    fn write(
        path: &Path,
        like: Option<&File>,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let draft = Self(beside(path, "tmp"));
        _ = fs::remove_file(&draft.0);
        let file = File::options().write(true).create_new(true).mode(0o600).open(&draft.0)?;
        let mut buffered = BufWriter::new(&file);
        fill(&mut buffered)?;
        buffered.flush()?;
        like.map_or(Ok(()), |old| copy_attributes(old, &file))?;
        file.sync_all()?;
        Ok(draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

/// A name in the file's own directory, because containerd misses a move from elsewhere. No runtime
/// loads a file with such an extension.
fn beside(path: &Path, extension: &str) -> PathBuf {
    let stem = path.file_name().unwrap_or_default().as_bytes();
    let mut name = OsString::from(".");
    name.push(OsStr::from_bytes(&stem[..stem.len().min(MAX_STEM_BYTES)]));
    name.push(format!(".nodehound.{extension}"));
    path.with_file_name(name)
}

/// Follows no link, and does not block on a FIFO.
fn open(path: &Path) -> io::Result<File> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    File::options().read(true).custom_flags(flags.bits()).open(path)
}

/// Makes the file if there is none, and says whether it did. SELinux labels a file such as
/// /etc/hostname by the name that it is created with, so a draft alone would get the wrong label.
fn create_empty(path: &Path) -> io::Result<bool> {
    match File::options().write(true).create_new(true).mode(0o644).open(path) {
        Ok(file) => file.set_permissions(Permissions::from_mode(0o644)).map(|()| true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error),
    }
}

fn copy_attributes(old: &File, new: &File) -> io::Result<()> {
    let (wanted, made) = (old.metadata()?, new.metadata()?);
    if (made.uid(), made.gid()) != (wanted.uid(), wanted.gid()) {
        fchown(new, Some(wanted.uid()), Some(wanted.gid()))?;
    }
    // These two attributes vouch for the old content, and the kernel makes them anew.
    let carries_over = |name: &OsString| name != "security.ima" && name != "security.evm";
    for name in old.list_xattr().into_iter().flatten().filter(carries_over) {
        let present = new.get_xattr(&name).ok().flatten();
        if let Some(value) = old.get_xattr(&name)?.filter(|value| present.as_ref() != Some(value)) {
            new.set_xattr(&name, &value)?;
        }
    }
    new.set_permissions(wanted.permissions())
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(path.with_file_name("."))?.sync_all()
}
