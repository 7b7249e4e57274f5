//! Has the kubelet and containerd judge their own settings, in ways that cannot start them.
//!
//! The kubelet has no dry run. But it parses and validates its flags, its config and its feature gates
//! before anything else, and the next thing that it does is to refuse `--exit-on-lock-contention`
//! without a lock file. So that refusal means that it has found nothing else wrong.

use std::path::Path;
use std::time::Duration;

use crate::host::discover::Flags;
use crate::host::exec::format::{Format, format};
use crate::host::exec::{self, End, Exit, Limits};
use crate::host::{Root, Version};
use crate::text::{clean_line, redact};

const LIMITS: Limits = Limits::new(Duration::from_secs(10), 256 << 10);
const MAX_WORDS_BYTES: usize = 450;
/// These come last, so that they override the node's own flags.
const BRAKES: [&str; 6] = [
    "--exit-on-lock-contention=true",
    "--lock-file=",
    // A kubelet that got past the first brake would exit here, before it has touched the runtime.
    "--kubeconfig=/dev/null/none",
    "--bootstrap-kubeconfig=",
    // Without these it would write a self-signed certificate if it had none.
    "--tls-cert-file=/dev/null",
    "--tls-private-key-file=/dev/null",
];
const STOPPED_BY_BRAKE: &str = "no lock file specified";
/// Flags with which the kubelet would write a file before it stops, and the values with which it does not.
const MUTED: [(&str, &str); 3] = [("log-file", ""), ("log-dir", ""), ("logtostderr", "true")];

#[derive(Debug, PartialEq)]
pub enum Answer {
    /// With what it printed.
    Accepts(String),
    /// With its own words.
    Refuses(String),
    /// With the cause.
    NotAsked(String),
}

/// A script is never run, since it could ignore its arguments and start the daemon.
fn run(root: &Root, program: &Path, args: &[String]) -> Result<(Exit, String, String), String> {
    let failed = |error: &dyn ToString| format!("{}: {}", program.display(), error.to_string());
    match root.open(program).and_then(|file| format(&file)).map_err(|error| failed(&error))? {
        Format::Elf { .. } => {}
        Format::Script { .. } => return Err(failed(&"it is a script, which is not run")),
        Format::Unusable(flaw) => return Err(failed(&flaw)),
    }
    let mut command = exec::command(root, program).map_err(|error| failed(&error))?;
    // With a PATH and a temporary directory, the kubelet tries out systemd-run and umount as it sets up.
    command.args(args).env("PATH", "/dev/null").env("TMPDIR", "/dev/null").env("GOMAXPROCS", "2");
    let output = exec::run(command, LIMITS).map_err(|error| failed(&error))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    match output.end {
        End::Exited(exit) => Ok((exit, text(&output.stdout), text(&output.stderr))),
        End::TimedOut | End::Flooded => Err(failed(&"it gave no answer in time")),
    }
}

fn ask(root: &Root, program: &Path, args: &[String]) -> Answer {
    match run(root, program, args) {
        Err(cause) => Answer::NotAsked(cause),
        Ok((Exit::SUCCESS, stdout, _)) => Answer::Accepts(stdout),
        Ok((exit, _, stderr)) => match last_error(&stderr) {
            Some(words) if words.contains("permission denied") => Answer::NotAsked(words),
            Some(words) => Answer::Refuses(words),
            None => Answer::NotAsked(format!("{} ended with no error message ({exit})", program.display())),
        },
    }
}

/// Has a program parse `args` and then print its version instead of starting.
pub fn parses(root: &Root, program: &Path, args: &[String]) -> Answer {
    if Flags(args.to_vec()).all("version").next().is_some() {
        return Answer::NotAsked("its command line has --version".into());
    }
    ask(root, program, &[&["--version".into()], muted(args).as_slice()].concat())
}

/// The release of the kubelet at `program`. It fails for any other program.
pub fn kubelet_release(root: &Root, program: &Path) -> Result<Version, String> {
    match parses(root, program, &[]) {
        Answer::Accepts(text) => release_in(&text).ok_or_else(|| "it does not call itself Kubernetes".into()),
        Answer::Refuses(cause) | Answer::NotAsked(cause) => Err(cause),
    }
}

fn release_in(text: &str) -> Option<Version> {
    Version::find(text.strip_prefix("Kubernetes ")?)
}

pub fn kubelet(root: &Root, program: &Path, args: &[String]) -> Answer {
    // This also proves that the last flag has its value, and so cannot take the first brake for one.
    match parses(root, program, args) {
        Answer::Accepts(text) if release_in(&text).is_some() => {}
        Answer::Accepts(_) => return Answer::NotAsked(format!("{} is not a kubelet", program.display())),
        other => return other,
    }
    if Flags(args.to_vec()).all("dynamic-config-dir").next().is_some() {
        return Answer::NotAsked("with --dynamic-config-dir it would write to that directory".into());
    }
    match ask(root, program, &[muted(args), BRAKES.map(String::from).into()].concat()) {
        Answer::Refuses(words) if words.contains(STOPPED_BY_BRAKE) => Answer::Accepts(String::new()),
        Answer::Accepts(_) => Answer::NotAsked("it ended before it had read its config".into()),
        other => other,
    }
}

