//! The identity probe's entry in the table of probes, and when it looks.

use std::time::Duration;

use serde::Deserialize;

use super::{Identity, Knowledge, Record, inspect, name, pin, validity};
use crate::model::{NodeIdentity, ProbeReport};
use crate::probe::{INTERVAL, Look, Next, Probe, ProbeKind};

/// While the name is wrong, the kubelet's restart is worth noticing soon.
const WHILE_DRIFTED: Duration = Duration::from_secs(2);

pub const KIND: ProbeKind = ProbeKind {
    name: "identity",
    reasons: &[
        name::DRIFT,
        name::MISMATCH,
        pin::UNPINNED,
        validity::EXPIRED,
        validity::EXPIRING,
        validity::NOT_YET_VALID,
        validity::CERTIFICATE_UNUSABLE,
        validity::KUBECONFIG_UNUSABLE,
    ],
    follows: &[],
    // Whether a repair restarts the kubelet depends on the one that runs now.
    needs_fresh_snapshot: true,
    new: |start| {
        let record = start.memory.and_then(|memory| Record::deserialize(memory).ok()).unwrap_or_default();
        Box::new(IdentityProbe { record, cloned: start.cloned, hostname: None })
    },
};

struct IdentityProbe {
    record: Record,
    cloned: bool,
    /// The hostname at the last look.
    hostname: Option<String>,
}

impl Probe for IdentityProbe {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        let known = Knowledge {
            record: std::mem::take(&mut self.record),
            // After the first look, the record itself says that the disk was copied.
            cloned: std::mem::take(&mut self.cloned),
            api: look.known.api.clone(),
        };
        let Identity { report: found, node_name, drifted_name, joined, record, directories } =
            inspect(look.node, look.settings, &known, look.node.now());
        let before = std::mem::replace(&mut self.hostname, look.node.hostname.as_ref().ok().cloned());
        let is_drifted =
            found.faults.iter().any(|fault| [name::DRIFT, name::MISMATCH].contains(&fault.reason.as_str()));
        let after = if is_drifted { WHILE_DRIFTED } else { INTERVAL };
        self.record = record;
        *report = ProbeReport {
            changed: before.is_some() && before != self.hostname,
            identity: Some(NodeIdentity { name: node_name, drifted_name, joined }),
            ..found
        };
        report.faults.extend(look.node.layout.unreadable.iter().cloned());
        report.checked.splice(..0, look.node.layout.found.iter().cloned());
        Next { after, watch: directories, ..Next::default() }
    }

    fn memory(&self) -> Option<serde_json::Value> {
        serde_json::to_value(&self.record).ok()
    }
}
