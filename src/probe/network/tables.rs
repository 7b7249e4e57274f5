//! The kernel's connection tracking and neighbour tables, which every add-on depends on.

use std::time::{Duration, Instant};

use super::{CONNTRACK_FULL, NEIGHBOURS_FULL, sysctl};
use crate::host::Root;
use crate::model::{Check, Fault, Outcome, ProbeReport, Severity, Wait, variant};

const NEARLY_FULL_PERCENT: u64 = 90;
/// The kernel evicts entries as it drops packets, so a full table is seldom at exactly its limit.
const FULL_PERCENT: u64 = 99;
/// Overflows come in bursts, and a problem should not close between two of them.
const RECENT: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Tables {
    conntrack_drops: Counter,
    /// For ARP, and for IPv6.
    overflows: [Counter; 2],
}

#[derive(Default)]
struct Counter {
    value: Option<u64>,
    rose: Option<Instant>,
}

impl Counter {
    fn rose_recently(&mut self, value: Option<u64>) -> bool {
        if std::mem::replace(&mut self.value, value).zip(value).is_some_and(|(before, now)| now > before) {
            self.rose = Some(Instant::now());
        }
        self.rose.is_some_and(|time| time.elapsed() < RECENT)
    }
}

impl Tables {
    pub fn check(&mut self, root: &Root, report: &mut ProbeReport) {
        let statistic =
            |file: &str, name| column_sum(&root.read_text(format!("/proc/1/net/stat/{file}")).ok()?, name);
        let is_dropping = self.conntrack_drops.rose_recently(statistic("nf_conntrack", "drop"));
        let value = |name: &str| sysctl::read(root, &format!("netfilter/nf_conntrack_{name}"));
        if let Some((used, size)) = value("count").zip(value("max").filter(|size| *size > 0)) {
            let percent = used.saturating_mul(100) / size;
            let outcome = if percent >= NEARLY_FULL_PERCENT { Outcome::Fail } else { Outcome::Pass };
            report.checked.push(Check::new(
                "Connection tracking",
                outcome,
                format!("{used} of {size} entries"),
            ));
            let fault = Fault::new(CONNTRACK_FULL).field("used", used).field("size", size).wait(Wait::Absent);
            if percent >= FULL_PERCENT && is_dropping {
                report.faults.push(fault.severity(Severity::Critical));
            } else if outcome == Outcome::Fail {
                report.faults.push(fault.variant(variant::conntrack_table_full::COUNTED));
            }
        }
        for (counter, table) in self.overflows.iter_mut().zip(["arp_cache", "ndisc_cache"]) {
            if counter.rose_recently(statistic(table, "table_fulls")) {
                let fault = Fault::new(NEIGHBOURS_FULL).field("table", table);
                report
                    .faults
                    .push(fault.evidence(format!("/proc/net/stat/{table}"), "table_fulls is rising"));
            }
        }
    }
}

/// These files have a header, and then a row of hexadecimal numbers for each CPU.
pub(super) fn column_sum(table: &str, name: &str) -> Option<u64> {
    let mut rows = table.lines().map(str::split_whitespace);
    let column = rows.next()?.position(|header| header == name)?;
    rows.try_fold(0, |sum: u64, mut row| {
        Some(sum.saturating_add(u64::from_str_radix(row.nth(column)?, 16).ok()?))
    })
}
