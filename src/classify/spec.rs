//! Rule files as they are written. Every key is optional, so that a later entry can change one.

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeOwned, Deserializer, MapAccess, Visitor};
use toml::Spanned;

use super::phrases::{self, Phrases};
use crate::config::{Document, Holds, did_you_mean, duration};
use crate::model::{Condition, Fields, Hold, Reboot, Severity};

/// How the entries of a file come.
trait Form {
    type Entry<T: DeserializeOwned>: DeserializeOwned;

    /// Each entry with its offset in the file.
    fn open<T: DeserializeOwned>(entries: Vec<Self::Entry<T>>) -> Vec<(usize, T)>;
}

/// As a person wrote them.
struct Written;
/// As build.rs has prepared them, which leaves no offsets.
struct Prepared;

impl Form for Written {
    type Entry<T: DeserializeOwned> = Spanned<T>;

    fn open<T: DeserializeOwned>(entries: Vec<Spanned<T>>) -> Vec<(usize, T)> {
        entries.into_iter().map(|entry| (entry.span().start, entry.into_inner())).collect()
    }
}

impl Form for Prepared {
    type Entry<T: DeserializeOwned> = T;

    fn open<T: DeserializeOwned>(entries: Vec<T>) -> Vec<(usize, T)> {
        entries.into_iter().map(|entry| (0, entry)).collect()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "")]
