//! containerd's config, as the daemon sees it once it has followed imports and migrated old sections.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::files::Files;
use super::flags::{Flags, absolute};
use super::launch::in_snap;
use super::tables::{merge, text, texts, value};
use super::{cni, runtime};
use crate::host::distributions::SNAP_DATA;
use crate::host::{CgroupDriver, CniLayout, Root, Runtime, Version};

const MAX_IMPORTS: usize = 64;
/// The CRI plugin's section in versions 1 and 2 of the config.
const CRI_V1: &str = "cri";
const CRI_V2: &str = "io.containerd.grpc.v1.cri";
/// containerd 2 splits it into these, and reads them in a file of any version.
const CRI_RUNTIME: &str = "io.containerd.cri.v1.runtime";
const CRI_IMAGES: &str = "io.containerd.cri.v1.images";
/// Version 4 of the config has the socket's address here.
const GRPC_SERVER: &str = "io.containerd.server.v1.grpc";

/// Who installed this containerd, which decides its default paths.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner<'a> {
    System,
    /// k3s or RKE2, with its data directory.
    Supervisor(&'a Path),
    Snap,
}

pub struct Config<'a> {
    flags: &'a Flags,
    owner: Owner<'a>,
    /// An unknown release is taken for a current one.
    version: Version,
    /// The main file, whether it exists or not, and then what it imports.
    files: Vec<PathBuf>,
    /// Whether every file that containerd reads was read here too.
    pub is_complete: bool,
    merged: Table,
    /// The CRI plugin's settings, whichever section they came from.
    cri: Table,
}

impl<'a> Config<'a> {
    pub fn read(reader: &mut Files, flags: &'a Flags, owner: Owner<'a>, version: Option<Version>) -> Self {
        let named = flags.path("config").or(flags.path("c"));
        let is_optional = named.is_none() && owner == Owner::System;
        let main = named.unwrap_or_else(|| match owner {
            Owner::Supervisor(dir) => dir.join("agent/etc/containerd/config.toml"),
            Owner::Snap => Path::new(SNAP_DATA).join("args/containerd.toml"),
            Owner::System => "/etc/containerd/config.toml".into(),
        });
        let is_default = is_optional && reader.root.is_live() && !reader.root.exists(&main);
        let version = version.unwrap_or(Version(u32::MAX, 0, 0));
        let (files, merged, cri) = Default::default();
        let mut config = Self { flags, owner, version, files, is_complete: true, merged, cri };
        let mut pending = VecDeque::from([main]);
        while let Some(path) = pending.pop_front().filter(|_| config.files.len() < MAX_IMPORTS) {
            let file = reader.toml(&path);
            config.is_complete &= file.is_some() || is_default;
            let (file, dir) = (file.unwrap_or_default(), path.with_file_name(""));
            config.files.push(path);
            for import in texts(&file, &["imports"]).into_iter().take(MAX_IMPORTS) {
                for path in reader.glob(&dir.join(import)) {
                    if !config.files.contains(&path)
                        && !pending.contains(&path)
                        && pending.len() < MAX_IMPORTS
                    {
                        pending.push_back(path);
                    }
                }
            }
            config.add(file);
        }
        config.migrate();
        config
    }

    fn add(&mut self, file: Table) {
        let is_main = self.files.len() == 1;
        let old_sections: &[_] = match file.get("version").and_then(Value::as_integer) {
            Some(2) => &[CRI_V2],
            // A release migrates only what is older than its own config version, which is 4 from 2.3.
            Some(3) if self.version >= Version(2, 3, 0) => &[CRI_V2],
            Some(3..) => &[],
            _ if is_main && self.version.0 < 2 => &[CRI_V1],
            _ => &[CRI_V1, CRI_V2],
        };
        for section in old_sections.iter().filter_map(|name| value(&file, &["plugins", name])?.as_table()) {
            // Before 2.0 an import replaces the plugin's whole section.
            if self.version.0 < 2 {
                self.cri.clear();
            }
            merge(&mut self.cri, section.clone());
        }
        merge(&mut self.merged, file);
    }

    /// Lays the sections of containerd 2 over the old one.
    fn migrate(&mut self) {
        for name in [CRI_RUNTIME, CRI_IMAGES].into_iter().filter(|_| self.version.0 >= 2) {
            let Some(Value::Table(section)) = value(&self.merged, &["plugins", name]) else { continue };
            // Release 2.0 takes the `cni` table whole from one section or the other.
            if self.version < Version(2, 1, 0) && section.contains_key("cni") {
                self.cri.remove("cni");
            }
            merge(&mut self.cri, section.clone());
        }
    }

