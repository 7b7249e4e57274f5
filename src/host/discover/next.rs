//! Describes the next start of the kubelet and the runtime from the disk alone, whatever runs now.

use std::path::PathBuf;

use super::files::Files;
use super::kubelet_config::Sources;
use super::launch::{self, Launch};
use super::unit::{self, Service};
use crate::config::Settings;
use crate::host::{Layout, Root};

pub struct NextStart {
    /// The layout with no process in it.
    pub layout: Layout,
    launch: Launch,
}

impl NextStart {
    /// `present` settles only what the disk leaves open: which of the installed units and runtimes is in use.
    pub fn read(root: &Root, settings: &Settings, present: &Layout) -> Self {
        let mut settings = settings.clone();
        settings.node.distribution = Some(present.distribution);
        settings.node.kubelet_unit.clone_from(&present.kubelet.unit);
        let unit = present.kubelet.unit.as_deref();
        let launch = launch::read(&mut Files::new(root, &[]), present.distribution, unit, None, &[]);
        let endpoint =
            Sources::read(root, &launch).text("container-runtime-endpoint", "containerRuntimeEndpoint");
        if present.runtime.pid.is_some() && endpoint.is_none_or(|endpoint| endpoint.is_empty()) {
            settings.node.runtime = Some(present.runtime.kind);
        }
        let mut layout = super::describe(root, &settings, &[]);
        let is_same_runtime =
            (layout.runtime.kind, &layout.runtime.socket) == (present.runtime.kind, &present.runtime.socket);
        if is_same_runtime && present.runtime.unit.is_some() && layout.runtime.unit != present.runtime.unit {
            settings.node.runtime_unit.clone_from(&present.runtime.unit);
            layout = super::describe(root, &settings, &[]);
        }
        Self { layout, launch }
    }

    pub fn kubelet_settings(&self, root: &Root) -> Sources<'_> {
        Sources::read(root, &self.launch)
    }
}

/// A unit as its files describe it, and those of them that exist and could not be read.
pub fn service(root: &Root, name: &str) -> (Service, Vec<PathBuf>) {
    let mut files = Files::new(root, &[]);
    let service = unit::read(&mut files, name);
    let unreadable = files.unreadable.iter().filter_map(|fault| fault.fields.get("source"));
    (service, unreadable.map(PathBuf::from).collect())
}
