//! The directories that the kubelet, the runtime, the logs and CNI write to.

use std::path::{Path, PathBuf};

use crate::config::RuntimeKind;
use crate::host::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The kubelet's `nodefs`.
    Kubelet,
    /// The kubelet's `imagefs`.
    Images,
    RuntimeState,
    Logs,
    Cni,
}

impl Role {
    pub fn contents(self) -> &'static str {
        match self {
            Self::Kubelet => "the kubelet's data",
            Self::Images => "the runtime's images and containers",
            Self::RuntimeState => "the runtime's state",
            Self::Logs => "pods' logs",
            Self::Cni => "CNI's leases and results",
        }
    }

    /// The process whose view of the mounts counts. Our own is no guide, since our sandbox makes
    /// mounts read-only. While that process is not running, it is systemd.
    pub fn writer(self, layout: &Layout) -> u32 {
        let pid = if self == Self::Kubelet { layout.kubelet.pid } else { layout.runtime.pid };
        pid.unwrap_or(1)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Directory {
    pub path: PathBuf,
    pub role: Role,
    /// Whether the kubelet measures this very directory for its eviction signals.
    pub is_signal: bool,
}

/// Each directory comes before those below it, which are here because operators give them disks of
/// their own. Some will not exist.
pub fn of(layout: &Layout) -> Vec<Directory> {
    let stores: &[&str] = match layout.runtime.kind {
        RuntimeKind::Containerd => {
            &["io.containerd.snapshotter.v1.overlayfs", "io.containerd.content.v1.content"]
        }
        RuntimeKind::Crio => &["overlay"],
        RuntimeKind::Dockershim => &["overlay2", "containers"],
    };
    let trees: [(Option<&Path>, Role, &[&str]); 6] = [
        (Some(&layout.kubelet.root_dir), Role::Kubelet, &["pods"]),
        (layout.runtime.root_dir.as_deref(), Role::Images, stores),
        (layout.runtime.state_dir.as_deref(), Role::RuntimeState, &[]),
        (Some("/run".as_ref()), Role::RuntimeState, &[]),
        (Some("/var/log".as_ref()), Role::Logs, &["pods", "containers"]),
        (layout.cni.in_use.then_some("/var/lib/cni".as_ref()), Role::Cni, &["networks", "results"]),
    ];
    let mut directories = Vec::new();
    for (top, role, below) in trees {
        let Some(top) = top else { continue };
        directories.push(Directory {
            path: top.into(),
            role,
            is_signal: matches!(role, Role::Kubelet | Role::Images),
        });
        directories.extend(below.iter().map(|name| Directory {
            path: top.join(name),
            role,
            is_signal: false,
        }));
    }
    directories
}
