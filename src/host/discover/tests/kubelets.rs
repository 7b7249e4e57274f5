//! The kubelet's unit, logs and effective settings.

use super::*;
use crate::host::{CgroupDriver, Threshold};

#[test]
fn flags_win_over_drop_ins_and_those_over_the_config_file() {
    let node = Scratch::running("kubeadm");
    node.write("/usr/bin/kubelet", "");
    node.write(
        "/etc/k/config.yaml",
        "port: 1\nhealthzPort: 2\nhealthzBindAddress: 0.0.0.0\ncgroupDriver: systemd\nresolvConf: ''\n\
         clusterDNS: [10.96.0.10]\nstaticPodPath: pods\nserverTLSBootstrap: true\nfailSwapOn: true\n\
         evictionHard: {nodefs.available: 2Gi, imagefs.available: 0%}",
    );
    node.write("/etc/k/d/10.conf", "healthzPort: 3\nport: 4\nevictionHard: {nodefs.inodesFree: 7.5%}");
    let flags = "--config=/etc/k/config.yaml --config-dir=/etc/k/d --port=5 --fail-swap-on=false --node-ip=192.0.2.7,::";
    node.start(&format!("{KUBELET} {flags}"), 20);
    let kubelet = layout(&node).kubelet;
    assert_eq!((kubelet.binary, kubelet.args.join(" ")), (Some("/usr/bin/kubelet".into()), flags.into()));
    assert_eq!(kubelet.config_files, ["/etc/k/config.yaml", "/etc/k/d/10.conf"].map(Path::new));
    let config = kubelet.config;
    assert!(config.is_complete && config.server_tls_bootstrap);
    assert_eq!((config.port, config.healthz), (5, "127.0.0.1:3".parse().ok()));
    assert_eq!((config.cgroup_driver, config.fail_swap_on), (Some(CgroupDriver::Systemd), Some(false)));
    assert_eq!((config.resolv_conf, config.static_pod_path), (None, Some("/etc/k/pods".into())));
    assert_eq!(format!("{:?} {:?}", config.node_ips, config.cluster_dns), "[192.0.2.7] [10.96.0.10]");
    let limits =
        [("nodefs.available", Threshold::Amount(2 << 30)), ("nodefs.inodesFree", Threshold::Percent(7.5))];
    assert_eq!(config.eviction_hard, limits.map(|(signal, limit)| (signal.into(), limit)).into());
}

#[test]
fn defaults_count_as_known_only_if_every_file_was_read() {
    let node = Scratch::running("kubeadm");
    let config = layout(&node).kubelet.config;
    assert_eq!((config.healthz, config.port), ("127.0.0.1:10248".parse().ok(), 10250));
    assert_eq!((config.cgroup_driver, config.fail_swap_on), (Some(CgroupDriver::Cgroupfs), Some(true)));
    assert_eq!(config.eviction_hard["nodefs.available"].of(1000), 100);

    node.write("/var/lib/kubelet/config.yaml", "healthzPort: 0");
    assert_eq!(layout(&node).kubelet.config.healthz, None);

    node.remove("/var/lib/kubelet/config.yaml");
    let config = layout(&node).kubelet.config;
    assert!(!config.is_complete);
    assert_eq!((config.cgroup_driver, config.fail_swap_on, config.resolv_conf), (None, None, None));
}

#[test]
fn k3s_has_defaults_of_its_own() {
    let node = Scratch::running("k3s");
    node.write(
        "/etc/rancher/k3s/config.yaml",
        "token: hunter2\ncluster-dns: 10.43.0.53\nkubelet-arg: [healthz-port=9]",
    );
    let kubelet = layout(&node).kubelet;
    assert!(!format!("{kubelet:?}").contains("hunter2"));
    let config = kubelet.config;
    assert_eq!((config.fail_swap_on, config.cgroup_driver), (Some(false), None));
    assert_eq!((config.healthz, config.node_ips.len()), ("127.0.0.1:9".parse().ok(), 1));
    assert_eq!(format!("{:?}", config.cluster_dns), "[10.43.0.53]");
    assert_eq!(config.eviction_hard["nodefs.available"], Threshold::Percent(5.0));
}

#[test]
fn quantities_are_read_as_kubernetes_writes_them() {
    for (text, amount) in
        [("100Mi", 100 << 20), ("1.5Gi", 3 << 29), ("2k", 2000), ("1Ki", 1024), ("1e3", 1000)]
    {
        assert_eq!(Threshold::parse(text), Some(Threshold::Amount(amount)), "{text}");
    }
    for text in ["", "%", "100%", "NaN%", "-1", "inf", "Mi"] {
        assert_eq!(Threshold::parse(text), None, "{text}");
    }
}

#[test]
fn rke2_may_take_its_name_from_the_clouds_metadata() {
    let (config, environment) = ("/etc/rancher/rke2/config.yaml", "/etc/default/rke2-agent");
    let cloud = Naming::Cloud("aws".into());
    for (file, text, naming) in [
        (config, "cloud-provider-name: aws\nnode-name: ignored", &cloud),
        (config, "node-name-from-cloud-provider-metadata: true", &cloud),
        (environment, "RKE2_CLOUD_PROVIDER_NAME=aws", &cloud),
        (environment, "RKE2_NODE_NAME_FROM_CLOUD_PROVIDER_METADATA=true", &cloud),
        (environment, "RKE2_NODE_NAME_FROM_CLOUD_PROVIDER_METADATA=", &Naming::Hostname),
        (config, "cloud-provider-name: rancher-vsphere", &Naming::Hostname),
    ] {
        for node in [Scratch::running("rke2"), Scratch::stopped("rke2")] {
            node.write(file, text);
            let kubelet = layout(&node).kubelet;
            assert_eq!((&kubelet.naming, kubelet.fixed_name), (naming, None), "{text}");
        }
    }
}

#[test]
fn a_k3s_server_without_an_agent_is_not_a_node() {
    for (arguments, config, is_node) in [
        ("server --disable-agent", "", false),
        ("server", "disable-agent: true", false),
        ("server", "disable-agent: false", true),
        ("agent", "disable-agent: true", true),
    ] {
        let node = Scratch::stopped("k3s");
        node.write("/etc/systemd/system/k3s.service", &format!("ExecStart=/usr/local/bin/k3s {arguments}"));
        node.write("/etc/rancher/k3s/config.yaml", config);
        node.start("800 1 k3s-server /system.slice/k3s.service /usr/local/bin/k3s server", 10);
        let found = layout(&node);
        assert_eq!((found.kubelet.installed, found.cni.in_use), (is_node, is_node), "{arguments} {config}");
    }
}

#[test]
fn a_stopped_kubelet_is_found_in_a_unit_of_any_name() {
    let node = Scratch::stopped("certificates");
    for (unit, command) in [("backup", "/bin/tar c /var/lib/kubelet"), ("pods", "/opt/kubelet --root-dir=/k")]
    {
        node.write(&format!("/etc/systemd/system/{unit}.service"), &format!("ExecStart={command}"));
        node.write(&format!("/etc/systemd/system/multi-user.target.wants/{unit}.service"), "");
    }
    let kubelet = layout(&node).kubelet;
    assert_eq!((kubelet.unit.as_deref(), kubelet.root_dir.to_str()), (Some("pods.service"), Some("/k")));
}