/// Gives the config with every default filled in, which may hold a registry's password.
pub fn containerd(root: &Root, program: &Path, args: &[String], config: &Path) -> Answer {
    match parses(root, program, args) {
        Answer::Accepts(text) if text.starts_with("containerd") => {
            // The daemon does without its default file, but `config dump` does not.
            let named = format!("--config={}", config.display());
            let words = if root.exists(config) {
                vec![named.as_str(), "config", "dump"]
            } else {
                vec!["config", "default"]
            };
            ask(root, program, &Vec::from_iter(words.into_iter().map(String::from)))
        }
        Answer::Accepts(_) => Answer::NotAsked(format!("{} is not containerd", program.display())),
        other => other,
    }
}

/// Takes a flag and its value off a command line.
pub fn without(args: &[String], flag: &str) -> Vec<String> {
    let is_it = |word: &String| Flags(vec![word.clone()]).all(flag).next().is_some();
    let mut kept = Vec::new();
    let mut words = args.iter().peekable();
    while let Some(word) = words.next() {
        if !is_it(word) {
            kept.push(word.clone());
        } else if !word.contains('=') {
            words.next_if(|value| !value.starts_with('-'));
        }
    }
    kept
}

/// The flags themselves stay, since a kubelet that no longer has them must say so.
fn muted(args: &[String]) -> Vec<String> {
    let flags = Flags(args.to_vec());
    let given = MUTED.iter().filter(|(flag, _)| flags.all(flag).next().is_some());
    given.fold(flags.0.clone(), |args, (flag, value)| {
        [vec![format!("--{flag}={value}")], without(&args, flag)].concat()
    })
}

/// The error with which a Go program ended, in whichever form its release prints it.
fn last_error(stderr: &str) -> Option<String> {
    let lines: Vec<_> = stderr.lines().collect();
    let (index, message) =
        lines.iter().enumerate().rev().find_map(|(index, line)| Some((index, message_of(line)?)))?;
    let quoted = ["err=", "\"err\":"].iter().find_map(|key| {
        serde_json::Deserializer::from_str(message.split_once(key)?.1).into_iter::<String>().next()?.ok()
    });
    let words = quoted.unwrap_or_else(|| {
        let rest = lines.iter().skip(index + 1).take_while(|line| line.starts_with('\t'));
        let first = if message.ends_with("err=<") { "" } else { message };
        rest.fold(first.to_owned(), |all, line| format!("{all} {}", line.trim()))
    });
    // This error goes on to quote the whole file.
    let words = words.split(" in '").next().filter(|start| start.ends_with("is missing")).unwrap_or(&words);
    // Older releases go on to quote the text around the error, and newer ones add a path that is empty.
    let cut = [", error found in #", ", path: &TypeMeta"].iter().find_map(|tail| words.split_once(tail));
    let words = cut.map_or(words, |(start, _)| start);
    // The layers around the cause repeat the file's name several times.
    let words =
        words.rsplit_once(", error: ").or(words.rsplit_once(", error ")).map_or(words, |(_, cause)| cause);
    Some(clean_line(redact(words.trim()).as_ref(), MAX_WORDS_BYTES))
}

fn message_of(line: &str) -> Option<&str> {
    let is_klog = line
        .strip_prefix(['E', 'F'])
        .and_then(|rest| rest.get(..4))
        .is_some_and(|date| date.bytes().all(|byte| byte.is_ascii_digit()));
    if is_klog {
        return Some(line.split_once("] ")?.1);
    }
    let plain = ["Error: ", "containerd: ", "panic: "].iter().find_map(|prefix| line.strip_prefix(prefix));
    plain.or((line.starts_with('{') && line.contains("\"err\":")).then_some(line))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::discover::words;

    #[test]
    fn the_error_is_found_in_every_form() {
        for (stderr, expected) in [
            (
                "Flag --a has been deprecated\nE0102 03:04:05.1 7 run.go:72] \"command failed\" err=\"bad \\\"x\\\"\"\n",
                "bad \"x\"",
            ),
            (
                "Usage:\n  kubelet [flags]\nF0102 03:04:05.1 7 server.go:156] unknown flag: --a\n",
                "unknown flag: --a",
            ),
            (
                "Error: failed to parse kubelet flag: unknown flag: --a\nUsage:\n",
                "failed to parse kubelet flag: unknown flag: --a",
            ),
            (
                "E0102 03:04:05.1 7 run.go:72] \"command failed\" err=<\n\tyaml:\n\t  line 3\n >\n",
                "yaml: line 3",
            ),
            ("{\"ts\":1,\"msg\":\"command failed\",\"err\":\"no\"}\n", "no"),
            (
                "Error: failed to load /a, error: Object 'Kind' is missing in 'x: hunter2'\n",
                "Object 'Kind' is missing",
            ),
            (
                "F0102 03:04:05.1 7 s.go:1] no /a, error bad port, error found in #10 byte of hunter2\n",
                "bad port",
            ),
            (
                "panic: unrecognized feature gate: A\n\ngoroutine 1 [running]:\n",
                "unrecognized feature gate: A",
            ),
            ("containerd: failed to load TOML: /a: (3, 2): no\n", "failed to load TOML: /a: (3, 2): no"),
        ] {
            assert_eq!(last_error(stderr).as_deref(), Some(expected));
        }
        assert_eq!(last_error("runtime: failed to create new OS thread\n"), None);
    }

    #[test]
    fn no_log_file_is_left_on_the_command_line() {
        let args = muted(&words("--log_file /a --v 2 --logtostderr=false --log-file=/b --last"));
        assert_eq!(args.join(" "), "--logtostderr=true --log-file= --v 2 --last");
    }
}
