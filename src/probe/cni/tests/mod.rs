//! The probe on scratch trees. What real pods make of a config is tested in the lab.

mod binaries;
mod files;
mod releases;
mod state;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::CniProbe;
use super::loader::SPEC_VERSIONS;
use crate::config::RuntimeKind;
use crate::host::{Layout, Root, Version};
use crate::model::{Fault, ProbeReport, Severity};

const CONF: &str = "/etc/cni/net.d/10-pods.conflist";
const BRIDGE: &str = r#"{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "bridge", "isGateway": true, "ipam": {"type": "host-local", "subnet": "10.1.0.0/28"}},
  {"type": "portmap"}]}"#;
const FLANNEL: &str = r#"{"cniVersion": "0.3.1", "name": "cbr0", "plugins": [{"type": "flannel"}]}"#;
const SUBNET_ENV: &str =
    "FLANNEL_NETWORK=10.2.0.0/16\nFLANNEL_SUBNET=10.2.7.1/24\nFLANNEL_MTU=1450\nFLANNEL_IPMASQ=true\n";

impl CniProbe {
    fn run(&mut self, root: &Root, layout: &Layout, not_ready: Option<&crate::probe::Logged>) -> ProbeReport {
        self.run_at(jiff::Timestamp::now(), root, layout, not_ready)
    }
}

/// A healthy live node with a bridge network.
struct Tree {
    dir: tempfile::TempDir,
    layout: Layout,
    live: bool,
}

impl Tree {
    fn new() -> Self {
        let tree = Self { dir: tempfile::tempdir().unwrap(), layout: Layout::default(), live: true };
        tree.write(CONF, BRIDGE);
        for name in ["loopback", "bridge", "host-local", "portmap", "flannel"] {
            tree.plugin(name, &SPEC_VERSIONS);
        }
        tree
    }

    fn on(kind: RuntimeKind, version: Option<Version>) -> Self {
        let mut tree = Self::new();
        (tree.layout.runtime.kind, tree.layout.runtime.version) = (kind, version);
        tree
    }

    /// Makes the directories above it.
    fn path(&self, path: &str) -> PathBuf {
        let path = self.dir.path().join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(path), content).unwrap();
    }

    fn remove(&self, path: &str) {
        fs::remove_file(self.path(path)).unwrap();
    }

    /// Written by a child: a file that is open here while another test forks cannot be run.
    fn script(&self, name: &str, body: &str) {
        let path = self.path(&format!("/opt/cni/bin/{name}"));
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod 755 "$0""#;
        assert!(Command::new("sh").args(["-c", write]).arg(path).arg(body).status().unwrap().success());
    }

    /// A plugin that also counts its runs.
    fn plugin(&self, name: &str, versions: &[&str]) {
        let runs = self.path(&format!("/runs/{name}"));
        let reply = format!(r#"{{"cniVersion": "1.0.0", "supportedVersions": {versions:?}}}"#);
        self.script(name, &format!("echo >>{}; echo '{reply}'", runs.display()));
    }

    fn runs(&self, name: &str) -> usize {
        fs::read(self.path(&format!("/runs/{name}"))).map_or(0, |lines| lines.len())
    }

    fn root(&self) -> Root {
        Root::at(self.dir.path(), self.live).unwrap()
    }

    fn report(&self) -> ProbeReport {
        CniProbe::once().run(&self.root(), &self.layout, None)
    }

    /// Each fault's reason, with a `?` after a warning.
    fn verdict(&self) -> String {
        let mark = |fault: &Fault| if fault.severity == Some(Severity::Warning) { "?" } else { "" };
        let faults = self.report().faults;
        faults.iter().map(|fault| format!("{}{}", fault.reason, mark(fault))).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn fault(&self) -> Fault {
        let mut faults = self.report().faults;
        assert_eq!(faults.len(), 1, "{faults:#?}");
        faults.remove(0)
    }
}

fn lists(scopes: &[crate::model::Scope], reason: &str) -> bool {
    scopes.contains(&reason.into())
}

#[test]
fn a_healthy_node_says_what_was_checked() {
    let report = Tree::new().report();
    assert_eq!(report.faults, []);
    assert_eq!(
        report.checked[0].detail,
        format!("{CONF} (the only one): network pods, cniVersion 0.4.0, bridge + portmap")
    );
    assert!(report.checked.iter().any(|row| row.detail == "/opt/cni/bin/loopback, spec 0.1.0 to 1.1.0"));
    assert!(lists(&report.passed, "CniConfigInvalid") && !lists(&report.passed, "CniAgentUnreachable"));
}

#[test]
fn a_node_without_cni_is_not_judged() {
    let mut tree = Tree::new();
    tree.remove(CONF);
    assert_eq!(tree.verdict(), "CniConfigMissing");
    tree.layout.cni.in_use = false;
    assert_eq!(tree.verdict(), "");

    tree.layout.cni.in_use = true;
    fs::remove_dir_all(tree.path("/etc")).unwrap();
    fs::remove_dir_all(tree.path("/opt")).unwrap();
    assert_eq!(tree.verdict(), "");
    tree.layout.kubelet.installed = true;
    assert_eq!(tree.verdict(), "CniConfigMissing");
}

#[test]
fn a_copy_runs_nothing_and_lacks_no_run_time_state() {
    let mut tree = Tree::new();
    tree.live = false;
    tree.write(CONF, FLANNEL);
    let report = tree.report();
    assert_eq!((report.faults, tree.runs("flannel")), (vec![], 0));
    assert!(
        lists(&report.unknown, "FlannelSubnetEnvMissing") && lists(&report.unknown, "CniPluginExecFailed")
    );

    tree.remove("/opt/cni/bin/bridge");
    assert_eq!(tree.verdict(), "CniPluginMissing");
    fs::remove_dir_all(tree.path("/opt")).unwrap();
    assert_eq!(tree.verdict(), "");
}
