//! The notations of Go's standard library that node-problem-detector's files and messages use.

mod layout;
mod regex;

use std::fmt::Write;
use std::time::Duration;

pub use layout::Layout;
pub use regex::parse_regex;

const LONGEST: Duration = Duration::from_hours(100 * 365 * 24);

/// `time.ParseDuration`, for durations that are not negative.
pub fn duration(text: &str) -> Result<Duration, String> {
    let bad = || format!(r#"{text:?} is not a duration such as "30s", "5m" or "1h30m""#);
    let (mut rest, mut total) = (text.strip_prefix('+').unwrap_or(text), Duration::ZERO);
    if rest == "0" {
        return Ok(total);
    }
    loop {
        let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(bad)?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let seconds = match unit {
            "ns" => 1e-9,
            "us" | "µs" | "μs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return Err(bad()),
        };
        let part = number.parse::<f64>().ok().and_then(|n| Duration::try_from_secs_f64(n * seconds).ok());
        total = total.saturating_add(part.ok_or_else(bad)?).min(LONGEST);
        rest = after;
        if rest.is_empty() {
            return Ok(total);
        }
    }
}

/// `strconv.ParseBool`
pub fn boolean(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("it is neither true nor false".into()),
    }
}

/// The verb `%q`.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        _ = match c {
            '"' | '\\' => write!(quoted, "\\{c}"),
            '\x07'..='\r' => write!(quoted, "\\{}", char::from(b"abtnvfr"[c as usize - 7])),
            _ if c.is_ascii_control() => write!(quoted, "\\x{:02x}", c as u32),
            _ if c != ' ' && (c.is_control() || c.is_whitespace()) => write!(quoted, "\\u{:04x}", c as u32),
            _ => write!(quoted, "{c}"),
        };
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_gos() {
        for (text, millis) in
            [("0", 0), ("1h30m", 5_400_000), ("1.5s", 1500), ("250ms", 250), (".5m", 30_000)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "5", "1d", "-1s", "s", "1 m", "1.2.3s"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn quotes_are_gos() {
        assert_eq!(quote("a \"b\"\n\\ é\x1b\u{a0}"), r#""a \"b\"\n\\ é\x1b\u00a0""#);
    }
}
