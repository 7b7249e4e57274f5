//! Parses the objects in kubectl's YAML one at a time, so that a list of any length fits in memory.

use serde_json::Value;

use super::records::MAX_RECORD_BYTES;
use super::{Summary, Unread};
use crate::source::bundle::Object;

/// These make up most of an object and say nothing of its state, so they are not parsed.
const UNUSED_KEYS: [&[u8]; 7] = [
    b"managedFields:",
    b"annotations:",
    b"containers:",
    b"initContainers:",
    b"volumes:",
    b"images:",
    b"tolerations:",
];

pub struct Items<'a> {
    summary: &'a mut Summary,
    item: Vec<u8>,
    first_line: u64,
    /// The indentation of the unused key whose value is being passed over.
    skipped_depth: Option<usize>,
    is_in_list: bool,
}

impl<'a> Items<'a> {
    pub fn new(summary: &'a mut Summary) -> Self {
        Self { summary, item: Vec::new(), first_line: 0, skipped_depth: None, is_in_list: false }
    }

    pub fn push(&mut self, line: &[u8], number: u64) {
        let text = line.trim_ascii();
        let depth = line.iter().take_while(|byte| **byte == b' ').count();
        // A list may stand at the same depth as its key.
        let is_skipped =
            |key: usize| text.is_empty() || depth > key || (depth == key && text.starts_with(b"- "));
        if self.skipped_depth.is_some_and(is_skipped) {
            return;
        }
        self.skipped_depth = UNUSED_KEYS.contains(&text).then_some(depth);
        if depth == 0 && !text.is_empty() && (self.is_in_list || matches!(text, b"---" | b"items:")) {
            self.parse();
            self.is_in_list = text == b"items:" || text.starts_with(b"- ");
            if matches!(text, b"---" | b"items:") {
                return;
            }
        }
        if self.item.is_empty() {
            self.first_line = number;
        }
        if self.item.len() <= MAX_RECORD_BYTES {
            self.item.extend_from_slice(line);
        }
    }

    fn parse(&mut self) {
        let item = std::mem::take(&mut self.item);
        // The list's own keys, and a prompt above them, are no object.
        if memchr::memmem::find(&item, b"metadata:").is_none() {
            return;
        }
        match serde_saphyr::from_str::<Value>(&String::from_utf8_lossy(&item)) {
            Ok(value) => {
                let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
                self.summary
                    .objects
                    .extend(values.iter().filter_map(Object::of).map(|object| (self.first_line, object)));
            }
            // The parser's own message would quote the file, which may hold secrets.
            Err(_) if self.summary.unread.is_empty() => {
                let error = format!("the YAML from line {} is not valid", self.first_line);
                self.summary.unread.push(Unread::new(&self.summary.name, error));
            }
            Err(_) => {}
        }
    }

    pub fn finish(mut self) {
        self.parse();
    }
}
