//! Decides when a good state ends what the logs have said.
//!
//! A good state after a bad one proves a mend. A good state while the lines keep coming proves only
//! that the probe is blind to that fault, such as a quota or an image too large for the disk.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::ProbeReport;
use crate::probe::{Known, Logged, Start};

/// The kubelet may report a failure this long after its cause was mended.
const LATE_LINES: SignedDuration = SignedDuration::from_secs(15);
/// The kubelet retries everything within five minutes, so lines have stopped after this long.
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(6);

#[derive(Debug, Default)]
pub struct Recovery {
    /// By reason, when the state was first seen to be good after a fault or after the start.
    good_since: BTreeMap<&'static str, Timestamp>,
    /// By reason, when a line came although the state was good. `check` learns this from the daemon.
    blind_at: BTreeMap<String, Timestamp>,
}

impl Recovery {
    pub fn new(start: &Start<'_>) -> Self {
        let blind_at = start.memory.and_then(|memory| serde_json::from_value(memory.clone()).ok());
        Self { blind_at: blind_at.unwrap_or_default(), ..Self::default() }
    }

    pub fn memory(&self) -> Option<serde_json::Value> {
        serde_json::to_value(&self.blind_at).ok()
    }

    /// Passes `reason` if `report` has no fault of it and `rules_out` accepts what was logged.
    /// It gives whether there are lines that may yet be ended in this way.
    pub fn settle(
        &mut self,
        reason: &'static str,
        (known, now): (&Known, Timestamp),
        report: &mut ProbeReport,
        rules_out: impl FnOnce(&Logged) -> bool,
    ) -> bool {
        let logged = known.logged.get(reason);
        let is_bad = report.faults.iter().any(|fault| fault.reason == reason)
            || report.unknown.iter().any(|scope| scope.reason == reason);
        if is_bad {
            self.good_since.remove(reason);
            self.blind_at.remove(reason);
            return false;
        }
        let good_since = *self.good_since.entry(reason).or_insert(now);
        // A pass with nothing to end would make `check` doubt every symptom that this reason can have.
        let Some(logged) = logged else { return false };

        let was_blind = self.blind_at.get(reason).is_some_and(|time| {
            *time >= logged.first || logged.first.duration_since(*time) < LONGEST_BACKOFF
        });
        let is_blind = was_blind || logged.last.duration_since(good_since) > LATE_LINES;
        if is_blind && !was_blind {
            self.blind_at.insert(reason.into(), logged.last);
        }
        let has_stopped = now.duration_since(logged.last) >= LONGEST_BACKOFF;
        if (has_stopped || !is_blind) && rules_out(logged) {
            report.passed.push(reason.into());
            report.changed = true;
        }
        !is_blind && logged.is_current(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Fault;

    const REASON: &str = "DiskFull";

    /// Looks at second `now`, with lines from the first to the last second of `lines`.
    fn passes(recovery: &mut Recovery, now: i64, lines: Option<(i64, i64)>, is_bad: bool) -> bool {
        let at = |second| Timestamp::from_second(second).unwrap();
        let logged =
            lines.map(|(first, last)| Logged { first: at(first), last: at(last), ..Logged::default() });
        let known = Known {
            logged: logged.map(|run| (REASON.into(), run)).into_iter().collect(),
            ..Known::default()
        };
        let mut report = ProbeReport::default();
        report.faults.extend(is_bad.then(|| Fault::new(REASON)));
        recovery.settle(REASON, (&known, at(now)), &mut report, |_| true);
        report.changed && report.passed == [REASON.into()]
    }

    #[test]
    fn a_mend_ends_the_lines_at_once_and_late_ones_too() {
        let recovery = &mut Recovery::default();
        assert!(!passes(recovery, 0, None, false));
        assert!(!passes(recovery, 100, Some((99, 99)), true));
        assert!(passes(recovery, 105, Some((99, 104)), false));
        assert!(passes(recovery, 111, Some((110, 110)), false));
        assert!(passes(&mut Recovery::default(), 105, Some((99, 104)), false), "a first look");
    }

    #[test]
    fn lines_that_come_while_the_state_is_good_stand_until_they_stop() {
        let recovery = &mut Recovery::default();
        assert!(!passes(recovery, 0, None, false));
        assert!(!passes(recovery, 101, Some((100, 100)), false));
        assert!(!passes(recovery, 390, Some((100, 100)), false));

        let memory = recovery.memory();
        let check = || Recovery::new(&Start { once: true, memory: memory.as_ref(), cloned: false });
        assert!(!passes(&mut check(), 410, Some((100, 400)), false));
        assert!(passes(&mut check(), 9000, Some((8900, 8990)), false), "a later run of lines");
        assert!(passes(recovery, 770, Some((100, 400)), false));
    }
}
