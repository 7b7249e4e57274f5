mod boot;
mod credentials;
mod restarts;

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use jiff::SignedDuration;

use super::*;
use crate::host::Root;
use crate::host::scratch::{FIXTURES, Scratch};
use crate::model::{Fault, Presence, Severity, Target};

const FQDN: &str = "worker128.example.com";
const PKI: &str = "/var/lib/kubelet/pki";
const K3S_CERTIFICATE: &str = "/var/lib/rancher/k3s/agent/client-kubelet.crt";
const MACHINE_ID: &str = "0123456789abcdef0123456789abcdef";

/// A node, and a daemon's memory of it.
struct Watched {
    node: Scratch,
    settings: Settings,
    known: Knowledge,
    now: Timestamp,
    uptime: u64,
}

impl Watched {
    fn new(node: Scratch) -> Self {
        node.write("/etc/machine-id", MACHINE_ID);
        let now = "2026-06-01T01:00:00Z".parse().unwrap();
        Self { node, settings: Settings::default(), known: Knowledge::default(), now, uptime: 1000 }
    }

    /// A healthy node that the daemon has already looked at.
    fn seen(fixture: &str) -> Self {
        let mut watched = Self::new(Scratch::running(fixture));
        watched.look();
        watched
    }

    /// A node whose kubelet runs with a `--hostname-override` that no file shows.
    fn with_override(name: &str) -> Self {
        let watched = Self::new(Scratch::running("kubeadm"));
        watched.node.start(
            &format!("800 1 kubelet /system.slice/kubelet.service kubelet --hostname-override={name}"),
            20,
        );
        watched
    }

    fn pass(&mut self, seconds: u64) {
        self.uptime += seconds;
        self.now += Duration::from_secs(seconds);
        self.node.write("/proc/uptime", &format!("{}.00 0", self.uptime));
    }

    fn look(&mut self) -> Identity {
        self.pass(10);
        let (root, settings) = (&self.node.root, &self.settings);
        let identity = inspect(&Snapshot::take(root, settings, None), settings, &self.known, self.now);
        let stored = serde_json::to_string(&identity.record).unwrap();
        self.known.record = serde_json::from_str(&stored).unwrap();
        identity
    }

    fn reasons(&mut self) -> Vec<String> {
        self.look().report.faults.into_iter().map(|fault| fault.reason).collect()
    }

    #[track_caller]
    fn only(&mut self, reason: &str) -> Fault {
        let mut faults = self.look().report.faults;
        assert!(faults.len() == 1 && faults[0].reason == reason, "{faults:#?}");
        faults.remove(0)
    }

    /// Whether the repair of the drift restarts the kubelet, or why there is none.
    #[track_caller]
    fn repair(&mut self) -> Result<bool, String> {
        let Some(Rename { restart_kubelet, refusal, .. }) = self.only("HostnameDrift").facts().cloned()
        else {
            panic!("no target");
        };
        refusal.map_or(Ok(restart_kubelet), Err)
    }

    #[track_caller]
    fn refuses(&mut self, why: &str) {
        let repair = self.repair();
        assert!(repair.as_ref().is_err_and(|refusal| refusal.contains(why)), "{repair:?}");
    }

    fn rename(&self, hostname: &str) {
        self.node.write("/proc/sys/kernel/hostname", hostname);
    }

    fn touch(&self, path: &str) {
        File::open(self.node.path(path)).unwrap().set_modified(SystemTime::from(self.now)).unwrap();
    }

    fn pin(&self, hostname: &str) {
        self.rename(hostname);
        self.node.write("/etc/hostname", hostname);
        self.touch("/etc/hostname");
    }

    fn restart_kubelet(&mut self) {
        self.pass(1);
        let processes = self.node.root.read_text("/processes").unwrap();
        self.node.start(processes.lines().find(|line| line.starts_with("800 ")).unwrap(), self.uptime);
        self.pass(2);
    }

    fn install(&self, certificate: &str, path: &str) {
        _ = fs::remove_file(self.node.path(path));
        self.node
            .write(path, &fs::read_to_string(format!("{FIXTURES}/certificates/{certificate}.crt")).unwrap());
    }