struct RuleFile<F: Form> {
    #[serde(default)]
    phrases: Phrases,
    #[serde(default)]
    condition: Vec<F::Entry<ConditionSpec>>,
    #[serde(default)]
    variant: Vec<F::Entry<VariantSpec>>,
    #[serde(default)]
    reason: Vec<F::Entry<ReasonSpec>>,
    #[serde(default)]
    rule: Vec<F::Entry<RuleSpec>>,
    #[serde(default)]
    script: Vec<F::Entry<ScriptSpec>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConditionSpec {
    pub name: String,
    pub description: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VariantSpec {
    pub reason: String,
    pub name: String,
    pub summary: Option<String>,
    pub advice: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ReasonSpec {
    pub name: String,
    pub severity: Option<Severity>,
    pub summary: Option<String>,
    pub advice: Option<String>,
    pub condition: Option<Condition>,
    pub subject: Option<String>,
    pub explains: Option<Vec<String>>,
    pub hold: Option<TextOr<HoldSpec>>,
    pub close_after: Option<Span>,
    pub lasting: Option<bool>,
    pub reboot: Option<Reboot>,
    pub from: Option<From>,
    pub programs: Option<Vec<String>>,
    pub extract: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleSpec {
    pub id: String,
    pub disabled: Option<bool>,
    pub reason: Option<String>,
    pub variant: Option<String>,
    pub recovers: Option<Vec<String>>,
    pub harmless: Option<bool>,
    pub context: Option<Vec<String>>,
    pub within: Option<Span>,
    pub pattern: Option<String>,
    pub requires: Option<Vec<String>>,
    pub unless: Option<String>,
    pub fields: Option<Fields>,
    pub priority: Option<i32>,
    pub severity: Option<Severity>,
    pub hold: Option<TextOr<HoldSpec>>,
    pub from: Option<From>,
    pub programs: Option<Vec<String>>,
    pub container: Option<String>,
    pub alone: Option<bool>,
    pub matches: Option<Vec<TextOr<Example>>>,
    pub ignores: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScriptSpec {
    pub id: String,
    pub disabled: Option<bool>,
    pub reason: Option<String>,
    pub command: Option<Vec<String>>,
    pub interval: Option<Span>,
    pub timeout: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum From {
    Any,
    Node,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Span(#[serde(deserialize_with = "duration")] pub Duration);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct HoldSpec {
    count: Option<u64>,
    r#for: Option<Span>,
    gap: Option<Span>,
    after_boot: Option<Span>,
    workloads: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Example {
    pub line: String,
    #[serde(default)]
    pub fields: Fields,
}

/// A string or a table. Unlike an untagged enum, it keeps the table's own errors.
pub enum TextOr<T> {
    Text(String),
    Table(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(std::marker::PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = TextOr<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a string or a table")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(TextOr::Text(text.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(TextOr::Table)
            }
        }
        deserializer.deserialize_any(Either(std::marker::PhantomData))
    }
}

impl TextOr<HoldSpec> {
    pub fn resolve(&self, holds: &Holds) -> Result<Hold, String> {
        let or = |span: Option<Span>, default: Duration| span.map_or(default, |span| span.0);
        match self {
            Self::Text(name) if name == "upgrade" => Ok(holds.upgrade()),
            Self::Text(name) => {
                Err(format!(r#"{name:?} is neither "upgrade" nor a table such as {{ for = "2m" }}"#))
            }
            Self::Table(hold) => Ok(Hold {
                count: hold.count.unwrap_or(Hold::NONE.count),
                span: or(hold.r#for, Hold::NONE.span),
                gap: or(hold.gap, Hold::NONE.gap),
                after_boot: or(hold.after_boot, Hold::NONE.after_boot),
                workloads: hold.workloads.unwrap_or(Hold::NONE.workloads),
            }),
        }
    }
}

/// Where a reason or rule was last given.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    document: &'a Document,
    offset: usize,
    pub built_in: bool,
}

impl Place<'_> {
    /// An error at the line of `key` in this entry, or at the entry's first line.
    pub fn error(&self, key: &str, cause: impl Display) -> anyhow::Error {
        let entry = self.document.text.get(self.offset..).unwrap_or_default().lines().skip(1);
        let sets_key = |line: &str| line.split_once('=').is_some_and(|(name, _)| name.trim() == key);
        let below = entry.take_while(|line| !line.trim_start().starts_with("[[")).position(sets_key);
        let line = self.document.line_at(self.offset) + below.map_or(0, |index| index + 1);
        anyhow!("{}:{line}: {cause}", self.document.name)
    }

    pub fn required<T>(&self, key: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.error(key, format!("`{key}` is missing")))
    }
}

/// Every reason and rule, in the order of first mention, with later changes laid over it.
#[derive(Default)]
pub struct Specs<'a> {
    pub conditions: Vec<(Place<'a>, ConditionSpec)>,
    pub reasons: Vec<(Place<'a>, ReasonSpec)>,
    pub variants: Vec<(Place<'a>, VariantSpec)>,
    pub rules: Vec<(Place<'a>, RuleSpec)>,
    pub scripts: Vec<(Place<'a>, ScriptSpec)>,
    /// Those of the files so far. A file's own never change what an earlier one meant.
    phrases: Phrases,
}

macro_rules! lay_over {
    ($old:ident, $new:ident: $($key:ident),+) => { $($old.$key = $new.$key.or($old.$key.take());)+ };
}

impl<'a> Specs<'a> {
    pub fn add(&mut self, document: &'a Document, built_in: bool) -> Result<()> {
        self.merge::<Written>(document.parse()?, document, built_in)
    }

    /// Adds a built-in file from the `json` that build.rs has made of it.
    pub fn add_prepared(&mut self, document: &'a Document, json: &str) -> Result<()> {
        self.merge::<Prepared>(serde_json::from_str(json)?, document, true)
    }

    fn merge<F: Form>(&mut self, file: RuleFile<F>, document: &'a Document, built_in: bool) -> Result<()> {
        self.phrases.extend(file.phrases);
        let place = |offset: usize| Place { document, offset, built_in };
        // Within one file, or among the built-in ones, a repeat is a slip rather than a change.
        let replace = |old: &mut Place<'a>, new: Place<'a>, name: &str| {
            let repeated = built_in || std::ptr::eq(old.document, new.document);
            ensure!(!repeated, new.error("", format!("`{name}` is given twice")));
            *old = new;
            Ok(())
        };
        for (offset, new) in F::open(file.condition) {
            let place = place(offset);
            let Some((old_place, old)) = self.conditions.iter_mut().find(|(_, old)| old.name == new.name)
            else {
                self.conditions.push((place, new));
                continue;
            };
            replace(old_place, place, &new.name)?;
            lay_over!(old, new: description);
        }
        for (offset, new) in F::open(file.variant) {
            let place = place(offset);
            let same = |old: &VariantSpec| (&old.reason, &old.name) == (&new.reason, &new.name);
            let Some((old_place, old)) = self.variants.iter_mut().find(|(_, old)| same(old)) else {
                self.variants.push((place, new));
                continue;
            };
            replace(old_place, place, &new.name)?;
            lay_over!(old, new: summary, advice);
        }
        for (offset, mut new) in F::open(file.reason) {
            let place = place(offset);
            self.expand(&place, "extract", new.extract.iter_mut().flatten())?;
            let Some((old_place, old)) = self.reasons.iter_mut().find(|(_, old)| old.name == new.name) else {
                self.reasons.push((place, new));
                continue;
            };
            replace(old_place, place, &new.name)?;
            lay_over!(old, new: severity, summary, advice, condition, subject, explains, hold, close_after, lasting, reboot, from, programs, extract);
        }
        for (offset, new) in F::open(file.script) {
            let place = place(offset);
            let Some((old_place, old)) = self.scripts.iter_mut().find(|(_, old)| old.id == new.id) else {
                self.scripts.push((place, new));
                continue;
            };
            replace(old_place, place, &new.id)?;
            lay_over!(old, new: disabled, reason, command, interval, timeout);
        }
        for (offset, mut new) in F::open(file.rule) {
            let place = place(offset);
            self.expand(&place, "pattern", &mut new.pattern)?;
            self.expand(&place, "requires", new.requires.iter_mut().flatten())?;
            self.expand(&place, "unless", &mut new.unless)?;
            self.expand(&place, "container", &mut new.container)?;
            let Some((old_place, old)) = self.rules.iter_mut().find(|(_, old)| old.id == new.id) else {
                self.rules.push((place, new));
                continue;
            };
            replace(old_place, place, &new.id)?;
            if new.reason.is_some()
                || new.recovers.is_some()
                || new.harmless.is_some()
                || new.context.is_some()
            {
                old.context = new.context;
                // A variant is one reason's, so it does not go with the rule to another.
                old.variant.take_if(|_| old.reason != new.reason);
                (old.reason, old.recovers, old.harmless) = (new.reason, new.recovers, new.harmless);
            }
            // The old examples were written for the old pattern.
            if new.pattern.is_some() {
                (old.matches, old.ignores) = (None, None);
            }
            lay_over!(old, new: disabled, variant, pattern, requires, unless, fields, priority, severity, hold, from, programs, container, alone, within, matches, ignores);
        }
        Ok(())
    }

    fn expand<'p>(
        &self,
        place: &Place<'_>,
        key: &str,
        patterns: impl IntoIterator<Item = &'p mut String>,
    ) -> Result<()> {
        let known = || self.phrases.keys().map(String::as_str);
        let unknown =
            |name: &str| place.error(key, format!("unknown phrase `{name}`{}", did_you_mean(name, known())));
        for pattern in patterns {
            *pattern = phrases::expand(pattern, &self.phrases).map_err(unknown)?;
            // A pattern that was copied from a web page has no-break spaces where the line has plain ones.
            if !pattern.is_ascii() {
                *pattern = pattern.replace('\u{a0}', " ");
            }
        }
        Ok(())
    }
}
