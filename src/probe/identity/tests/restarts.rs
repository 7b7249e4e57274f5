//! What decides that the kubelet is restarted, and that no twin Node exists.

use super::*;
use crate::model::variant::hostname_drift;
use crate::probe::{Known, Logged, Look, Start};

/// A node that was renamed before nodehound first looked, so that the kubelet's name is not known.
fn renamed_unseen() -> Watched {
    let watched = Watched::new(Scratch::running("openshift4"));
    watched.rename(FQDN);
    watched
}

impl Watched {
    /// The control plane has given the Node up, and last heard from a kubelet this many seconds after the boot.
    fn fell_silent(&mut self, seconds_after_boot: u64, twin: Presence) {
        self.api(Presence::Present, MACHINE_ID, twin);
        let heartbeat = self.now - Duration::from_secs(self.uptime - seconds_after_boot);
        self.known.api.as_mut().unwrap().silent_since = Some(heartbeat);
    }
}

#[test]
fn a_logged_refusal_opens_no_fault_and_restarts_nothing() {
    let node = Scratch::running("openshift4");
    let (settings, now) = (Settings::default(), Timestamp::now());
    let lines = Logged { first: now, last: now, ..Logged::default() };
    let known = Known { logged: [("NodeNameMismatch".into(), lines)].into(), ..Known::default() };
    let mut probe = (KIND.new)(&Start::default());
    let mut look_as = |hostname: &str| {
        node.write("/proc/sys/kernel/hostname", hostname);
        let node = Snapshot::take(&node.root, &settings, None);
        KIND.run(&mut *probe, &Look { node: &node, settings: &settings, known: &known, files_changed: false })
            .0
            .faults
    };
    assert!(matches!(look_as(FQDN)[0].facts(), Some(Rename { restart_kubelet: false, .. })));
    node.write("/etc/hostname", "worker128");
    assert_eq!(look_as("worker128"), []);
}

#[test]
fn where_state_does_not_tell_the_kubelets_name_the_operator_is_told_what_to_type() {
    let mut watched = renamed_unseen();
    assert_eq!(watched.repair(), Ok(false));
    assert_eq!(watched.only("HostnameDrift").variants, [hostname_drift::KUBELET_UNKNOWN]);
}

#[test]
fn a_kubelet_that_its_node_has_never_heard_from_is_restarted() {
    // The kubelet started 10 s after the boot.
    let mut watched = renamed_unseen();
    watched.fell_silent(500, Presence::Absent);
    assert_eq!(watched.repair(), Ok(false), "it has reported under the right name");
    watched.fell_silent(5, Presence::Absent);
    assert_eq!(watched.repair(), Ok(true));
    assert_eq!(watched.only("HostnameDrift").variants, [hostname_drift::KUBELET_RENAMED]);

    watched.pin("worker128");
    assert_eq!(watched.only("NodeNameMismatch").fields["current_name"], FQDN);
    assert_eq!(watched.look().drifted_name.as_deref(), Some(FQDN));
    watched.restart_kubelet();
    assert!(watched.reasons().is_empty());
}

#[test]
fn a_silent_node_alone_or_a_kubelet_that_has_just_started_is_not_restarted() {
    let mut watched = Watched::new(Scratch::running("openshift4"));
    watched.fell_silent(5, Presence::Unknown);
    assert!(matches!(watched.only("HostnameUnpinned").facts(), Some(Rename { restart_kubelet: false, .. })));

    let mut watched = renamed_unseen();
    watched.restart_kubelet();
    watched.fell_silent(5, Presence::Absent);
    assert_eq!(watched.repair(), Ok(false));
}

#[test]
fn only_the_api_server_rules_a_twin_out() {
    let restarted = || {
        let mut watched = Watched::seen("kubeadm");
        watched.pin(FQDN);
        watched.look();
        watched.restart_kubelet();
        watched.refuses("may have joined");
        watched
    };
    // From 1.32 the kubelet's credential may read its own Node and no other.
    let mut watched = restarted();
    watched.api(Presence::Present, MACHINE_ID, Presence::Unknown);
    assert_eq!(watched.repair(), Ok(true));
    watched.known.api = None;
    assert_eq!(watched.repair(), Ok(true), "the answer is remembered");

    let mut watched = restarted();
    watched.api(Presence::Unknown, "", Presence::Unknown);
    watched.refuses("may have joined");

    let mut watched = restarted();
    watched.settings.kubernetes.kubeconfig = Some("/etc/narrow.conf".into());
    watched.api(Presence::Present, MACHINE_ID, Presence::Unknown);
    watched.refuses("may have joined");
}

#[test]
fn under_an_override_that_the_certificate_lacks_the_node_that_exists_is_reported_on() {
    let mut watched = Watched::with_override(FQDN);
    assert_eq!(watched.look().node_name.as_deref(), Some(FQDN));
    for (twin, name) in [(Presence::Unknown, "worker128"), (Presence::Present, FQDN)] {
        watched.api(Presence::Present, MACHINE_ID, twin);
        assert_eq!(watched.look().node_name.as_deref(), Some(name));
    }
}
