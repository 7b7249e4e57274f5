//! Options whose verdict depends on the release of the reference plugins.

use super::*;

const INVALID: &str = "CniConfigInvalid";
const IPAM: &str = r#""ipam": {"type": "host-local", "subnet": "10.1.0.0/28"}"#;
/// The highest spec versions of plugins 0.9 and of plugins 1.6 and later.
const OLD: &str = "0.4.0";
const NEW: &str = "1.1.0";

fn tree(highest_spec: &str, plugins: &str) -> Tree {
    let tree = Tree::new();
    let versions: Vec<_> = SPEC_VERSIONS.into_iter().filter(|version| *version <= highest_spec).collect();
    for name in ["bridge", "ptp", "host-local", "portmap", "tuning", "firewall"] {
        tree.plugin(name, &versions);
    }
    tree.write(CONF, format!(r#"{{"cniVersion": "0.4.0", "name": "pods", "plugins": [{plugins}]}}"#));
    tree
}

fn bridge(options: &str) -> String {
    format!(r#"{{"type": "bridge", {options}, {IPAM}}}"#)
}

fn after_bridge(plugin: &str) -> String {
    format!(r#"{{"type": "bridge", {IPAM}}}, {plugin}"#)
}

fn with_route(kind: &str, route: &str) -> String {
    format!(
        r#"{{"type": "{kind}", "ipam": {{"type": "host-local", "subnet": "10.1.0.0/28", "routes": [{route}]}}}}"#
    )
}

/// Makes bridge a program that holds these strings. It is not run, because the tree becomes a copy.
fn compile_bridge(tree: &mut Tree, strings: &str) {
    let program = [&fs::read("/bin/sh").unwrap(), &b"cni/pkg/skel "[..], strings.as_bytes()].concat();
    tree.write("/opt/cni/bin/bridge", program);
    tree.live = false;
}

#[test]
fn what_only_newer_plugins_refuse() {
    for plugins in [
        after_bridge(r#"{"type": "portmap", "backend": "nftables", "externalSetMarkChain": "MARK"}"#),
        after_bridge(
            r#"{"type": "portmap", "backend": "nftables", "conditionsV4": ["!", "-d", "192.0.2.0/24"]}"#,
        ),
        after_bridge(r#"{"type": "tuning", "txQLen": "500"}"#),
        after_bridge(r#"{"type": "firewall", "ingressPolicy": "closed"}"#),
        bridge(r#""vlanTrunk": [{"id": 5000}]"#),
        bridge(r#""vlanTrunk": [{"minID": 20}]"#),
        bridge(r#""vlanTrunk": [{"minID": 20, "maxID": 10}]"#),
        bridge(r#""portIsolation": "true""#),
        with_route("bridge", r#"{"dst": "10.9.0.0/16", "mtu": "1400"}"#),
        with_route("ptp", r#"{"dst": "10.1.0.0/28"}"#),
    ] {
        assert_eq!([OLD, NEW].map(|spec| tree(spec, &plugins).verdict()), ["", INVALID], "{plugins}");
    }
}

#[test]
fn the_same_options_are_silent_when_right() {
    for plugins in [
        after_bridge(
            r#"{"type": "portmap", "backend": "nftables", "conditionsV4": ["ip", "daddr", "192.0.2.1"]}"#,
        ),
        after_bridge(r#"{"type": "portmap", "backend": "iptables", "externalSetMarkChain": "MARK"}"#),
        after_bridge(r#"{"type": "tuning", "txQLen": 500}"#),
        bridge(r#""vlanTrunk": [{"id": 4094}, {"minID": 10, "maxID": 20}], "portIsolation": true"#),
        bridge(r#""vlan": 10, "vlanTrunk": [{"id": 20}]"#),
        with_route("bridge", r#"{"dst": "10.9.0.0/16", "mtu": 1400}"#),
    ] {
        assert_eq!(tree(NEW, &plugins).verdict(), "", "{plugins}");
    }
}

#[test]
fn old_tuning_takes_ifname_literally() {
    let plugins = after_bridge(r#"{"type": "tuning", "sysctl": {"net.ipv4.conf.IFNAME.arp_filter": "1"}}"#);
    assert_eq!([OLD, NEW].map(|spec| tree(spec, &plugins).verdict()), [INVALID, ""]);
}

#[test]
fn the_binary_tells_apart_releases_with_the_same_spec_versions() {
    for (options, refusal) in [
        (r#""vlan": 10, "vlanTrunk": [{"id": 20}]"#, "cannot set vlan and vlanTrunk at the same time"),
        (r#""portIsolation": "true""#, r#"json:"portIsolation,omitempty""#),
    ] {
        let mut tree = tree(NEW, &bridge(options));
        for (strings, verdict) in [("", ""), (refusal, INVALID)] {
            compile_bridge(&mut tree, strings);
            assert_eq!(tree.verdict(), verdict, "{options}");
        }
    }
}

#[test]
fn an_old_binary_under_another_name_is_known_by_its_source_file() {
    let mut tree = Tree::new();
    compile_bridge(&mut tree, "/src/plugins/meta/portmap/main.go");
    assert!(tree.fault().fields["error"].starts_with("the binary bridge is really portmap"));
    compile_bridge(&mut tree, "/src/plugins/meta/portmap/main.go /src/plugins/main/bridge/bridge.go");
    assert_eq!(tree.verdict(), "");
}
