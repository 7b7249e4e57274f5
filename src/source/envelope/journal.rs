//! Journal entries as `journalctl -o json` and `-o export` write them.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::Deserialize;
use serde_json::Value;

use super::{OWN_NAME, Opened, Stamp, syslog};
use crate::model::MAX_LINE_BYTES;
use crate::source::programs;

/// Leaves room for a field's name, and shows that its value was too long.
const MAX_FIELD_BYTES: u64 = MAX_LINE_BYTES as u64 + 256;

/// An entry, as far as its fields have been read.
#[derive(Default)]
struct Entry {
    opened: Opened<'static>,
    identifier: Option<String>,
    unit: Option<String>,
}

impl Entry {
    fn finish(self) -> Opened<'static> {
        let program = programs::of_entry(self.identifier.as_deref(), self.unit.as_deref());
        let is_own = self.identifier.as_deref() == Some(OWN_NAME);
        let tag = if is_own { Some(OWN_NAME) } else { program };
        Opened { tag: tag.map(|tag| tag.to_owned().into()), ..self.opened }
    }
}

fn set(Entry { opened: entry, identifier, unit }: &mut Entry, name: &[u8], value: &[u8]) {
    let text = || (!value.is_empty()).then(|| String::from_utf8_lossy(value).into_owned());
    match name {
        b"MESSAGE" => entry.text = value.to_vec().into(),
        b"__REALTIME_TIMESTAMP" => entry.stamp = Stamp::epoch(value).map(|(stamp, _)| stamp),
        b"_HOSTNAME" => entry.host = syslog::hostname(value).map(|host| host.to_owned().into()),
        b"SYSLOG_IDENTIFIER" => *identifier = text(),
        b"_SYSTEMD_UNIT" => *unit = text(),
        _ => {}
    }
}

pub fn json(line: &[u8]) -> Option<Opened<'static>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
    struct Fields {
        message: Value,
        #[serde(default, rename = "__REALTIME_TIMESTAMP")]
        time: Value,
        #[serde(default, rename = "_HOSTNAME")]
        host: Value,
        #[serde(default, rename = "_SYSTEMD_UNIT")]
        unit: Value,
        #[serde(default)]
        syslog_identifier: Value,
    }
    memchr::memmem::find(line, br#""MESSAGE""#)?;
    let fields: Fields = serde_json::from_str(&String::from_utf8_lossy(line)).ok()?;
    let mut entry = Entry::default();
    set(&mut entry, b"MESSAGE", &bytes(&fields.message));
    set(&mut entry, b"__REALTIME_TIMESTAMP", &bytes(&fields.time));
    set(&mut entry, b"_HOSTNAME", &bytes(&fields.host));
    set(&mut entry, b"_SYSTEMD_UNIT", &bytes(&fields.unit));
    set(&mut entry, b"SYSLOG_IDENTIFIER", &bytes(&fields.syslog_identifier));
    Some(entry.finish())
}

/// What is not printable comes as a list of bytes, and a repeated field as a list of values.
fn bytes(value: &Value) -> Cow<'_, [u8]> {
    match value {
        Value::String(text) => text.as_bytes().into(),
        Value::Array(items) => match items.first() {
            Some(first) if !first.is_number() => bytes(first),
            _ => items.iter().filter_map(|item| u8::try_from(item.as_u64()?).ok()).collect(),
        },
        _ => Cow::default(),
    }
}

/// From the line that older journalctl starts with: `-- Logs begin at …, end at Fri 2024-01-05 15:04:05 UTC. --`.
/// It gives the lines their year, as does the `Log file created at: 2024/01/05 15:04:05` of klog's files.
pub fn time_in_header(line: &[u8]) -> Option<Timestamp> {
    if let Some(created) = line.strip_prefix(b"Log file created at: ") {
        return Offset::UTC.to_timestamp(Stamp::iso(created)?.0.civil).ok();
    }
    let line = str::from_utf8(line.strip_prefix(b"-- ")?).ok()?;
    let (_, end) = line.split_once(", end at ").or_else(|| line.split_once(", ends at "))?;
    let (stamp, _) = Stamp::iso(end.split_once(' ')?.1.as_bytes())?;
    Offset::UTC.to_timestamp(stamp.civil).ok()
}

/// Whether a log that starts with `head` is in the export format, perhaps below a prompt.
pub fn is_export(head: &[u8]) -> bool {
    let mut lines = head.split(|byte| *byte == b'\n').map(super::trim).filter(|line| !line.is_empty());
    lines
        .by_ref()
        .take(5)
        .any(|line| line.starts_with(b"__CURSOR=") || line.starts_with(b"__REALTIME_TIMESTAMP="))
}

/// Reads the export format: a field a line, and an empty line after each entry.
pub struct Export<R> {
    input: R,
    lines: u64,
    field: Vec<u8>,
}

impl<R: BufRead> Export<R> {
    pub fn new(input: R) -> Self {
        Self { input, lines: 0, field: Vec::new() }
    }

    /// The next entry that has a message, and the number of the line that the message is on.
    pub fn entry(&mut self) -> io::Result<Option<(Opened<'static>, u64)>> {
        let (mut entry, mut number) = (Entry::default(), None);
        while self.read_line()? {
            let (field, line) = (super::trim(&self.field), self.lines);
            let is_name = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_';
            if field.is_empty() && number.is_some() {
                break;
            } else if let Some(equals) = memchr::memchr(b'=', field) {
                set(&mut entry, &field[..equals], &field[equals + 1..]);
                number = number.or(field.starts_with(b"MESSAGE=").then_some(line));
            } else if !field.is_empty() && field.iter().all(is_name) {
                let name = field.to_vec();
                self.read_binary()?;
                set(&mut entry, &name, &self.field);
                number = number.or((name == b"MESSAGE").then_some(line));
            }
        }
        Ok(number.map(|number| (entry.finish(), number)))
    }

    fn read_line(&mut self) -> io::Result<bool> {
        self.field.clear();
        self.input.by_ref().take(MAX_FIELD_BYTES).read_until(b'\n', &mut self.field)?;
        if !self.field.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
        }
        self.lines += 1;
        Ok(!self.field.is_empty())
    }

    /// A length of eight bytes, the value, and a newline.
    fn read_binary(&mut self) -> io::Result<()> {
        let mut length = [0; 8];
        self.input.read_exact(&mut length)?;
        let mut value = self.input.by_ref().take(u64::from_le_bytes(length));
        self.field.clear();
        value.by_ref().take(MAX_FIELD_BYTES).read_to_end(&mut self.field)?;
        io::copy(&mut value, &mut io::sink())?;
        if value.limit() > 0 {
            return Err(io::Error::other("an entry is cut short"));
        }
        self.input.skip_until(b'\n')?;
        self.lines += 1 + length.iter().chain(&self.field).filter(|byte| **byte == b'\n').count() as u64;
        Ok(())
    }
}
