//! Runs nodehound, once or as a daemon on a sample node.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use nodehound::demo::{DaemonProcess, SampleNode};
use nodehound::model::{Change, ChangeKind, Problem, Report, State};

/// `NODEHOUND_BINARY` names another build to test, such as one for another architecture.
pub static BINARY: LazyLock<String> =
    LazyLock::new(|| std::env::var("NODEHOUND_BINARY").unwrap_or(env!("CARGO_BIN_EXE_nodehound").into()));
pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
/// Long enough for anything, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Run {
    /// Absent if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        Self::with_input(command, b"")
    }

    pub fn with_input(command: &mut Command, input: &[u8]) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn report(&self) -> Report {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// The open problems of a JSON report.
    #[track_caller]
    pub fn open(&self) -> Vec<Problem> {
        self.report().problems.into_iter().filter(|problem| problem.state == State::Open).collect()
    }

    #[track_caller]
    pub fn reasons(&self) -> Vec<String> {
        self.open().into_iter().map(|problem| problem.reason).collect()
    }

    /// It must have exited 2, with one line that holds `cause`.
    #[track_caller]
    pub fn assert_refused(&self, cause: &str) {
        assert!(
            self.code == Some(2) && self.stderr.lines().count() == 1 && self.stderr.contains(cause),
            "{self:#?}"
        );
    }
}

/// The binary, in the checkout's directory.
pub fn command<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Command {
    let mut command = Command::new(&*BINARY);
    command.args(arguments).current_dir(PROJECT).env_remove("NOTIFY_SOCKET");
    command
}

pub fn nodehound<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Run {
    Run::of(&mut command(arguments))
}

/// `scan -o json` of standard input.
pub fn scan(log: impl AsRef<[u8]>) -> Run {
    Run::with_input(&mut command(["scan", "-o", "json", "-"]), log.as_ref())
}

/// A command aimed at the sample node. `line` is split at spaces.
pub fn command_on(node: &SampleNode, line: &str) -> Command {
    let mut command = command(line.split(' '));
    command.args(node.flags());
    command
}

pub fn on(node: &SampleNode, line: &str) -> Run {
    Run::of(&mut command_on(node, line))
}

/// `status -o json` of the sample node's daemon.
pub fn status(node: &SampleNode) -> Run {
    Run::of(command(["status", "-o", "json", "--config"]).arg(node.config()))
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(nodehound::host::wait_until(PATIENCE, condition), "timed out waiting for {what}");
}

/// Killed with SIGKILL when dropped.
pub struct Daemon {
    pub process: DaemonProcess,
    /// Every change that has been read so far.
    pub seen: Vec<Change>,
    stderr: tempfile::NamedTempFile,
}

impl Daemon {
    /// Starts `run FLAGS` on the sample node, and waits until it answers.
    #[track_caller]
    pub fn start(node: &SampleNode, flags: &str) -> Self {
        let daemon = Self::spawn(&mut command_on(node, format!("run {flags}").trim()));
        wait_until("the daemon to answer", || status(node).code != Some(2));
        daemon
    }

    pub fn spawn(command: &mut Command) -> Self {
        let stderr = tempfile::NamedTempFile::new().unwrap();
        let process = DaemonProcess::start(command.stderr(File::create(&stderr).unwrap())).unwrap();
        Self { process, seen: Vec::new(), stderr }
    }

    /// Reads changes up to the next such one.
    #[track_caller]
    pub fn expect(&mut self, kind: ChangeKind, reason: &str) -> Change {
        loop {
            let Some(change) = self.process.next_change(PATIENCE) else {
                panic!("no {kind:?} {reason} after {:#?}\n{}", self.seen, self.stderr());
            };
            self.seen.push(change.clone());
            if change.change == kind && change.problem.reason == reason {
                return change;
            }
        }
    }

    /// The reasons of the changes of this kind that have been read.
    pub fn reasons(&self, kind: ChangeKind) -> Vec<&str> {
        self.seen
            .iter()
            .filter(|change| change.change == kind)
            .map(|change| change.problem.reason.as_str())
            .collect()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        wait_until(text, || self.stderr().contains(text));
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.child.id() as i32), signal).unwrap();
    }
}

/// Writes a file beside the sample node's configuration, and gives its path.
pub fn put(node: &SampleNode, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = node.dir().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path.display().to_string()
}

/// The same for a shell script.
pub fn put_script(node: &SampleNode, name: &str, body: &str) -> String {
    let path = put(node, name, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    path
}
