//! Shares the files, and the members of a large archive, among threads.

use std::fs::File;
use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Mutex, PoisonError};
use std::thread;

use indicatif::ProgressBar;

use super::entry::Entry;
use super::output::{Output, Tally};
use super::unpack::Unpacker;
use super::walk::{Found, Item};
use super::{Copies, SavedSink, Summary};
use crate::source::bundle::node_files;
use crate::source::journal;

/// A member of a tar reaches its thread in pieces, so that at most 2 MiB of it wait in memory.
const PIECE_BYTES: u64 = 128 << 10;
const WAITING_PIECES: usize = 16;

type Job = Box<dyn FnOnce(&mut Output<'_>) + Send>;

/// The way to the other threads.
pub struct Workers(SyncSender<Job>);

impl Workers {
    pub fn run(&self, job: impl FnOnce(&mut Output<'_>) + Send + 'static) {
        _ = self.0.send(Box::new(job));
    }

    /// Has another thread read `input`, as far as that thread wants to.
    pub fn pipe(
        &self,
        input: &mut dyn Read,
        job: impl FnOnce(&mut dyn Read, &mut Output<'_>) + Send + 'static,
    ) {
        let (sender, pieces) = mpsc::sync_channel(WAITING_PIECES);
        self.run(move |output| job(&mut Pipe { pieces, piece: io::Cursor::default() }, output));
        loop {
            let mut piece = Vec::with_capacity(PIECE_BYTES as usize);
            let result = Read::take(&mut *input, PIECE_BYTES).read_to_end(&mut piece);
            let is_wanted = piece.is_empty() || sender.send(Ok(piece)).is_ok();
            match result {
                Ok(1..) if is_wanted => {}
                Ok(_) => return,
                Err(error) => return drop(sender.send(Err(error))),
            }
        }
    }
}

struct Pipe {
    pieces: Receiver<io::Result<Vec<u8>>>,
    piece: io::Cursor<Vec<u8>>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            let Ok(piece) = self.pieces.recv() else { return Ok(0) };
            self.piece = io::Cursor::new(piece?);
        }
        self.piece.read(buffer)
    }
}

pub fn read(
    items: Vec<Item>,
    progress: &ProgressBar,
    sink: &mut dyn SavedSink,
    others: Vec<&mut (dyn SavedSink + Send)>,
    copies: Option<&Copies>,
) -> Tally {
    // A job is handed over only when a thread is free for it, so that no pipe waits for its reader.
    let (sender, jobs) = mpsc::sync_channel::<Job>(0);
    let jobs = &Mutex::new(jobs);
    let work = |sink: &mut (dyn SavedSink + Send)| {
        let mut output = Output::new(sink, copies);
        let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
        while let Some(job) = next() {
            job(&mut output);
        }
        output.tally
    };
    thread::scope(|scope| {
        // Where no thread can be had, this one reads everything.
        let spawn = |sink| thread::Builder::new().spawn_scoped(scope, move || work(sink)).ok();
        let threads: Vec<_> = others.into_iter().filter_map(spawn).collect();
        let workers = (!threads.is_empty()).then_some(Workers(sender));
        let share = items.iter().map(Item::bytes).sum::<u64>() / threads.len().max(1) as u64;
        let mut output = Output::new(sink, copies);
        for item in items {
            let progress = progress.clone();
            match &workers {
                Some(workers) if item.bytes() < share && !item.is_stream() => {
                    workers.run(move |output| read_item(&item, &progress, output, None));
                }
                // It is more than one thread's share, so if it is an archive its members are shared out.
                _ => read_item(&item, &progress, &mut output, workers.as_ref()),
            }
        }
        drop(workers);
        for thread in threads {
            output.tally.add(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        output.tally
    })
}

fn read_item(item: &Item, progress: &ProgressBar, output: &mut Output<'_>, workers: Option<&Workers>) {
    let mut open = |found: &Found| {
        let file = File::open(&found.path);
        file.inspect_err(|error| output.end_of_log(Summary::failed(found.path.display(), error))).ok()
    };
    match item {
        Item::Stdin => Unpacker::new(output, workers).stream(&Entry::given("-"), &mut io::stdin().lock()),
        Item::File(found) => {
            let Some(file) = open(found) else { return };
            Unpacker::new(output, workers).file(&found.entry(), file, progress);
        }
        Item::Journal(found) => {
            let named = |found: &Found| Some((found.path.display().to_string(), open(found)?));
            let files = found.iter().filter_map(named).collect();
            if let Some(first) = found.first() {
                Unpacker::new(output, None).journal(&first.entry(), |sink| journal::read_saved(files, sink));
            }
            progress.inc(item.bytes());
        }
        Item::Root(dir) => {
            output.copies.inspect(|copies| copies.add_root(dir));
            output.tally.add_node_files();
        }
        Item::NodeFile(found) => {
            let name = found.path.to_string_lossy();
            if let Some(((root, path), mut file)) = node_files::relocated(&name).zip(open(found)) {
                _ = Unpacker::new(output, None).copy_file(root, &path, &mut file, found.bytes, 0);
            }
        }
        Item::Unreadable(unread) => output.end_of_log(Summary::failed(&unread.source, &unread.error)),
    }
}
