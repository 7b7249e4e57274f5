//! Reads entries and the data objects that hold their fields.

use std::fs::File;
use std::io;

use super::decompress::{Decompressor, MAX_FIELD_BYTES};
use super::format::{ENTRY_HEAD_BYTES, Layout, Object, damaged, u64_at};
use super::index::Index;
use super::select::{Claims, Entry, Field, HOSTNAME, MESSAGE, Selector};
use super::window::Window;
use crate::model::MAX_LINE_BYTES;

const MIN_STRIDE: usize = 4 * 1024;
const MAX_STRIDE: usize = 128 * 1024;
/// journald refuses an entry with more than about 1,024 fields.
const MAX_FIELDS: usize = 2048;
const MAX_COMPRESSED_FIELDS: usize = 8;
/// Enough for any unit name or hostname.
const SHORT_FIELD_BYTES: usize = 320;
const STRAY_READ_BYTES: usize = 640;
const KEPT_MESSAGE_BYTES: usize = MESSAGE.len() + MAX_LINE_BYTES;
const CACHE_BITS: u32 = 11;

/// Shared by all files.
pub struct Decoder {
    pub selector: Selector,
    pub decompressor: Decompressor,
    pub bytes_skipped: u64,
}

/// Where an entry's fields are.
#[derive(Clone, Copy, Default)]
struct Found {
    claims: Claims,
    message: Option<u64>,
    hostname: Option<u64>,
}

#[derive(Default)]
pub struct Objects {
    /// Moves through the file with the entries. An entry's new fields lie just before it.
    near: Window,
    /// Doubles as reading goes on, so that one new entry costs one small read.
    stride: usize,
    /// For fields that an entry shares with much older ones.
    stray: Window,
    /// What the data objects at some offsets hold. Most of an entry's fields are found here.
    cache: Vec<(u64, Field)>,
    /// The items that the last entry began with, and their sum. A unit's entries differ in little
    /// but their message, which as the newest object comes last.
    usual_items: Vec<u8>,
    usual: Found,
    items: Vec<u8>,
    compressed: Vec<u64>,
    /// The offset and the end of the last entry.
    previous: (u64, u64),
    hostname: (u64, String),
}

impl Objects {
    /// Call it when the file has grown.
    pub fn forget(&mut self) {
        self.near.forget();
        self.stray.forget();
        self.stride = 0;
    }

    /// The entry's fixed part, for a search.
    pub fn head(&mut self, file: &File, offset: u64) -> io::Result<&[u8]> {
        let head = self.bytes(file, offset, ENTRY_HEAD_BYTES)?;
        Object::Entry.body_bytes(head, offset).map(|_| head)
    }

    /// Reads ahead, given that the entry at `offset` is next.
    pub fn approach(&mut self, file: &File, offset: u64) -> io::Result<()> {
        let (previous, end) = self.previous;
        if offset <= previous {
            return Err(damaged("the list of entries is out of order"));
        }
        if previous == 0 || self.near.get(offset, ENTRY_HEAD_BYTES).is_some() {
            return Ok(());
        }
        self.stride = (self.stride * 2).clamp(MIN_STRIDE, MAX_STRIDE);
        let start = end.max(offset.saturating_sub(self.stride as u64 / 2));
        self.near.load(file, start, self.stride)
    }

