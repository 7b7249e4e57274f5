//! Finds the few rules that could match a line, in one pass over it.
//!
//! An automaton takes a step for each byte, and each step waits for the one before. This looks up
//! seven bytes, a gram, at every fourth position instead. Each literal is known by ten of its bytes, its
//! anchor. That holds four overlapping grams, so one lies on a sampled position wherever the literal starts.
//! The literals that are too short to have an anchor are left to a second search.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::ops::ControlFlow;

use super::klog;
use super::literals::{EVERYDAY, Literals, SHORTEST_USEFUL};
use super::short_literals::ShortLiterals;

const GRAM_BYTES: usize = 7;
const WORD_BYTES: usize = size_of::<u64>();
const ANCHOR_BYTES: usize = SHORTEST_USEFUL;
const STRIDE: usize = ANCHOR_BYTES + 1 - GRAM_BYTES;
/// The samples of a block are tested together, with one branch.
const BLOCK_BYTES: usize = 8 * STRIDE;
const FIRST_WINDOW_BYTES: usize = 1024;
const BUCKET_BITS: u32 = 12;
const USE_BITS: u32 = 15;

#[derive(Debug)]
struct Literal {
    text: Cow<'static, [u8]>,
    /// Where its anchor starts.
    anchor: u32,
    /// The previous literal whose anchor has the same short hash, counted from 1.
    next: Option<NonZeroU32>,
    rule: u32,
    /// Whether it makes a line worth reading by itself.
    wakes: bool,
}

impl Literal {
    fn anchor(&self) -> u64 {
        anchor_at(&self.text, self.anchor as usize)
    }

    fn grams(&self) -> impl Iterator<Item = u64> {
        (self.anchor as usize..).take(STRIDE).map(|at| gram_at(&self.text, at))
    }

    /// It compares as grams do, so it errs towards a match, which a pattern then has to confirm.
    fn is_at(&self, bytes: &[u8], start: usize) -> bool {
        let (text, mut at) = (&self.text[..], self.text.len() - GRAM_BYTES);
        while gram_at(bytes, start + at) == gram_at(text, at) {
            if at == 0 {
                return true;
            }
            at = at.saturating_sub(GRAM_BYTES);
        }
        false
    }
}

/// A bit for the hash of each member of a set.
#[derive(Debug)]
struct Sieve<const WORDS: usize>(Box<[u64; WORDS]>);

#[derive(Debug)]
pub struct Prefilter {
    literals: Vec<Literal>,
    /// Every byte of a log passes this one, so it is large enough to let few grams through by chance.
    waking: Sieve<{ 1 << 14 }>,
    all: Sieve<{ 1 << 12 }>,
    /// Healthy lines have many of the grams, but few of the anchors.
    anchors: Sieve<{ 1 << 12 }>,
    /// The last literal whose anchor has each short hash, counted from 1.
    buckets: Vec<Option<NonZeroU32>>,
    short: ShortLiterals,
    /// The rules that require no plain text.
    always: Vec<usize>,
}

/// The gram at `at`, or 0 past the end. Letters of either case give the same, and so do some other pairs of bytes.
#[inline(always)]
fn gram_at(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    let padded =
        || rest.first_chunk().map(|&[a, b, c, d, e, f, g]: &[u8; GRAM_BYTES]| [a, b, c, d, e, f, g, 0]);
    let fold = |word| (u64::from_le_bytes(word) | 0x2020_2020_2020_2020) << (8 * (WORD_BYTES - GRAM_BYTES));
    rest.first_chunk().copied().or_else(padded).map_or(0, fold)
}

/// One number for the anchor at `at`.
#[inline(always)]
fn anchor_at(bytes: &[u8], at: usize) -> u64 {
    gram_at(bytes, at) ^ gram_at(bytes, at.wrapping_add(ANCHOR_BYTES - GRAM_BYTES)).rotate_right(29)
}

#[inline(always)]
fn hash(gram: u64, bits: u32) -> usize {
    (gram.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - bits)) as usize
}

impl<const WORDS: usize> Sieve<WORDS> {
    const BITS: u32 = (64 * WORDS).ilog2();

    fn of(grams: impl Iterator<Item = u64>) -> Self {
        let mut words = Box::new([0; WORDS]);
        grams.map(|gram| hash(gram, Self::BITS)).for_each(|bit| words[bit / 64] |= 1 << (bit % 64));
        Self(words)
    }

    /// The lowest bit is set if `member` may be in the set.
    #[inline(always)]
    fn has(&self, member: u64) -> u64 {
        let bit = hash(member, Self::BITS);
        self.0[bit / 64] >> (bit % 64)
    }

    #[inline(always)]
    fn test(&self, bytes: &[u8], at: usize) -> u64 {
        self.has(gram_at(bytes, at))
    }

