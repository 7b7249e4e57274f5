//! Is it safe to put the registered name back? In doubt, it is not.

use super::cause::differ_only_by_domain;
use super::facts::{Facts, NodeObject};
use super::record::Record;
use super::running::Running;
use crate::host::hostname::{self, STATIC_FILE};
use crate::host::machine_config;

/// What the hostname repair would do.
#[derive(Clone, Debug, PartialEq)]
pub struct Rename {
    /// The registered name, to be made the static and the kernel hostname.
    pub name: String,
    /// Whether the kubelet already runs under another name.
    pub restart_kubelet: bool,
    /// Why going back to `name` is not safe.
    pub refusal: Option<String>,
}

pub fn target(facts: &Facts, registered: &str, running: &Running, record: &Record) -> Rename {
    let name = facts.layout.kubelet.hostname_for(registered);
    let refusal = unusable(facts, registered, name)
        .or_else(|| not_ours(facts, registered, record))
        .or_else(|| twin(facts, registered, record))
        .or_else(|| machine_config::refusal(facts.root, STATIC_FILE));
    Rename { name: name.into(), restart_kubelet: running.is_other_than(registered), refusal }
}

/// For a machine whose certificate already carries the new name.
pub fn twinned(facts: &Facts, former: &str, current: &str) -> Rename {
    let refusal = format!(
        "the kubelet already has a certificate for {current}, so a twin Node has joined, and going back would \
         abandon its pods and volumes"
    );
    let name = facts.layout.kubelet.hostname_for(former).into();
    Rename { name, restart_kubelet: true, refusal: Some(refusal) }
}

fn unusable(facts: &Facts, registered: &str, name: &str) -> Option<String> {
    let why = if !hostname::is_valid(name) {
        "it is not a valid hostname"
    } else if hostname::is_localhost(name) {
        "it is the name of any machine that has none"
    } else if facts.layout.kubelet.name_under(name).as_deref() != Some(registered) {
        "the kubelet would not take it from any hostname"
    } else {
        return None;
    };
    Some(format!("the name {registered} cannot be restored: {why}"))
}

/// Whether the name may belong to another machine, or the sources disagree on it.
fn not_ours(facts: &Facts, registered: &str, record: &Record) -> Option<String> {
    let disagree =
        |source: &str, name: &str| format!("the evidence disagrees: {source} says {name}, not {registered}");
    let node = facts.node_object(registered);
    if record.inherited.is_some() || facts.known.cloned {
        return Some(format!(
            "this disk is a clone of another machine's, and {registered} is that machine's name"
        ));
    }
    if node == NodeObject::OtherMachine {
        return Some(format!(
            "the Node {registered} has another machine's ID, so this disk may be a clone of it"
        ));
    }
    if let Some(name) = facts.certified_name().filter(|name| *name != registered) {
        return Some(disagree("the kubelet's certificate", name));
    }
    if let Some(name) = record.name.as_deref().filter(|name| *name != registered) {
        return Some(disagree("nodehound's record", name));
    }
    let is_vouched_for = record.name.is_some()
        || facts.settings.node.name.is_some()
        || node == NodeObject::ThisMachine
        || facts.name.as_ref().is_some_and(|current| differ_only_by_domain(registered, current));
    (!is_vouched_for).then(|| {
        format!(
            "only the certificate says that this machine is {registered}, and it may be a clone; if it is not, \
             set node.name to {registered}"
        )
    })
}

fn twin(facts: &Facts, registered: &str, record: &Record) -> Option<String> {
    let current = facts.name.as_deref().filter(|name| *name != registered);
    let stray = record.stray.as_ref().filter(|stray| stray.name != registered);
    for name in current.into_iter().chain(stray.map(|stray| stray.name.as_str())) {
        if matches!(facts.node_object(name), NodeObject::ThisMachine | NodeObject::Unattributed) {
            return Some(format!(
                "a twin Node, {name}, has joined, and going back would abandon its pods and volumes"
            ));
        }
    }
    // Without a certificate for the old name, the kubelet may have joined under the new one since.
    let stray = stray.filter(|stray| !stray.never_joined || facts.certified_name().is_none())?;
    (facts.node_object(&stray.name) == NodeObject::Unknown).then(|| {
        format!(
            "the kubelet has run as {}, so a twin Node may have joined, and the API server does not say",
            stray.name
        )
    })
}
