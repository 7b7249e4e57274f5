//! `preflight` on copies, where no program is run, and the flags that make `check` a gate.

use std::process::{Command, Stdio};

use nodehound::demo::SampleNode;
use nodehound::model::{Outcome, Problem, Severity};

use crate::harness::{PROJECT, Run, command, command_on, nodehound, on};

const KUBELET_YAML: &str = "var/lib/kubelet/config.yaml";
/// Enables a unit, which need not do anything.
const ENABLE: &str = "enable() { mkdir -p etc/systemd/system/multi-user.target.wants
    echo [Unit] >etc/systemd/system/$1; ln -s ../$1 etc/systemd/system/multi-user.target.wants; }
    plugin() { echo '{\"cniVersion\": \"0.4.0\", \"name\": \"n\", \"plugins\": [{\"type\": \"'$1'\"}]}' >etc/cni/net.d/10-pods.conflist; }
    put() { mkdir -p $(dirname $1); printf \"$2\" >>$1; }";

/// What `preflight` finds on a copy of a fixture that `edit`, a shell script, has changed.
fn after(fixture: &str, edit: &str) -> Vec<Problem> {
    let dir = tempfile::tempdir().unwrap();
    let script = format!("{ENABLE}\ncp -RP {PROJECT}/fixtures/nodes/{fixture}/. .\n{edit}");
    assert!(
        Command::new("sh").args(["-ec", &script]).current_dir(&dir).status().unwrap().success(),
        "{edit}"
    );
    let problems = Run::of(command(["preflight", "-o", "json", "--root"]).arg(dir.path())).open();
    problems.into_iter().filter(|problem| problem.severity > Severity::Info).collect()
}

#[test]
fn a_healthy_node_of_each_distribution_passes_and_says_what_is_unknown() {
    for fixture in ["kubeadm", "k3s", "rke", "rke2", "microk8s", "openshift3", "openshift4"] {
        let root = format!("fixtures/nodes/{fixture}");
        let run = nodehound(["preflight", "-o", "json", "--root", &root]);
        // That fixture has no static hostname.
        let expected: &[&str] = if fixture == "openshift4" { &["HostnameUnpinned"] } else { &[] };
        assert_eq!(run.reasons(), expected, "{fixture}");
        assert_eq!(run.code, Some(expected.len() as i32));
        let rows = run.report().checked;
        assert!(rows.iter().any(|row| row.name == "kubelet config" && row.outcome == Outcome::Unknown));
        assert_eq!(nodehound(["preflight", "--strict", "--root", &root]).code, Some(1));
    }
    assert_eq!(after("openshift4", "echo worker128 >etc/hostname"), []);
}

#[test]
fn a_fatal_edit_is_one_problem() {
    let yaml = |text: &str| format!("put {KUBELET_YAML} '{text}'");
    for (fixture, edit, words) in [
        ("kubeadm", yaml("maxPods: [250"), "config.yaml is not the expected YAML"),
        ("kubeadm", yaml("cgroupDriver: system"), "cgroupDriver"),
        ("kubeadm", yaml("evictionHard: {memory.free: 1Gi}"), "memory.free"),
        ("kubeadm", yaml("kubeReserved: {memory: 1GB}"), "1GB"),
        ("kubeadm", yaml("cpuManagerPolicy: static"), "needs a CPU"),
        ("kubeadm", yaml("protectKernelDefaults: true") + "; put etc/sysctl.d/9.conf vm.overcommit_memory=2", "9.conf"),
        ("kubeadm", "put etc/fstab 'UUID=12 none swap sw 0 0'".into(), "swap UUID=12"),
        ("kubeadm", "mkdir -p etc/systemd/system; ln -s /dev/null etc/systemd/system/kubelet.service".into(), "masked"),
        ("kubeadm", "put etc/containerd/config.toml [x".into(), "not valid TOML at line 6"),
        ("kubeadm", "echo other >etc/hostname".into(), "other"),
        ("kubeadm", "put proc/sys/net/ipv4/ip_forward 1; put etc/sysctl.d/9.conf 'net/ipv4/ip_forward = 0'".into(), "ip_forward"),
        ("kubeadm", "put proc/modules 'overlay 1 0'; put etc/modprobe.d/a.conf 'install overlay /bin/false'".into(), "overlay"),
        ("kubeadm", "plugin calico; enable nm-cloud-setup.service".into(), "nm-cloud-setup"),
        ("kubeadm", "plugin calico; enable systemd-networkd.service; put etc/systemd/network/a.network '[Match]\\nName=*'".into(), "cali*"),
        ("k3s", "put etc/rancher/k3s/config.yaml 'a: ['".into(), "k3s/config.yaml"),
        ("rke", "put etc/docker/daemon.json {".into(), "daemon.json"),
        ("openshift4", "echo worker128 >etc/hostname; put etc/crio/crio.conf.d/99 [x".into(), "crio.conf.d/99"),
    ] {
        let problems = after(fixture, &edit);
        assert!(matches!(&problems[..], [only] if only.summary.contains(words)), "{edit}: {problems:#?}");
    }
}

#[test]
fn what_only_looks_fatal_is_no_problem() {
    let swap = "put etc/fstab '/dev/sda-2 none swap sw 0 0\\n'";
    for edit in [
        "put etc/fstab '#/dev/sda2 none swap sw 0 0\\n/dev/sda3 none swap noauto 0 0'".into(),
        format!("{swap}; put {KUBELET_YAML} 'failSwapOn: false'"),
        format!("{swap}; mkdir -p etc/systemd/system; ln -s /dev/null 'etc/systemd/system/dev-sda\\x2d2.swap'"),
        format!("{swap}; enable off.service; put etc/systemd/system/off.service 'ExecStart=/sbin/swapoff -a'"),
        "put proc/sys/net/ipv4/ip_forward 1; put usr/lib/sysctl.d/1.conf net.ipv4.ip_forward=0
         put etc/sysctl.d/2.conf net.ipv4.ip_forward=1".into(),
        "plugin calico; enable systemd-networkd.service; put etc/systemd/network/a.network '[Match]\\nName=en* eth*'".into(),
        "plugin calico; enable NetworkManager.service".into(),
        format!("put {KUBELET_YAML} 'evictionHard: {{nodefs.available: 0%%, memory.available: \"0\"}}'"),
    ] {
        assert_eq!(after("kubeadm", &edit), [], "{edit}");
    }
}

#[test]
fn bad_arguments_are_refused() {
    let copy = "fixtures/nodes/kubeadm";
    nodehound(["preflight", "--root", copy, "--kubelet", "/bin/true"]).assert_refused("on the node itself");
    nodehound(["check", "--root", copy, "--wait", "1s"]).assert_refused("a copy does not change");
    nodehound(["check", "--wait", "soon"]).assert_refused("not a duration");
}

#[test]
fn check_waits_until_the_node_is_healthy_and_strict_fails_on_the_unknown() {
    let node = SampleNode::new().unwrap();
    node.write("/etc/hostname", "other\n").unwrap();
    let expired = on(&node, "check -o json --wait 1s");
    assert_eq!((expired.code, expired.reasons()), (Some(1), vec!["HostnameUnpinned".into()]));

    let mut waiting = command_on(&node, "check --wait 60s").stdout(Stdio::null()).spawn().unwrap();
    // A whole check passes here, so the waiting one has most likely seen the fault too.
    assert_eq!(on(&node, "check").code, Some(1));
    assert_eq!(waiting.try_wait().unwrap(), None);
    node.write("/etc/hostname", "worker128\n").unwrap();
    assert!(waiting.wait().unwrap().success());

    let copy = ["check", "--root", "fixtures/nodes/kubeadm"];
    assert_eq!(nodehound(copy).code, Some(0));
    let strict = Run::of(command(copy).arg("--strict"));
    assert!(strict.code == Some(1) && strict.stderr.contains("could not be checked"), "{strict:#?}");
}
