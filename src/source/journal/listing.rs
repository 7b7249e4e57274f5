//! Which journal files a node has.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::host::{Root, is_absent};

pub const VOLATILE: &str = "/run/log/journal";
pub const PERSISTENT: &str = "/var/log/journal";

const MAX_DIRECTORIES: usize = 64;
const MAX_FILES: usize = 4096;

#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    /// Those to watch, present or not.
    pub dirs: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
    /// Directories that could not be listed, and why.
    pub errors: Vec<(PathBuf, (ErrorKind, String))>,
}

impl Listing {
    /// Only a service that runs as a regular user logs to a user's journal.
    pub fn of(root: &Root, with_users: bool) -> Self {
        let mut listing = Self::default();
        let machine = root.read_text("/etc/machine-id").unwrap_or_default();
        for top in [VOLATILE, PERSISTENT].map(Path::new) {
            let mut machines = listing.add(root, top, with_users);
            machines.retain(|name| is_machine_id(name));
            // The others in /var are containers', or were left in the image that this node came from.
            if top == PERSISTENT && machines.iter().any(|name| name == machine.trim()) {
                machines = vec![machine.trim().into()];
            }
            for name in machines.iter().take(MAX_DIRECTORIES) {
                listing.add(root, &top.join(name), with_users);
            }
        }
        listing
    }

    /// The files of one directory, and of the machines' directories in it.
    pub fn of_dir(root: &Root, dir: &Path) -> Self {
        let mut listing = Self::default();
        for name in
            listing.add(root, dir, true).iter().filter(|name| is_machine_id(name)).take(MAX_DIRECTORIES)
        {
            listing.add(root, &dir.join(name), true);
        }
        listing
    }

    /// Adds a directory and its journal files, and returns all of its names.
    fn add(&mut self, root: &Root, dir: &Path, with_users: bool) -> Vec<OsString> {
        self.dirs.push(dir.into());
        let names = root.list(dir).unwrap_or_else(|error| {
            if !is_absent(&error) {
                self.errors.push((dir.into(), (error.kind(), error.to_string())));
            }
            Vec::new()
        });
        let is_wanted = |name: &[u8]| {
            (name.ends_with(b".journal") || name.ends_with(b".journal~"))
                && (with_users || !name.starts_with(b"user-"))
        };
        let mut files: Vec<_> =
            names.iter().filter(|name| is_wanted(name.as_bytes())).map(|name| dir.join(name)).collect();
        // The files being written come first, then the archives from the newest.
        files.reverse();
        files.sort_by_key(|path| is_archived(path));
        files.truncate(MAX_FILES);
        self.files.append(&mut files);
        names
    }
}

fn is_machine_id(name: &OsStr) -> bool {
    name.len() == 32 && name.as_bytes().iter().all(u8::is_ascii_hexdigit)
}

/// journald never writes to a file again once it has put an `@` in its name.
pub fn is_archived(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().contains(&b'@')) || is_set_aside(path)
}

/// journald itself found the file unclean, as after a power cut.
pub fn is_set_aside(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b"~")
}
