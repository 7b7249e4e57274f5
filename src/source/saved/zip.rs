//! Goes through the members of a zip.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use flate2::bufread::DeflateDecoder;
use jiff::tz::Offset;
use zip::ZipArchive;

use super::copies::Content;
use super::entry::Entry;
use super::output::Output;
use super::unpack::Unpacker;
use crate::source::paths;

const MAX_LINK_BYTES: u64 = 4096;
const MAX_SPOOLED_BYTES: u64 = 4 << 30;

pub fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04")
}

/// A zip keeps its directory at its end, so one in a stream has to be copied to a file.
pub fn spool(input: &mut dyn Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()
        .map_err(|error| io::Error::other(format!("cannot make a temporary copy: {error}")))?;
    match io::copy(&mut input.take(MAX_SPOOLED_BYTES), &mut file)? {
        MAX_SPOOLED_BYTES => Err(io::Error::other("a zip of over 4 GiB must be unpacked first")),
        _ => Ok(file),
    }
}

impl Unpacker<'_, '_> {
    pub fn zip(&mut self, archive: &Entry, file: File) -> io::Result<()> {
        let file = SharedFile { file: Arc::new(file), position: 0 };
        let Ok(zip) = ZipArchive::new(file.clone()) else {
            self.salvage(archive, &mut BufReader::new(file));
            return Err(io::Error::other("the zip is cut short or damaged: its list of members is missing"));
        };
        for index in 0..zip.len() {
            // Windows PowerShell's Compress-Archive divides paths with backslashes.
            let path = zip.name_for_index(index).unwrap_or_default().replace('\\', "/");
            let is_log = !path.ends_with('/') && paths::is_worth_reading(&path);
            if path.starts_with("__MACOSX/") || !(is_log || archive.place_on_node(&path).is_some()) {
                continue;
            }
            let (archive, mut zip, allowance) = (archive.clone(), zip.clone(), self.allowance.clone());
            let job = move |output: &mut Output<'_>| {
                let mut unpacker = Unpacker { output, workers: None, allowance };
                let result = unpacker.zip_member(&archive, &path, &mut zip, index);
                unpacker.report(&archive.member(&path), result);
            };
            match self.workers {
                Some(workers) => workers.run(job),
                None => job(self.output),
            }
        }
        Ok(())
    }

    fn zip_member(
        &mut self,
        archive: &Entry,
        path: &str,
        zip: &mut ZipArchive<SharedFile>,
        index: usize,
    ) -> io::Result<()> {
        let mut member = zip.by_index(index)?;
        if member.is_dir() {
            self.copy(archive, path, Content::Directory);
        } else if member.is_symlink() {
            self.copy(
                archive,
                path,
                Content::Link(io::read_to_string((&mut member).take(MAX_LINK_BYTES))?.into()),
            );
        } else {
            let entry = archive.member(path).modified(member.last_modified().and_then(seconds).unwrap_or(0));
            let (bytes, mode) = (member.size(), member.unix_mode().unwrap_or(0o755));
            let mut content = self.allowance.limit(member);
            let start = self.copy_member(archive, path, &mut content, bytes, mode)?;
            if paths::is_worth_reading(path) {
                self.entry(&entry, &mut start.as_slice().chain(content));
            }
        }
        Ok(())
    }

    /// Reads the members of a zip that has lost its end, as when `talosctl support` is interrupted. The
    /// zip crate cannot, since Go leaves their sizes out of their headers, but deflate marks its own end.
    fn salvage(&mut self, archive: &Entry, input: &mut dyn BufRead) {
        while let Ok(Some((path, stored_bytes))) = next_header(input) {
            let mut content: Box<dyn Read> = match stored_bytes {
                Some(bytes) => Box::new(Read::take(&mut *input, bytes)),
                None => Box::new(self.allowance.limit(DeflateDecoder::new(&mut *input))),
            };
            if paths::is_worth_reading(&path) {
                self.entry(&archive.member(&path), &mut content);
            }
            if io::copy(&mut content, &mut io::sink()).is_err() {
                return;
            }
        }
    }
}

/// The path in the next member's header, and the member's size if it is not deflated.
fn next_header(input: &mut dyn BufRead) -> io::Result<Option<(String, Option<u64>)>> {
    /// The sizes that follow a member take at most this much.
    const MAX_DESCRIPTOR_BYTES: usize = 24;
    const DEFLATE: u16 = 8;
    let mut header = [0; 30];
    input.read_exact(&mut header)?;
    for _ in 0..MAX_DESCRIPTOR_BYTES {
        if !is_zip(&header) {
            header.rotate_left(1);
            input.read_exact(&mut header[29..])?;
        }
    }
    let number = |at: usize| u16::from_le_bytes([header[at], header[at + 1]]);
    let (method, path_bytes, extra_bytes) = (number(8), usize::from(number(26)), usize::from(number(28)));
    let size = u64::from(number(18)) | u64::from(number(20)) << 16;
    let mut fields = vec![0; path_bytes + extra_bytes];
    input.read_exact(&mut fields)?;
    let path = String::from_utf8_lossy(&fields[..path_bytes]).into_owned();
    Ok(is_zip(&header).then_some((path, (method != DEFLATE).then_some(size))))
}

/// A zip's times have no zone, but they only have to give the year.
fn seconds(time: zip::DateTime) -> Option<i64> {
    let date =
        jiff::civil::Date::new(time.year().try_into().ok()?, time.month() as i8, time.day() as i8).ok()?;
    Some(Offset::UTC.to_timestamp(date.at(23, 59, 59, 0)).ok()?.as_second())
}

/// A file with a position of its own for each clone, so that threads can read it at once.
#[derive(Clone)]
struct SharedFile {
    file: Arc<File>,
    position: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|count| self.position += *count as u64)
    }
}

impl Seek for SharedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.file.metadata()?.len().checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
