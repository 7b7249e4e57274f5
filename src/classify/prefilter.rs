//! Finds the few rules that could match a line, in one pass over it.
//!
//! An automaton takes a step for each byte, and each step waits for the one before. This looks up
//! a few bytes, a gram, at every few positions instead. A literal lists as many overlapping grams
//! as the stride is long, so one of them lies on a sampled position wherever the literal starts.
//! A short literal would shorten the stride for all, so those are left to a second search.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::klog;
use super::literals::{EVERYDAY, Literals};
use super::short_literals::ShortLiterals;

/// Shorter grams are met too often in healthy lines, and longer ones leave too short a stride.
const GRAM_BYTES: usize = 6;
const WORD_BYTES: usize = size_of::<u64>();
const MAX_STRIDE: usize = 8;
/// A shorter literal would leave a stride of less than four.
const MIN_LITERAL_BYTES: usize = GRAM_BYTES + 3;
const FIRST_WINDOW_BYTES: usize = 1024;
const SAMPLES: usize = u64::BITS as usize;
/// 32 KiB, which stays in the processor's nearest cache.
const SIEVE_BITS: u32 = 18;
const BUCKET_BITS: u32 = 12;
const USE_BITS: u32 = 15;

#[derive(Debug)]
struct Literal {
    text: Vec<u8>,
    /// The rules that wait for it.
    rules: Vec<usize>,
    /// Whether it makes a line worth reading by itself.
    wakes: bool,
}

impl Literal {
    fn starts(&self, bytes: &[u8]) -> bool {
        let same_gram = |at| gram_at(bytes, at) == gram_at(&self.text, at);
        same_gram(0)
            && same_gram(self.text.len() - GRAM_BYTES)
            && bytes[..self.text.len()].eq_ignore_ascii_case(&self.text)
    }
}

#[derive(Debug)]
struct Anchor {
    gram: u64,
    /// Where the gram lies in the literal.
    offset: u32,
    literal: u32,
}

#[derive(Debug)]
pub struct Prefilter {
    literals: Vec<Literal>,
    stride: usize,
    /// A bit for the hash of each anchor's gram.
    sieve: Box<[u64; 1 << (SIEVE_BITS - 6)]>,
    /// Where the anchors with each shorter hash start.
    buckets: Vec<u32>,
    anchors: Vec<Anchor>,
    short: ShortLiterals,
    /// The rules that require no plain text.
    always: Vec<usize>,
}

/// The gram that a word starts with. Letters of either case give the same, and so do some other pairs of bytes.
#[inline(always)]
fn gram(word: [u8; WORD_BYTES]) -> u64 {
    (u64::from_le_bytes(word) | 0x2020_2020_2020_2020) << (8 * (WORD_BYTES - GRAM_BYTES))
}

#[inline(always)]
fn gram_at(bytes: &[u8], at: usize) -> Option<u64> {
    let rest = bytes.get(at..)?;
    let padded = || rest.first_chunk().map(|&[a, b, c, d, e, f]: &[u8; GRAM_BYTES]| [a, b, c, d, e, f, 0, 0]);
    rest.first_chunk().copied().or_else(padded).map(gram)
}

#[inline(always)]
fn hash(gram: u64, bits: u32) -> usize {
    (gram.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - bits)) as usize
}

impl Prefilter {
    /// `required` holds each rule's literals. A rule that never `wakes` is a candidate only in lines that
    /// are read for another's sake.
    pub fn new(required: Vec<Literals>, wakes: impl Fn(usize) -> bool) -> Self {
        let mut waiting = BTreeMap::<_, Vec<_>>::new();
        for (rule, literals) in required.into_iter().enumerate() {
            literals.into_iter().for_each(|literal| waiting.entry(literal).or_default().push(rule));
        }
        let mut always = waiting.remove(&Vec::new()).unwrap_or_default();
        let (short, long): (Vec<_>, _) =
            waiting.into_iter().partition(|(text, _)| text.len() < MIN_LITERAL_BYTES);
        let short = ShortLiterals::new(short).unwrap_or_else(|rules| {
            always.extend(rules);
            ShortLiterals::default()
        });
        let literal =
            |(text, rules): (_, Vec<_>)| Literal { text, wakes: rules.iter().copied().any(&wakes), rules };
        let literals: Vec<_> = long.into_iter().map(literal).collect();
        let stride =
            literals.iter().map(|literal| literal.text.len() + 1 - GRAM_BYTES).fold(MAX_STRIDE, usize::min);
        let mut anchors = anchors(&literals, stride);
        anchors.sort_unstable_by_key(|anchor| hash(anchor.gram, BUCKET_BITS));
        let start_of =
            |bucket| anchors.partition_point(|anchor| hash(anchor.gram, BUCKET_BITS) < bucket) as u32;
        let buckets = (0..=1 << BUCKET_BITS).map(start_of).collect();
        let mut sieve = Box::new([0; _]);
        for bit in anchors.iter().map(|anchor| hash(anchor.gram, SIEVE_BITS)) {
            sieve[bit / 64] |= 1 << (bit % 64);
        }
        Self { literals, stride, sieve, buckets, anchors, short, always }
    }

