//! What a daemon publishes on its Node, and `fleet` reads. It is stored there, so its format is kept.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Check, Outcome, Problem, Severity, Silence};
use crate::text::shorten;

const VERSION: u32 = 1;
/// Every watcher of Nodes gets each write, so the annotation stays smaller than a typical Node.
const MAX_BYTES: usize = 12 << 10;
const MAX_EVIDENCE_BYTES: usize = 600;
const MAX_ROWS: usize = 8;
const MAX_ROW_BYTES: usize = 200;

/// How far the daemon can tell whether the node would come back from a reboot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NextStart {
    Judged,
    /// A pod sees only some of the node's files, and cannot ask the kubelet.
    JudgedFromPod,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub problem: Problem,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub blocks_reboot: bool,
    /// Whether it is silenced or folded under a cause, and so is here only because it blocks a reboot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_hidden: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bulletin {
    version: u32,
    /// When it was written.
    pub time: Timestamp,
    pub next_start: NextStart,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
    /// The silences, and what could not be checked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<Check>,
    /// How many notices did not fit.
    pub left_out: usize,
}

impl Bulletin {
    pub const ANNOTATION: &str = "nodehound.io/bulletin";

    /// `open` has the worst problem first.
    pub fn new(open: &[Problem], blockers: &[Problem], next_start: NextStart, checked: &[Check]) -> Self {
        let is_among =
            |problem: &Problem, others: &[Problem]| others.iter().any(|other| other.is_same(problem));
        let notice = |problem: &Problem| Notice {
            problem: problem.clone(),
            blocks_reboot: is_among(problem, blockers),
            is_hidden: !is_among(problem, open),
        };
        let hidden = blockers.iter().filter(|blocker| !is_among(blocker, open));
        let silences = checked.iter().filter(|row| row.name == Silence::ROW);
        let rows = silences.chain(checked.iter().filter(|row| row.outcome == Outcome::Unknown));
        let row = |row: &Check| Check::new(&row.name, row.outcome, shorten(&row.detail, MAX_ROW_BYTES));
        Self {
            version: VERSION,
            next_start,
            notices: open.iter().chain(hidden).map(notice).collect(),
            rows: rows.take(MAX_ROWS).map(row).collect(),
            ..Self::default()
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_str(text) {
            Ok(Versioned { version: VERSION }) => {
                serde_json::from_str(text).map_err(|error| error.to_string())
            }
            Ok(Versioned { version }) => {
                Err(format!("it has version {version}, and this release reads {VERSION}"))
            }
            Err(error) => Err(error.to_string()),
        }
    }

    /// Gives up evidence first, then advice, and whole problems last, each from the mildest problem on.
    pub fn fitted(mut self, has_evidence: bool) -> Self {
        for Notice { problem, .. } in &mut self.notices {
            problem.fields.retain(|_, _| has_evidence);
            problem.evidence.retain(|_| has_evidence);
            problem
                .evidence
                .iter_mut()
                .for_each(|item| item.text = shorten(&item.text, MAX_EVIDENCE_BYTES).into());
            problem.began_after.iter_mut().for_each(|began| began.change.diff.clear());
        }
        let cuts: [fn(&mut Problem); 3] = [
            |problem| problem.evidence.truncate(1),
            |problem| (problem.evidence, problem.fields, problem.pods) = Default::default(),
            |problem| (problem.advice, problem.began_after, problem.explains) = Default::default(),
        ];
        for cut in cuts {
            for index in (0..self.notices.len()).rev() {
                if self.fits() {
                    return self;
                }
                cut(&mut self.notices[index].problem);
            }
        }
        // A node must not look safe to reboot for want of room.
        self.notices
            .sort_by_key(|notice| !notice.blocks_reboot && notice.problem.severity < Severity::Critical);
        let first_blocker = self.notices.iter().position(|notice| notice.blocks_reboot);
        first_blocker.inspect(|index| self.notices[..=*index].rotate_right(1));
        while !self.fits() && self.notices.pop().is_some() {
            self.left_out += 1;
        }
        self
    }

    fn fits(&self) -> bool {
        self.encode().len() <= MAX_BYTES
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Whether a reader would learn something from `other`. Counts, times and evidence do not count.
    pub fn differs_from(&self, other: &Self) -> bool {
        fn gist(bulletin: &Bulletin) -> impl PartialEq {
            let notices = bulletin.notices.iter().map(|Notice { problem, blocks_reboot, is_hidden }| {
                (&problem.reason, &problem.summary, problem.severity, blocks_reboot, is_hidden)
            });
            let silences = bulletin.rows.iter().filter(|row| row.name == Silence::ROW);
            (bulletin.next_start, notices.collect::<Vec<_>>(), silences.collect::<Vec<_>>())
        }
        gist(self) != gist(other)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn problem(number: usize) -> Problem {
        let evidence = json!([{"source": "kubelet.service", "text": "x".repeat(2000)}]);
        serde_json::from_value(json!({
            "reason": "DiskFull", "severity": "critical", "state": "open", "subject": number.to_string(),
            "summary": "s".repeat(200), "advice": "a".repeat(500), "fields": {}, "count": 1,
            "evidence": evidence, "explains": [],
        }))
        .unwrap()
    }

    #[test]
    fn too_much_loses_evidence_before_problems_and_never_the_blocker() {
        let fitted = |count: usize| {
            let open: Vec<_> = (0..count).map(problem).collect();
            Bulletin::new(&open, &open[count - 1..], NextStart::Judged, &[]).fitted(true)
        };
        let (some, many) = (fitted(12), fitted(200));
        assert_eq!((some.notices.len(), some.left_out), (12, 0));
        assert!(!some.notices[0].problem.evidence.is_empty() && some.notices[11].problem.evidence.is_empty());
        assert!(some.fits() && many.fits() && many.notices[0].blocks_reboot);
        assert_eq!(many.notices.len() + many.left_out, 200);
        assert_eq!(Bulletin::parse(&many.encode()), Ok(many));
    }
}
