//! Records, applies and verifies a plan, so that the node ends wholly before it or wholly after.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::guard::find;
use super::{Action, Guard, Job, Phase, Plan, REPAIRS, Repair, RepairLog, RepairRecord};
use crate::host::wait_until;
use crate::model::{Fault, Problem, Severity};

/// How long a restarted process gets to show that the fault has gone.
const GRACE_PERIOD: Duration = Duration::from_secs(20);

impl Guard<'_> {
    fn has_critical(&self, faults: &[Fault]) -> bool {
        let severity =
            |fault: &Fault| fault.severity.or_else(|| Some(self.reasons.get(&fault.reason)?.severity));
        faults
            .iter()
            .any(|fault| fault.reason != Fault::UNREADABLE && severity(fault) == Some(Severity::Critical))
    }

    /// An error means that nothing was changed.
    pub(super) fn transact(
        &self,
        log: &mut RepairLog,
        job: &Job,
        plan: Plan,
        faults: &[Fault],
    ) -> Result<RepairRecord> {
        let mut record = RepairRecord {
            id: log.next_id(),
            repair: job.repair.name().into(),
            subject: Some(job.subject.clone()),
            phase: Phase::Applying,
            started: Timestamp::now(),
            undone: None,
            problem: Problem { evidence: Vec::new(), ..job.problem.clone() },
            actions: plan.steps.iter().map(|step| step.action.clone()).collect(),
            was_critical: self.has_critical(faults),
            summary: plan.summary,
            failure: None,
            diff: plan.diff,
        };
        let reversible = plan.steps.iter().filter(|step| step.action.is_reversible());
        let mut backups = reversible.enumerate().filter_map(|(nth, step)| Some((nth, step.backup.as_ref()?)));
        backups
            .try_for_each(|(nth, bytes)| log.write_backup(record.id, nth, bytes))
            .and_then(|()| log.write(&record))
            .inspect_err(|_| log.remove_backups(&record))?;

        match plan.steps.iter().try_for_each(|step| step.action.apply(self.root, &step.content)) {
            Ok(()) => self.verify(job.repair, log, &mut record),
            Err(error) => self.roll_back(log, &mut record, format!("{error:#}")),
        }
        Ok(record)
    }

    fn verify(&self, repair: &dyn Repair, log: &mut RepairLog, record: &mut RepairRecord) {
        let restarts = !record.actions.iter().all(|action| action.is_reversible());
        let completed = record.actions.iter().all(|action| action.completes(self.root));
        let mut faults = Vec::new();
        let gone = wait_until(if restarts && completed { GRACE_PERIOD } else { Duration::ZERO }, || {
            let report = self.look(repair.probe(), &self.snapshot());
            faults.clone_from(&report.faults);
            find(&faults, repair, record.subject()).is_none() && repair.is_mended(&report)
        });
        let is_worse = !record.was_critical && self.has_critical(&faults);
        // A restart cannot be taken back, and the other actions must not be reverted without it.
        if is_worse && !restarts {
            let reasons: Vec<_> = faults.iter().map(|fault| fault.reason.as_str()).collect();
            return self.roll_back(log, record, format!("the node was worse for it: {}", reasons.join(", ")));
        }
        record.failure = match (completed, gone) {
            (true, true) => is_worse.then(|| "the node now has a critical fault".into()),
            (true, false) => Some("the problem is still there".into()),
            (false, _) => Some("the restarted unit has not come back".into()),
        };
        record.phase = if record.failure.is_none() { Phase::Fixed } else { Phase::Unverified };
        save(log, record);
    }

    fn roll_back(&self, log: &mut RepairLog, record: &mut RepairRecord, cause: String) {
        (record.phase, record.failure) = (Phase::RollingBack, Some(cause));
        save(log, record);
        match self.revert(log, record) {
            Ok(()) => record.phase = Phase::RolledBack,
            Err(error) => log::error!("cannot roll back repair {}, and will try again: {error:#}", record.id),
        }
        save(log, record);
    }

    /// Reverts the actions that are in effect. What others have changed since then stays.
    pub(super) fn revert(&self, log: &RepairLog, record: &RepairRecord) -> Result<()> {
        record.actions.iter().for_each(|action| action.clean_up(self.root));
        // Reverting one action can move what another has set, so all are looked at first.
        let in_effect: Vec<_> =
            record.reversible().filter(|(_, action)| action.is_in_effect(self.root)).collect();
        in_effect
            .into_iter()
            .try_for_each(|(nth, action)| action.revert(self.root, &|| log.read_backup(record.id, nth)))
    }

    /// Finishes a repair whose changes were all made, and reverts one that was cut short. One that
    /// only a later release knows is left for that release.
    pub(super) fn recover(&self, log: &mut RepairLog) -> Result<()> {
        for mut record in
            log.records().iter().filter(|record| !record.is_finished()).cloned().collect::<Vec<_>>()
        {
            let Some(repair) = REPAIRS.iter().find(|repair| repair.name() == record.repair) else { continue };
            let made = |action: &Action| action.is_in_effect(self.root);
            let complete = match record.is_reversible() {
                true => record.reversible().all(|(_, action)| made(action)),
                false => record.actions.iter().all(made),
            };
            match record.phase {
                Phase::Undoing => self.finish_undo(log, &mut record)?,
                Phase::Applying if complete => {
                    // A restart that is still due is planned anew, through the whole guard.
                    record.actions.retain(|action| action.is_reversible() || made(action));
                    self.verify(*repair, log, &mut record);
                }
                _ => {
                    let cause = record.failure.take().unwrap_or_else(|| "it was interrupted".into());
                    self.roll_back(log, &mut record, cause);
                }
            }
        }
        Ok(())
    }
}

/// The node has changed whether or not this can be written. If not, the next start works it out again.
fn save(log: &mut RepairLog, record: &RepairRecord) {
    if let Err(error) = log.write(record) {
        log::warn!("{error:#}");
    }
}
