//! The archive's members, each redacted and all of them bounded.

use std::fmt::Display;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::text::{clean_block, clean_line, without_random_words};

const MAX_BYTES: usize = 48 << 20;
pub(super) const MAX_MEMBER_BYTES: usize = 8 << 20;
const CONTENTS: &str = "reports/contents.txt";

#[derive(Default)]
pub struct Archive {
    members: Vec<(String, String)>,
    /// What is missing, and why.
    pub gaps: Vec<String>,
}

fn hide_in_strings(value: &mut Value) {
    match value {
        Value::String(text) => *text = without_random_words(text),
        Value::Array(items) => items.iter_mut().for_each(hide_in_strings),
        Value::Object(members) => members.values_mut().for_each(hide_in_strings),
        _ => {}
    }
}

impl Archive {
    pub fn add_text(&mut self, name: &str, text: &str) {
        self.add(name, without_random_words(&clean_block(text, MAX_MEMBER_BYTES)) + "\n");
    }

    /// For nodehound's own documents, whose texts were redacted as they were made.
    pub fn add_json(&mut self, name: &str, document: &impl Serialize) {
        match serde_json::to_value(document) {
            Ok(mut value) => {
                hide_in_strings(&mut value);
                self.add(name, format!("{value:#}\n"));
            }
            Err(error) => self.note_gap(name, error),
        }
    }

    fn add(&mut self, name: &str, content: String) {
        let used: usize = self.members.iter().map(|(_, content)| content.len()).sum();
        if used + content.len() > MAX_BYTES {
            return self.note_gap(name, "the archive is full");
        }
        self.members.push((name.into(), content));
    }

    pub fn note_gap(&mut self, what: impl Display, why: impl Display) {
        self.gaps.push(clean_line(&format!("{what}: {why}"), 500));
    }

    /// Writes a .tar.gz with every member under the directory `top`.
    pub fn write(&self, top: &str, time: Timestamp, out: &mut dyn Write) -> io::Result<()> {
        let listed = self.members.iter().map(|(name, content)| format!("{:>9} {name}\n", content.len()));
        let contents: String =
            listed.chain(self.gaps.iter().map(|gap| format!("not whole: {gap}\n"))).collect();
        let mut tar = tar::Builder::new(GzEncoder::new(out, Compression::default()));
        for (name, content) in self.members.iter().chain([&(CONTENTS.into(), contents)]) {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o600);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(time.as_second().unsigned_abs());
            tar.append_data(&mut header, format!("{top}/{name}"), content.as_bytes())?;
        }
        tar.into_inner()?.finish()?.flush()
    }
}
