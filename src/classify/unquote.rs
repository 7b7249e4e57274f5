//! Undoes the escaping that an error gains each time it is wrapped, so that rules need not know it.

use std::borrow::Cow;

/// The first byte of a typographic quote in UTF-8.
const PUNCTUATION: u8 = 0xe2;

pub fn unquote(text: &[u8]) -> Cow<'_, [u8]> {
    let next = |text: &[u8]| memchr::memchr3(b'\\', b'\t', PUNCTUATION, text);
    if next(text).is_none() {
        return text.into();
    }
    let (mut plain, mut rest) = (Vec::with_capacity(text.len()), text);
    while let Some(at) = next(rest) {
        plain.extend_from_slice(&rest[..at]);
        let (byte, length) = decode(&rest[at..]);
        plain.push(byte);
        rest = &rest[at + length..];
    }
    plain.extend_from_slice(rest);
    plain.into()
}

/// Where the byte at `offset` of the unquoted text is spelled in `text`.
pub fn quoted_offset(text: &[u8], mut offset: usize) -> usize {
    let mut at = 0;
    while let Some(plain) =
        memchr::memchr3(b'\\', b'\t', PUNCTUATION, &text[at..]).filter(|plain| *plain < offset)
    {
        at += plain + decode(&text[at + plain..]).1;
        offset -= plain + 1;
    }
    at + offset
}

/// The byte that `text` begins with, and how many bytes spell it.
fn decode(text: &[u8]) -> (u8, usize) {
    let slashes = text.iter().take_while(|byte| **byte == b'\\').count();
    match (slashes, &text[slashes..]) {
        (0, [PUNCTUATION, 0x80, 0x9c | 0x9d, ..]) => (b'"', 3),
        (0, [PUNCTUATION, 0x80, 0x98 | 0x99, ..]) => (b'\'', 3),
        (0, [PUNCTUATION, ..]) => (PUNCTUATION, 1),
        (0, _) => (b' ', 1),
        (_, [plain @ (b'"' | b'\'' | b'/'), ..]) => (*plain, slashes + 1),
        (_, [b'n' | b't' | b'r', ..]) => (b' ', slashes + 1),
        (_, [b'u', b'0', b'0', high @ b'2'..=b'7', low, ..]) => match char::from(*low).to_digit(16) {
            Some(low) => ((high - b'0') << 4 | low as u8, slashes + 5),
            None => (b'\\', slashes),
        },
        _ => (b'\\', slashes),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_depth_of_quoting_gives_the_same_text() {
        for text in [r#"a "b" <c>"#, r#"a \"b\" \u003cc\u003e"#, r#"a\\n\\\"b\\\" \\u003cc>"#, "a\t“b” <c>"]
        {
            assert_eq!(&*super::unquote(text.as_bytes()), br#"a "b" <c>"#);
            assert!(text[super::quoted_offset(text.as_bytes(), 3)..].starts_with('b'));
        }
        assert_eq!(&*super::unquote(br"a\"), br"a\");
    }
}
