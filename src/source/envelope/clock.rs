//! Gives a log's times the year and the zone that they leave out.

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::{Opened, Stamp, program};

/// Covers every zone, and a clock that is somewhat wrong.
const SLACK: SignedDuration = days(2);
const ZONE_STEP_SECONDS: i64 = 15 * 60;
const NEIGHBOUR_SECONDS: i64 = 60;

const fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * count)
}

/// It never changes, so a line's time does not depend on which other lines were looked at.
#[derive(Clone, Debug)]
pub struct Clock {
    zone: TimeZone,
    /// A time without a year lies in the twelve months before this.
    latest: DateTime,
    /// The log began without years, so one that turns up later must not tear it apart.
    ignores_years: bool,
    /// The zone that the log's first lines showed.
    shown_zone: Option<Offset>,
}

impl Clock {
    /// For a log that was written in `zone`, and not after `written`.
    pub fn new(zone: TimeZone, written: Timestamp) -> Self {
        Self {
            zone,
            latest: Offset::UTC.to_datetime(written).saturating_add(SLACK),
            ignores_years: false,
            shown_zone: None,
        }
    }

    /// For a log from anywhere, going by its first lines. With no clue its zone is UTC.
    pub fn fitted(head: &[Opened<'_>], written: Timestamp) -> Self {
        let mut stamps = Vec::new();
        for (outer, line) in head.iter().filter_map(|line| Some((line.stamp?, line))) {
            stamps.push(outer);
            // A syslog line may hold its time twice, the second time in full.
            let inner = (!outer.is_exact()).then(|| program::stamp(&line.text)).flatten();
            stamps.extend(inner.filter(Stamp::is_exact).into_iter().flat_map(|inner| [inner, outer]));
        }
        let between = stamps.array_windows().find_map(zone_between);
        let offset = between.or_else(|| stamps.iter().find_map(|stamp| stamp.offset));
        let mut clock = Self::new(TimeZone::fixed(offset.unwrap_or(Offset::UTC)), written);
        // Many programs write UTC in any zone, but syslog and journalctl write the local time.
        let is_local = |zone: &Offset| *zone != Offset::UTC || head.iter().any(|line| line.host.is_some());
        clock.shown_zone = between.or(offset.filter(is_local));

        let dated = stamps.iter().find(|stamp| stamp.has_year).map(|stamp| stamp.civil);
        if let Some(first) = dated.or_else(|| clock.with_year(stamps.first()?.civil)) {
            // The year must not turn over just after the log's start.
            clock.latest =
                clock.latest.clamp(first.saturating_add(days(30)), first.saturating_add(days(364)));
            clock.ignores_years = dated.is_none();
        }
        if let Some(dated) = dated {
            clock.latest = clock.latest.min(dated.saturating_add(days(300)));
        }
        clock
    }

    pub fn lacks_year(&self) -> bool {
        self.ignores_years
    }

    pub fn shown_zone(&self) -> Option<Offset> {
        self.shown_zone
    }

    pub fn time(&self, stamp: Stamp) -> Option<Timestamp> {
        if !stamp.has_year || self.ignores_years {
            return self.zone.to_timestamp(self.with_year(stamp.civil)?).ok();
        }
        match stamp.offset {
            Some(offset) => offset.to_timestamp(stamp.civil).ok(),
            None => self.zone.to_timestamp(stamp.civil).ok(),
        }
    }

    fn with_year(&self, civil: DateTime) -> Option<DateTime> {
        // Eight years reach a 29 February from anywhere.
        let years = (self.latest.year() - 8..=self.latest.year()).rev();
        years.filter_map(|year| civil.with().year(year).build().ok()).find(|dated| *dated <= self.latest)
    }
}

/// A time between two close ones is the same moment, so it shows the zone of whichever lacks one.
fn zone_between([before, middle, after]: &[Stamp; 3]) -> Option<Offset> {
    let is_close = after.civil.duration_since(before.civil).as_secs().abs() <= NEIGHBOUR_SECONDS;
    if !is_close || before.is_exact() != after.is_exact() || before.is_exact() == middle.is_exact() {
        return None;
    }
    let (exact, local) = if middle.is_exact() { (middle, before) } else { (before, middle) };
    let local = local.civil.with().year(exact.civil.year()).build().ok()?;
    let seconds = local.duration_since(exact.civil).as_secs() + i64::from(exact.offset?.seconds());
    let zone = (seconds + ZONE_STEP_SECONDS / 2).div_euclid(ZONE_STEP_SECONDS) * ZONE_STEP_SECONDS;
    let fits = (seconds - zone).abs() <= NEIGHBOUR_SECONDS && zone.abs() <= 14 * 3600;
    Offset::from_seconds(fits.then_some(zone as i32)?).ok()
}