    /// The socket that the daemon listens on.
    pub fn address(&self) -> PathBuf {
        let configured = text(&self.merged, &["plugins", GRPC_SERVER, "address"])
            .or(text(&self.merged, &["grpc", "address"]));
        let address = self.flags.get("address").or(self.flags.get("a")).or(configured);
        address.and_then(runtime::socket_path).unwrap_or_else(|| match self.owner {
            Owner::Supervisor(_) => "/run/k3s/containerd/containerd.sock".into(),
            Owner::Snap => "/var/snap/microk8s/common/run/containerd.sock".into(),
            Owner::System => "/run/containerd/containerd.sock".into(),
        })
    }

    pub fn describe(&self, runtime: &mut Runtime) {
        let (root_dir, state_dir): (PathBuf, _) = match self.owner {
            Owner::Supervisor(dir) => (dir.join("agent/containerd"), "/run/k3s/containerd"),
            Owner::Snap => (
                "/var/snap/microk8s/common/var/lib/containerd".into(),
                "/var/snap/microk8s/common/run/containerd",
            ),
            Owner::System => ("/var/lib/containerd".into(), "/run/containerd"),
        };
        let dir = |name| self.flags.path(name).or(text(&self.merged, &[name]).map(absolute));
        runtime.root_dir = Some(dir("root").unwrap_or(root_dir));
        runtime.state_dir = Some(dir("state").unwrap_or(state_dir.into()));
        runtime.socket.get_or_insert_with(|| self.address());
        runtime.config_files.clone_from(&self.files);
        if !self.is_complete {
            return;
        }
        let image = text(&self.cri, &["pinned_images", "sandbox"]).or(text(&self.cri, &["sandbox_image"]));
        runtime.sandbox_image = image.map(String::from);

        let name = text(&self.cri, &["containerd", "default_runtime_name"]).unwrap_or("runc");
        let handler = value(&self.cri, &["containerd", "runtimes", name]).and_then(Value::as_table);
        let handler = handler.cloned().unwrap_or_default();
        // Other shims, such as Kata's and gVisor's, have options of their own.
        if text(&handler, &["runtime_type"]).is_none_or(|shim| shim.starts_with("io.containerd.runc.")) {
            let program = Path::new(text(&handler, &["options", "BinaryName"]).unwrap_or("runc"));
            runtime.oci_runtime = Some(match (self.owner, &runtime.binary) {
                (Owner::Supervisor(_) | Owner::Snap, Some(binary)) => binary.with_file_name("").join(program),
                _ => program.into(),
            });
            runtime.cgroup_driver =
                match value(&handler, &["options", "SystemdCgroup"]).and_then(Value::as_bool) {
                    Some(true) => Some(CgroupDriver::Systemd),
                    Some(false) => Some(CgroupDriver::Cgroupfs),
                    // containerd 2 may choose for itself.
                    None => (self.version.0 < 2).then_some(CgroupDriver::Cgroupfs),
                };
        }
    }

    pub fn cni(&self, root: &Root) -> CniLayout {
        let mut layout = match self.owner {
            Owner::Supervisor(dir) if !self.files.iter().any(|file| root.exists(file)) => {
                cni::built_in_flannel(root, dir)
            }
            Owner::Snap => CniLayout {
                conf_dir: Path::new(SNAP_DATA).join("args/cni-network"),
                bin_dirs: vec![Path::new(SNAP_DATA).join("opt/cni/bin")],
                ..CniLayout::default()
            },
            _ => CniLayout::default(),
        };
        if let Some(dir) = text(&self.cri, &["cni", "conf_dir"]) {
            layout.conf_dir = absolute(&in_snap(dir));
        }
        cni::set_bin_dirs(&mut layout, text(&self.cri, &["cni", "bin_dir"]).map(in_snap).as_deref());
        if self.version >= Version(2, 1, 0) {
            cni::set_bin_dirs(&mut layout, texts(&self.cri, &["cni", "bin_dirs"]));
        }
        if let Some(count) = value(&self.cri, &["cni", "max_conf_num"]).and_then(Value::as_integer) {
            layout.max_conf_num = count.try_into().unwrap_or(0);
        }
        layout.internal_loopback = self.version.0 >= 2
            && value(&self.cri, &["cni", "use_internal_loopback"]).and_then(Value::as_bool) == Some(true);
        layout
    }
}
