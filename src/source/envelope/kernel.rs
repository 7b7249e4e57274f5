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
