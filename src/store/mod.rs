//! What nodehound keeps in its state directory.

mod checkpoint;
mod lock;
mod outbox;
mod repairs;

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use checkpoint::Checkpoint;
pub use lock::DaemonLock;
pub use outbox::Outbox;
pub use repairs::{Phase, RepairLog, RepairRecord, Step};

use crate::host::write::{self, Access};
use crate::host::{Root, is_absent};

const MAX_FILE_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct StateDir(PathBuf);

/// Why a stored file was not loaded.
#[derive(Debug)]
pub enum LoadError {
    Unreadable(io::Error),
    Damaged(String),
}

impl StateDir {
    pub fn new(path: &Path) -> Self {
        Self(std::path::absolute(path).unwrap_or_else(|_| path.into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)
    }

    /// Opens a file for reading and writing, making it if need be. Only its owner may read it.
    pub fn open(&self, name: &str) -> io::Result<File> {
        File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(self.file(name))
    }

    /// After a crash or a power cut, the file is wholly old or wholly new.
    pub fn replace(&self, name: &str, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        write::replace(&self.file(name), Access::Private, fill)
    }

    fn save(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.replace(name, |out| Ok(serde_json::to_writer(out, value)?))
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        Root::own().read(self.file(name), MAX_FILE_BYTES)
    }

    fn load<T: DeserializeOwned>(&self, name: &str, version: u32) -> Result<Option<T>, LoadError> {
        match self.read(name) {
            Ok(bytes) => parse(&bytes, version).map(Some).map_err(LoadError::Damaged),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Err(LoadError::Unreadable(error))
            }
            Err(error) => Err(LoadError::Damaged(error.to_string())),
        }
    }

    /// A file that cannot be used is kept under another name, so that nothing is lost.
    fn load_or_set_aside<T: DeserializeOwned>(&self, name: &str, version: u32) -> io::Result<Option<T>> {
        match self.load(name, version) {
            Ok(loaded) => Ok(loaded),
            Err(LoadError::Unreadable(error)) => Err(error),
            Err(LoadError::Damaged(cause)) => {
                let (path, aside) = (self.file(name), self.file(&format!("{name}.damaged")));
                _ = fs::rename(&path, &aside);
                log::warn!(
                    "{} is damaged ({cause}); starting afresh, with it set aside as {}",
                    path.display(),
                    aside.display()
                );
                Ok(None)
            }
        }
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8], known: u32) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_slice(bytes).map_err(|error| error.to_string())? {
        Versioned { version } if version == known => {
            serde_json::from_slice(bytes).map_err(|error| error.to_string())
        }
        Versioned { version } => {
            Err(format!("it has format version {version}, and this release reads {known}"))
        }
    }
}
