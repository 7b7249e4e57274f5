//! Decides what one record means, and on whose word.

use std::borrow::Cow;

use memchr::memmem;

use super::catalogue::{Catalogue, Effect, Rule};
use super::klog::{self, Header};
use super::matcher::{Part, Verdict};
use super::quotes::{self, Quote};
use super::unquote::unquote;
use crate::model::{Line, Origin, PodRef, Trust};

pub struct Reading<'r, 't> {
    pub verdicts: Vec<Verdict<'r>>,
    /// The text that the verdicts rest on, on one line and still quoted.
    pub text: Cow<'t, [u8]>,
    pub trust: Trust,
    pub pod: Option<PodRef>,
    /// Set if the next lines may be a pod's text too.
    pub spill: Option<(Header, Quote)>,
}

impl Catalogue {
    /// The reason that the rules give to the first of these lines that has one.
    pub fn reason_of(&self, lines: &str, program: Option<&str>) -> Option<String> {
        let origin = Origin { name: String::new(), trust: Trust::Node, pod: None };
        lines.lines().find_map(|text| {
            let line =
                Line { origin: &origin, text: text.as_bytes(), time: None, host: None, program, number: 0 };
            self.read(&line).verdicts.iter().find_map(|verdict| verdict.rule.reason().map(String::from))
        })
    }

    pub(super) fn read<'r, 't>(&'r self, line: &Line<'t>) -> Reading<'r, 't> {
        let flat = klog::flatten(line.text);
        let record = unquote(&flat);
        let mut candidates = self.candidates(&record);
        let (trust, pod, program) = (line.origin.trust, line.origin.pod.clone(), line.program);
        let whole = Part {
            text: &record,
            record: &record,
            trust,
            program,
            pod: line.origin.pod.as_ref().map(|pod| pod.name.as_str()),
            is_about_workload: false,
            may_recover: true,
        };
        // The prefilter ignores case, which the phrases do not.
        let holds = |text: &str| memmem::find(&flat, text.as_bytes()).is_some();
        candidates.phrases.retain(|phrase| trust > Trust::Workload && holds(phrase.text));
        if candidates.phrases.is_empty() {
            let verdicts = self.verdicts(&candidates.rules, &whole);
            return Reading { verdicts, text: flat, trust, pod, spill: None };
        }

        let header = Header::parse(line.text);
        let unescaped = header.filter(|header| !header.is_escaped(line.text));
        let (mut own, mut quote) =
            quotes::split(&flat, &candidates.phrases, unescaped.is_none() || line.number > 0);
        if let Some(quote) = &mut quote {
            quote.pod = quotes::pod_of(line.text, header);
            // A structured record names its pod last, and rules count the pods that a fault strikes.
            if let Some(PodRef { namespace, name, .. }) = &quote.pod {
                own.to_mut().extend(format!(r#"pod="{namespace}/{name}""#).bytes());
            }
        }
        let may_spill = quote.is_some() || candidates.phrases.iter().any(|phrase| phrase.may_spill);
        let spill = unescaped.filter(|_| may_spill).map(|header| (header, quote.clone().unwrap_or_default()));

        // A pod's failure proves nothing to be well, so a quote that was missed cannot close a problem.
        let may_recover = quote.is_none() && !["ailed", "rror"].into_iter().any(holds);
        let part = Part { text: &unquote(&own), is_about_workload: true, may_recover, ..whole };
        let verdicts = self.verdicts(&candidates.rules, &part);
        // Someone who pastes an Event's text has chosen the pod already.
        let is_pasted = line.number > 0 && header.is_none() && program.is_none();
        match quote.filter(|quote| verdicts.is_empty() && self.is_heard(quote, is_pasted)) {
            Some(quote) => Reading { spill, ..self.read_output(&candidates.rules, flat.clone(), quote) },
            None => Reading { verdicts, text: own.into_owned().into(), trust, pod, spill },
        }
    }

    /// Reads a further line of a quote.
    pub(super) fn read_spilt<'r, 't>(&'r self, line: &Line<'t>, quote: Quote) -> Option<Reading<'r, 't>> {
        let rules = self.is_heard(&quote, false).then(|| self.candidates(&unquote(line.text)).rules)?;
        Some(self.read_output(&rules, line.text.into(), quote))
    }

    /// A quote counts only if the same words would count in the pod's own log.
    fn is_heard(&self, quote: &Quote, is_pasted: bool) -> bool {
        quote.is_output && quote.pod.as_ref().map_or(is_pasted, |pod| self.pods.wants(pod))
    }

    fn read_output<'r, 't>(&self, rules: &[&'r Rule], text: Cow<'t, [u8]>, quote: Quote) -> Reading<'r, 't> {
        let (record, trust) = (unquote(&text), Trust::Workload);
        let part = Part {
            text: &record,
            record: &record,
            trust,
            program: None,
            pod: None,
            is_about_workload: true,
            may_recover: true,
        };
        let mut verdicts = self.verdicts(rules, &part);
        // As context, the pod's words would be lent to a failure of the node's.
        verdicts.retain(|verdict| !matches!(verdict.rule.effect, Effect::Context(_)));
        Reading { verdicts, text, trust, pod: quote.pod, spill: None }
    }
}
