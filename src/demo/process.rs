//! `nodehound run -o json` as a child process, and the changes that it prints.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::model::Change;

/// Killed when dropped.
pub struct DaemonProcess {
    pub child: Child,
    changes: Receiver<Change>,
}

impl DaemonProcess {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let mut child = command.args(["-o", "json"]).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let (sender, changes) = mpsc::channel();
        let daemon = Self { child, changes };
        std::thread::Builder::new().spawn(move || {
            let lines = BufReader::new(stdout).lines().map_while(Result::ok);
            let changes = lines.filter_map(|line| serde_json::from_str(&line).ok());
            changes.for_each(|change| _ = sender.send(change));
        })?;
        Ok(daemon)
    }

    /// Gives nothing if the daemon has ended, or stays silent for this long.
    pub fn next_change(&self, timeout: Duration) -> Option<Change> {
        self.changes.recv_timeout(timeout).ok()
    }
}

impl Drop for DaemonProcess {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
