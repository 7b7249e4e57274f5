//! Which files the runtime loads, and what becomes of those that it cannot.

use std::path::{Path, PathBuf};

use super::binary::Answers;
use super::chain::{self, Verdict, is_only_loopback};
use super::config::{Network, is_fifo};
use super::findings::*;
use super::node::Node;
use super::shadow;
use crate::config::RuntimeKind;
use crate::model::{Fault, Outcome, Severity, Wait, variant};

pub const ROW: &str = "CNI config";
const MAX_FILES: usize = 64;
const MAX_SKIPPED_SHOWN: usize = 4;
/// The reasons for which a runtime that validates refuses a file.
const REFUSALS: [&str; 4] = [PLUGIN_MISSING, EXEC_FAILED, VERSION_MISSING, VERSION_UNSUPPORTED];

/// The network that pods get their address from.
pub struct Winner {
    pub path: PathBuf,
    /// The configs and binaries in use.
    pub files: Vec<PathBuf>,
    pub understood: bool,
}

/// A file that the runtime does not load.
struct Refused<'a> {
    path: &'a Path,
    found: Findings,
}

pub fn judge(
    node: &Node<'_>,
    answers: &mut Answers,
    files: &[PathBuf],
    found: &mut Findings,
) -> Option<Winner> {
    let cni = &node.layout.cni;
    let wanted_name = cni
        .default_network
        .as_deref()
        .filter(|name| !name.is_empty() && node.loader.kind == RuntimeKind::Crio);
    let wanted_count = if node.loader.skips_bad_files() { 1 } else { cni.max_conf_num };
    let (mut loaded, mut refused) = (Vec::new(), Vec::new());
    for (index, path) in files.iter().enumerate() {
        if index == MAX_FILES {
            return blind(
                found,
                unreadable(&cni.conf_dir, format!("it has more than {MAX_FILES} configs to judge")),
            );
        }
        if let Ok(target) = node.root.canonical(path) {
            found.watch_beside(&target);
        }
        let mut refusal = Findings::default();
        match Network::load(node.root, &node.loader, path) {
            Err(fault) if is_blind(&fault) => return blind(found, *fault),
            Err(fault) => refusal.fault(*fault),
            Ok(network) if wanted_name.is_some_and(|name| name != network.name.text()) => continue,
            Ok(network) => {
                let is_primary = loaded.is_empty() && !is_only_loopback(&network);
                let verdict = chain::judge(node, answers, &network, is_primary);
                if verdict.loads {
                    found.directories.extend(Some(network.drop_in_dir()).filter(|dir| {
                        node.loader.reads_drop_ins()
                            && dir.parent() == Some(&cni.conf_dir)
                            && node.root.exists(dir)
                    }));
                    loaded.push(Loaded::new(node, &network, verdict, loaded.is_empty(), &files[index + 1..]));
                    if loaded.len() == wanted_count {
                        break;
                    }
                    continue;
                }
                refusal = verdict.found;
                refusal.faults.retain(|fault| is_fatal(fault) && REFUSALS.contains(&fault.reason.as_str()));
                refusal.passed.clear();
            }
        }
        if !node.loader.skips_bad_files() || is_fifo(node.root, path) {
            (loaded, refused) = (Vec::new(), vec![Refused { path, found: refusal }]);
            break;
        }
        refused.push(Refused { path, found: refusal });
    }

    // A loopback file that takes over from a refused one is not the cause.
    loaded.retain(|it: &Loaded| refused.is_empty() || !it.is_only_loopback);
    let fallback = loaded.first().map(|it| it.winner.path.clone());
    if loaded.is_empty() && refused.is_empty() {
        missing(node, wanted_name.filter(|_| !files.is_empty()), found);
    }
    for (index, refused) in refused.into_iter().take(MAX_SKIPPED_SHOWN).enumerate() {
        refused.report(node, fallback.as_deref(), index == 0, found);
    }
    let mut winner: Option<Winner> = None;
    for it in loaded {
        let why = match (&winner, wanted_name) {
            (Some(_), _) => "loaded as well".into(),
            (_, Some(_)) => "named by cni_default_network".into(),
            _ if files.len() == 1 => "the only one".into(),
            _ if files.first() == Some(&it.winner.path) => format!("the first of {} by name", files.len()),
            _ => "the first that loads".into(),
        };
        let is_bad = it.found.faults.iter().any(|fault| is_fatal(fault) && fault.fields.contains_key("path"));
        let detail = format!("{} ({why}): {}", it.winner.path.display(), it.description);
        found.row(ROW, if is_bad { Outcome::Fail } else { Outcome::Pass }, detail);
        found.absorb(it.found);
        match &mut winner {
            None => winner = Some(it.winner),
            Some(winner) => {
                winner.files.extend(it.winner.files);
                winner.understood &= it.winner.understood;
            }
        }
    }
    winner
}

