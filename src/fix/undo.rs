//! Reverts a repair at a person's word.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::{Action, Guard, Phase, RepairLog, RepairRecord};

impl Guard<'_> {
    /// Reverts the repair with this ID, or the last one that stands.
    pub fn undo(&self, id: Option<u64>) -> Result<RepairRecord> {
        ensure!(!self.history()?.is_empty(), "no repair has been made, so there is none to undo");
        let mut log = self.open_log()?;
        let stands = |record: &&RepairRecord| matches!(record.phase, Phase::Fixed | Phase::Unverified);
        let is_reversible = |record: &&RepairRecord| record.is_reversible();
        let found = match id {
            Some(id) => log
                .records()
                .iter()
                .find(|record| record.id == id)
                .with_context(|| format!("there is no repair {id}")),
            None => {
                log.records().iter().filter(stands).rfind(is_reversible).context("no repair is left to undo")
            }
        }?;
        let id = found.id;
        ensure!(stands(&found), "repair {id} has already been reverted");
        ensure!(is_reversible(&found), "repair {id} was a restart, which cannot be undone");
        let is_known = !found.actions.iter().any(|action| matches!(action, Action::Unknown(_)));
        ensure!(
            is_known,
            "repair {id} ({}) was made by a later release, and only that can undo it",
            found.repair
        );
        if let Some((nth, action)) = found.reversible().find(|(_, action)| !action.is_in_effect(self.root)) {
            let backup = Some(log.backup_path(id, nth)).filter(|path| path.exists());
            let kept =
                backup.map(|path| format!("; the old bytes are in {}", path.display())).unwrap_or_default();
            bail!("{} has changed since repair {id}, so it is left as it is{kept}", action.object());
        }
        let mut record =
            RepairRecord { phase: Phase::Undoing, undone: Some(Timestamp::now()), ..found.clone() };
        log.write(&record)?;
        self.finish_undo(&mut log, &mut record)?;
        Ok(record)
    }

    /// If it fails, the repair stands again, so that one bad backup does not block all others.
    pub(super) fn finish_undo(&self, log: &mut RepairLog, record: &mut RepairRecord) -> Result<()> {
        let reverted = self.revert(log, record);
        record.phase = match (&reverted, &record.failure) {
            (Ok(()), _) => Phase::Undone,
            (Err(_), None) => Phase::Fixed,
            (Err(_), Some(_)) => Phase::Unverified,
        };
        let written = log.write(record);
        reverted.and(written)
    }
}