    fn rotate_to(&self, certificate: &str) {
        self.install(certificate, &format!("{PKI}/kubelet-client-2026-06-01-00-00-00.pem"));
        self.install(certificate, &format!("{PKI}/kubelet-client-current.pem"));
    }

    fn api(&mut self, node: Presence, machine_id: &str, twin: Presence) {
        self.known.api = Some(ApiView {
            time: self.now,
            name: "worker128".into(),
            node,
            machine_id: Some(machine_id.into()),
            twin_name: Some(FQDN.into()),
            twin,
            ..ApiView::default()
        });
    }
}

#[test]
fn healthy_nodes_are_silent_and_their_record_is_still() {
    for fixture in ["kubeadm", "openshift3", "k3s", "rke", "rke2", "microk8s"] {
        for node in [Scratch::running(fixture), Scratch::stopped(fixture)] {
            let mut watched = Watched::new(node);
            let identity = watched.look();
            assert_eq!(identity.report.faults, [], "{fixture}");
            assert!(identity.joined && identity.report.passed.contains(&"HostnameDrift".into()), "{fixture}");
            assert_eq!(identity.node_name.as_deref(), Some("worker128"));
            assert_eq!(watched.look(), identity);
        }
    }
}

#[test]
fn a_change_of_case_and_any_name_under_an_override_are_no_drift() {
    let mut watched = Watched::seen("kubeadm");
    watched.pin("Worker128");
    assert!(watched.reasons().is_empty());
    watched.node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--hostname-override=worker128");
    watched.pin(FQDN);
    assert!(watched.reasons().is_empty());
}

#[test]
fn an_override_that_changes_under_the_kubelet_is_drift_with_no_repair() {
    let mut watched = Watched::with_override("worker128");
    watched.node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--hostname-override=other");
    let identity = watched.look();
    assert_eq!(identity.node_name.as_deref(), Some("worker128"));
    let fault = watched.only("HostnameDrift");
    assert_eq!((fault.fields["current_name"].as_str(), fault.target), ("other", None));
    watched.node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--hostname-override=worker128");
    assert!(watched.reasons().is_empty());
}

#[test]
fn an_override_that_no_file_shows_is_remembered_while_the_kubelet_is_down() {
    let mut watched = Watched::with_override("worker128");
    watched.pin(FQDN);
    assert!(watched.reasons().is_empty());
    watched.node.remove("/proc/800");
    let identity = watched.look();
    assert_eq!((identity.report.faults, identity.node_name.as_deref()), (vec![], Some("worker128")));
    watched.restart_kubelet();
    watched.only("HostnameDrift");
}

#[test]
fn drift_is_named_by_kind_and_cause() {
    for (hostname, file, kind, cause) in [
        (FQDN, "/none", "short to FQDN", "reverse DNS or DHCP, through NetworkManager"),
        (FQDN, "/run/NetworkManager/devices/2", "short to FQDN", "DHCP, through NetworkManager"),
        ("other", "/run/systemd/netif/leases/2", "another name", "systemd-networkd"),
        ("other", "/var/lib/cloud/data/previous-hostname", "another name", "cloud-init"),
        (FQDN, "/etc/hostname", "short to FQDN", "node-valid-hostname.service"),
        ("localhost.localdomain", "/none", "localhost", "no static hostname"),
    ] {
        let mut watched = Watched::seen("openshift4");
        watched.rename(hostname);
        watched.node.write(file, hostname);
        let fields = watched.only("HostnameDrift").fields;
        assert_eq!(
            [&fields["registered_name"], &fields["current_name"], &fields["drift_kind"]],
            ["worker128", hostname, kind]
        );
        assert!(fields["likely_cause"].contains(cause), "{fields:?}");
    }
    assert_eq!(cause::kind(FQDN, "worker128"), "FQDN to short");
    assert!(!cause::differ_only_by_domain("10.0.0.1", "10.0.0.2"));
}

