//! A pod sees only those of the node's directories that are mounted under its root.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::host::Root;

fn device(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|metadata| metadata.dev())
}

impl Root {
    /// False if `path` lies outside everything that is mounted, so that its absence proves nothing.
    pub fn sees(&self, path: impl AsRef<Path>) -> bool {
        if self.is_own() {
            return true;
        }
        // A root that is put together from mounts is itself a directory of the container's image.
        let image = device(Path::new("/"));
        let etc_is_mounted = device(&self.join("/etc")).is_some_and(|etc| Some(etc) != image);
        if device(self.dir()) != image || !etc_is_mounted {
            return true;
        }
        let path = self.canonical(&path).unwrap_or_else(|_| path.as_ref().into());
        path.ancestors().find_map(|ancestor| device(&self.join(ancestor))) != image
    }
}
