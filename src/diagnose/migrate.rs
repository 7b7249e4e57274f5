//! Makes a timeline of the findings in a version 1 checkpoint.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::Timeline;
use super::detail::Detail;
use super::episode::{Basis, Episode};
use crate::model::{Condition, Evidence, Fields, Hold, PodRef, Reason, Severity, Wording};

#[derive(Deserialize)]
pub struct TrackerV1 {
    findings: Vec<Finding>,
    cleared: BTreeMap<String, Timestamp>,
}

#[derive(Deserialize)]
struct Finding {
    reason: String,
    subject: String,
    basis: Basis,
    open: bool,
    hold: Hold,
    alone: bool,
    severity: Severity,
    count: u64,
    first_seen: Timestamp,
    last_seen: Timestamp,
    fields: Fields,
    evidence: Vec<Evidence>,
    pods: Vec<PodRef>,
    summary: Option<String>,
    advice: Option<String>,
    blinds: Vec<Condition>,
}

impl From<TrackerV1> for Timeline {
    fn from(old: TrackerV1) -> Self {
        let mut timeline = Self::default();
        timeline.episodes = old.findings.into_iter().map(Episode::from).collect();
        timeline.cleared = old.cleared;
        timeline
    }
}

impl From<Finding> for Episode {
    fn from(old: Finding) -> Self {
        let mut episode = Self::new(&Reason::unlisted(&old.reason), old.subject, old.basis, old.first_seen);
        episode.last = old.last_seen;
        episode.count = old.count;
        episode.alone = old.alone;
        episode.pods = old.pods;
        episode.hold = old.hold;
        // A finding was open or waiting whatever its times said, and must stay so.
        match old.open {
            true if !episode.serves(&old.hold) => episode.hold = Hold { gap: old.hold.gap, ..Hold::NONE },
            false if episode.serves(&old.hold) => episode.hold.count = old.count.saturating_add(1),
            _ => {}
        }
        episode.detail = Detail {
            defers_to_log: false,
            severity: Some(old.severity),
            fields: old.fields,
            evidence: old.evidence,
            variants: Vec::new(),
            wording: Wording { summary: old.summary, advice: old.advice },
            blinds: old.blinds,
        };
        // A logged finding had words of its own only from the API server's answer.
        if !episode.is_probed() && episode.detail.wording != Wording::default() {
            episode.answer = Some(Detail { evidence: Vec::new(), ..episode.detail.clone() });
            episode.detail.wording = Wording::default();
        }
        episode
    }
}
