//! Journal files that were given to `scan`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};

use super::file;
use super::format::Header;
use super::merge::{Member, Merge};
use crate::model::{LineSink, Origin, Trust};
use crate::source::saved::{Summary, Unread};
use crate::source::units::Units;

const ENTRIES_PER_READ: usize = 4096;
/// journald's own files have at most 128 MiB unless it is told otherwise.
const MAX_STREAM_BYTES: u64 = 1 << 30;

/// Passes on the node components' entries in saved journal files, merged in order, with their
/// hosts and numbers. A line's origin is its file.
pub fn read_saved(files: Vec<(String, File)>, sink: &mut dyn LineSink) -> Summary {
    let mut merge = Merge::new(Units::default());
    let mut summary = Summary::default();
    for (name, file) in files {
        match Header::read(&file) {
            Ok(header) if merge.members.iter().any(|member| member.id == header.file_id) => {}
            Ok(header) => {
                let mut member = Member::new(header.file_id, (&name).into(), file::open(file, header));
                member.origin = Some(Origin { name, trust: Trust::Node, pod: None });
                member.refresh();
                let first = member.next.and_then(|first| first.time());
                summary.start = summary.start.into_iter().chain(first).min();
                merge.members.push(member);
            }
            Err(error) => summary.unread.push(Unread::new(&name, error)),
        }
    }
    let mut suppressed = BTreeMap::<String, u64>::new();
    while !merge.members.is_empty() {
        merge.read(ENTRIES_PER_READ, sink);
        for (unit, lines) in merge.suppressed.drain(..) {
            let sum = suppressed.entry(unit).or_default();
            *sum = sum.saturating_add(lines);
        }
        for member in merge.remove_finished() {
            let name = member.path.display();
            let damage = member.damage.map(|error| format!("entries were skipped: {error}"));
            summary.unread.extend(damage.map(|damage| Unread::new(&name, damage)));
            for (unit, lines) in std::mem::take(&mut suppressed) {
                summary
                    .warnings
                    .push(format!("{name}: journald's rate limit dropped {lines} lines of {unit}"));
            }
        }
    }
    Summary { lines: merge.entries_read, end: merge.last.and_then(|last| last.time()), ..summary }
}

/// The same for a file that cannot seek, such as one inside an archive. Entries refer back to
/// any earlier part of their file, so it goes through a temporary one.
pub fn read_stream(name: &str, input: &mut dyn Read, sink: &mut dyn LineSink) -> Summary {
    let failure = |text: String| vec![Unread::new(name, text)];
    let mut file = match tempfile::tempfile() {
        Ok(file) => file,
        Err(error) => {
            return Summary {
                unread: failure(format!("cannot make a temporary copy: {error}")),
                ..Summary::default()
            };
        }
    };
    let unread = match io::copy(&mut input.take(MAX_STREAM_BYTES), &mut file) {
        Ok(MAX_STREAM_BYTES) => failure("only its first GiB was read".into()),
        Ok(_) => Vec::new(),
        Err(error) => failure(format!("only a part was read: {error}")),
    };
    let summary = read_saved(vec![(name.into(), file)], sink);
    Summary { unread: [unread, summary.unread].concat(), ..summary }
}
