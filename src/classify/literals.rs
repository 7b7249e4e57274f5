//! Finds a pattern's required literals: a set of plain texts of which every match contains at least
//! one. The prefilter searches for these instead of running the pattern. build.rs includes this file too.

use std::cmp::Reverse;

use regex_syntax::hir::{Class, Hir, HirKind};

/// Lower-case alternatives. One that is empty promises nothing.
pub type Literals = Vec<Vec<u8>>;

/// More texts than this are chosen only if no smaller set is telling.
const FEW_SPELLINGS: usize = 24;
const MAX_SPELLINGS: usize = 64;
/// Past this length a text is rare enough, and having fewer of them matters more.
const RARE_LENGTH: usize = 26;
/// A shorter text would shorten the prefilter's stride for every line.
const SHORTEST_USEFUL: usize = 10;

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

/// Also checks the pattern's syntax.
pub fn of(pattern: &str) -> Result<Literals, String> {
    let mut parser = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build();
    let hir = parser.parse(pattern).map_err(|error| match error {
        regex_syntax::Error::Parse(error) => {
            format!("{} at column {}", error.kind(), error.span().start.column)
        }
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        other => other.to_string(),
    })?;
    Ok(required(&hir))
}

pub fn best(choices: impl IntoIterator<Item = Literals>) -> Literals {
    let worth = |set: &Literals| {
        let shortest = set.iter().map(Vec::len).min().unwrap_or(0);
        let is_telling = shortest >= SHORTEST_USEFUL && !set.iter().any(|text| is_everyday(text));
        (
            is_telling,
            set.len() <= FEW_SPELLINGS || !is_telling,
            shortest.min(RARE_LENGTH),
            Reverse(set.len()),
            shortest,
        )
    };
    choices.into_iter().max_by_key(worth).unwrap_or_else(|| vec![Vec::new()])
}

fn is_everyday(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    EVERYDAY.iter().any(|phrase| phrase.contains(text.trim()))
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
                for next in &spelled[start..] {
                    let Some(longer) = next.as_ref().and_then(|next| product(&run, next)) else { break };
                    run = longer;
                    choices.push(plain_runs(&run));
                }
            }
            best(choices)
        }
        _ => spellings(hir).map_or_else(|| vec![Vec::new()], |all| plain_runs(&all)),
    }
}

/// Every text that `hir` matches, if there are few.
fn spellings(hir: &Hir) -> Option<Literals> {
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

fn product(heads: &Literals, tails: &Literals) -> Option<Literals> {
    let joined = || heads.iter().flat_map(|head| tails.iter().map(move |tail| [&head[..], tail].concat()));
    (heads.len() * tails.len() <= MAX_SPELLINGS).then(|| joined().collect())
}

/// The bytes that may have been spelled another way in the line as it was written.
fn may_be_escaped(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'\\' | b'<' | b'>' | b'&')
}

/// The longest part of each text that escaping cannot alter.
fn plain_runs(texts: &Literals) -> Literals {
    let longest = |text: &Vec<u8>| {
        text.split(|byte| may_be_escaped(*byte)).max_by_key(|run| run.len()).unwrap_or_default().to_vec()
    };
    distinct(texts.iter().map(longest).collect())
}

fn distinct(mut texts: Literals) -> Literals {
    texts.sort_unstable();
    texts.dedup();
    texts
}

#[cfg(test)]
mod tests {
    fn required(pattern: &str) -> Vec<String> {
        let literals = super::of(pattern).unwrap();
        literals.into_iter().map(|literal| String::from_utf8(literal).unwrap()).collect()
    }

    #[test]
    fn the_most_telling_text_is_chosen() {
        assert_eq!(required(r#"Failed to find plugin "(\S+)" in path"#), ["failed to find plugin "]);
        assert_eq!(required(r"(?:no|bad) config\d+x"), ["bad config", "no config"]);
        assert_eq!(required(r"disk full|\d+ errors"), [" errors", "disk full"]);
    }

    #[test]
    fn nothing_is_required_of_an_optional_part() {
        assert_eq!(required(r"(?:a very long optional text)*\d"), [""]);
        assert!(required(r"text|\d").contains(&String::new()));
    }
}
