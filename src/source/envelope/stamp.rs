//! Times as logs write them, which is often without a year or a zone.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use super::word;

/// Stands in for a missing year, and lets 29 February through.
const LEAP_YEAR: i16 = 2000;

/// How each month's name starts. journalctl writes it in the user's language.
const MONTHS: [&[&str]; 12] = [
    &["jan", "jän", "ene", "gen", "sty", "янв"],
    &["feb", "fév", "fev", "lut", "фев"],
    &["mar", "mär", "mrt", "мар"],
    &["apr", "avr", "abr", "kwi", "апр"],
    &["may", "mai", "mei", "maj", "mag", "мая", "май"],
    &["jun", "juin", "giu", "cze", "июн"],
    &["jul", "juil", "lug", "июл"],
    &["aug", "aoû", "ago", "sie", "авг"],
    &["sep", "set", "wrz", "сен"],
    &["oct", "okt", "out", "ott", "paź", "окт"],
    &["nov", "ноя"],
    &["dec", "dez", "déc", "dic", "des", "gru", "дек"],
];

/// A [`Clock`](super::Clock) supplies what is missing. Each parser also returns the rest of its input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub(super) civil: DateTime,
    pub(super) has_year: bool,
    pub(super) offset: Option<Offset>,
}

impl From<Timestamp> for Stamp {
    fn from(time: Timestamp) -> Self {
        Self { civil: Offset::UTC.to_datetime(time), has_year: true, offset: Some(Offset::UTC) }
    }
}

impl Stamp {
    pub fn is_exact(&self) -> bool {
        self.offset.is_some()
    }

    fn new(year: Option<i16>, month: i8, day: i8, time: Time) -> Option<Self> {
        let date = Date::new(year.unwrap_or(LEAP_YEAR), month, day).ok()?;
        Some(Self { civil: date.to_datetime(time), has_year: year.is_some(), offset: None })
    }

    /// `2024-01-02T15:04:05.123+01:00`, also with a space, with slashes, or without a zone.
    pub(super) fn iso(text: &[u8]) -> Option<(Self, &[u8])> {
        let (&[_, _, _, _, b'-' | b'/', m, n, b'-' | b'/', d, e, b'T' | b' '], rest) =
            text.split_first_chunk()?
        else {
            return None;
        };
        let (time, rest) = time_of_day(rest)?;
        let stamp = Self::new(Some(year(text)?), pair(m, n)?, pair(d, e)?, time)?;
        Some(match offset(rest) {
            Some((offset, rest)) => (Self { offset: Some(offset), ..stamp }, rest),
            None => (stamp, rest),
        })
    }

    /// The whole of a record's time field: a count since 1970, ISO 8601, or Kibana's `Jan 2, 2024 @ 15:04:05.123`.
    /// A date such as `01/02/2024` is ambiguous, and gives none.
    pub fn of_field(text: &str) -> Option<Self> {
        let whole = |(stamp, rest): (Self, &[u8])| rest.is_empty().then_some(stamp);
        let kibana = || {
            let civil = DateTime::strptime("%b %d, %Y @ %H:%M:%S%.f", text).ok()?;
            Some(Self { civil, has_year: true, offset: None })
        };
        Self::iso(text.as_bytes()).or_else(|| Self::epoch(text.as_bytes())).and_then(whole).or_else(kibana)
    }

    /// A record's time with the finer fraction of a second that the line in it gives.
    pub fn refined_by(self, inner: Self) -> Self {
        let step = match self.civil.subsec_nanosecond() {
            0 => 1_000_000_000,
            nanos if nanos % 1_000_000 == 0 => 1_000_000,
            _ => 1,
        };
        let finer = inner.civil.subsec_nanosecond();
        let is_same = self.civil.second() == inner.civil.second()
            && finer - finer % step == self.civil.subsec_nanosecond();
        let civil = self.civil.with().subsec_nanosecond(finer).build().ok().filter(|_| is_same);
        Self { civil: civil.unwrap_or(self.civil), ..self }
    }

    /// `Jan02 15:04`, as `dmesg --human` writes it whenever the minute changes.
    pub(super) fn human(text: &[u8]) -> Option<(Self, &[u8])> {
        let (&[a, b, c, d, e, b' ', h, i, b':', m, n], rest) = text.split_first_chunk()? else { return None };
        let time = Time::new(pair(h, i)?, pair(m, n)?, 0, 0).ok()?;
        Some((Self::new(None, month(&[a, b, c])?, pair(if d == b' ' { b'0' } else { d }, e)?, time)?, rest))
    }

