//! CRI-O's config: its flags, over its drop-ins, over crio.conf.

use std::path::{Path, PathBuf};

use toml::Table;

use super::cni::set_bin_dirs;
use super::files::Files;
use super::flags::{Flags, absolute};
use super::tables::{merge, text, texts};
use crate::config::Distribution;
use crate::host::{CgroupDriver, CniLayout, Root, Runtime, Version};

/// CRI-O takes its default directories from here.
const STORAGE_CONF: &str = "/etc/containers/storage.conf";
const CRUN_BY_DEFAULT: Version = Version(1, 31, 0);

pub struct Config<'a> {
    flags: &'a Flags,
    files: Vec<PathBuf>,
    /// Whether every file that exists could be read.
    is_complete: bool,
    merged: Table,
}

impl<'a> Config<'a> {
    pub fn read(reader: &mut Files, flags: &'a Flags) -> Self {
        let main = flags.path("config").or(flags.path("c")).unwrap_or_else(|| "/etc/crio/crio.conf".into());
        let dir =
            flags.path("config-dir").or(flags.path("d")).unwrap_or_else(|| "/etc/crio/crio.conf.d".into());
        let files: Vec<_> = [main].into_iter().chain(reader.list(dir, &[])).collect();
        let mut merged = Table::new();
        for path in &files {
            merge(&mut merged, reader.toml(path).unwrap_or_default());
        }
        Self { flags, files, is_complete: reader.unreadable.is_empty(), merged }
    }

    fn setting(&self, flag: &'a str, key: &[&str]) -> Option<&str> {
        self.flags.get(flag).or(text(&self.merged, key))
    }

    pub fn describe(&self, root: &Root, runtime: &mut Runtime) {
        let storage = Files::new(root, &[]).toml(Path::new(STORAGE_CONF)).unwrap_or_default();
        let dir = |name, storage_key, default| {
            let set = self.setting(name, &["crio", name]).or(text(&storage, &["storage", storage_key]));
            Some(absolute(set.unwrap_or(default)))
        };
        runtime.root_dir = dir("root", "graphroot", "/var/lib/containers/storage");
        runtime.state_dir = dir("runroot", "runroot", "/run/containers/storage");
        let listen = self.setting("listen", &["crio", "api", "listen"]).unwrap_or("/var/run/crio/crio.sock");
        runtime.socket.get_or_insert_with(|| absolute(listen));
        runtime.config_files.clone_from(&self.files);
        if !self.is_complete {
            return;
        }
        let manager = self.setting("cgroup-manager", &["crio", "runtime", "cgroup_manager"]);
        runtime.cgroup_driver = CgroupDriver::parse(manager.unwrap_or("systemd"));
        runtime.sandbox_image =
            self.setting("pause-image", &["crio", "image", "pause_image"]).map(String::from);
        let by_release =
            runtime.version.map(|version| if version < CRUN_BY_DEFAULT { "runc" } else { "crun" });
        let name = self.setting("default-runtime", &["crio", "runtime", "default_runtime"]).or(by_release);
        runtime.oci_runtime = name
            .map(|name| {
                text(&self.merged, &["crio", "runtime", "runtimes", name, "runtime_path"]).unwrap_or(name)
            })
            .map(PathBuf::from);
    }

    pub fn cni(&self, distribution: Distribution) -> CniLayout {
        let key = |name| ["crio", "network", name];
        let mut layout = CniLayout::default();
        if distribution == Distribution::Openshift4 {
            layout.conf_dir = "/etc/kubernetes/cni/net.d".into();
            layout.bin_dirs = vec!["/var/lib/cni/bin".into()];
        }
        if let Some(dir) = self.setting("cni-config-dir", &key("network_dir")) {
            layout.conf_dir = absolute(dir);
        }
        set_bin_dirs(&mut layout, texts(&self.merged, &key("plugin_dirs")));
        set_bin_dirs(&mut layout, self.flags.all("cni-plugin-dir").flat_map(|dirs| dirs.split(',')));
        let old = text(&self.merged, &key("plugin_dir")).map(absolute);
        let old = old.filter(|dir| !layout.bin_dirs.contains(dir));
        layout.bin_dirs.extend(old);
        let name = self.setting("cni-default-network", &key("cni_default_network"));
        CniLayout { default_network: name.map(String::from), ..layout }
    }
}