    /// Visits every literal in `bytes`, with a position inside it, from the left.
    #[inline]
    fn search<T>(
        &self,
        bytes: &[u8],
        mut visit: impl FnMut(&Literal, usize) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        for block in (0..bytes.len()).step_by(self.stride * SAMPLES) {
            let mut hits = self.sample(&bytes[block..]);
            while hits != 0 {
                let at = block + hits.trailing_zeros() as usize * self.stride;
                hits &= hits - 1;
                let gram = gram_at(bytes, at).unwrap_or_default();
                let bucket = hash(gram, BUCKET_BITS);
                let anchors = &self.anchors[self.buckets[bucket] as usize..self.buckets[bucket + 1] as usize];
                for anchor in anchors.iter().filter(|anchor| anchor.gram == gram) {
                    let literal = &self.literals[anchor.literal as usize];
                    if at
                        .checked_sub(anchor.offset as usize)
                        .is_some_and(|start| literal.starts(&bytes[start..]))
                    {
                        visit(literal, at)?;
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// A bit for each of the next 64 samples that may be an anchor. No branch depends on the text.
    #[inline(never)]
    fn sample(&self, bytes: &[u8]) -> u64 {
        const BLOCK_BYTES: usize = SAMPLES * MAX_STRIDE + WORD_BYTES;
        let mut padded;
        let (block, samples) = match bytes.first_chunk::<BLOCK_BYTES>() {
            Some(block) => (block, SAMPLES),
            None => {
                padded = [0; BLOCK_BYTES];
                padded[..bytes.len()].copy_from_slice(bytes);
                (&padded, (bytes.len().saturating_sub(GRAM_BYTES) / self.stride + 1).min(SAMPLES))
            }
        };
        let mut hits = 0;
        for index in (0..samples).rev() {
            // The remainder changes nothing, but spares the loop a check of the index.
            let word = block[index * self.stride % (SAMPLES * MAX_STRIDE)..].first_chunk().copied();
            let bit = hash(gram(word.unwrap_or_default()), SIEVE_BITS);
            hits = 2 * hits + (self.sieve[bit / 64] >> (bit % 64) & 1);
        }
        hits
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
            let long = self.search(&window[..other.unwrap_or(window.len())], stop).break_value();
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
        _ = self.search(text, |literal, _| {
            rules.extend(&literal.rules);
            ControlFlow::<()>::Continue(())
        });
        rules.sort_unstable();
        rules.dedup();
        rules
    }
}

/// Chooses the part of each literal by which it is looked up. That is the part that is rarest in everyday
/// lines and in the other literals, since the words that many failures share are in healthy lines too.
fn anchors(literals: &[Literal], stride: usize) -> Vec<Anchor> {
    let grams_of = |text: &[u8]| (0..).map_while(|at| gram_at(text, at)).collect::<Vec<_>>();
    let grams = |literal: &Literal| grams_of(&literal.text);
    let mut uses = vec![0_u8; 1 << USE_BITS];
    for gram in literals.iter().flat_map(grams) {
        uses[hash(gram, USE_BITS)] = uses[hash(gram, USE_BITS)].saturating_add(1);
    }
    for gram in EVERYDAY.iter().flat_map(|phrase| grams_of(phrase.as_bytes())) {
        uses[hash(gram, USE_BITS)] = u8::MAX;
    }
    let commonness = |run: &[u64]| run.iter().map(|gram| u32::from(uses[hash(*gram, USE_BITS)])).sum::<u32>();
    let mut anchors = Vec::with_capacity(literals.len() * stride);
    for (literal, grams) in (0..).zip(literals.iter().map(grams)) {
        if let Some((start, run)) = (0..).zip(grams.windows(stride)).min_by_key(|(_, run)| commonness(run)) {
            anchors.extend((start..).zip(run).map(|(offset, gram)| Anchor { gram: *gram, offset, literal }));
        }
    }
    anchors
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
                Prefilter::new(literals.iter().map(|literal| vec![literal.clone()]).collect(), |_| true);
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
            "ContainerStatus from runtime service failed: rpc error: code = NotFound",
        ] {
            assert_eq!(prefilter.first(line.as_bytes()), None, "{line}");
        }
    }

    #[test]
    fn a_short_literal_wakes_only_its_own_lines_and_leaves_the_stride_long() {
        let prefilter =
            Prefilter::new(vec![vec![b"bug: ".into()], vec![b"a long enough text".into()]], |_| true);
        let quiet = "a quiet line\n".repeat(1000);
        assert_eq!((prefilter.first(quiet.as_bytes()), prefilter.stride), (None, MAX_STRIDE));
        for (first, second) in [("BUG: x", "a long enough text"), ("a long enough text", "BUG: x")] {
            let at = prefilter.first(format!("{quiet}{first}\n{second}").as_bytes()).unwrap();
            assert!((quiet.len()..quiet.len() + first.len()).contains(&at));
        }
    }

    /// One rule with too short a plain text would cost every node a second search.
    #[test]
    fn the_built_in_rules_allow_a_long_stride() {
        let prefilter = crate::classify::Catalogue::load(&Default::default()).unwrap().prefilter;
        assert!(prefilter.always.is_empty(), "a rule requires no plain text");
        assert_eq!(prefilter.short.texts().collect::<Vec<_>>(), Vec::<String>::new());
    }
}
