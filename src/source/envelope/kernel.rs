//! The kernel's log, as tools other than syslog and the journal print it.

use super::{Opened, Stamp, word};

/// `kern:    info: [TIME]: TEXT`, from `talosctl dmesg`. Talos writes its own lines under `user`.
pub fn talos(line: &[u8]) -> Option<Opened<'_>> {
    let (facility, rest) = word(line);
    let facility = facility.strip_suffix(b":")?;
    let (_level, rest) = word(rest.trim_ascii_start());
    let (stamp, rest) = Stamp::iso(rest.strip_prefix(b"[")?)?;
    let text = rest.strip_prefix(b"]: ")?;
    let tag = if facility == b"kern" { "kernel" } else { "talos" };
    Some(Opened { stamp: Some(stamp), tag: Some(tag.into()), ..Opened::bare(text) })
}

/// The seconds since the boot in `[  12.345678] TEXT`, as plain `dmesg` prints them.
pub fn uptime(line: &[u8]) -> Option<f64> {
    let (seconds, _) = word(line.strip_prefix(b"[")?.trim_ascii_start());
    let seconds = str::from_utf8(seconds.strip_suffix(b"]")?).ok()?;
    let (whole, fraction) = seconds.split_once('.')?;
    let is_number = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    seconds.parse().ok().filter(|_| is_number && whole.len() <= 10 && fraction.len() == 6)
}
