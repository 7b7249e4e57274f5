//! The words, the values and the evidence with which an episode is shown. They are stored.

use serde::{Deserialize, Serialize};

use crate::model::{Condition, Evidence, Fault, Fields, Reason, Severity, Wording};
use crate::text::{clean_block, clean_line};

pub const MAX_EVIDENCE: usize = 5;
const MAX_EVIDENCE_BYTES: usize = 2000;
const MAX_FIELD_BYTES: usize = 500;
const MAX_FIELDS: usize = 24;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    /// The reason's own severity applies unless this is set.
    pub severity: Option<Severity>,
    pub fields: Fields,
    pub evidence: Vec<Evidence>,
    /// The names of wordings in the rule files. A later one overrides an earlier one.
    pub variants: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub defers_to_log: bool,
    /// Templates that release 0.1.0 stored. They override the rule files until the probe looks again.
    pub wording: Wording,
    /// The conditions that cannot be judged while this lasts.
    pub blinds: Vec<Condition>,
}

impl Detail {
    pub fn of(fault: &Fault) -> Self {
        let fields = fault.fields.iter().take(MAX_FIELDS);
        let mut detail = Self {
            severity: fault.severity,
            fields: fields.map(|(name, value)| (name.clone(), clean_line(value, MAX_FIELD_BYTES))).collect(),
            evidence: Vec::new(),
            variants: fault.variants.iter().map(|variant| variant.0.into()).collect(),
            wording: Wording::default(),
            defers_to_log: fault.defers_to_log,
            blinds: fault.blinds.clone(),
        };
        detail.add_evidence(&fault.evidence);
        detail
    }

    /// Evidence is redacted here, so that no secret is ever stored.
    pub fn add_evidence(&mut self, evidence: &[Evidence]) {
        let clean = |item: &Evidence| Evidence {
            source: clean_line(&item.source, MAX_FIELD_BYTES),
            text: clean_block(&item.text, MAX_EVIDENCE_BYTES),
        };
        let cleaned: Vec<_> = evidence.iter().take(MAX_EVIDENCE).map(clean).collect();
        extend_distinct(&mut self.evidence, &cleaned, MAX_EVIDENCE);
    }

    /// Adds the fields and the evidence that this one lacks.
    pub fn complete_from(&mut self, other: &Self) {
        for (name, value) in &other.fields {
            self.fields.entry(name.clone()).or_insert_with(|| value.clone());
        }
        extend_distinct(&mut self.evidence, &other.evidence, MAX_EVIDENCE);
    }

    /// The template that `part` picks from the wording that applies, if it is not the reason's own.
    pub fn template<'a>(
        &'a self,
        reason: &'a Reason,
        part: fn(&Wording) -> &Option<String>,
    ) -> Option<&'a str> {
        let variants = self.variants.iter().rev().filter_map(|name| reason.variants.get(name));
        [&self.wording].into_iter().chain(variants).find_map(|wording| part(wording).as_deref())
    }
}

pub fn subject_of(reason: &Reason, fields: &Fields) -> String {
    let value = reason.subject.as_ref().and_then(|name| fields.get(name));
    value.map(|value| clean_line(value, MAX_FIELD_BYTES)).unwrap_or_default()
}

pub fn extend_distinct<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T], max: usize) {
    for item in more {
        if list.len() < max && !list.contains(item) {
            list.push(item.clone());
        }
    }
}
