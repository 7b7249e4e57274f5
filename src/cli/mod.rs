//! The command line: one file for each command.

mod args;
mod check;
mod cleanup;
mod clear;
mod cluster;
mod collect;
mod demo;
mod explain;
mod fix;
mod fleet;
mod generate;
mod history;
mod npd;
mod output;
mod preflight;
mod rules;
mod run;
mod scan;
mod silence;
mod socket;
mod status;
mod undo;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::{ContextKind, ErrorKind};
use clap::{ArgMatches, CommandFactory, FromArgMatches};

use self::args::{Args, Command, SET_VARIABLE};
use crate::text::printable;

/// The exit status of a command that could not do its job.
const FAILED: u8 = 2;

pub fn main() -> ExitCode {
    let outcome = match parse() {
        Ok(args) => dispatch(args),
        Err(error)
            if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            error.exit()
        }
        Err(error) => Err(anyhow::anyhow!(one_line(error))),
    };
    outcome.unwrap_or_else(|error| {
        output::warn(&printable(&format!("{error:#}")));
        ExitCode::from(FAILED)
    })
}

/// clap's own message, on one line like every other error.
fn one_line(mut error: clap::Error) -> String {
    error.remove(ContextKind::Usage);
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let flatten = |paragraph: &str| paragraph.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    paragraphs.map(flatten).collect::<Vec<_>>().join("; ")
}

/// Of a global option that is given both before and after the command, clap keeps only the later
/// values. So each command gets a `--set` of its own, and all of them are gathered.
fn parse() -> Result<Args, clap::Error> {
    fn add_to_subcommands(command: clap::Command, set: &clap::Arg) -> clap::Command {
        command.mut_subcommands(|subcommand| add_to_subcommands(subcommand.arg(set), set))
    }
    let command = Args::command().mut_arg("set", |set| set.global(false));
    let set = command.get_arguments().find(|argument| argument.get_id() == "set").cloned();
    let mut words = arguments();
    if words.first().is_some_and(|program| Path::new(program).ends_with(npd::PROGRAM)) {
        words.splice(..1, ["nodehound".into(), "npd".into()]);
    }
    let matches = set.iter().fold(command, add_to_subcommands).try_get_matches_from(words)?;
    let mut args = Args::from_arg_matches(&matches)?;
    args.common.set = overrides(&matches);
    Ok(args)
}

/// As a plugin of kubectl it is about the cluster, so `fleet` is understood where no command is named.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let is_plugin =
        arguments.first().is_some_and(|program| Path::new(program).ends_with("kubectl-nodehound"));
    let lacks_command =
        |error: clap::Error| !matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion);
    let is_command = |word: &OsString| Args::command().find_subcommand(word).is_some();
    if is_plugin
        && !arguments.iter().any(is_command)
        && Args::command().try_get_matches_from(&arguments).is_err_and(lacks_command)
    {
        arguments.insert(1, "fleet".into());
    }
    arguments
}

/// The environment's settings come first, so that the command line wins.
fn overrides(matches: &ArgMatches) -> Vec<String> {
    let inherited = std::env::var(SET_VARIABLE).unwrap_or_default();
    let inherited = inherited.lines().map(str::trim).filter(|line| !line.is_empty());
    let levels = std::iter::successors(Some(matches), |level| Some(level.subcommand()?.1));
    let given = levels.filter_map(|level| level.try_get_many::<String>("set").ok()?).flatten();
    inherited.chain(given.map(String::as_str)).map(String::from).collect()
}

fn dispatch(Args { common, command }: Args) -> Result<ExitCode> {
    if !matches!(command, Command::Run(_) | Command::Npd(_)) {
        output::log_to_stderr();
    }
    let has_page =
        matches!(&command, Command::History(_) | Command::Check(_) | Command::Status(_) | Command::Fleet(_))
            || matches!(&command, Command::Scan(args) if !args.lines);
    anyhow::ensure!(
        has_page || common.format() != args::Format::Html,
        "-o html is for scan, history, check, status and fleet"
    );
    match command {
        Command::Scan(args) => scan::run(&common, &args),
        Command::Explain { reason } => explain::run(&common, &reason),
        Command::Rules(command) => rules::run(&common, command),
        Command::Run(args) => run::run(&common, &args),
        Command::Npd(args) => npd::run(&common, &args),
        Command::Clear { condition } => clear::run(&common, &condition),
        Command::Check(args) => check::run(&common, &args),
        Command::Preflight(args) => preflight::run(&common, &args),
        Command::History(args) => history::run(&common, &args),
        Command::Status(threshold) => status::run(&common, threshold.fail_on),
        Command::Fleet(args) => fleet::run(&common, &args),
        Command::Silence(args) => silence::run(&common, &args),
        Command::Collect(args) => collect::run(&common, &args),
        Command::Fix(args) => fix::run(&common, &args),
        Command::Undo(args) => undo::run(&common, &args),
        Command::Cleanup(args) => cleanup::run(&common, &args),
        Command::Generate(what) => generate::run(&what),
        Command::Demo => demo::run(common.format()),
    }
}
