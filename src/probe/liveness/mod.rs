//! What the probes of the kubelet and of the runtime share: is this daemon up, and does it answer?

mod faults;
mod history;
mod observe;
mod state;

use std::time::{Duration, Instant};

pub use faults::{Names, with_facts};
pub use history::History;
pub use observe::{Patience, changed_at, observe, running};
pub use state::{Process, START_GRACE_PERIOD, Sight, State, Stop};

use self::history::SHORTEST_PROOF;
use super::{Look, Next, identity};
use crate::host::{Snapshot, process, systemd, wait_until};
use crate::model::{Check, Outcome, ProbeReport};

/// With the holds of the reasons, this sets the Node's condition within 45 s of a stop or a freeze.
const WHILE_UP: Duration = Duration::from_secs(10);
const WHILE_DOWN: Duration = Duration::from_secs(3);
/// The daemon needs several timeouts in a row. A command has one, and so makes it longer.
const TIMEOUT: Duration = Duration::from_secs(4);
const ONLY_TIMEOUT: Duration = Duration::from_secs(7);
/// A command waits this long for a daemon that is just starting.
const SETTLING_TIMEOUT: Duration = Duration::from_secs(6);

/// What a repair needs to know of a daemon that hangs.
#[derive(Debug, PartialEq)]
pub struct Hung {
    pub pid: u32,
}

/// Watches one daemon from look to look.
pub struct Watch {
    names: &'static Names,
    once: bool,
    pub history: History,
    /// Whether the last look found any fault.
    was_faulty: bool,
    /// Whether the daemon answered at the last look.
    has_answered: bool,
}

/// The outcome of looking at a daemon. `A` is what it said.
pub struct Seen<A> {
    /// The node as it was discovered anew, if the shared snapshot would not do.
    fresh: Option<Snapshot>,
    pub sight: Sight,
    pub state: State,
    pub answer: Option<A>,
}

impl<A> Seen<A> {
    pub fn node<'a>(&'a self, look: &Look<'a>) -> &'a Snapshot {
        self.fresh.as_ref().unwrap_or(look.node)
    }

    pub fn is_failing(&self) -> bool {
        matches!(self.state, State::Exiting | State::Failed)
    }

    /// Whether the unit failed just after a line of one of these reasons. It has logged nothing
    /// since, so a single look would not connect the two and would report both.
    pub fn has_failed_after(&self, look: &Look<'_>, reasons: &[&str]) -> bool {
        let failed_at = self.sight.unit.as_ref().and_then(|unit| unit.changed_at);
        let mut logged = reasons.iter().filter_map(|reason| look.known.logged.get(*reason));
        self.state == State::Failed
            && failed_at.is_some_and(|time| logged.any(|lines| lines.is_current(time)))
    }

    /// The process, if it is up and has got past its start.
    pub fn settled(&self) -> Option<Process> {
        let is_up = matches!(self.state, State::Answering | State::Unverified(_));
        self.sight.process.filter(|process| is_up && process.age >= SHORTEST_PROOF)
    }
}

impl Watch {
    pub fn new(names: &'static Names, once: bool) -> Self {
        Self { names, once, history: History::default(), was_faulty: false, has_answered: false }
    }

    pub fn is_once(&self) -> bool {
        self.once
    }