    /// The start of the first block from `at` on in which a sample passes, with a bit for each that does.
    #[inline(never)]
    fn next_block(&self, bytes: &[u8], mut at: usize) -> Option<(usize, u64)> {
        while let Some(block) = bytes.get(at..)?.first_chunk::<{ BLOCK_BYTES - STRIDE + WORD_BYTES }>() {
            // The samples are spelled out, because a build for size would not unroll a loop over them.
            let (a, b) = (self.test(block, 0), self.test(block, STRIDE));
            let (c, d) = (self.test(block, 2 * STRIDE), self.test(block, 3 * STRIDE));
            let (e, f) = (self.test(block, 4 * STRIDE), self.test(block, 5 * STRIDE));
            let (g, h) = (self.test(block, 6 * STRIDE), self.test(block, 7 * STRIDE));
            if (a | b | c | d | e | f | g | h) & 1 != 0 {
                return Some((
                    at,
                    [h, g, f, e, d, c, b, a].iter().fold(0, |hits, test| 2 * hits + (test & 1)),
                ));
            }
            at += BLOCK_BYTES;
        }
        let (mut hits, mut sample) = (0, 0);
        while at + sample * STRIDE + GRAM_BYTES <= bytes.len() {
            hits |= (self.test(bytes, at + sample * STRIDE) & 1) << sample;
            sample += 1;
        }
        (hits != 0).then_some((at, hits))
    }
}

impl Prefilter {
    /// `required` holds each rule's literals. A rule that never `wakes` is a candidate only in lines that
    /// are read for another's sake.
    pub fn new(required: Vec<Literals>, wakes: impl Fn(usize) -> bool) -> Self {
        let (mut literals, mut short, mut always) = (Vec::new(), Vec::new(), Vec::new());
        for (rule, texts) in required.into_iter().enumerate() {
            for text in texts {
                match text.len() {
                    0 => always.push(rule),
                    1..SHORTEST_USEFUL => short.push((text.into_owned(), rule)),
                    _ => literals.push(Literal {
                        text,
                        anchor: 0,
                        next: None,
                        rule: rule as u32,
                        wakes: wakes(rule),
                    }),
                }
            }
        }
        let short = ShortLiterals::new(short).unwrap_or_else(|rules| {
            always.extend(rules);
            ShortLiterals::default()
        });
        choose_anchors(&mut literals);
        let mut buckets = vec![None; 1 << BUCKET_BITS];
        for (number, literal) in (1..).zip(&mut literals) {
            let bucket = &mut buckets[hash(literal.anchor(), BUCKET_BITS)];
            literal.next = std::mem::replace(bucket, NonZeroU32::new(number));
        }
        let waking = Sieve::of(literals.iter().filter(|literal| literal.wakes).flat_map(Literal::grams));
        let all = Sieve::of(literals.iter().flat_map(Literal::grams));
        let anchors = Sieve::of(literals.iter().map(Literal::anchor));
        Self { literals, waking, all, anchors, buckets, short, always }
    }

