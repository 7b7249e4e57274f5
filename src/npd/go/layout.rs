//! Go's time layouts, which spell a format as `Mon Jan 2 15:04:05 MST 2006` would be printed.

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// Of two that start alike, the longer comes first.
#[rustfmt::skip]
const ELEMENTS: [&str; 32] = [
    "January", "Jan", "Monday", "Mon", "MST", "2006", "002", "01", "02", "03", "04", "05", "06", "15", "1", "2",
    "__2", "_2", "3", "4", "5", "PM", "pm", "-070000", "-07:00:00", "-0700", "-07:00", "-07", "Z070000",
    "Z07:00:00", "Z0700", "Z07:00",
];

#[derive(Debug, PartialEq)]
enum Part {
    Element(&'static str),
    /// `.000` has this many digits, and `.999` any number or none.
    Fraction(Option<usize>),
    Text(char),
}

#[derive(Debug)]
pub struct Layout(Vec<Part>);

#[derive(Default)]
struct Reading<'a> {
    rest: &'a str,
    year: Option<i32>,
    month: Option<i32>,
    day: Option<i32>,
    day_of_year: Option<i32>,
    clock: [i32; 4],
    is_pm: Option<bool>,
    offset: Option<i32>,
}

impl Layout {
    pub fn new(mut layout: &str) -> Self {
        let mut parts = Vec::new();
        while let Some(first) = layout.chars().next() {
            let (part, length) =
                element(layout).or_else(|| fraction(layout)).unwrap_or((Part::Text(first), first.len_utf8()));
            parts.push(part);
            layout = &layout[length..];
        }
        parts.dedup_by(|a, b| (&*a, &*b) == (&Part::Text(' '), &Part::Text(' ')));
        Self(parts)
    }

    /// Whether it gives a day. Without one, every line is from the first of January.
    pub fn has_day(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Element("2" | "02" | "_2" | "002" | "__2")))
    }

    /// A time with no year is from this year, unless that would put it months ahead of `now`.
    pub fn parse(&self, text: &str, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
        let mut reading = Reading { rest: text, ..Reading::default() };
        for (index, part) in self.0.iter().enumerate() {
            match part {
                Part::Text(' ') => {
                    reading.rest = reading
                        .rest
                        .strip_prefix(' ')
                        .or(reading.rest.is_empty().then_some(""))?
                        .trim_start_matches(' ')
                }
                Part::Text(c) => reading.rest = reading.rest.strip_prefix(*c)?,
                Part::Fraction(wanted) => {
                    let digits = reading.fraction();
                    wanted.is_none_or(|wanted| wanted == digits).then_some(())?;
                }
                Part::Element(element) => {
                    reading.element(element)?;
                    if matches!(*element, "05" | "5")
                        && !matches!(self.0.get(index + 1), Some(Part::Fraction(_)))
                    {
                        reading.fraction();
                    }
                }
            }
        }
        reading.rest.is_empty().then_some(())?;
        let this_year = zone.to_datetime(now).year().into();
        let time = reading.time(reading.year.unwrap_or(this_year), zone)?;
        match reading.year.is_none() && time.duration_since(now) > SignedDuration::from_hours(30 * 24) {
            true => reading.time(this_year - 1, zone),
            false => Some(time),
        }
    }
}

fn element(layout: &str) -> Option<(Part, usize)> {
    let element = ELEMENTS.into_iter().chain(["Z07"]).find(|element| layout.starts_with(element))?;
    let is_word =
        matches!(element, "Jan" | "Mon") && layout[3..].starts_with(|c: char| c.is_ascii_lowercase());
    (!is_word && !layout.starts_with("_2006")).then_some((Part::Element(element), element.len()))
}

fn fraction(layout: &str) -> Option<(Part, usize)> {
    let digits = layout.strip_prefix(['.', ','])?;
    let digit = digits.chars().next().filter(|digit| matches!(digit, '0' | '9'))?;
    let rest = digits.trim_start_matches(digit);
    let count = digits.len() - rest.len();
    (!rest.starts_with(|c: char| c.is_ascii_digit()))
        .then_some((Part::Fraction((digit == '0').then_some(count)), count + 1))
}

