//! The fallback for a file with a feature newer than this reader: `journalctl` exports its entries.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use super::file::Entries;
use super::format::{Header, Stamp, damaged, parse_id};
use super::objects::Decoder;
use super::position::Floor;
use super::select::{Claims, Entry, Field, HOSTNAME, MESSAGE, Selector};
use crate::host::exec::{self, Stream};
use crate::model::MAX_LINE_BYTES;

const FIELDS: &str =
    "--output-fields=MESSAGE,_HOSTNAME,_SYSTEMD_UNIT,_TRANSPORT,_AUDIT_TYPE,_PID,UNIT,CONTAINER_ID";
const MAX_FIELDS: usize = 32;
const KEPT_FIELD_BYTES: u64 = (MESSAGE.len() + MAX_LINE_BYTES) as u64;
/// `journalctl` reads one local file, so a silence this long means that it hangs.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// Its place is the sequence number of the last entry that was read.
pub struct Export {
    file: File,
    header: Header,
    place: u64,
    floor: Option<Floor>,
    /// The file's last sequence number when `journalctl` was last started.
    exported: u64,
    run: Option<BufReader<Stream>>,
    fields: Vec<Vec<u8>>,
    next: Option<Stamp>,
    newest: Option<(Stamp, String)>,
    failure: Option<String>,
}

impl Export {
    pub fn new(file: File, header: Header) -> Self {
        let (floor, run, fields, next, newest, failure) = Default::default();
        Self { file, header, place: 0, exported: 0, floor, run, fields, next, newest, failure }
    }

    fn start(&mut self) -> io::Result<BufReader<Stream>> {
        self.exported = self.header.tail.seqnum;
        let mut command = exec::own_command("journalctl").map_err(io::Error::other)?;
        command.args(["--file=-", "--output=export", "--all", FIELDS]);
        match self.floor {
            _ if self.place > 0 => {
                command.arg(format!("--cursor=s={:032x};i={:x}", self.header.sequence, self.place))
            }
            Some(Floor::Since(micros)) => command.arg(format!("--since=@{}", micros / 1_000_000)),
            _ => &mut command,
        };
        Stream::start(command, self.file.try_clone()?, IDLE_TIMEOUT).map(BufReader::new)
    }

    fn advance(&mut self) -> io::Result<Option<Stamp>> {
        let mut run = match self.run.take() {
            Some(run) => run,
            None if self.header.tail.seqnum > self.place.max(self.exported) => self.start()?,
            None => return Ok(None),
        };
        while read_entry(&mut run, &mut self.fields)? {
            let stamp = stamp(&self.fields).ok_or_else(|| damaged("an entry has no cursor"))?;
            if let Some(name) = self.fields.iter().find_map(|field| field.strip_prefix(HOSTNAME)) {
                self.newest = Some((stamp, String::from_utf8_lossy(name).into_owned()));
            }
            if stamp.seqnum > self.place && self.floor.is_none_or(|floor| floor.admits(&stamp)) {
                (self.run, self.floor) = (Some(run), None);
                return Ok(Some(stamp));
            }
            self.place = self.place.max(stamp.seqnum);
        }
        self.place = self.place.max(self.exported);
        Ok(None)
    }
}

impl Entries for Export {
    fn place(&self) -> u64 {
        self.place
    }

    fn resume(&mut self, place: u64) {
        self.place = place;
    }

    fn seek(&mut self, floor: &Floor) -> Option<Stamp> {
        self.floor = Some(*floor);
        let skipped = Some(self.header.tail).filter(|tail| !floor.admits(tail));
        self.place = skipped.map_or(0, |tail| tail.seqnum);
        skipped
    }

    fn refresh(&mut self) -> io::Result<()> {
        self.header = Header::read(&self.file)?;
        Ok(())
    }

    fn peek(&mut self) -> io::Result<Option<Stamp>> {
        if self.next.is_none() && self.failure.is_none() {
            self.next = self.advance().map_err(|error| {
                let flags = self.header.unknown_flags();
                let failure =
                    format!("its format is unknown (flags {flags:#x}), and journalctl failed: {error}");
                io::Error::other(self.failure.insert(failure).clone())
            })?;
        }
        Ok(self.next)
    }

    fn take<'a>(&'a mut self, decoder: &'a mut Decoder) -> io::Result<Option<Entry<'a>>> {
        self.place = self.next.take().map_or(self.place, |stamp| stamp.seqnum);
        let (mut claims, mut message, mut hostname) = (Claims::default(), None, None);
        for field in &self.fields {
            match decoder.selector.classify(field) {
                Field::Message => message = field.strip_prefix(MESSAGE),
                Field::Hostname => hostname = str::from_utf8(&field[HOSTNAME.len()..]).ok(),
                field => claims.add(field),
            }
        }
        let selector = &decoder.selector;
        Ok(claims.speaker().zip(message).map(|(speaker, message)| Entry {
            speaker,
            is_about_unit: claims.is_about_unit(),
            tag: claims.tag,
            message,
            hostname,
            selector,
        }))
    }

    fn newest(&mut self, _: &mut Selector) -> Option<(Stamp, String)> {
        self.newest.clone()
    }

    fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}

/// Reads one entry's fields as `NAME=value`. Returns false at the end.
fn read_entry(input: &mut impl BufRead, fields: &mut Vec<Vec<u8>>) -> io::Result<bool> {
    fields.clear();
    loop {
        let mut field = Vec::new();
        input.take(KEPT_FIELD_BYTES).read_until(b'\n', &mut field)?;
        if field.pop_if(|last| *last == b'\n').is_none() {
            input.skip_until(b'\n')?;
        }
        if field.is_empty() {
            return Ok(!fields.is_empty());
        }
        // A value that is not plain text follows on the next line, after its length.
        if !field.contains(&b'=') {
            let mut length = [0; 8];
            input.read_exact(&mut length)?;
            let mut value = input.take(u64::from_le_bytes(length));
            field.push(b'=');
            (&mut value).take(MAX_LINE_BYTES as u64).read_to_end(&mut field)?;
            io::copy(&mut value, &mut io::sink())?;
            input.skip_until(b'\n')?;
        }
        if fields.len() < MAX_FIELDS {
            fields.push(field);
        }
    }
}

fn stamp(fields: &[Vec<u8>]) -> Option<Stamp> {
    let cursor = str::from_utf8(fields.first()?.strip_prefix(b"__CURSOR=")?).ok()?;
    let part = |name: &str| parse_id(cursor.split(';').find_map(|part| part.strip_prefix(name))?);
    Some(Stamp {
        sequence: part("s=")?,
        seqnum: part("i=")?,
        boot: part("b=")?,
        monotonic: part("m=")?,
        realtime: part("t=")?,
    })
}
