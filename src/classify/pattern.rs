//! A regular expression that is compiled when a line first needs it: most never are.

use std::borrow::Cow;
use std::ops::Range;

use regex_automata::util::captures::Captures;
use regex_automata::{Input, PatternID};

use super::compiled::{self, Compiled};
use super::literals::{self, Literals};
use super::starts::Starts;
use crate::model::Fields;
use crate::text::{clean_line, without_dumps};

/// A pattern's text, its literals and its starts.
type Row = (&'static str, &'static [&'static [u8]], Option<Starts>);

/// The built-in patterns in byte order.
static BUILT_IN: &[Row] = include!(concat!(env!("OUT_DIR"), "/patterns.rs"));
const MAX_FIELD_BYTES: usize = 300;
/// A line that repeats a name must not cost a search for each repeat.
const MAX_SEARCHES: usize = 16;

/// A reload parses the built-in patterns again, and finds them compiled here.
static COMPILED: [Compiled; BUILT_IN.len()] = [const { Compiled::new() }; _];

#[derive(Debug)]
pub enum Pattern {
    /// Its position in [`BUILT_IN`].
    BuiltIn(usize),
    Own(Box<(String, Option<Starts>, Compiled)>),
}

impl Pattern {
    /// Also gives the texts of which any match holds one.
    pub fn parse(source: &str) -> Result<(Self, Literals), String> {
        if let Ok(index) = BUILT_IN.binary_search_by_key(&source, |(pattern, ..)| pattern) {
            return Ok((Self::BuiltIn(index), BUILT_IN[index].1.iter().map(|text| (*text).into()).collect()));
        }
        let hir = literals::parse(source)?;
        Ok((
            Self::Own(Box::new((source.into(), Starts::of(&hir), Compiled::new()))),
            literals::required(&hir),
        ))
    }

    pub fn source(&self) -> &str {
        match self {
            Self::BuiltIn(index) => BUILT_IN[*index].0,
            Self::Own(own) => &own.0,
        }
    }

    /// It fails if the pattern is too big, and keeps nothing compiled.
    pub fn matches_empty_line(&self) -> Result<bool, String> {
        Ok(compiled::run(&compiled::compile(self.source())?, &Input::new("")).is_some())
    }

    fn compiled(&self) -> &Compiled {
        match self {
            Self::BuiltIn(index) => &COMPILED[*index],
            Self::Own(own) => &own.2,
        }
    }

    fn search(&self, text: &[u8], from: usize) -> Option<Captures> {
        let starts = match self {
            Self::BuiltIn(index) => &BUILT_IN[*index].2,
            Self::Own(own) => &own.1,
        };
        self.compiled().search(self.source(), starts.as_ref(), text, from)
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.search(text, 0).is_some()
    }

    /// The first match that `counts`. Its named captures come from the same search.
    pub fn find(&self, text: &[u8], counts: impl Fn(&Range<usize>) -> bool) -> Option<Found> {
        let mut from = 0;
        for _ in 0..MAX_SEARCHES {
            let captures = self.search(text, from)?;
            let range = captures.get_match()?.range();
            if counts(&range) {
                return Some(Found { range, captures });
            }
            from = range.end;
        }
        None
    }

    /// Adds the named captures that `fields` lacks.
    pub fn capture(&self, text: &[u8], fields: &mut Fields) {
        let adds_nothing =
            self.compiled().names().is_some_and(|mut names| names.all(|name| fields.contains_key(name)));
        if !adds_nothing && let Some(found) = self.find(text, |_| true) {
            found.add_fields(text, fields);
        }
    }
}

pub struct Found {
    pub range: Range<usize>,
    captures: Captures,
}

impl Found {
    /// Adds the named captures that `fields` lacks.
    pub fn add_fields(&self, text: &[u8], fields: &mut Fields) {
        for name in self.captures.group_info().pattern_names(PatternID::ZERO).flatten() {
            if let Some(span) = self.captures.get_group_by_name(name).filter(|span| !span.is_empty()) {
                let text = String::from_utf8_lossy(&text[span]);
                fields
                    .entry(name.into())
                    .or_insert_with(|| clean_line(&without_dumps(&text, &[]), MAX_FIELD_BYTES));
            }
        }
    }
}
