//! Puts a bundle's logs on one clock. One that lacks a year or a zone would otherwise seem far older or
//! newer than the rest, and the faults of the older would seem long over.

use std::collections::BTreeMap;

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, ToSpan};

use crate::source::saved::Summary;

/// The logs that are being written when a bundle is made end within this of each other, in any zone.
const SAME_BUNDLE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// A collector takes about this long, and a Node's heartbeat is up to five minutes old.
const COLLECTING_SECONDS: std::ops::RangeInclusive<i64> = -240..=360;
/// The zones that are not a whole number of hours from UTC, in minutes.
const ODD_ZONES: [i64; 8] = [-210, 210, 270, 330, 345, 390, 570, 630];

/// What must be added to a log's times.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shift {
    years: i16,
    seconds: i64,
    /// The zone was not shown by any log, but taken from how far apart the logs end.
    pub estimated_zone: Option<Offset>,
}

impl Shift {
    pub fn apply(self, time: Timestamp) -> Timestamp {
        let dated = match self.years {
            0 => Ok(time),
            years => Offset::UTC
                .to_datetime(time)
                .checked_add(years.years())
                .and_then(|civil| Offset::UTC.to_timestamp(civil)),
        };
        dated.and_then(|time| time.checked_add(SignedDuration::from_secs(self.seconds))).unwrap_or(time)
    }
}

/// A shift for each of `logs`, which come with their nodes. `saved` is the newest time in the bundle's objects.
pub fn shifts(logs: &[(&Summary, Option<&str>)], saved: Option<Timestamp>) -> Vec<Shift> {
    let mut shifts = years(logs, saved);
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    // Logs that name no node are the only node's, if there is only one.
    let mut named = logs.iter().filter_map(|(_, node)| *node);
    let only = named.next().filter(|first| named.all(|other| other == *first));
    for (index, (log, node)) in logs.iter().enumerate().filter(|(_, (log, _))| log.end.is_some()) {
        by_node.entry(node.or(only)).or_default().push((index, *log));
    }
    by_node.values().for_each(|logs| zones(logs, saved, &mut shifts));
    shifts
}

fn years(logs: &[(&Summary, Option<&str>)], saved: Option<Timestamp>) -> Vec<Shift> {
    let dated = logs.iter().filter(|(log, _)| !log.dating.lacks_year).filter_map(|(log, _)| log.end).max();
    let unshifted = vec![Shift::default(); logs.len()];
    let Some(reference) = saved.or(dated) else { return unshifted };
    let year = |time| Offset::UTC.to_datetime(time).year();
    let shift = |log: &Summary| {
        let end = log.end.filter(|_| log.dating.lacks_year)?;
        let shifts =
            [1, 0, -1].map(|step| Shift { years: year(reference) - year(end) + step, ..Shift::default() });
        shifts.into_iter().find(|shift| shift.apply(end).duration_since(reference) <= SAME_BUNDLE)
    };
    let shifts: Vec<_> = logs.iter().map(|(log, _)| shift(log).unwrap_or_default()).collect();
    // If the only dated logs are old ones, such as an installer's, they say nothing of the year.
    let undated = logs.iter().zip(&shifts).filter(|((log, _), _)| log.dating.lacks_year && log.pod.is_none());
    let newest = undated.filter_map(|((log, _), shift)| Some(shift.apply(log.end?))).max();
    let is_apart =
        saved.is_none() && newest.is_some_and(|newest| reference.duration_since(newest) > SAME_BUNDLE);
    if is_apart { unshifted } else { shifts }
}

/// Sets the shifts of one node's logs, which come with their places in `shifts`.
fn zones(logs: &[(usize, &Summary)], saved: Option<Timestamp>, shifts: &mut [Shift]) {
    let end_of = |shifts: &[Shift], wanted: &dyn Fn(&Summary) -> bool| {
        logs.iter()
            .filter(|(_, log)| wanted(log))
            .filter_map(|(at, log)| Some(shifts[*at].apply(log.end?)))
            .max()
    };
    // A container has no zone of its own, so its local times are in UTC.
    let is_local = |log: &Summary| log.dating.lacks_zone && log.pod.is_none() && !log.dating.is_foreign;
    let zoned = logs
        .iter()
        .filter(|(_, log)| log.pod.is_none() && !log.dating.is_foreign && log.dating.zone.is_some());
    let shown = zoned
        .max_by_key(|(_, log)| (log.dating.zone != Some(Offset::UTC), log.end))
        .and_then(|(_, log)| log.dating.zone);
    let exact_end = end_of(shifts, &|log| !is_local(log) && !log.dating.is_foreign).max(saved);
    let estimate = || zone_near(end_of(shifts, &is_local)?.duration_since(exact_end?).as_secs());
    let estimated_zone = if shown.is_none() { estimate() } else { None };
    let seconds = shown.or(estimated_zone).map_or(0, |zone| -i64::from(zone.seconds()));
    for (at, _) in logs.iter().filter(|(_, log)| is_local(log)) {
        shifts[*at] = Shift { seconds, estimated_zone, ..shifts[*at] };
    }
    // Nothing shows the zone of a log from another machine, so it is taken to end with the node's.
    let ends =
        end_of(shifts, &|log| !log.dating.is_foreign).zip(end_of(shifts, &|log| log.dating.is_foreign));
    for (at, _) in logs.iter().filter(|(_, log)| log.dating.is_foreign) {
        shifts[*at].seconds = ends.map_or(0, |(own, foreign)| own.duration_since(foreign).as_secs());
    }
}

/// The zone other than UTC whose offset is about `seconds`.
fn zone_near(seconds: i64) -> Option<Offset> {
    let mut zones = (-11..=14).filter(|hours| *hours != 0).map(|hours| hours * 60).chain(ODD_ZONES);
    let minutes = zones.find(|minutes| COLLECTING_SECONDS.contains(&(seconds - minutes * 60)))?;
    Offset::from_seconds((minutes * 60).try_into().ok()?).ok()
}
