//! `cni-version` and `cni-bom`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::action::ReplaceFile;
use super::replace::MAX_FILE_BYTES;
use super::{Plan, Repair, Step, edit};
use crate::host::{Root, Snapshot, machine_config};
use crate::model::Fault;
use crate::probe::ProbeKind;
use crate::probe::cni::{self, ByteOrderMark, Versionless};
use crate::text::sha256;

pub struct AddVersion;

impl Repair for AddVersion {
    fn name(&self) -> &'static str {
        "cni-version"
    }

    fn probe(&self) -> &'static ProbeKind {
        &cni::KIND
    }

    fn subject(&self, fault: &Fault) -> Option<String> {
        Some(fault.facts::<Versionless>()?.path.display().to_string())
    }

    fn plan(&self, node: &Snapshot, fault: &Fault) -> Result<Plan> {
        let Versionless { path, sha256, version } = fault.facts().context("the probe names no file")?;
        let version =
            version.as_ref().context("no cniVersion is known to suit both the runtime and every plugin")?;
        let summary = format!(r#"add "cniVersion": "{version}" to {}"#, path.display());
        plan(&node.root, path, sha256, summary, |bytes| edit::insert_cni_version(bytes, version))
    }

    fn culprit(&self, fault: &Fault) -> String {
        likely_writer(self.subject(fault).unwrap_or_default().as_ref()).into()
    }
}

pub struct RemoveByteOrderMark;

impl Repair for RemoveByteOrderMark {
    fn name(&self) -> &'static str {
        "cni-bom"
    }

    fn probe(&self) -> &'static ProbeKind {
        &cni::KIND
    }

    fn subject(&self, fault: &Fault) -> Option<String> {
        Some(fault.facts::<ByteOrderMark>()?.path.display().to_string())
    }

    fn plan(&self, node: &Snapshot, fault: &Fault) -> Result<Plan> {
        let ByteOrderMark { path, sha256 } = fault.facts().context("the probe names no file")?;
        plan(
            &node.root,
            path,
            sha256,
            format!("remove the byte order mark from {}", path.display()),
            edit::remove_bom,
        )
    }

    fn culprit(&self, fault: &Fault) -> String {
        likely_writer(self.subject(fault).unwrap_or_default().as_ref()).into()
    }
}

/// Where the file most likely comes from, which is where a lasting fix belongs.
fn likely_writer(path: &Path) -> &'static str {
    let path = path.to_string_lossy();
    let writers = [
        ("/rancher/k3s/", "k3s, at each start, from its built-in file or --flannel-cni-conf"),
        ("flannel", "flannel's pod, at each start, from cni-conf.json in the ConfigMap kube-flannel-cfg"),
        ("canal", "canal's pod, at each start, from the ConfigMap canal-config"),
        ("calico", "Calico's pod, at each start, from the ConfigMap calico-config"),
        ("cilium", "Cilium's agent, from the ConfigMap cilium-config"),
        ("multus", "Multus, from the next file in the directory"),
    ];
    let known = writers.iter().find(|(sign, _)| path.contains(sign));
    known.map_or("the network add-on, from its ConfigMap, or configuration management", |(_, writer)| writer)
}

fn plan(
    root: &Root,
    path: &Path,
    hash: &str,
    summary: String,
    change: impl FnOnce(&[u8]) -> Option<Vec<u8>>,
) -> Result<Plan> {
    let shown = path.display();
    let unreadable = || format!("cannot read {shown}");
    let before = root.read(path, MAX_FILE_BYTES).with_context(unreadable)?;
    ensure!(sha256(&before) == hash, "{shown} has changed since it was looked at");
    let entry = super::replace::locate(root, path)
        .and_then(|entry| entry.symlink_metadata())
        .with_context(unreadable)?;
    ensure!(
        !entry.is_symlink(),
        "{shown} is a symbolic link, and the runtime would not notice a change to its target"
    );
    ensure!(entry.nlink() == 1, "{shown} has other hard links, which would keep the old content");
    if let Some(refusal) = machine_config::refusal(root, &path.to_string_lossy()) {
        bail!(refusal);
    }

    let after = change(&before).with_context(|| format!("{shown} cannot be edited safely"))?;
    Ok(Plan {
        summary: format!(
            "{summary}. For a lasting fix, mend its source: it is likely written by {}",
            likely_writer(path)
        ),
        diff: edit::diff(&shown.to_string(), &before, &after),
        steps: vec![Step {
            action: ReplaceFile { path: path.into(), before: hash.into(), after: sha256(&after) }.into(),
            backup: Some(before),
            content: after,
        }],
    })
}
