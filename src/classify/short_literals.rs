//! The prefilter's second search, for the literals that are too short for its first.

use regex::bytes::{Regex, RegexBuilder};

#[derive(Debug, Default)]
pub struct ShortLiterals {
    /// Each literal with the rule that waits for it.
    literals: Vec<(Vec<u8>, usize)>,
    any: Option<Regex>,
}

impl ShortLiterals {
    /// Gives the rules back if there are too many literals to compile.
    pub fn new(literals: Vec<(Vec<u8>, usize)>) -> Result<Self, Vec<usize>> {
        if literals.is_empty() {
            return Ok(Self::default());
        }
        let spell = |text: &[u8]| text.iter().map(|byte| format!(r"\x{byte:02x}")).collect::<String>();
        let pattern = literals.iter().map(|(text, _)| spell(text)).collect::<Vec<_>>().join("|");
        match RegexBuilder::new(&pattern).unicode(false).case_insensitive(true).build() {
            Ok(any) => Ok(Self { literals, any: Some(any) }),
            Err(_) => Err(literals.into_iter().map(|(_, rule)| rule).collect()),
        }
    }

    pub fn first(&self, bytes: &[u8]) -> Option<usize> {
        Some(self.any.as_ref()?.find(bytes)?.start())
    }

    pub fn rules(&self, text: &[u8]) -> Vec<usize> {
        let Some(start) = self.first(text) else { return Vec::new() };
        let rest = text[start..].to_ascii_lowercase();
        let found =
            self.literals.iter().filter(|(literal, _)| memchr::memmem::find(&rest, literal).is_some());
        found.map(|(_, rule)| *rule).collect()
    }

    #[cfg(test)]
    pub fn texts(&self) -> impl Iterator<Item = String> {
        self.literals.iter().map(|(text, _)| text.escape_ascii().to_string())
    }
}
