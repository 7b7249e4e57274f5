//! The built-in and the user's rule files, checked and compiled.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail};

use super::context::{DEFAULT_WITHIN, Scope};
use super::declarations;
use super::literals::{self, Literals};
use super::matcher::prefilter;
use super::pattern::Pattern;
use super::prefilter::Prefilter;
use super::spec::{From, Place, ReasonSpec, RuleSpec, Specs};
use super::warnings;
use super::writers::Writers;
use crate::config::{Document, Holds, PodSelector, Settings, did_you_mean};
use crate::model::{Condition, Failure, Fields, Hold, Meaning, Reason, Reasons, Script};
use crate::npd::{self, Monitors};

/// Each file's name and text, and its entries as JSON without their examples, which is far quicker to parse.
const BUILT_IN: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/rules.rs"));
const CONDITIONS_FILE: &str = "rules/00-conditions.toml";
const DEFAULT_PRIORITY: i32 = 50;
const DEFAULT_CLOSE_AFTER: Duration = Duration::from_mins(10);

#[derive(Debug, PartialEq)]
pub enum Effect {
    Signal(Meaning),
    Harmless,
    Context(Scope),
}

#[derive(Debug)]
pub struct Rule {
    pub id: String,
    pub effect: Effect,
    pub built_in: bool,
    pub(super) priority: i32,
    pub(super) node_only: bool,
    pub(super) writers: Writers,
    /// All must match: the rule's `pattern`, then its `requires`.
    pub(super) patterns: Vec<Pattern>,
    pub(super) unless: Option<Pattern>,
    pub(super) fields: Fields,
}

impl Rule {
    pub fn pattern(&self) -> &str {
        self.patterns.first().map_or("", Pattern::source)
    }

    /// The reason that a matching line is given.
    pub fn reason(&self) -> Option<&str> {
        match &self.effect {
            Effect::Signal(Meaning::Failure(failure)) => Some(&failure.reason),
            _ => None,
        }
    }

    /// Whether it competes for the line's one verdict. The others apply beside the winner.
    pub(super) fn competes(&self) -> bool {
        self.recovers().is_empty() && !matches!(self.effect, Effect::Context(_))
    }

    pub fn recovers(&self) -> &[String] {
        match &self.effect {
            Effect::Signal(Meaning::Recovery(reasons)) => reasons,
            _ => &[],
        }
    }
}

