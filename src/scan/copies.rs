//! Has the probes judge the copy of a node's files in a bundle, as `check --root` does.

use std::sync::Arc;

use jiff::Timestamp;

use crate::diagnose::Scan;
use crate::engine::{Setup, once};
use crate::host::{Root, Snapshot};
use crate::model::{Check, Outcome};
use crate::probe::{Known, PROBES};
use crate::source::saved::NodeRoot;

/// Adds the probes' findings to `scan`, and gives their rows. The copy was made when its logs `end`.
pub fn probe(
    copy: &NodeRoot,
    node: Option<&str>,
    end: Option<Timestamp>,
    setup: &Setup,
    scan: &mut Scan<'_>,
) -> Vec<Check> {
    let root = match Root::at(&copy.dir, false) {
        Ok(root) => root,
        Err(error) => {
            return vec![Check::new("node files", Outcome::Unknown, format!("{}: {error}", copy.name))];
        }
    };
    let newest_entry = end.zip(node.map(String::from));
    let snapshot = Arc::new(Snapshot::take(&root, &setup.settings, newest_entry.as_ref()));
    let reports = once::run_probes(PROBES, &snapshot, &setup.settings, Known::default());
    let registered = reports.iter().find_map(|(_, report)| report.identity.as_ref()?.name.clone());
    let mut checked = Vec::new();
    for (kind, mut report) in reports {
        checked.append(&mut report.checked);
        scan.probed(node.or(registered.as_deref()), kind.name, report);
    }
    checked
}
