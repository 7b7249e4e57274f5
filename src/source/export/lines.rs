//! Exports with one record on each line: JSON from Splunk, elasticdump and logcli, and text from Grafana
//! and logcli.

use super::Record;
use super::fields::Fields;
use super::record::shipped;
use crate::source::envelope::{self, Stamp};

/// Grafana writes the query's labels and limits above the lines.
const MAX_LINES_ABOVE: usize = 12;

/// Whether the first line of a file that has a time, or is JSON, is a record.
pub fn start_in(head: &[u8]) -> bool {
    for line in head.split(|byte| *byte == b'\n').map(envelope::trim).take(MAX_LINES_ABOVE + 1) {
        if record(&String::from_utf8_lossy(line)).is_some() {
            return true;
        }
        // logcli starts with the URL of its query, behind a time.
        let is_preface = memchr::memmem::find(line, b"/loki/api/").is_some() || line.ends_with(b"\"}");
        if line.starts_with(b"{") || (envelope::open(line).stamp.is_some() && !is_preface) {
            return false;
        }
    }
    false
}

pub fn record(line: &str) -> Option<Record> {
    let line = line.trim();
    Record::of(shipped(line).or_else(|| grafana(line)).or_else(|| logcli(line))?)
}

/// `MILLISECONDS<tab>TIME<tab>LINE`. Before Grafana 10 there is only the second time.
fn grafana(line: &str) -> Option<Fields> {
    let (time, rest) = line.split_once('\t').filter(|(time, _)| Stamp::of_field(time).is_some())?;
    let text = match rest.split_once('\t') {
        Some((second, text)) if Stamp::of_field(second).is_some() => text,
        // zap also puts a tab after its time, but no second time follows that.
        _ => envelope::open(rest.as_bytes()).stamp.map(|_| rest)?,
    };
    let mut fields = Fields::default();
    fields.add("time", time);
    fields.add("line", text);
    Some(fields)
}

/// `TIME {name="value", …} LINE`
fn logcli(line: &str) -> Option<Fields> {
    let (time, rest) = line.split_once(' ').filter(|(time, _)| Stamp::of_field(time).is_some())?;
    let end = if rest.starts_with("{} ") { 2 } else { rest.find("\"} ")? + 2 };
    let (labels, text) = rest.split_at(end);
    if !labels.starts_with('{') || labels.starts_with("{\"") {
        return None;
    }
    let mut fields = Fields::default();
    fields.add("time", time);
    fields.add("line", text.trim_start_matches(' '));
    fields.add_labels(labels);
    Some(fields)
}
