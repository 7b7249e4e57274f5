//! Runs a program to its end, within a time and a size, and collects what it prints.

use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::group::{Exit, Group};

/// A user's script that prints more than this is killed.
pub const MAX_SCRIPT_OUTPUT_BYTES: usize = 1 << 20;
/// A pipe's capacity, so that one turn empties a pipe whose writer has ended.
const BYTES_PER_TURN: u64 = 64 << 10;
/// Past this a pipe is no longer read. Its writer then blocks, and costs no more processor time.
const MAX_DISCARDED_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub timeout: Duration,
    /// More than this on standard output ends the job. More on standard error is discarded.
    pub max_output_bytes: usize,
    /// Whether the job lasts while a descendant holds its output open, as it does under Go's `exec`.
    /// If not, descendants are killed as soon as the program itself ends.
    pub waits_for_descendants: bool,
}

impl Limits {
    pub const fn new(timeout: Duration, max_output_bytes: usize) -> Self {
        Self { timeout, max_output_bytes, waits_for_descendants: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Exited(Exit),
    TimedOut,
    Flooded,
}

#[derive(Debug)]
pub struct Output {
    pub end: End,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    /// The standard output of a program that succeeded.
    pub fn into_success(self) -> io::Result<Vec<u8>> {
        match self.end {
            End::Exited(Exit::SUCCESS) => Ok(self.stdout),
            End::Exited(exit) => Err(io::Error::other(exit.to_string())),
            End::TimedOut => Err(ErrorKind::TimedOut.into()),
            End::Flooded => Err(io::Error::other("it printed too much")),
        }
    }
}

/// Runs a program with no input, and blocks until it ends or is ended.
pub fn run(command: Command, limits: Limits) -> io::Result<Output> {
    let mut job = Job::start(command, b"", limits)?;
    loop {
        if let Some(output) = job.wait(job.deadline)? {
            return Ok(output);
        }
    }
}

/// A running program. Dropping it kills the program and its process group.
pub struct Job {
    group: Group,
    limits: Limits,
    deadline: Instant,
    stdout: Capture,
    stderr: Capture,
}

impl Job {
    /// `input` must fit in a pipe, which holds at least 4 KiB.
    pub fn start(mut command: Command, input: &[u8], limits: Limits) -> io::Result<Self> {
        let ((stdin, mut request), stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        fcntl(&request, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        request.write_all(input)?;
        drop(request);
        command.stdin(stdin).stdout(stdout.1).stderr(stderr.1);
        let (stdout, stderr) = (Capture::new(stdout.0)?, Capture::new(stderr.0)?);
        let group = Group::spawn(command)?;
        Ok(Self { group, limits, deadline: Instant::now() + limits.timeout, stdout, stderr })
    }

    /// Gives nothing if the program is still at work at `until`.
    pub fn wait(&mut self, until: Instant) -> io::Result<Option<Output>> {
        loop {
            // The exit is looked at first, so that all that was printed before it is read.
            let exit = self.group.exit()?;
            self.stdout.read(self.limits.max_output_bytes);
            self.stderr.read(self.limits.max_output_bytes);
            let is_closed = self.stdout.is_closed && self.stderr.is_closed;
            let now = Instant::now();
            let end = match exit {
                _ if self.stdout.discarded > 0 => End::Flooded,
                Some(exit) if is_closed || !self.limits.waits_for_descendants => End::Exited(exit),
                _ if now >= self.deadline => End::TimedOut,
                _ if now >= until => return Ok(None),
                _ => {
                    self.pause(is_closed);
                    continue;
                }
            };
            let [stdout, stderr] = [&mut self.stdout.bytes, &mut self.stderr.bytes].map(std::mem::take);
            return Ok(Some(Output { end, stdout, stderr }));
        }
    }

    /// Output ends the pause at once. An exit sends no event on old kernels, so the pause is short, and
    /// shorter still when the pipes have closed, which is usually just before the exit.
    fn pause(&self, is_closed: bool) {
        let open = [&self.stdout, &self.stderr].into_iter().filter(|capture| capture.is_read());
        let mut pipes: Vec<_> = open.map(|it| PollFd::new(it.pipe.as_fd(), PollFlags::POLLIN)).collect();
        _ = poll(&mut pipes, PollTimeout::from(if is_closed { 2_u8 } else { 20 }));
    }
}

struct Capture {
    pipe: PipeReader,
    bytes: Vec<u8>,
    discarded: u64,
    is_closed: bool,
}

impl Capture {
    fn new(pipe: PipeReader) -> io::Result<Self> {
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { pipe, bytes: Vec::new(), discarded: 0, is_closed: false })
    }

    fn is_read(&self) -> bool {
        !self.is_closed && self.discarded < MAX_DISCARDED_BYTES
    }

    /// Takes what is in the pipe, and keeps the first `max_bytes` of all.
    fn read(&mut self, max_bytes: usize) {
        if !self.is_read() {
            return;
        }
        let read = (&self.pipe).take(BYTES_PER_TURN).read_to_end(&mut self.bytes);
        self.is_closed = read.is_ok_and(|count| (count as u64) < BYTES_PER_TURN);
        self.discarded += self.bytes.len().saturating_sub(max_bytes) as u64;
        self.bytes.truncate(max_bytes);
    }
}