    /// `find` gives the daemon's process in a snapshot, and `call` observes it within a timeout.
    pub fn see<A>(
        &self,
        look: &Look<'_>,
        find: fn(&Snapshot) -> Option<Process>,
        call: fn(&Snapshot, Patience) -> (Sight, Option<A>),
    ) -> Seen<A> {
        let see = |rediscover: bool, timeout| {
            let discover =
                || Snapshot::take(&look.node.root, look.settings, look.known.newest_entry.as_ref());
            let fresh = (rediscover || find(look.node).is_none()).then(discover);
            let patience = Patience { timeout, expects_answer: self.has_answered };
            let (sight, answer) = call(fresh.as_ref().unwrap_or(look.node), patience);
            Seen { fresh, state: sight.state(), sight, answer }
        };
        if !self.once {
            return see(self.was_faulty, TIMEOUT);
        }
        let (started, mut seen) = (Instant::now(), see(false, ONLY_TIMEOUT));
        let has_exited = look.known.logged.contains_key(self.names.crash_loop);
        let is_clear = |seen: &Seen<A>| match seen.state {
            State::Changing => false,
            State::Exiting => seen.sight.process.is_none(),
            State::Answering => !has_exited || seen.sight.process.is_none() || seen.settled().is_some(),
            _ => true,
        };
        if let Some(left) = SETTLING_TIMEOUT.checked_sub(started.elapsed()).filter(|_| !is_clear(&seen)) {
            wait_until(left, || {
                seen = see(true, TIMEOUT);
                is_clear(&seen)
            });
        }
        seen
    }

    /// Reports whether the daemon is stopped, exiting or hung, and rules out what it is not.
    pub fn judge<A>(
        &mut self,
        look: &Look<'_>,
        seen: &Seen<A>,
        unit: Option<&str>,
        report: &mut ProbeReport,
    ) {
        let (names, Seen { sight, state, .. }, root) = (self.names, seen, &look.node.root);
        let has_run_meanwhile = self.history.note(sight, state);
        let exits = look.known.logged.get(names.crash_loop);
        // Without systemd, only the log tells a crash from a stop.
        let has_just_exited =
            sight.unit.is_none() && exits.is_some_and(|lines| lines.is_current(look.node.now()));
        let state =
            if has_just_exited && matches!(state, State::Stopped(_)) { &State::Exiting } else { state };
        let fault = names.fault(root, sight, state, &self.history).filter(|_| !has_run_meanwhile);
        report.faults.extend(fault.map(|fault| with_facts(fault, sight, unit)));

        let restarts = || systemd::unit_state(root, unit?).ok()?.restarts;
        let is_stable = |process| self.history.has_outlived_loop(&process, exits, restarts);
        match state {
            State::Answering | State::Unverified(_) if sight.process.is_none_or(is_stable) => {
                report.passed.push(names.crash_loop.into());
            }
            State::Answering | State::Unverified(_) | State::Changing => {
                report.unknown.push(names.crash_loop.into())
            }
            _ => {}
        }
        if *state == State::Answering {
            report.passed.extend([names.stopped.into(), names.hung.into()]);
        }
    }

    /// Drops the faults of a node that is not expected to work yet, and says when to look again.
    pub fn finish<A>(
        &mut self,
        look: &Look<'_>,
        seen: &Seen<A>,
        row: &str,
        report: &mut ProbeReport,
    ) -> Next {
        let is_up = matches!(seen.state, State::Answering | State::Unverified(_));
        self.has_answered = seen.state == State::Answering;
        if (!is_up || !report.faults.is_empty()) && !has_joined(look, seen.node(look)) {
            *report = not_checked(row, "this node has not joined a cluster");
            return Next::default();
        }
        let was_faulty = std::mem::replace(&mut self.was_faulty, !report.faults.is_empty());
        report.changed = was_faulty && !self.was_faulty;
        let is_steady = is_up && seen.sight.process.is_none_or(|process| process.age >= SHORTEST_PROOF);
        Next { after: if is_steady { WHILE_UP } else { WHILE_DOWN }, ..Next::default() }
    }
}

/// The report for a machine whose daemons are none of our business or cannot be seen, if this is one.
pub fn out_of_reach(node: &Snapshot, row: &str) -> Option<(ProbeReport, Next)> {
    let Snapshot { root, layout, .. } = node;
    let report = if !layout.kubelet.installed {
        ProbeReport::default()
    } else if !root.is_running_machine() {
        not_checked(row, "only a running machine can be asked")
    } else if process::start_time(root, 1).is_none() {
        not_checked(row, "other users' processes are hidden")
    } else {
        return None;
    };
    Some((report, Next::default()))
}

