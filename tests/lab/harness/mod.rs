//! Drives `node-lab` from tests. Every helper panics when it cannot do its job.
//!
//! ```ignore
//! let node = Node::boot(&[]);
//! node.start_nodehound("holds.absent = '2s'");
//! node.sh(&format!("rm {CONFLIST}"));
//! assert_eq!(node.wait_for_problem("CniConfigMissing").severity, Severity::Critical);
//! ```
#![allow(dead_code, reason = "a toolbox, of which each test uses a part")]

pub mod artefacts;
mod cluster;
mod daemon;
mod kubernetes;
mod node;
mod slot;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use cluster::Cluster;
pub use node::{Node, Output};

/// The name under which the node registers.
pub const NODE_NAME: &str = "worker128";
/// The node's CNI config, and a good copy of it.
pub const CONFLIST: &str = "/etc/cni/net.d/10-bridge.conflist";
pub const GOOD_CONFLIST: &str = "/opt/node-lab/files/10-bridge.conflist";
/// The checkout.
pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
/// Long enough for anything that has no hold, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `find` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, timeout: Duration, mut find: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(started.elapsed() < timeout, "waited {timeout:?} for {what}");
        // Each poll starts processes in the node, so a long wait polls less often.
        sleep((started.elapsed() / 5).clamp(Duration::from_millis(100), Duration::from_secs(1)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, timeout: Duration, mut condition: impl FnMut() -> bool) {
    wait_for(what, timeout, || condition().then_some(()));
}

/// The commands of a problem's advice that start with one of `starts`, as a script.
pub fn advised(problem: &nodehound::model::Problem, starts: &[&str]) -> String {
    let commands = problem.advice.lines().filter_map(|line| line.strip_prefix("$ "));
    commands
        .filter(|command| starts.iter().any(|start| command.starts_with(start)))
        .collect::<Vec<_>>()
        .join("\n")
}
