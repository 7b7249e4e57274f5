//! Reads /dev/kmsg, whose records are `PRIORITY,NUMBER,MICROSECONDS,FLAGS;MESSAGE`.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::makedev;
use nix::time::{ClockId, clock_gettime};

use super::{Position, Reader, Watch, boot_id, root_with};
use crate::host::{Root, Waker};
use crate::model::MAX_LINE_BYTES;

const PATH: &str = "/dev/kmsg";
/// A read fails unless a whole record fits.
const RECORD_BYTES: usize = 8192;
const READS_PER_TURN: usize = 256;

pub struct Kmsg {
    file: File,
    /// The start of a record, which only a pipe or a file in the device's place can leave.
    pending: Vec<u8>,
    is_at_end: bool,
    since: Timestamp,
    boot: String,
    last: Option<u64>,
}

impl Kmsg {
    pub fn open(root: &Root, since: Timestamp, saved: Option<Position>) -> io::Result<Self> {
        let path = root_with(root, Path::new(PATH)).resolve(PATH)?;
        let found = path.metadata()?;
        // Containers that stand for a node put /dev/null or the console there, to please the kubelet.
        if found.file_type().is_char_device() && found.rdev() != makedev(1, 11) {
            return Err(io::Error::other(format!("{PATH} is another device")));
        }
        let file = File::options()
            .read(true)
            .custom_flags((OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits())
            .open(path)?;
        let boot = boot_id(root);
        let last = match saved {
            Some(Position::Kernel { boot: then, last, .. }) if then == boot => last,
            _ => None,
        };
        Ok(Self { file, pending: Vec::new(), is_at_end: false, since, boot, last })
    }

    fn read(&mut self, watch: &mut Watch) -> io::Result<bool> {
        // The kernel's stamps, like this clock, stand still while the machine is suspended.
        let running = clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from)?;
        let started = Timestamp::now().checked_sub(running).unwrap_or_default().as_microsecond();
        let mut buffer = [0; RECORD_BYTES];
        for _ in 0..READS_PER_TURN {
            let count = match self.file.read(&mut buffer) {
                // The kernel has overwritten records, and goes on with the oldest that it has.
                Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::Interrupted) => {
                    continue;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.is_at_end = false;
                    return Ok(false);
                }
                read => read?,
            };
            self.is_at_end = count == 0;
            if self.is_at_end {
                return Ok(false);
            }
            let mut bytes = std::mem::take(&mut self.pending);
            bytes.extend(&buffer[..count]);
            let mut start = 0;
            // A line that starts with a space continues the record.
            for end in memchr::memchr_iter(b'\n', &bytes).filter(|end| bytes.get(end + 1) != Some(&b' ')) {
                self.record(&bytes[start..end], started, watch);
                start = end + 1;
            }
            self.pending.extend(bytes[start..].iter().take(MAX_LINE_BYTES));
        }
        Ok(true)
    }

    fn record(&mut self, record: &[u8], started: i64, watch: &mut Watch) -> Option<()> {
        let (head, message) = record.split_at(memchr::memchr(b';', record)?);
        let mut fields = str::from_utf8(head).ok()?.split(',').skip(1);
        let number = Some(fields.next()?.parse().ok()?).filter(|number| Some(*number) > self.last)?;
        let micros = started.saturating_add(fields.next()?.parse().ok()?);
        self.last = Some(number);
        (micros >= self.since.as_microsecond()).then(|| watch.line(message[1..].trim_ascii(), micros))
    }
}

impl Reader for io::Result<Kmsg> {
    fn read(&mut self, watch: &mut Watch) -> io::Result<bool> {
        match self {
            Ok(kmsg) => kmsg.read(watch),
            Err(error) => Err(io::Error::other(format!("{PATH}: {error}, and the journal is not followed"))),
        }
    }

    fn wait(&mut self, _: &Waker) {
        match self {
            Ok(kmsg) if !kmsg.is_at_end => {
                _ = poll(&mut [PollFd::new(kmsg.file.as_fd(), PollFlags::POLLIN)], 5000_u16)
            }
            _ => std::thread::sleep(super::filelog::POLL_INTERVAL),
        }
    }

    fn position(&self) -> Position {
        match self {
            Ok(Kmsg { since, boot, last, .. }) => {
                Position::Kernel { since: *since, boot: boot.clone(), last: *last }
            }
            Err(_) => Position::Kernel { since: Timestamp::UNIX_EPOCH, boot: String::new(), last: None },
        }
    }
}
