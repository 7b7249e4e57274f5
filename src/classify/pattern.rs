//! A regular expression that is compiled when a line first needs it: most never are.

use std::ops::Range;
use std::sync::OnceLock;

use regex_automata::meta::Regex;
use regex_automata::util::captures::Captures;
use regex_automata::util::syntax;
use regex_automata::{Input, PatternID};

use super::literals::{self, Literals};
use crate::model::Fields;
use crate::text::{clean_line, without_dumps};

/// The built-in patterns in byte order, each with its literals.
const BUILT_IN: &[(&str, &[&[u8]])] = include!(concat!(env!("OUT_DIR"), "/literals.rs"));
const MAX_FIELD_BYTES: usize = 300;
/// A line that repeats a name must not cost a search for each repeat.
const MAX_SEARCHES: usize = 16;
const MAX_COMPILED_BYTES: usize = 1 << 20;
const MAX_CACHE_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Pattern {
    source: String,
    compiled: OnceLock<Option<Box<Regex>>>,
}

impl Pattern {
    /// Also gives the texts of which any match holds one.
    pub fn parse(source: &str) -> Result<(Self, Literals), String> {
        let literals = match BUILT_IN.binary_search_by_key(&source, |(pattern, _)| pattern) {
            Ok(index) => BUILT_IN[index].1.iter().map(|literal| literal.to_vec()).collect(),
            Err(_) => literals::of(source)?,
        };
        Ok((Self { source: source.into(), compiled: OnceLock::new() }, literals))
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Compiles it anew, keeping nothing.
    pub fn compile(&self) -> Result<Regex, String> {
        // The line has passed our prefilter, so one of the regex's own would only cost time and memory.
        let config = Regex::config()
            .auto_prefilter(false)
            .utf8_empty(false)
            .onepass(false)
            .nfa_size_limit(Some(MAX_COMPILED_BYTES))
            .hybrid_cache_capacity(MAX_CACHE_BYTES);
        let syntax = syntax::Config::new().unicode(false).utf8(false).case_insensitive(true);
        let built = Regex::builder().configure(config).syntax(syntax).build(&self.source);
        built
            .map_err(|error| error.size_limit().map_or_else(|| error.to_string(), |_| "it is too big".into()))
    }

    fn regex(&self) -> Option<&Regex> {
        self.compiled.get_or_init(|| self.compile().ok().map(Box::new)).as_deref()
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }

    /// The first match that `counts`. Its named captures come from the same search.
    pub fn find(&self, text: &[u8], counts: impl Fn(&Range<usize>) -> bool) -> Option<Found> {
        let regex = self.regex()?;
        let (mut captures, mut input) = (regex.create_captures(), Input::new(text));
        for _ in 0..MAX_SEARCHES {
            regex.search_captures(&input, &mut captures);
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
        let Some(regex) = self.regex() else { return };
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
