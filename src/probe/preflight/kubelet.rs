//! Would the kubelet accept its flags and its config, and find the files that they name?

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::ask::{self, Answer};
use super::findings::{KUBELET, Repeated, Stop, Verdict, fault, unknown};
use super::{Question, programs};
use crate::config::Distribution;
use crate::host::Version;
use crate::host::discover::{Flags, KubeletSettings, parse_yaml, service, version_of};
use crate::model::Fault;
use crate::model::variant::kubelet_would_not_start;

const MAX_UNKNOWN_FLAGS: usize = 24;
/// What may stand before the kubelet in a command without changing its arguments.
const PLAIN_WRAPPERS: [&str; 2] = ["exec", "kubenswrapper"];
/// The files without which the kubelet exits, each with its flag and its key in the config.
const NEEDED: [(&str, &[&str]); 5] = [
    ("client-ca-file", &["authentication", "x509", "clientCAFile"]),
    ("tls-cert-file", &["tlsCertFile"]),
    ("tls-private-key-file", &["tlsPrivateKeyFile"]),
    ("image-credential-provider-config", &[""]),
    ("image-credential-provider-bin-dir", &[""]),
];

/// Also sets `release` to that of the kubelet that would start.
pub fn config(
    question: &Question<'_>,
    settings: &KubeletSettings<'_>,
    release: &mut Option<Version>,
) -> Verdict {
    let (root, kubelet) = (question.root(), &question.next.layout.kubelet);
    let program = question.upgrade.as_ref().or(kubelet.binary.as_ref());
    program.into_iter().for_each(|path| question.note(path));
    let is_proved = question.is_routine
        && !question.is_kubelet_edited()
        && !question.changed_since(question.present.layout.kubelet.started, program);
    let run = question.present.layout.kubelet.pid.zip(question.present.layout.kubelet.started);
    *release = program.and_then(|path| version_of(root, path, run.filter(|_| is_proved), &["kubelet"]));
    let flags = Flags(kubelet.args.clone());
    for flag in ["config", "config-dir"] {
        flags.path(flag).map_or(Ok(()), |path| needed(question, &format!("--{flag}"), &path))?;
    }
    if is_proved {
        return Ok("the kubelet runs with these flags and files".into());
    }
    let malformed = malformed(question, settings);
    let cause = match command(question) {
        Ok((program, args)) => match ask::kubelet(root, program, &args) {
            Answer::Accepts(_) => return Ok(format!("{} accepts its flags and its config", name(*release))),
            Answer::Refuses(words) => {
                let fault = refusal(question, program, args, words).field("program", name(*release));
                return Err(match malformed {
                    Some((path, _)) => fault.field("path", path.display()).target(Repeated).into(),
                    None => fault.into(),
                });
            }
            Answer::NotAsked(cause) => cause,
        },
        Err(cause) => cause.into(),
    };
    match malformed {
        Some((path, error)) => Err(fault(KUBELET, format!("{} is {error}", path.display()))
            .field("path", path.display())
            .target(Repeated)
            .into()),
        None => unknown(format!("the kubelet was not asked: {cause}")),
    }
}

fn name(release: Option<Version>) -> String {
    release.map_or_else(|| "the kubelet".into(), |release| format!("kubelet {release}"))
}

/// The program to ask and its arguments, or why it cannot be asked.
fn command<'a>(question: &'a Question<'_>) -> Result<(&'a Path, Vec<String>), &'static str> {
    let (root, layout) = (question.root(), &question.next.layout);
    if !matches!(layout.distribution, Distribution::Kubeadm | Distribution::Openshift4) {
        return Err("this distribution makes the kubelet's flags as it starts");
    } else if !root.is_own() {
        return Err("that takes a process on the node itself, outside a pod");
    }
    let (service, unreadable) = service(root, layout.kubelet.unit.as_deref().ok_or("it has no unit")?);
    let is_wrapper = |word: &&String| PLAIN_WRAPPERS.iter().any(|name| Path::new(word).ends_with(name));
    let mut words = service.command.0.iter().skip_while(is_wrapper);
    let is_direct = words.next().is_some_and(|first| Path::new(first).ends_with("kubelet"));
    let args: Vec<_> = words.map(|word| word.replace("%%", "%")).collect();
    let is_computed = |word: &String| {
        let has_specifier =
            word.split('%').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_alphabetic()));
        word.contains(['$', '`'])
            || word.starts_with(['|', '>', '&', ';'])
            || word.starts_with("2>")
            || (has_specifier && !word.starts_with("--hostname-override"))
    };
    if !is_direct || args.iter().any(is_computed) {
        return Err("a script or systemd works out its command line as it starts");
    } else if !unreadable.is_empty() {
        return Err("a file of its unit cannot be read");
    }
    let program = question.upgrade.as_ref().or(layout.kubelet.binary.as_ref());
    Ok((program.ok_or("its program was not found")?, args))
}

