//! The changes that a repair can make to a node. Actions are stored in the repair log, each with
//! all that is needed to tell whether it was made and to revert it.
//!
//! The daemon holds no right for the sake of an action. An action that needs more than writing a
//! file asks systemd, which does the work outside the daemon's sandbox.

mod file;
mod hostname;
mod leases;
mod restart;
mod sysctl;

use std::path::Path;

use anyhow::{Result, bail, ensure};
pub use file::ReplaceFile;
pub use hostname::{KernelHostname, StaticHostname, kernel_name, static_name};
pub use leases::RemoveLeases;
use nix::sys::statvfs::{FsFlags, statvfs};
pub use restart::Restart;
use serde::{Deserialize, Serialize};
pub use sysctl::EnableSysctls;

use crate::host::Root;

/// Every method can be called again after a crash.
pub trait Act {
    /// Refuses what is sure to fail, before it costs an attempt.
    fn check_access(&self, _root: &Root) -> Result<()> {
        Ok(())
    }

    /// `content` is the new content of the file, if the action writes one.
    fn apply(&self, root: &Root, content: &[u8]) -> Result<()>;

    fn is_in_effect(&self, root: &Root) -> bool;

    /// Waits for what the action has set off, and says whether that succeeded.
    fn completes(&self, _root: &Root) -> bool {
        true
    }

    fn is_reversible(&self) -> bool {
        true
    }

    /// Removes what an attempt that was cut short may have left behind.
    fn clean_up(&self, _root: &Root) {}

    /// `backup` reads the old bytes that the plan gave for this action.
    fn revert(&self, root: &Root, backup: &dyn Fn() -> Result<Vec<u8>>) -> Result<()>;

    /// The thing that it changes, as a message names it.
    fn object(&self) -> String;

    /// What is so once it has been reverted.
    fn reverted(&self) -> String;
}

fn check_writable(root: &Root, path: &Path) -> Result<()> {
    let mount = root.resolve(path).ok().and_then(|file| statvfs(&file).ok());
    ensure!(
        !mount.is_some_and(|mount| mount.flags().contains(FsFlags::ST_RDONLY)),
        "{} is mounted read-only; the DaemonSet gets write access when the repair is turned on",
        path.display()
    );
    Ok(())
}

macro_rules! actions {
    ($($name:ident),+ $(,)?) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Action {
            $($name($name),)+
            /// A later release wrote this one. It is kept as it is, so that a downgrade loses nothing.
            #[serde(untagged)]
            Unknown(Unknown),
        }

        impl std::ops::Deref for Action {
            type Target = dyn Act;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$name(action) => action,)+
                    Self::Unknown(action) => action,
                }
            }
        }

        $(impl From<$name> for Action {
            fn from(action: $name) -> Self {
                Self::$name(action)
            }
        })+
    };
}

actions!(ReplaceFile, StaticHostname, KernelHostname, Restart, EnableSysctls, RemoveLeases);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unknown(serde_json::Value);

impl Act for Unknown {
    fn apply(&self, _: &Root, _: &[u8]) -> Result<()> {
        bail!("this release does not know that action")
    }

    fn is_in_effect(&self, _: &Root) -> bool {
        true
    }

    fn revert(&self, root: &Root, _: &dyn Fn() -> Result<Vec<u8>>) -> Result<()> {
        self.apply(root, &[])
    }

    fn object(&self) -> String {
        "what a later release changed".into()
    }

    fn reverted(&self) -> String {
        format!("{} is as it was", self.object())
    }
}
