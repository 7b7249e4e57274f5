//! Goes through the members of a tar or a zip.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use jiff::tz::Offset;
use zip::ZipArchive;

use super::copies::{self, Content};
use super::entry::Entry;
use super::meter::{Failing, Metered};
use super::output::Output;
use super::unpack::Unpacker;
use crate::source::bundle::node_files;
use crate::source::paths;
use std::path::{Path, PathBuf};

/// The tar crate holds a member's name and attributes in memory.
const MAX_TAR_HEADER_BYTES: u64 = 1 << 20;
const MAX_LINK_BYTES: u64 = 4096;
const MAX_SPOOLED_BYTES: u64 = 4 << 30;

pub fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar") && head[..257].contains(&0)
}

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
    pub fn tar(&mut self, archive: &Entry, input: &mut dyn Read) -> io::Result<()> {
        let header_allowance = Cell::new(MAX_TAR_HEADER_BYTES);
        let has_run_out = Cell::new(false);
        let mut tar = tar::Archive::new(Metered(Failing::new(input), |bytes| {
            has_run_out.set(bytes.is_empty());
            let left = header_allowance.get().checked_sub(bytes.len() as u64);
            left.map(|left| header_allowance.set(left))
                .ok_or_else(|| io::Error::other("a tar header is too long"))
        }));
        for member in tar.entries()? {
            let mut member = member?;
            header_allowance.set(u64::MAX);
            let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
            let (kind, modified) = (member.header().entry_type(), member.header().mtime().unwrap_or(0));
            let (bytes, mode) = (member.size(), member.header().mode().unwrap_or(0));
            if kind.is_dir() {
                self.copy(archive, &path, Content::Directory);
            } else if let Some(target) = member.link_name()?.filter(|_| kind.is_symlink()) {
                self.copy(archive, &path, Content::Link(target.into()));
            }
            // The holes in a sparse file cost the archive nothing.
            let mut content: Box<dyn Read> = match kind.is_gnu_sparse() {
                true => Box::new(self.allowance.limit(&mut member)),
                false => Box::new(&mut member),
            };
            if kind.is_file() || kind.is_gnu_sparse() {
                let start = self.copy_member(archive, &path, &mut content, bytes, mode)?;
                if bytes > 0 && paths::is_worth_reading(&path) {
                    let entry = archive.member(&path).modified(modified.try_into().unwrap_or(0));
                    self.tar_member(entry, &mut start.as_slice().chain(&mut content));
                }
            }
            io::copy(&mut content, &mut io::sink())?;
            header_allowance.set(MAX_TAR_HEADER_BYTES);
        }
        // The tar crate takes the end of its input for the end of the archive, which has a mark of its own.
        if has_run_out.get() { Err(io::Error::other("the archive is cut short")) } else { Ok(()) }
    }

    fn tar_member(&mut self, entry: Entry, content: &mut dyn Read) {
        let Some(workers) = self.workers else { return self.entry(&entry, content) };
        let allowance = self.allowance.clone();
        workers.pipe(content, move |content, output| {
            Unpacker { output, workers: None, allowance }.entry(&entry, content);
        });
    }

    pub fn zip(&mut self, archive: &Entry, file: File) -> io::Result<()> {
        let zip = ZipArchive::new(SharedFile { file: Arc::new(file), position: 0 })?;
        for index in 0..zip.len() {
            // Windows PowerShell's Compress-Archive divides paths with backslashes.
            let path = zip.name_for_index(index).unwrap_or_default().replace('\\', "/");
            let is_log = !path.ends_with('/') && paths::is_worth_reading(&path);
            if path.starts_with("__MACOSX/") || !(is_log || place_on_node(archive, &path).is_some()) {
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

    fn copy(&mut self, archive: &Entry, path: &str, content: Content<'_>) {
        if let Some((copies, (root, path))) = self.output.copies.zip(place_on_node(archive, path)) {
            copies.add(&root, &path, content);
        }
    }

    /// Copies a member if it is one of a node's files, and gives what it has read of it.
    fn copy_member(
        &mut self,
        archive: &Entry,
        path: &str,
        content: &mut dyn Read,
        bytes: u64,
        mode: u32,
    ) -> io::Result<Vec<u8>> {
        match place_on_node(archive, path) {
            Some((root, path)) => self.copy_file(&root, &path, content, bytes, mode),
            None => Ok(Vec::new()),
        }
    }

    pub fn copy_file(
        &mut self,
        root: &str,
        path: &Path,
        content: &mut dyn Read,
        bytes: u64,
        mode: u32,
    ) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        if let Some(copies) = self.output.copies {
            content.take(copies::MAX_FILE_BYTES).read_to_end(&mut start)?;
            copies.add(root, path, Content::File { start: &start, bytes, mode });
            if copies::is_of_kubernetes(path) {
                self.output.tally.add_node_files();
            }
        }
        Ok(start)
    }
}

/// The name of the tree that a member belongs to, and its path on the node.
fn place_on_node(archive: &Entry, path: &str) -> Option<(String, PathBuf)> {
    let path = path.trim_start_matches("./").trim_start_matches('/');
    let (root, path) = node_files::in_tree(path).or_else(|| node_files::relocated(path))?;
    Some((format!("{}/{root}", archive.name.replace(':', "/")).trim_end_matches('/').into(), path))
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
