//! One look at everything that bears on the node's name.

use std::io;
use std::time::Duration;

use jiff::Timestamp;

use super::Knowledge;
use super::credential::{self, Credentials};
use crate::config::Settings;
use crate::host::hostname::{self, STATIC_FILE};
use crate::host::machine::Machine;
use crate::host::{Layout, Root, Snapshot, process};
use crate::model::Presence;

pub struct Facts<'a> {
    pub root: &'a Root,
    pub layout: &'a Layout,
    pub settings: &'a Settings,
    pub known: &'a Knowledge,
    pub now: Timestamp,
    /// `now` on the clock of process start times.
    pub clock: Option<Duration>,
    pub credentials: Credentials,
    pub hostname: &'a io::Result<String>,
    /// The name that a kubelet would take now.
    pub name: Option<String>,
    /// The static hostname, unless it is one that DHCP and reverse DNS may override.
    pub pinned: io::Result<Option<String>>,
    pub pinned_at: Option<Timestamp>,
}

/// What the API server says of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeObject {
    Unknown,
    Absent,
    ThisMachine,
    OtherMachine,
    /// It exists, and no ID tells whose it is.
    Unattributed,
}

impl<'a> Facts<'a> {
    pub fn gather(node: &'a Snapshot, settings: &'a Settings, known: &'a Knowledge, now: Timestamp) -> Self {
        let Snapshot { root, layout, hostname, .. } = node;
        let clock = process::clock(root);
        let written = root.metadata(STATIC_FILE).and_then(|file| file.modified());
        Self {
            credentials: credential::read(root, &layout.kubelet, settings),
            name: match hostname {
                Ok(hostname) => layout.kubelet.name_under(hostname),
                Err(_) => layout.kubelet.fixed_name.clone(),
            },
            hostname,
            pinned: hostname::read_static(root).map(|name| name.filter(|name| !hostname::is_localhost(name))),
            pinned_at: written.ok().and_then(|time| time.try_into().ok()),
            root,
            layout,
            settings,
            known,
            now,
            clock,
        }
    }

    pub fn static_name(&self) -> Option<&str> {
        self.pinned.as_ref().ok()?.as_deref()
    }

    /// The name that a kubelet would take under the static hostname.
    pub fn name_at_boot(&self) -> Option<String> {
        self.layout.kubelet.name_under(self.static_name()?)
    }

    pub fn certified_name(&self) -> Option<&str> {
        self.credentials.certificate()?.node.as_deref()
    }

    pub fn node_object(&self, name: &str) -> NodeObject {
        let (presence, machine_id, system_uuid) = match &self.known.api {
            Some(api) if api.name == name => (api.node, &api.machine_id, &api.system_uuid),
            Some(api) if api.twin_name.as_deref() == Some(name) => {
                (api.twin, &api.twin_machine_id, &api.twin_system_uuid)
            }
            _ => return NodeObject::Unknown,
        };
        match presence {
            Presence::Unknown => return NodeObject::Unknown,
            Presence::Absent => return NodeObject::Absent,
            Presence::Present => {}
        }
        let same = |theirs: &Option<String>, ours: Option<String>| {
            Some(theirs.as_ref().filter(|id| !id.is_empty())?.eq_ignore_ascii_case(&ours?))
        };
        // Clones often share one ID, so both must agree.
        let ours = Machine::of(self.root);
        match (same(system_uuid, ours.system_uuid), same(machine_id, ours.machine_id)) {
            (Some(false), _) | (_, Some(false)) => NodeObject::OtherMachine,
            (None, None) => NodeObject::Unattributed,
            _ => NodeObject::ThisMachine,
        }
    }
}