#[test]
fn a_name_that_a_reboot_may_change_is_unpinned() {
    let mut watched = Watched::seen("openshift4");
    let pin = Some(Target::new(Rename { name: "worker128".into(), restart_kubelet: false, refusal: None }));
    assert_eq!(watched.only("HostnameUnpinned").target, pin);
    for text in ["", "localhost.localdomain\n", FQDN] {
        watched.node.write("/etc/hostname", text);
        assert_eq!(watched.only("HostnameUnpinned").target, pin);
    }
    watched.node.write("/etc/hostname", "# a comment\n worker128\n");
    assert!(watched.reasons().is_empty());
}

#[test]
fn the_kubelet_is_restarted_only_once_it_runs_under_the_wrong_name() {
    let mut watched = Watched::seen("kubeadm");
    watched.pin(FQDN);
    assert_eq!(watched.repair(), Ok(false));
    watched.restart_kubelet();
    watched.refuses("may have joined");
    watched.api(Presence::Present, MACHINE_ID, Presence::Absent);
    assert_eq!(watched.repair(), Ok(true));

    watched.pin("worker128");
    assert!(matches!(
        watched.only("NodeNameMismatch").facts(),
        Some(Rename { restart_kubelet: true, refusal: None, .. })
    ));
    watched.restart_kubelet();
    let report = watched.look().report;
    assert!(report.faults.is_empty() && report.passed.contains(&"NodeNameMismatch".into()));
}

#[test]
fn with_no_record_only_a_domain_or_the_machines_id_allows_the_repair() {
    let mut watched = Watched::new(Scratch::stopped("kubeadm"));
    watched.pin(FQDN);
    assert_eq!(watched.repair(), Ok(false));
    watched.pin("other");
    watched.refuses("may be a clone");
    watched.refuses("may be a clone");
    watched.api(Presence::Present, "f00d", Presence::Unknown);
    watched.refuses("another machine's ID");
    watched.api(Presence::Present, MACHINE_ID, Presence::Unknown);
    assert_eq!(watched.repair(), Ok(false));
}

#[test]
fn a_twin_disagreement_or_a_machine_config_stops_the_repair() {
    let drifted = |fixture| {
        let watched = Watched::seen(fixture);
        watched.rename(FQDN);
        watched
    };
    let mut watched = drifted("kubeadm");
    watched.api(Presence::Present, MACHINE_ID, Presence::Present);
    watched.refuses("has joined");

    let mut watched = drifted("kubeadm");
    watched.rotate_to("worker129");
    watched.refuses("disagrees");

    let mut watched = drifted("openshift4");
    assert_eq!(watched.repair(), Ok(false));
    let path = "/etc/machine-config-daemon/currentconfig";
    let config = watched.node.root.read_text(path).unwrap();
    watched.node.write(path, &config.replace("/etc/kubernetes/kubelet.conf", "/etc/hostname"));
    watched.refuses("a MachineConfig owns");
    watched.node.write(path, "{");
    watched.refuses("a MachineConfig may own");
}

#[test]
fn a_clone_is_never_given_the_originals_name_and_may_join_under_its_own() {
    let mut watched = Watched::seen("kubeadm");
    watched.pin(FQDN);
    watched.known.cloned = true;
    watched.refuses("clone");
    watched.known.cloned = false;
    watched.refuses("clone");
    watched.node.remove(PKI);
    watched.rotate_to("fqdn");
    assert!(watched.reasons().is_empty());
    assert_eq!((watched.known.record.name.as_deref(), &watched.known.record.inherited), (Some(FQDN), &None));
}

#[test]
fn a_reset_node_has_not_joined_and_then_takes_any_name() {
    let mut watched = Watched::seen("kubeadm");
    let kubeconfig = watched.node.root.read_text("/etc/kubernetes/kubelet.conf").unwrap();
    watched.node.remove("/etc/kubernetes/kubelet.conf");
    watched.node.remove(PKI);
    watched.pin("worker129");
    let identity = watched.look();
    assert!(!identity.joined && identity.report.faults.is_empty());
    assert!(identity.directories.contains(&"/etc/kubernetes".into()));

    watched.node.write("/etc/kubernetes/kubelet.conf", &kubeconfig);
    watched.rotate_to("worker129");
    watched.restart_kubelet();
    let identity = watched.look();
    assert!(identity.joined && identity.report.faults.is_empty());
    assert_eq!(identity.node_name.as_deref(), Some("worker129"));
}

