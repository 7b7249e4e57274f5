//! A diagnosis, in the shape of the JSON output.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BeganAfter, Change, Check, Mark, PodRef, Severity, Silence};
use crate::text::{clean_block, clean_line, printable, shorten};

/// The version of every JSON document that nodehound prints.
pub const SCHEMA: u32 = 1;

pub type Fields = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub source: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Open,
    Resolved,
}

/// A symptom folded under its cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explained {
    pub reason: String,
    pub count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_seen: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<Timestamp>,
}

impl Explained {
    /// Adds this to a list that has one entry for each reason.
    pub fn add_to(self, symptoms: &mut Vec<Self>) {
        let Some(known) = symptoms.iter_mut().find(|known| known.reason == self.reason) else {
            return symptoms.push(self);
        };
        known.count = known.count.saturating_add(self.count);
        known.first_seen = known.first_seen.into_iter().chain(self.first_seen).min();
        known.last_seen = known.last_seen.max(self.last_seen);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub reason: String,
    pub severity: Severity,
    pub state: State,
    /// Empty if the reason has none, or no line named it.
    pub subject: String,
    pub summary: String,
    /// Lines that start with `$ ` are commands.
    pub advice: String,
    pub fields: Fields,
    pub count: u64,
    /// Absent for a saved log that carries no times.
    pub first_seen: Option<Timestamp>,
    pub last_seen: Option<Timestamp>,
    /// When a resolved problem was proved over, or had been quiet for long enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolved_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub began_after: Option<BeganAfter>,
    /// Whether it is still going on where the input ends, but has not yet served its hold.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub provisional: bool,
    pub evidence: Vec<Evidence>,
    pub explains: Vec<Explained>,
    /// The pods whose logs showed it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<PodRef>,
    /// The machine, in saved logs that name one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// All the machines, if several have it. The words and the evidence are then those of `node`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    /// Set on a `resolved` change when the problem goes on as a symptom of this reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explained_by: Option<String>,
}

impl Problem {
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.reason, &self.subject) == (&other.reason, &other.subject)
    }

    /// Makes a problem that another machine has put into words safe for a terminal.
    pub fn defuse(&mut self) {
        fn line(text: &mut String) {
            *text = shorten(&printable(text), 2000).into_owned();
        }
        let of_pods = self.pods.iter_mut().flat_map(|pod| [&mut pod.namespace, &mut pod.name, &mut pod.uid]);
        let of_change = self.began_after.iter_mut().map(|began| &mut began.change.summary);
        let of_symptoms = self.explains.iter_mut().map(|symptom| &mut symptom.reason);
        let own = [&mut self.reason, &mut self.subject, &mut self.summary].into_iter();
        own.chain(self.fields.values_mut()).chain(of_pods).chain(of_change).chain(of_symptoms).for_each(line);
        self.advice = self.advice.lines().map(printable).collect::<Vec<_>>().join("\n");
        for Evidence { source, text } in &mut self.evidence {
            line(source);
            *text = clean_block(text, 2000);
        }
        (self.node, self.nodes, self.explained_by) = Default::default();
    }

    /// The summary with the change that the problem began after, for outputs of a single line.
    pub fn headline(&self) -> String {
        match &self.began_after {
            Some(began) => format!("{} ({began})", self.summary),
            None => self.summary.clone(),
        }
    }
}

/// The document that `check`, `scan`, `status` and `/problems` give.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub node: Option<String>,
    pub problems: Vec<Problem>,
    /// What was found and looked at, so that an empty list of problems means something.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checked: Vec<Check>,
    /// In `scan`, the newest time in the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_ends: Option<Timestamp>,
    /// In `history`, what changed on the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Mark>,
    /// In `history`, the repairs that were made or refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Change>,
    /// The silences that are set. `history` also has those that are over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub silences: Vec<Silence>,
    /// The problems that are open under those silences.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub silenced: Vec<Problem>,
}

impl Report {
    pub fn new(node: Option<String>, problems: Vec<Problem>, checked: Vec<Check>) -> Self {
        let clean = |check: Check| Check { detail: clean_line(&check.detail, 1000), ..check };
        let node = node.map(|name| clean_line(&name, 253));
        Self {
            schema: SCHEMA,
            node,
            problems,
            checked: checked.into_iter().map(clean).collect(),
            ..Self::default()
        }
    }

    /// Adds the silences, each with a row among what was checked, and the problems that they cover.
    pub fn with_silences(mut self, silences: &[Silence], silenced: Vec<Problem>) -> Self {
        self.checked.extend(Self::new(None, Vec::new(), silences.iter().map(Silence::row).collect()).checked);
        Self { silences: silences.to_vec(), silenced, ..self }
    }
}
