//! The follower reads the files that discovery finds.

use super::*;
use crate::host::discover::discover;
use crate::host::scratch::Scratch;
use crate::model::{Line, Outcome};

#[derive(Default)]
struct Origins(Vec<String>);

impl LineSink for Origins {
    fn first_candidate(&self, _: &[u8]) -> Option<usize> {
        Some(0)
    }

    fn line(&mut self, line: Line<'_>) {
        self.0.push(line.origin.name.clone());
    }
}

fn follow(node: &Scratch) -> FileFollower {
    FileFollower::new(
        &node.root,
        &Settings::default(),
        Start { position: None, since: Timestamp::UNIX_EPOCH },
    )
}

/// Where each new line came from, once the follower has the node's present layout.
fn origins(follower: &mut FileFollower, node: &Scratch) -> Vec<String> {
    follower.adapt(&discover(&node.root, &Settings::default()));
    let mut origins = Origins::default();
    while follower.read(&mut origins) {}
    origins.0
}

#[test]
fn rke2s_logs_move_with_its_data_directory() {
    let (node, log) = (Scratch::stopped("rke2"), "/data/rke2/agent/logs/kubelet.log");
    node.write(log, "a line\n");
    let mut follower = follow(&node);
    assert!(origins(&mut follower, &node).is_empty());
    node.write("/etc/rancher/rke2/config.yaml", "data-dir: /data/rke2");
    assert_eq!(origins(&mut follower, &node), [log]);
}

#[test]
fn a_node_whose_kubelet_log_is_nowhere_to_be_found_says_so() {
    let node = Scratch::running("kubeadm");
    let mut follower = follow(&node);
    assert!(origins(&mut follower, &node).is_empty());
    let row = follower.health().check("files");
    assert!(row.outcome == Outcome::Unknown && row.detail.contains("the kubelet's lines are not read"));

    node.write("/var/log/kubelet.log", "a line\n");
    let mut follower = follow(&node);
    assert_eq!(origins(&mut follower, &node), ["/var/log/kubelet.log"]);
    assert_eq!(follower.health().check("files").outcome, Outcome::Found);
}
