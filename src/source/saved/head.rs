//! What the first lines of a log tell of all of it.

use jiff::Timestamp;
use jiff::tz::Offset;

use super::{Dating, pager};
use crate::source::envelope::{self, Clock, Opened, kernel};

/// A log's year, zone and envelope are judged by this many lines.
const HEAD_LINES: usize = 200;

/// How a log's times are read.
pub struct Timing {
    pub clock: Clock,
    pub dating: Dating,
    /// Whether the lines that it was fitted to had any time.
    pub is_timed: bool,
}

impl Timing {
    /// For a log that starts with `lines`, and was not written after `written`.
    pub fn fitted(lines: &[Opened<'_>], written: Timestamp) -> Self {
        let clock = Clock::fitted(lines, written);
        let stamps = || lines.iter().filter_map(|line| line.stamp);
        let zone = clock.shown_zone();
        let lacks_zone = zone.is_none() && !stamps().any(|stamp| stamp.is_exact());
        let dating = Dating { lacks_year: clock.lacks_year(), lacks_zone, zone, ..Dating::default() };
        Self { clock, dating, is_timed: stamps().next().is_some() }
    }

    /// Runtimes, the journal's dumps and log stores write UTC wherever the node is.
    pub fn of_records(lines: &[Opened<'_>], written: Timestamp) -> Self {
        let mut timing = Self::fitted(lines, written);
        timing.dating.zone.take_if(|zone| *zone == Offset::UTC);
        timing
    }
}

pub struct Head<'a> {
    /// Those that are not blank.
    pub lines: Vec<&'a [u8]>,
    pub opened: Vec<Opened<'a>>,
}

impl<'a> Head<'a> {
    pub fn of(text: &'a [u8]) -> Option<Self> {
        let lines = text.split(|byte| *byte == b'\n').map(envelope::trim).filter(|line| !line.is_empty());
        let lines: Vec<_> = lines.take(HEAD_LINES).collect();
        (!lines.is_empty())
            .then(|| Self { opened: lines.iter().copied().map(envelope::open).collect(), lines })
    }

    /// Whether its envelopes are of a kind that can split or encode the text.
    pub fn is_wrapped(&self) -> bool {
        self.opened.iter().any(|line| line.piece.is_some())
            || self.lines.iter().any(|line| line.starts_with(b"{"))
    }

    pub fn timing(&self, written: Timestamp) -> Timing {
        let stated = self.lines.iter().copied().find_map(envelope::journal::time_in_header);
        let fit = if self.is_wrapped() { Timing::of_records } else { Timing::fitted };
        let mut timing = fit(&self.opened, stated.unwrap_or(written));
        let dating = &mut timing.dating;
        dating.lacks_year &= stated.is_none();
        if self.lines.iter().any(|line| line.starts_with(b"-- ") && line.ends_with(b" UTC. --")) {
            (dating.lacks_zone, dating.zone) = (false, Some(Offset::UTC));
        }
        timing
    }

    /// The seconds since the boot of its first line, if it is what plain `dmesg` prints.
    pub fn uptime(&self) -> Option<f64> {
        kernel::uptime(self.lines.first()?)
    }

    pub fn is_unit_status(&self) -> bool {
        self.lines.iter().take(3).any(|line| line.starts_with(b"Loaded: "))
    }

    /// The width at which a pager has cut its lines, if one has.
    pub fn cut_width(&self) -> Option<usize> {
        let timed = self.lines.iter().zip(&self.opened).filter(|(_, opened)| opened.stamp.is_some());
        pager::cut_width(&timed.map(|(line, _)| *line).collect::<Vec<_>>()).filter(|_| !self.is_wrapped())
    }
}
