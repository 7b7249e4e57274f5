//! Decides when a repair must not be tried again.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::{Actor, Job, Phase, Plan, RepairRecord};

const MAX_ATTEMPTS: usize = 3;
/// A fault that keeps moving to new subjects is stopped by this limit for all of them together.
const MAX_ATTEMPTS_IN_ALL: usize = 20;
const HOUR: Duration = Duration::from_hours(1);
/// How long the daemon leaves alone what a person undid, or what used up its attempts.
const BACKOFF: Duration = Duration::from_hours(24);
/// This is longer than a repair and the next look of its probe take together.
const JUST_NOW: Duration = Duration::from_mins(5);

/// The order of the two times does not matter. A clock that was set back a little then lifts no
/// limit, and one that was once far ahead does not block repairs for ever.
fn within(span: Duration, a: Timestamp, b: Timestamp) -> bool {
    a.duration_since(b).unsigned_abs() < span
}

fn attempts<'a>(records: &'a [RepairRecord], job: &Job) -> Vec<&'a RepairRecord> {
    records
        .iter()
        .filter(|record| record.repair == job.repair.name() && record.subject() == job.subject)
        .collect()
}

pub fn was_just_tried(records: &[RepairRecord], job: &Job, now: Timestamp) -> bool {
    attempts(records, job).last().is_some_and(|last| within(JUST_NOW, last.started, now))
}

pub fn check(records: &[RepairRecord], job: &Job, actor: Actor, now: Timestamp) -> Result<()> {
    let attempts = attempts(records, job);
    if let [.., first, _, last] = attempts[..] {
        let used_up = within(HOUR, first.started, now);
        let fought = within(HOUR, first.started, last.started) && within(BACKOFF, last.started, now);
        if used_up || (fought && actor == Actor::Daemon) {
            let cause = match (last.phase, &last.failure) {
                (Phase::RolledBack, Some(failure)) => format!("; the last failed: {failure}"),
                (Phase::Fixed | Phase::Unverified, _) => {
                    format!(": it keeps being undone, probably by {}", job.repair.culprit(&job.fault))
                }
                _ => String::new(),
            };
            bail!("stopped after {MAX_ATTEMPTS} attempts within an hour{cause}");
        }
    }
    let recent = records
        .iter()
        .filter(|record| record.repair == job.repair.name() && within(HOUR, record.started, now));
    ensure!(
        recent.count() < MAX_ATTEMPTS_IN_ALL,
        "stopped after {MAX_ATTEMPTS_IN_ALL} such repairs within an hour"
    );
    match attempts.last() {
        Some(last)
            if actor == Actor::Daemon && last.undone.is_some_and(|undone| within(BACKOFF, undone, now)) =>
        {
            bail!(
                "repair {} was undone by hand, so this is left alone for a day; `nodehound fix --yes` makes it again",
                last.id
            )
        }
        _ => Ok(()),
    }
}

/// The daemon does not repeat an action that cannot be taken back, such as the restart of one and
/// the same process, when it did not help the first time.
pub fn check_plan(
    records: &[RepairRecord],
    job: &Job,
    plan: &Plan,
    actor: Actor,
    now: Timestamp,
) -> Result<()> {
    let is_repeat = |last: &&RepairRecord| {
        let is_same = last.actions.iter().eq(plan.steps.iter().map(|step| &step.action));
        is_same && !last.is_reversible() && within(BACKOFF, last.started, now)
    };
    match attempts(records, job).pop().filter(is_repeat) {
        Some(last) if actor == Actor::Daemon => {
            bail!("a restart of this process was tried once already, as repair {}", last.id)
        }
        _ => Ok(()),
    }
}
