//! What state a daemon is in, going by its process, its unit and its answer to a call.

use std::time::Duration;

use crate::host::call::CallError;
use crate::host::suspension::Suspension;
use crate::host::systemd::UnitState;

/// A process this young may not have opened its socket yet.
pub const START_GRACE_PERIOD: Duration = Duration::from_secs(10);
/// A unit may take this long to start or to stop, or wait this long for the units before it.
const TRANSITION_GRACE_PERIOD: Duration = Duration::from_mins(5);
/// After this many automatic restarts, a new process is more likely to exit again than to come up.
const RESTARTS_OF_A_LOOP: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    /// On the clock of [`crate::host::process::clock`].
    pub started: Duration,
    pub age: Duration,
}

/// All that one look has seen of a daemon.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    pub process: Option<Process>,
    pub suspension: Option<Suspension>,
    /// It is absent if the daemon was not called.
    pub answer: Option<Result<(), CallError>>,
    /// systemd is asked only about a daemon that does not answer.
    pub unit: Option<UnitState>,
    /// How long the unit has been in its state, or else how long the machine has been up.
    pub unchanged_for: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Answering,
    /// It runs, but it could not be called, for this cause.
    Unverified(String),
    /// It is on its way up or down.
    Changing,
    Stopped(Stop),
    /// It has exited, and systemd starts it again.
    Exiting,
    /// It has exited, and systemd has given up.
    Failed,
    Suspended(Suspension),
    /// It runs, and the call fails.
    Unresponsive(CallError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Inactive,
    Masked,
    /// Its start waits for another unit.
    Queued,
    /// No process runs, and no unit accounts for that.
    NoProcess,
}

impl Sight {
    pub fn state(&self) -> State {
        if let Some(suspension) = &self.suspension {
            return State::Suspended(suspension.clone());
        }
        let error = match &self.answer {
            Some(Ok(())) => return State::Answering,
            Some(Err(error)) => Some(error),
            None => None,
        };
        match (self.process, error) {
            (Some(_), Some(CallError::NotMade(cause))) => State::Unverified(cause.clone()),
            (Some(process), Some(error)) => self.of_running(process, error),
            (Some(_), None) => State::Changing,
            (None, error) => self.of_absent(error),
        }
    }

    fn active_state(&self) -> &str {
        self.unit.as_ref().map_or("", |unit| &unit.active_state)
    }

    fn is_in_transition(&self) -> bool {
        matches!(self.active_state(), "activating" | "deactivating" | "reloading")
            && self.unchanged_for < TRANSITION_GRACE_PERIOD
    }

    fn starting(&self) -> State {
        let restarts = self.unit.as_ref().and_then(|unit| unit.restarts).unwrap_or_default();
        let is_looping = restarts >= RESTARTS_OF_A_LOOP && self.active_state() != "deactivating";
        if is_looping { State::Exiting } else { State::Changing }
    }

    fn of_running(&self, process: Process, error: &CallError) -> State {
        let is_starting = process.age < START_GRACE_PERIOD || self.is_in_transition();
        if is_starting { self.starting() } else { State::Unresponsive(error.clone()) }
    }

    fn of_absent(&self, error: Option<&CallError>) -> State {
        let Some(unit) = &self.unit else { return State::Stopped(Stop::NoProcess) };
        match (self.active_state(), error) {
            _ if unit.sub_state.starts_with("auto-restart") => State::Exiting,
            ("inactive" | "failed", _) if unit.has_job => {
                match self.unchanged_for < TRANSITION_GRACE_PERIOD {
                    true => State::Changing,
                    false => State::Stopped(Stop::Queued),
                }
            }
            ("inactive" | "failed", _) if unit.load_state == "masked" => State::Stopped(Stop::Masked),
            ("inactive", _) => State::Stopped(Stop::Inactive),
            ("failed", _) => State::Failed,
            _ if self.is_in_transition() || self.unchanged_for < START_GRACE_PERIOD => self.starting(),
            // The unit runs a program that nodehound does not know by its name.
            (_, Some(CallError::NotMade(cause))) => State::Unverified(cause.clone()),
            (_, Some(error @ CallError::TimedOut(_))) => State::Unresponsive(error.clone()),
            _ => State::Stopped(Stop::NoProcess),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `unit` is its active state, its sub-state and its restarts, with `job` for a queued job.
    fn state(age: Option<u64>, unit: &str, unchanged_for: u64, error: CallError) -> State {
        let words: Vec<_> = unit.split(' ').collect();
        let unit = (words.len() > 2).then(|| UnitState {
            active_state: words[0].into(),
            sub_state: words[1].into(),
            restarts: words[2].parse().ok(),
            has_job: words.contains(&"job"),
            ..UnitState::default()
        });
        let process =
            age.map(|age| Process { pid: 7, started: Duration::ZERO, age: Duration::from_secs(age) });
        let unchanged_for = Duration::from_secs(unchanged_for);
        Sight { process, suspension: None, answer: Some(Err(error)), unit, unchanged_for }.state()
    }

    fn refused() -> CallError {
        CallError::Refused("connection refused".into())
    }

    #[test]
    fn each_step_of_a_restart_or_a_boot_is_no_fault() {
        for (age, unit, unchanged_for) in [
            (Some(900), "deactivating stop-sigterm 0", 80),
            (Some(900), "deactivating stop-sigterm 7", 1),
            (None, "inactive dead 0 job", 0),
            (None, "inactive dead 0 job", 200),
            (None, "activating start-pre 0", 30),
            (None, "active running 0", 1),
            (Some(2), "active running 0", 2),
            (Some(2), "active running 1", 2),
            (Some(200), "activating start 0", 200),
            (Some(2), "", 1000),
        ] {
            assert_eq!(state(age, unit, unchanged_for, refused()), State::Changing, "{age:?} {unit}");
        }
    }

    #[test]
    fn a_stop_is_told_from_a_failure_and_a_hang() {
        let timeout = CallError::TimedOut(Duration::from_secs(5));
        for (age, unit, error, expected) in [
            (None, "inactive dead 0", refused(), State::Stopped(Stop::Inactive)),
            (None, "inactive dead 0 job", refused(), State::Stopped(Stop::Queued)),
            (None, "", refused(), State::Stopped(Stop::NoProcess)),
            (None, "active running 0", refused(), State::Stopped(Stop::NoProcess)),
            (None, "failed failed 5", refused(), State::Failed),
            (None, "activating auto-restart 0 job", refused(), State::Exiting),
            (Some(1), "active running 2", refused(), State::Exiting),
            (Some(600), "active running 9", timeout.clone(), State::Unresponsive(timeout.clone())),
            (Some(600), "activating start 0", refused(), State::Unresponsive(refused())),
        ] {
            assert_eq!(state(age, unit, 600, error), expected, "{age:?} {unit}");
        }
    }

    #[test]
    fn a_call_that_cannot_be_made_proves_nothing() {
        for (age, unit) in [(Some(600), ""), (None, "active running 0")] {
            let state = state(age, unit, 600, CallError::NotMade("denied".into()));
            assert_eq!(state, State::Unverified("denied".into()));
        }
    }
}
