//! A node's life, its shell and its files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::slot::Slot;
use super::{PATIENCE, PROJECT, wait_until};

/// A running node, taken down when dropped.
pub struct Node {
    dir: PathBuf,
    /// A cluster holds one slot for all its nodes.
    _slot: Option<Slot>,
}

#[derive(Debug)]
pub struct Output {
    /// Absent if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    pub fn success(&self) -> bool {
        self.code == Some(0)
    }

    /// The standard output, trimmed, of something that must have succeeded.
    #[track_caller]
    pub fn expect_success(self, what: &str) -> String {
        assert!(self.success(), "`{what}` ended with {:?}:\n{}{}", self.code, self.stdout, self.stderr);
        self.stdout.trim().into()
    }
}

impl Node {
    /// Takes the options of `node-lab up`, such as `--no-kubernetes` or `--k8s 1.17.5 --docker`.
    #[track_caller]
    pub fn boot(options: &[&str]) -> Self {
        let slot = Slot::for_node();
        let node = Self { dir: slot.dir.clone(), _slot: Some(slot) };
        // A test that was killed leaves its node behind.
        node.lab("down", &[]).expect_success("node-lab down");
        node.lab("up", options).expect_success("node-lab up");
        node
    }

    pub(super) fn of_cluster(dir: PathBuf) -> Self {
        Self { dir, _slot: None }
    }

    /// The name of its directory, which in a cluster is also the Node's.
    pub fn name(&self) -> &str {
        self.dir.file_name().unwrap().to_str().unwrap()
    }

    /// Cuts the power, and returns once the boot is over; the API server may need a little longer.
    /// `hostname` is the kernel's name, unless /etc/hostname has one.
    #[track_caller]
    pub fn reboot(&self, hostname: &str) {
        self.power_cycle(hostname);
        self.wait_for_sh("systemctl is-active multi-user.target");
    }

    /// As [`Node::reboot`], but returns while the node is still booting.
    #[track_caller]
    pub fn power_cycle(&self, hostname: &str) {
        self.lab("reboot", &[hostname]).expect_success("node-lab reboot");
    }

    fn lab(&self, action: &str, arguments: &[&str]) -> Output {
        let lab = Path::new(PROJECT).join("tests/lab/node-lab");
        Output::of(Command::new(lab).arg(action).arg(&self.dir).args(arguments))
    }

    /// Runs a bash script as root, with kubectl as a cluster admin. It stops at the first failure.
    pub fn try_sh(&self, script: &str) -> Output {
        self.lab("exec", &["timeout", "--verbose", "300", "bash", "-euo", "pipefail", "-c", script])
    }

    /// Runs a script that must succeed, and gives its output, trimmed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).expect_success(script)
    }

    pub fn succeeds(&self, script: &str) -> bool {
        self.try_sh(script).success()
    }

    /// Repeats a script until it succeeds.
    #[track_caller]
    pub fn wait_for_sh(&self, script: &str) {
        wait_until(&format!("`{script}` to succeed"), PATIENCE, || self.succeeds(script));
    }

    /// Where the host sees the node's /share, /var/log, /etc/cni or /opt/cni, or a path below them.
    pub fn host_path(&self, path: &str) -> PathBuf {
        self.dir.join("node").join(path.trim_start_matches('/'))
    }

    /// Writes a file in place, making its directory if need be.
    #[track_caller]
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let staged = tempfile::NamedTempFile::new_in(self.host_path("/share")).unwrap();
        fs::write(&staged, content).unwrap();
        let name = staged.path().file_name().unwrap().display();
        self.sh(&format!("mkdir -p \"$(dirname '{path}')\"; cat /share/{name} >'{path}'"));
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        let output = self.try_sh(&format!("cat '{path}'"));
        assert!(output.success(), "{}", output.stderr);
        output.stdout
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = self.try_sh(
                "journalctl -o short-precise -n 200 -u 'nodehound*' || true
                 tail -n 100 /var/log/pods/*_nodehound*/*/*.log 2>/dev/null",
            );
            eprintln!("--- nodehound's logs on {} ---\n{}", self.name(), logs.stdout);
        }
        let down = self.lab("down", &[]);
        assert!(down.success() || std::thread::panicking(), "node-lab down: {}", down.stderr);
    }
}
