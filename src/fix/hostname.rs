//! `hostname`. Whether going back to the name is safe is the identity probe's judgement.

use std::fmt::Write;

use anyhow::{Context, Result, bail, ensure};

use super::action::{KernelHostname, Restart, StaticHostname, kernel_name, static_name};
use super::replace::MAX_FILE_BYTES;
use super::{Plan, Repair, Step};
use crate::host::hostname::STATIC_FILE;
use crate::host::{Layout, Root, Snapshot, hostname, systemd};
use crate::model::Fault;
use crate::probe::ProbeKind;
use crate::probe::identity::{self, Rename};

pub struct RestoreHostname;

impl Repair for RestoreHostname {
    fn name(&self) -> &'static str {
        "hostname"
    }

    fn probe(&self) -> &'static ProbeKind {
        &identity::KIND
    }

    fn subject(&self, fault: &Fault) -> Option<String> {
        fault.facts::<Rename>().map(|_| String::new())
    }

    fn plan(&self, node: &Snapshot, fault: &Fault) -> Result<Plan> {
        match fault.facts().context("the probe gives no name")? {
            Rename { refusal: Some(refusal), .. } => bail!("{refusal}"),
            Rename { name, restart_kubelet, .. } => restore(&node.root, &node.layout, name, *restart_kubelet),
        }
    }

    fn culprit(&self, fault: &Fault) -> String {
        let cause = fault.fields.get("likely_cause");
        cause.map_or("NetworkManager, cloud-init or configuration management", String::as_str).into()
    }
}

fn restore(root: &Root, layout: &Layout, name: &str, restart_kubelet: bool) -> Result<Plan> {
    ensure!(hostname::is_valid(name), "{name} is not a valid hostname");
    let (mut steps, mut actions, mut diff) = (Vec::new(), Vec::new(), String::new());
    let (pinned, kernel) = (static_name(root)?, kernel_name(root)?);
    let mut show = |what: &str, before: &str| {
        let removed = if before.is_empty() { String::new() } else { format!("-{before}\n") };
        write!(diff, "--- {what}\n+++ {what}\n{removed}+{name}\n")
    };
    let backup = root.read(STATIC_FILE, MAX_FILE_BYTES).ok();
    // The static name goes first: while it is another, hostnamed holds the kernel's name to it.
    if pinned != name {
        show("/etc/hostname", &pinned)?;
        actions.push(format!("pin {name} as the static hostname"));
        steps.push(Step { backup, ..StaticHostname { before: pinned, after: name.into() }.into() });
    }
    if kernel != name {
        show("the kernel hostname", &kernel)?;
        actions.push(format!("set the kernel hostname back to {name}"));
        steps.push(KernelHostname { before: kernel, after: name.into() }.into());
    }
    if restart_kubelet {
        let unit = layout
            .kubelet
            .unit
            .as_deref()
            .context("the kubelet must restart, but no systemd unit runs it")?;
        let state =
            systemd::unit_state(root, unit).with_context(|| format!("cannot ask systemd about {unit}"))?;
        // A kubelet that someone has stopped stays stopped, and takes the right name when started.
        if state.active_state == "active" {
            writeln!(diff, "$ systemctl try-restart {unit}")?;
            actions.push(format!("restart {unit}"));
            steps.push(Restart { unit: unit.into(), pid: state.main_pid }.into());
        }
    }
    ensure!(!steps.is_empty(), "the hostname is already {name}");
    Ok(Plan { summary: actions.join(", then "), diff, steps })
}