#[derive(Debug)]
pub struct Catalogue {
    /// Each Node condition with its description, in the order of their declarations.
    pub conditions: Vec<(Condition, String)>,
    pub reasons: Reasons,
    /// In the order in which they win.
    pub rules: Vec<Rule>,
    pub scripts: Vec<Script>,
    /// node-problem-detector's files.
    pub npd: Monitors,
    pub(super) extractors: BTreeMap<String, Vec<Pattern>>,
    pub(super) prefilter: Prefilter,
    pub(super) pods: PodSelector,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Examples {
    Needed,
    Unused,
}

/// Reads the rule files, and lends their merged entries to `use_specs`.
pub(super) fn with_specs<T>(
    settings: &Settings,
    examples: Examples,
    use_specs: impl FnOnce(&Specs<'_>, Monitors) -> Result<T>,
) -> Result<T> {
    let built_in = BUILT_IN.iter().filter(|(name, ..)| settings.rules.built_in || *name == CONDITIONS_FILE);
    let built_in: Vec<_> = built_in
        .map(|&(name, text, json)| (Document { name: name.into(), text: text.into() }, json))
        .collect();
    let own = settings
        .rules
        .dir
        .as_deref()
        .map(|dir| Document::read_dir_beside(dir, &[".json"]))
        .transpose()?
        .unwrap_or_default();
    let (mut monitors, imported) = (Monitors::load(settings)?, std::cell::OnceCell::new());
    let mut specs = Specs::default();
    built_in.iter().try_for_each(|(document, json)| match examples {
        Examples::Needed => specs.add(document, true),
        Examples::Unused => specs.add_prepared(document, json),
    })?;
    let declared = monitors.declare(|name| specs.reasons.iter().any(|(_, spec)| spec.name == name));
    specs.add(imported.get_or_init(|| declared), false)?;
    own.iter().try_for_each(|document| specs.add(document, false))?;
    use_specs(&specs, monitors)
}

impl Catalogue {
    pub fn load(settings: &Settings) -> Result<Self> {
        let catalogue = with_specs(settings, Examples::Unused, |specs, monitors| {
            let lint = npd::lint::check(&monitors);
            lint.failures.iter().chain(&lint.warnings).for_each(|warning| log::warn!("{warning}"));
            warnings::empty_summaries(specs).iter().for_each(|warning| log::warn!("{warning}"));
            Self::compile(specs, monitors, settings)
        })?;
        for silence in &settings.silence {
            if !catalogue.reasons.contains_key(&silence.reason) {
                bail!("silence: {}", catalogue.unknown_reason(&silence.reason));
            }
        }
        Ok(catalogue)
    }

    pub fn condition_types(&self) -> Vec<Condition> {
        self.conditions.iter().map(|(condition, _)| condition.clone()).collect()
    }

    pub fn unknown_reason(&self, name: &str) -> String {
        unknown_reason(name, self.reasons.keys().map(String::as_str))
    }

    pub(super) fn compile(specs: &Specs<'_>, npd: Monitors, settings: &Settings) -> Result<Self> {
        let holds = &settings.holds;
        let (mut reasons, mut extractors) = (Reasons::new(), BTreeMap::new());
        for (place, spec) in &specs.reasons {
            reasons.insert(spec.name.clone(), compile_reason(place, spec, specs, holds)?);
            let patterns = spec.extract.iter().flatten().map(|source| Ok(parse(place, "extract", source)?.0));
            extractors.insert(spec.name.clone(), patterns.collect::<Result<_>>()?);
        }
        declarations::add_variants(specs, &mut reasons)?;
        npd.link(&mut reasons);
        let scripts = super::scripts::compile(specs, &reasons)?;
        let mut conditions = declarations::conditions(specs)?;
        if !settings.rules.built_in && !npd.all.is_empty() {
            // Where only imported monitors run, a condition that nothing judges must not be written as False.
            conditions
                .retain(|(name, _)| reasons.values().any(|reason| reason.condition.as_ref() == Some(name)));
        }
        let mut rules = Vec::new();
        for (place, spec) in &specs.rules {
            if spec.disabled != Some(true) {
                rules.push(compile_rule(place, spec, specs, holds)?);
            } else if spec.pattern.is_none() {
                let others = specs.rules.iter().map(|(_, rule)| rule.id.as_str()).filter(|id| *id != spec.id);
                return Err(
                    place.error("id", format!("no rule `{}`{}", spec.id, did_you_mean(&spec.id, others)))
                );
            }
        }
        // The user's rules win ties, since they were written with the built-in ones in view.
        rules.sort_by_key(|(rule, _)| (Reverse(rule.priority), rule.built_in));
        let (rules, required): (Vec<_>, _) = rules.into_iter().unzip();
        let prefilter = prefilter(&rules, required, &npd);
        Ok(Self {
            conditions,
            reasons,
            rules,
            scripts,
            npd,
            extractors,
            prefilter,
            pods: PodSelector::new(&settings.pods),
        })
    }
}

pub(super) fn unknown_reason<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    format!("unknown reason `{name}`{}", did_you_mean(name, known))
}

fn find_reason<'a>(specs: &'a Specs<'_>, place: &Place<'_>, key: &str, name: &str) -> Result<&'a ReasonSpec> {
    let all = || specs.reasons.iter().map(|(_, spec)| spec);
    let unknown = || place.error(key, unknown_reason(name, all().map(|spec| spec.name.as_str())));
    all().find(|spec| spec.name == name).ok_or_else(unknown)
}

fn parse(place: &Place<'_>, key: &str, source: &str) -> Result<(Pattern, Literals)> {
    let bad = |cause: String| place.error(key, format!("bad regular expression in `{key}`: {cause}"));
    let (pattern, literals) = Pattern::parse(source).map_err(bad)?;
    // Only compiling shows that a pattern is too big. The built-in ones have tests for that.
    if !place.built_in && pattern.matches_empty_line().map_err(bad)? {
        return Err(bad("it matches every line".into()));
    }
    Ok((pattern, literals))
}

