//! Peels compression and archives off a stream, by content rather than by name, and within limits.

use std::cell::Cell;
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::Timestamp;

use super::{Output, Unread, decompress, text};
use crate::model::{Origin, Trust};
use crate::source::bundle::Owner;
use crate::source::{envelope, journal, paths};

/// Each compression and each archive is a layer, so a `.tar.gz` has two.
const MAX_LAYERS: usize = 8;
/// A file may unpack to this much, and [`MAX_RATIO`] times its own size on top.
const FREE_BYTES: u64 = 512 << 20;
const MAX_RATIO: u64 = 200;
/// The tar crate holds a member's name and attributes in memory.
const MAX_TAR_HEADER_BYTES: u64 = 1 << 20;
const HEAD_BYTES: u64 = 4096;
/// Kubernetes is younger, so an earlier file time was made up by a build tool.
const YEAR_2014: i64 = 1_388_534_400;

/// A file, or a member of an archive.
pub struct Entry<'a> {
    pub name: &'a str,
    /// Named by the user, who should then hear why it was skipped.
    pub is_given: bool,
    /// No line in it is later than this.
    pub written: Timestamp,
}

impl<'a> Entry<'a> {
    pub fn given(name: &'a str) -> Self {
        Self { name, is_given: true, written: Timestamp::now() }
    }

    pub fn written(self, seconds: i64) -> Self {
        let modified = Timestamp::from_second(seconds).ok().filter(|_| seconds > YEAR_2014);
        Self { written: modified.map_or(self.written, |time| time.min(self.written)), ..self }
    }

    fn origin(&self) -> Origin {
        let pod = paths::pod(self.name).map(|(pod, _)| pod);
        Origin {
            name: self.name.into(),
            trust: if pod.is_some() { Trust::Workload } else { Trust::Node },
            pod,
        }
    }
}

pub struct Unpacker<'a, 'b> {
    output: &'a mut Output<'b>,
    /// How many more bytes may be unpacked. Reading the file itself earns more.
    allowance: &'a Cell<u64>,
}

impl Unpacker<'_, '_> {
    pub fn read(entry: &Entry<'_>, input: &mut dyn Read, output: &mut Output<'_>) {
        let allowance = &Cell::new(FREE_BYTES);
        let mut input = Metered(input, |count| {
            allowance.set(allowance.get().saturating_add(count * MAX_RATIO));
            Ok(())
        });
        Unpacker { output, allowance }.entry(entry, &mut input, 0);
    }

    fn entry(&mut self, entry: &Entry<'_>, input: &mut dyn Read, layers: usize) {
        if let Err(error) = self.peel(entry, input, layers) {
            self.output.fail(Unread::new(entry.name, error));
        }
    }

    fn peel(&mut self, entry: &Entry<'_>, input: &mut dyn Read, layers: usize) -> io::Result<()> {
        if layers > MAX_LAYERS {
            return Err(io::Error::other(format!(
                "skipped: it is packed more than {MAX_LAYERS} layers deep"
            )));
        }
        let (head, mut rest) = peek(input);
        let input = &mut head.as_slice().chain(&mut rest);
        if let Some(decoder) = decompress::decoder(&head, input)? {
            return self.peel(entry, &mut limited(decoder, self.allowance), layers + 1);
        }
        if is_tar(&head) { self.tar(entry, input, layers) } else { self.log(entry, &head, input) }
    }

