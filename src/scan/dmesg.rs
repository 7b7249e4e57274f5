//! Dates the lines of plain `dmesg`, which have only the seconds since the boot, by a node's other logs.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use crate::model::Signal;
use crate::source::envelope::kernel;
use crate::source::saved::Summary;

pub struct Dmesg {
    /// The latest that the node can have booted.
    boot: Option<Timestamp>,
    /// The texts of the lines that have a time.
    timed: HashSet<String>,
}

impl Dmesg {
    const MAX_TEXTS: usize = 10_000;

    pub fn new<'a>(logs: impl Iterator<Item = &'a Summary>, end: Option<Timestamp>) -> Self {
        let uptime = logs.filter_map(|log| log.dating.uptime).reduce(f64::max);
        let boot = end
            .zip(uptime)
            .and_then(|(end, uptime)| end.checked_sub(SignedDuration::from_secs_f64(uptime)).ok());
        Self { boot, timed: HashSet::new() }
    }

    /// Returns false for a line that another log has with its real time.
    pub fn place(&mut self, signal: &mut Signal, log: &Summary) -> bool {
        let Some((boot, line)) = self.boot.zip(signal.evidence.first()) else { return true };
        let text = line
            .text
            .strip_prefix('[')
            .and_then(|text| text.split_once("] "))
            .map_or(&*line.text, |(_, text)| text);
        if log.dating.uptime.is_some() && signal.time.is_none() {
            let uptime = kernel::uptime(line.text.as_bytes()).unwrap_or_default();
            signal.time = boot.checked_add(SignedDuration::from_secs_f64(uptime)).ok();
            return !self.timed.contains(text);
        }
        if signal.time.is_some() && self.timed.len() < Self::MAX_TEXTS {
            self.timed.insert(text.into());
        }
        true
    }
}
