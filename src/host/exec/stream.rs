//! Reads a program's output as it comes, for output that is too long to collect.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::group::{Exit, Group};
use crate::host::wait_until;

/// The end of the output is an error unless the program succeeded. Dropping the stream kills the
/// program and its process group.
pub struct Stream {
    group: Group,
    stdout: PipeReader,
    idle_timeout: Duration,
}

impl Stream {
    /// A read fails once the program has been silent for `idle_timeout`. The reader sets the pace,
    /// so a flood costs one pipe of memory.
    pub fn start(mut command: Command, stdin: impl Into<Stdio>, idle_timeout: Duration) -> io::Result<Self> {
        let (stdout, theirs) = io::pipe()?;
        command.stdin(stdin).stdout(theirs).stderr(Stdio::null());
        Ok(Self { group: Group::spawn(command)?, stdout, idle_timeout })
    }

    fn check_exit(&self) -> io::Result<()> {
        wait_until(self.idle_timeout, || !matches!(self.group.exit(), Ok(None)));
        match self.group.exit()?.ok_or(ErrorKind::TimedOut)? {
            Exit::SUCCESS => Ok(()),
            exit => Err(io::Error::other(exit.to_string())),
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let timeout = PollTimeout::try_from(self.idle_timeout).unwrap_or(PollTimeout::MAX);
        if poll(&mut [PollFd::new(self.stdout.as_fd(), PollFlags::POLLIN)], timeout)? == 0 {
            return Err(ErrorKind::TimedOut.into());
        }
        match self.stdout.read(buffer)? {
            0 if !buffer.is_empty() => self.check_exit().map(|()| 0),
            count => Ok(count),
        }
    }
}
