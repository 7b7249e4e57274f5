//! A child in a process group of its own, which is killed as a whole.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;

use crate::host::wait_until;

/// A killed process that lasts longer than this is stuck in the kernel, as on a dead mount.
const REAP_TIMEOUT: Duration = Duration::from_secs(2);

/// The groups that outlasted their kill, each with its command line. Children belong to the whole
/// process, so this list does too. It keeps a dead mount from costing one more process at each look.
static STUCK: Mutex<Vec<(Pid, Vec<OsString>)>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Status(i32),
    Signal(Signal),
}

impl Exit {
    pub const SUCCESS: Self = Self::Status(0);
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(code) => write!(out, "exit status: {code}"),
            Self::Signal(signal) => write!(out, "killed by {signal}"),
        }
    }
}

/// Dropping it kills the child and every descendant that is still in its group.
pub struct Group {
    leader: Pid,
    command_line: Vec<OsString>,
}

impl Group {
    /// Takes the command by value, because it holds the child's ends of the pipes until it is dropped.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let command_line: Vec<_> = words.map(OsString::from).collect();
        if still_stuck().iter().any(|(_, stuck)| *stuck == command_line) {
            return Err(io::Error::other("its last run is stuck in the kernel, and cannot be killed"));
        }
        // A child must not speak to systemd in the daemon's name.
        let child = command.env_remove("NOTIFY_SOCKET").process_group(0).spawn()?;
        Ok(Self { leader: Pid::from_raw(child.id().cast_signed()), command_line })
    }

    /// How the child itself ended, if it has.
    pub fn exit(&self) -> io::Result<Option<Exit>> {
        // The child stays a zombie until the drop, so that its ID cannot pass to another process.
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        Ok(match waitid(Id::Pid(self.leader), flags)? {
            WaitStatus::Exited(_, code) => Some(Exit::Status(code)),
            WaitStatus::Signaled(_, signal, _) => Some(Exit::Signal(signal)),
            _ => None,
        })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        _ = killpg(self.leader, Signal::SIGKILL);
        // The child may have moved to another group.
        _ = kill(self.leader, Signal::SIGKILL);
        let mut has_ended = false;
        wait_until(REAP_TIMEOUT, || {
            has_ended = has_ended || reap(self.leader);
            has_ended && reap(members(self.leader))
        });
        if !has_ended {
            still_stuck().push((self.leader, std::mem::take(&mut self.command_line)));
        }
    }
}

/// In a pod nodehound is PID 1, so the group's orphans become its children too.
fn members(leader: Pid) -> Pid {
    Pid::from_raw(-leader.as_raw())
}

/// Collects those of `children` that have ended, and says whether none is left.
fn reap(children: Pid) -> bool {
    loop {
        match waitpid(children, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => return false,
            Ok(_) => {}
            Err(_) => return true,
        }
    }
}

fn still_stuck() -> MutexGuard<'static, Vec<(Pid, Vec<OsString>)>> {
    let mut stuck = STUCK.lock().unwrap_or_else(PoisonError::into_inner);
    stuck.retain(|(leader, _)| !reap(*leader));
    stuck
}
