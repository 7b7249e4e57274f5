//! Tells what an unpacked file holds, and hands it to the reader for that.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memmem;

use super::documents::{self, Syntax};
use super::entry::Entry;
use super::meter::{HEAD_BYTES, peek};
use super::{SavedSink, Summary, records, text};
use crate::model::Collected;
use crate::source::export::csv::Table;
use crate::source::{bundle, envelope, export};
use crate::store;

/// Binary data shows itself early, and a longer look would only find more holes in damaged logs.
const BINARY_TEST_BYTES: usize = 4096;
const MAX_DIAGNOSIS_BYTES: u64 = 16 << 20;

pub fn read(entry: &Entry, input: &mut dyn Read, sink: &mut dyn SavedSink) -> io::Result<()> {
    let mut decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let (head, mut rest) = peek(&mut decoder);
    let input = &mut head.as_slice().chain(&mut rest);
    if envelope::journal::is_export(&head) {
        text::read_journal_export(entry, input, sink);
    } else if is_binary(&head) {
        // The user expects a verdict on what they named, and on whatever calls itself a log.
        if entry.is_given || entry.name.ends_with(".log") {
            return Err(io::Error::other("it is not a text log"));
        }
    } else if !entry.is_given && bundle::holds_node_name(&entry.name) {
        sink.end_of_log(Summary { node_name: node_name(&head), ..entry.summary() });
    } else if entry.owner.pod.is_some() {
        // A pod can print what looks like objects or like an export of the node's own logs.
        text::read(entry, input, sink);
    } else if entry.name.rsplit(['/', ':']).next() == Some(Collected::FILE) {
        sink.end_of_log(Summary {
            collected: Some(read_diagnosis(input)?.into()),
            lines: 1,
            ..entry.summary()
        });
    } else if export::lines::start_in(&head) {
        records::read_lines(entry, input, sink);
    } else if let Some(syntax) = Syntax::of(&head, &entry.name) {
        documents::read(entry, syntax, input, sink);
    } else if let Some(table) = Table::find(&head) {
        records::read_table(entry, table, input, sink);
    } else if entry.is_given && entry.name.ends_with(".csv") && !head.is_empty() {
        let warning =
            "its header has no known columns for the message and the time, so it is read as plain text";
        sink.end_of_log(Summary { warnings: vec![format!("{}: {warning}", entry.name)], ..entry.summary() });
        text::read(entry, input, sink);
    } else if entry.is_given || !quotes_old_errors(&head) {
        text::read(entry, input, sink);
    }
    Ok(())
}

fn read_diagnosis(input: &mut dyn Read) -> io::Result<Collected> {
    let mut bytes = Vec::new();
    input.take(MAX_DIAGNOSIS_BYTES).read_to_end(&mut bytes)?;
    store::version(&bytes, Collected::VERSION)
        .and_then(|_| store::from_json(&bytes))
        .map_err(io::Error::other)
}

/// Binary data has NULs all over it. A log has them only as one run, where a power cut left a hole.
fn is_binary(head: &[u8]) -> bool {
    let runs = head[..head.len().min(BINARY_TEST_BYTES)].chunk_by(|a, b| (*a == 0) == (*b == 0));
    runs.filter(|run| run[0] == 0).nth(1).is_some()
}

/// A JSON document, YAML objects and the API server's audit log keep errors that are long over.
fn quotes_old_errors(head: &[u8]) -> bool {
    let first_line = head.split(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii();
    let is_one_long_line = first_line.len() == HEAD_BYTES && matches!(first_line, [b'{' | b'[', ..]);
    is_one_long_line
        || matches!(first_line, b"{" | b"[")
        || first_line.starts_with(b"apiVersion:")
        || memmem::find(first_line, br#""apiVersion":"audit.k8s.io/"#).is_some()
}

/// The one word in a hostname file, or the value of `nodename` in Talos's resource.
fn node_name(text: &[u8]) -> Option<String> {
    let lines =
        || text.split(|byte| *byte == b'\n').map(envelope::trim).filter(|line| !line.starts_with(b"#"));
    let name = lines().find_map(|line| line.strip_prefix(b"nodename: ")).or_else(|| lines().next())?;
    envelope::syslog::hostname(name).map(String::from)
}
