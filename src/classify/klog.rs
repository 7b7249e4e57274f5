//! The parts of a klog record, as in `E0102 15:04:05.000000  812 kubelet.go:9] "Message" key="value"`.

use jiff::SignedDuration;
use memchr::memmem;

/// journald splits a longer line into several entries.
const MAX_UNSPLIT_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub pid: u32,
    /// Since midnight, in the writer's time zone.
    pub time: SignedDuration,
    /// Where the message starts.
    pub length: usize,
}

impl Header {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let [b'I' | b'W' | b'E' | b'F', b'0' | b'1', _, _, _, b' ', rest @ ..] = line else { return None };
        let end = memchr::memchr(b']', rest)?;
        let mut words = str::from_utf8(&rest[..end]).ok()?.split_ascii_whitespace();
        let time = words.next()?.parse::<jiff::civil::Time>().ok()?.duration_since(jiff::civil::Time::MIN);
        let length = (line.len() - rest.len() + end + 2).min(line.len());
        Some(Self { pid: words.next()?.parse().ok()?, time, length })
    }

    /// Whether klog escaped or indented every value, so that no line break in one can start a line.
    /// A formatted message has no such guarantee, and nor has a list or a struct in older releases.
    pub fn is_escaped(&self, record: &[u8]) -> bool {
        let is_plain = |line: &[u8]| {
            line.len() <= MAX_UNSPLIT_BYTES
                && (is_indented(line)
                    || ["=[", "={", "=&", "=map["]
                        .iter()
                        .all(|raw| memmem::find(line, raw.as_bytes()).is_none()))
        };
        let mut lines = record.split(|byte| *byte == b'\n');
        record.get(self.length) == Some(&b'"')
            && lines.clone().all(is_plain)
            && lines.clone().skip(1).all(|line| line.starts_with(b" >") || is_indented(line))
            && lines.next_back().is_some_and(|last| !is_indented(last) && !opens_block(last))
    }
}

/// klog writes a value with line breaks as `key=<`, then its lines after a tab each, then ` >`.
pub fn opens_block(line: &[u8]) -> bool {
    line.trim_ascii_end().ends_with(b"=<")
}

/// Old versions of journald strip the space.
pub fn closes_block(line: &[u8]) -> bool {
    line.strip_prefix(b" ").unwrap_or(line).starts_with(b">")
}

/// journalctl shows the tab as spaces.
pub fn is_indented(line: &[u8]) -> bool {
    line.starts_with(b"\t") || line.starts_with(b"  ")
}

/// An offset in the first line of `bytes` that may open a block.
pub fn find_block(bytes: &[u8]) -> Option<usize> {
    static FINDER: std::sync::LazyLock<memmem::Finder<'static>> =
        std::sync::LazyLock::new(|| memmem::Finder::new("=<"));
    FINDER.find_iter(bytes).find(|at| matches!(bytes.get(at + 2), None | Some(b'\n' | b'\r' | b'"' | b'\\')))
}

/// The record on one line, which is how rules are written.
pub fn flatten(record: &[u8]) -> std::borrow::Cow<'_, [u8]> {
    if memchr::memchr(b'\n', record).is_none() {
        return record.into();
    }
    record.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).collect::<Vec<_>>().join(&b' ').into()
}
