//! Every command and flag. The doc comments are the help and the manual pages.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, ValueEnum};

use crate::config::{RuntimeKind, Settings, Sources};
use crate::host::Root;

/// The DaemonSet sets these, so that a command in its pod sees the node as the daemon does.
pub const ROOT_VARIABLE: &str = "NODEHOUND_ROOT";
pub const SET_VARIABLE: &str = "NODEHOUND_SET";

/// Watches a Kubernetes node, and names the one cause of its trouble and the remedy
#[derive(Parser)]
#[command(name = "nodehound", version)]
#[command(
    after_help = "check, preflight, scan, status, history and fleet exit 0 with no open problem of severity warning or above, \
    1 with one, and 2 when they could not do their job."
)]
pub struct Args {
    #[command(flatten)]
    pub common: Common,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Output format [default: text; for run under systemd, the journal]
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// Configuration file; config.d and rules.d are beside it [default: /etc/nodehound/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Set a configuration key, as in fix.hostname=on; may be repeated
    #[arg(long, value_name = "KEY=VALUE", global = true)]
    pub set: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    /// One line from check, scan or status, for node-problem-detector's custom plugin monitor
    Brief,
    /// One self-contained page with a timeline, from scan or history
    Html,
}

impl Common {
    pub fn format(&self) -> Format {
        self.output.unwrap_or_default()
    }

    pub fn sources(&self) -> Sources {
        Sources { file: self.config.clone(), overrides: self.set.clone(), repairs: crate::fix::names() }
    }

    pub fn settings(&self) -> Result<Settings> {
        self.sources().load()
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch this node
    Run(Run),
    /// Diagnose this node once, from its state and its recent logs
    Check(Check),
    /// Say whether this node would come back from a reboot, or with another kubelet
    Preflight(Preflight),
    /// Diagnose from saved logs
    Scan(Scan),
    /// Show what opened and closed, and what changed on the node
    History(History),
    /// Show every node's problems, through your kubeconfig
    Fleet(Fleet),
    /// Keep a problem out of the reports for a while
    Silence(Silence),
    /// Write a redacted archive of this node for a vendor
    Collect(Collect),
    /// Show the planned repairs as diffs, or apply them
    Fix(Fix),
    /// Revert the last repair, or the one named
    Undo(Undo),
    /// Remove nodehound's conditions from this Node, or from all
    Cleanup(Cleanup),
    /// Watch this node in node-problem-detector's place, with its flags
    Npd(Box<super::npd::Npd>),
    /// Set a condition from one of node-problem-detector's files back to False
    Clear {
        /// The condition's type, such as KernelDeadlock
        condition: String,
    },
    /// Ask the running daemon
    Status(Threshold),
    /// Run the daemon on a scratch sample node, with staged faults
    Demo,
    /// Say what a reason means and what to do about it
    Explain {
        /// A reason, such as CniVersionMissing
        reason: String,
    },
    /// List or test the rules
    #[command(subcommand)]
    Rules(Rules),
    /// Write the manual pages, shell completions or the table of reasons
    #[command(subcommand, hide = true)]
    Generate(Generate),
}

/// Which node to look at.
#[derive(clap::Args)]
pub struct NodeArgs {
    /// A copied tree, such as a sosreport, or for `check` an archive of one; nothing in it is executed
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// The root is a running node, mounted there
    #[arg(long, requires = "root")]
    pub live: bool,
    /// The container runtime, instead of the one discovered
    #[arg(long)]
    pub runtime: Option<RuntimeKind>,
}

impl NodeArgs {
    pub fn root(&self) -> Result<Root> {
        let mounted = std::env::var_os(ROOT_VARIABLE).filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let (dir, live, named_by) = match (&self.root, &mounted) {
            (Some(dir), _) => (dir, self.live, "--root"),
            (None, Some(dir)) => (dir, true, ROOT_VARIABLE),
            (None, None) => return Ok(Root::own()),
        };
        Root::at(dir, live).with_context(|| format!("cannot read {named_by} {}", dir.display()))
    }

    /// For commands that watch or change a node, which a copy of one cannot stand in for.
    pub fn live_root(&self) -> Result<Root> {
        anyhow::ensure!(
            self.root.is_none() || self.live,
            "this command needs a running node: add --live to --root"
        );
        self.root()
    }