    /// `E0102 15:04:05.123456`
    pub(super) fn klog(text: &[u8]) -> Option<(Self, &[u8])> {
        let [b'I' | b'W' | b'E' | b'F', m, n, d, e, b' ', rest @ ..] = text else { return None };
        let (time, rest) = time_of_day(rest)?;
        Some((Self::new(None, pair(*m, *n)?, pair(*d, *e)?, time)?, rest))
    }

    /// `Jan  2 15:04:05`. There is no stamp if the month is in a language that is not known.
    pub(super) fn syslog(text: &[u8]) -> Option<(Option<Self>, &[u8])> {
        let (name, rest) = word(text);
        let (day, rest) = match rest.trim_ascii_start() {
            [d, b' ', rest @ ..] => (pair(b'0', *d)?, rest),
            [d, e, b' ', rest @ ..] => (pair(*d, *e)?, rest),
            _ => return None,
        };
        let (time, rest) = time_of_day(rest)?;
        Some((month(name).and_then(|month| Self::new(None, month, day, time)), rest))
    }

    /// `Tue Jan  2 15:04:05 2024`, as `dmesg -T` writes it.
    pub(super) fn ctime(text: &[u8]) -> Option<(Self, &[u8])> {
        let (stamp, rest) = Self::syslog(word(text).1)?;
        let civil = stamp?.civil.with().year(year(rest.strip_prefix(b" ")?)?).build().ok()?;
        Some((Self { civil, has_year: true, offset: None }, rest.get(5..)?))
    }

    /// A count since 1970, in seconds or, as its length shows, in milli-, micro- or nanoseconds.
    pub(super) fn epoch(text: &[u8]) -> Option<(Self, &[u8])> {
        let (whole, rest) = text.split_at(digits(text));
        let unit: i128 = match whole.len() {
            10 => 1_000_000_000,
            13 => 1_000_000,
            16 => 1_000,
            19 => 1,
            _ => return None,
        };
        let (billionths, rest) = fraction(rest);
        let nanos = i128::from(number(whole)) * unit + i128::from(billionths) * unit / 1_000_000_000;
        Some((Timestamp::from_nanosecond(nanos).ok()?.into(), rest))
    }
}

fn digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// Takes up to 19 digits.
fn number(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'))
}

fn pair(tens: u8, units: u8) -> Option<i8> {
    (tens.is_ascii_digit() && units.is_ascii_digit()).then(|| number(&[tens, units]) as i8)
}

/// Go writes an unset time as year 1.
fn year(text: &[u8]) -> Option<i16> {
    let year = (digits(text) == 4).then(|| number(&text[..4]) as i16)?;
    (1970..2200).contains(&year).then_some(year)
}

fn month(name: &[u8]) -> Option<i8> {
    // As in `12月`.
    if let count @ 1..=2 = digits(name) {
        return name.get(count).is_some_and(|next| !next.is_ascii()).then(|| number(&name[..count]) as i8);
    }
    let starts =
        |start: &&str| name.get(..start.len()).is_some_and(|n| n.eq_ignore_ascii_case(start.as_bytes()));
    let known = |names: &[&str]| names.iter().any(starts);
    let index = MONTHS.iter().position(|names| known(&names[..1]));
    Some(index.or_else(|| MONTHS.iter().position(|names| known(names)))? as i8 + 1)
}

/// In billionths.
fn fraction(text: &[u8]) -> (i32, &[u8]) {
    let [b'.' | b',', rest @ ..] = text else { return (0, text) };
    let count = digits(rest);
    let used = count.min(9);
    ((number(&rest[..used]) * 10_u64.pow(9 - used as u32)) as i32, &rest[count..])
}

fn time_of_day(text: &[u8]) -> Option<(Time, &[u8])> {
    let [h, i, b':', m, n, b':', s, t, rest @ ..] = text else { return None };
    let (nanos, rest) = fraction(rest);
    // A leap second is the 60th.
    Some((Time::new(pair(*h, *i)?, pair(*m, *n)?, pair(*s, *t)?.min(59), nanos).ok()?, rest))
}

fn offset(text: &[u8]) -> Option<(Offset, &[u8])> {
    match text {
        [b'Z', rest @ ..] | [b' ', b'U', b'T', b'C', rest @ ..] => Some((Offset::UTC, rest)),
        [sign @ (b'+' | b'-'), h, i, b':', m, n, rest @ ..]
        | [b' ', sign @ (b'+' | b'-'), h, i, m, n, rest @ ..]
        | [sign @ (b'+' | b'-'), h, i, m, n, rest @ ..] => {
            let seconds = i32::from(pair(*h, *i)?) * 3600 + i32::from(pair(*m, *n)?) * 60;
            Some((Offset::from_seconds(if *sign == b'-' { -seconds } else { seconds }).ok()?, rest))
        }
        _ => None,
    }
}
