//! Shows how a config file changed.

use similar::algorithms::{Capture, Replace, myers};
use similar::udiff::UnifiedHunkHeader;

use super::{clean_block, mask_values};

const CONTEXT_LINES: usize = 2;
const MAX_DIFF_BYTES: usize = 4 << 10;
/// Comparing takes time in proportion to the square of this.
const MAX_LINES: usize = 5000;

/// A unified diff of JSON, YAML, TOML, a unit or an environment file, with only harmless values in it.
/// The lines are compared before they are masked, so a hidden value that changes still shows as a change.
pub fn diff(name: &str, before: &[u8], after: &[u8]) -> String {
    let texts = [before, after].map(String::from_utf8_lossy);
    let masked = texts.each_ref().map(|text| mask_values(text));
    let [old, new] = texts.each_ref().map(|text| first_lines(text));
    let [old_shown, new_shown] = masked.each_ref().map(|text| first_lines(text));
    // Naming the one algorithm keeps the crate's others, a third of a megabyte, out of the binary.
    let mut edits = Replace::new(Capture::new());
    let Ok(()) = myers::diff(&mut edits, &old, 0..old.len(), &new, 0..new.len());
    let mut shown = format!("--- {name}\n+++ {name}\n");
    for hunk in similar::group_diff_ops(edits.into_inner().into_ops(), CONTEXT_LINES) {
        shown += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for change in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            let added = || new_shown.get(change.new_index()?);
            let line = change.old_index().map_or_else(added, |index| old_shown.get(index));
            shown += &format!("{}{}\n", change.tag(), line.unwrap_or(&""));
        }
    }
    if old.len().max(new.len()) == MAX_LINES {
        shown += &format!("(only the first {MAX_LINES} lines were compared)\n");
    }
    clean_block(&shown, MAX_DIFF_BYTES) + "\n"
}

fn first_lines(text: &str) -> Vec<&str> {
    text.lines().take(MAX_LINES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_shows_with_its_values_and_a_secret_only_as_a_change() {
        let shown = diff("f", b"maxPods: 110\nwhatever: hunter2\n", b"maxPods: 250\nwhatever: hunter3\n");
        let changes = "-maxPods: 110\n-whatever: [redacted]\n+maxPods: 250\n+whatever: [redacted]\n";
        assert_eq!(shown, format!("--- f\n+++ f\n@@ -1,2 +1,2 @@\n{changes}"));
    }

    #[test]
    fn a_file_that_is_too_long_says_so() {
        let long = "a = 1\n".repeat(MAX_LINES);
        assert!(diff("f", long.as_bytes(), format!("{long}b = 2").as_bytes()).contains("only the first"));
    }
}
