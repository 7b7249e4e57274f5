//! The command that a systemd service would start, from its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::files::Files;
use super::flags::{Flags, words};
use crate::host::Root;

/// In order of precedence.
pub const UNIT_DIRS: [&str; 6] = [
    "/run/systemd/transient",
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
const ENABLED_UNITS: &str = "/etc/systemd/system/multi-user.target.wants";
const MAX_COMMAND_BYTES: usize = 1 << 18;

pub type Environment = BTreeMap<String, String>;

#[derive(Default)]
pub struct Service {
    pub command: Flags,
    pub environment: Environment,
    /// An environment file lies where this process cannot see, so the command may lack flags.
    pub is_partial: bool,
    /// Every line of the unit and then of its drop-ins.
    pub directives: Vec<Directive>,
}

pub struct Directive {
    pub file: PathBuf,
    pub key: String,
    pub value: String,
}

impl Service {
    /// The lines of a key that may be repeated. An empty one discards those before it.
    pub fn all(&self, key: &str) -> Vec<&Directive> {
        let lines = self.directives.iter().rev().filter(|line| line.key == key);
        let mut kept: Vec<_> = lines.take_while(|line| !line.value.is_empty()).collect();
        kept.reverse();
        kept
    }
}

fn unit_file(root: &Root, unit: &str) -> Option<PathBuf> {
    UNIT_DIRS.iter().map(|dir| Path::new(dir).join(unit)).find(|path| root.exists(path))
}

/// Of these units, one that is enabled, else one that is installed.
pub fn installed(root: &Root, units: &[&str]) -> Option<String> {
    let present = || units.iter().filter(|unit| unit_file(root, unit).is_some());
    let is_enabled = |unit: &&&str| root.exists(format!("{ENABLED_UNITS}/{unit}"));
    present().find(is_enabled).or_else(|| present().next()).map(|unit| (*unit).into())
}

/// The enabled services whose command is `program`, whatever they are called.
pub fn enabled_running<'a>(root: &'a Root, program: &'a str) -> impl Iterator<Item = String> + 'a {
    let links = Files::new(root, &[]).list(ENABLED_UNITS, &["service"]);
    let units = links.into_iter().filter_map(|link| Some(link.file_name()?.to_str()?.to_owned()));
    units.filter(move |unit| {
        // Looking for the word first saves reading every unit's drop-ins and environment files.
        let text = unit_file(root, unit).and_then(|path| root.read_text(path).ok());
        text.is_some_and(|text| text.contains(program))
            && read(&mut Files::new(root, &[]), unit)
                .command
                .0
                .first()
                .is_some_and(|first| Path::new(first).ends_with(program))
    })
}

pub fn read(files: &mut Files, unit: &str) -> Service {
    let mut drop_ins = BTreeMap::new();
    for dir in UNIT_DIRS.iter().rev() {
        for path in files.list(format!("{dir}/{unit}.d"), &["conf"]) {
            drop_ins.insert(path.file_name().map(ToOwned::to_owned), path);
        }
    }
    let (mut command, mut environment, mut environment_files) = (String::new(), Environment::new(), vec![]);
    let mut directives = Vec::new();
    for path in unit_file(files.root, unit).into_iter().chain(drop_ins.into_values()) {
        for (key, value) in assignments(&files.text(&path).unwrap_or_default()) {
            directives.push(Directive { file: path.clone(), key: key.clone(), value: value.clone() });
            match key.as_str() {
                "ExecStart" => command = value,
                "Environment" if value.is_empty() => environment.clear(),
                "Environment" => environment.extend(words(&value).iter().flat_map(|word| assignments(word))),
                "EnvironmentFile" if value.is_empty() => environment_files.clear(),
                "EnvironmentFile" => environment_files.push(value),
                _ => {}
            }
        }
    }
    let mut is_partial = false;
    for path in environment_files.iter().take(64) {
        let path = path.trim_start_matches('-').replace("%N", unit.trim_end_matches(".service"));
        is_partial |= !files.root.sees(&path);
        environment.extend(read_environment(files, &path));
    }
    let command = expand(command.trim_start_matches(['-', '@', '+', '!']), &environment);
    Service { command, environment, is_partial, directives }
}

pub fn read_environment(files: &mut Files, path: &str) -> Environment {
    let unquoted = |value: String| {
        let inside = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
        inside.map_or_else(|| value.clone(), |inside| inside.replace("\\\"", "\""))
    };
    let text = files.text(path).unwrap_or_default();
    assignments(&text).into_iter().map(|(key, value)| (key, unquoted(value))).collect()
}

/// The `KEY=value` lines, joined where they end in a backslash or inside a quoted value.
pub fn assignments(text: &str) -> Vec<(String, String)> {
    let (mut found, mut pending, mut quotes) = (Vec::new(), String::new(), 0);
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    for line in lines.chain([""]) {
        pending.push_str(line.strip_suffix('\\').unwrap_or(line));
        quotes += line.matches('"').count();
        if line.ends_with('\\') || (quotes % 2 == 1 && !line.is_empty()) {
            pending.push(' ');
            continue;
        }
        found.extend(pending.split_once('=').map(|(key, value)| (key.trim().into(), value.trim().into())));
        (pending, quotes) = (String::new(), 0);
    }
    found
}

/// `$NAME` alone becomes any number of words, and `${NAME}` part of one.
pub fn expand(command: &str, environment: &Environment) -> Flags {
    let mut words_in = words(command);
    // The flags of `sh -c "exec kubelet …"` are inside its last word.
    if let [shell, option, script] = words_in.as_slice()
        && shell.ends_with("sh")
        && option == "-c"
    {
        let spellings = ["$$(hostname -s)", "$(hostname -s)", "`hostname -s`"];
        words_in = words(&spellings.iter().fold(script.clone(), |script, short| script.replace(short, "%l")));
    }
    let value = |name: &str| environment.get(name).map_or("", String::as_str);
    let (mut expanded, mut bytes) = (Vec::new(), 0);
    for word in words_in {
        let is_name = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if let Some(name) = word.strip_prefix('$').filter(is_name) {
            bytes += value(name).len();
            expanded.extend(words(value(name)));
        } else {
            let (mut done, mut rest) = (String::new(), word.as_str());
            while let Some((before, after)) = rest.split_once("${")
                && let Some((name, after)) = after.split_once('}')
                && done.len() < MAX_COMMAND_BYTES
            {
                done.extend([before, value(name)]);
                rest = after;
            }
            bytes += done.len();
            expanded.push(done + rest);
        }
        if bytes > MAX_COMMAND_BYTES {
            break;
        }
    }
    Flags(expanded)
}
