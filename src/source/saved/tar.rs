//! Goes through the members of a tar.

use std::cell::Cell;
use std::io::{self, Read};

use super::copies::Content;
use super::entry::Entry;
use super::meter::{Failing, Metered};
use super::unpack::Unpacker;
use crate::source::paths;

/// The tar crate holds a member's name and attributes in memory.
const MAX_TAR_HEADER_BYTES: u64 = 1 << 20;

pub fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar") && head[..257].contains(&0)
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
}
