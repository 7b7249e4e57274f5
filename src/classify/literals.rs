//! Finds a pattern's required literals: a set of plain texts of which every match contains at least
//! one. The prefilter searches for these instead of running the pattern. build.rs includes this file too.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::LazyLock;

use regex_syntax::hir::{Class, Hir, HirKind};

/// Lower-case alternatives. One that is empty promises nothing.
pub type Literals = Vec<Cow<'static, [u8]>>;
type Texts = Vec<Vec<u8>>;

/// More texts than this are chosen only if no smaller set is telling.
const FEW_SPELLINGS: usize = 24;
const MAX_SPELLINGS: usize = 64;
/// Past this length a text is rare enough, and having fewer of them matters more.
const RARE_LENGTH: usize = 26;
/// A shorter text costs the prefilter a second search of every line.
pub const SHORTEST_USEFUL: usize = 10;

/// What a healthy node logs all day, as pods start, fail their probes and go.
pub const EVERYDAY: [&str; 18] = [
    " probe failed",
    " dial tcp ",
    " connect: connection refused",
    ": connect: connection refused",
    "failed to startcontainer with crashloopbackoff: back-off 5m0s restarting failed container=",
    ": no such file or directory",
    " not found",
    " failed to ",
    "containerstatus from runtime service failed",
    "rpc error: code = ",
    "error syncing pod, skipping",
    " for pod ",
    " sandbox ",
    " container ",
    " volume ",
    "kubernetes.io/",
    "/var/lib/kubelet/pods/",
    " kubelet[",
];

pub fn parse(pattern: &str) -> Result<Hir, String> {
    let mut parser = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build();
    parser.parse(pattern).map_err(|error| match error {
        regex_syntax::Error::Parse(error) => {
            format!("{} at column {}", error.kind(), error.span().start.column)
        }
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        other => other.to_string(),
    })
}

pub fn best(mut choices: Vec<Literals>) -> Literals {
    if choices.len() == 1 {
        return choices.remove(0);
    }
    let worth = |set: &Literals| {
        let shortest = set.iter().map(|text| text.len()).min().unwrap_or(0);
        let is_telling = shortest >= SHORTEST_USEFUL && !set.iter().any(|text| is_everyday(text));
        (
            is_telling,
            set.len() <= FEW_SPELLINGS || !is_telling,
            shortest.min(RARE_LENGTH),
            Reverse(set.len()),
            shortest,
        )
    };
    choices.into_iter().max_by_key(worth).unwrap_or_else(nothing)
}

fn is_everyday(text: &[u8]) -> bool {
    static ALL: LazyLock<String> = LazyLock::new(|| EVERYDAY.join("\n"));
    str::from_utf8(text).is_ok_and(|text| ALL.contains(text.trim()))
}

/// The literals of a pattern that requires no text.
pub fn nothing() -> Literals {
    vec![Cow::default()]
}

pub fn required(hir: &Hir) -> Literals {
    match hir.kind() {
        HirKind::Capture(capture) => required(&capture.sub),
        HirKind::Repetition(repetition) if repetition.min > 0 => required(&repetition.sub),
        HirKind::Alternation(branches) => distinct(branches.iter().flat_map(required).collect()),
        HirKind::Concat(parts) => {
            let spelled: Vec<_> = parts.iter().map(spellings).collect();
            let mut choices: Vec<_> = parts.iter().map(required).collect();
            for start in 0..parts.len() {
                let mut run = vec![Vec::new()];
                for (part, next) in parts.iter().zip(&spelled).skip(start) {
                    let Some(longer) = next.as_ref().and_then(|next| product(&run, next)) else {
                        choices.extend(with_first_digit(&run, part).as_ref().map(plain_runs));
                        break;
                    };
                    run = longer;
                    choices.push(plain_runs(&run));
                }
            }
            best(choices)
        }
        _ => spellings(hir).map_or_else(nothing, |all| plain_runs(&all)),
    }
}

