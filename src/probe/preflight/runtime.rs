//! Would the container runtime accept its flags and its config?

use std::path::Path;

use serde_json::Value;

use super::Question;
use super::ask::{self, Answer};
use super::containerd::Config;
use super::findings::{Findings, RUNTIME, Repeated, Stop, Verdict, fault, unknown};
use crate::config::{Distribution, RuntimeKind};
use crate::host::discover::{Flags, service};
use crate::model::variant::runtime_would_not_start;

const ROW: &str = "runtime config";

/// Gives containerd's config with its defaults, if containerd was asked for it.
pub fn judge(question: &Question<'_>, found: &mut Findings) -> Option<Config> {
    let layout = &question.next.layout;
    let is_supervised = layout.runtime.unit.is_some() && layout.runtime.unit == layout.kubelet.unit;
    let mut config = None;
    let verdict = match layout.runtime.kind {
        _ if is_supervised || layout.distribution == Distribution::Microk8s => {
            Ok("this distribution writes it anew at each start".into())
        }
        RuntimeKind::Containerd => containerd(question, &mut config),
        RuntimeKind::Crio => parses(question).map(|()| "CRI-O's files are valid TOML".into()),
        RuntimeKind::Dockershim => docker(question),
    };
    found.add(ROW, verdict);
    config
}

fn flags(question: &Question<'_>, unit: Option<&str>) -> Flags {
    unit.map(|unit| service(question.root(), unit).0.command).unwrap_or_default()
}

fn malformed(path: &Path, flaw: String) -> Stop {
    fault(RUNTIME, format!("its config {} is {flaw}", path.display()))
        .field("path", path.display())
        .target(Repeated)
        .into()
}

fn parses(question: &Question<'_>) -> Result<(), Stop> {
    for path in &question.next.layout.runtime.config_files {
        path.parent().into_iter().for_each(|dir| question.note(dir));
        let Some(text) = question.text(path) else {
            if question.root().is_live() && !question.root().sees(path) {
                return question.must_see(path);
            }
            continue;
        };
        if let Err(error) = text.parse::<toml::Table>() {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            return Err(malformed(
                path,
                format!("not valid TOML at line {}", before.matches('\n').count() + 1),
            ));
        }
    }
    Ok(())
}

fn containerd(question: &Question<'_>, config: &mut Option<Config>) -> Verdict {
    let (root, runtime) = (question.root(), &question.next.layout.runtime);
    let (parsed, flags) = (parses(question), flags(question, runtime.unit.as_deref()));
    let Some(path) = runtime.config_files.first() else { return unknown("its config was not found") };
    let about = |flaw: String| fault(RUNTIME, flaw).field("path", path.display());
    if flags.get("config").or(flags.get("c")).is_some() && question.lacks(path)? {
        return Err(about(format!("its config {} does not exist", path.display())).into());
    }
    runtime.binary.iter().for_each(|program| question.note(program));
    let running = &question.present.layout.runtime;
    let units = question
        .next
        .layout
        .files_read
        .iter()
        .filter(|file| runtime.unit.as_deref().is_some_and(|unit| file.to_string_lossy().contains(unit)));
    if question.is_routine
        && !question.is_runtime_edited()
        && !question.changed_since(running.started, units.chain(&runtime.binary))
    {
        return Ok("containerd runs with these flags and files".into());
    }
    // A wrapper may add flags of its own, and a pod's paths are not the node's.
    let command = flags.0.split_first().filter(|(first, _)| Path::new(first).ends_with("containerd"));
    let answer = match runtime.binary.as_ref().zip(command) {
        _ if !root.is_own() => {
            Answer::NotAsked("that takes a process on the node itself, outside a pod".into())
        }
        Some((program, (_, args))) => ask::containerd(root, program, args, path),
        None => Answer::NotAsked("no unit runs it directly".into()),
    };
    match answer {
        Answer::Accepts(dump) => {
            let Ok(table) = dump.parse() else {
                return unknown("containerd accepts it, but its dump cannot be read");
            };
            config.insert(Config::new(table, &flags)).judge(question).map_err(about)?;
            Ok(format!("containerd accepts its flags and {}", path.display()))
        }
        Answer::Refuses(words) => {
            let fault = about(words).variant(runtime_would_not_start::REFUSED);
            Err(if parsed.is_err() { fault.target(Repeated) } else { fault }.into())
        }
        Answer::NotAsked(cause) => {
            parsed.and_then(|()| unknown(format!("containerd was not asked: {cause}")))
        }
    }
}

fn docker(question: &Question<'_>) -> Verdict {
    let Some(path) = question.next.layout.runtime.config_files.first() else {
        return unknown("its config was not found");
    };
    let text = question.text(path).unwrap_or_default();
    let text = text.trim_start_matches('\u{feff}').trim_end();
    if text.is_empty() {
        question.must_see(path)?;
        return Ok(format!("{} is empty or absent, so Docker has its defaults", path.display()));
    }
    let config: Value = serde_json::from_str(text)
        .map_err(|error| malformed(path, format!("not valid JSON at line {}", error.line())))?;
    let flags = flags(question, Some("docker.service"));
    // A list in the file is a flag that is repeated, and is named in the plural.
    let is_flag = |key: &&String| {
        let short = if *key == "hosts" { "H" } else { key.as_str() };
        [key.as_str(), key.trim_end_matches('s'), short].iter().any(|name| flags.all(name).next().is_some())
    };
    match config.as_object().into_iter().flat_map(|config| config.keys()).find(is_flag) {
        Some(key) => {
            let flaw = format!("{key} is set both by a flag and in its config {}", path.display());
            Err(fault(RUNTIME, flaw).field("path", path.display()).into())
        }
        None => Ok(format!("{} is valid JSON, and repeats no flag", path.display())),
    }
}
