//! Choosing and parsing the file, on each runtime.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use proptest::prelude::*;

use super::*;
use crate::config::RuntimeKind::{Containerd, Crio, Dockershim};
use crate::model::{Target, Wait};
use crate::probe::cni::parse_config;
use crate::text::{clean_block, sha256};

const EARLIER: &str = "/etc/cni/net.d/05-a.conflist";

fn unversioned() -> String {
    BRIDGE.replace(r#""cniVersion": "0.4.0", "#, "")
}

#[test]
fn only_containerd_stops_at_a_bad_first_file() {
    for (kind, verdict) in
        [(Containerd, "CniConfigInvalid"), (Crio, "CniConfigInvalid?"), (Dockershim, "CniConfigInvalid?")]
    {
        let tree = Tree::on(kind, None);
        tree.write("/etc/cni/net.d/99-z.conf", "{");
        assert_eq!(tree.verdict(), "");
        tree.write(EARLIER, "{");
        assert_eq!(tree.verdict(), verdict);
    }
}

#[test]
fn a_runtime_that_validates_skips_a_file_whose_plugin_is_absent() {
    let tree = Tree::on(Crio, None);
    tree.write(EARLIER, BRIDGE.replace("portmap", "absent"));
    assert_eq!(tree.verdict(), "CniPluginMissing?");
    tree.write(CONF, r#"{"cniVersion": "0.4.0", "name": "lo", "plugins": [{"type": "loopback"}]}"#);
    assert_eq!(tree.verdict(), "CniPluginMissing");
}

#[test]
fn the_runtimes_own_settings_choose_the_files() {
    let mut tree = Tree::new();
    tree.write("/etc/cni/net.d/20-second.conflist", BRIDGE.replace("pods", "second").replace("/28", "/31"));
    assert_eq!(tree.verdict(), "");
    tree.layout.cni.max_conf_num = 0;
    assert_eq!(tree.verdict(), "CniConfigInvalid");

    tree.layout.runtime.kind = Crio;
    for (name, verdict) in [("pods", ""), ("second", "CniConfigInvalid"), ("third", "CniConfigMissing")] {
        tree.layout.cni.default_network = Some(name.into());
        assert_eq!(tree.verdict(), verdict);
    }
}

#[test]
fn a_missing_version_is_fatal_only_where_it_is_refused() {
    for (kind, release, verdict) in [
        (Dockershim, None, "CniVersionMissing"),
        (Dockershim, Some(Version(1, 18, 3)), "CniVersionMissing"),
        (Dockershim, Some(Version(1, 11, 0)), "CniVersionMissing?"),
        (Dockershim, Some(Version(0, 3, 15)), "CniVersionMissing?"),
        (Containerd, None, "CniVersionMissing?"),
    ] {
        let tree = Tree::on(kind, release);
        tree.write(CONF, unversioned());
        assert_eq!(tree.verdict(), verdict, "{kind:?} {release:?}");
    }
}

#[test]
fn the_version_to_insert_suits_the_delegates_too() {
    let tree = Tree::new();
    tree.write(CONF, unversioned());
    let target = |version: Option<&str>| {
        let sha256 = sha256(unversioned().as_bytes());
        Some(Target::new(crate::probe::cni::Versionless {
            path: CONF.into(),
            sha256,
            version: version.map(String::from),
        }))
    };
    assert_eq!(tree.fault().target, target(Some("0.3.1")));
    tree.plugin("host-local", &["0.4.0", "1.0.0"]);
    assert_eq!((tree.verdict(), tree.fault().target), ("CniVersionMissing".into(), target(Some("0.4.0"))));
    tree.plugin("portmap", &["0.1.0"]);
    assert_eq!(tree.fault().target, target(None));
}

#[test]
fn the_version_must_suit_the_runtime_as_well_as_the_plugins() {
    let mut tree = Tree::new();
    tree.write(CONF, BRIDGE.replace("0.4.0", "1.1.0"));
    assert_eq!(tree.verdict(), "");
    tree.layout.runtime.version = Some(Version(1, 7, 0));
    assert_eq!(tree.fault().fields["supported"], "0.1.0 to 1.0.0");

    tree.write(CONF, BRIDGE);
    tree.plugin("loopback", &SPEC_VERSIONS[..5]);
    assert_eq!(tree.verdict(), "");
    tree.layout.runtime.version = Some(Version(1, 6, 3));
    assert_eq!(tree.fault().fields["plugin"], "loopback");
}

#[test]
fn newer_keys_count_only_with_a_newer_libcni() {
    let (new, old) = (Tree::new(), Tree::on(Containerd, Some(Version(1, 7, 0))));
    let verdicts = |key: &str| {
        [&new, &old].map(|tree| {
            tree.write(CONF, BRIDGE.replace(r#""name""#, &format!(r#"{key}, "name""#)));
            tree.verdict()
        })
    };
    assert_eq!(verdicts(r#""disableCheck": "TRUE""#), ["", "CniConfigInvalid"]);
    assert_eq!(verdicts(r#""disableGC": 1"#), ["CniConfigInvalid", ""]);
    for tree in [&new, &old] {
        tree.plugin("portmap", &SPEC_VERSIONS[..6]);
        tree.write("/etc/cni/net.d/pods/more.conf", r#"{"type": "absent"}"#);
    }
    assert_eq!(verdicts(r#""x": 1"#), ["CniPluginMissing", ""]);
    let newest = r#""loadOnlyInlinedPlugins": true, "cniVersions": ["1.1.0", "9.0.0"]"#;
    assert_eq!(verdicts(newest), ["CniVersionUnsupported", ""]);
}

#[test]
fn a_sample_shadows_the_clusters_network() {
    let tree = Tree::new();
    tree.write("/etc/cni/net.d/20-flannel.conflist", FLANNEL);
    assert_eq!(tree.verdict(), "", "flannel is not at work, so its file is the leftover");
    tree.write("/run/flannel/subnet.env", SUBNET_ENV);
    assert_eq!(tree.verdict(), "CniConfigShadowed?");
    tree.remove("/run/flannel/subnet.env");
    tree.write(CONF, BRIDGE.replace("pods", "containerd-net"));
    assert_eq!(tree.fault().fields["path"], CONF);
}

#[test]
fn a_parse_error_has_its_line_and_a_caret() {
    let tree = Tree::new();
    tree.write(CONF, BRIDGE.replace(r#""portmap"}"#, r#""portmap",}"#));
    let fault = tree.fault();
    assert_eq!(["error", "line", "column"].map(|name| &fault.fields[name]), ["trailing comma", "3", "21"]);
    assert_eq!(fault.evidence[0].text, "3 |   {\"type\": \"portmap\",}]}\n  |                     ^");
    assert_eq!(fault.wait, Wait::Malformed);
    assert!(lists(&tree.report().unknown, "FlannelSubnetEnvMissing"));
}

#[test]
fn the_caret_stays_in_place_after_a_hidden_value() {
    let text = &parse_config(br#"{"token": "hunter2", "mtu": 1500 "name": "a"}"#)[0].evidence[0].text;
    assert_eq!(clean_block(text, 1000), *text);
    let (line, caret) = text.split_once('\n').unwrap();
    assert_eq!(&line[caret.len() - 1..], r#""name": "a"}"#);
}

#[test]
fn no_slip_lays_a_secret_bare() {
    let config = "{\"name\": \"a\", \"auth\": \"hunter2 hunter2:hunter2, hunter2\", \"pins\": [\"hunter2\"],\n\
                  \"pass\":\n\"hunter2\", \"url\": \"https://a:hunter2@b\", \"type\": \"c\"}";
    for at in 0..config.len() {
        let (head, tail) = config.split_at(at);
        for broken in [
            head.into(),
            tail.into(),
            format!("{head}{}", &tail[1..]),
            format!("{head}\"{tail}"),
            format!("{head}\n{tail}"),
        ] {
            let shown = format!("{:?}", parse_config(broken.as_bytes()));
            assert!(!shown.contains("hunt") && !shown.contains("ter2"), "{broken}\n{shown}");
        }
    }
}

#[test]
fn a_byte_order_mark_can_be_repaired() {
    let (tree, bytes) = (Tree::new(), format!("\u{feff}{BRIDGE}"));
    tree.write(CONF, &bytes);
    assert_eq!(
        tree.fault().target,
        Some(Target::new(crate::probe::cni::ByteOrderMark {
            path: CONF.into(),
            sha256: sha256(bytes.as_bytes())
        }))
    );
}

#[test]
fn a_hostile_directory_is_survived() {
    let tree = Tree::new();
    let (earlier, error) = (tree.path(EARLIER), || tree.fault().fields["error"].clone());
    fs::File::create(&earlier).unwrap().set_len(1 << 30).unwrap();
    assert!(error().contains("NUL"));
    tree.write(EARLIER, "[".repeat(100_000));
    assert!(error().contains("nested"));
    tree.write(EARLIER, format!("[{}0]", "0,".repeat(100_000)));
    assert_eq!(tree.verdict(), "SourceUnreadable");
    tree.remove(EARLIER);
    nix::unistd::mkfifo(&earlier, nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert!(error().contains("FIFO"));
    tree.remove(EARLIER);
    std::os::unix::fs::symlink(EARLIER, &earlier).unwrap();
    assert!(error().contains("loop"));
    tree.remove(EARLIER);
    fs::write(earlier.with_file_name(OsStr::from_bytes(b"00-\xff.conf")), "").unwrap();
    assert_eq!(error(), "the file is empty");
}

#[test]
fn ten_thousand_files_make_one_fault() {
    let mut tree = Tree::new();
    (0..10_000).for_each(|number| tree.write(&format!("/etc/cni/net.d/0{number}.conf"), ""));
    assert_eq!(tree.verdict(), "CniConfigInvalid");
    tree.layout.runtime.kind = Crio;
    assert_eq!(tree.verdict(), "SourceUnreadable");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_damage_is_placed_within_the_file(at in 0..BRIDGE.len(), junk in prop::collection::vec(any::<u8>(), 0..8)) {
        let bytes = [&BRIDGE.as_bytes()[..at], &junk, &BRIDGE.as_bytes()[at + 1..]].concat();
        let faults = parse_config(&bytes);
        prop_assert!(!faults.is_empty(), "no file is both a list and a single plugin");
        for fault in faults {
            prop_assert!(fault.fields["line"].parse::<usize>().unwrap() <= bytes.split(|byte| *byte == b'\n').count());
        }
    }
}