#[test]
fn a_second_certificate_beside_the_first_is_a_twin_until_the_old_node_goes() {
    let mut watched = Watched::new(Scratch::running("openshift4"));
    watched.pin(FQDN);
    watched.rotate_to("fqdn");
    watched.refuses("twin Node has joined");
    watched.api(Presence::Present, MACHINE_ID, Presence::Present);
    watched.pass(48 * 3600);
    watched.refuses("twin Node has joined");
    watched.api(Presence::Absent, "", Presence::Present);
    assert!(watched.reasons().is_empty());
}

#[test]
fn on_k3s_and_rke2_the_override_and_the_certificate_follow_the_drift() {
    assert_eq!(Watched::new(Scratch::running("rke2-drifted")).repair(), Ok(false));
    let twinned = || {
        let mut watched = Watched::new(Scratch::running("k3s"));
        watched.node.write("/etc/rancher/node/password", "");
        watched.look();
        watched.pin(FQDN);
        assert_eq!(watched.repair(), Ok(false));
        watched.restart_kubelet();
        watched.install("fqdn", K3S_CERTIFICATE);
        watched.refuses("twin Node has joined");
        watched
    };
    let mut watched = twinned();
    watched.pass(25 * 3600);
    assert!(watched.reasons().is_empty());

    let mut reinstalled = twinned();
    reinstalled.touch("/etc/rancher/node/password");
    assert!(reinstalled.reasons().is_empty());
}

#[test]
fn with_no_name_in_the_credential_the_record_decides() {
    let mut watched = Watched::new(Scratch::running("kubeadm"));
    watched.node.remove(PKI);
    watched.node.write("/etc/kubernetes/kubelet.conf", "users: [{name: a, user: {exec: {command: aws}}}]");
    assert!(watched.reasons().is_empty());
    watched.pin(FQDN);
    assert_eq!(watched.repair(), Ok(false));
    watched.restart_kubelet();
    watched.refuses("may have joined");
    watched.api(Presence::Present, MACHINE_ID, Presence::Absent);
    assert_eq!(watched.repair(), Ok(true));
    watched.api(Presence::Absent, "", Presence::Present);
    assert!(watched.reasons().is_empty());
}

#[test]
fn a_certificate_is_expiring_at_nine_tenths_of_its_life() {
    let mut watched = Watched::seen("kubeadm");
    watched.rotate_to("year-2026");
    watched.now = "2026-11-25T00:00:00Z".parse().unwrap();
    assert!(watched.reasons().is_empty());
    watched.now += SignedDuration::from_hours(24);
    assert_eq!(watched.only("KubeletCertExpiring").fields["not_after"], "2027-01-01T00:00:00Z");
    watched.now += SignedDuration::from_hours(24 * 40);
    assert_eq!(watched.only("KubeletCertExpired").severity, None);

    watched.rotate_to("worker128");
    watched.node.remove("/var/lib/kubelet/config.yaml");
    watched.install("year-2026", "/etc/kubernetes/first.crt");
    watched.node.write("/etc/kubernetes/kubelet.conf", "users: [{user: {client-certificate: first.crt}}]");
    assert_eq!(watched.only("KubeletCertExpired").severity, Some(Severity::Warning));
}

#[test]
fn k3s_backdates_its_certificates() {
    let mut watched = Watched::seen("k3s");
    watched.now = "2124-01-01T00:00:00Z".parse().unwrap();
    assert!(watched.reasons().is_empty());
}

#[test]
fn a_copy_without_a_credential_is_unknown() {
    let mut watched = Watched::new(Scratch::running("kubeadm"));
    watched.node.remove("/etc/kubernetes");
    watched.node.remove(PKI);
    watched.node.root = Root::at(watched.node.root.dir(), false).unwrap();
    let identity = watched.look();
    assert!(identity.joined && identity.report.faults.is_empty() && identity.report.passed.is_empty());
}