    pub fn sources(&self, common: &Common) -> Sources {
        let mut sources = common.sources();
        let runtime = self.runtime.and_then(|runtime| runtime.to_possible_value());
        sources.overrides.extend(runtime.map(|runtime| format!("node.runtime={}", runtime.get_name())));
        sources
    }
}

#[derive(clap::Args)]
pub struct Threshold {
    /// Exit 1 if a problem of this severity or above is open
    #[arg(long, value_name = "SEVERITY", default_value = "warning")]
    pub fail_on: FailOn,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FailOn {
    Warning,
    Critical,
    Never,
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    pub node: NodeArgs,
    /// Wait while another daemon has the state directory, and give way to one that starts
    #[arg(long)]
    pub standby: bool,
}

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    pub node: NodeArgs,
    /// Audit the cluster instead, through your kubeconfig
    #[arg(long, conflicts_with_all = ["root", "runtime"])]
    pub cluster: bool,
    /// Look again until the check passes, for at most this long: 90s or 10m
    #[arg(long, value_name = "DURATION", value_parser = super::check::parse_duration)]
    pub wait: Option<std::time::Duration>,
    /// Also exit 1 if something could not be checked
    #[arg(long)]
    pub strict: bool,
    #[command(flatten)]
    pub threshold: Threshold,
}

#[derive(clap::Args)]
pub struct Preflight {
    #[command(flatten)]
    pub node: NodeArgs,
    /// Judge the node with this kubelet instead of the installed one
    #[arg(long, value_name = "PATH")]
    pub kubelet: Option<PathBuf>,
    /// Also exit 1 if something could not be checked
    #[arg(long)]
    pub strict: bool,
    #[command(flatten)]
    pub threshold: Threshold,
}

#[derive(clap::Args)]
pub struct Scan {
    /// Files, directories or archives; - or none is standard input
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Give a verdict for each matching line instead of a diagnosis
    #[arg(long)]
    pub lines: bool,
    #[command(flatten)]
    pub threshold: Threshold,
}

#[derive(clap::Args)]
pub struct History {
    #[command(flatten)]
    pub node: NodeArgs,
    /// Leave out what ended before this time: 2h, yesterday, 03:00 or 2026-05-01 03:00
    #[arg(long, value_name = "TIME", value_parser = super::history::parse_time, allow_hyphen_values = true)]
    pub since: Option<jiff::Timestamp>,
    /// Leave out what began after this time
    #[arg(long, value_name = "TIME", value_parser = super::history::parse_time, allow_hyphen_values = true)]
    pub until: Option<jiff::Timestamp>,
    #[command(flatten)]
    pub threshold: Threshold,
}

#[derive(clap::Args)]
pub struct Fleet {
    /// Show only these nodes, each with its evidence
    #[arg(value_name = "NODE")]
    pub nodes: Vec<String>,
    /// Show only the nodes with these labels, as in kubectl
    #[arg(short = 'l', long, conflicts_with = "nodes")]
    pub selector: Option<String>,
    /// Say which nodes must not be rebooted
    #[arg(long)]
    pub preflight: bool,
    /// Also exit 1 if something could not be checked, such as a node without nodehound
    #[arg(long)]
    pub strict: bool,
    /// The kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, instead of the current one
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    #[command(flatten)]
    pub threshold: Threshold,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").required(true).args(["duration", "end", "list"]))]
pub struct Silence {
    /// A reason, or one subject of it
    #[arg(value_name = "REASON[:SUBJECT]", required_unless_present = "list", conflicts_with = "list")]
    pub scope: Option<String>,
    /// For how long: 30m, 2h or 7d
    #[arg(long = "for", value_name = "DURATION", value_parser = super::silence::parse_span)]
    pub duration: Option<jiff::Span>,
    /// Why, for whoever finds the silence
    #[arg(short = 'm', long, value_name = "TEXT", conflicts_with_all = ["end", "list"])]
    pub comment: Option<String>,
    /// End the silence now
    #[arg(long)]
    pub end: bool,
    /// List the silences that are set
    #[arg(long)]
    pub list: bool,
    #[command(flatten)]
    pub node: NodeArgs,
}

#[derive(clap::Args)]
pub struct Collect {
    /// The .tar.gz to write, or - for standard output [default: nodehound-NODE-TIME.tar.gz]
    pub file: Option<PathBuf>,
    /// Take the logs from this time on: 2h, yesterday, 03:00 or 2026-05-01 03:00
    #[arg(long, value_name = "TIME", default_value = "6h", value_parser = super::history::parse_time, allow_hyphen_values = true)]
    pub since: jiff::Timestamp,
    #[command(flatten)]
    pub node: NodeArgs,
}

#[derive(clap::Args)]
pub struct Fix {
    #[command(flatten)]
    pub node: NodeArgs,
    /// Repair objects in the cluster instead, through your kubeconfig
    #[arg(long, conflicts_with_all = ["root", "runtime"])]
    pub cluster: bool,
    /// Apply every repair that is not off
    #[arg(long)]
    pub yes: bool,
    /// Restore the hostname before the kubelet starts, if fix.hostname is on; never fails
    #[arg(long, conflicts_with_all = ["cluster", "yes"])]
    pub boot: bool,
}

#[derive(clap::Args)]
pub struct Undo {
    /// The number that the repair was reported with
    pub id: Option<u64>,
    #[command(flatten)]
    pub node: NodeArgs,
}

#[derive(clap::Args)]
pub struct Cleanup {
    #[command(flatten)]
    pub node: NodeArgs,
    /// Clean every Node, through your kubeconfig
    #[arg(long, conflicts_with_all = ["root", "runtime"])]
    pub cluster: bool,
}

#[derive(Clone, Copy, Subcommand)]
pub enum Rules {
    /// List every reason and its rules
    List,
    /// Run every rule's examples; exits 1 if one fails
    Test,
}

#[derive(Subcommand)]
pub enum Generate {
    /// Write the manual pages into a directory
    Man { dir: PathBuf },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print docs/reasons.md
    Reasons,
}
