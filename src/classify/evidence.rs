//! Cuts a line down to what a person needs in order to check a verdict.

use std::ops::Range;

use super::dump;
use super::unquote::quoted_offset;
use crate::model::{Evidence, Line};
use crate::text::{mask_values, without_dumps};

/// How much of a long line is kept after the match. The rest is usually a stack trace.
const MAX_TAIL_BYTES: usize = 400;

/// `matches` are in the unquoted `text`. `file` is a config that earlier lines of the record spelled out.
pub fn of(line: &Line<'_>, text: &[u8], matches: &[Range<usize>], file: Option<&str>) -> Vec<Evidence> {
    let ends = matches.iter().flat_map(|found| [found.start, found.end.saturating_sub(1)]);
    let ends: Vec<_> = ends.map(|offset| quoted_offset(text, offset)).collect();
    // Shortening for display keeps a line's end, so that is where the cause has to be.
    let text = match ends.iter().max() {
        Some(end) if text.len() > (2 * MAX_TAIL_BYTES).max(end + MAX_TAIL_BYTES) => {
            &text[..end + MAX_TAIL_BYTES / 2]
        }
        _ => text,
    };
    let text = String::from_utf8_lossy(text);
    let decoded = dump::decode_bytes(&text).1;
    let source = match line.number {
        0 => line.origin.name.clone(),
        number => format!("{}:{number}", line.origin.name),
    };
    let shown = dump::decode_bytes(&without_dumps(&text, &ends)).0;
    let file = decoded.as_deref().or(file);
    let file = file.map(|text| Evidence { source: "the file in that line".into(), text: mask_values(text) });
    [Evidence { source, text: shown.trim().into() }].into_iter().chain(file).collect()
}
