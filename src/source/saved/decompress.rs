//! Tells a compressed stream by its first bytes, and reads it in bounded memory.

use std::io::{self, BufReader, Read};

use lzma_rust2::XzReader;

/// Enough for `xz -9` and `zstd --long`.
const MAX_WINDOW_BYTES: u32 = 128 << 20;

/// A decoder for `input`, which starts with `head`, or none if it is not compressed.
pub fn decoder<'a>(head: &[u8], input: &'a mut dyn Read) -> io::Result<Option<Box<dyn Read + 'a>>> {
    Ok(Some(match head {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(input)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            let xz = XzReader::new_mem_limit(BufReader::new(input), true, MAX_WINDOW_BYTES / 1024);
            Box::new(Bounded(xz, |error| error.kind() == io::ErrorKind::OutOfMemory))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut zstd = zstd::Decoder::new(input)?;
            zstd.window_log_max(MAX_WINDOW_BYTES.ilog2())?;
            Box::new(Bounded(zstd, |error| error.to_string().contains("too much memory")))
        }
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            return Err(io::Error::other("bzip2 is not supported; unpack it first"));
        }
        _ => return Ok(None),
    }))
}

/// A decoder, and how to tell its error for a window that is too large.
struct Bounded<R>(R, fn(&io::Error) -> bool);

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let limit = MAX_WINDOW_BYTES >> 20;
        self.0.read(buffer).map_err(|error| match self.1(&error) {
            true => {
                io::Error::other(format!("it takes more than {limit} MiB to decompress; unpack it first"))
            }
            false => error,
        })
    }
}
