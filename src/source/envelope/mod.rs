//! What loggers put around a program's text: a time, a host, a tag, a layer of JSON.

mod clock;
pub mod container;
pub mod journal;
pub mod kernel;
mod lines;
mod plain;
mod program;
mod stamp;
pub mod syslog;

use std::borrow::Cow;

use super::programs;

pub use clock::Clock;
pub use container::{Joiner, Piece};
pub use lines::{count_lines, line_at, may_hide_text, without_ending};
pub use plain::{plain, trim};
pub use stamp::Stamp;

/// nodehound's own lines quote their evidence, so reading them would find every problem again.
pub const OWN_NAME: &str = "nodehound";

/// A line, taken apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Opened<'a> {
    /// What the program wrote.
    pub text: Cow<'a, [u8]>,
    pub stamp: Option<Stamp>,
    pub host: Option<Cow<'a, str>>,
    /// The program's name, as syslog or the journal gives it.
    pub tag: Option<Cow<'a, str>>,
    /// Set if a container runtime wrote the line, which may then be part of a longer one.
    pub piece: Option<Piece>,
}

impl<'a> Opened<'a> {
    pub fn bare(text: &'a [u8]) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn is_own(&self) -> bool {
        self.tag.as_deref() == Some(OWN_NAME)
    }
}

/// Takes apart a line in any known form. What is not understood stays in the text.
pub fn open(line: &[u8]) -> Opened<'_> {
    let line = without_marks(line);
    let opened = open_envelope(line);
    if opened.host.is_none()
        && let Some((host, rest)) = host_prefix(line)
    {
        let inner = open_envelope(rest);
        if inner.stamp.is_some() && opened.tag.is_none() {
            return Opened { host: inner.host.or(Some(host.into())), ..inner };
        }
    }
    opened
}

/// The `HOST: ` that pdsh, clush and talosctl put before each line. A digit tells it from a program's name.
fn host_prefix(line: &[u8]) -> Option<(&str, &[u8])> {
    let (first, rest) = word(line);
    let host = syslog::hostname(first.strip_suffix(b":")?)?;
    let is_host = host.contains(|c: char| c.is_ascii_digit()) && programs::known(host).is_none();
    (is_host || syslog::open(rest).is_some_and(|inner| inner.host.is_some())).then_some((host, rest))
}

fn open_envelope(line: &[u8]) -> Opened<'_> {
    let enveloped = match line.first() {
        Some(b'{') => container::docker(line).or_else(|| journal::json(line)),
        _ => container::cri(line)
            .or_else(|| syslog::open(line))
            .or_else(|| timestamped(line))
            .or_else(|| kernel::talos(line)),
    };
    let mut opened = enveloped.unwrap_or_else(|| Opened::bare(line));
    if opened.stamp.is_none() {
        opened.stamp = program::stamp(&opened.text);
    }
    if opened.host.is_none() && opened.stamp.is_none() {
        opened.host = event_host(line).map(Cow::from);
    }
    opened
}

/// Puts any bytes through every parser here, for fuzzing. It panics if one breaks its promise.
pub fn exercise(bytes: &[u8]) {
    let text = plain(bytes);
    let lines: Vec<_> = text.split(|byte| *byte == b'\n').map(open).collect();
    assert_eq!(lines.len(), 1 + memchr::memchr_iter(b'\n', bytes).count());
    let clock = Clock::fitted(&lines, jiff::Timestamp::constant(1_700_000_000, 0));
    let mut joiner = Joiner::default();
    for line in &lines {
        assert!(line.stamp.is_none_or(|stamp| clock.time(stamp).is_some()));
        assert!(line.host.as_ref().is_none_or(|host| host.bytes().all(|byte| byte.is_ascii_graphic())));
        let joined = joiner.push(line.piece, &line.text, ());
        assert!(joined.is_none_or(|joined| joined.text.len() <= crate::model::MAX_LINE_BYTES + 1));
    }
    let mut export = journal::Export::new(bytes);
    while let Ok(Some(_)) = export.entry() {}
}

/// Drops indentation, a list's bullet, and the prefix of `kubectl logs --prefix`.
fn without_marks(line: &[u8]) -> &[u8] {
    let line = plain::trim_start(line);
    match line {
        [b'*' | b'>', b' ', rest @ ..] => plain::trim_start(rest),
        [b'[', b'p', b'o', b'd', b'/', ..] => match word(line) {
            (prefix, rest) if prefix.ends_with(b"]") => rest,
            _ => line,
        },
        _ => line,
    }
}

/// `kubectl logs --timestamps`. Its precision tells it from a time that the program wrote.
fn timestamped(line: &[u8]) -> Option<Opened<'_>> {
    let (stamp, rest) = Stamp::iso(line)?;
    let is_precise = line.len() - rest.len() > "2006-01-02T15:04:05.000000Z".len() && line[19] == b'.';
    let text = rest.strip_prefix(b" ").filter(|_| is_precise && stamp.is_exact())?;
    Some(Opened { stamp: Some(stamp), ..Opened::bare(text) })
}

/// The node in an Event's source, `kubelet, NODE`, as `kubectl describe` and `get events` show it.
fn event_host(line: &[u8]) -> Option<&str> {
    const SOURCE: &[u8] = b"kubelet, ";
    let comma = memchr::memchr(b',', line)?;
    let (before, rest) = line.split_at((comma + 2).checked_sub(SOURCE.len())?);
    let mut columns = before.split(u8::is_ascii_whitespace);
    let is_event = rest.starts_with(SOURCE) && columns.any(|column| matches!(column, b"Warning" | b"Normal"));
    syslog::hostname(word(rest.get(SOURCE.len()..).filter(|_| is_event)?).0)
}

/// Splits at the first blank, which belongs to neither half.
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    match text.iter().position(|byte| matches!(byte, b' ' | b'\t')) {
        Some(blank) => (&text[..blank], &text[blank + 1..]),
        None => (text, &[]),
    }
}

#[cfg(test)]
mod tests;
