//! Readers that count, limit or look ahead.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A file may unpack to this much, and [`MAX_RATIO`] times its own size on top.
const FREE_BYTES: u64 = 512 << 20;
const MAX_RATIO: u64 = 200;
/// What a file holds is told from this much of it.
pub const HEAD_BYTES: usize = 32 << 10;

/// Shows a function what each read brought. The function may refuse it.
pub struct Metered<R, F: FnMut(&[u8]) -> io::Result<()>>(pub R, pub F);

impl<R: Read, F: FnMut(&[u8]) -> io::Result<()>> Read for Metered<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(&buffer[..count]).map(|()| count)
    }
}

/// How many more bytes may be unpacked from one file, by all the threads that read its members.
#[derive(Clone)]
pub struct Allowance(Arc<AtomicU64>);

impl Default for Allowance {
    fn default() -> Self {
        Self(Arc::new(AtomicU64::new(FREE_BYTES)))
    }
}

impl Allowance {
    pub fn earn(&self, packed_bytes: u64) {
        _ = self.0.try_update(Relaxed, Relaxed, |left| {
            Some(left.saturating_add(packed_bytes.saturating_mul(MAX_RATIO)))
        });
    }

    pub fn limit<R: Read>(&self, unpacked: R) -> impl Read + use<R> {
        let left = self.0.clone();
        Metered(unpacked, move |bytes| {
            match left.try_update(Relaxed, Relaxed, |left| left.checked_sub(bytes.len() as u64)) {
                Ok(_) => Ok(()),
                Err(_) => Err(io::Error::other(format!(
                    "stopped: it unpacks to more than {MAX_RATIO} times its size"
                ))),
            }
        })
    }
}

/// The start of `input`, and the rest. An error waits its turn, so a short damaged file is still read.
pub fn peek(input: &mut dyn Read) -> (Vec<u8>, impl Read) {
    let mut head = Vec::with_capacity(HEAD_BYTES);
    let mut failure = Read::take(&mut *input, HEAD_BYTES as u64).read_to_end(&mut head).err();
    // A terminal must not be asked again after its end.
    let rest = input.take(if head.len() == HEAD_BYTES { u64::MAX } else { 0 });
    (head, Metered(rest, move |_| failure.take().map_or(Ok(()), Err)))
}

/// Fails again at every read after its first failure, so that no reader above can swallow the error.
pub struct Failing<R> {
    input: R,
    failure: Option<String>,
}

impl<R> Failing<R> {
    pub fn new(input: R) -> Self {
        Self { input, failure: None }
    }
}

impl<R: Read> Read for Failing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(failure) = &self.failure {
            return Err(io::Error::other(failure.clone()));
        }
        self.input.read(buffer).inspect_err(|error| {
            self.failure = (error.kind() != io::ErrorKind::Interrupted).then(|| error.to_string());
        })
    }
}
