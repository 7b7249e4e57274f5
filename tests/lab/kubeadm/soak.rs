//! Half an hour of pod churn on three nodes, with one fault after another on one of them.

use std::time::{Duration, Instant};

use nodehound::model::ChangeKind::Opened;

use super::faults::{self, Case};
use super::{announced, form};
use crate::soak::footprint::{self, Footprint};

const LENGTH: Duration = Duration::from_mins(30);
/// By then each fault has come at least once, and so has compiled its patterns.
const WARMED_UP: Duration = Duration::from_mins(14);

#[rustfmt::skip]
const BESIDE_THE_NETWORK: [Case; 4] = [
    ["sysctl -qw net.ipv4.ip_forward=0", "PodForwardingOff", "ip_forward", "$ sysctl"],
    ["systemctl stop kubelet", "KubeletStopped", "is stopped", "systemctl start kubelet"],
    ["pkill -STOP -x containerd", "RuntimeHung", "containerd", "pkill -CONT -x containerd"],
    ["echo { >/etc/cni/net.d/05-cut.conflist", "CniConfigInvalid", "05-cut", "rm /etc/cni/net.d/05-cut.conflist"],
];

#[test]
#[ignore = "takes half an hour"]
fn each_fault_is_reported_once_and_memory_stops_growing() {
    footprint::assert_release_build();
    let cluster = form();
    let (node, start) = (&cluster.worker129, Instant::now());
    let (mut injected, mut footprint) = (Vec::new(), None);
    let cases = BESIDE_THE_NETWORK.iter().chain(&faults::ON_A_NODE[1..]).cycle();
    for case in cases.take_while(|_| start.elapsed() < LENGTH) {
        cluster.kubectl(
            r#"run churn --rm --attach --quiet --restart=Never --image=localhost/busybox:lab \
                   --overrides='{"spec":{"nodeName":"worker129"}}' --command -- seq 100"#,
        );
        faults::each_gives_one_cause(&cluster, &[*case]);
        injected.push(case[1]);
        footprint = footprint.or_else(|| (start.elapsed() >= WARMED_UP).then(|| Footprint::watch(node)));
    }

    let opened = node.changes().into_iter().filter(|logged| logged.change == Opened);
    println!("{} faults", injected.len());
    assert_eq!(opened.map(|logged| logged.reason).collect::<Vec<_>>(), injected);
    assert_eq!([&cluster.master127, &cluster.worker128].map(announced), [[""; 0]; 2]);
    footprint.unwrap().assert_steady();
}
