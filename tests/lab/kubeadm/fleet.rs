//! `fleet` shows each node's problems through the API server alone.

use super::{UNPINNED, wait_for_traffic};
use crate::harness::{Cluster, PATIENCE, advised, wait_for};

pub fn shows_a_dead_kubelet_and_an_unpinned_name(cluster: &Cluster) {
    cluster.worker129.sh("systemctl stop kubelet");
    let [stopped, unpinned] = wait_for("both problems in `fleet`", PATIENCE * 2, || {
        let problems = cluster.master127.report("fleet").problems;
        let find = |reason| problems.iter().find(|problem| problem.reason == reason).cloned();
        Some([find("KubeletStopped")?, find(UNPINNED)?])
    });
    assert_eq!([&stopped, &unpinned].map(|it| it.node.as_deref()), [Some("worker129"), Some("worker128")]);
    assert!(unpinned.advice.contains("hostnamectl set-hostname worker128"), "{}", unpinned.advice);
    eprintln!("{}", cluster.master127.try_sh("nodehound fleet").stdout);

    cluster.worker129.sh(&advised(&stopped, &[""]));
    cluster.worker129.wait_for_no_problems();
    wait_for_traffic(cluster);
}
