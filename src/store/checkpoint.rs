//! The daemon's whole memory, saved in one piece so that its parts always agree.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::outbox::OutboxV1;
use super::{Outbox, StateDir};
use crate::diagnose::{Announced, Timeline, TrackerV1};
use crate::host::machine::Machine;
use crate::npd::Ledger;

const FILE: &str = "checkpoint.json";
const VERSION: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    version: u32,
    pub machine: Machine,
    /// The name that the node was last reported under.
    pub node: Option<String>,
    /// The state that was found here came from another machine.
    pub cloned: bool,
    /// Each follower's own account of where it is.
    pub positions: BTreeMap<String, serde_json::Value>,
    pub timeline: Timeline,
    pub announced: Announced,
    pub outbox: Outbox,
    /// What each probe has asked to have remembered.
    pub memories: BTreeMap<String, Arc<serde_json::Value>>,
    /// Since when the node has been seen not to have joined a cluster.
    pub unjoined_since: Option<Timestamp>,
    /// Whether the Node had the annotation that pauses repairs when it was last seen.
    pub paused: bool,
    /// Digests of the plans and refusals that have been reported and still stand.
    pub reported_plans: Vec<String>,
    /// The last entry of the repair log that has been reported.
    pub reported_repair: u64,
    /// What node-problem-detector's monitors have found.
    #[serde(default, skip_serializing_if = "Ledger::is_empty")]
    pub npd: Ledger,
}

impl Checkpoint {
    /// For the daemon.
    pub fn open(dir: &StateDir, machine: Machine) -> io::Result<Self> {
        let checkpoint = Self::adopt(dir.load_or_set_aside(FILE, Self::parse)?, machine);
        if checkpoint.cloned {
            log::warn!("the state in {} is another machine's; starting afresh", dir.path().display());
        }
        Ok(checkpoint)
    }

    /// For commands that only look.
    pub fn peek(dir: &StateDir, machine: Machine) -> Option<Self> {
        Some(Self::adopt(Some(dir.load(FILE, Self::parse).ok()??), machine))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        match super::version(bytes, VERSION)? {
            1 => super::from_json::<CheckpointV1>(bytes).map(Self::from),
            _ => super::from_json(bytes),
        }
    }

    fn adopt(saved: Option<Self>, machine: Machine) -> Self {
        match saved {
            Some(saved) if !saved.machine.differs_from(&machine) => {
                let machine_id = machine.machine_id.or(saved.machine.machine_id);
                let system_uuid = machine.system_uuid.or(saved.machine.system_uuid);
                Self { machine: Machine { machine_id, system_uuid }, ..saved }
            }
            foreign => Self { version: VERSION, machine, cloned: foreign.is_some(), ..Self::default() },
        }
    }

    pub fn save(&self, dir: &StateDir) -> io::Result<()> {
        dir.save(FILE, self)
    }
}

#[derive(Deserialize)]
struct CheckpointV1 {
    machine: Machine,
    cloned: bool,
    positions: BTreeMap<String, serde_json::Value>,
    tracker: TrackerV1,
    announced: Announced,
    outbox: OutboxV1,
    identity: serde_json::Value,
    unjoined_since: Option<Timestamp>,
    paused: bool,
    reported_plans: Vec<String>,
    reported_repair: u64,
}

impl From<CheckpointV1> for Checkpoint {
    fn from(old: CheckpointV1) -> Self {
        Self {
            version: VERSION,
            machine: old.machine,
            node: old.identity.get("name").and_then(|name| name.as_str()).map(String::from),
            cloned: old.cloned,
            positions: old.positions,
            timeline: old.tracker.into(),
            announced: old.announced,
            outbox: old.outbox.into(),
            memories: [("identity".into(), Arc::new(old.identity))].into(),
            unjoined_since: old.unjoined_since,
            paused: old.paused,
            reported_plans: old.reported_plans,
            reported_repair: old.reported_repair,
            npd: Ledger::default(),
        }
    }
}
