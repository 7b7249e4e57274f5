//! Makes, detects and reverts single steps. Each can be repeated after a crash.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::{FsFlags, statvfs};

use super::hostname::{kernel_name, static_name};
use super::replace;
use crate::host::hostname::STATIC_FILE;
use crate::host::write::{self, Access};
use crate::host::{Root, systemd, wait_until};
use crate::model::text::sha256;
use crate::store::Step;

const RESTART_PATIENCE: Duration = Duration::from_secs(100);

/// Refuses what is sure to fail, before it costs an attempt.
pub fn check_access(root: &Root, step: &Step) -> Result<()> {
    let Step::ReplaceFile { path, .. } = step else { return Ok(()) };
    let mount = root.resolve(path).ok().and_then(|file| statvfs(&file).ok());
    ensure!(
        !mount.is_some_and(|mount| mount.flags().contains(FsFlags::ST_RDONLY)),
        "{} is mounted read-only; the DaemonSet gets write access when the repair is turned on",
        path.display()
    );
    Ok(())
}

/// `content` is the new content of the file, if the step replaces one.
pub fn apply(root: &Root, step: &Step, content: &[u8]) -> Result<()> {
    match step {
        Step::ReplaceFile { path, before, .. } => replace::replace(root, path, before, content),
        Step::StaticHostname { after, .. } => systemd::set_static_hostname(root, after),
        Step::KernelHostname { after, .. } => systemd::set_kernel_hostname(root, after),
        Step::Restart { unit, .. } => {
            systemd::try_restart(root, unit).with_context(|| format!("cannot restart {unit}"))
        }
    }
}

pub fn is_in_effect(root: &Root, step: &Step) -> bool {
    match step {
        Step::ReplaceFile { path, after, .. } => replace::hash(root, path).as_ref() == Some(after),
        Step::StaticHostname { after, .. } => static_name(root).is_ok_and(|name| name == *after),
        Step::KernelHostname { after, .. } => kernel_name(root).is_ok_and(|name| name == *after),
        Step::Restart { unit, pid } => {
            systemd::unit_state(root, unit).is_ok_and(|state| state.main_pid != *pid)
        }
    }
}

/// Whether the unit that the step restarts, if any, runs again.
pub fn comes_back(root: &Root, step: &Step) -> bool {
    let Step::Restart { unit, pid } = step else { return true };
    wait_until(RESTART_PATIENCE, || {
        systemd::unit_state(root, unit)
            .is_ok_and(|state| state.active_state == "active" && state.main_pid != *pid)
    })
}

/// Reverts the steps that are in effect. A restart cannot be, and what others have changed since stays.
pub fn revert(root: &Root, steps: &[Step], backup: impl Fn() -> Result<Vec<u8>>) -> Result<()> {
    for step in steps {
        if let Step::ReplaceFile { path, .. } = step {
            replace::discard_draft(root, path);
        }
    }
    // Changing the static name can move the kernel's, so which are in effect is settled first.
    let in_effect: Vec<_> =
        steps.iter().filter(|step| is_reversible(step) && is_in_effect(root, step)).collect();
    let kernel = kernel_name(root).ok();
    for step in &in_effect {
        match step {
            Step::ReplaceFile { path, before, after } => {
                let bytes = backup()?;
                ensure!(sha256(&bytes) == *before, "the backup of {} is damaged", path.display());
                replace::replace(root, path, after, &bytes)?;
            }
            Step::StaticHostname { before, .. } => {
                systemd::set_static_hostname(root, before)?;
                if let Ok(bytes) = backup() {
                    restore_spelling(root, &bytes).unwrap_or_else(|error| log::warn!("{error:#}"));
                }
                // With the pin gone, hostnamed would fall back to "localhost".
                if let Some(kernel) = kernel.as_ref().filter(|_| before.is_empty()) {
                    systemd::set_kernel_hostname(root, kernel)?;
                }
            }
            Step::KernelHostname { before, .. } => systemd::set_kernel_hostname(root, before)?,
            Step::Restart { .. } => {}
        }
    }
    Ok(())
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

pub fn is_reversible(step: &Step) -> bool {
    !matches!(step, Step::Restart { .. })
}
