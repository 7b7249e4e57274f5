use std::fs;

use super::KIND;
use crate::config::Settings;
use crate::host::scratch::Scratch;
use crate::host::{Snapshot, wait_until};
use crate::model::Mark;
use crate::probe::{Known, Look};

const CONFIG: &str = "/var/lib/kubelet/config.yaml";

/// A node whose daemon is restarted before every look, so that all must come from what it stores.
struct Watched {
    node: Scratch,
    known: Known,
}

impl Watched {
    fn new() -> Self {
        let mut watched = Self { node: Scratch::running("kubeadm"), known: Known::default() };
        watched.node.write("/proc/uptime", "1000.00 0");
        watched.node.write("/proc/sys/kernel/osrelease", "6.1.0\n");
        watched.node.write("/usr/lib/cni/bridge", "old");
        assert_eq!(watched.summaries(), ["the node booted"]);
        // A file's time comes from a coarser clock than the look's.
        let looked = std::time::SystemTime::now();
        assert!(wait_until(std::time::Duration::from_secs(30), || {
            watched.node.write("/tick", "");
            fs::metadata(watched.node.path("/tick")).unwrap().modified().unwrap() > looked
        }));
        watched
    }

    fn look(&mut self) -> Vec<Mark> {
        let (settings, mut probe) = (&Settings::default(), KIND.start(&self.known, false));
        let node = &Snapshot::take(&self.node.root, settings, None);
        let (report, _) =
            KIND.run(&mut *probe, &Look { node, settings, known: &self.known, files_changed: false });
        self.known.memories.insert(KIND.name.into(), probe.memory().unwrap().into());
        report.marks
    }

    fn summaries(&mut self) -> Vec<String> {
        self.look().into_iter().map(|mark| mark.summary).collect()
    }

    fn restart_kubelet(&self, second: u64) {
        let processes = self.node.root.read_text("/processes").unwrap();
        self.node.start(processes.lines().find(|line| line.starts_with("800 ")).unwrap(), second);
    }
}

#[test]
fn a_node_that_is_left_alone_or_rewritten_as_it_was_has_no_change() {
    let mut watched = Watched::new();
    let memory = watched.known.memories.clone();
    watched.node.write(CONFIG, &watched.node.root.read_text(CONFIG).unwrap());
    watched.node.write("/usr/lib/cni/bridge", "old");
    watched.node.write("/etc/cni/net.d/calico-kubeconfig", "token: fresh");
    assert_eq!((watched.look(), watched.known.memories), (vec![], memory));
}

#[test]
fn an_edit_has_its_diff_and_no_secret_is_shown_or_stored() {
    let mut watched = Watched::new();
    let old = watched.node.root.read_text(CONFIG).unwrap();
    watched.node.write(CONFIG, &format!("{old}maxPods: 7\nvendorKnob: hunter2\n"));
    let [mark] = &watched.look()[..] else { panic!("not one mark") };
    assert_eq!(mark.summary, format!("{CONFIG} changed"));
    assert!(mark.diff.contains("+maxPods: 7") && mark.diff.contains("+vendorKnob:"), "{}", mark.diff);
    assert!(!format!("{mark:?} {:?}", watched.known.memories).contains("hunter2"));

    watched.node.write(CONFIG, &format!("{old}maxPods: 7\nvendorKnob: hunter3\n"));
    assert_eq!(watched.summaries(), [format!("{CONFIG} changed in a value that is not shown")]);
}

#[test]
fn configs_and_plugins_come_and_go() {
    let mut watched = Watched::new();
    watched.node.write("/etc/cni/net.d/00-new.conflist", "{}");
    watched.node.remove("/usr/lib/cni/bridge");
    assert_eq!(
        watched.summaries(),
        ["/etc/cni/net.d/00-new.conflist was created", "/usr/lib/cni/bridge was removed"]
    );
    watched.node.remove("/etc/cni/net.d/00-new.conflist");
    ["a", "b"].iter().for_each(|name| watched.node.write(&format!("/usr/lib/cni/{name}"), "new"));
    let summaries = watched.summaries();
    assert_eq!(
        summaries,
        ["/etc/cni/net.d/00-new.conflist was removed", "/usr/lib/cni had 2 plugins changed: a, b"]
    );
}

#[test]
fn a_crash_loop_leaves_few_marks_and_a_boot_is_no_restart() {
    let mut watched = Watched::new();
    let mut restarts = Vec::new();
    for second in 900..920 {
        watched.restart_kubelet(second);
        restarts.extend(watched.summaries());
    }
    assert!(
        (5..=6).contains(&restarts.len()) && restarts.iter().all(|what| what == "kubelet restarted"),
        "{restarts:?}"
    );

    watched.node.write("/proc/sys/kernel/random/boot_id", "another\n");
    watched.node.write("/proc/sys/kernel/osrelease", "6.2.0\n");
    watched.restart_kubelet(5);
    assert_eq!(watched.summaries(), ["the node booted", "kernel went from 6.1.0 to 6.2.0"]);
}
