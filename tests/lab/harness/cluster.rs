//! The three kubeadm nodes of `cluster-lab`, and their router.

use std::path::Path;
use std::process::Command;

use super::slot::Slot;
use super::{Node, Output, PROJECT};

/// The nodes are taken down when this is dropped.
pub struct Cluster {
    pub master127: Node,
    pub worker128: Node,
    pub worker129: Node,
    pub router: Node,
    slot: Slot,
}

impl Cluster {
    /// Boots the nodes, which have joined nothing yet.
    #[track_caller]
    pub fn boot() -> Self {
        let slot = Slot::for_cluster();
        let node = |name| Node::of_cluster(slot.dir.join(name));
        let [master127, worker128, worker129, router] =
            ["master127", "worker128", "worker129", "router"].map(node);
        let cluster = Self { master127, worker128, worker129, router, slot };
        // A test that was killed leaves its cluster behind.
        cluster.lab("down", &[]);
        cluster.lab("boot", &[]);
        cluster
    }

    /// Runs `cluster-lab ACTION DIR ARGUMENTS`.
    #[track_caller]
    pub fn lab(&self, action: &str, arguments: &[&str]) {
        let mut lab = Command::new(Path::new(PROJECT).join("tests/lab/cluster-lab"));
        Output::of(lab.arg(action).arg(&self.slot.dir).args(arguments)).expect_success(action);
    }

    pub fn nodes(&self) -> [&Node; 3] {
        [&self.master127, &self.worker128, &self.worker129]
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.master127.sh(&format!("kubectl {arguments}"))
    }

    /// Repeats `kubectl ARGUMENTS` until it succeeds.
    #[track_caller]
    pub fn wait_for_kubectl(&self, arguments: &str) {
        self.master127.wait_for_sh(&format!("kubectl {arguments}"));
    }
}
