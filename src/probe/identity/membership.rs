//! Weighs the credential, the record and the API server: which Node is this machine?

use std::os::unix::fs::MetadataExt;

use jiff::{SignedDuration, Timestamp};

use super::certificate;
use super::credential::Credential;
use super::facts::{Facts, NodeObject};
use super::record::{Record, Stray};
use super::running::{REPORTS_WITHIN, Running};
use crate::host::Naming;

/// A kubelet's credential may not read the Node that it left behind, so the report ends after this time.
const RENAME_ACCEPTED_AFTER: SignedDuration = SignedDuration::from_hours(24);
/// k3s and RKE2 write this once, and their uninstallers remove it.
const NODE_PASSWORD: &str = "/etc/rancher/node/password";

#[derive(Clone, Debug, PartialEq)]
pub enum Membership {
    NotJoined,
    /// Nothing tells the registered name.
    Unknown,
    /// An override or a cloud provider gives the name, so the hostname does not matter.
    Independent,
    Registered(String),
    /// With no reset, the machine has got a credential for a second name.
    Twinned {
        former: String,
        current: String,
    },
}

/// This also brings `record` up to date.
pub fn resolve(facts: &Facts, running: &Running, record: &mut Record) -> Membership {
    let kubelet = &facts.layout.kubelet;
    let is_supervised = facts.is_supervised();
    let installation =
        facts.root.metadata(NODE_PASSWORD).ok().filter(|_| is_supervised).map(|file| file.mtime());
    let is_absent = facts.credentials.current == Credential::Absent;
    let is_reinstalled =
        installation.is_some() && record.installation.is_some_and(|was| Some(was) != installation);
    if is_absent || is_reinstalled || facts.known.cloned {
        let inherited = facts.known.cloned.then(|| facts.certified_name().map(String::from)).flatten();
        *record = Record { inherited, boot: std::mem::take(&mut record.boot), ..Record::default() };
    }
    record.installation = installation.or(record.installation);
    if is_absent {
        return Membership::NotJoined;
    }
    let certified = facts.certified_name();
    record.inherited.take_if(|inherited| {
        certified.is_some_and(|name| name != inherited)
            || facts.node_object(inherited) == NodeObject::ThisMachine
    });
    let is_independent = kubelet.fixed_name.is_some() || matches!(kubelet.naming, Naming::Cloud(_));
    // An override in a wrapper script, or in a file that a pod has not mounted, shows only while it runs.
    if kubelet.pid.is_some() {
        record.independent = is_independent;
    }
    if is_independent || record.independent {
        (record.name, record.stray) = (None, None);
        return Membership::Independent;
    }

    let configured = facts.settings.node.name.as_deref().filter(|name| !name.is_empty());
    if let Some(current) = certified.filter(|name| facts.name.as_deref() == Some(name))
        && configured.is_none_or(|name| name == current)
        && let Some(former) = left_behind(facts, current, is_supervised, record)
    {
        return Membership::Twinned { former, current: current.into() };
    }
    let Some(registered) =
        configured.or(certified).map(String::from).or_else(|| uncertified(facts, running, record))
    else {
        return Membership::Unknown;
    };
    if facts.name.as_ref() == Some(&registered) {
        record.name = Some(registered.clone());
    } else if let Some(drifted) = kubelet.started.zip(facts.name.clone()) {
        record.boot.drifted = Some(drifted);
    }
    if !running.is_other_than(&registered) {
        record.stray.take_if(|_| facts.name.as_ref() == Some(&registered));
    } else if let Some(name) = wrong_name(facts, running, record).filter(|name| *name != registered) {
        note_stray(record, &name, facts.now);
    }
    if let Some(stray) = &mut record.stray {
        stray.never_joined = never_joined(facts, stray);
    }
    Membership::Registered(registered)
}

/// The name of a kubelet that is known not to have the registered one.
fn wrong_name(facts: &Facts, running: &Running, record: &Record) -> Option<String> {
    if let Running::As(name) | Running::ProbablyAs(name) = running {
        return Some(name.clone());
    }
    let drifted =
        record.boot.drifted.clone().filter(|(started, _)| Some(*started) == facts.layout.kubelet.started);
    drifted.map(|(_, name)| name).or(facts.name.clone())
}

fn note_stray<'a>(record: &'a mut Record, name: &str, now: Timestamp) -> &'a mut Stray {
    record.stray.take_if(|stray| stray.name != name);
    record.stray.get_or_insert_with(|| Stray { name: name.into(), since: now, never_joined: false })
}

/// The answer is remembered, since the API server may be out of reach when the repair runs at the next boot.
fn never_joined(facts: &Facts, stray: &Stray) -> bool {
    match facts.node_object(&stray.name) {
        NodeObject::Absent => {
            facts.known.api.as_ref().is_some_and(|api| api.time.duration_since(stray.since) >= REPORTS_WITHIN)
        }
        NodeObject::Unknown => stray.never_joined || facts.is_barred_from(&stray.name),
        NodeObject::ThisMachine | NodeObject::OtherMachine | NodeObject::Unattributed => false,
    }
}

/// Whether the Node `former` is gone, or has been reported for long enough with no way to tell.
fn is_given_up(facts: &Facts, former: &str, since: Timestamp) -> bool {
    match facts.node_object(former) {
        NodeObject::Absent | NodeObject::OtherMachine => true,
        NodeObject::Unknown => facts.now.duration_since(since) > RENAME_ACCEPTED_AFTER,
        NodeObject::ThisMachine | NodeObject::Unattributed => false,
    }
}

/// The name that this machine had until it got its credential for `current`, unless it was reset.
fn left_behind(facts: &Facts, current: &str, is_supervised: bool, record: &mut Record) -> Option<String> {
    if record.name.as_deref() == Some(current) {
        return None;
    }
    let (former, since) = if is_supervised {
        (record.name.clone()?, note_stray(record, current, facts.now).since)
    } else {
        certificate::earlier_name(facts.root, &facts.layout.kubelet, current)?
    };
    (!is_given_up(facts, &former, since)).then_some(former)
}

/// With no name in the credential, the first name that a kubelet is seen under is the registered one.
fn uncertified(facts: &Facts, running: &Running, record: &Record) -> Option<String> {
    let is_accepted = |former: &String| match &record.stray {
        Some(stray) if running.is_other_than(former) => is_given_up(facts, former, stray.since),
        _ => false,
    };
    let is_readable = matches!(facts.credentials.current, Credential::Certificate(_) | Credential::Other);
    record.name.clone().filter(|name| !is_readable || !is_accepted(name)).or_else(|| match running {
        _ if !is_readable => None,
        Running::As(name) => Some(name.clone()),
        Running::Unknown | Running::ProbablyAs(_) if facts.layout.kubelet.pid.is_some() => facts.name.clone(),
        _ => None,
    })
}
