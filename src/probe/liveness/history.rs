//! What earlier looks have seen of a daemon, which tells a recovery from a pause between two crashes.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::state::{Process, Sight, State};
use crate::probe::Logged;

/// A kubelet answers on healthz a moment before it starts the parts that fail most often.
pub const SHORTEST_PROOF: Duration = Duration::from_secs(5);
/// A process that has lived this long was not part of a crash loop.
const LONGEST_RUN_OF_A_LOOP: Duration = Duration::from_mins(6);
/// A run is seen to end at most this long after it was last seen, and its successor to begin as soon.
const ADJACENT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct History {
    /// The process that was last seen up, and when that was.
    last_up: Option<(Process, Instant)>,
    /// How long the process before it was up, if that one ended early.
    short_run: Option<Duration>,
    /// When the unit was stopped, if it was at the last look.
    stopped_at: Option<Timestamp>,
}

impl History {
    pub fn has_been_up(&self) -> bool {
        self.last_up.is_some()
    }

    pub fn has_seen_up(&self, process: &Process) -> bool {
        self.last_up.is_some_and(|(last, _)| last.started == process.started)
    }

    /// Returns whether the unit has run since the last look, although both looks found it stopped.
    pub fn note(&mut self, sight: &Sight, state: &State) -> bool {
        if let (State::Answering | State::Unverified(_), Some(process)) = (state, sight.process) {
            if let Some((last, seen)) = self.last_up.filter(|(last, _)| last.started != process.started) {
                let is_short = seen.elapsed() <= ADJACENT + process.age && last.age < LONGEST_RUN_OF_A_LOOP;
                self.short_run = is_short.then_some(last.age);
            }
            self.last_up = Some((process, Instant::now()));
        }
        let changed_at = sight.unit.as_ref().and_then(|unit| unit.changed_at);
        let now = changed_at.filter(|_| matches!(state, State::Stopped(_)));
        std::mem::replace(&mut self.stopped_at, now).zip(now).is_some_and(|(before, now)| before != now)
    }

    /// Whether a process that is up has outlived the runs of its crash loop. `restarts` asks systemd.
    pub fn has_outlived_loop(
        &self,
        process: &Process,
        exits: Option<&Logged>,
        restarts: impl FnOnce() -> Option<u32>,
    ) -> bool {
        if process.age < SHORTEST_PROOF {
            return false;
        }
        let Some(exits) = exits.filter(|_| process.age < 2 * LONGEST_RUN_OF_A_LOOP) else { return true };
        let run = match restarts() {
            // Someone has started it by hand.
            Some(0) => None,
            _ if self.short_run.is_some() => self.short_run.map(|run| run + ADJACENT / 2),
            // A command has no earlier looks, so the pace of the exits in the log stands in for them.
            Some(restarts) => exits.last.duration_since(exits.first).unsigned_abs().checked_div(restarts - 1),
            None => None,
        };
        run.is_none_or(|run| process.age > 2 * run)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::systemd::UnitState;
    use crate::probe::liveness::Stop;

    fn process(started: u64, age: u64) -> Process {
        Process { pid: 7, started: Duration::from_secs(started), age: Duration::from_secs(age) }
    }

    fn exits(seconds: i64) -> Logged {
        Logged { last: Timestamp::from_second(seconds).unwrap(), ..Logged::default() }
    }

    #[test]
    fn a_slow_crash_loop_is_not_taken_for_a_recovery() {
        let mut history = History::default();
        for seen in [process(0, 60), process(70, 3)] {
            history.note(&Sight { process: Some(seen), ..Sight::default() }, &State::Answering);
        }
        let is_over =
            |age, restarts| history.has_outlived_loop(&process(70, age), Some(&exits(0)), || restarts);
        assert!(!is_over(65, Some(1)) && !is_over(65, None));
        assert!(is_over(151, Some(1)) && is_over(6, Some(0)) && !is_over(2, Some(0)));
    }

    #[test]
    fn one_look_goes_by_the_pace_of_the_logged_exits() {
        let is_over = |age, span, restarts| {
            History::default().has_outlived_loop(&process(0, age), Some(&exits(span)), || Some(restarts))
        };
        assert!(is_over(7, 30, 11) && is_over(6, 0, 1));
        assert!(!is_over(50, 240, 5));
    }

    #[test]
    fn two_stops_are_not_one_long_stop() {
        let mut history = History::default();
        let mut look = |second| {
            let unit = UnitState { changed_at: Timestamp::from_second(second).ok(), ..UnitState::default() };
            history.note(&Sight { unit: Some(unit), ..Sight::default() }, &State::Stopped(Stop::Inactive))
        };
        assert_eq!([look(1), look(1), look(9), look(9)], [false, false, true, false]);
    }
}