fn not_checked(row: &str, cause: &str) -> ProbeReport {
    let checked = vec![Check::new(row, Outcome::Unknown, format!("not checked: {cause}"))];
    ProbeReport { checked, ..ProbeReport::default() }
}

fn has_joined(look: &Look<'_>, node: &Snapshot) -> bool {
    let kubelet = &node.layout.kubelet;
    // A kubelet that was installed and never set up has no kubeconfig to go by.
    let is_set_up =
        kubelet.pid.is_some() || kubelet.kubeconfig.is_some() || kubelet.config.static_pod_path.is_some();
    let identity = || identity::KIND.look_once(node, look.settings, look.known).identity;
    is_set_up && identity().is_none_or(|identity| identity.joined)
}

/// The row of `check` for a daemon that is called at `endpoint`.
pub fn row(name: &str, state: &State, endpoint: &str) -> Check {
    let (outcome, detail) = match state {
        State::Answering => (Outcome::Pass, format!("answers on {endpoint}")),
        State::Unverified(cause) => (Outcome::Unknown, format!("runs, but was not asked: {cause}")),
        State::Changing => (Outcome::Unknown, "is starting or stopping".into()),
        State::Stopped(_) => (Outcome::Fail, "is not running".into()),
        State::Exiting => (Outcome::Fail, "has exited, and is being restarted".into()),
        State::Failed => (Outcome::Fail, "has failed".into()),
        State::Suspended(_) => (Outcome::Fail, "is frozen".into()),
        State::Unresponsive(error) => (Outcome::Fail, format!("{endpoint}: {error}")),
    };
    Check::new(name, outcome, detail)
}

/// Rules out those of these reasons whose lines are all older than `process`.
pub fn pass_refusals(look: &Look<'_>, process: &Process, reasons: &[&str], report: &mut ProbeReport) {
    let started = process.started_at(look.node.now());
    let is_over = |reason: &&&str| look.known.logged.get(**reason).is_some_and(|lines| lines.last <= started);
    report.passed.extend(reasons.iter().filter(is_over).map(|reason| (*reason).into()));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::classify::Catalogue;
    use crate::config::Settings;
    use crate::host::scratch::Scratch;
    use crate::model::Severity;
    use crate::probe::{Known, kubelet, runtime};

    #[test]
    fn the_holds_leave_time_to_set_the_condition_within_45_seconds() {
        let reasons = Catalogue::load(&Settings::default()).unwrap().reasons;
        // The look that serves a hold may have to wait for the one before it.
        let (stop, hang) = (Duration::ZERO, 2 * TIMEOUT);
        for (name, looking) in
            [("KubeletStopped", stop), ("RuntimeStopped", stop), (kubelet::HUNG, hang), (runtime::HUNG, hang)]
        {
            let hold = reasons[name].hold;
            assert!(
                WHILE_UP + hold.span + looking < Duration::from_secs(45) && hold.after_boot.is_zero(),
                "{name}"
            );
        }
    }

    #[test]
    fn a_tree_that_is_no_running_machine_has_only_its_configs_judged() {
        let (node, settings) = (Scratch::stopped("kubeadm"), Settings::default());
        let look = || {
            runtime::KIND.look_once(
                &Snapshot::take(&node.root, &settings, None),
                &settings,
                &Known::default(),
            )
        };
        assert_eq!((look().faults, look().checked[0].outcome), (vec![], Outcome::Unknown));
        node.write("/etc/containerd/config.toml", "version = 2\n[plugins.\"io");
        let [fault] = &look().faults[..] else { panic!("{:?}", look()) };
        assert_eq!((&*fault.reason, fault.severity), ("RuntimeConfigInvalid", Some(Severity::Warning)));
        assert_eq!(fault.fields["flaw"], "not valid TOML at line 2");
    }
}
