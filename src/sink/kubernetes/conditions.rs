//! Keeps the Node's conditions and its bulletin current, and tells the daemon what the Node looks like.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::pace::jittered;
use super::reporter::{Job, Turn};
use super::{Feedback, Wanted};
use crate::kube::node::{self, Node, NodeCondition, whole_seconds};
use crate::kube::{Api, Error};
use crate::model::{ApiView, Bulletin, Condition, ConditionState, ConditionStatus, Presence, Readiness};
use crate::text::{clean_block, clean_line};

/// A faster heartbeat would use up the budget for requests, and so delay a change.
const SHORTEST_HEARTBEAT: Duration = Duration::from_secs(30);
/// A message that changes under the same status and reason waits this long after the last write.
const REWORDING: Duration = Duration::from_secs(30);
/// How often to look for a Node that does not exist.
const ABSENT: Duration = Duration::from_secs(25);
/// How often to read a Node that is not Ready, so that its recovery is seen. It is slower than the
/// budget for requests refills, so it never delays a write.
const NOT_READY: Duration = Duration::from_secs(20);
/// News that is only in the bulletin waits this long after the last request. It too is slower than
/// the budget refills, so a pod's log cannot delay a condition.
const BULLETIN_PAUSE: Duration = Duration::from_secs(20);
const MAX_MESSAGE_BYTES: usize = 1024;

/// What the server holds, as far as we know.
struct Known {
    /// `None` if there is no such Node.
    conditions: Option<Vec<NodeCondition>>,
    at: Instant,
    expires: Instant,
}

/// What a view answers. A new one is fetched whenever this changes.
#[derive(Default, PartialEq)]
struct Question {
    node: Option<String>,
    twin: Option<String>,
}

impl Question {
    fn of(wanted: &Wanted) -> Self {
        Self { node: wanted.node.clone(), twin: wanted.drifted_name.clone() }
    }
}

#[derive(Default)]
pub struct Conditions {
    /// When each status began, which may be long before the server can be told.
    since: BTreeMap<Condition, (ConditionStatus, Timestamp)>,
    known: Option<Known>,
    /// The bulletin that the server holds, as far as we know.
    bulletin: Option<Bulletin>,
    answered: Question,
    /// When to read the Node again, while it is not Ready.
    read_again: Option<Instant>,
}

impl Conditions {
    fn entry(&self, state: &ConditionState) -> NodeCondition {
        let status = match state.status {
            ConditionStatus::True => "True",
            ConditionStatus::False => "False",
            ConditionStatus::Unknown => "Unknown",
        };
        let unchanged = self.held(state).filter(|held| held.status == status);
        let since = self.since.get(&state.condition).map(|(_, since)| *since);
        NodeCondition {
            r#type: state.condition.as_str().into(),
            status: status.into(),
            reason: state.reason.clone(),
            message: clean_block(&state.message, MAX_MESSAGE_BYTES),
            last_heartbeat_time: Some(whole_seconds(Timestamp::now())),
            last_transition_time: unchanged.and_then(|held| held.last_transition_time).or(since),
        }
    }

