//! Makes text from logs and files safe to show: no secrets, no control characters, bounded.

mod diff;
mod dumps;
mod lazy_regex;
mod random;
mod redact;
mod settings;

use std::borrow::Cow;
use std::fmt::Write;

pub use diff::diff;
pub use dumps::without_dumps;
pub use lazy_regex::LazyRegex;
pub use random::without_random_words;
pub use redact::{REDACTED, redact};
pub use settings::mask_values;

/// Spells out control characters and those that reorder text, so that none reaches a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_hostile = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    if !text.contains(is_hostile) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push(' '),
            c if is_hostile(c) => _ = write!(shown, "{}", c.escape_default()),
            c => shown.push(c),
        }
    }
    shown.into()
}

/// Cuts the middle out of a long text, since errors put their cause at the end.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    const CUT: &str = " … ";
    if text.len() <= max_bytes {
        return text.into();
    }
    let kept = max_bytes.saturating_sub(CUT.len());
    let head = text.floor_char_boundary(kept / 3);
    let tail = text.ceil_char_boundary(text.len() - (kept - kept / 3));
    format!("{}{CUT}{}", &text[..head], &text[tail..]).into()
}

/// One line that is safe for any output.
pub fn clean_line(text: &str, max_bytes: usize) -> String {
    shorten(&printable(&redact(text)), max_bytes).into_owned()
}

/// As [`clean_line`], but line breaks stay.
pub fn clean_block(text: &str, max_bytes: usize) -> String {
    let redacted = redact(text);
    let lines: Vec<_> = redacted.lines().map(printable).collect();
    shorten(&lines.join("\n"), max_bytes).into_owned()
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn sha256(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().fold(String::new(), |mut hex, byte| {
        _ = write!(hex, "{byte:02x}");
        hex
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(clean_line("a\x1b[2J\nb\u{202e}", 100), r"a\u{1b}[2J\nb\u{202e}");
    }

    #[test]
    fn shortening_keeps_both_ends_and_whole_characters() {
        let text = format!("start{}end", "é".repeat(100));
        let short = shorten(&text, 40);
        assert!(short.len() <= 40 && short.starts_with("start") && short.ends_with("end"));
    }
}
