//! Keeps signals compressed until they are replayed, and in a temporary file once they are many.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;

use crate::model::{Evidence, Fields, PodRef, Signal};

const MAX_BYTES_IN_MEMORY: usize = 2 << 20;

/// The index of a signal's template, and the parts in which it differs from that.
type Row = (usize, Option<(i64, i32)>, Option<PodRef>, Fields, Vec<Evidence>);

#[derive(Default)]
pub struct Store(Mutex<Space>);

#[derive(Default)]
struct Space {
    bytes_in_memory: usize,
    file: Option<File>,
    file_bytes: u64,
}

enum Block {
    InMemory(Box<[u8]>),
    InFile { offset: u64, bytes: usize },
}

impl Store {
    fn keep(&self, rows: &[u8]) -> Block {
        let packed = lz4_flex::compress_prepend_size(rows);
        let space = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if space.bytes_in_memory > MAX_BYTES_IN_MEMORY {
            space.file = space.file.take().or_else(|| tempfile::tempfile().ok());
            let (offset, bytes) = (space.file_bytes, packed.len());
            // On a full or read-only disk they stay in memory, since that is when a diagnosis is needed.
            if space.file.as_ref().is_some_and(|file| file.write_all_at(&packed, offset).is_ok()) {
                space.file_bytes += bytes as u64;
                return Block::InFile { offset, bytes };
            }
        }
        space.bytes_in_memory += packed.len();
        Block::InMemory(packed.into())
    }

    fn rows(&self, block: &Block) -> io::Result<Vec<u8>> {
        let mut read = Vec::new();
        let packed = match block {
            Block::InMemory(packed) => &packed[..],
            Block::InFile { offset, bytes } => {
                read.resize(*bytes, 0);
                let space = self.0.lock().unwrap_or_else(PoisonError::into_inner);
                space.file.as_ref().ok_or(io::ErrorKind::NotFound)?.read_exact_at(&mut read, *offset)?;
                &read
            }
        };
        lz4_flex::decompress_size_prepended(packed).map_err(io::Error::other)
    }
}

/// The signals of one host in one log, in their order.
#[derive(Default)]
pub struct Signals {
    /// There is one for each rule that has matched.
    templates: Vec<Signal>,
    blocks: Vec<Block>,
    pending: Vec<u8>,
}

impl Signals {
    /// Returns how many bytes it has added to those that wait for [`Signals::pack`].
    pub fn push(&mut self, mut signal: Signal) -> usize {
        let time = signal.time.take().map(|time| (time.as_second(), time.subsec_nanosecond()));
        let (pod, fields) = (signal.pod.take(), std::mem::take(&mut signal.fields));
        let evidence = std::mem::take(&mut signal.evidence);
        let template = self.templates.iter().position(|template| *template == signal).unwrap_or_else(|| {
            self.templates.reserve_exact(1);
            self.templates.push(signal);
            self.templates.len() - 1
        });
        let (row, before): (Row, _) = ((template, time, pod, fields, evidence), self.pending.len());
        // Strings and numbers can always be written to memory.
        self.pending = postcard::to_extend(&row, std::mem::take(&mut self.pending)).unwrap_or_default();
        self.pending.len() - before
    }

    pub fn pack(&mut self, store: &Store) {
        if !self.pending.is_empty() {
            self.blocks.push(store.keep(&std::mem::take(&mut self.pending)));
        }
    }

    pub fn replay(&self, store: &Store, mut take: impl FnMut(Signal)) -> io::Result<()> {
        for block in &self.blocks {
            let rows = store.rows(block)?;
            let mut rest = &rows[..];
            while !rest.is_empty() {
                let (template, time, pod, fields, evidence);
                ((template, time, pod, fields, evidence), rest) =
                    postcard::take_from_bytes::<Row>(rest).map_err(io::Error::other)?;
                let time = time.and_then(|(second, nanosecond)| Timestamp::new(second, nanosecond).ok());
                let template = self.templates.get(template).ok_or(io::ErrorKind::InvalidData)?;
                take(Signal { time, pod, fields, evidence, ..template.clone() });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Meaning, Trust};

    #[test]
    fn signals_come_back_as_they_were_also_from_the_file() {
        let mut random = fastrand::Rng::with_seed(1);
        let signal = |second: i64| Signal {
            meaning: Meaning::Recovery(vec![(second % 3).to_string()]),
            fields: [("noise".into(), (0..40_000).map(|_| random.alphanumeric()).collect())].into(),
            time: Timestamp::new(second, 7).ok(),
            trust: Trust::Node,
            pod: None,
            evidence: vec![Evidence { source: "a:1".into(), text: "\"it\"\nbroke".into() }],
        };
        let (store, mut signals, sent) =
            (Store::default(), Signals::default(), Vec::from_iter((0..70).map(signal)));
        for signal in &sent {
            signals.push(signal.clone());
            signals.pack(&store);
        }
        assert!(matches!(signals.blocks.last(), Some(Block::InFile { .. })));
        let mut replayed = Vec::new();
        signals.replay(&store, |signal| replayed.push(signal)).unwrap();
        assert!(replayed == sent);
    }
}