fn compile_reason(place: &Place<'_>, spec: &ReasonSpec, specs: &Specs<'_>, holds: &Holds) -> Result<Reason> {
    let name = &spec.name;
    declarations::check_name(place, name)?;

    let explains = spec.explains.clone().unwrap_or_default();
    let (mut downstream, mut left) = (BTreeSet::new(), explains.clone());
    explains.iter().try_for_each(|name| find_reason(specs, place, "explains", name).map(drop))?;
    while let Some(next) = left.pop() {
        let further = specs.reasons.iter().find(|(_, spec)| spec.name == next);
        if downstream.insert(next) {
            left.extend(further.and_then(|(_, spec)| spec.explains.clone()).unwrap_or_default());
        }
    }
    // A cycle that runs through built-in reasons is reported at the user's entry that closed it.
    let has_own =
        || specs.reasons.iter().any(|(place, spec)| !place.built_in && downstream.contains(&spec.name));
    if downstream.contains(name) && !(place.built_in && has_own()) {
        return Err(place.error("explains", format!("`{name}` explains itself through a cycle of causes")));
    }

    let hold = spec.hold.as_ref().map(|hold| hold.resolve(holds)).transpose();
    let severity = place.required("severity", spec.severity)?;
    let summary = place.required("summary", spec.summary.as_deref())?.trim();
    Ok(Reason {
        name: name.clone(),
        severity,
        summary: if summary.is_empty() { name } else { summary }.into(),
        advice: place.required("advice", spec.advice.as_deref())?.trim().into(),
        variants: BTreeMap::new(),
        condition: spec.condition.clone(),
        subject: spec.subject.clone(),
        explains,
        downstream,
        hold: hold.map_err(|cause| place.error("hold", cause))?.unwrap_or(Hold::NONE),
        reboot: spec.reboot,
        lasting: spec.lasting.unwrap_or(false),
        close_after: spec.close_after.map_or(DEFAULT_CLOSE_AFTER, |span| span.0),
    })
}

fn compile_rule(
    place: &Place<'_>,
    spec: &RuleSpec,
    specs: &Specs<'_>,
    holds: &Holds,
) -> Result<(Rule, Literals)> {
    let (mut from, mut programs) = (spec.from, spec.programs.as_deref());
    let effect = match (&spec.reason, &spec.recovers, spec.harmless.unwrap_or(false), &spec.context) {
        (Some(name), None, false, None) => {
            let reason = find_reason(specs, place, "reason", name)?;
            from = from.or(reason.from);
            programs = programs.or(reason.programs.as_deref());
            let hold =
                spec.hold.as_ref().or(reason.hold.as_ref()).map(|hold| hold.resolve(holds)).transpose();
            Effect::Signal(Meaning::Failure(Failure {
                reason: name.clone(),
                severity: place.required("severity", spec.severity.or(reason.severity))?,
                hold: hold.map_err(|cause| place.error("hold", cause))?.unwrap_or(Hold::NONE),
                alone: spec.alone.unwrap_or(true),
                variant: declarations::variant_of(place, spec, specs)?,
                priority: spec.priority.unwrap_or(DEFAULT_PRIORITY),
            }))
        }
        (None, Some(names), false, None) => {
            names.iter().try_for_each(|name| find_reason(specs, place, "recovers", name).map(drop))?;
            Effect::Signal(Meaning::Recovery(names.clone()))
        }
        (None, None, true, None) => Effect::Harmless,
        (None, None, false, Some(names)) => {
            names.iter().try_for_each(|name| find_reason(specs, place, "context", name).map(drop))?;
            let within = spec.within.map_or(DEFAULT_WITHIN, |span| span.0);
            Effect::Context(Scope { reasons: names.clone(), within })
        }
        _ => {
            return Err(
                place.error("", "a rule needs exactly one of `reason`, `recovers`, `harmless` and `context`")
            );
        }
    };
    let mut parsed = vec![parse(place, "pattern", place.required("pattern", spec.pattern.as_deref())?)?];
    for source in spec.requires.iter().flatten() {
        parsed.push(parse(place, "requires", source)?);
    }
    let (patterns, choices): (_, Vec<_>) = parsed.into_iter().unzip();
    let optional = |key, source: &Option<String>| {
        source.as_ref().map(|source| parse(place, key, source).map(|parsed| parsed.0)).transpose()
    };
    let rule = Rule {
        id: spec.id.clone(),
        effect,
        built_in: place.built_in,
        priority: spec.priority.unwrap_or(DEFAULT_PRIORITY),
        node_only: from == Some(From::Node),
        patterns,
        unless: optional("unless", &spec.unless)?,
        writers: Writers::new(programs.unwrap_or_default(), optional("container", &spec.container)?),
        fields: spec.fields.clone().unwrap_or_default(),
    };
    Ok((rule, literals::best(choices)))
}