    /// Visits every literal in `bytes` that `sieve` lets through, with a position inside it, from the left.
    #[inline]
    fn search<T, const WORDS: usize>(
        &self,
        sieve: &Sieve<WORDS>,
        bytes: &[u8],
        mut visit: impl FnMut(&Literal, usize) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        let mut from = 0;
        while let Some((block, mut hits)) = sieve.next_block(bytes, from) {
            from = block + BLOCK_BYTES;
            while hits != 0 {
                let at = block + hits.trailing_zeros() as usize * STRIDE;
                hits &= hits - 1;
                for at in at.saturating_sub(STRIDE - 1)..at + 1 {
                    let anchor = anchor_at(bytes, at);
                    if self.anchors.has(anchor) & 1 == 0 {
                        continue;
                    }
                    let mut next = self.buckets[hash(anchor, BUCKET_BITS)];
                    while let Some(literal) = next.map(|number| &self.literals[number.get() as usize - 1]) {
                        next = literal.next;
                        if at
                            .checked_sub(literal.anchor as usize)
                            .is_some_and(|start| literal.is_at(bytes, start))
                        {
                            visit(literal, at)?;
                        }
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// An offset within the first line that a rule could match, or that opens a record of several lines.
    pub fn first(&self, bytes: &[u8]) -> Option<usize> {
        if !self.always.is_empty() && !bytes.is_empty() {
            return Some(0);
        }
        // Each search stops at its own first find. Windows that double keep one search from running to the
        // end of the buffer again for every line that another finds.
        let (mut start, mut length) = (0, FIRST_WINDOW_BYTES);
        while start < bytes.len() {
            let line_end = bytes.get(start + length..).and_then(|rest| memchr::memchr(b'\n', rest));
            let window = &bytes[start..line_end.map_or(bytes.len(), |end| start + length + end + 1)];
            let other = klog::find_block(window).into_iter().chain(self.short.first(window)).min();
            let stop = |literal: &Literal, at| {
                if literal.wakes { ControlFlow::Break(at) } else { ControlFlow::Continue(()) }
            };
            let long =
                self.search(&self.waking, &window[..other.unwrap_or(window.len())], stop).break_value();
            if let Some(at) = long.or(other) {
                return Some(start + at);
            }
            (start, length) = (start + window.len(), length * 2);
        }
        None
    }

    /// In rising order.
    pub fn candidates(&self, text: &[u8]) -> Vec<usize> {
        let mut rules = self.always.clone();
        rules.extend(self.short.rules(text));
        _ = self.search(&self.all, text, |literal, _| {
            rules.push(literal.rule as usize);
            ControlFlow::<()>::Continue(())
        });
        rules.sort_unstable();
        rules.dedup();
        rules
    }
}

/// A literal's anchor is the part that is rarest in everyday
/// lines and in the other literals, since the words that many failures share are in healthy lines too.
fn choose_anchors(literals: &mut [Literal]) {
    let mut uses = vec![0_u8; 1 << USE_BITS];
    let everyday = EVERYDAY.iter().map(|phrase| (phrase.as_bytes(), u8::MAX));
    for (text, weight) in literals.iter().map(|literal| (&literal.text[..], 1)).chain(everyday) {
        for at in 0..(text.len() + 1).saturating_sub(GRAM_BYTES) {
            let count = &mut uses[hash(gram_at(text, at), USE_BITS)];
            *count = count.saturating_add(weight);
        }
    }
    for Literal { text, anchor, .. } in literals {
        let (mut recent, mut rarest) = ([0; STRIDE], (u32::MAX, 0));
        for at in 0..text.len() + 1 - GRAM_BYTES {
            recent[at % STRIDE] = uses[hash(gram_at(text, at), USE_BITS)].into();
            if let Some(start) = (at + 1).checked_sub(STRIDE) {
                rarest = rarest.min((recent.iter().sum(), start));
            }
        }
        *anchor = rarest.1 as u32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_search_at_every_alignment() {
        let mut random = fastrand::Rng::with_seed(1);
        for shortest in 3..16 {
            let mut text = |length| (0..length).map(|_| b"ab"[random.usize(..2)]).collect::<Vec<_>>();
            let literals: Vec<_> = (shortest..shortest + 6).map(&mut text).collect();
            let prefilter =
                Prefilter::new(literals.iter().map(|literal| vec![literal.clone().into()]).collect(), |_| {
                    true
                });
            for (before, after) in (0..20)
                .chain(50..70)
                .chain(300..330)
                .chain(500..540)
                .flat_map(|before| (0..3).map(move |after| (before, after)))
            {
                let line = [text(before), literals[before % 6].clone(), text(after)].concat();
                let holds = |rule: &usize| memchr::memmem::find(&line, &literals[*rule]).is_some();
                assert_eq!(
                    prefilter.candidates(&line.to_ascii_uppercase()),
                    (0..6).filter(holds).collect::<Vec<_>>()
                );
                let buffer = [&b"a quiet line\n"[..], &line].concat();
                assert!(prefilter.first(&buffer).is_some_and(|at| at >= 13));
            }
        }
    }

    #[test]
    fn the_everyday_troubles_of_a_pod_wake_no_rule() {
        let prefilter = crate::classify::Catalogue::load(&Default::default()).unwrap().prefilter;
        for line in [
            "Readiness probe failed to start: dial tcp 10.1.0.7:80: connect: connection refused",
            "with CrashLoopBackOff: back-off 5m0s restarting failed container=app pod=web_shop(1f)",
            r#"ContainerStatus from runtime service failed: rpc error: code = NotFound desc = \"1f\": not found"#,
        ] {
            assert_eq!(prefilter.first(line.as_bytes()), None, "{line}");
        }
    }

    #[test]
    fn a_short_literal_wakes_only_its_own_lines() {
        let prefilter =
            Prefilter::new(vec![vec![b"bug: ".into()], vec![b"a long enough text".into()]], |_| true);
        let quiet = "a quiet line\n".repeat(1000);
        assert_eq!(prefilter.first(quiet.as_bytes()), None);
        for (first, second) in [("BUG: x", "a long enough text"), ("a long enough text", "BUG: x")] {
            let at = prefilter.first(format!("{quiet}{first}\n{second}").as_bytes()).unwrap();
            assert!((quiet.len()..quiet.len() + first.len()).contains(&at));
        }
    }

    /// One rule with too short a plain text would cost every node a second search.
    #[test]
    fn the_built_in_rules_need_no_second_search() {
        let prefilter = crate::classify::Catalogue::load(&Default::default()).unwrap().prefilter;
        assert!(prefilter.always.is_empty(), "a rule requires no plain text");
        assert_eq!(prefilter.short.texts().collect::<Vec<_>>(), Vec::<String>::new());
    }
}
