//! The compiled forms of a pattern, whose memory stays bounded however many patterns are in use.
//!
//! A lazy DFA is several times faster than backtracking, but takes ten times the memory. So a pattern
//! starts lean, and only the few that are used most get a DFA.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use regex_automata::Input;
use regex_automata::meta::Regex;
use regex_automata::util::captures::Captures;
use regex_automata::util::syntax;

const MAX_COMPILED_BYTES: usize = 1 << 20;
const MAX_CACHE_BYTES: usize = 64 << 10;
/// By then, backtracking has cost about as much as compiling again.
const USES_BEFORE_DFA: u32 = 64;
const MAX_DFAS: usize = 64;

static DFAS: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub struct Compiled {
    lean: OnceLock<Option<Box<Regex>>>,
    fast: OnceLock<Option<Box<Regex>>>,
    uses: AtomicU32,
}

pub struct Searcher<'a> {
    pub regex: &'a Regex,
    /// A lean pattern keeps no scratch space from one search to the next.
    is_lean: bool,
}

impl Compiled {
    pub const fn new() -> Self {
        Self { lean: OnceLock::new(), fast: OnceLock::new(), uses: AtomicU32::new(0) }
    }

    pub fn searcher(&self, source: &str) -> Option<Searcher<'_>> {
        let promote = || {
            DFAS.fetch_update(Relaxed, Relaxed, |count| (count < MAX_DFAS).then_some(count + 1)).ok()?;
            let fast = compile(source, true).inspect_err(|_| _ = DFAS.fetch_sub(1, Relaxed));
            fast.ok().map(Box::new)
        };
        let is_busy = self.fast.get().is_some() || self.uses.fetch_add(1, Relaxed) >= USES_BEFORE_DFA;
        if is_busy && let Some(regex) = self.fast.get_or_init(promote) {
            return Some(Searcher { regex, is_lean: false });
        }
        let regex = self.lean.get_or_init(|| compile(source, false).ok().map(Box::new)).as_deref()?;
        Some(Searcher { regex, is_lean: true })
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        if self.fast.get().is_some_and(Option::is_some) {
            DFAS.fetch_sub(1, Relaxed);
        }
    }
}

impl Searcher<'_> {
    pub fn is_match(&self, text: &[u8]) -> bool {
        if self.is_lean {
            return self.regex.search_half_with(&mut self.regex.create_cache(), &Input::new(text)).is_some();
        }
        self.regex.is_match(text)
    }

    pub fn search(&self, input: &Input<'_>, captures: &mut Captures) {
        if self.is_lean {
            return self.regex.search_captures_with(&mut self.regex.create_cache(), input, captures);
        }
        self.regex.search_captures(input, captures);
    }
}

pub fn compile(source: &str, with_dfa: bool) -> Result<Regex, String> {
    // The line has passed our prefilter, so one of the regex's own would only cost time and memory.
    let config = Regex::config()
        .auto_prefilter(false)
        .utf8_empty(false)
        .onepass(false)
        .hybrid(with_dfa)
        .nfa_size_limit(Some(MAX_COMPILED_BYTES))
        .hybrid_cache_capacity(MAX_CACHE_BYTES);
    let syntax = syntax::Config::new().unicode(false).utf8(false).case_insensitive(true);
    let built = Regex::builder().configure(config).syntax(syntax).build(source);
    built.map_err(|error| error.size_limit().map_or_else(|| error.to_string(), |_| "it is too big".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn busy_patterns_match_alike_with_a_dfa_and_without() {
        let patterns: Vec<_> = (0..2 * MAX_DFAS).map(|_| Compiled::new()).collect();
        for pattern in patterns.iter().cycle().take(patterns.len() * 2 * USES_BEFORE_DFA as usize) {
            let searcher = pattern.searcher(r"disk \d+ full").unwrap();
            assert!(searcher.is_match(b"the Disk 7 full") && !searcher.is_match(b"disk full"));
        }
        assert!(patterns.iter().filter(|it| it.fast.get().is_some_and(Option::is_some)).count() <= MAX_DFAS);
    }
}
