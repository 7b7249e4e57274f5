mod kubelets;
mod runtimes;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;
use crate::config::{self, Distribution};
use crate::host::scratch::Scratch;
use crate::host::{Naming, Version};

const KUBELET: &str = "800 1 kubelet /system.slice/kubelet.service /usr/bin/kubelet";

fn layout(node: &Scratch) -> Layout {
    discover(&node.root, &Settings::default())
}

fn row(layout: &Layout, name: &str) -> String {
    layout.found.iter().find(|row| row.name == name).unwrap().detail.clone()
}

fn directories(layout: &Layout) -> String {
    let all = [&layout.cni.conf_dir].into_iter().chain(&layout.cni.bin_dirs);
    all.map(|dir| dir.to_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_distribution_is_found_alike_running_and_stopped() {
    const USUAL: &str = "/etc/cni/net.d /opt/cni/bin";
    // Fixture; runtime, its version and its unit; the kubelet's unit; kubeconfig; directories; runtime's PID.
    let cases = [
        (
            "kubeadm",
            "Containerd 1.6.20 containerd",
            "kubelet",
            "/etc/kubernetes/kubelet.conf",
            "/etc/cni/net.d /usr/lib/cni",
            700,
        ),
        (
            "openshift3",
            "Dockershim 1.11.0 docker",
            "atomic-openshift-node",
            "/etc/origin/node/node.kubeconfig",
            USUAL,
            700,
        ),
        (
            "openshift4",
            "Crio 1.26.3 crio",
            "kubelet",
            "/var/lib/kubelet/kubeconfig",
            "/etc/kubernetes/cni/net.d /var/lib/cni/bin /usr/libexec/cni",
            700,
        ),
        (
            "k3s",
            "Containerd - k3s-agent",
            "k3s-agent",
            "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
            "/var/lib/rancher/k3s/agent/etc/cni/net.d /var/lib/rancher/k3s/data/cni",
            850,
        ),
        ("rke", "Dockershim 1.20.4 docker", "-", "/etc/kubernetes/ssl/kubecfg-kube-node.yaml", USUAL, 700),
        (
            "rke2",
            "Containerd - rke2-agent",
            "rke2-agent",
            "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
            USUAL,
            700,
        ),
        (
            "microk8s",
            "Containerd - snap.microk8s.daemon-containerd",
            "snap.microk8s.daemon-kubelite",
            "/var/snap/microk8s/current/credentials/kubelet.config",
            "/var/snap/microk8s/7000/args/cni-network /var/snap/microk8s/7000/opt/cni/bin",
            700,
        ),
    ];
    let short = |unit: &Option<String>| unit.as_deref().unwrap_or("-").replace(".service", "");
    for (fixture, runtime, unit, kubeconfig, dirs, pid) in cases {
        let (running, stopped) = (layout(&Scratch::running(fixture)), layout(&Scratch::stopped(fixture)));
        for found in [&running, &stopped] {
            let version = found.runtime.version.map_or("-".into(), |version| version.to_string());
            assert_eq!(format!("{:?}", found.distribution).to_lowercase(), fixture);
            assert_eq!(format!("{:?} {version} {}", found.runtime.kind, short(&found.runtime.unit)), runtime);
            assert_eq!(short(&found.kubelet.unit), unit);
            assert_eq!(found.kubelet.kubeconfig, Some(kubeconfig.into()));
            assert_eq!(directories(found), dirs);
            assert_eq!(found.kubelet.fixed_name.is_some(), fixture == "rke", "{fixture}");
            assert!(found.cni.in_use && found.unreadable.is_empty(), "{found:?}");
        }
        assert_eq!((running.kubelet.pid, running.runtime.pid), (Some(800), Some(pid)), "{fixture}");
        assert!(row(&stopped, "kubelet").starts_with("installed but not running"), "{fixture}");
    }
}

#[test]
fn kubelets_of_pods_containers_and_users_are_not_the_nodes() {
    let node = Scratch::stopped("kubeadm");
    node.start("20 1 kubelet /kubepods.slice/kubepods-pod1.slice/cri-containerd-1.scope kubelet", 1);
    node.start("21 1 kubelet /../../pod2f3a4b5c-0000-0000-0000-000000000000/1 kubelet", 1);
    node.start("22 1 kubelet /machine.slice/lab/system.slice/kubelet.service kubelet", 1);
    node.write("/proc/22/status", "Uid:\t0\t0\t0\t0\nNSpid:\t22\t5\n");
    node.start("23 1 kubelet /user.slice kubelet --kubeconfig=/tmp/mine", 1);
    node.write("/proc/23/status", "Uid:\t1000\t1000\t1000\t1000\n");
    node.start("24 1 kubelet /user.slice kubelet --version", 1);
    node.start("25 1 containerd /user.slice containerd config dump", 1);
    let found = layout(&node);
    assert_eq!((found.kubelet.pid, found.runtime.pid), (None, None));
}

#[test]
fn a_restart_is_noticed_although_processes_are_remembered() {
    let node = Scratch::running("kubeadm");
    assert_eq!(layout(&node).kubelet.fixed_name, None);
    node.start(&format!("{KUBELET} --hostname_override Pinned"), 500);
    assert_eq!(layout(&node).kubelet.fixed_name.as_deref(), Some("pinned"));
}

#[test]
fn the_name_is_read_from_wherever_it_is_set() {
    let drop_in = "/etc/systemd/system/kubelet.service.d/20-name.conf";
    let k3s_config = "/etc/rancher/k3s/config.yaml.d/name.yaml";
    for (fixture, path, text, name) in [
        (
            "kubeadm",
            "/etc/default/kubelet",
            "KUBELET_EXTRA_ARGS=\"--v=2 \\\n --hostname-override=a\"",
            Some("a"),
        ),
        (
            "kubeadm",
            "/etc/default/kubelet",
            "#KUBELET_EXTRA_ARGS=--hostname-override=a",
            Some("host.example"),
        ),
        ("kubeadm", drop_in, "Environment=KUBELET_EXTRA_ARGS=--hostname-override=%H", Some("host.example")),
        ("kubeadm", drop_in, "Environment=KUBELET_EXTRA_ARGS=--hostname-override=%l", Some("host")),
        (
            "kubeadm",
            drop_in,
            "ExecStart=/bin/sh -c 'exec kubelet --hostname-override=$(hostname)'",
            Some("host.example"),
        ),
        ("kubeadm", "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--cloud-provider=aws", None),
        ("openshift3", "/etc/sysconfig/KUBELET_HOSTNAME_OVERRIDE", "a\n", Some("a")),
        ("openshift4", "/etc/kubernetes/node.env", "KUBELET_NODE_NAME=a", Some("a")),
        ("k3s", k3s_config, "node-name: a", Some("a")),
        ("k3s", k3s_config, "", Some("host.example")),
        ("k3s", k3s_config, "with-node-id: true", Some("host.example-1f")),
        ("k3s", k3s_config, "kubelet-arg+: [hostname-override=a]", Some("a")),
        ("k3s", k3s_config, "node-name: [", None),
        ("k3s", "/etc/systemd/system/k3s-agent.service.env", "K3S_NODE_NAME='a'", Some("a")),
        ("rke2", "/etc/rancher/rke2/config.yaml", "node-name: a", Some("a")),
        ("rke2", "/etc/default/rke2-agent", "RKE2_NODE_NAME=a", Some("a")),
        ("microk8s", "/var/snap/microk8s/7000/args/kubelet", "# name\n--hostname-override a\n", Some("a")),
    ] {
        let node = Scratch::stopped(fixture);
        node.write("/etc/rancher/node/id", "1f\n");
        node.write(path, text);
        assert_eq!(layout(&node).kubelet.name_under("Host.Example").as_deref(), name, "{text}");
    }
}

#[test]
fn the_kubelets_flags_choose_the_runtime() {
    use RuntimeKind::{Containerd, Crio, Dockershim};
    for (flags, kind, in_use) in [
        ("--network-plugin=cni", Dockershim, true),
        ("--network-plugin=kubenet", Dockershim, false),
        ("--container-runtime=docker", Dockershim, false),
        (
            "--network-plugin=cni --container-runtime=remote --container-runtime-endpoint=/run/crio/crio.sock",
            Crio,
            true,
        ),
        ("--container-runtime-endpoint=unix:///var/run/cri-dockerd.sock", Dockershim, true),
        ("--v=2", Containerd, true),
    ] {
        let node = Scratch::running("kubeadm");
        node.start(&format!("{KUBELET} {flags}"), 10);
        let found = layout(&node);
        assert_eq!((found.runtime.kind, found.cni.in_use), (kind, in_use), "{flags}");
    }
    let node = Scratch::stopped("kubeadm");
    node.start(&format!("{KUBELET} --container-runtime-endpoint=/run/cri-dockerd.sock"), 10);
    node.start("9 1 cri-dockerd /system.slice/cri-docker.service cri-dockerd --cni-bin-dir=/a,/b/", 10);
    let found = layout(&node);
    assert_eq!(directories(&found), "/etc/cni/net.d /a /b");
    assert!(found.runtime.version.is_some_and(|version| version.0 == 0));
}

#[test]
fn the_endpoint_may_be_in_a_drop_in_of_the_kubelets_config() {
    let node = Scratch::running("kubeadm");
    node.start(&format!("{KUBELET} --config=/k.yaml --config-dir=/k.d"), 10);
    node.write("/k.yaml", "containerRuntimeEndpoint: unix:///run/containerd/containerd.sock");
    node.write("/k.d/10.conf", "containerRuntimeEndpoint: unix:///run/crio/crio.sock");
    node.write("/k.d/20.conf", "maxPods: 50");
    assert_eq!(layout(&node).runtime.kind, RuntimeKind::Crio);

    let node = Scratch::running("rke2");
    let kubeconfig = "/var/lib/rancher/rke2/agent/kubelet.kubeconfig";
    node.start(
        &format!("800 600 kubelet /system.slice/rke2-agent.service kubelet --kubeconfig={kubeconfig}"),
        10,
    );
    assert_eq!(layout(&node).runtime.pid, Some(700));
}

#[test]
fn an_override_from_a_shell_is_not_taken_for_the_running_name() {
    for (command, naming) in
        [("$$(hostname -s)", Naming::Pattern("%l".into())), ("$(hostname -f)", Naming::Unknown)]
    {
        let node = Scratch::running("kubeadm");
        node.start(&format!("{KUBELET} --hostname-override=worker128"), 10);
        let start = format!("ExecStart=/bin/sh -c 'exec kubelet --hostname-override={command}'");
        node.write("/etc/systemd/system/kubelet.service.d/99.conf", &start);
        let kubelet = layout(&node).kubelet;
        assert_eq!((kubelet.fixed_name, kubelet.naming), (None, naming));
    }
}

#[test]
fn an_empty_directory_is_no_sign_of_a_distribution() {
    let node = Scratch::running("kubeadm");
    fs::create_dir_all(node.path("/etc/kubernetes/cni/net.d")).unwrap();
    assert_eq!(layout(&node).distribution, Distribution::Kubeadm);
}

#[test]
fn an_import_replaces_the_section_before_containerd_2_and_is_merged_since() {
    let node = Scratch::running("kubeadm");
    let section = "[plugins.'io.containerd.grpc.v1.cri'.cni]";
    let main = format!("version = 2\nimports = ['conf.d/*.toml', 'config.toml']\n{section}\nconf_dir = '/a'");
    node.write("/etc/containerd/config.toml", &main);
    node.write("/etc/containerd/conf.d/b.toml", &format!("{section}\nbin_dir = '/b'\nmax_conf_num = 0"));
    node.write("/etc/containerd/conf.d/c.bak", &format!("{section}\nbin_dir = '/c'"));
    for (version, dirs) in [("1.7", "/etc/cni/net.d /b"), ("v2.0.1", "/a /b")] {
        let mut settings = Settings::default();
        settings.node.runtime_version = Some(version.into());
        let found = discover(&node.root, &settings);
        assert_eq!((directories(&found).as_str(), found.cni.max_conf_num), (dirs, 0));
    }
}

#[test]
fn crio_reads_every_drop_in_whatever_its_extension() {
    let node = Scratch::running("openshift4");
    node.write(
        "/etc/crio/crio.conf.d/99.bak",
        "[crio.network]\ncni_default_network = 'n'\nplugin_dirs = ['/a']",
    );
    let found = layout(&node);
    assert_eq!(directories(&found), "/etc/kubernetes/cni/net.d /a");
    assert_eq!(found.cni.default_network.as_deref(), Some("n"));
}

#[test]
fn settings_override_everything() {
    let settings = Settings {
        node: config::Node {
            distribution: Some(Distribution::Openshift4),
            runtime: Some(RuntimeKind::Crio),
            runtime_version: Some("1.30".into()),
            runtime_unit: Some("engine".into()),
            kubelet_unit: Some("agent.service".into()),
            kubeconfig: Some("/k".into()),
            hostname_override: Some("Fixed".into()),
            ..config::Node::default()
        },
        cni: config::Cni { conf_dir: Some("/c".into()), bin_dirs: Some(vec!["/b".into()]) },
        ..Settings::default()
    };
    let found = discover(&Scratch::running("kubeadm").root, &settings);
    assert_eq!(row(&found, "distribution"), "OpenShift 4");
    assert_eq!(row(&found, "runtime"), "CRI-O 1.30.0, installed but not running (engine.service)");
    assert_eq!(row(&found, "kubelet"), "running as PID 800 (agent.service)");
    assert_eq!(row(&found, "kubeconfig"), "/k");
    assert_eq!(directories(&found), "/c /b");
    assert_eq!(found.kubelet.fixed_name.as_deref(), Some("fixed"));
}

#[test]
fn a_file_that_cannot_be_read_is_reported_without_its_content() {
    let node = Scratch::running("rke2");
    node.write("/etc/rancher/rke2/config.yaml", "server: a\ntoken: \"hunter2");
    let config = "/var/lib/rancher/rke2/agent/etc/containerd/config.toml";
    node.remove(config);
    symlink(config, node.path(config)).unwrap();
    let found = layout(&node);
    let blinded = |faults: &[crate::model::Fault]| {
        faults.iter().flat_map(|fault| fault.blinds.clone()).collect::<Vec<_>>()
    };
    assert_eq!(blinded(&found.kubelet.malformed), [Condition::IDENTITY]);
    assert_eq!(blinded(&found.unreadable), [Condition::CNI]);
    assert_eq!(found.kubelet.naming, Naming::Unknown);
    assert!(!format!("{found:?}").contains("hunter2"));
}

#[test]
fn nothing_runs_from_a_copy_or_from_a_file_that_others_can_write() {
    for (live, mode) in [(false, 0o755), (true, 0o757)] {
        let node = Scratch::running("kubeadm");
        node.write("/usr/bin/containerd", "#!/bin/sh\necho containerd v9.9.9\n");
        fs::set_permissions(node.path("/usr/bin/containerd"), fs::Permissions::from_mode(mode)).unwrap();
        let found = discover(&Root::at(node.root.dir(), live).unwrap(), &Settings::default());
        assert_eq!(found.runtime.version, Some(Version(1, 6, 20)));
    }
}

#[test]
fn an_empty_tree_has_no_kubelet() {
    let found = layout(&Scratch::stopped("certificates"));
    assert!(!found.kubelet.installed && row(&found, "kubelet").starts_with("none found"));
    assert_eq!(found.cni, crate::host::CniLayout::default());
}

#[test]
fn versions_are_found_as_programs_print_them() {
    for (text, version) in [
        ("containerd github.com/containerd/containerd/v2 v2.1.4 75cb2b7", Some(Version(2, 1, 4))),
        ("containerd containerd.io 1.7.25 bcc810d", Some(Version(1, 7, 25))),
        ("containerd github.com/k3s-io/containerd v1.7.23-k3s2 ", Some(Version(1, 7, 23))),
        ("1:1.6.20~ds1-1", Some(Version(1, 6, 20))),
        ("cri-dockerd dev (7)", None),
    ] {
        assert_eq!(Version::find(text), version, "{text}");
    }
}

proptest::proptest! {
    #[test]
    fn no_command_line_panics(command in r#"[-a$={}"' \\é\n]{0,40}"#) {
        let environment = unit::Environment::from([("a".into(), command.clone())]);
        let flags = unit::expand(&command, &environment);
        proptest::prop_assert!(flags.get("a").is_none_or(|value| !value.is_empty()));
    }
}
