//! `forwarding` turns IPv4 forwarding on again where the add-on needs it.
//!
//! IPv6 is left alone, because forwarding makes a link forget the default route that a router advertised.

use anyhow::{Context, Result};

use super::action::EnableSysctls;
use super::{Plan, Repair};
use crate::host::Snapshot;
use crate::model::{Fault, Outcome, ProbeReport};
use crate::probe::network::forwarding::{GLOBAL, ROW, SwitchesOff};
use crate::probe::network::sysctl;
use crate::probe::{ProbeKind, network};

pub struct EnableForwarding;

impl Repair for EnableForwarding {
    fn name(&self) -> &'static str {
        "forwarding"
    }

    fn probe(&self) -> &'static ProbeKind {
        &network::KIND
    }

    fn subject(&self, fault: &Fault) -> Option<String> {
        fault.facts::<SwitchesOff>().map(|_| String::new())
    }

    fn plan(&self, node: &Snapshot, fault: &Fault) -> Result<Plan> {
        let SwitchesOff(paths) = fault.facts().context("the probe names no sysctl")?;
        let links = if *paths == [GLOBAL] { node.root.list("/proc/sys/net/ipv4/conf")? } else { Vec::new() };
        let switches = links.iter().map(|link| format!("ipv4/conf/{}/forwarding", link.display()));
        let coupled = switches.filter(|path| sysctl::read(&node.root, path) == Some(1)).collect();
        let keys: Vec<_> = paths.iter().map(|path| sysctl::key(path)).collect();
        Ok(Plan {
            summary: format!("set {} to 1", keys.join(" and ")),
            diff: keys.iter().map(|key| format!("$ sysctl -w {key}=1\n")).collect(),
            steps: vec![EnableSysctls { paths: paths.clone(), coupled }.into()],
        })
    }

    fn is_mended(&self, report: &ProbeReport) -> bool {
        report.checked.iter().any(|row| row.name == ROW && row.outcome != Outcome::Unknown)
    }

    fn culprit(&self, fault: &Fault) -> String {
        match fault.fields.get("file") {
            Some(file) => format!("whatever loads {file}"),
            None => "a network manager or a hardening job".into(),
        }
    }
}
