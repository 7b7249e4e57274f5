//! A regular expression that is compiled when a line first needs it: most never are.

use std::ops::Range;

use regex_automata::meta::Regex;
use regex_automata::util::captures::Captures;
use regex_automata::{Input, PatternID};

use super::compiled::{self, Compiled, Searcher};
use super::literals::{self, Literals};
use crate::model::Fields;
use crate::text::{clean_line, without_dumps};

/// The built-in patterns in byte order, each with its literals.
const BUILT_IN: &[(&str, &[&[u8]])] = include!(concat!(env!("OUT_DIR"), "/literals.rs"));
const MAX_FIELD_BYTES: usize = 300;
/// A line that repeats a name must not cost a search for each repeat.
const MAX_SEARCHES: usize = 16;

/// A reload parses the built-in patterns again, and finds them compiled here.
static COMPILED: [Compiled; BUILT_IN.len()] = [const { Compiled::new() }; _];

#[derive(Debug)]
pub enum Pattern {
    /// Its position in [`BUILT_IN`].
    BuiltIn(usize),
    Own(Box<(String, Compiled)>),
}

impl Pattern {
    /// Also gives the texts of which any match holds one.
    pub fn parse(source: &str) -> Result<(Self, Literals), String> {
        Ok(match BUILT_IN.binary_search_by_key(&source, |(pattern, _)| pattern) {
            Ok(index) => (Self::BuiltIn(index), BUILT_IN[index].1.iter().map(|it| it.to_vec()).collect()),
            Err(_) => (Self::Own(Box::new((source.into(), Compiled::new()))), literals::of(source)?),
        })
    }

    pub fn source(&self) -> &str {
        match self {
            Self::BuiltIn(index) => BUILT_IN[*index].0,
            Self::Own(own) => &own.0,
        }
    }

    /// Compiles it anew, keeping nothing.
    pub fn compile(&self) -> Result<Regex, String> {
        compiled::compile(self.source(), true)
    }

    fn searcher(&self) -> Option<Searcher<'_>> {
        match self {
            Self::BuiltIn(index) => &COMPILED[*index],
            Self::Own(own) => &own.1,
        }
        .searcher(self.source())
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.searcher().is_some_and(|searcher| searcher.is_match(text))
    }

    /// The first match that `counts`. Its named captures come from the same search.
    pub fn find(&self, text: &[u8], counts: impl Fn(&Range<usize>) -> bool) -> Option<Found> {
        let searcher = self.searcher()?;
        let (mut captures, mut input) = (searcher.regex.create_captures(), Input::new(text));
        for _ in 0..MAX_SEARCHES {
            searcher.search(&input, &mut captures);
            let range = captures.get_match()?.range();
            if counts(&range) {
                return Some(Found { range, captures });
            }
            input.set_start(range.end);
        }
        None
    }

    /// Adds the named captures that `fields` lacks.
    pub fn capture(&self, text: &[u8], fields: &mut Fields) {
        let Some(Searcher { regex, .. }) = self.searcher() else { return };
        if regex.group_info().pattern_names(PatternID::ZERO).flatten().any(|name| !fields.contains_key(name))
            && let Some(found) = self.find(text, |_| true)
        {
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
