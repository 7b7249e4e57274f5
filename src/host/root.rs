//! A node's file system, seen at `/` or under another directory.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::memory::Memory;

/// The kernel's own limit.
const MAX_SYMLINKS: usize = 40;
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_DIRECTORY_ENTRIES: usize = 100_000;

/// Every method takes the path as the node spells it, and no symlink leads out of the root.
#[derive(Clone, Debug)]
pub struct Root {
    dir: PathBuf,
    live: bool,
    pub(super) memory: Memory,
}

impl PartialEq for Root {
    fn eq(&self, other: &Self) -> bool {
        (&self.dir, self.live) == (&other.dir, other.live)
    }
}

impl Eq for Root {}

/// Whether an error says that nothing is there, rather than that it cannot be read.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

impl Root {
    /// The machine that this process runs on.
    pub fn own() -> Self {
        Self { dir: "/".into(), live: true, memory: Memory::default() }
    }

    /// A running node mounted at `dir` if `live`, else a copy of one.
    pub fn at(dir: &Path, live: bool) -> io::Result<Self> {
        // The path is not made canonical, because the text of a link such as /proc/PID/root leads elsewhere.
        let dir = std::path::absolute(dir)?;
        if dir.is_file() {
            let advice =
                "Not a directory; if it is an archive, unpack it first, or give it to `nodehound scan`";
            return Err(io::Error::new(ErrorKind::NotADirectory, advice));
        }
        fs::read_dir(&dir)?;
        Ok(Self { dir, live, memory: Memory::default() })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// In a copy nothing may be executed, and absent run-time state proves nothing.
    pub fn is_live(&self) -> bool {
        self.live
    }

    /// Whether a kernel stands behind the root, which a scratch tree lacks even if it is called live.
    pub fn is_running_machine(&self) -> bool {
        self.live && super::process::is_procfs(&self.join("/proc"))
    }

    /// Whether this process's own system calls, such as `uname`, speak of the node.
    pub fn is_own(&self) -> bool {
        self.live && self.dir == Path::new("/")
    }

    /// Where the node's `path` is for this process, with no symlink followed.
    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.dir.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The node's own spelling of `path` with every symlink followed. The end need not exist.
    pub fn canonical(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        self.walk(path.as_ref(), |_| {})
    }

    /// Like [`Self::canonical`], and shows `visit` each entry on the way, as this process spells it.
    pub(super) fn walk(&self, path: &Path, mut visit: impl FnMut(&Path)) -> io::Result<PathBuf> {
        let names = |path: &Path| -> VecDeque<OsString> {
            let named = |part: &Component<'_>| matches!(part, Component::Normal(_) | Component::ParentDir);
            path.components().filter(named).map(|part| part.as_os_str().into()).collect()
        };
        let (mut done, mut left, mut links) = (PathBuf::from("/"), names(path), 0);
        while let Some(name) = left.pop_front() {
            if name == ".." {
                done.pop();
                continue;
            }
            done.push(name);
            self.refuse_hung(&done)?;
            let entry = self.join(&done);
            visit(&entry);
            match fs::read_link(entry) {
                Ok(_) if links == MAX_SYMLINKS => return Err(Errno::ELOOP.into()),
                Ok(target) => {
                    links += 1;
                    done.pop();
                    if target.is_absolute() {
                        done = "/".into();
                    }
                    left = names(&target).into_iter().chain(left).collect();
                }
                Err(error) if error.kind() == ErrorKind::InvalidInput || is_absent(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    /// Where the node's `path` is for this process, with symlinks followed inside the root.
    pub fn resolve(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        if self.is_own() {
            self.refuse_hung(path.as_ref())?;
            return Ok(self.join(path));
        }
        Ok(self.join(self.canonical(path)?))
    }

    pub fn metadata(&self, path: impl AsRef<Path>) -> io::Result<Metadata> {
        fs::metadata(self.resolve(path)?)
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.metadata(path).is_ok()
    }

    /// Opens a regular file. Opening a FIFO could block, and opening a device could act on it.
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let regular = |metadata: Metadata| match metadata.file_type() {
            kind if kind.is_file() => Ok(()),
            kind if kind.is_dir() => Err(Errno::EISDIR.into()),
            _ => Err(io::Error::new(ErrorKind::InvalidInput, "not a regular file")),
        };
        let path = self.resolve(path)?;
        regular(fs::metadata(&path)?)?;
        let flags = OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let file = File::options().read(true).custom_flags(flags.bits()).open(&path)?;
        regular(file.metadata()?)?;
        Ok(file)
    }

    /// Fails with [`ErrorKind::FileTooLarge`] past `max_bytes`.
    pub fn read(&self, path: impl AsRef<Path>, max_bytes: usize) -> io::Result<Vec<u8>> {
        // The files of /proc tell no size, and would otherwise be read 32 bytes at a time.
        let mut bytes = Vec::with_capacity(1000);
        self.open(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > max_bytes {
            return Err(io::Error::new(ErrorKind::FileTooLarge, format!("larger than {max_bytes} bytes")));
        }
        Ok(bytes)
    }

    /// A small text file, with invalid bytes replaced.
    pub fn read_text(&self, path: impl AsRef<Path>) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.read(path, MAX_TEXT_BYTES)?).into_owned())
    }

    /// The names in a directory, in byte order.
    pub fn list(&self, dir: impl AsRef<Path>) -> io::Result<Vec<OsString>> {
        let entries = fs::read_dir(self.resolve(dir)?)?.take(MAX_DIRECTORY_ENTRIES + 1);
        let mut names = entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        if names.len() > MAX_DIRECTORY_ENTRIES {
            return Err(io::Error::other(format!("more than {MAX_DIRECTORY_ENTRIES} entries")));
        }
        names.sort_unstable();
        Ok(names)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn scratch() -> (tempfile::TempDir, Root) {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("etc")).unwrap();
        fs::write(dir.path().join("etc/passwd"), "inside").unwrap();
        let root = Root::at(dir.path(), false).unwrap();
        (dir, root)
    }

    #[test]
    fn symlinks_stay_inside_the_root() {
        let (dir, root) = scratch();
        symlink("/etc/passwd", dir.path().join("absolute")).unwrap();
        symlink("../../../../../etc", dir.path().join("climbing")).unwrap();
        for path in ["/absolute", "/climbing/passwd", "/../../etc/passwd"] {
            assert_eq!(root.read_text(path).unwrap(), "inside");
        }
    }

    #[test]
    fn loops_fifos_and_huge_files_are_errors() {
        let (dir, root) = scratch();
        symlink("loop", dir.path().join("loop")).unwrap();
        nix::unistd::mkfifo(&dir.path().join("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        assert_eq!(root.open("/loop").unwrap_err().raw_os_error(), Some(Errno::ELOOP as i32));
        assert_eq!(root.open("/fifo").unwrap_err().to_string(), "not a regular file");
        assert_eq!(root.read("/etc/passwd", 3).unwrap_err().kind(), ErrorKind::FileTooLarge);
    }
}
