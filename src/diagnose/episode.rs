//! An episode is one unbroken stretch of one fault, as one kind of source saw it. Episodes are stored.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::detail::Detail;
use super::time::{UNTIMED, after, between};
use crate::model::{Explained, Hold, IMPORTED_FIELD, PodRef, Reason, Severity, Trust};

/// The subject that stands for all those past the limit.
pub const OVERFLOW: &str = "(others)";
pub const MAX_PODS: usize = 3;

/// How far an episode is trusted. A less trusted source never prolongs or ends the episode of a
/// more trusted one, so a pod can neither keep a real fault open nor close it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// Text that anyone could have written.
    Hint,
    /// Text of the kubelet, the runtime or the kernel.
    Log,
    /// State, as the named probe saw it.
    Probe(String),
}

impl From<Trust> for Basis {
    fn from(trust: Trust) -> Self {
        if trust == Trust::Node { Self::Log } else { Self::Hint }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub reason: String,
    pub subject: String,
    pub basis: Basis,
    /// The log that showed it last. Silence ends the episode only while that log is being read.
    pub source: String,
    /// The last time at which it is known not to have begun. It is `None` if it was there when
    /// its source was first read, and so may be much older than `first`.
    pub absent_at: Option<Timestamp>,
    pub first: Timestamp,
    pub last: Timestamp,
    /// The number of lines, or of a probe's looks.
    pub count: u64,
    pub longest_pause: Duration,
    /// When a recovery line or a probe proved it over.
    pub end: Option<Timestamp>,
    pub hold: Hold,
    /// When the node had last booted or joined, from which `hold.after_boot` counts.
    pub node_started: Option<Timestamp>,
    /// Whether one of its lines is a verdict by itself, so that its hold may be waived.
    pub alone: bool,
    /// The workloads that its lines have named, up to as many as the hold asks for.
    pub workloads: Vec<String>,
    pub pods: Vec<PodRef>,
    pub detail: Detail,
    /// The priority of the rule, and the time of the line, that `detail` comes from.
    pub described_by: (i32, Timestamp),
    /// What the API server said when it was asked about this. It overrides `detail`.
    pub answer: Option<Detail>,
    /// The symptoms that have ended while this went on.
    pub past_symptoms: Vec<Explained>,
    /// Whether its hold was served in a way that its own times no longer show: by one of those
    /// symptoms, or before the clock was set back.
    pub counts_as_served: bool,
}

impl Episode {
    pub fn new(reason: &Reason, subject: String, basis: Basis, time: Timestamp) -> Self {
        Self {
            reason: reason.name.clone(),
            subject,
            basis,
            source: String::new(),
            absent_at: None,
            first: time,
            last: time,
            count: 0,
            longest_pause: Duration::ZERO,
            end: None,
            hold: reason.hold,
            node_started: None,
            alone: false,
            workloads: Vec::new(),
            pods: Vec::new(),
            detail: Detail::default(),
            described_by: (i32::MIN, time),
            answer: None,
            past_symptoms: Vec::new(),
            counts_as_served: false,
        }
    }

    pub fn is_probed(&self) -> bool {
        matches!(self.basis, Basis::Probe(_))
    }

    /// Whether a monitor of node-problem-detector's found it. Such an episode never opens or prolongs
    /// one of ours, so importing a file changes none of our conditions.
    pub fn is_imported(&self) -> bool {
        self.detail.fields.contains_key(IMPORTED_FIELD)
    }

    pub fn is_timed(&self) -> bool {
        self.last != UNTIMED
    }

    pub fn severity(&self, reason: &Reason) -> Severity {
        let answered = self.answer.as_ref().and_then(|answer| answer.severity);
        answered.or(self.detail.severity).unwrap_or(reason.severity)
    }

    /// The time at or after which it has to be seen again to serve `hold`.
    pub fn hold_ends(&self, hold: &Hold) -> Timestamp {
        let started = self.node_started.filter(|_| !hold.after_boot.is_zero());
        let settled = started.map_or(Timestamp::MIN, |started| after(started, hold.after_boot));
        after(self.first, hold.span).max(settled)
    }

    pub fn serves(&self, hold: &Hold) -> bool {
        self.count >= hold.count
            && self.last >= self.hold_ends(hold)
            && self.workloads.len() >= hold.workloads
    }

    pub fn has_served_hold(&self) -> bool {
        self.serves(&self.hold) || self.counts_as_served
    }

    /// One workload's own failure is not the node's, however long it lasts and whatever goes with it.
    pub fn hits_enough_workloads(&self) -> bool {
        self.workloads.len() >= self.hold.workloads
    }

    /// Whether `symptom` began while this was being seen, give or take one gap.
    pub fn began_with(&self, symptom: &Self) -> bool {
        let overlaps = self.first <= after(symptom.first, self.hold.gap)
            && symptom.first <= after(self.last, self.hold.gap);
        overlaps || !self.is_timed() || !symptom.is_timed()
    }

    /// Notes that it was seen `count` times from `first` to `last`.
    pub fn extend(&mut self, first: Timestamp, last: Timestamp, count: u64) {
        self.longest_pause = self.longest_pause.max(between(self.last, first));
        self.first = self.first.min(first);
        self.absent_at = self.absent_at.map(|time| time.min(first));
        self.last = self.last.max(last);
        self.count = self.count.saturating_add(count);
    }

    /// A probe finds a fault once, however often it looks.
    pub fn shown_count(&self) -> u64 {
        if self.is_probed() { 1 } else { self.count }
    }

    pub fn as_symptom(&self) -> Explained {
        let [first_seen, last_seen] = [self.first, self.last].map(|time| self.is_timed().then_some(time));
        Explained { reason: self.reason.clone(), count: self.shown_count(), first_seen, last_seen }
    }
}