impl Reading<'_> {
    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<i32> {
        let length = self.rest.bytes().take(max_digits).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        digits.parse().ok().filter(|_| length >= min_digits)
    }

    /// Gives the number of digits.
    fn fraction(&mut self) -> usize {
        let Some(digits) = self.rest.strip_prefix(['.', ',']) else { return 0 };
        let length = digits.bytes().take_while(u8::is_ascii_digit).count();
        if length > 0 {
            self.clock[3] = format!("{:0<9.9}", &digits[..length]).parse().unwrap_or_default();
            self.rest = &digits[length..];
        }
        length
    }

    /// Counts from 1.
    fn name(&mut self, names: &[&str], is_short: bool) -> Option<i32> {
        (1..).zip(names).find_map(|(number, name)| {
            let name = if is_short { &name[..3] } else { name };
            let (_, rest) =
                self.rest.split_at_checked(name.len()).filter(|(word, _)| word.eq_ignore_ascii_case(name))?;
            self.rest = rest;
            Some(number)
        })
    }

    fn element(&mut self, element: &str) -> Option<()> {
        if element.starts_with('_') {
            self.rest = self.rest.trim_start_matches(' ');
        }
        let min_digits = if element.starts_with('0') { element.len() } else { 1 };
        match element {
            "January" | "Jan" => self.month = Some(self.name(&MONTHS, element == "Jan")?),
            "Monday" | "Mon" => _ = self.name(&DAYS, element == "Mon")?,
            "2006" => self.year = Some(self.number(4, 4)?),
            "06" => {
                self.year = Some(self.number(2, 2).map(|year| year + if year < 69 { 2000 } else { 1900 })?)
            }
            "01" | "1" => self.month = Some(self.number(min_digits, 2)?),
            "02" | "2" | "_2" => self.day = Some(self.number(min_digits, 2)?),
            "002" | "__2" => self.day_of_year = Some(self.number(min_digits, 3)?),
            "15" | "03" | "3" => self.clock[0] = self.number(min_digits, 2)?,
            "04" | "4" => self.clock[1] = self.number(min_digits, 2)?,
            "05" | "5" => self.clock[2] = self.number(min_digits, 2)?,
            "PM" | "pm" => self.is_pm = Some(self.name(&["AM", "PM"], false)? == 2),
            // Any abbreviation but these two is taken for the node's own zone.
            "MST" if self.rest.starts_with(['+', '-']) => self.offset("-07")?,
            "MST" => {
                let (name, rest) =
                    self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_uppercase).count());
                (name.len() >= 3).then_some(())?;
                (self.offset, self.rest) = (self.offset.or(matches!(name, "UTC" | "GMT").then_some(0)), rest);
            }
            _ => self.offset(element)?,
        }
        Some(())
    }

    fn offset(&mut self, element: &str) -> Option<()> {
        // Go refuses a Z for `-07:00`, and so loses every line of a node that keeps UTC.
        if let Some(rest) = self.rest.strip_prefix('Z') {
            (self.offset, self.rest) = (Some(0), rest);
            return Some(());
        }
        let sign = if self.name(&["+", "-"], false)? == 1 { 1 } else { -1 };
        let mut seconds = 0;
        for unit in [3600, 60, 1].into_iter().take(element.bytes().filter(u8::is_ascii_digit).count() / 2) {
            if unit < 3600 && element.contains(':') {
                self.rest = self.rest.strip_prefix(':')?;
            }
            seconds += unit * self.number(2, 2)?;
        }
        self.offset = Some(sign * seconds);
        Some(())
    }

    fn time(&self, year: i32, zone: &TimeZone) -> Option<Timestamp> {
        let small = |number: i32| i8::try_from(number).ok();
        let [hour, minute, second, nanosecond] = self.clock;
        let hour = self.is_pm.map_or(hour, |is_pm| hour % 12 + if is_pm { 12 } else { 0 });
        let mut date =
            Date::new(year.try_into().ok()?, small(self.month.unwrap_or(1))?, small(self.day.unwrap_or(1))?)
                .ok()?;
        if let Some(day) = self.day_of_year {
            date = date.with().day_of_year(day.try_into().ok()?).build().ok()?;
        }
        let civil =
            date.to_datetime(Time::new(small(hour)?, small(minute)?, small(second)?, nanosecond).ok()?);
        match self.offset {
            Some(seconds) => Offset::from_seconds(seconds).ok()?.to_timestamp(civil).ok(),
            None => zone.to_timestamp(civil).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layouts_are_gos() {
        let (zone, now) = (TimeZone::fixed(jiff::tz::offset(2)), "2026-01-10T00:00:00Z".parse().unwrap());
        for (layout, text, expected) in [
            ("Jan _2 15:04:05", "Jan  9 08:01:02", Some("2026-01-09T06:01:02Z")),
            ("Jan _2 15:04:05", "Dec 31 23:59:59.5", Some("2025-12-31T21:59:59.5Z")),
            (
                "2006-01-02T15:04:05.999999999-07:00",
                "2026-03-04T05:06:07.25-01:30",
                Some("2026-03-04T06:36:07.25Z"),
            ),
            ("2006-01-02T15:04:05Z07:00", "2026-03-04T05:06:07Z", Some("2026-03-04T05:06:07Z")),
            ("0102 15:04:05.000000", "0109 10:00:00.000123", Some("2026-01-09T08:00:00.000123Z")),
            ("Mon, 02.01.06 3:04PM MST", "Fri, 09.01.26 12:30AM UTC", Some("2026-01-09T00:30:00Z")),
            ("_2006 002 -0700", "_2026 032 +0100", Some("2026-01-31T23:00:00Z")),
            ("Jan _2 15:04:05", "Jan  9 08:01:02 x", None),
            ("Jan _2 15:04:05", "Feb 30 08:01:02", None),
            ("15:04:05.000", "08:01:02.5", None),
            ("January 2", "Jé", None),
        ] {
            let expected = expected.map(|time| time.parse().unwrap());
            assert_eq!(Layout::new(layout).parse(text, &zone, now), expected, "{layout}: {text}");
        }
    }
}