    fn tar(&mut self, archive: &Entry<'_>, input: &mut dyn Read, layers: usize) -> io::Result<()> {
        let header_allowance = Cell::new(MAX_TAR_HEADER_BYTES);
        let mut tar = tar::Archive::new(Metered(input, |count| {
            spend(&header_allowance, count).ok_or_else(|| io::Error::other("a tar header is too long"))
        }));
        for member in tar.entries()? {
            let mut member = member?;
            header_allowance.set(u64::MAX);
            let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
            let name = format!("{}:{}", archive.name, path.trim_start_matches("./"));
            let (kind, modified) = (member.header().entry_type(), member.header().mtime().unwrap_or(0));
            // The holes in a sparse file cost the archive nothing.
            let mut content: Box<dyn Read> = match kind.is_gnu_sparse() {
                true => Box::new(limited(&mut member, self.allowance)),
                false => Box::new(&mut member),
            };
            if (kind.is_file() || kind.is_gnu_sparse()) && paths::may_be_log(&path) {
                let entry = Entry { name: &name, is_given: false, written: archive.written };
                self.entry(&entry.written(modified.try_into().unwrap_or(0)), &mut content, layers + 1);
            }
            io::copy(&mut content, &mut io::sink())?;
            header_allowance.set(MAX_TAR_HEADER_BYTES);
        }
        Ok(())
    }

    fn log(&mut self, entry: &Entry<'_>, head: &[u8], input: &mut dyn Read) -> io::Result<()> {
        if head.starts_with(journal::SIGNATURE) {
            let summary = journal::read_stream(entry.name, input, self.output.sink);
            self.output.end_of_log(summary);
            return Ok(());
        }
        let mut decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let (head, rest) = peek(&mut decoder);
        self.text(entry, &head, &mut head.as_slice().chain(rest))
    }

    fn text(&mut self, entry: &Entry<'_>, head: &[u8], input: &mut dyn Read) -> io::Result<()> {
        let is_export = envelope::journal::is_export(head);
        if !is_export && is_binary(head) {
            return if entry.is_given { Err(io::Error::other("it is not a text log")) } else { Ok(()) };
        }
        // A dump of objects or a configuration file, where a log would have an object on each line.
        let is_document = matches!(head, [b'{' | b'[', b'\n', ..] | [b'{' | b'[', b'\r', b'\n', ..]);
        let read = if !is_document || entry.is_given {
            if is_export { text::read_export } else { text::read }
        } else if memchr::memmem::find(head, br#""kind": "NodeList""#).is_some() {
            // `kubectl cluster-info dump` starts with its objects, and goes on with the pods' logs.
            text::read_pods
        } else {
            return Ok(());
        };
        let mut summary =
            read(&entry.origin(), &Owner::of(entry.name), entry.written, input, self.output.sink);
        if summary.lines == 0 && summary.unread.is_empty() && entry.is_given {
            summary.warnings.push(format!("{}: it is empty", entry.name));
        }
        self.output.end_of_log(summary);
        Ok(())
    }
}

/// Binary data has NULs all over it. A log has them only as one run, where a power cut left a hole.
fn is_binary(head: &[u8]) -> bool {
    head.chunk_by(|a, b| (*a == 0) == (*b == 0)).filter(|run| run[0] == 0).nth(1).is_some()
}

fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar") && head[..257].contains(&0)
}

/// The start of `input`, and the rest. An error waits its turn, so a short damaged file is still read.
fn peek(input: &mut dyn Read) -> (Vec<u8>, impl Read) {
    let mut head = Vec::with_capacity(HEAD_BYTES as usize);
    let mut failure = Read::take(&mut *input, HEAD_BYTES).read_to_end(&mut head).err();
    // A terminal must not be asked again after its end.
    let rest = input.take(if head.len() as u64 == HEAD_BYTES { u64::MAX } else { 0 });
    (head, Metered(rest, move |_| failure.take().map_or(Ok(()), Err)))
}

/// Tells a function how much each read brought. It may refuse.
struct Metered<R, F: FnMut(u64) -> io::Result<()>>(R, F);

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for Metered<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(count as u64).map(|()| count)
    }
}

fn spend(allowance: &Cell<u64>, count: u64) -> Option<()> {
    allowance.get().checked_sub(count).map(|left| allowance.set(left))
}

fn limited(input: impl Read, allowance: &Cell<u64>) -> impl Read {
    Metered(input, |count| {
        spend(allowance, count).ok_or_else(|| {
            io::Error::other(format!("stopped: it unpacks to more than {MAX_RATIO} times its size"))
        })
    })
}
