//! Replaces the content of a file.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Act, check_writable};
use crate::fix::replace;
use crate::host::Root;
use crate::text::sha256;

/// `before` and `after` are the hashes of the content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplaceFile {
    pub path: PathBuf,
    pub before: String,
    pub after: String,
}

impl Act for ReplaceFile {
    fn check_access(&self, root: &Root) -> Result<()> {
        check_writable(root, &self.path)
    }

    fn apply(&self, root: &Root, content: &[u8]) -> Result<()> {
        replace::replace(root, &self.path, &self.before, content)
    }

    fn is_in_effect(&self, root: &Root) -> bool {
        replace::hash(root, &self.path).as_ref() == Some(&self.after)
    }

    fn clean_up(&self, root: &Root) {
        replace::discard_draft(root, &self.path);
    }

    fn revert(&self, root: &Root, backup: &dyn Fn() -> Result<Vec<u8>>) -> Result<()> {
        let bytes = backup()?;
        ensure!(sha256(&bytes) == self.before, "the backup of {} is damaged", self.path.display());
        replace::replace(root, &self.path, &self.after, &bytes)
    }

    fn object(&self) -> String {
        self.path.display().to_string()
    }

    fn reverted(&self) -> String {
        format!("{} has its old bytes again", self.path.display())
    }
}
