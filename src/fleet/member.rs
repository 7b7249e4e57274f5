//! Reads one Node: what its nodehound has published, and what the control plane says of it.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::diagnose::{Context, problem_of};
use crate::kube::node::{Node, NodeCondition};
use crate::model::variant::{any_reason, source_unreadable};
use crate::model::{Bulletin, Check, Condition, Explained, Fault, NextStart, Problem, Severity, State};
use crate::probe::cluster::conditions::{STALE_AFTER, reason_in};
use crate::probe::cluster::readiness;
use crate::text::{clean_line, counted};

/// A fault that stops the kubelet is published no sooner than this before the control plane gives up on it.
const BEFORE_GIVING_UP: SignedDuration = SignedDuration::from_mins(1);
/// Anyone who may write a Node can fill its annotation, and no daemon publishes this many.
const MAX_NOTICES: usize = 100;
const MAX_ROWS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Daemon {
    Reporting,
    /// Release 0.1.0 publishes no bulletin, so only its critical problems show.
    ConditionsOnly,
    Stale,
    Absent,
    /// nodehound does not run on Windows.
    Unsupported,
}

/// Whether the node would come back from a reboot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Safety {
    Safe,
    /// It is safe as far as a pod can see.
    Likely,
    Unsafe,
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Member {
    pub name: String,
    /// The status of its `Ready` condition.
    pub ready: String,
    pub nodehound: Daemon,
    pub heartbeat: Option<Timestamp>,
    pub reboot: Safety,
    /// Its silences, and what its nodehound could not check.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checked: Vec<Check>,
}

pub struct Reader<'a> {
    pub node: &'a Node,
    pub types: &'a [Condition],
    pub context: &'a Context<'a>,
    pub now: Timestamp,
}

