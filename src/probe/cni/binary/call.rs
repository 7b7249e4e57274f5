//! One VERSION call to a plugin, which may hang, fork or flood.

use std::io::ErrorKind;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::prctl::get_no_new_privs;
use nix::sys::signal::Signal;
use nix::unistd::geteuid;

use crate::host::exec::{End, Exit, Job, Limits, Output};
use crate::probe::cni::config::json::Json;
use crate::text::clean_line;

pub const TIMEOUT: Duration = Duration::from_secs(5);
/// The runtime also waits for any child of the plugin that holds the output open.
const LIMITS: Limits = Limits { waits_for_descendants: true, ..Limits::new(TIMEOUT, 64 << 10) };
const MAX_VERSIONS: usize = 32;

/// What a program says when it hits a limit that is ours, not the runtime's.
const OUR_LIMITS: [&str; 7] = [
    "failed to create new os thread",
    "out of memory",
    "cannot allocate memory",
    "resource temporarily unavailable",
    "operation not permitted",
    "permission denied",
    "read-only file system",
];
/// What it says when it misses the node's file system, or the node's loader is too old for us. On a FIPS
/// kernel, Red Hat's Go programs refuse to start without OpenSSL's config and provider.
const OUR_ROOT: [&str; 5] = ["not found", "no such file", "--argv0", "fips", "openssl"];

/// How far the place where nodehound runs a plugin is from where the runtime does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    Node,
    /// A whole system, but not the node's.
    OtherRoot,
    /// An empty image, or a dynamic program away from its own root. What it may miss cannot be listed.
    Bare,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Supports(Vec<String>),
    Broken { error: String, output: String },
    Unknown(String),
}

impl Answer {
    pub fn broken(error: impl ToString) -> Self {
        Self::Broken { error: error.to_string(), output: String::new() }
    }
}

/// Dropping it kills the plugin and all that it has started.
pub struct Call {
    job: Job,
    setting: Setting,
}

impl Call {
    pub fn start(mut command: Command, setting: Setting) -> Result<Self, Answer> {
        command
            .env("CNI_COMMAND", "VERSION")
            .envs(["CNI_NETNS", "CNI_IFNAME", "CNI_PATH"].map(|name| (name, "dummy")));
        match Job::start(command, br#"{"cniVersion":"1.0.0"}"#, LIMITS) {
            Ok(job) => Ok(Self { job, setting }),
            Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => {
                Err(Answer::broken("it is still open for writing"))
            }
            Err(error) if error.raw_os_error() == Some(Errno::ENOEXEC as i32) => {
                Err(Answer::broken("the kernel does not take it for a program"))
            }
            Err(error) => Err(Answer::Unknown(format!("nodehound cannot start it: {error}"))),
        }
    }

    /// Gives nothing if the plugin is still at work at `until`.
    pub fn wait(&mut self, until: Instant) -> Option<Answer> {
        let output = match self.job.wait(until) {
            Ok(output) => output?,
            Err(error) => return Some(Answer::Unknown(format!("its end was not seen: {error}"))),
        };
        Some(match output.end {
            End::Exited(exit) => self.judge(exit, &output),
            End::Flooded => Answer::broken("it floods its output"),
            End::TimedOut => Answer::broken(format!("it does not finish within {} s", TIMEOUT.as_secs())),
        })
    }

    fn judge(&self, exit: Exit, Output { stdout, stderr, .. }: &Output) -> Answer {
        let reply = Json::parse(stdout, true).unwrap_or_default();
        let said = String::from_utf8_lossy(if stderr.is_empty() { stdout } else { stderr });
        let says = |words: &[&str]| words.iter().any(|word| said.to_ascii_lowercase().contains(word));
        let error = match exit {
            Exit::SUCCESS => match supported_versions(&reply) {
                Some(versions) => return Answer::Supports(versions),
                None => "it does not answer VERSION as a CNI plugin must".into(),
            },
            _ if reply.get("msg").text() == "unknown CNI_COMMAND: VERSION" => {
                return Answer::Supports(vec!["0.1.0".into()]);
            }
            Exit::Signal(signal) => format!("it dies of {signal}"),
            Exit::Status(code) => format!("it exits with status {code}"),
        };
        let output = clean_line(said.trim().lines().next().unwrap_or_default(), 300);
        let is_stopped = matches!(exit, Exit::Signal(Signal::SIGSYS | Signal::SIGKILL));
        let is_lost = matches!(exit, Exit::Status(126 | 127)) || says(&OUR_ROOT);
        let is_limited = is_stopped || says(&OUR_LIMITS);
        let our_doing = match self.setting {
            Setting::Node => is_limited && is_confined(),
            Setting::OtherRoot => is_limited || is_lost,
            Setting::Bare => {
                is_limited || is_lost || matches!(exit, Exit::Status(1..) | Exit::Signal(Signal::SIGABRT))
            }
        };
        if our_doing {
            let words = if output.is_empty() { output } else { format!(" ({output})") };
            return Answer::Unknown(format!("{error}{words}, perhaps only in nodehound's sandbox"));
        }
        Answer::Broken { error, output }
    }
}

/// Whether this process may do less than a runtime: as a plain user, or in a hardened unit or pod.
fn is_confined() -> bool {
    !geteuid().is_root() || get_no_new_privs().unwrap_or(true)
}

fn supported_versions(reply: &Json) -> Option<Vec<String>> {
    let listed = reply.get("supportedVersions").items().iter().take(MAX_VERSIONS);
    let listed: Vec<_> = listed.map(|version| clean_line(version.text(), 16)).collect();
    match reply.get("cniVersion").text() {
        "" => None,
        "0.2.0" if listed.is_empty() => Some(vec!["0.1.0".into(), "0.2.0".into()]),
        _ => Some(listed).filter(|listed| !listed.is_empty()),
    }
}
