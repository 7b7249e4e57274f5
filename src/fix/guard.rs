//! The checks that every repair passes on its way from a fault to the node.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::{Job, Outcome, Repair, RepairLog, RepairRecord, limits};
use crate::config::{FixMode, Settings};
use crate::host::machine::Machine;
use crate::host::{Root, Snapshot};
use crate::model::{ApiView, ChangeKind, Fault, NodeIdentity, Reasons};
use crate::probe::{Known, ProbeKind, identity};
use crate::store::StateDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    /// The daemon acts only where the repair is `on`.
    Daemon,
    /// `fix --yes` acts unless the repair is `off`.
    Person,
}

pub struct Guard<'a> {
    pub root: &'a Root,
    pub settings: &'a Settings,
    pub reasons: &'a Reasons,
    pub known: Known,
    /// Whether the Node last had the pause annotation. It holds while the API server is away.
    pub paused: bool,
    /// Asks the API server about this node, and gives up soon.
    pub ask_api: &'a dyn Fn(&Snapshot, &NodeIdentity) -> Option<ApiView>,
}

impl Guard<'_> {
    fn state_dir(&self) -> StateDir {
        StateDir::new(&self.settings.state_dir)
    }

    /// Takes the lock, and finishes or reverts whatever a crash left half done, unless paused.
    pub(super) fn open_log(&self) -> Result<RepairLog> {
        let mut log = RepairLog::open(&self.state_dir(), Machine::of(self.root))?;
        if self.check_pause().is_ok() {
            self.recover(&mut log)?;
        }
        Ok(log)
    }

    /// Every repair that has been attempted, oldest first.
    pub fn history(&self) -> Result<Vec<RepairRecord>> {
        if !RepairLog::exists(&self.state_dir()) {
            return Ok(Vec::new());
        }
        Ok(self.open_log()?.records().to_vec())
    }

    /// What would be done. It changes nothing and needs no lock.
    pub fn preview(&self, job: &Job) -> Outcome {
        let (message, diff) = match job.repair.plan(&self.snapshot(), &job.fault) {
            Ok(plan) => (format!("would {}", plan.summary), plan.diff),
            Err(refusal) => (format!("would be refused: {refusal:#}"), String::new()),
        };
        Outcome::new(ChangeKind::FixPlanned, &job.problem, job.repair.name(), &message, &diff)
    }

    /// Gives nothing if the repair is off, or if the fault has gone in the meantime.
    pub fn handle(&mut self, job: &Job, actor: Actor) -> Option<Outcome> {
        match (self.settings.fix.mode(job.repair.name()), actor) {
            (FixMode::Off, _) => None,
            (FixMode::DryRun, Actor::Daemon) => Some(self.preview(job)),
            _ => self.attempt(job, actor).unwrap_or_else(|refusal| {
                let (message, diff) = (format!("refused: {refusal:#}"), self.preview(job).fix.diff);
                Some(Outcome::new(ChangeKind::FixFailed, &job.problem, job.repair.name(), &message, &diff))
            }),
        }
    }

    fn attempt(&mut self, job: &Job, actor: Actor) -> Result<Option<Outcome>> {
        self.check_pause_file()?;
        let mut log = self.open_log()?;
        let allowed = limits::check(log.records(), job, actor, Timestamp::now());
        // Just after a repair, the job may come from a look that was taken before it. Such a job
        // is dropped below, whereas a refusal would be reported.
        if allowed.is_err() && !limits::was_just_tried(log.records(), job, Timestamp::now()) {
            return allowed.map(|()| None);
        }
        let node = self.snapshot();
        let identity = self.look(&identity::KIND, &node).identity.unwrap_or_default();
        if let Some(view) = (self.ask_api)(&node, &identity) {
            self.paused = view.paused.unwrap_or(self.paused);
            self.known.api = Some(view);
        }
        self.check_pause()?;
        self.recover(&mut log)?;

        // The job may be minutes old, so the plan is made from a look taken now, under the lock.
        let node = self.snapshot();
        let faults = self.look(job.repair.probe(), &node).faults;
        let Some(fault) = find(&faults, job.repair, &job.subject) else { return Ok(None) };
        allowed?;
        let plan = job.repair.plan(&node, fault)?;
        limits::check_plan(log.records(), job, &plan, actor, Timestamp::now())?;
        plan.steps.iter().try_for_each(|step| step.action.check_access(self.root))?;
        self.check_pause_file()?;
        Ok(Some(Outcome::of(&self.transact(&mut log, job, plan, &faults)?)))
    }

    /// The annotation counts as it was last seen.
    pub fn check_pause(&self) -> Result<()> {
        ensure!(!self.paused, "repairs are paused by the Node's annotation nodehound.io/pause-repairs");
        self.check_pause_file()
    }

    fn check_pause_file(&self) -> Result<()> {
        let path = &self.settings.fix.pause_file;
        // In a pod, the file may be the pod's or the node's.
        if path.symlink_metadata().is_ok() || self.root.exists(path) {
            bail!("repairs are paused while {} exists", path.display());
        }
        Ok(())
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot::take(self.root, self.settings, self.known.newest_entry.as_ref())
    }

    /// The probe is told nothing of the logs, so that no text can start a repair or decide a step of one.
    pub(super) fn look(&self, probe: &ProbeKind, node: &Snapshot) -> crate::model::ProbeReport {
        probe.look_once(node, self.settings, &Known { logged: Default::default(), ..self.known.clone() })
    }
}

/// The fault that `repair` would mend for `subject`.
pub(super) fn find<'a>(faults: &'a [Fault], repair: &dyn Repair, subject: &str) -> Option<&'a Fault> {
    faults.iter().find(|fault| repair.subject(fault).is_some_and(|own| own == subject))
}
