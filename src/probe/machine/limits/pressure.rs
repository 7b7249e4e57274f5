//! Memory and I/O pressure. Its reason is only informative, and takes on the severity of the
//! timeouts that it explains.

use procfs_core::parse_pressure_record;

use super::STALLED;
use crate::host::Root;
use crate::model::{Check, Fault, Outcome, ProbeReport, Wait};

/// The share of the last minute, in percent, above which stalls make calls time out. Memory comes
/// first because a machine that is short of it also waits for its disks.
const THRESHOLDS: [(&str, &str, f32); 2] = [("memory", "memory", 10.0), ("io", "I/O", 50.0)];

pub fn judge(root: &Root, report: &mut ProbeReport) {
    let (mut shares, mut fault) = (Vec::new(), None);
    for (file, resource, threshold) in THRESHOLDS {
        let file = format!("/proc/pressure/{file}");
        // Many kernels are built or booted without these files.
        let text = root.read_text(&file).unwrap_or_default();
        let Some(line) = text.lines().find(|line| line.starts_with("full ")) else { continue };
        let Ok(record) = parse_pressure_record(line) else { continue };
        shares.push(format!("{:.0}% for {resource}", record.avg60));
        if record.avg60 > threshold {
            let found = Fault::new(STALLED)
                .field("resource", resource)
                .field("share", format!("{:.0}", record.avg60));
            fault.get_or_insert(found.evidence(file, line).wait(Wait::Reason));
        }
    }
    if !shares.is_empty() {
        let detail = format!("in the last minute, all tasks waited {}", shares.join(" and "));
        report.checked.push(Check::new("pressure", Outcome::Found, detail));
    }
    report.faults.extend(fault);
}
