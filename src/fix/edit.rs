//! Edits of a CNI config that leave every other byte as it is.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

pub use crate::text::diff;

const BOM: &[u8] = b"\xef\xbb\xbf";

pub fn remove_bom(bytes: &[u8]) -> Option<Vec<u8>> {
    bytes.strip_prefix(BOM).map(Vec::from)
}

/// Gives `None` unless `bytes` are a JSON object that has keys, and no version or an empty one.
pub fn insert_cni_version(bytes: &[u8], version: &str) -> Option<Vec<u8>> {
    // Go accepts invalid UTF-8 in strings and serde does not, so a stand-in of equal length is parsed.
    let ascii: String =
        bytes.iter().map(|byte| if byte.is_ascii() { char::from(*byte) } else { '?' }).collect();
    let keys: BTreeMap<String, &RawValue> = serde_json::from_str(&ascii).ok()?;
    let value = serde_json::to_string(version).ok()?;
    let splice = |at: usize, cut: usize, text: &str| {
        Some([&bytes[..at], text.as_bytes(), &bytes[at + cut..]].concat())
    };

    // The last of two equal keys wins, so an empty version must be filled in where it stands.
    if let Some(old) = keys.get("cniVersion").map(|old| old.get()) {
        let at = old.as_ptr().addr() - ascii.as_ptr().addr();
        return matches!(old, r#""""# | "null").then(|| splice(at, old.len(), &value))?;
    }
    let opened = ascii.find('{')? + 1;
    let first_key = opened + ascii[opened..].find('"')?;
    let Some(line_end) = ascii[opened..first_key].rfind('\n').map(|at| opened + at) else {
        return splice(first_key, 0, &format!(r#""cniVersion": {value}, "#));
    };
    let indent = &ascii[line_end + 1..first_key];
    let newline = if ascii[..line_end].ends_with('\r') { "\r\n" } else { "\n" };
    splice(line_end + 1, 0, &format!(r#"{indent}"cniVersion": {value},{newline}"#))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn insert(text: &str) -> Option<String> {
        insert_cni_version(text.as_bytes(), "0.3.1").map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn the_new_line_follows_the_style_of_the_file() {
        assert_eq!(insert("{\n  \"a\": 1\n}").unwrap(), "{\n  \"cniVersion\": \"0.3.1\",\n  \"a\": 1\n}");
        assert_eq!(
            insert("\r\n{\r\n\t\"é\": 1}").unwrap(),
            "\r\n{\r\n\t\"cniVersion\": \"0.3.1\",\r\n\t\"é\": 1}"
        );
        assert_eq!(insert(r#"{"a":1}"#).unwrap(), r#"{"cniVersion": "0.3.1", "a":1}"#);
    }

    #[test]
    fn an_empty_version_is_filled_in_and_a_nested_one_is_not_mistaken() {
        assert_eq!(insert(r#"{"a":"","cniVersion": ""}"#).unwrap(), r#"{"a":"","cniVersion": "0.3.1"}"#);
        assert!(insert(r#"{"p":{"cniVersion":""}}"#).unwrap().starts_with(r#"{"cniVersion": "0.3.1", "p""#));
    }

    #[test]
    fn anything_else_is_left_alone() {
        for text in ["", "{}", "[1]", r#"{"a":1,}"#, r#"{"cniVersion":"1.0.0"}"#] {
            assert_eq!(insert(text), None, "{text}");
        }
    }

    #[test]
    fn invalid_bytes_stay() {
        let edited = insert_cni_version(b"{\"a\":\"\xff\"}", "0.3.1").unwrap();
        assert!(edited.ends_with(b"\"a\":\"\xff\"}"));
    }
}
