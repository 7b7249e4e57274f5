//! Turns network sysctls on.

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use super::Act;
use crate::host::{Root, systemd};
use crate::probe::network::sysctl;

const PROGRAMS: [&str; 2] = ["/usr/sbin/sysctl", "/sbin/sysctl"];

/// Paths are below /proc/sys/net.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnableSysctls {
    pub paths: Vec<String>,
    /// The switches that are on already, and that the kernel turns off together with one of `paths`.
    pub coupled: Vec<String>,
}

/// A link that has gone meanwhile has taken its sysctls with it.
fn write(root: &Root, paths: &[String], value: u8) -> Result<()> {
    let file = |path: &String| root.join(format!("/proc/sys/net/{path}"));
    let paths: Vec<_> = paths.iter().filter(|path| file(path).exists()).collect();
    if paths.iter().all(|path| access(&file(path), AccessFlags::W_OK).is_ok()) {
        return paths.iter().try_for_each(|path| {
            std::fs::write(file(path), value.to_string())
                .with_context(|| format!("cannot set {}", sysctl::key(path)))
        });
    }
    // The service and the pod both have /proc/sys read-only.
    let program =
        PROGRAMS.into_iter().find(|path| root.exists(path)).context("the node has no sysctl command")?;
    let assignments = paths.iter().map(|path| format!("{}={value}", sysctl::key(path)));
    let command: Vec<_> =
        [program, "-q", "-e", "-w"].map(String::from).into_iter().chain(assignments).collect();
    systemd::run_with_net_admin(root, &command)
}

impl Act for EnableSysctls {
    fn apply(&self, root: &Root, _: &[u8]) -> Result<()> {
        write(root, &self.paths, 1)
    }

    fn is_in_effect(&self, root: &Root) -> bool {
        self.paths.iter().all(|path| sysctl::read(root, path) != Some(0))
    }

    fn revert(&self, root: &Root, _: &dyn Fn() -> Result<Vec<u8>>) -> Result<()> {
        write(root, &self.paths, 0)?;
        write(root, &self.coupled, 1)
    }

    fn object(&self) -> String {
        self.paths.iter().map(|path| sysctl::key(path)).collect::<Vec<_>>().join(", ")
    }

    fn reverted(&self) -> String {
        format!("{} is 0 again", self.object())
    }
}
