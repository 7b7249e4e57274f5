//! Probes look at the node's state, and answer pass, fail or unknown for each reason and subject.
//!
//! A probe does no waiting or retrying of its own. The daemon's scheduler calls it when it is due,
//! and `check`, `fix` and the repairs' guard call it once.

mod changes;
pub mod cluster;
pub mod cni;
pub mod identity;
mod known;
pub mod kubelet;
pub mod liveness;
pub mod machine;
pub mod network;
pub mod preflight;
pub mod runtime;
mod script;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
pub use known::{Known, Logged};

use crate::config::Settings;
use crate::host::Snapshot;
use crate::model::{Fault, ProbeReport, Reasons};

/// Every probe of a node, in the order in which `check` lists their rows.
#[rustfmt::skip]
pub const PROBES: &[&ProbeKind] = &[
    &identity::KIND,
    &kubelet::KIND,
    &runtime::KIND,
    &cni::KIND,
    &network::KIND,
    &network::traffic::KIND,
    &machine::filesystems::KIND,
    &machine::limits::KIND,
    &machine::clock::KIND,
    &machine::node_ip::KIND,
    &changes::KIND,
    &preflight::KIND,
    &script::KIND,
];

/// How often a probe looks when it has no cause to look sooner.
pub const INTERVAL: Duration = Duration::from_secs(30);

pub struct ProbeKind {
    /// The name of its saved memory and of its `source` label in the metrics.
    pub name: &'static str,
    /// Every reason that it may report or rule out. A line of one of them makes it look sooner.
    pub reasons: &'static [&'static str],
    /// Further reasons whose lines make it look sooner, and which it finds in [`Known::logged`].
    pub follows: &'static [&'static str],
    /// Whether the node is discovered anew for each look. Otherwise the snapshot may be as old as
    /// [`INTERVAL`], and the probe looks again whenever the layout changes.
    pub needs_fresh_snapshot: bool,
    pub new: fn(&Start<'_>) -> Box<dyn Probe>,
}

/// What a probe is made with.
#[derive(Clone, Copy, Default)]
pub struct Start<'a> {
    /// Whether it will look only once, for a person who is waiting.
    pub once: bool,
    /// What [`Probe::memory`] last gave in the daemon on this machine.
    pub memory: Option<&'a serde_json::Value>,
    /// Whether the saved state came from another machine, so that this disk is a copy of that one's.
    pub cloned: bool,
}

/// What a probe has to go by for one look.
#[derive(Clone, Copy)]
pub struct Look<'a> {
    pub node: &'a Snapshot,
    pub settings: &'a Settings,
    pub known: &'a Known,
    /// Whether something has changed that the probe asked to have watched.
    pub files_changed: bool,
}

/// When a probe wants to look again.
#[derive(Clone, Debug, PartialEq)]
pub struct Next {
    pub after: Duration,
    /// The node's directories in which any change should bring the next look forward.
    pub watch: Vec<PathBuf>,
    /// Whether a change of a link, an address or a route should do so too.
    pub watch_network: bool,
}

impl Default for Next {
    fn default() -> Self {
        Self { after: INTERVAL, watch: Vec::new(), watch_network: false }
    }
}

pub trait Probe: Send {
    /// Looks once, and changes nothing. It may block, since the other probes then go on without it.
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next;

    /// What it needs to know after a restart. This is stored, so every release must read its format.
    fn memory(&self) -> Option<serde_json::Value> {
        None
    }
}

impl ProbeKind {
    pub fn start(&self, known: &Known, once: bool) -> Box<dyn Probe> {
        let memory = known.memories.get(self.name).map(AsRef::as_ref);
        (self.new)(&Start { once, memory, cloned: known.cloned })
    }

    /// One look for a command or a repair, which leaves the daemon's memory as it is.
    pub fn look_once(&self, node: &Snapshot, settings: &Settings, known: &Known) -> ProbeReport {
        self.run(&mut *self.start(known, true), &Look { node, settings, known, files_changed: false }).0
    }

    /// Has `probe` look, and checks its report against the reasons that it has declared.
    pub fn run(&self, probe: &mut dyn Probe, look: &Look<'_>) -> (ProbeReport, Next) {
        let mut report = ProbeReport::default();
        let next = probe.look(look, &mut report);
        let failed = report.faults.iter().map(|fault| &fault.reason);
        let mut named = failed.chain(report.passed.iter().chain(&report.unknown).map(|scope| &scope.reason));
        let is_a_scripts =
            |name: &str| look.settings.scripts.iter().any(|script| script.scope.reason == name);
        let undeclared = named.find(|name| {
            *name != Fault::UNREADABLE && !is_a_scripts(name) && !self.reasons.contains(&name.as_str())
        });
        debug_assert!(undeclared.is_none(), "the probe {} has not declared {undeclared:?}", self.name);
        (report, next)
    }

    pub fn is_woken_by(&self, reason: &str) -> bool {
        self.reasons.contains(&reason) || self.follows.contains(&reason)
    }
}

/// Fails if a probe names a reason that no rule file gives, since its faults would go unreported.
pub fn check_reasons(probes: &[&ProbeKind], reasons: &Reasons) -> Result<()> {
    for kind in probes {
        for name in kind.reasons.iter().chain(kind.follows) {
            ensure!(reasons.contains_key(*name), "the probe {} names the unknown reason `{name}`", kind.name);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::classify::Catalogue;

    #[test]
    fn a_reason_that_no_rule_file_gives_is_refused() {
        let reasons = Catalogue::load(&Settings::default()).unwrap().reasons;
        check_reasons(PROBES, &reasons).unwrap();
        let misspelt = ProbeKind { reasons: &["CniConfigMising"], ..cni::KIND };
        let error = check_reasons(&[&misspelt], &reasons).unwrap_err();
        assert_eq!(error.to_string(), "the probe cni names the unknown reason `CniConfigMising`");
    }
}
