//! Is this machine still the Node that it registered as?

mod cause;
mod credential;
mod expiry;
mod facts;
mod name;
mod record;
mod repair;
mod running;
mod schedule;
mod standing;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use jiff::Timestamp;
pub use record::Record;
pub use repair::Rename;
pub use schedule::KIND;

use self::facts::Facts;
use self::running::Running;
use self::standing::Standing;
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
    /// When the API server last refused the kubelet for its name, while that problem is open.
    pub refused_at: Option<Timestamp>,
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
    let standing = standing::settle(&facts, &running, &mut record);

    let mut report = ProbeReport::default();
    name::judge(&facts, &standing, &running, &record, &mut report);
    expiry::judge(&facts.credentials, layout.distribution, now, &mut report);

    let joined = standing != Standing::NotJoined;
    let (node_name, drifted_name) = names(&facts, standing, &running);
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
fn names(facts: &Facts, standing: Standing, running: &Running) -> (Option<String>, Option<String>) {
    let (configured, current) = (facts.settings.node.name.clone(), facts.name.clone());
    let certified = facts.certified_name().map(String::from);
    let runs_as_certified = matches!(running, Running::As(name) if certified.as_ref() == Some(name));
    let name = match standing {
        Standing::Registered(name) => {
            return (Some(name.clone()), current.filter(|current| *current != name));
        }
        // The credential can write only the new Node, and the old one's removal ends the problem.
        Standing::Twinned { former, current } => return (Some(current), Some(former)),
        Standing::Independent if facts.layout.kubelet.fixed_name.is_none() => {
            configured.or(certified).or(current)
        }
        Standing::Independent if *running == Running::Refused || runs_as_certified => {
            configured.or(certified).or(current)
        }
        Standing::Independent | Standing::NotJoined | Standing::Unknown => {
            configured.or(current).or(certified)
        }
    };
    (name.or_else(|| Some(facts.hostname.as_deref().ok().or(facts.static_name())?.to_lowercase())), None)
}
