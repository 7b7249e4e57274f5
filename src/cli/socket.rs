//! One request to the running daemon.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::daemon::socket_path;
use crate::host::wait_until;
use crate::store::StateDir;

pub const TIMEOUT: Duration = Duration::from_secs(8);
const MAX_ANSWER_BYTES: u64 = 16 << 20;

pub struct Answer {
    /// It is absent if the answer is not HTTP.
    pub status: Option<u16>,
    pub body: String,
}

/// Asks through the socket in the state directory, which only root may enter.
pub fn ask(dir: &StateDir, request: &str) -> io::Result<Answer> {
    let open = File::open(dir.path())?;
    let stream = UnixStream::connect(socket_path(dir, &open))?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    exchange(stream, request)
}

pub fn exchange(mut stream: impl Read + Write, request: &str) -> io::Result<Answer> {
    stream.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes())?;
    let answer = io::read_to_string(stream.take(MAX_ANSWER_BYTES))?;
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
    Ok(Answer { status: head.split(' ').nth(1).and_then(|code| code.parse().ok()), body: body.into() })
}

/// Asks again while the daemon says that it cannot answer yet, as it does at its start and in a storm.
pub fn patiently<E>(ask: impl Fn() -> Result<Answer, E>) -> Result<Answer, E> {
    let is_settled =
        |answer: &Result<Answer, E>| !answer.as_ref().is_ok_and(|answer| answer.status == Some(503));
    let mut answer = ask();
    wait_until(TIMEOUT, || {
        if !is_settled(&answer) {
            answer = ask();
        }
        is_settled(&answer)
    });
    answer
}
