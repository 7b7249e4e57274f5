//! One regular expression of a monitor, and what its syntax tells of the lines that it can match.

use std::sync::OnceLock;

use regex_automata::meta::Regex;
use regex_syntax::hir::{Class, Hir, HirKind, Look};

use crate::classify::literals::{self, Literals};
use crate::npd::go;

const MAX_COMPILED_BYTES: usize = 4 << 20;
const MAX_CACHE_BYTES: usize = 256 << 10;
/// A shorter text is in so many lines that looking for it first would gain nothing.
const SHORTEST_LITERAL: usize = 3;

#[derive(Debug)]
pub struct Pattern {
    pub source: String,
    pub hir: Hir,
    /// Most patterns never meet a line that holds their literals, and so are never compiled.
    compiled: OnceLock<Option<Regex>>,
    unanchored: OnceLock<Option<Box<Self>>>,
}

impl Pattern {
    /// A match must reach the end of the newest line.
    pub fn to_the_end(source: &str) -> Result<Self, String> {
        Self::new(source, r"\z")
    }

    pub fn anywhere(source: &str) -> Result<Self, String> {
        Self::new(source, "")
    }

    fn new(source: &str, suffix: &str) -> Result<Self, String> {
        let pattern = Self {
            source: source.into(),
            hir: go::parse_regex(source, suffix)?,
            compiled: OnceLock::new(),
            unanchored: OnceLock::new(),
        };
        let may_be_big = source.contains('{') || source.len() > 1000;
        if may_be_big && pattern.regex().is_none() { Err("it is too big".into()) } else { Ok(pattern) }
    }

    fn regex(&self) -> Option<&Regex> {
        let config = Regex::config()
            .auto_prefilter(false)
            .utf8_empty(false)
            .onepass(false)
            .nfa_size_limit(Some(MAX_COMPILED_BYTES))
            .hybrid_cache_capacity(MAX_CACHE_BYTES);
        self.compiled
            .get_or_init(|| Regex::builder().configure(config).build_from_hir(&self.hir).ok())
            .as_ref()
    }

    /// The same pattern, free to end before the line does.
    pub fn unanchored(&self) -> Option<&Self> {
        self.unanchored.get_or_init(|| Self::anywhere(&self.source).ok().map(Box::new)).as_deref()
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }

    /// Where the first match starts.
    pub fn find(&self, text: &str) -> Option<usize> {
        Some(self.regex()?.find(text)?.start())
    }

    /// The text of the last group, or of the whole match if there is no group.
    pub fn last_group<'a>(&self, text: &'a str) -> Option<&'a str> {
        let regex = self.regex()?;
        let mut captures = regex.create_captures();
        regex.captures(text, &mut captures);
        let last = captures.get_match().map(|_| captures.get_group(captures.group_len() - 1))?;
        Some(last.and_then(|span| text.get(span.range())).unwrap_or_default())
    }

    pub fn is_anchored_at_end(&self) -> bool {
        self.hir.properties().look_set_suffix().contains(Look::End)
    }

    /// Whether `^` is in it, which stands for the start of the oldest line in the buffer.
    pub fn sees_buffer_start(&self) -> bool {
        self.hir.properties().look_set().contains(Look::Start)
    }

    /// Whether older lines can have a say in a match.
    pub fn needs_buffer(&self) -> bool {
        !self.is_anchored_at_end() || self.sees_buffer_start() || newlines(&self.hir).1 > 0
    }

    /// Texts of which the first line of any match holds one, if there are such.
    pub fn literals(&self) -> Option<Literals> {
        let literals = literals::required(&first_line(&self.hir));
        Some(literals).filter(|all| !all.is_empty() && all.iter().all(|text| text.len() >= SHORTEST_LITERAL))
    }
}

/// The fewest and the most line breaks in a match.
pub fn newlines(hir: &Hir) -> (usize, usize) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => (0, 0),
        HirKind::Literal(literal) => {
            let count = memchr::memchr_iter(b'\n', &literal.0).count();
            (count, count)
        }
        HirKind::Class(Class::Unicode(class)) => {
            (0, class.iter().any(|range| (range.start()..=range.end()).contains(&'\n')).into())
        }
        HirKind::Class(Class::Bytes(class)) => {
            (0, class.iter().any(|range| (range.start()..=range.end()).contains(&b'\n')).into())
        }
        HirKind::Capture(capture) => newlines(&capture.sub),
        HirKind::Repetition(repetition) => {
            let (min, max) = newlines(&repetition.sub);
            let most = repetition.max.map_or(usize::MAX, |most| most as usize);
            (min.saturating_mul(repetition.min as usize), max.saturating_mul(most))
        }
        HirKind::Concat(parts) => {
            parts.iter().map(newlines).fold((0, 0), |a, b| (a.0.saturating_add(b.0), a.1.saturating_add(b.1)))
        }
        HirKind::Alternation(branches) => {
            branches.iter().map(newlines).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
        }
    }
}

/// The part of `hir` that comes before the first place where a line could break.
fn first_line(hir: &Hir) -> Hir {
    match hir.kind() {
        _ if newlines(hir).1 == 0 => hir.clone(),
        HirKind::Literal(literal) => {
            Hir::literal(literal.0.split(|byte| *byte == b'\n').next().unwrap_or_default())
        }
        HirKind::Capture(capture) => first_line(&capture.sub),
        HirKind::Repetition(repetition) if repetition.min > 0 => first_line(&repetition.sub),
        HirKind::Alternation(branches) => Hir::alternation(branches.iter().map(first_line).collect()),
        HirKind::Concat(parts) => {
            let whole = parts.iter().take_while(|part| newlines(part).1 == 0).count();
            Hir::concat(parts.iter().take(whole + 1).map(first_line).collect())
        }
        _ => Hir::empty(),
    }
}
