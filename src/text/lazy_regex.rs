//! A regular expression in a static, which costs no memory until a text needs it.

use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

pub struct LazyRegex {
    source: &'static str,
    compiled: OnceLock<Option<Regex>>,
}

impl LazyRegex {
    pub const fn new(source: &'static str) -> Self {
        Self { source, compiled: OnceLock::new() }
    }

    /// Gives `None` only for a mistake in the source. It works on bytes, and keeps no automaton's cache.
    pub fn get(&self) -> Option<&Regex> {
        let compile = || RegexBuilder::new(self.source).unicode(false).dfa_size_limit(0).build().ok();
        self.compiled.get_or_init(compile).as_ref()
    }
}