struct Loaded {
    winner: Winner,
    found: Findings,
    description: String,
    is_only_loopback: bool,
}

impl Loaded {
    fn new(node: &Node<'_>, network: &Network, verdict: Verdict, is_first: bool, later: &[PathBuf]) -> Self {
        let Verdict { mut found, understood, mut binaries, .. } = verdict;
        // A network that is chosen by its name shadows nothing.
        let later = if node.layout.cni.default_network.is_some() { &[] } else { later };
        if let Some(fault) = is_first.then(|| shadow::judge(node, network, later)).flatten() {
            found.fault(fault);
        }
        let is_leftover =
            |fault: &&mut Fault| [AGENT_UNREACHABLE, SUBNET_ENV_MISSING].contains(&fault.reason.as_str());
        for fault in found.faults.iter_mut().filter(is_leftover) {
            let next = shadow::rivals(node, later).next();
            let next = next
                .map_or(String::new(), |next| format!("; without it, {} would be", next.path().display()));
            *fault = std::mem::take(fault)
                .evidence(network.path().display(), format!("is the config in use{next}"));
        }
        let types: Vec<_> = network.plugins.iter().map(|plugin| plugin.kind()).collect();
        let version = if network.version.is_empty() { "none" } else { &network.version };
        binaries.push(network.path().into());
        Self {
            winner: Winner { path: network.path().into(), files: binaries, understood },
            found,
            description: format!(
                "network {}, cniVersion {version}, {}",
                network.name.text(),
                types.join(" + ")
            ),
            is_only_loopback: is_only_loopback(network),
        }
    }
}

impl Refused<'_> {
    fn report(mut self, node: &Node<'_>, fallback: Option<&Path>, is_first: bool, found: &mut Findings) {
        let runtime = node.loader.name();
        let effect = match fallback {
            Some(other) => format!("{runtime} skips this file and uses {}", other.display()),
            None if node.loader.skips_bad_files() => format!("{runtime} finds no other usable file"),
            None => format!("{runtime} stops at this file, and loads none"),
        };
        found.row(ROW, Outcome::Fail, format!("{}: {effect}", self.path.display()));
        for fault in &mut self.found.faults {
            *fault = std::mem::take(fault).evidence(self.path.display(), &effect);
            if fallback.is_some() || !is_first {
                fault.severity = Some(Severity::Warning);
            }
        }
        if fallback.is_some() {
            self.found.checked.clear();
        } else {
            // A file that is being rewritten must not end what is known about its network.
            found.unknown.extend(of_a_network().filter(|reason| {
                !REFUSALS.contains(reason) || self.found.faults.iter().any(|fault| fault.reason == INVALID)
            }));
        }
        found.absorb(self.found);
    }
}

pub fn blind(found: &mut Findings, fault: Fault) -> Option<Winner> {
    let source = fault.fields.get("source").cloned().unwrap_or_default();
    found.cannot_judge(&[MISSING, INVALID], ROW, format!("{source} cannot be read"));
    found.unknown.extend(of_a_network());
    found.fault(fault);
    None
}

fn missing(node: &Node<'_>, wanted_name: Option<&str>, found: &mut Findings) {
    let dir = &node.layout.cni.conf_dir;
    let mut fault = Fault::new(MISSING).wait(Wait::Absent);
    let seen = match (wanted_name, node.root.list(dir)) {
        (Some(name), _) => {
            fault = fault.variant(variant::cni_config_missing::NO_DEFAULT_NETWORK).field("network", name);
            format!("has no network named {name}")
        }
        (_, Err(_)) => "does not exist".into(),
        (_, Ok(names)) if names.is_empty() => "is empty".into(),
        (_, Ok(names)) => {
            let names: Vec<_> = names.iter().take(8).map(|name| name.to_string_lossy()).collect();
            format!("has no .conflist, .conf or .json file, only {}", names.join(", "))
        }
    };
    found.row(ROW, Outcome::Fail, format!("{} {seen}", dir.display()));
    found.fault(fault.evidence(dir.display(), seen));
}
