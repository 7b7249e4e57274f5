//! `TIME HOST TAG[PID]: TEXT`, as syslog daemons and journalctl's short formats write it.

use std::borrow::Cow;

use super::{OWN_NAME, Opened, Stamp, word};

/// Words that follow a program's own time, where syslog has the host.
const LEVELS: [&str; 8] = ["debug", "info", "warn", "warning", "error", "fatal", "panic", "failed"];

pub fn is_node_tag(tag: &str) -> bool {
    tag == "kernel" || crate::host::distributions::is_daemon_tag(tag)
}

pub fn open(line: &[u8]) -> Option<Opened<'_>> {
    let line = without_priority(line).unwrap_or(line);
    if let Some((stamp, rest)) = Stamp::syslog(line) {
        let rest = rest.strip_prefix(b" ")?;
        let opened = header(rest, true).or_else(|| stamp.map(|_| Opened::bare(rest)))?;
        return Some(Opened { stamp, ..opened });
    }
    if let Some(opened) = line.strip_prefix(b"1 ").and_then(rfc5424) {
        return Some(opened);
    }
    let (stamp, rest) = match Stamp::iso(line).or_else(|| Stamp::epoch(line)).or_else(|| full(line)) {
        Some((stamp, rest)) => (Some(stamp), rest.strip_prefix(b" ")?),
        None => (None, without_uptime(line).unwrap_or(line)),
    };
    let opened = header(rest, false)?;
    // With no time before it, a word could be anything.
    if opened.host.is_some() && rest.len() == line.len() {
        return Some(Opened { tag: opened.tag, ..Opened::bare(line) });
    }
    Some(Opened { stamp, ..opened })
}

/// `HOST TAG: TEXT` or `TAG: TEXT`. Many programs write something like it after a time, so
/// unless the line `is_syslog` for sure, the tag must have a PID or be well known.
fn header(text: &[u8], is_syslog: bool) -> Option<Opened<'_>> {
    let tagged = |text| {
        let (first, rest) = word(text);
        let (tag, has_pid) = tag(first)?;
        let is_sure = is_syslog || has_pid || is_node_tag(tag) || tag == OWN_NAME;
        is_sure.then(|| Opened { tag: Some(tag.into()), ..Opened::bare(rest) })
    };
    let (first, rest) = word(text);
    if first.ends_with(b":") {
        return tagged(text);
    }
    let opened = tagged(rest)?;
    let host = hostname(first).filter(|host| !LEVELS.iter().any(|level| host.eq_ignore_ascii_case(level)))?;
    Some(Opened { host: Some(host.into()), ..opened })
}

/// `TAG:` or `TAG[PID]:`, and whether it has the PID.
fn tag(word: &[u8]) -> Option<(&str, bool)> {
    let word = str::from_utf8(word.strip_suffix(b":")?).ok()?;
    match word.strip_suffix(']').and_then(|word| word.split_once('[')) {
        Some((tag, pid)) => (!tag.is_empty() && pid.parse::<u32>().is_ok()).then_some((tag, true)),
        None => Some((word, false)),
    }
}

pub fn hostname(word: &[u8]) -> Option<&str> {
    let is_name = word.len() <= 253
        && word.first()?.is_ascii_alphanumeric()
        && word.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_'));
    str::from_utf8(word).ok().filter(|_| is_name)
}

/// `<30>`
fn without_priority(line: &[u8]) -> Option<&[u8]> {
    let rest = line.strip_prefix(b"<")?;
    rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..].strip_prefix(b">")
}

/// `[  12.345678] `, from `journalctl -o short-monotonic`.
fn without_uptime(line: &[u8]) -> Option<&[u8]> {
    let (seconds, rest) = word(line.strip_prefix(b"[")?.trim_ascii_start());
    seconds.strip_suffix(b"]")?.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.').then_some(rest)
}

/// `Tue 2024-01-02 15:04:05 CET`, from `journalctl -o short-full`. A zone's name is ambiguous.
fn full(line: &[u8]) -> Option<(Stamp, &[u8])> {
    let (stamp, rest) = Stamp::iso(line.get(3..)?.strip_prefix(b" ")?)?;
    if stamp.is_exact() {
        return Some((stamp, rest));
    }
    let (zone, _) = word(rest.strip_prefix(b" ")?);
    Some((stamp, &rest[zone.len() + 1..]))
}

/// `TIME HOST TAG PID MESSAGE-ID DATA TEXT`
fn rfc5424(line: &[u8]) -> Option<Opened<'_>> {
    let (stamp, rest) = Stamp::iso(line)?;
    let (host, rest) = word(rest.strip_prefix(b" ")?);
    let (tag, rest) = word(rest);
    let (_pid, rest) = word(rest);
    let (_id, rest) = word(rest);
    Some(Opened {
        stamp: Some(stamp),
        host: hostname(host).map(Cow::from),
        tag: str::from_utf8(tag).ok().map(Cow::from),
        ..Opened::bare(rest.strip_prefix(b"- ").unwrap_or(rest))
    })
}
