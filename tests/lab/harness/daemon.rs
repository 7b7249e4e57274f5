//! nodehound on the node: installing it, and what it reports.

use std::fs;

use nodehound::model::{ChangeKind, Problem, Report};
use serde::Deserialize;

use super::{Node, PATIENCE, PROJECT, wait_for, wait_until};

/// A change as the journal has it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Logged {
    #[serde(rename = "NODEHOUND_CHANGE")]
    pub change: ChangeKind,
    #[serde(rename = "NODEHOUND_REASON")]
    pub reason: String,
    #[serde(rename = "NODEHOUND_SUBJECT", default)]
    pub subject: String,
    #[serde(rename = "NODEHOUND_SEVERITY")]
    pub severity: String,
    #[serde(rename = "MESSAGE")]
    pub message: String,
}

impl Node {
    /// Installs the built binary or `NODEHOUND_BINARY`, the shipped units and a config.toml, and starts nothing.
    #[track_caller]
    pub fn install(&self, config: &str) {
        let binary = std::env::var_os("NODEHOUND_BINARY").unwrap_or(env!("CARGO_BIN_EXE_nodehound").into());
        fs::copy(binary, self.host_path("/share/nodehound")).unwrap();
        for unit in ["nodehound.service", "nodehound-hostname.service"] {
            fs::copy(format!("{PROJECT}/systemd/{unit}"), self.host_path("/share").join(unit)).unwrap();
        }
        self.write("/etc/nodehound/config.toml", config);
        self.sh("mv /share/nodehound /usr/bin/
                 mv /share/nodehound*.service /usr/lib/systemd/system/
                 systemctl enable --quiet nodehound");
    }

    /// Installs nodehound and starts it, or restarts it with a new config. Its state is kept.
    #[track_caller]
    pub fn start_nodehound(&self, config: &str) {
        self.install(config);
        self.sh("systemctl reset-failed; systemctl restart nodehound");
        self.wait_for_sh("nodehound status --fail-on never");
    }

    /// Runs `nodehound ARGUMENTS -o json`, for `check`, `scan` or `status`.
    #[track_caller]
    pub fn report(&self, arguments: &str) -> Report {
        let json = self.sh(&format!("nodehound {arguments} -o json --fail-on never"));
        serde_json::from_str(&json).unwrap_or_else(|error| panic!("{error}: {json}"))
    }

    /// What `nodehound check` finds.
    #[track_caller]
    pub fn check(&self) -> Vec<Problem> {
        self.report("check").problems
    }

    /// The daemon's open problems.
    #[track_caller]
    pub fn problems(&self) -> Vec<Problem> {
        self.report("status").problems
    }

    /// The reasons of the daemon's open problems.
    #[track_caller]
    pub fn reasons(&self) -> Vec<String> {
        self.problems().into_iter().map(|problem| problem.reason).collect()
    }

    /// The daemon's open problems, or nothing while it is restarting.
    pub fn try_problems(&self) -> Option<Vec<Problem>> {
        let report: Report = serde_json::from_str(&self.try_sh("nodehound status -o json").stdout).ok()?;
        Some(report.problems)
    }

    #[track_caller]
    pub fn wait_for_problem(&self, reason: &str) -> Problem {
        wait_for(&format!("{reason} to be open"), PATIENCE, || {
            self.try_problems()?.into_iter().find(|problem| problem.reason == reason)
        })
    }

    #[track_caller]
    pub fn wait_for_no_problems(&self) {
        wait_until("every problem to close", PATIENCE, || {
            self.try_problems().is_some_and(|open| open.is_empty())
        });
    }

    /// Every change so far, oldest first, over all boots.
    #[track_caller]
    pub fn changes(&self) -> Vec<Logged> {
        let kinds = ["opened", "updated", "resolved", "fix-planned", "fixed", "fix-failed"];
        let matches = kinds.map(|kind| format!("NODEHOUND_CHANGE={kind}")).join(" ");
        let entries = self.sh(&format!("journalctl --all -o json {matches}"));
        entries.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn count_changes(&self, change: ChangeKind, reason: &str) -> usize {
        self.changes().iter().filter(|logged| logged.change == change && logged.reason == reason).count()
    }

    /// Waits until such a change has been logged, at any time, and gives the latest.
    #[track_caller]
    pub fn wait_for_change(&self, change: ChangeKind, reason: &str) -> Logged {
        wait_for(&format!("{reason} to be {}", change.as_str()), PATIENCE, || {
            self.changes().into_iter().rfind(|logged| logged.change == change && logged.reason == reason)
        })
    }
}
