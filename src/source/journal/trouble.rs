//! What could not be read, as `SourceUnreadable` faults. An obstacle is a fault while it lasts;
//! a loss is one for some minutes, and is then forgotten.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::listing::{PERSISTENT, is_archived, is_set_aside};
use crate::model::{Condition, Fault, Severity, Wait, variant};

const LOSS_SHOWN_FOR: Duration = Duration::from_mins(5);
const MAX_SHOWN: usize = 16;

#[derive(Default)]
pub struct Trouble {
    pub lines_dropped: u64,
    /// Files that cannot be opened and directories that cannot be listed.
    pub unopened: BTreeMap<PathBuf, (ErrorKind, String)>,
    losses: BTreeMap<PathBuf, Loss>,
}

struct Loss {
    at: Instant,
    lines: u64,
    fault: Fault,
}

impl Loss {
    fn is_shown(&self, now: Instant) -> bool {
        now.duration_since(self.at) < LOSS_SHOWN_FOR
    }
}

impl Trouble {
    pub fn rate_limited(&mut self, unit: &str, lines: u64, now: Instant) {
        self.lines_dropped = self.lines_dropped.saturating_add(lines);
        let unit = Path::new(unit);
        let earlier = self.losses.get(unit).filter(|loss| loss.is_shown(now));
        let lines = lines.saturating_add(earlier.map_or(0, |loss| loss.lines));
        let fault = Fault::unreadable(unit, format!("journald's rate limit dropped {lines} lines"), &[])
            .variant(variant::source_unreadable::JOURNAL_RATE_LIMITED);
        self.record(unit, Loss { at: now, lines, fault });
    }

    pub fn skipped(&mut self, path: &Path, error: impl ToString, now: Instant) {
        let mut fault =
            Fault::unreadable(path, error, &[]).variant(variant::source_unreadable::JOURNAL_ENTRIES_SKIPPED);
        // A torn end is to be expected after a power cut, and journald has already dealt with it.
        fault.severity = is_set_aside(path).then_some(Severity::Info);
        self.record(path, Loss { at: now, lines: 0, fault });
    }

    fn record(&mut self, source: &Path, loss: Loss) {
        self.losses.retain(|_, known| known.is_shown(loss.at));
        if self.losses.len() < MAX_SHOWN || self.losses.contains_key(source) {
            self.losses.insert(source.into(), loss);
        }
    }

    /// Whether an obstacle may go away with nothing renamed, as when a new file gets its header.
    pub fn may_pass(&self) -> bool {
        self.unopened.iter().any(|(path, (kind, _))| !is_archived(path) && *kind != ErrorKind::InvalidData)
    }

    /// `broken` are the open files that are read no further, and `is_following` says whether any
    /// other that journald writes to still is.
    pub fn faults(&self, broken: &[(&Path, &str)], is_following: bool, now: Instant) -> Vec<Fault> {
        // Beside a file that is being followed, a damaged one is a leftover.
        let is_leftover =
            |kind| is_following && matches!(kind, ErrorKind::InvalidData | ErrorKind::UnexpectedEof);
        let unopened =
            self.unopened.iter().filter(|(path, (kind, _))| !is_archived(path) && !is_leftover(*kind));
        let obstacles =
            unopened.map(|(path, (_, error))| (path.as_path(), error.as_str())).chain(broken.iter().copied());
        let blinds: &[_] = if is_following { &[] } else { &[Condition::EVERY] };
        let mut faults: BTreeMap<_, _> = obstacles
            .take(MAX_SHOWN)
            .map(|(path, error)| (path, Fault::unreadable(path, error, blinds).wait(Wait::Malformed)))
            .collect();
        if is_following || faults.is_empty() {
            for (source, loss) in self.losses.iter().filter(|(_, loss)| loss.is_shown(now)) {
                faults.entry(source).or_insert_with(|| loss.fault.clone());
            }
        }
        faults.into_values().collect()
    }
}

pub fn no_journal() -> Fault {
    let error = "systemd is running, but there is no journal here or in /run/log/journal";
    Fault::unreadable(Path::new(PERSISTENT), error, &[Condition::EVERY])
        .wait(Wait::Malformed)
        .variant(variant::source_unreadable::NO_JOURNAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_add_up_and_then_expire() {
        let (mut trouble, start) = (Trouble::default(), Instant::now());
        trouble.rate_limited("kubelet.service", 5, start);
        trouble.rate_limited("kubelet.service", 7, start + LOSS_SHOWN_FOR / 2);
        let faults = trouble.faults(&[], true, start + LOSS_SHOWN_FOR);
        assert_eq!(faults[0].fields["error"], "journald's rate limit dropped 12 lines");
        assert_eq!(trouble.faults(&[], true, start + LOSS_SHOWN_FOR * 2), []);
        assert_eq!(trouble.lines_dropped, 12);
    }
}
