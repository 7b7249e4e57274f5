//! Credentials that are lost, damaged, early, or still on their way.

use super::*;
use crate::model::Wait;

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
const BOOTSTRAP: &str = "/etc/kubernetes/bootstrap-kubelet.conf";
const CURRENT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const RUN_MARKER: &str = "/var/lib/kubelet/cpu_manager_state";

#[test]
fn a_joined_node_that_loses_its_kubeconfig_says_so_and_keeps_its_name() {
    let mut watched = Watched::seen("kubeadm");
    watched.node.remove(KUBECONFIG);
    let fault = watched.only("KubeletKubeconfigUnusable");
    assert_eq!((fault.fields["path"].as_str(), fault.severity), (KUBECONFIG, Some(Severity::Warning)));

    // Without rotation, only what the kubelet wrote as it ran shows that the node had joined.
    watched.node.remove(PKI);
    watched.node.write(RUN_MARKER, "{}");
    watched.restart_kubelet();
    assert_eq!(watched.only("KubeletKubeconfigUnusable").severity, None);
    let identity = watched.look();
    assert!(identity.joined && identity.record.name.as_deref() == Some("worker128"));
}

#[test]
fn each_step_of_a_first_join_is_silent() {
    let mut watched = Watched::new(Scratch::stopped("kubeadm"));
    let unit =
        format!("ExecStart=/usr/bin/kubelet --kubeconfig={KUBECONFIG} --bootstrap-kubeconfig={BOOTSTRAP}");
    watched.node.write("/etc/systemd/system/kubelet.service.d/99.conf", &unit);
    let kubeconfig = watched.node.root.read_text(KUBECONFIG).unwrap();
    watched.node.remove(KUBECONFIG);
    watched.node.remove(PKI);
    for (path, text) in [("/none", ""), (BOOTSTRAP, ""), (KUBECONFIG, &kubeconfig), (RUN_MARKER, "{}")] {
        watched.node.write(path, text);
        let identity = watched.look();
        assert_eq!((identity.joined, identity.report.faults), (false, vec![]), "{path}");
    }
    watched.rotate_to("worker128");
    let identity = watched.look();
    assert_eq!((identity.joined, identity.report.faults), (true, vec![]));

    watched.node.remove(KUBECONFIG);
    assert!(watched.reasons().is_empty(), "the bootstrap kubeconfig brings it back");
}

#[test]
fn k3s_writes_a_lost_kubeconfig_again_itself() {
    let mut watched = Watched::new(Scratch::stopped("k3s"));
    watched.node.write(RUN_MARKER, "{}");
    watched.node.remove("/var/lib/rancher/k3s/agent/kubelet.kubeconfig");
    let identity = watched.look();
    assert_eq!((identity.joined, identity.report.faults), (true, vec![]));
}

#[test]
fn a_damaged_file_is_the_kubelets_fault_and_is_never_quoted() {
    for (path, text, reason) in [
        (KUBECONFIG, "users: hunter2", "KubeletKubeconfigUnusable"),
        (KUBECONFIG, "users: [hunter2", "KubeletKubeconfigUnusable"),
        (KUBECONFIG, "", "KubeletKubeconfigUnusable"),
        (KUBECONFIG, "users: [{user: {client-certificate-data: hunter2}}]", "KubeletCertUnusable"),
        (CURRENT, "hunter2", "KubeletCertUnusable"),
    ] {
        let mut watched = Watched::new(Scratch::stopped("kubeadm"));
        watched.node.remove(path);
        watched.node.write(path, text);
        let fault = watched.only(reason);
        assert_eq!((fault.fields["path"].as_str(), fault.severity, fault.wait), (path, None, Wait::Reason));
        assert!(!format!("{fault:?}").contains("hunter2"));
    }
}

#[test]
fn a_deleted_certificate_is_named() {
    let mut watched = Watched::seen("kubeadm");
    watched.node.remove(PKI);
    assert_eq!(watched.only("KubeletCertUnusable").fields["certificate"], CURRENT);
    assert!(watched.look().joined);
}

#[test]
fn a_certificate_from_the_future_is_a_fault_beyond_a_minute() {
    let mut watched = Watched::seen("kubeadm");
    watched.rotate_to("year-2026");
    watched.now = "2025-12-31T21:00:00Z".parse().unwrap();
    assert_eq!(watched.only("KubeletCertNotYetValid").fields["not_before"], "2026-01-01T00:00:00Z");
    watched.now = "2025-12-31T23:59:00Z".parse().unwrap();
    assert!(watched.reasons().is_empty());
}

#[test]
fn an_expired_certificate_and_its_kubeconfig_are_separate_fields() {
    let mut watched = Watched::seen("kubeadm");
    watched.rotate_to("year-2026");
    watched.now = "2027-06-01T00:00:00Z".parse().unwrap();
    let fields = watched.only("KubeletCertExpired").fields;
    assert_eq!(
        ["path", "certificate", "kubeconfig"].map(|name| &fields[name]),
        [CURRENT, CURRENT, KUBECONFIG]
    );
}
