//! Finds the few places in a line at which a pattern's match could start. Trying only those is many times
//! faster than trying each, and a pattern that has none in a line need not even be compiled.
//! build.rs includes this file too.

use std::borrow::Cow;

use regex_syntax::hir::Hir;
use regex_syntax::hir::literal::Extractor;

/// Shorter starts are met so often that trying each gains nothing.
const MIN_WIDTH: usize = 3;
const MAX_WIDTH: usize = size_of::<u64>();
const MAX_WORDS: usize = 400;

#[derive(Debug)]
pub struct Starts {
    pub width: usize,
    /// The first `width` bytes of every possible match, each as one number, in rising order.
    pub words: Cow<'static, [u64]>,
    /// A bit for the hash of each word.
    pub sieve: [u64; 4],
}

/// Letters of either case give the same, and so do some other pairs of bytes.
#[inline(always)]
fn append(word: u64, byte: u8) -> u64 {
    word << 8 | u64::from(byte | 0x20)
}

#[inline(always)]
fn hash(word: u64) -> usize {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize
}

impl Starts {
    /// Gives nothing if a match can start in too many ways.
    pub fn of(hir: &Hir) -> Option<Self> {
        let prefixes = Extractor::new().limit_literal_len(MAX_WIDTH).limit_total(MAX_WORDS).extract(hir);
        let width = prefixes.min_literal_len().filter(|width| *width >= MIN_WIDTH)?.min(MAX_WIDTH);
        let word = |text: &[u8]| text.iter().take(width).copied().fold(0, append);
        let mut words: Vec<_> = prefixes.literals()?.iter().map(|prefix| word(prefix.as_bytes())).collect();
        words.sort_unstable();
        words.dedup();
        let mut sieve = [0; 4];
        words.iter().map(|word| hash(*word)).for_each(|bit| sieve[bit / 64] |= 1 << (bit % 64));
        Some(Self { width, words: words.into(), sieve })
    }

    /// The first such place at or after `from`.
    pub fn next(&self, text: &[u8], from: usize) -> Option<usize> {
        let (mask, mut word) = (u64::MAX >> (8 * (MAX_WIDTH - self.width)), 0);
        for (at, byte) in text.get(from..)?.iter().enumerate() {
            word = append(word, *byte);
            let bit = hash(word & mask);
            if self.sieve[bit / 64] >> (bit % 64) & 1 != 0 && self.words.binary_search(&(word & mask)).is_ok()
            {
                // No word has a zero byte, so a whole one has been read.
                return Some(from + at + 1 - self.width);
            }
        }
        None
    }
}
