//! One look at everything that bears on the node's name.

use std::io;
use std::time::Duration;

use jiff::Timestamp;

use super::Knowledge;
use super::credential::{self, Credentials};
use crate::config::{Distribution, Settings};
use crate::host::hostname::{self, STATIC_FILE};
use crate::host::machine::{self, Machine};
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
        let pinned = hostname::read_static(root).map(|name| {
            let name = name.filter(|name| !hostname::is_localhost(name))?;
            Some(
                hostname
                    .as_ref()
                    .ok()
                    .filter(|current| hostname::fits(&name, current))
                    .cloned()
                    .unwrap_or(name),
            )
        });
        Self {
            credentials: credential::read(root, layout, settings),
            name: match hostname {
                Ok(hostname) => layout.kubelet.name_under(hostname),
                Err(_) => layout.kubelet.fixed_name.clone(),
            },
            hostname,
            pinned,
            pinned_at: written.ok().and_then(|time| time.try_into().ok()),
            root,
            layout,
            settings,
            known,
            now,
            clock,
        }
    }

    /// Whether k3s or RKE2 runs the kubelet, and issues its certificate at each start.
    pub fn is_supervised(&self) -> bool {
        matches!(self.layout.distribution, Distribution::K3s | Distribution::Rke2)
    }

    /// How long the kubelet has been running, if it is.
    pub fn kubelet_age(&self) -> Option<Duration> {
        Some(self.clock?.saturating_sub(self.layout.kubelet.started?))
    }

    /// Whether the machine is still booting, and has no static hostname, so that the network may yet name it.
    pub fn may_await_name(&self) -> bool {
        let is_booting = machine::uptime(self.root).is_some_and(|uptime| uptime < self.settings.holds.boot);
        is_booting && matches!(self.pinned, Ok(None))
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

    /// Whether the API server shows the kubelet's credential its own Node, and forbids it the Node `name`.
    /// From 1.32 it does, and then also withholds that Node's pods, so a kubelet of that name runs nothing.
    pub fn is_barred_from(&self, name: &str) -> bool {
        let Some(api) = self.known.api.as_ref().filter(|_| self.settings.kubernetes.kubeconfig.is_none())
        else {
            return false;
        };
        (self.certified_name(), api.node) == (Some(&api.name), Presence::Present)
            && (api.twin_name.as_deref(), api.twin) == (Some(name), Presence::Unknown)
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
