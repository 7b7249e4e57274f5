//! Arithmetic on times that cannot overflow, whatever a log claims.

use std::time::Duration;

use jiff::Timestamp;

/// The time of a line that has none.
pub const UNTIMED: Timestamp = Timestamp::UNIX_EPOCH;

pub fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

pub fn before(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_sub(duration).unwrap_or(Timestamp::MIN)
}

/// This is zero if `end` is the earlier one.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}