    /// The entry at `offset`, if it counts.
    pub fn entry<'a>(
        &'a mut self,
        file: &File,
        layout: Layout,
        offset: u64,
        decoder: &'a mut Decoder,
    ) -> io::Result<Option<Entry<'a>>> {
        let found = self.fields(file, layout, offset, &mut decoder.selector);
        self.previous = (offset, offset + (ENTRY_HEAD_BYTES + self.items.len()) as u64);
        let found = found?;
        let Some(speaker) = found.claims.speaker() else { return Ok(None) };
        self.load_hostname(file, layout, found.hostname)?;
        let message = match found.message {
            Some(at) => {
                let (_, length) = self.data_head(file, layout, at)?;
                let kept = length.min(KEPT_MESSAGE_BYTES as u64);
                decoder.bytes_skipped = decoder.bytes_skipped.saturating_add(length - kept);
                let at = at + layout.data_head_bytes() as u64;
                match self.near.get(at, kept as usize) {
                    Some(payload) => payload,
                    None => self.stray.read(file, at, kept as usize, 0)?,
                }
            }
            None if self.unpack_message(file, layout, decoder)? => decoder.decompressor.output(),
            None => return Ok(None),
        };
        let hostname = found.hostname.map(|_| self.hostname.1.as_str());
        Ok(message.strip_prefix(MESSAGE).map(|message| Entry {
            speaker,
            is_about_unit: found.claims.is_about_unit(),
            tag: found.claims.tag,
            message,
            hostname,
            selector: &decoder.selector,
        }))
    }

    /// The `_HOSTNAME` of the entry at `offset`, whoever wrote it.
    pub fn hostname(
        &mut self,
        file: &File,
        layout: Layout,
        offset: u64,
        selector: &mut Selector,
    ) -> io::Result<Option<String>> {
        let at = self.fields(file, layout, offset, selector)?.hostname;
        self.load_hostname(file, layout, at)?;
        Ok(at.map(|_| self.hostname.1.clone()))
    }

    /// Whether each field of the file's last entry lists it as the last that has this field.
    pub fn is_indexed(&mut self, file: &File, layout: Layout, offset: u64) -> io::Result<bool> {
        for item in self.take_items(file, layout, offset)?.chunks_exact(layout.entry_item_bytes()) {
            let head = self.bytes(file, layout.offset(item), layout.data_head_bytes())?;
            let (first, chain, count) = (u64_at(head, 40), u64_at(head, 48), u64_at(head, 56));
            let last = match count.checked_sub(2) {
                Some(number) => Index::default().locate(file, layout, chain, number)?,
                None => Some(first),
            };
            if last != Some(offset) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// An entry's items, in the buffer that is kept for them.
    fn take_items(&mut self, file: &File, layout: Layout, offset: u64) -> io::Result<Vec<u8>> {
        let length = Object::Entry.body_bytes(self.bytes(file, offset, ENTRY_HEAD_BYTES)?, offset)?;
        if length > (MAX_FIELDS * layout.entry_item_bytes()) as u64 {
            return Err(damaged(format!("damaged object at byte {offset}")));
        }
        let mut items = std::mem::take(&mut self.items);
        items.clear();
        items.extend_from_slice(self.bytes(file, offset + ENTRY_HEAD_BYTES as u64, length as usize)?);
        Ok(items)
    }

    fn fields(
        &mut self,
        file: &File,
        layout: Layout,
        offset: u64,
        selector: &mut Selector,
    ) -> io::Result<Found> {
        let items = self.take_items(file, layout, offset)?;
        self.cache.resize(1 << CACHE_BITS, (u64::MAX, Field::Other));
        self.compressed.clear();
        if !items.starts_with(&self.usual_items) {
            self.usual_items.clear();
            self.usual = Found::default();
        }
        let (mut found, mut is_usual) = (self.usual, true);
        for item in items[self.usual_items.len()..].chunks_exact(layout.entry_item_bytes()) {
            let at = layout.offset(item);
            let field = match self.cache[slot(at)] {
                (cached, field) if cached == at => field,
                _ => self.classify(file, layout, at, selector)?,
            };
            match field {
                Field::Other => {}
                Field::Message => found.message = Some(at),
                Field::Hostname => found.hostname = Some(at),
                Field::Compressed => self.compressed.push(at),
                field => found.claims.add(field),
            }
            is_usual &= at < self.previous.0 && !matches!(field, Field::Message | Field::Compressed);
            if is_usual {
                self.usual_items.extend_from_slice(item);
                self.usual = found;
            }
        }
        self.items = items;
        Ok(found)
    }

    fn classify(
        &mut self,
        file: &File,
        layout: Layout,
        at: u64,
        selector: &mut Selector,
    ) -> io::Result<Field> {
        let field = match self.data_head(file, layout, at)? {
            (0, length) => selector.classify(self.short_payload(file, layout, at, length)?),
            _ => Field::Compressed,
        };
        // A field that is new with this entry is seldom seen again, and would evict one that is.
        if at < self.previous.0 || self.previous.0 == 0 {
            self.cache[slot(at)] = (at, field);
        }
        Ok(field)
    }

    /// Leaves the message in the decompressor, if one of the compressed fields is it.
    fn unpack_message(&mut self, file: &File, layout: Layout, decoder: &mut Decoder) -> io::Result<bool> {
        for tried in 0..self.compressed.len().min(MAX_COMPRESSED_FIELDS) {
            // The newest object is the likeliest.
            let at = self.compressed[self.compressed.len() - 1 - tried];
            let (method, length) = self.data_head(file, layout, at)?;
            let unpacked = length <= MAX_FIELD_BYTES as u64 && {
                let packed = self.bytes(file, at + layout.data_head_bytes() as u64, length as usize)?;
                decoder.decompressor.unpack(method, packed, KEPT_MESSAGE_BYTES)?
            };
            if !unpacked {
                decoder.bytes_skipped = decoder.bytes_skipped.saturating_add(length);
            } else if decoder.decompressor.output().starts_with(MESSAGE) {
                return Ok(true);
            } else {
                self.cache[slot(at)] = (at, Field::Other);
            }
        }
        Ok(false)
    }

    fn load_hostname(&mut self, file: &File, layout: Layout, at: Option<u64>) -> io::Result<()> {
        if let Some(at) = at.filter(|at| *at != self.hostname.0) {
            let (_, length) = self.data_head(file, layout, at)?;
            let name = self.short_payload(file, layout, at, length)?.strip_prefix(HOSTNAME);
            self.hostname = (at, String::from_utf8_lossy(name.unwrap_or_default()).into_owned());
        }
        Ok(())
    }

    /// A data object's compression, and the length of its payload.
    #[inline]
    fn data_head(&mut self, file: &File, layout: Layout, at: u64) -> io::Result<(u8, u64)> {
        let head = self.bytes(file, at, layout.data_head_bytes())?;
        Ok((head[1], Object::Data.body_bytes(head, at)?))
    }

    fn short_payload(&mut self, file: &File, layout: Layout, at: u64, length: u64) -> io::Result<&[u8]> {
        self.bytes(file, at + layout.data_head_bytes() as u64, length.min(SHORT_FIELD_BYTES as u64) as usize)
    }

    #[inline]
    fn bytes(&mut self, file: &File, offset: u64, length: usize) -> io::Result<&[u8]> {
        match self.near.get(offset, length) {
            Some(bytes) => Ok(bytes),
            None => self.stray.read(file, offset, length, STRAY_READ_BYTES),
        }
    }
}

/// Fibonacci hashing.
fn slot(offset: u64) -> usize {
    (offset.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - CACHE_BITS)) as usize
}
