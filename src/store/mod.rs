//! What nodehound keeps in its state directory.

mod checkpoint;
mod history;
mod lock;
mod outbox;
pub mod silences;

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use checkpoint::Checkpoint;
pub use history::{History, HistoryFile, Record};
pub use lock::DaemonLock;
pub use outbox::{Numbered, Outbox};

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

    pub fn save(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.replace(name, |out| Ok(serde_json::to_writer(out, value)?))
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        Root::own().read(self.file(name), MAX_FILE_BYTES)
    }

    fn load<T>(&self, name: &str, parse: Parser<T>) -> Result<Option<T>, LoadError> {
        match self.read(name) {
            Ok(bytes) => parse(&bytes).map(Some).map_err(LoadError::Damaged),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Err(LoadError::Unreadable(error))
            }
            Err(error) => Err(LoadError::Damaged(error.to_string())),
        }
    }

    /// A file that cannot be used is kept under another name, so that nothing is lost.
    pub fn load_or_set_aside<T>(&self, name: &str, parse: Parser<T>) -> io::Result<Option<T>> {
        match self.load(name, parse) {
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

/// Reads a stored file in any of its versions, or says why it cannot.
pub type Parser<T> = fn(&[u8]) -> Result<T, String>;

/// The format version of a stored JSON document. It fails for one that is later than `newest`.
pub fn version(bytes: &[u8], newest: u32) -> Result<u32, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match from_json(bytes)? {
        Versioned { version } if (1..=newest).contains(&version) => Ok(version),
        Versioned { version } => {
            Err(format!("it has format version {version}, and this release reads up to {newest}"))
        }
    }
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    serde_json::from_slice(bytes).map_err(|error| error.to_string())
}
