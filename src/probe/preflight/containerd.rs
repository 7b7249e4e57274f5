//! The settings with which containerd starts, but without its CRI plugin. `config dump` accepts them all.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::Question;
use crate::host::discover::Flags;
use crate::host::discover::tables::{merge, text, texts, value};

/// containerd 2 has moved most of the first section to the other two.
const CRI_PLUGINS: [&str; 3] =
    ["io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"];
const SNAPSHOTTER: &str = "io.containerd.snapshotter.v1";
const BUILT_IN_SNAPSHOTTERS: [&str; 8] =
    ["overlayfs", "native", "btrfs", "zfs", "aufs", "devmapper", "blockfile", "erofs"];
const LEGACY_SHIM: &str = "io.containerd.runtime.v1.linux";

/// What `containerd config dump` printed.
pub struct Config {
    all: Table,
    cri: Table,
    pub address: Option<PathBuf>,
}

impl Config {
    pub fn new(all: Table, flags: &Flags) -> Self {
        let mut cri = Table::new();
        for section in CRI_PLUGINS.iter().filter_map(|name| value(&all, &["plugins", name])?.as_table()) {
            merge(&mut cri, section.clone());
        }
        let configured = text(&all, &["plugins", "io.containerd.server.v1.grpc", "address"])
            .or(text(&all, &["grpc", "address"]));
        let address = flags.get("address").or(flags.get("a")).or(configured);
        Self { address: address.map(|address| address.trim_start_matches("unix://").into()), all, cri }
    }

    fn default_handler(&self) -> (&str, Option<&Table>) {
        let name = text(&self.cri, &["containerd", "default_runtime_name"]).unwrap_or_default();
        // The deprecated `default_runtime` table wins if it is filled in.
        let old = value(&self.cri, &["containerd", "default_runtime"]).and_then(Value::as_table);
        let old = old.filter(|handler| text(handler, &["runtime_type"]).is_some());
        (name, old.or(value(&self.cri, &["containerd", "runtimes", name]).and_then(Value::as_table)))
    }

    /// The shim of the default handler: `io.containerd.runc.v2` stands for `containerd-shim-runc-v2`.
    pub fn shim(&self) -> Option<PathBuf> {
        let handler = self.default_handler().1?;
        let kind = text(handler, &["runtime_type"]).filter(|kind| *kind != LEGACY_SHIM)?;
        let mut parts = kind.rsplit('.');
        let (version, name) = (parts.next()?, parts.next()?);
        let given = text(handler, &["runtime_path"]).or(kind.starts_with('/').then_some(kind));
        Some(given.map_or_else(|| format!("containerd-shim-{name}-{version}").into(), PathBuf::from))
    }

    /// Fails with what is wrong.
    pub fn judge(&self, question: &Question<'_>) -> Result<(), String> {
        let disabled = texts(&self.all, &["disabled_plugins"]);
        if let Some(name) = disabled.iter().find(|name| **name == "cri" || CRI_PLUGINS.contains(*name)) {
            return Err(format!(
                "its config has {name:?} in disabled_plugins, so it would not serve CRI to the kubelet"
            ));
        }
        let (name, Some(handler)) = self.default_handler() else {
            let name = self.default_handler().0;
            return Err(format!(
                "its config has default_runtime_name = {name:?}, and no runtime of that name"
            ));
        };
        let Some(kind) = text(handler, &["runtime_type"]) else {
            return Err(format!("its config gives the runtime {name:?} no runtime_type"));
        };
        if value(&self.cri, &["systemd_cgroup"]) == Some(&Value::Boolean(true)) && kind != LEGACY_SHIM {
            return Err(format!(
                "its config has systemd_cgroup = true, which works only with {LEGACY_SHIM}; the option is now SystemdCgroup"
            ));
        }
        let has_mirrors = value(&self.cri, &["registry", "mirrors"])
            .and_then(Value::as_table)
            .is_some_and(|all| !all.is_empty());
        if has_mirrors && text(&self.cri, &["registry", "config_path"]).is_some() {
            return Err(
                "its config has both registry.mirrors and registry.config_path, which exclude each other"
                    .into(),
            );
        }
        let handlers =
            value(&self.cri, &["containerd", "runtimes"]).and_then(Value::as_table).into_iter().flatten();
        let mut specs = handlers.filter_map(|(_, handler)| text(handler.as_table()?, &["base_runtime_spec"]));
        if let Some(spec) = specs.find(|spec| matches!(question.lacks(Path::new(spec)), Ok(true))) {
            return Err(format!("{spec}, which base_runtime_spec in its config names, does not exist"));
        }
        let snapshotter =
            text(&self.cri, &["snapshotter"]).or(text(&self.cri, &["containerd", "snapshotter"]));
        match snapshotter.and_then(|name| Some((name, self.snapshotter_flaw(question, name, &disabled)?))) {
            Some((name, flaw)) => Err(format!("its config chooses the snapshotter {name:?}, {flaw}")),
            None => Ok(()),
        }
    }

    fn snapshotter_flaw(
        &self,
        question: &Question<'_>,
        name: &str,
        disabled: &[&str],
    ) -> Option<&'static str> {
        let plugin = format!("{SNAPSHOTTER}.{name}");
        let lacks = |table: &str| {
            question.root().read_text(table).is_ok_and(|all| !all.split_whitespace().any(|word| word == name))
        };
        match name {
            _ if value(&self.all, &["proxy_plugins", name]).is_some() => None,
            _ if !BUILT_IN_SNAPSHOTTERS.contains(&name) => {
                Some("which is neither built in nor in proxy_plugins")
            }
            _ if disabled.contains(&plugin.as_str()) => Some("which is in disabled_plugins"),
            "btrfs" | "zfs" if lacks("/proc/self/mounts") => {
                Some("but no file system of that type is mounted")
            }
            "aufs" if lacks("/proc/filesystems") => Some("which this kernel lacks"),
            "devmapper" if text(&self.all, &["plugins", &plugin, "pool_name"]).is_none() => {
                Some("which has no pool_name")
            }
            _ => None,
        }
    }
}
