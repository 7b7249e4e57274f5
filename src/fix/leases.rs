//! `leaked-leases` frees the addresses in a full pool whose sandboxes are gone.

use anyhow::{Context, Result};

use super::action::RemoveLeases;
use super::{Plan, Repair};
use crate::host::Snapshot;
use crate::model::Fault;
use crate::probe::network::leases::Leaked;
use crate::probe::{ProbeKind, cni};

/// Each lease is kept in the repair log. This many are a whole pool of the usual size.
const MAX_LEASES: usize = 256;
const MAX_LEASES_SHOWN: usize = 20;

pub struct FreeLeakedLeases;

impl Repair for FreeLeakedLeases {
    fn name(&self) -> &'static str {
        "leaked-leases"
    }

    fn probe(&self) -> &'static ProbeKind {
        &cni::KIND
    }

    fn subject(&self, fault: &Fault) -> Option<String> {
        fault.facts::<Leaked>().and(fault.fields.get("range").cloned())
    }

    fn plan(&self, _: &Snapshot, fault: &Fault) -> Result<Plan> {
        let Leaked { dir, leases } = fault.facts().context("the probe names no lease")?;
        let leases: Vec<_> = leases.iter().take(MAX_LEASES).cloned().collect();
        let shown = leases.iter().take(MAX_LEASES_SHOWN);
        let mut diff: String =
            shown.map(|lease| format!("$ rm {}/{}\n", dir.display(), lease.address)).collect();
        if leases.len() > MAX_LEASES_SHOWN {
            diff += &format!("and {} more\n", leases.len() - MAX_LEASES_SHOWN);
        }
        Ok(Plan {
            summary: format!("remove {} leaked leases from {}", leases.len(), dir.display()),
            diff,
            steps: vec![RemoveLeases { dir: dir.clone(), leases }.into()],
        })
    }

    fn culprit(&self, _: &Fault) -> String {
        "a plugin whose teardown fails, so that leases keep leaking".into()
    }
}
