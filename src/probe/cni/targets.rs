//! What the CNI probe hands to the repairs. Paths are the node's own, not prefixed with a root.

use std::path::PathBuf;

/// A config with no `cniVersion`.
#[derive(Clone, Debug, PartialEq)]
pub struct Versionless {
    pub path: PathBuf,
    pub sha256: String,
    /// A version that suits the runtime and every plugin, if one is known to.
    pub version: Option<String>,
}

/// A config that begins with a byte order mark.
#[derive(Clone, Debug, PartialEq)]
pub struct ByteOrderMark {
    pub path: PathBuf,
    pub sha256: String,
}

/// containerd, as process `pid`, no longer watches the directory that is now at `conf_dir`.
#[derive(Clone, Debug, PartialEq)]
pub struct LostWatch {
    pub pid: u32,
    pub conf_dir: PathBuf,
}
