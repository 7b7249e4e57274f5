//! One line of a config with a caret under the fault.
//!
//! A broken file cannot be searched for secrets, since any quote may be the missing one. So every
//! word is hidden unless it is plainly a key, or the value of a key that is known to be harmless.

use super::json::same_field;
use crate::text::{REDACTED, printable};

/// The characters shown on each side of the caret.
const REACH: usize = 60;
const MAX_WORD_BYTES: usize = 64;
const HARMLESS_KEYS: &str = "address bridge cniVersion datastore_type dataDir disableCheck dst egressBurst \
    egressRate forceAddress gateway gw hairpinMode ingressBurst ingressPolicy ingressRate ipMasq \
    isDefaultGateway isGateway log_level mac markMasqBit master mode mtu name nodename portMappings \
    promiscMode rangeEnd rangeStart resolvConf snat subnet type vlan vlanId";

pub struct Excerpt {
    pub line: usize,
    pub column: usize,
    pub text: String,
}

pub fn excerpt(bytes: &[u8], at: usize) -> Excerpt {
    let (before, after) = bytes.split_at(at.min(bytes.len()));
    let start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
    let end = before.len() + memchr::memchr(b'\n', after).unwrap_or(after.len());
    let line = memchr::memchr_iter(b'\n', before).count() + 1;
    let column = before[start..].iter().filter(|byte| **byte & 0xc0 != 0x80).count() + 1;

    let (mut left, mut right) = (String::new(), String::new());
    let mut rest = bytes[start..end].trim_ascii_end();
    // A value may be on the line after its key.
    let mut place = if before[..start].trim_ascii_end().ends_with(b":") { Place::Secret } else { Place::Key };
    let mut position = start;
    while !rest.is_empty() && right.len() < 4 * REACH {
        let (token, tail) = rest.split_at(token_length(rest));
        position += token.len();
        let side = if position <= before.len() { &mut left } else { &mut right };
        side.push_str(&show(token, tail, &mut place));
        if left.len() > 64 * REACH {
            left.drain(..left.floor_char_boundary(left.len() - 8 * REACH));
        }
        rest = tail;
    }
    let cut = left.chars().count().saturating_sub(REACH);
    let left: String = (cut > 0).then_some('…').into_iter().chain(left.chars().skip(cut)).collect();
    let right: String = right.chars().take(REACH).chain(right.chars().nth(REACH).map(|_| '…')).collect();
    let (gutter, indent) = (" ".repeat(line.to_string().len()), " ".repeat(left.chars().count()));
    Excerpt { line, column, text: format!("{line} | {left}{right}\n{gutter} | {indent}^") }
}

/// What the next word on the line would be.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Key,
    Harmless,
    Secret,
}

fn is_punctuation(byte: u8) -> bool {
    b"{}[]:, \t".contains(&byte)
}

fn token_length(rest: &[u8]) -> usize {
    let mut escaped = false;
    let closes = |byte: &u8| {
        let closes = *byte == b'"' && !escaped;
        escaped = *byte == b'\\' && !escaped;
        closes
    };
    match rest {
        [b'"', inside @ ..] => inside.iter().position(closes).map_or(rest.len(), |end| end + 2),
        [first, ..] if is_punctuation(*first) => 1,
        _ => rest.iter().position(|byte| is_punctuation(*byte) || *byte == b'"').unwrap_or(rest.len()),
    }
}

fn show(token: &[u8], tail: &[u8], place: &mut Place) -> String {
    if let [byte] = token
        && is_punctuation(*byte)
    {
        match byte {
            b'{' | b',' => *place = Place::Key,
            b':' if *place == Place::Key => *place = Place::Secret,
            _ => {}
        }
        return if *byte == b'\t' { " ".into() } else { char::from(*byte).into() };
    }
    let text = String::from_utf8_lossy(&token[..token.len().min(MAX_WORD_BYTES)]);
    let quoted = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
    let made_of = |word: &str, others: &str| {
        token.len() <= MAX_WORD_BYTES && word.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    // A key may follow any word, since a comma may be what is missing.
    let was = std::mem::replace(place, Place::Key);
    let visible = match (quoted, was) {
        (Some(key), Place::Key) if tail.trim_ascii_start().starts_with(b":") && made_of(key, "_-.") => {
            if HARMLESS_KEYS.split(' ').any(|harmless| same_field(key, harmless)) {
                *place = Place::Harmless;
            }
            true
        }
        (Some(value), Place::Harmless) => made_of(value, "_-./:% "),
        (None, Place::Harmless) => made_of(&text, "_-./$'"),
        _ => matches!(&*text, "true" | "false" | "null" | "//" | "/*" | "#" | "\"\"" | "\u{feff}"),
    };
    match quoted {
        _ if visible => printable(&text).into_owned(),
        Some(_) => format!("\"{REDACTED}\""),
        None if text.starts_with('"') => format!("\"{REDACTED}"),
        None => REDACTED.into(),
    }
}
