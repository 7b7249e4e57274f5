//! Recognises the lines into which a pod's quoted text runs on.
//!
//! A formatted klog message keeps the line breaks of its arguments, and each further line becomes a journal
//! entry of its own, which may start with a forged header. The pod cannot choose when those lines arrive,
//! though: the kubelet writes the whole record at once. So the quote is over only at a header that has the
//! kubelet's PID and a time that fits, and if the pod was running and could know the time, after a pause.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::Quote;
use crate::classify::blocks::{MAX_FOREIGN_LINES, Record};
use crate::classify::klog::Header;
use crate::model::Line;

const MAX_SPILLS: usize = 8;
/// The lines of one write reach the journal closer together than this.
const PAUSE: SignedDuration = SignedDuration::from_millis(10);
/// After this much silence a line is another record, even if it has no header or another PID.
const SILENCE: SignedDuration = SignedDuration::from_secs(2);
/// Every time zone differs from UTC by a multiple of this.
const ZONE_STEP: SignedDuration = SignedDuration::from_mins(15);
/// Ends a quote after a step back of the clock, when no line's time is later than the quote's.
const TIMEOUT: Duration = Duration::from_secs(10);

struct Spill {
    /// The record that began the quote, without its text.
    record: Record,
    header: Header,
    quote: Quote,
    last_arrival: Option<Timestamp>,
    needs_pause: bool,
    began: Instant,
}

#[derive(Default)]
pub struct Spills(Vec<Spill>);

impl Spills {
    pub fn is_open(&self) -> bool {
        !self.0.is_empty()
    }

    /// Notes that the lines after `line` may still be its quote.
    pub fn begin(&mut self, line: &Line<'_>, header: Header, quote: Quote) {
        if self.0.len() == MAX_SPILLS {
            self.0.remove(0);
        }
        self.0.push(Spill {
            record: Record::new(&Line { text: b"", ..*line }),
            header,
            needs_pause: quote.is_output && line.number == 0,
            quote,
            last_arrival: line.time,
            began: Instant::now(),
        });
    }

    /// The quote that `line` is part of, if any.
    pub fn quote_of(&mut self, line: &Line<'_>) -> Option<Quote> {
        let mut quote = None;
        self.0.retain_mut(|spill| {
            if !spill.record.has_same_writer(line) {
                spill.record.foreign_lines += 1;
                return spill.record.foreign_lines <= MAX_FOREIGN_LINES;
            }
            let header = Header::parse(line.text);
            if spill.ends_at(line, header) {
                return false;
            }
            // A pod gets one guess at the header.
            spill.needs_pause |= header.is_some();
            spill.last_arrival = spill.last_arrival.max(line.time);
            spill.record.foreign_lines = 0;
            quote = Some(spill.quote.clone());
            true
        });
        quote
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Spill {
    fn ends_at(&self, line: &Line<'_>, header: Option<Header>) -> bool {
        let is_saved = line.number > 0;
        let pause = line.time.zip(self.last_arrival).map(|(now, last)| now.duration_since(last));
        // A saved log may be pieced together from several, in any order.
        let is_apart = pause.is_some_and(|pause| pause > SILENCE || (is_saved && pause < -SILENCE));
        if is_apart || (!is_saved && self.began.elapsed() > TIMEOUT) {
            return true;
        }
        let Some(header) = header.filter(|header| header.pid == self.header.pid) else { return false };
        let (Some(arrival), Some(pause)) = (line.time, pause) else { return header.time >= self.header.time };
        // Syslog gives whole seconds, and a collector of saved logs may give milliseconds.
        let is_rounded = is_saved || arrival.subsec_nanosecond() == 0;
        let precision = SignedDuration::from_secs(is_rounded.into());
        // How long before its arrival the line says that it was written.
        let delay =
            (arrival.as_duration() + precision - header.time).as_nanos().rem_euclid(ZONE_STEP.as_nanos());
        if self.needs_pause {
            return pause >= PAUSE && delay <= (pause + 2 * precision).as_nanos();
        }
        header.time >= self.header.time && delay <= (SILENCE + precision).as_nanos()
    }
}
