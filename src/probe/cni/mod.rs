//! Would a new pod get its network?
//!
//! `select` picks the file as the runtime's `loader` would and `config` parses it. `chain` then
//! follows an ADD through the `plugins`, whose `binary` files are only ever asked for their versions.

mod binary;
mod chain;
mod config;
mod denied;
mod findings;
mod in_use;
mod links;
mod loader;
mod node;
mod plugins;
mod reload;
mod schedule;
mod select;
mod shadow;
mod targets;
#[cfg(test)]
mod tests;
mod versions;

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use self::binary::Answers;
pub use self::config::parse_config;
use self::findings::*;
pub use self::in_use::{PluginInUse, plugins_in_use};
use self::loader::Loader;
use self::node::{KernelOptions, Node, unchanged_for};
use self::reload::Reload;
pub use self::schedule::KIND;
use self::select::Winner;
pub use self::targets::{ByteOrderMark, LostWatch, Versionless};
use crate::host::{Layout, Root};
use crate::model::{Outcome, ProbeReport, Severity};
use crate::probe::Logged;

const EXTENSIONS: [&str; 3] = [".conf", ".conflist", ".json"];
/// An add-on's plugin can fail in these ways for causes that we cannot see.
const BEYOND_SIGHT: [&str; 4] = [INVALID, PLUGIN_MISSING, EXEC_FAILED, VERSION_UNSUPPORTED];
/// For this long after a config or binary has changed, older log lines are taken to be about the old one.
const FRESH: Duration = Duration::from_mins(1);

/// Remembers the plugins' answers, so that an unchanged binary is not run again.
pub struct CniProbe {
    answers: Answers,
    reload: Reload,
    kernel_options: KernelOptions,
    directories: Vec<PathBuf>,
    /// Whether the last look found that the runtime has no config that it can load.
    loads_nothing: bool,
}

impl CniProbe {
    /// For `check` and `fix`: plugins are run at once.
    pub fn once() -> Self {
        Self::new(Answers::new(false))
    }

    /// For the daemon: a plugin is run only once it has been still for a while.
    pub fn watching() -> Self {
        Self::new(Answers::new(true))
    }

    fn new(answers: Answers) -> Self {
        Self {
            answers,
            reload: Reload::default(),
            kernel_options: KernelOptions::default(),
            directories: Vec::new(),
            loads_nothing: false,
        }
    }

    /// `not_ready` is the kubelet's present run of "network not ready" lines.
    pub fn run_at(
        &mut self,
        now: Timestamp,
        root: &Root,
        layout: &Layout,
        not_ready: Option<&Logged>,
    ) -> ProbeReport {
        let node =
            Node { root, layout, now, loader: Loader::of(layout), kernel_options: &self.kernel_options };
        let mut found = Findings::default();
        self.answers.begin_look();
        self.reload.rerun_after = None;
        let winner = look(&node, &mut self.answers, &mut found);
        self.loads_nothing = winner.is_none() && found.faults.iter().any(is_fatal);
        if let Some(winner) = winner {
            pass(&node, &winner, &mut found);
            if !found.faults.iter().any(|fault| is_fatal(fault) || is_blind(fault)) {
                self.reload.judge(&node, &winner, not_ready, &mut found);
            }
        }
        self.directories = std::mem::take(&mut found.directories).into_iter().collect();
        report(layout, found)
    }

    /// The node's directories in which a change could alter the last report.
    pub fn directories(&self) -> Vec<PathBuf> {
        self.directories.clone()
    }

    /// How soon to run again although nothing changes, as when a plugin is waiting to be still.
    pub fn rerun_after(&self) -> Option<Duration> {
        self.answers.rerun_after().into_iter().chain(self.reload.rerun_after).min()
    }
}

fn look(node: &Node<'_>, answers: &mut Answers, found: &mut Findings) -> Option<Winner> {
    let (root, cni) = (node.root, &node.layout.cni);
    if !cni.in_use {
        found.row(select::ROW, Outcome::Found, "the kubelet does not use CNI");
        return None;
    }
    found.directories.extend(cni.bin_dirs.iter().chain([&cni.conf_dir]).cloned());
    let files = match config::candidates(root, &cni.conf_dir, &EXTENSIONS) {
        Ok(files) => files,
        Err(error) => return select::blind(found, unreadable(&cni.conf_dir, error)),
    };
    if let Some(why) = files.is_empty().then(|| excuse_for_no_config(node)).flatten() {
        found.cannot_judge(&[], select::ROW, format!("{}: {why}", cni.conf_dir.display()));
        return None;
    }
    select::judge(node, answers, &files, found)
}

fn excuse_for_no_config(node: &Node<'_>) -> Option<&'static str> {
    let (root, cni) = (node.root, &node.layout.cni);
    if !root.exists(&cni.conf_dir) && !node.lacks(&cni.conf_dir) {
        return Some(if root.is_live() { "not mounted" } else { "not in this copy" });
    }
    // Container tools leave CNI directories on machines that are no nodes. A root is given as a node.
    let is_node = node.layout.kubelet.installed
        || (!root.is_own() && cni.bin_dirs.iter().chain([&cni.conf_dir]).any(|dir| root.exists(dir)));
    (!is_node).then_some("no config, and no kubelet that needs one")
}

/// Adds what a network that loads rules out.
fn pass(node: &Node<'_>, winner: &Winner, found: &mut Findings) {
    found.passed.extend([MISSING, SHADOWED]);
    let mut files = winner.files.iter().chain([&node.layout.cni.conf_dir]);
    let is_fresh = |path| node.root.metadata(path).is_ok_and(|file| unchanged_for(&file) < FRESH);
    if winner.understood || files.any(is_fresh) {
        found.passed.extend(BEYOND_SIGHT);
    }
}

fn report(layout: &Layout, found: Findings) -> ProbeReport {
    let Findings { mut faults, mut passed, unknown, checked, .. } = found;
    // Of the faults that share a reason and a subject, the diagnosis keeps the first.
    faults.sort_by_key(|fault| !is_fatal(fault));
    passed.retain(|reason| !unknown.contains(reason) && !faults.iter().any(|fault| fault.reason == *reason));
    for fault in faults.iter_mut().filter(|fault| !is_blind(fault)) {
        fault.severity.get_or_insert(Severity::Critical);
        fault.fields.insert("conf_dir".into(), layout.cni.conf_dir.display().to_string());
    }
    let owned = |reasons: std::collections::BTreeSet<&str>| reasons.into_iter().map(Into::into).collect();
    ProbeReport { faults, passed: owned(passed), unknown: owned(unknown), checked, ..ProbeReport::default() }
}