    fn held(&self, state: &ConditionState) -> Option<&NodeCondition> {
        let conditions = self.known.as_ref()?.conditions.as_ref()?;
        conditions.iter().find(|held| held.r#type == state.condition.as_str())
    }

    fn read(&mut self, turn: &Turn<'_>) -> Result<(), Error> {
        let asked = Timestamp::now();
        let (presence, node) = look_up(turn.api, turn.node)?;
        let conditions = match (&node, presence) {
            (Some(node), _) => Some(node.status.conditions.clone()),
            (None, Presence::Absent) => None,
            // Writing may be allowed although reading is not.
            (None, _) => Some(self.known.take().and_then(|known| known.conditions).unwrap_or_default()),
        };
        // A restart carries on from the last heartbeat, so that a fleet's rollout is no storm of writes.
        let is_ours = |held: &&NodeCondition| {
            turn.wanted.conditions.iter().any(|state| state.condition.as_str() == held.r#type)
        };
        let heartbeat =
            conditions.iter().flatten().filter(is_ours).filter_map(|held| held.last_heartbeat_time).min();
        let age =
            heartbeat.map_or(Duration::ZERO, |heartbeat| asked.duration_since(heartbeat).unsigned_abs());
        self.remember(conditions, age, turn);
        if presence != Presence::Unknown {
            self.bulletin = node.as_ref().and_then(Node::bulletin).and_then(Result::ok);
        }
        self.show(turn, asked, presence, node.as_ref())
    }

    fn write(&mut self, turn: &Turn<'_>) -> Result<(), Error> {
        let asked = Timestamp::now();
        let entries: Vec<_> = turn.wanted.conditions.iter().map(|state| self.entry(state)).collect();
        // A write that fails may still have happened, so the Node has to be read again.
        self.known = None;
        let mut bulletin = turn.wanted.bulletin.clone();
        bulletin.iter_mut().for_each(|bulletin| bulletin.time = whole_seconds(asked));
        let node = node::set_conditions(turn.api, turn.node, &entries, bulletin.as_ref())?;
        self.bulletin = bulletin;
        self.remember(node.is_some().then_some(entries), Duration::ZERO, turn);
        self.show(
            turn,
            asked,
            if node.is_some() { Presence::Present } else { Presence::Absent },
            node.as_ref(),
        )
    }

    fn remember(&mut self, conditions: Option<Vec<NodeCondition>>, age: Duration, turn: &Turn<'_>) {
        let (heartbeat, now) = (turn.wanted.npd.heartbeat.max(SHORTEST_HEARTBEAT), turn.now);
        let lifetime = jittered(if conditions.is_some() { heartbeat } else { ABSENT }).saturating_sub(age);
        self.known = Some(Known { conditions, at: now, expires: now + lifetime });
    }

    fn show(
        &mut self,
        turn: &Turn<'_>,
        time: Timestamp,
        presence: Presence,
        node: Option<&Node>,
    ) -> Result<(), Error> {
        let twin_name = turn.wanted.drifted_name.clone();
        let (twin, twin_node) = match &twin_name {
            Some(name) => look_up(turn.api, name)?,
            None => (Presence::Unknown, None),
        };
        self.answered = Question::of(turn.wanted);
        let ready = node.and_then(|node| node.condition("Ready")).map(|ready| Readiness {
            status: ready.status.clone(),
            reason: ready.reason.clone(),
            message: clean_line(&ready.message, MAX_MESSAGE_BYTES),
        });
        let is_not_ready = ready.as_ref().is_some_and(|ready| ready.status != "True");
        self.read_again = is_not_ready.then(|| turn.now + jittered(NOT_READY));
        (turn.feedback)(Feedback::View(ApiView {
            time,
            clock: turn.api.server_clock(),
            name: turn.node.into(),
            node: presence,
            machine_id: node.and_then(Node::machine_id),
            system_uuid: node.and_then(Node::system_uuid),
            silent_since: node.and_then(Node::silent_since),
            paused: node.map(Node::repairs_paused),
            ready,
            twin_name,
            twin,
            twin_system_uuid: twin_node.as_ref().and_then(Node::system_uuid),
            twin_machine_id: twin_node.as_ref().and_then(Node::machine_id),
        }));
        Ok(())
    }
}

/// Since 1.32 a kubelet is refused any other Node, whether it exists or not.
fn look_up(api: &Api, name: &str) -> Result<(Presence, Option<Node>), Error> {
    match node::get(api, name) {
        Ok(Some(node)) => Ok((Presence::Present, Some(node))),
        Ok(None) => Ok((Presence::Absent, None)),
        Err(error) if error.code() == Some(403) => Ok((Presence::Unknown, None)),
        Err(error) => Err(error),
    }
}

impl Conditions {
    /// When the conditions have to be written, or read because it is not known what the server holds.
    fn next_update(&mut self, wanted: &Wanted, now: Instant) -> Option<Instant> {
        for state in &wanted.conditions {
            if self.since.get(&state.condition).is_none_or(|(status, _)| *status != state.status) {
                self.since.insert(state.condition.clone(), (state.status, whole_seconds(Timestamp::now())));
            }
        }
        if self.answered.node != wanted.node {
            self.known = None;
        }
        let Some(known) = self.known.as_ref().filter(|_| self.answered == Question::of(wanted)) else {
            return Some(now);
        };
        let changes = wanted.conditions.iter().filter(|_| known.conditions.is_some()).filter_map(|state| {
            let entry = self.entry(state);
            match self.held(state).filter(|held| held.status == entry.status && held.reason == entry.reason) {
                Some(held) => (held.message != entry.message).then(|| known.at + REWORDING),
                None => Some(now),
            }
        });
        let is_news = |new: &Bulletin| self.bulletin.as_ref().is_none_or(|held| held.differs_from(new));
        let has_news = known.conditions.is_some() && wanted.bulletin.as_ref().is_some_and(is_news);
        changes.chain(has_news.then(|| known.at + BULLETIN_PAUSE)).chain([known.expires]).min()
    }
}

impl Job for Conditions {
    fn due(&mut self, wanted: &Wanted, now: Instant) -> Option<Instant> {
        self.next_update(wanted, now).into_iter().chain(self.read_again).min()
    }

    fn work(&mut self, turn: &Turn<'_>) -> Result<(), Error> {
        if self.next_update(turn.wanted, turn.now).is_some_and(|due| due > turn.now) {
            // Only the view is wanted, so the time of the next heartbeat stays as it is.
            let asked = Timestamp::now();
            let (presence, node) = look_up(turn.api, turn.node)?;
            return self.show(turn, asked, presence, node.as_ref());
        }
        let exists = self.known.as_ref().is_some_and(|known| known.conditions.is_some());
        if exists && !turn.wanted.conditions.is_empty() && self.answered == Question::of(turn.wanted) {
            self.write(turn)
        } else {
            self.read(turn)
        }
    }
}