impl Reader<'_> {
    pub fn read(&self, is_preflight: bool) -> (Member, Vec<Problem>) {
        let name = clean_line(&self.node.metadata.name, 253);
        let of_conditions =
            self.node.own_conditions(self.types).filter_map(|it| it.last_heartbeat_time).max();
        let (mut bulletin, mut faults) = (None, Vec::new());
        match self.node.bulletin() {
            // After a downgrade the heartbeat goes on, and the last bulletin stays behind.
            Some(Ok(left))
                if of_conditions.is_some_and(|time| time.duration_since(left.time) > STALE_AFTER) => {}
            Some(Ok(current)) => bulletin = Some(current),
            Some(Err(cause)) => faults.push(gap(source_unreadable::BULLETIN).field("error", cause)),
            None => {}
        }
        let heartbeat = of_conditions.max(bulletin.as_ref().map(|bulletin| bulletin.time));
        let nodehound = match heartbeat {
            None if self.node.runs_windows() => Daemon::Unsupported,
            None => Daemon::Absent,
            Some(time) if self.now.duration_since(time) > STALE_AFTER => Daemon::Stale,
            Some(_) if bulletin.is_none() => Daemon::ConditionsOnly,
            Some(_) => Daemon::Reporting,
        };
        let mut problems =
            if bulletin.is_none() && !is_preflight { self.in_conditions() } else { Vec::new() };
        let Bulletin { next_start, notices, rows, left_out, .. } = bulletin.unwrap_or_default();
        let is_unreachable = self.node.silent_since().is_some();
        let reboot = match next_start {
            _ if notices.iter().any(|notice| notice.blocks_reboot) => Safety::Unsafe,
            _ if nodehound != Daemon::Reporting || is_unreachable => Safety::Unknown,
            NextStart::Judged => Safety::Safe,
            NextStart::JudgedFromPod => Safety::Likely,
            NextStart::Unknown => Safety::Unknown,
        };
        let wanted =
            notices.into_iter().filter(|it| if is_preflight { it.blocks_reboot } else { !it.is_hidden });
        problems.extend(wanted.take(MAX_NOTICES).map(|notice| notice.problem));
        for problem in &mut problems {
            problem.defuse();
            problem.state = State::Open;
            // As in `preflight`, what the daemon gives as a warning is critical to someone who is about to reboot.
            problem.severity = if is_preflight { Severity::Critical } else { problem.severity };
        }

        if !is_preflight {
            self.add_readiness(&mut problems, heartbeat);
            let more = counted(left_out, "further problem");
            faults.extend((left_out > 0).then(|| gap(source_unreadable::LEFT_OUT).field("problems", more)));
        }
        if let Some(time) = heartbeat.filter(|_| nodehound == Daemon::Stale) {
            faults.push(
                gap(source_unreadable::NODE_STALE)
                    .evidence(format!("node/{name}"), format!("last heartbeat {time}")),
            );
        } else if is_preflight && reboot == Safety::Unknown && nodehound != Daemon::Unsupported {
            let why = match nodehound {
                Daemon::Absent => "nodehound does not report from it",
                Daemon::ConditionsOnly => "its nodehound publishes no bulletin",
                _ if is_unreachable => "its kubelet has stopped reporting",
                _ => "its kubelet or its runtime is not running, or has just started or been edited",
            };
            faults.push(gap(source_unreadable::NOT_JUDGED).field("error", why));
        }
        problems.extend(faults.into_iter().filter_map(|fault| self.problem(fault, None)));
        // The caller's own configuration may silence a reason for the whole fleet.
        let silences = &self.context.settings.silence;
        problems.retain(|problem| !silences.iter().any(|it| it.covers(&problem.reason, &problem.subject)));
        problems.iter_mut().for_each(|problem| problem.node = Some(name.clone()));

        let ready = clean_line(self.node.condition("Ready").map_or("Unknown", |ready| &ready.status), 16);
        let clean =
            |row: &Check| Check::new(&clean_line(&row.name, 64), row.outcome, clean_line(&row.detail, 300));
        let checked = rows.iter().take(MAX_ROWS).map(clean).collect();
        (Member { name, ready, nodehound, heartbeat, reboot, checked }, problems)
    }

    fn problem(&self, fault: Fault, since: Option<Timestamp>) -> Option<Problem> {
        let problem = problem_of(&fault.field("node", &self.node.metadata.name), self.context)?;
        Some(Problem { first_seen: since, ..problem })
    }

    fn in_conditions(&self) -> Vec<Problem> {
        let mut problems = Vec::<Problem>::new();
        for condition in self.node.own_conditions(self.types).filter(|condition| condition.status != "False")
        {
            let NodeCondition { status, message, last_transition_time, .. } = condition;
            let fault = Fault::new(reason_in(condition))
                .variant(any_reason::IN_CONDITION)
                .severity(if status == "True" { Severity::Critical } else { Severity::Warning })
                .field("reason", reason_in(condition));
            let problem = self.problem(fault, *last_transition_time);
            let problem = problem.map(|problem| Problem { summary: clean_line(message, 1024), ..problem });
            problems.extend(problem.filter(|new| problems.iter().all(|known| known.reason != new.reason)));
        }
        problems
    }

    /// A Node that is not Ready is a symptom if its nodehound has named a cause, and otherwise a problem.
    fn add_readiness(&self, problems: &mut Vec<Problem>, heartbeat: Option<Timestamp>) {
        let Some((fault, since)) = readiness::fault_of(self.node) else { return };
        let is_unreachable = fault.reason == readiness::UNREACHABLE;
        // What a machine said before it went down does not tell why it did.
        let has_spoken_since = heartbeat.is_some_and(|time| match since.filter(|_| is_unreachable) {
            Some(since) => since.duration_since(time) <= BEFORE_GIVING_UP,
            None => self.now.duration_since(time) <= STALE_AFTER,
        });
        let is_cause = |problem: &&mut Problem| {
            let part = self.context.reasons.get(&problem.reason).and_then(|reason| reason.condition.as_ref());
            let can_cause_it = part.is_some_and(|part| {
                [Condition::KUBELET_OR_RUNTIME, Condition::IDENTITY].contains(part)
                    || (*part == Condition::CNI && !is_unreachable)
            });
            problem.reason == fault.reason
                || (has_spoken_since && problem.severity == Severity::Critical && can_cause_it)
        };
        match problems.iter_mut().find(is_cause) {
            Some(cause)
                if cause.reason == fault.reason
                    || cause.explains.iter().any(|it| it.reason == fault.reason) => {}
            Some(cause) => Explained { reason: fault.reason, count: 1, first_seen: since, last_seen: None }
                .add_to(&mut cause.explains),
            None => problems.extend(self.problem(fault, since)),
        }
    }
}

/// Something about the node that cannot be told.
fn gap(wording: crate::model::Variant) -> Fault {
    Fault::new(Fault::UNREADABLE).variant(wording).field("source", Bulletin::ANNOTATION)
}
