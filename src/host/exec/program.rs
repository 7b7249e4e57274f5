//! Decides whether a program of the node may be run, and builds the command that runs it.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs, io};

use nix::errno::Errno;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{getegid, geteuid};

use super::format::{Format, format};
use crate::host::Root;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const LIBRARY_DIRS: [&str; 8] = [
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib/aarch64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
];

/// Why a program is not run.
#[derive(Debug)]
pub enum Refusal {
    Copy,
    Untrusted,
    Unreadable(io::Error),
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Copy => out.write_str("nothing in a copy is run"),
            Self::Untrusted => out.write_str("it is not run, since a user other than root could change it"),
            Self::Unreadable(error) => error.fmt(out),
        }
    }
}

impl std::error::Error for Refusal {}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

/// The command for the node's program at `path`, in `/` and with only `PATH` in its environment.
pub fn command(root: &Root, path: &Path) -> Result<Command, Refusal> {
    if !root.is_live() {
        return Err(Refusal::Copy);
    }
    // The kernel looks for an interpreter in nodehound's own root, and a pod's image has none.
    let (interpreter, loader) = match format(&root.open(path)?)? {
        Format::Elf { loader: Some(loader), .. } if !root.is_own() => (None, find_loader(root, &loader)),
        Format::Elf { loader, .. } => (loader, None),
        Format::Script { interpreter } => (Some(interpreter), None),
        Format::Unusable(_) => (None, None),
    };
    let interpreter = interpreter.filter(|interpreter| root.is_own() && root.exists(interpreter));
    let mut parts = [Some(path), interpreter.as_deref(), loader.as_deref()].into_iter().flatten();
    if !parts.all(|part| is_trusted(root, part)) {
        return Err(Refusal::Untrusted);
    }
    let mut command = match loader {
        Some(ref loader) => through_loader(root, path, loader)?,
        None => {
            // k3s's programs are links to one binary, which goes by the name that it is called with.
            let mut command = Command::new(root.resolve(path)?);
            command.arg0(path);
            command
        }
    };
    command.env_clear().env("PATH", PATH).current_dir("/");
    Ok(command)
}

/// The same for a program in nodehound's own `PATH`.
pub fn own_command(name: &str) -> Result<Command, Refusal> {
    let dirs = env::var_os("PATH").unwrap_or_else(|| PATH.into());
    let mut places = env::split_paths(&dirs).filter(|dir| dir.is_absolute()).map(|dir| dir.join(name));
    let path = places.find(|path| path.is_file()).ok_or_else(|| io::Error::from(Errno::ENOENT))?;
    command(&Root::own(), &path)
}

/// The same for a user's script. In a pod that is the container's own file, or else the node's.
pub fn script_command(root: &Root, path: &Path) -> Result<Command, Refusal> {
    let own = Root::own();
    command(if root.is_live() && own.exists(path) { &own } else { root }, path)
}

/// The kubelet gives a ConfigMap's directory the mode 0777, but keeps it where only root can go, and
/// mounts it read-only.
fn is_config_map(root: &Root, dir: &Path) -> bool {
    let is_read_only = || statvfs(dir).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_RDONLY));
    let is_mount_point = || Some(fs::metadata(dir).ok()?.dev() != fs::metadata(dir.parent()?).ok()?.dev());
    let is_roots = || fs::metadata(dir).is_ok_and(|found| found.uid() == 0);
    root.is_own()
        && dir.join("..data").is_symlink()
        && is_roots()
        && is_read_only()
        && is_mount_point() == Some(true)
}

/// Whether only root and nodehound's own user can change the file, or any directory or link on the way.
fn is_trusted(root: &Root, path: &Path) -> bool {
    let is_safe = |entry: fs::Metadata| {
        let is_sticky = entry.is_dir() && entry.mode() & 0o1000 != 0;
        let strangers_write = match entry.gid() {
            _ if entry.is_symlink() || is_sticky => 0,
            group if group == 0 || group == getegid().as_raw() => 0o002,
            _ => 0o022,
        };
        [0, geteuid().as_raw()].contains(&entry.uid()) && entry.mode() & strangers_write == 0
    };
    let mut all_safe = fs::metadata(root.dir()).is_ok_and(is_safe);
    let walked = root.walk(path, |entry| {
        all_safe &= fs::symlink_metadata(entry).is_ok_and(is_safe) || is_config_map(root, entry)
    });
    walked.is_ok() && all_safe
}

/// A pod may have the node's /usr, but not the links from /lib and /lib64 into it.
fn find_loader(root: &Root, named: &Path) -> Option<PathBuf> {
    let name = named.file_name()?;
    let elsewhere = LIBRARY_DIRS.iter().map(|dir| Path::new(dir).join(name));
    [named.to_owned()].into_iter().chain(elsewhere).find(|place| root.exists(place))
}

fn through_loader(root: &Root, path: &Path, loader: &Path) -> io::Result<Command> {
    let (program, loader) = (root.resolve(path)?, root.resolve(loader)?);
    let usual = LIBRARY_DIRS.iter().filter(|dir| is_trusted(root, Path::new(dir)));
    let dirs = loader.parent().map(Path::to_owned).into_iter();
    let libraries = env::join_paths(dirs.chain(usual.filter_map(|dir| root.resolve(dir).ok())));
    let mut command = Command::new(&loader);
    command.arg("--library-path").arg(libraries.map_err(io::Error::other)?);
    // Only newer loaders have this option, so it is left out where the name is right anyway.
    if program.file_name() != path.file_name() {
        command.arg("--argv0").arg(path);
    }
    command.arg(program);
    Ok(command)
}
