//! Half an hour of churn, restarts, rotation and kill -9, with faults among them.

pub mod footprint;

use std::time::{Duration, Instant};

use nodehound::model::ChangeKind::{Opened, Resolved};

use self::footprint::Footprint;
use crate::harness::{CONFLIST, GOOD_CONFLIST, NODE_NAME, Node, PATIENCE, wait_until};

const LENGTH: Duration = Duration::from_mins(30);
const ROUND: Duration = Duration::from_secs(20);
/// The daemon is killed only before this, so that one process lives long enough to show a leak.
const KILLS_END: Duration = Duration::from_mins(15);
const WARMED_UP: Duration = Duration::from_mins(18);
/// Enough to fill the queue of Events, which the soak feeds faster than their rate limit drains it.
const OPENING_BURST: usize = 70;

#[test]
#[ignore = "takes half an hour"]
fn one_node() {
    footprint::assert_release_build();
    let faults = [
        ("CniConfigInvalid", format!("echo '{{' >{CONFLIST}"), format!("cp {GOOD_CONFLIST} {CONFLIST}")),
        ("HostnameDrift", format!("hostname {NODE_NAME}.example.com"), format!("hostname {NODE_NAME}")),
    ];
    let node = Node::boot(&[]);
    node.write(
        "/etc/systemd/system/nodehound.service.d/soak.conf",
        "[Unit]\nStartLimitIntervalSec=0\n[Service]\nRestartSec=1\n",
    );
    // The reports are counted in the journal, which by default keeps 100 files.
    node.write("/etc/systemd/journald.conf.d/soak.conf", "[Journal]\nSystemMaxFiles=10000\n");
    node.sh("systemctl restart systemd-journald");
    node.start_nodehound("");
    let (mut random, start) = (fastrand::Rng::with_seed(1), Instant::now());
    let (mut injected, mut footprint, mut kills) = (Vec::new(), None, 0);
    let mut maybe_kill = |random: &mut fastrand::Rng| {
        if start.elapsed() < KILLS_END && random.u8(..3) == 0 {
            std::thread::sleep(Duration::from_millis(random.u64(..3000)));
            kills += u32::from(node.succeeds("systemctl kill --signal=KILL --kill-who=main nodehound"));
            node.wait_for_sh("nodehound status --fail-on never");
        }
    };
    let mut inject = |(reason, stage, mend): &(&'static str, String, String), meanwhile: &mut dyn FnMut()| {
        injected.push(*reason);
        let so_far = injected.iter().filter(|other| *other == reason).count();
        for (script, kind) in [(stage, Opened), (mend, Resolved)] {
            node.sh(script);
            meanwhile();
            wait_until(reason, PATIENCE, || node.count_changes(kind, reason) >= so_far);
        }
    };
    (0..OPENING_BURST).for_each(|_| inject(&faults[1], &mut || {}));

    for round in (0..).take_while(|_| start.elapsed() < LENGTH) {
        std::thread::sleep((ROUND * round).saturating_sub(start.elapsed()));
        let pod = format!("churn-{round}");
        node.start_pod("kube-system", &pod, "seq 5000; sleep 600");
        maybe_kill(&mut random);
        node.wait_for_sh(&format!(
            "kubectl -n kube-system wait --for=condition=Ready pod/{pod} --timeout=5s"
        ));
        // Each file that piles up on the node rightly costs memory, so none may while that is measured.
        if start.elapsed() < KILLS_END {
            node.sh("journalctl --rotate");
        }
        node.delete_pod("kube-system", &pod);
        node.sh("rm -rf /var/log/pods/kube-system_churn-*");
        if random.u8(..3) == 0 {
            node.sh("systemctl restart kubelet");
            node.wait_for_pod_network();
        }

        inject(&faults[random.usize(..faults.len())], &mut || maybe_kill(&mut random));
        node.wait_for_pod_network();
        footprint = footprint.or_else(|| (start.elapsed() >= WARMED_UP).then(|| Footprint::watch(&node)));
    }

    let opened: Vec<_> = node
        .changes()
        .into_iter()
        .filter(|logged| logged.change == Opened)
        .map(|logged| logged.reason)
        .collect();
    println!("{} faults, {} reports, {kills} kills", injected.len(), opened.len());
    assert_eq!(opened, injected);
    footprint.unwrap().assert_steady();
}
