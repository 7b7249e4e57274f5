//! What the plugins need of the running node.

use std::os::unix::fs::{MetadataExt, symlink};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;

use super::*;
use crate::model::Evidence;
use crate::model::Target;
use crate::probe::Logged;

#[test]
fn flannel_needs_its_lease_and_its_delegates() {
    let tree = Tree::new();
    tree.write(CONF, FLANNEL);
    let mut probe = CniProbe::once();
    assert_eq!(probe.run(&tree.root(), &tree.layout, None).faults[0].reason, "FlannelSubnetEnvMissing");
    assert!(probe.directories().contains(&"/run/flannel".into()));
    tree.write("/run/flannel/subnet.env", SUBNET_ENV.replace("MTU=1450", "MTU="));
    assert_eq!(tree.fault().fields["error"], "has no valid FLANNEL_MTU");
    tree.write("/run/flannel/subnet.env", SUBNET_ENV);
    assert_eq!(tree.verdict(), "");

    for (delegate, verdict) in [
        (r#"{"ipam": {}}"#, "CniConfigInvalid"),
        (r#"{"hairpinMode": "yes"}"#, "CniConfigInvalid"),
        (r#"{"type": "ptp"}"#, "CniPluginMissing"),
    ] {
        tree.write(CONF, FLANNEL.replace("}]", &format!(r#", "delegate": {delegate}}}]"#)));
        assert_eq!(tree.verdict(), verdict);
    }
}

#[test]
fn multus_is_followed_into_its_delegate() {
    let tree = Tree::new();
    tree.plugin("multus", &SPEC_VERSIONS);
    let multus =
        format!(r#""type": "multus", "binDir": "/own", "kubeconfig": "/etc/kube", "delegates": [{BRIDGE}]"#);
    tree.write(
        "/etc/cni/net.d/00-multus.conf",
        format!(r#"{{"cniVersion": "0.3.1", "name": "m", {multus}}}"#),
    );
    assert_eq!(tree.verdict(), "CniAgentUnreachable");
    tree.write("/etc/kube", "");
    fs::rename(tree.path("/opt/cni/bin/bridge"), tree.path("/own/bridge")).unwrap();
    assert_eq!(tree.verdict(), "");
    tree.remove("/own/bridge");
    assert_eq!(tree.fault().fields["bin_dirs"], "/own, /opt/cni/bin");
}

#[test]
fn a_socket_that_is_there_proves_nothing() {
    let tree = Tree::new();
    tree.plugin("cilium-cni", &SPEC_VERSIONS);
    tree.write(CONF, FLANNEL.replace("flannel", "cilium-cni"));
    assert_eq!(tree.fault().fields["socket"], "/var/run/cilium/cilium.sock");
    tree.write("/run/cilium/cilium.sock", "");
    assert!(tree.verdict().is_empty() && !lists(&tree.report().passed, "CniAgentUnreachable"));
}

#[test]
fn an_expired_token_is_named_but_not_shown() {
    let tree = Tree::new();
    tree.plugin("calico", &SPEC_VERSIONS);
    tree.write("/var/lib/calico/nodename", "a");
    tree.write(
        CONF,
        FLANNEL.replace(r#""flannel""#, r#""calico", "kubernetes": {"kubeconfig": "/etc/kube"}"#),
    );
    let expire_at = |seconds: i64| {
        let claims = URL_SAFE_NO_PAD.encode(format!(r#"{{"exp": {seconds}}}"#));
        tree.write(
            "/etc/kube",
            format!("users:\n- name: calico\n  user:\n    token: \"head.{claims}.hunter2\"\n"),
        );
    };
    expire_at(Timestamp::now().as_second() + 3600);
    assert_eq!(tree.verdict(), "");
    expire_at(1_700_000_000);
    assert_eq!(tree.fault().fields["expired"], "2023-11-14T22:13:20Z");
    assert!(!format!("{:?}", tree.report()).contains("hunter2"));
}

#[test]
fn the_pool_warns_above_nine_tenths() {
    let tree = Tree::new();
    let lease = |name: &str| tree.write(&format!("/var/lib/cni/networks/pods/{name}"), "");
    ["lock", "last_reserved_ip.0", "10.9.0.2"].into_iter().for_each(lease);
    (2..13).for_each(|host| lease(&format!("10.1.0.{host}")));
    assert_eq!(tree.verdict(), "");
    lease("10.1.0.13");
    assert_eq!(tree.verdict(), "IpamNearlyFull?");
    lease("10.1.0.14");
    assert_eq!((tree.verdict(), &*tree.fault().fields["size"]), ("IpamExhausted".into(), "13"));
}

#[test]
fn a_bridge_needs_br_netfilter() {
    let tree = Tree::new();
    tree.write("/proc/sys/net/ipv4/ip_forward", "1");
    assert_eq!(tree.verdict(), "KernelModuleMissing?");
    tree.write("/proc/sys/net/bridge/bridge-nf-call-iptables", "1");
    assert_eq!(tree.verdict(), "");
}

#[test]
fn a_bridges_address_is_read_from_another_namespace() {
    let tree = Tree::new();
    let give = |second: u8| {
        let [network, mask] = [[10, second, 0, 0], [255, 255, 255, 240]].map(u32::from_ne_bytes);
        tree.write(
            "/proc/1/net/route",
            format!(
                "Iface\tDestination\ncni0\t{network:08X}\t00000000\t0001\t0\t0\t0\t{mask:08X}\t0\t0\t0\n"
            ),
        );
        tree.write("/proc/1/net/fib_trie", format!("  |-- 10.{second}.0.1\n     /32 host LOCAL\n"));
    };
    assert!(lists(&tree.report().unknown, "CniBridgeAddressConflict"));
    give(1);
    assert!(lists(&tree.report().passed, "CniBridgeAddressConflict"));
    give(2);
    assert_eq!(
        ["present", "address"].map(|name| tree.fault().fields[name].clone()),
        ["10.2.0.1/28", "10.1.0.1/28"]
    );
}

const UNLOADED: &str = "cni plugin not initialized";
const REFUSED_STATUS: &str = "plugin is not available: the pool is empty";

/// The kubelet's line, repeated since long ago.
fn complaint(error: &str) -> Logged {
    let text = format!(
        "NetworkReady=false reason:NetworkPluginNotReady message:Network plugin returns error: {error}"
    );
    Logged {
        first: Timestamp::UNIX_EPOCH,
        evidence: vec![Evidence { source: "kubelet".into(), text }],
        ..Logged::default()
    }
}

#[test]
fn a_good_config_is_called_unloaded_only_if_the_runtime_says_so() {
    let (tree, mut probe) = (Tree::new(), CniProbe::once());
    probe.reload.grace_period = std::time::Duration::ZERO;
    let mut faults = |error| probe.run(&tree.root(), &tree.layout, Some(&complaint(error))).faults;
    assert_eq!(faults(REFUSED_STATUS), []);
    for error in [UNLOADED, "cni config uninitialized", "No CNI configuration file in /etc/cni/net.d/."] {
        let fault = faults(error).remove(0);
        assert_eq!((&*fault.reason, &fault.target), ("CniConfigNotLoaded", &None), "text names no repair");
        assert!(fault.evidence.iter().any(|line| line.text.ends_with(error)));
    }
}

#[test]
fn a_restart_is_proposed_only_on_proof_of_a_lost_watch() {
    let mut tree = Tree::new();
    tree.layout.runtime.pid = Some(7);
    let not_ready = || CniProbe::once().run(&tree.root(), &tree.layout, Some(&complaint(UNLOADED)));
    assert_eq!(not_ready().faults, [], "the file is too new to have been loaded");

    symlink("anon_inode:inotify", tree.path("/proc/7/fd/9")).unwrap();
    let inode = tree.path("/etc/cni/net.d").metadata().unwrap().ino();
    tree.write("/proc/7/fdinfo/9", format!("pos:\t0\ninotify wd:1 ino:{inode:x} sdev:1 mask:fc6\n"));
    assert_eq!(tree.verdict(), "");

    tree.write("/proc/7/fdinfo/9", "pos:\t0\n");
    assert_eq!(tree.verdict(), "CniConfigNotLoaded?");
    let fault = not_ready().faults.remove(0);
    assert_eq!(fault.severity, Some(Severity::Critical));
    assert_eq!(
        fault.target,
        Some(Target::new(crate::probe::cni::LostWatch { pid: 7, conf_dir: "/etc/cni/net.d".into() }))
    );
    assert_eq!(fault.target, tree.fault().target, "the kubelet's text has no say in the repair");
    let refused = CniProbe::once().run(&tree.root(), &tree.layout, Some(&complaint(REFUSED_STATUS)));
    assert_eq!(refused.faults[0].severity, Some(Severity::Warning));
    tree.write(CONF, "{");
    assert_eq!(tree.verdict(), "CniConfigInvalid", "a restart would not help");
}
