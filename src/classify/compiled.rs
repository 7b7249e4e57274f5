//! The compiled form of a pattern, whose memory stays bounded however many patterns are in use.
//!
//! A pattern keeps only its NFA, and is matched by backtracking at the places where it could start. One that has
//! to be tried everywhere, and often, gets a lazy DFA to rule lines out. That takes ten times the memory, so few do.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::backtrack::BoundedBacktracker;
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::nfa::thompson::{self, NFA};
use regex_automata::util::captures::Captures;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, PatternID};

use super::starts::Starts;

const MAX_COMPILED_BYTES: usize = 1 << 20;
const MAX_CACHE_BYTES: usize = 64 << 10;
/// By then, backtracking in vain has cost about as much as a DFA takes to warm up.
const BYTES_BEFORE_DFA: usize = 4 << 10;
const MAX_DFAS: usize = 24;
/// Each attempt may read to the end of the line, so a line that is full of false starts is searched in one go.
const MAX_ATTEMPTS: usize = 8;

static DFAS: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub struct Compiled {
    backtracker: OnceLock<Option<Box<BoundedBacktracker>>>,
    /// How much text has been tried at every place without a match.
    bytes_in_vain: AtomicUsize,
    dfa: Mutex<Option<Box<(DFA, Cache)>>>,
}

impl Compiled {
    pub const fn new() -> Self {
        Self { backtracker: OnceLock::new(), bytes_in_vain: AtomicUsize::new(0), dfa: Mutex::new(None) }
    }

    /// The names of its groups, once it has been compiled.
    pub fn names(&self) -> Option<impl Iterator<Item = &str>> {
        Some(
            self.backtracker.get()?.as_ref()?.get_nfa().group_info().pattern_names(PatternID::ZERO).flatten(),
        )
    }

    /// The first match of `source` at or after `from`.
    pub fn search(
        &self,
        source: &str,
        starts: Option<&Starts>,
        text: &[u8],
        mut from: usize,
    ) -> Option<Captures> {
        let backtracker = || self.backtracker.get_or_init(|| compile(source).ok().map(Box::new)).as_deref();
        for starts in starts.into_iter().cycle().take(MAX_ATTEMPTS) {
            let start = starts.next(text, from)?;
            let input = Input::new(text).range(start..).anchored(Anchored::Yes);
            if let Some(captures) = run(backtracker()?, &input) {
                return Some(captures);
            }
            from = start + 1;
        }
        self.search_everywhere(backtracker()?, &Input::new(text).range(from..))
    }

    fn search_everywhere(&self, backtracker: &BoundedBacktracker, input: &Input<'_>) -> Option<Captures> {
        let nfa = backtracker.get_nfa();
        if self.bytes_in_vain.load(Relaxed) >= BYTES_BEFORE_DFA && self.rules_out(nfa, input) {
            return None;
        }
        let found = run(backtracker, input);
        if found.is_none() && !nfa.is_always_start_anchored() {
            self.bytes_in_vain.fetch_add(input.get_span().len(), Relaxed);
        }
        found
    }

    fn rules_out(&self, nfa: &NFA, input: &Input<'_>) -> bool {
        let Ok(mut slot) = self.dfa.lock() else { return false };
        if slot.is_none() && DFAS.try_update(Relaxed, Relaxed, |n| (n < MAX_DFAS).then_some(n + 1)).is_ok() {
            let config = DFA::config().cache_capacity(MAX_CACHE_BYTES).skip_cache_capacity_check(true);
            let built = DFA::builder().configure(config).build_from_nfa(nfa.clone());
            let dfa = built.inspect_err(|_| _ = DFAS.fetch_sub(1, Relaxed)).ok();
            *slot = dfa.map(|dfa| Box::new((dfa.clone(), dfa.create_cache())));
        }
        let Some((dfa, cache)) = slot.as_deref_mut() else { return false };
        matches!(dfa.try_search_fwd(cache, &input.clone().earliest(true)), Ok(None))
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        if self.dfa.get_mut().is_ok_and(|dfa| dfa.is_some()) {
            DFAS.fetch_sub(1, Relaxed);
        }
    }
}

pub fn run(backtracker: &BoundedBacktracker, input: &Input<'_>) -> Option<Captures> {
    let mut captures = backtracker.create_captures();
    // The backtracker refuses a text that is long for the pattern's size.
    if backtracker.try_search(&mut backtracker.create_cache(), input, &mut captures).is_err() {
        let simulation = PikeVM::new_from_nfa(backtracker.get_nfa().clone()).ok()?;
        simulation.search(&mut simulation.create_cache(), input, &mut captures);
    }
    captures.is_match().then_some(captures)
}

pub fn compile(source: &str) -> Result<BoundedBacktracker, String> {
    let config = thompson::Config::new().utf8(false).nfa_size_limit(Some(MAX_COMPILED_BYTES));
    let syntax = syntax::Config::new().unicode(false).utf8(false).case_insensitive(true);
    let built = BoundedBacktracker::builder().thompson(config).syntax(syntax).build(source);
    built.map_err(|error| error.size_limit().map_or_else(|| error.to_string(), |_| "it is too big".into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::classify::literals;

    #[test]
    fn every_way_of_searching_finds_what_the_regex_crate_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let words = ["disk ", "Disk 7", " full", "DIS", "12", " ", "x", "tape 9 full"];
        for source in [r"\b(?:disk|tape) (?<n>\d+) full", r"(?:^|x)disk \d", r"\d+ full$", r"(?-i:Disk) .*x"]
        {
            let starts = Starts::of(&literals::parse(source).unwrap());
            let regex = regex::bytes::RegexBuilder::new(source).unicode(false).case_insensitive(true).build();
            let (compiled, regex) = (Compiled::new(), regex.unwrap());
            for length in (0..300).map(|round| round % 40).chain([60_000]) {
                let text: String = (0..length).map(|_| words[random.usize(..words.len())]).collect();
                let found = compiled.search(source, starts.as_ref(), text.as_bytes(), 0);
                let range = found.and_then(|found| Some(found.get_match()?.range()));
                assert_eq!(
                    range,
                    regex.find(text.as_bytes()).map(|found| found.range()),
                    "{source} in {text}"
                );
            }
        }
    }

    #[test]
    fn only_so_many_patterns_get_a_dfa() {
        let patterns: Vec<_> = (0..2 * MAX_DFAS).map(|_| Compiled::new()).collect();
        for pattern in patterns.iter().cycle().take(2 * patterns.len()) {
            assert!(pattern.search(r"\d+ full", None, &[b'7'; BYTES_BEFORE_DFA], 0).is_none());
            assert!(pattern.search(r"\d+ full", None, b"disk 7 full", 0).is_some());
        }
        assert!(patterns.iter().filter(|it| it.dfa.lock().unwrap().is_some()).count() <= MAX_DFAS);
    }
}
