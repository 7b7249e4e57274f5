//! Notices that a pager or a terminal has cut a log's lines at the edge of the screen.

use std::collections::BTreeSet;

const WIDTHS: std::ops::RangeInclusive<usize> = 60..=400;
/// A message that repeats also gives lines of one length, but different messages rarely do.
const DIFFERENT_LINES: usize = 3;

/// The width at which these lines were cut, if they were.
pub fn cut_width(lines: &[&[u8]]) -> Option<usize> {
    let width_of = |line: &[u8]| line.iter().filter(|byte| !matches!(byte, 0x80..=0xbf)).count();
    let width = lines.iter().map(|line| width_of(line)).max().filter(|width| WIDTHS.contains(width))?;
    // A line that was cut after a space has lost that too.
    let widest: Vec<_> = lines.iter().filter(|line| width_of(line) + 1 >= width).collect();
    // less marks the cut with `>`, and systemctl and journalctl with an ellipsis.
    let is_marked =
        |line: &[u8]| line.ends_with("…".as_bytes()) || (line.ends_with(b">") && !line.contains(&b'<'));
    let marked = widest.iter().filter(|line| is_marked(line)).count();
    let letters =
        |line: &&&[u8]| line.iter().copied().filter(|byte| matches!(byte, b'g'..=b'z')).collect::<Vec<_>>();
    let different = widest.iter().map(letters).collect::<BTreeSet<_>>().len();
    (marked * 2 > widest.len() || (different >= DIFFERENT_LINES && widest.len() * 2 > lines.len()))
        .then_some(width)
}
