//! Custom-plugin monitors: programs that run at intervals, and the two helpers that are built in.

mod health_checker;
mod log_counter;
mod schedule;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Parser;
pub use health_checker::HealthChecker;
pub use log_counter::LogCounter;
pub use schedule::run;

use super::{MAX_MESSAGE_BYTES, Status, go};
use crate::classify::Catalogue;
use crate::host::Root;
use crate::host::exec::{self, End, Exit, Limits};

#[derive(Debug)]
pub struct PluginMonitor {
    /// One for each of the monitor's rules.
    pub plugins: Vec<Plugin>,
    pub concurrency: usize,
    pub max_output_bytes: usize,
    /// Whether a new message alone changes a condition that is True.
    pub follows_message: bool,
    /// Whether its conditions are unpublished until a plugin has run.
    pub skips_initial_status: bool,
}

#[derive(Debug)]
pub struct Plugin {
    pub program: Program,
    pub interval: Duration,
    pub timeout: Duration,
}

#[derive(Debug)]
pub enum Program {
    /// `written` is the path as the file has it.
    Script {
        written: String,
        path: PathBuf,
        arguments: Vec<String>,
    },
    LogCounter(Box<LogCounter>),
    HealthChecker(Box<HealthChecker>),
    /// A helper, with what is wrong with its arguments.
    Misused(String),
}

/// The result of one run.
struct Verdict {
    status: Status,
    output: String,
    same_as: Option<String>,
    /// Why the program could not be started.
    refusal: Option<String>,
}

impl Verdict {
    fn new(status: Status, output: impl ToString) -> Self {
        Self { status, output: output.to_string(), same_as: None, refusal: None }
    }
}

/// The helpers' flags for their own logging, which mean nothing here.
#[derive(Debug, clap::Args)]
struct Logging {
    #[arg(short = 'v', long = "v")]
    _verbosity: Option<String>,
    #[arg(long = "vmodule")]
    _modules: Option<String>,
    #[arg(long = "logtostderr", num_args = 0..=1, require_equals = true)]
    _to_stderr: Option<Option<String>>,
}

fn parse_flags<T: Parser>(name: &str, arguments: &[String]) -> Result<T, String> {
    T::try_parse_from([name].into_iter().chain(arguments.iter().map(String::as_str)))
        .map_err(|error| error.to_string().lines().next().unwrap_or_default().replacen("error", name, 1))
}

impl Program {
    /// A relative path starts at the working directory, or else at the directory of `file` or the one above.
    pub fn new(written: &str, arguments: Vec<String>, file: &Path) -> Self {
        let helper = match written.rsplit('/').next() {
            Some("log-counter") => LogCounter::new(&arguments).map(Box::new).map(Self::LogCounter),
            Some("health-checker") => HealthChecker::new(&arguments).map(Box::new).map(Self::HealthChecker),
            _ => {
                let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into());
                let (given, file) = (absolute(written.as_ref()), absolute(file));
                let nearby = file.ancestors().skip(1).take(2).map(|dir| dir.join(written));
                let path =
                    [given.clone()].into_iter().chain(nearby).find(|path| path.exists()).unwrap_or(given);
                Ok(Self::Script { written: written.into(), path, arguments })
            }
        };
        helper.unwrap_or_else(Self::Misused)
    }
}

impl Plugin {
    fn run(&self, root: &Root, catalogue: &Catalogue) -> Verdict {
        match &self.program {
            Program::Script { written, path, arguments } => {
                self.run_script(root, path, arguments, written).unwrap_or_else(|error| Verdict {
                    refusal: Some(format!("cannot run {}: {error}", path.display())),
                    ..Verdict::new(Status::Unknown, "Error in starting plugin. Please check the error log")
                })
            }
            Program::LogCounter(counter) => counter.run(root, catalogue, self.timeout),
            Program::HealthChecker(checker) => checker.run(root, self.timeout),
            Program::Misused(cause) => Verdict::new(Status::Unknown, cause),
        }
    }

    fn run_script(
        &self,
        root: &Root,
        path: &Path,
        arguments: &[String],
        written: &str,
    ) -> anyhow::Result<Verdict> {
        let mut command = exec::script_command(root, path)?;
        // Plugins expect their daemon's environment, such as NODE_NAME, and its working directory.
        command
            .args(arguments)
            .envs(std::env::vars_os())
            .current_dir(std::env::current_dir().unwrap_or_else(|_| "/".into()));
        let output = exec::run(command, Limits::new(self.timeout, exec::MAX_SCRIPT_OUTPUT_BYTES))?;
        let text = String::from_utf8_lossy(&output.stdout[..output.stdout.len().min(MAX_MESSAGE_BYTES)]);
        let (text, name) = (text.trim(), go::quote(written));
        Ok(match output.end {
            End::Exited(Exit::Status(0)) => Verdict::new(Status::False, text),
            End::Exited(Exit::Status(1)) => Verdict::new(Status::True, text),
            End::Exited(_) => Verdict::new(Status::Unknown, text),
            End::Flooded => Verdict::new(Status::Unknown, format!("Too much output from plugin {name}")),
            End::TimedOut => Verdict::new(
                Status::Unknown,
                format!(
                    "Timeout when running plugin {name}: state - signal: killed. output - {}",
                    go::quote(text)
                ),
            ),
        })
    }
}
