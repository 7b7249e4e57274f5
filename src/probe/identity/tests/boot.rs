//! Names that come from the network or the platform at each boot.

use super::*;
use crate::model::Wait;

/// A node with no static hostname, just after its boot and before its kubelet has started.
fn booting(hostname: &str) -> Watched {
    let mut watched = Watched::new(Scratch::stopped("openshift4"));
    watched.uptime = 0;
    watched.rename(hostname);
    watched
}

fn urgency(watched: &mut Watched) -> (Option<Severity>, Wait) {
    let fault = watched.only("HostnameDrift");
    (fault.severity, fault.wait)
}

#[test]
fn a_name_that_arrives_before_the_kubelet_is_never_critical() {
    for hostname in ["localhost", "localhost.localdomain", "fedora"] {
        let mut watched = booting(hostname);
        assert_eq!(urgency(&mut watched), (Some(Severity::Warning), Wait::Absent));
        watched.rename("worker128");
        watched.restart_kubelet();
        assert_eq!(watched.reasons(), ["HostnameUnpinned"]);
    }
}

#[test]
fn localhost_is_critical_once_the_kubelet_starts_or_the_boot_is_over() {
    let mut watched = booting("localhost");
    watched.look();
    watched.restart_kubelet();
    assert_eq!(urgency(&mut watched), (None, Wait::None));
    watched.node.remove("/proc/800");
    assert_eq!(urgency(&mut watched), (None, Wait::None), "a kubelet has run in this boot");

    let mut watched = booting("localhost");
    watched.pass(300);
    assert_eq!(urgency(&mut watched), (None, Wait::None));

    let mut watched = booting(FQDN);
    watched.pin(FQDN);
    assert_eq!(urgency(&mut watched), (None, Wait::None), "nothing will replace a static name");
}

#[test]
fn a_platform_that_sets_the_name_at_each_boot_needs_no_static_one() {
    for (path, text, is_quiet) in [
        ("/etc/os-release", "NAME=\"Container-Optimized OS\"\nID=cos\n", true),
        ("/usr/lib/os-release", "ID=\"bottlerocket\"\n", true),
        ("/etc/default/instance_configs.cfg", "", true),
        ("/etc/os-release", "ID=rhcos\nID_LIKE=cos\n", false),
    ] {
        let mut watched = Watched::new(Scratch::running("openshift4"));
        watched.node.write(path, text);
        assert_eq!(watched.reasons().is_empty(), is_quiet, "{path}: {text}");
        watched.node.write("/etc/hostname", "other");
        watched.only("HostnameUnpinned");
    }
    let (mut watched, name) = (Watched::new(Scratch::running("openshift4")), "gke-shop-default-5c1f-q9zt");
    watched.settings.node.name = Some(name.into());
    watched.rename(name);
    assert!(watched.reasons().is_empty());
}

#[test]
fn a_question_mark_in_the_static_hostname_stands_for_a_hex_digit() {
    for (pinned, is_quiet) in [("worker???", true), ("w?rker128", false), ("worker??", false)] {
        let mut watched = Watched::new(Scratch::running("kubeadm"));
        watched.node.write("/etc/hostname", pinned);
        assert_eq!(watched.reasons().is_empty(), is_quiet, "{pinned}");
    }
}
