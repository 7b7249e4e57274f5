//! The time that a program writes into its own text: klog, logfmt, JSON and the like.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Stamp, word};

pub fn stamp(text: &[u8]) -> Option<Stamp> {
    let (first, rest) = word(text);
    let after_prefix = || {
        // `Started: 2024-…` is a fact about something else.
        let leading = || leading(rest).filter(|_| !first.ends_with(b":") && first.contains(&b'-'));
        structured(rest).or_else(leading)
    };
    structured(text).or_else(|| leading(text)).or_else(after_prefix)
}

fn structured(text: &[u8]) -> Option<Stamp> {
    match text.first()? {
        b'{' => json(text),
        b't' => value(text.strip_prefix(b"time=").or_else(|| text.strip_prefix(b"ts="))?),
        b'l' => value(word(text.strip_prefix(b"level=")?).1.strip_prefix(b"ts=")?),
        _ => Some(Stamp::klog(text)?.0),
    }
}

/// A time that opens the line, bare or as in `[…]`, logrus's `ERRO[…]` and Weave's `INFO: …`.
fn leading(text: &[u8]) -> Option<Stamp> {
    let found = match text {
        [b'[', rest @ ..] => Stamp::iso(rest).or_else(|| Stamp::ctime(rest)).or_else(|| Stamp::human(rest)),
        [b'A'..=b'Z', b'A'..=b'Z', _, _, b'[', rest @ ..]
        | [b'A'..=b'Z', b'A'..=b'Z', _, _, b':', b' ', rest @ ..] => Stamp::iso(rest),
        _ => Stamp::iso(text),
    };
    Some(found?.0)
}

fn value(text: &[u8]) -> Option<Stamp> {
    let text = text.strip_prefix(b"\"").unwrap_or(text);
    Some(Stamp::iso(text).or_else(|| Stamp::epoch(text))?.0)
}

fn json(text: &[u8]) -> Option<Stamp> {
    #[derive(Deserialize)]
    struct Times<'a> {
        #[serde(borrow)]
        ts: Option<&'a RawValue>,
        time: Option<&'a RawValue>,
        timestamp: Option<&'a RawValue>,
        #[serde(rename = "@timestamp")]
        elastic: Option<&'a RawValue>,
    }
    let Times { ts, time, timestamp, elastic } = serde_json::from_slice(text).ok()?;
    [ts, elastic, time, timestamp].into_iter().flatten().find_map(|raw| value(raw.get().as_bytes()))
}
