//! Is this machine still the Node that it registered as?

mod cause;
mod certificate;
mod credential;
mod facts;
mod membership;
mod name;
mod pin;
mod record;
mod repair;
mod running;
mod schedule;
#[cfg(test)]
mod tests;
mod validity;

use std::path::PathBuf;

use jiff::Timestamp;
pub use record::Record;
pub use repair::Rename;
pub use schedule::KIND;

use self::facts::{Facts, NodeObject};
use self::membership::Membership;
use self::running::Running;
use crate::config::Settings;
use crate::host::Snapshot;
use crate::model::{ApiView, ProbeReport};

/// What is known besides the node's files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Knowledge {
    pub record: Record,
    /// The saved state came from another machine, so this disk is a copy.
    pub cloned: bool,
    pub api: Option<ApiView>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub report: ProbeReport,
    /// The name to report under: the registered one, else the one the kubelet would take.
    pub node_name: Option<String>,
    /// The name that the kubelet would take now, if that is another; once it has joined under that
    /// name, the one that it left.
    pub drifted_name: Option<String>,
    /// False only if the node provably has never joined a cluster.
    pub joined: bool,
    pub record: Record,
    /// The node's directories in which a change could alter this result.
    pub directories: Vec<PathBuf>,
}

pub fn inspect(node: &Snapshot, settings: &Settings, known: &Knowledge, now: Timestamp) -> Identity {
    let Snapshot { root, layout, .. } = node;
    let facts = Facts::gather(node, settings, known, now);
    let mut record = known.record.clone();
    let running = running::observe(&facts, &mut record.boot);
    let membership = membership::resolve(&facts, &running, &mut record);

    let mut report = ProbeReport::default();
    name::judge(&facts, &membership, &running, &record, &mut report);
    validity::judge(&facts, &mut report);

    let joined = membership != Membership::NotJoined;
    let (node_name, drifted_name) = names(&facts, membership, &running, &record);
    let mut directories = facts.credentials.directories;
    directories.push("/etc".into());
    // A kubelet makes its socket there afresh at each start.
    directories.extend(layout.kubelet.installed.then(|| layout.kubelet.root_dir.join("pod-resources")));
    directories.retain(|dir| root.sees(dir));
    directories.sort();
    directories.dedup();
    Identity { report, node_name, drifted_name, joined, record, directories }
}

/// The name to report under, and the other name whose Node matters.
fn names(
    facts: &Facts,
    membership: Membership,
    running: &Running,
    record: &Record,
) -> (Option<String>, Option<String>) {
    let (configured, current) = (facts.settings.node.name.clone(), facts.name.clone());
    let certified = facts.certified_name().map(String::from);
    let runs_as_certified = matches!(running, Running::As(name) if certified.as_ref() == Some(name));
    let name = match membership {
        Membership::Registered(name) => {
            // The hostname may be right again while the kubelet still runs under the wrong name.
            let stray = record.stray.as_ref().map(|stray| stray.name.clone());
            let other = current.into_iter().chain(stray).find(|other| *other != name);
            return (Some(name), other);
        }
        // The credential can write only the new Node, and the old one's removal ends the problem.
        Membership::Twinned { former, current } => return (Some(current), Some(former)),
        Membership::Independent if facts.layout.kubelet.fixed_name.is_none() => {
            configured.or(certified).or(current)
        }
        Membership::Independent if runs_as_certified => configured.or(certified).or(current),
        // The override and the certificate disagree. Some clusters allow that, so the API server decides.
        Membership::Independent if configured.is_none() && certified.is_some() && certified != current => {
            let exists = |name: &Option<String>| {
                let node = name.as_deref().map(|name| facts.node_object(name));
                matches!(node, Some(NodeObject::ThisMachine | NodeObject::Unattributed))
            };
            return if exists(&certified) && !exists(&current) {
                (certified, current)
            } else {
                (current, certified)
            };
        }
        Membership::Independent | Membership::NotJoined | Membership::Unknown => {
            configured.or(current).or(certified)
        }
    };
    (name.or_else(|| Some(facts.hostname.as_deref().ok().or(facts.static_name())?.to_lowercase())), None)
}
