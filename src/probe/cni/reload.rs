//! A good config that the runtime has not loaded, or would not load again.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, statfs};

use super::LostWatch;
use super::findings::{Findings, NOT_LOADED};
use super::node::{Node, unchanged_for};
use super::select::Winner;
use crate::config::RuntimeKind;
use crate::host::process;
use crate::model::{Fault, Outcome, Severity, Wait, variant};
use crate::probe::Logged;

/// The slowest runtime reloads every 5 s, the kubelet asks it as often, and its last complaint counts
/// for 20 s more.
const GRACE_PERIOD: Duration = Duration::from_secs(40);
const MAX_DESCRIPTORS: usize = 100_000;
/// How containerd, dockershim and CRI-O say that they have no config. From spec 1.1.0 a runtime is also
/// not ready when a plugin refuses STATUS, and it then passes on that plugin's words instead.
const NO_CONFIG_LOADED: [&str; 5] = [
    "cni plugin not initialized",
    "cni config uninitialized",
    "no cni configuration file",
    "missing cni default network",
    "no network config found",
];

pub struct Reload {
    /// How long the runtime has to load a config before it is said to have missed it.
    pub grace_period: Duration,
    /// The descriptor that last held containerd's watch, which saves a search through all of them.
    descriptor: Option<String>,
    pub rerun_after: Option<Duration>,
}

impl Default for Reload {
    fn default() -> Self {
        Self { grace_period: GRACE_PERIOD, descriptor: None, rerun_after: None }
    }
}

impl Reload {
    pub fn judge(
        &mut self,
        node: &Node<'_>,
        winner: &Winner,
        not_ready: Option<&Logged>,
        found: &mut Findings,
    ) {
        let conf_dir = &node.layout.cni.conf_dir;
        let complaint = not_ready.filter(|lines| says_no_config_is_loaded(lines));
        let fault =
            Fault::new(NOT_LOADED).field("path", winner.path.display()).field("runtime", node.loader.name());
        let pid = node
            .layout
            .runtime
            .pid
            .filter(|_| node.root.is_live() && node.loader.kind == RuntimeKind::Containerd);
        let watches = pid.and_then(|pid| self.watches(node, pid));
        if let (Some(pid), Some(false)) = (pid, watches) {
            // The kubelet's text decides only how grave this is. The repair rests on /proc alone.
            let fault = fault.variant(variant::cni_config_not_loaded::WATCH_LOST);
            let fault = match complaint {
                Some(_) => fault.variant(variant::cni_config_not_loaded::MISSED_AFTER_LOST_WATCH),
                None => fault.severity(Severity::Warning),
            };
            let fault = fault
                .field("unit", node.layout.runtime.unit.as_deref().unwrap_or("containerd"))
                .evidence(
                    format!("/proc/{pid}/fdinfo"),
                    format!("no inotify watch on {}", conf_dir.display()),
                )
                .target(LostWatch { pid, conf_dir: conf_dir.clone() });
            return found.fault(fault.wait(Wait::Malformed));
        }
        if watches == Some(true) {
            found.row("CNI reload", Outcome::Pass, format!("containerd watches {}", conf_dir.display()));
        }
        let Some(Logged { first: since, evidence, .. }) = complaint.filter(|_| node.root.is_live()) else {
            return;
        };
        let not_ready_for = Duration::try_from(node.now.duration_since(*since)).unwrap_or_default();
        let files = winner.files.iter().chain([conf_dir]).filter_map(|path| node.root.metadata(path).ok());
        let waited = files
            .map(|file| unchanged_for(&file))
            .chain(runtime_age(node))
            .fold(not_ready_for, Duration::min);
        if waited < self.grace_period {
            self.rerun_after = Some(self.grace_period - waited);
            return;
        }
        let mut fault = fault
            .variant(variant::cni_config_not_loaded::MISSED)
            .evidence("kubelet", format!("the network has not been ready since {since:.0}"));
        fault.evidence.extend(evidence.last().cloned());
        found.fault(fault.wait(Wait::Absent));
    }

    /// Whether containerd has an inotify watch on the directory that is now the conf dir.
    fn watches(&mut self, node: &Node<'_>, pid: u32) -> Option<bool> {
        let (root, dir) = (node.root, &node.layout.cni.conf_dir);
        let wanted = format!(" ino:{:x} ", root.metadata(dir).ok()?.ino());
        let info = |descriptor: &str| root.read_text(format!("/proc/{pid}/fdinfo/{descriptor}")).ok();
        let has_it =
            |info: &str| info.lines().any(|line| line.starts_with("inotify ") && line.contains(&wanted));
        if self.descriptor.as_deref().and_then(info).is_some_and(|info| has_it(&info)) {
            return Some(true);
        }
        let (mut any, mut any_idle) = (false, false);
        for entry in fs::read_dir(root.resolve(format!("/proc/{pid}/fd")).ok()?).ok()?.take(MAX_DESCRIPTORS) {
            let entry = entry.ok()?;
            if !fs::read_link(entry.path()).is_ok_and(|target| target.as_os_str() == "anon_inode:inotify") {
                continue;
            }
            let descriptor = entry.file_name().into_string().ok()?;
            let info = info(&descriptor)?;
            if has_it(&info) {
                self.descriptor = Some(descriptor);
                return Some(true);
            }
            any = true;
            any_idle |= !info.contains("inotify wd:");
        }
        // On an overlay the two inode numbers may differ, so only an emptied instance is proof.
        let is_overlay = statfs(&root.resolve(dir).ok()?).ok()?.filesystem_type() == OVERLAYFS_SUPER_MAGIC;
        (any_idle || (any && !is_overlay)).then_some(false)
    }
}

fn says_no_config_is_loaded(lines: &Logged) -> bool {
    let newest = lines.evidence.last().map(|line| line.text.to_ascii_lowercase()).unwrap_or_default();
    NO_CONFIG_LOADED.iter().any(|words| newest.contains(words))
}

fn runtime_age(node: &Node<'_>) -> Option<Duration> {
    process::clock(node.root)?.checked_sub(process::start_time(node.root, node.layout.runtime.pid?)?)
}