fn malformed(question: &Question<'_>, settings: &KubeletSettings<'_>) -> Option<(PathBuf, String)> {
    // These are the configs from which k3s, RKE2 and OpenShift 3 make the kubelet's flags.
    let is_yaml = |path: &&PathBuf| path.extension().is_some_and(|it| it == "yaml" || it == "yml");
    let mut files = settings.files.iter().chain(question.next.layout.files_read.iter().filter(is_yaml));
    files
        .find_map(|path| Some((path.clone(), parse_yaml::<Map<String, Value>>(&question.text(path)?).err()?)))
}

/// The kubelet names only the first flag that it does not know, so it is asked again without that one.
fn refusal(question: &Question<'_>, program: &Path, mut args: Vec<String>, words: String) -> Fault {
    let unknown_flag =
        |words: &str| Some(words.split_once("unknown flag: --")?.1.split(' ').next()?.replace('_', "-"));
    let (mut flags, mut next) = (Vec::new(), Some(words.clone()));
    while let Some(flag) = next.as_deref().and_then(unknown_flag).filter(|_| flags.len() < MAX_UNKNOWN_FLAGS)
    {
        let rest = ask::without(&args, &flag);
        next = match (rest != args).then(|| ask::kubelet(question.root(), program, &rest)) {
            Some(Answer::Refuses(words)) => Some(words),
            _ => None,
        };
        flags.push(format!("--{flag}"));
        args = rest;
    }
    let layout = &question.next.layout;
    let mut found = match flags.get(1..).filter(|others| !others.is_empty()) {
        Some(others) => fault(KUBELET, format!("{words}; it does not know {} either", others.join(", "))),
        None => fault(KUBELET, &words),
    };
    found = found.evidence(program.display(), &words);
    let Some(first) = flags.first() else {
        let is_about_flag = words.contains("kubelet flag") || words.contains("unknown command");
        let config = layout.kubelet.config_file.as_ref().filter(|_| !is_about_flag);
        let is_named = |path: &&PathBuf| words.contains(&*path.to_string_lossy());
        let gate = words
            .split_once("feature gate")
            .and_then(|(_, rest)| rest.split([' ', ':', ',']).find(|word| !word.is_empty()));
        let setting = gate.and_then(|gate| holder(question, gate));
        let path = layout.kubelet.config_files.iter().find(is_named).cloned().or(setting).or(config.cloned());
        found.fields.extend(path.map(|path| ("path".into(), path.display().to_string())));
        return found.variant(kubelet_would_not_start::REFUSED);
    };
    found.fields.extend(holder(question, first).map(|path| ("path".into(), path.display().to_string())));
    found.fields.extend(next.map(|words| ("then".into(), words)));
    found.field("flags", flags.join(", ")).variant(kubelet_would_not_start::UNKNOWN_FLAG)
}

/// The file in which a flag or a feature gate is set.
fn holder(question: &Question<'_>, name: &str) -> Option<PathBuf> {
    let layout = &question.next.layout;
    let has_it = |text: String| {
        let mut words = text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '-'));
        words.any(|word| word == name)
    };
    layout
        .files_read
        .iter()
        .chain(&layout.kubelet.config_files)
        .find(|path| question.text(path).is_some_and(has_it))
        .cloned()
}

pub fn needed(question: &Question<'_>, setting: &str, path: &Path) -> Result<(), Stop> {
    if !question.lacks(path)? {
        return Ok(());
    }
    let flaw = format!("{}, which {setting} names, does not exist", path.display());
    Err(fault(KUBELET, flaw)
        .field("missing", path.display())
        .variant(kubelet_would_not_start::FILE_MISSING)
        .into())
}

pub fn files(question: &Question<'_>, settings: &KubeletSettings<'_>) -> Verdict {
    if question.next.layout.distribution == Distribution::Rke {
        return unknown("the kubelet's files are in its container");
    }
    let flags = Flags(question.next.layout.kubelet.args.clone());
    for (flag, keys) in NEEDED {
        match (flags.path(flag), settings.nested(flag, keys)) {
            (Some(path), _) => needed(question, &format!("--{flag}"), &path)?,
            (None, Some(path)) => needed(question, &keys.join("."), &settings.beside_config(&path))?,
            (None, None) => {}
        }
    }
    // The kubelet also exits if one of the providers in that config has no program.
    let providers = flags.path("image-credential-provider-config").and_then(|path| question.text(path));
    let providers: Value = providers.and_then(|text| parse_yaml(&text).ok()).unwrap_or_default();
    let names = providers["providers"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
    for program in names.filter_map(|name| Some(flags.path("image-credential-provider-bin-dir")?.join(name)))
    {
        if let Some(flaw) = programs::flaw(question, &program, &[])? {
            return Err(fault(KUBELET, format!("its image credential provider {flaw}")).into());
        }
    }
    Ok("every file that it needs is there".into())
}
