//! Sets the static hostname or the kernel's.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Act;
use crate::fix::replace;
use crate::host::hostname::{self, STATIC_FILE};
use crate::host::write::{self, Access};
use crate::host::{Root, systemd};
use crate::text::sha256;

/// The name in /etc/hostname, or an empty one.
pub fn static_name(root: &Root) -> Result<String> {
    Ok(hostname::read_static(root).context("cannot read /etc/hostname")?.unwrap_or_default())
}

pub fn kernel_name(root: &Root) -> Result<String> {
    hostname::current(root, None).context("cannot read the kernel hostname")
}

/// If /etc/hostname was there, its bytes are in the backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StaticHostname {
    pub before: String,
    pub after: String,
}

impl Act for StaticHostname {
    fn apply(&self, root: &Root, _: &[u8]) -> Result<()> {
        systemd::set_static_hostname(root, &self.after)
    }

    fn is_in_effect(&self, root: &Root) -> bool {
        static_name(root).is_ok_and(|name| name == self.after)
    }

    fn revert(&self, root: &Root, backup: &dyn Fn() -> Result<Vec<u8>>) -> Result<()> {
        let kernel = kernel_name(root).ok();
        systemd::set_static_hostname(root, &self.before)?;
        if let Ok(bytes) = backup() {
            restore_spelling(root, &bytes).unwrap_or_else(|error| log::warn!("{error:#}"));
        }
        // With no static name left, hostnamed would fall back to "localhost".
        kernel
            .filter(|_| self.before.is_empty())
            .map_or(Ok(()), |kernel| systemd::set_kernel_hostname(root, &kernel))
    }

    fn object(&self) -> String {
        "the hostname".into()
    }

    fn reverted(&self) -> String {
        match self.before.as_str() {
            "" => "there is no static hostname again".into(),
            before => format!("the static hostname is {before} again"),
        }
    }
}

/// hostnamed writes the bare name, but the file may have had comments, or have been empty.
fn restore_spelling(root: &Root, bytes: &[u8]) -> Result<()> {
    let path = &root.canonical(STATIC_FILE)?;
    match replace::hash(root, path) {
        Some(hash) if hash == sha256(bytes) => Ok(()),
        Some(hash) => replace::replace(root, path, &hash, bytes),
        None => write::replace(&root.join(path), Access::Inherited, |out| out.write_all(bytes))
            .with_context(|| format!("cannot write {STATIC_FILE}")),
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelHostname {
    pub before: String,
    pub after: String,
}

impl Act for KernelHostname {
    fn apply(&self, root: &Root, _: &[u8]) -> Result<()> {
        systemd::set_kernel_hostname(root, &self.after)
    }

    fn is_in_effect(&self, root: &Root) -> bool {
        kernel_name(root).is_ok_and(|name| name == self.after)
    }

    fn revert(&self, root: &Root, _: &dyn Fn() -> Result<Vec<u8>>) -> Result<()> {
        systemd::set_kernel_hostname(root, &self.before)
    }

    fn object(&self) -> String {
        "the hostname".into()
    }

    fn reverted(&self) -> String {
        format!("the kernel hostname is {} again", self.before)
    }
}