/// Every text that `hir` matches, if there are few.
fn spellings(hir: &Hir) -> Option<Texts> {
    let all = match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => vec![Vec::new()],
        HirKind::Literal(literal) => vec![literal.0.to_ascii_lowercase()],
        HirKind::Class(class) => {
            let bytes = match class {
                Class::Bytes(bytes) => bytes.clone(),
                Class::Unicode(characters) => characters.to_byte_class()?,
            };
            let members: Vec<_> =
                bytes.iter().flat_map(|range| range.start()..=range.end()).take(4).collect();
            (members.len() < 4)
                .then(|| members.iter().map(|byte| vec![byte.to_ascii_lowercase()]).collect())?
        }
        HirKind::Capture(capture) => spellings(&capture.sub)?,
        HirKind::Repetition(optional) if (optional.min, optional.max) == (0, Some(1)) => {
            [spellings(&optional.sub)?, vec![Vec::new()]].concat()
        }
        HirKind::Repetition(_) => return None,
        HirKind::Alternation(branches) => {
            branches.iter().map(spellings).collect::<Option<Vec<_>>>()?.concat()
        }
        HirKind::Concat(parts) => {
            parts.iter().try_fold(vec![Vec::new()], |run, part| product(&run, &spellings(part)?))?
        }
    };
    Some(distinct(all)).filter(|all| all.len() <= MAX_SPELLINGS)
}

/// Makes texts that are one byte too short long enough, if `next` is a number.
fn with_first_digit(texts: &Texts, next: &Hir) -> Option<Texts> {
    let HirKind::Repetition(number) = next.kind() else { return None };
    let helps = texts.iter().any(|text| text.len() + 1 == SHORTEST_USEFUL);
    let is_number = helps && number.min > 0 && Ok(&*number.sub) == parse(r"\d").as_ref();
    is_number.then(|| product(texts, &(b'0'..=b'9').map(|digit| vec![digit]).collect()))?
}

fn product(heads: &Texts, tails: &Texts) -> Option<Texts> {
    let joined = || heads.iter().flat_map(|head| tails.iter().map(move |tail| [&head[..], tail].concat()));
    (heads.len() * tails.len() <= MAX_SPELLINGS).then(|| joined().collect())
}

/// The bytes that may have been spelled another way in the line as it was written.
fn may_be_escaped(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'\\' | b'<' | b'>' | b'&')
}

/// The bytes with which a quote can end as it was written: itself, `\u0022` or the like, or a typographic one.
fn ends_of(quote: u8) -> &'static [u8] {
    match quote {
        b'"' => b"\"2\x9c\x9d",
        b'\'' => b"'7\x98\x99",
        _ => b"",
    }
}

/// The longest part of each text that escaping cannot alter. One that tells little takes in the quote before it.
fn plain_runs(texts: &Texts) -> Literals {
    let longest = |text: &Vec<u8>| -> Literals {
        let run = text.split(|byte| may_be_escaped(*byte)).max_by_key(|run| run.len()).unwrap_or_default();
        let before = run.first().and_then(|first| text.element_offset(first)?.checked_sub(1));
        let is_weak = run.len() + 1 >= SHORTEST_USEFUL && (run.len() < SHORTEST_USEFUL || is_everyday(run));
        match before.filter(|_| is_weak).map(|at| ends_of(text[at])).unwrap_or_default() {
            [] => vec![run.to_vec().into()],
            ends => ends.iter().map(|end| [&[*end], run].concat().into()).collect(),
        }
    };
    distinct(texts.iter().flat_map(longest).collect())
}

fn distinct<T: Ord>(mut texts: Vec<T>) -> Vec<T> {
    texts.sort_unstable();
    texts.dedup();
    texts
}

#[cfg(test)]
mod tests {
    fn required(pattern: &str) -> Vec<String> {
        let literals = super::required(&super::parse(pattern).unwrap());
        literals.into_iter().map(|literal| String::from_utf8_lossy(&literal).into()).collect()
    }

    #[test]
    fn the_most_telling_text_is_chosen() {
        assert_eq!(required(r#"Failed to find plugin "(\S+)" in path"#), ["failed to find plugin "]);
        assert_eq!(required(r"(?:none|bad) config\d+x"), ["bad config", "none config"]);
        assert_eq!(required(r"disk full|\d+ errors"), [" errors", "disk full"]);
    }

    #[test]
    fn an_everyday_text_takes_in_the_quote_before_it() {
        assert_eq!(required(r#"node "\w+" not found"#)[..2], ["\" not found", "2 not found"]);
    }

    #[test]
    fn a_text_that_is_just_too_short_takes_in_the_digit_after_it() {
        assert_eq!(required(r"exit code\d+")[..2], ["exit code0", "exit code1"]);
    }

    #[test]
    fn nothing_is_required_of_an_optional_part() {
        assert_eq!(required(r"(?:a very long optional text)*\d"), [""]);
        assert!(required(r"text|\d").contains(&String::new()));
    }
}
