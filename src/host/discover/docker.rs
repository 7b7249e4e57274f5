//! Docker's config: dockerd's flags, and daemon.json.

use std::path::PathBuf;

use serde_json::Value;

use super::files::Files;
use super::flags::{Flags, absolute};
use super::{runtime, unit};
use crate::host::process::Process;
use crate::host::{CgroupDriver, Root, Runtime};
use crate::model::Fault;

pub struct Config {
    flags: Flags,
    file: PathBuf,
    json: Value,
    /// The line at which the file stops being JSON.
    malformed_at: Option<usize>,
}

/// Where Docker keeps its containers, going by its unit and its config file.
pub fn data_root(root: &Root) -> PathBuf {
    Config::read(root, &[]).data_root()
}

impl Config {
    pub(super) fn read(root: &Root, processes: &[Process]) -> Self {
        let flags = match processes.iter().find(|process| runtime::is_daemon(process, "dockerd")) {
            Some(process) => Flags(process.args.clone()),
            None => unit::read(&mut Files::new(root, &[]), "docker.service").command,
        };
        let file = flags.path("config-file").unwrap_or_else(|| "/etc/docker/daemon.json".into());
        let text = root.read_text(&file).unwrap_or_default();
        // Docker accepts an empty file, and a byte order mark.
        let text = text.trim_start_matches('\u{feff}');
        let parsed = serde_json::from_str::<Value>(text);
        let malformed_at =
            parsed.as_ref().err().filter(|_| !text.trim().is_empty()).map(serde_json::Error::line);
        Self { flags, file, json: parsed.unwrap_or_default(), malformed_at }
    }

    /// Docker refuses to start with a setting in both places, so their order does not matter.
    fn setting(&self, name: &'static str) -> Option<&str> {
        self.flags.get(name).or(self.json[name].as_str()).filter(|value| !value.is_empty())
    }

    fn list(&self, flag: &'static str, key: &str) -> impl Iterator<Item = &str> {
        self.flags.all(flag).chain(self.json[key].as_array().into_iter().flatten().filter_map(Value::as_str))
    }

    /// Before Docker 17.05 the setting was called `graph`.
    pub(super) fn data_root(&self) -> PathBuf {
        absolute(
            ["data-root", "graph", "g"]
                .into_iter()
                .find_map(|name| self.setting(name))
                .unwrap_or("/var/lib/docker"),
        )
    }

    /// The socket of Docker's own API.
    pub(super) fn socket(&self) -> PathBuf {
        let mut hosts = self.list("host", "hosts").chain(self.flags.all("H"));
        hosts.find_map(runtime::socket_path).unwrap_or_else(|| "/var/run/docker.sock".into())
    }

    pub(super) fn describe(&self, root: &Root, runtime: &mut Runtime) {
        runtime.config_files = vec![self.file.clone()];
        let malformed = |line| Fault::unreadable(&self.file, format!("not valid JSON at line {line}"), &[]);
        runtime.malformed.extend(self.malformed_at.map(malformed));
        runtime.root_dir = Some(self.data_root());
        runtime.state_dir = Some(absolute(self.setting("exec-root").unwrap_or("/var/run/docker")));
        let chosen = self
            .list("exec-opt", "exec-opts")
            .filter_map(|option| option.strip_prefix("native.cgroupdriver="));
        // The default is cgroupfs under cgroup v1, and depends on the init system under v2.
        let default = root.exists("/sys/fs/cgroup/memory").then_some("cgroupfs");
        runtime.cgroup_driver = chosen.last().or(default).and_then(CgroupDriver::parse);
        let name = self.setting("default-runtime");
        runtime.oci_runtime =
            name.and_then(|name| self.json["runtimes"][name]["path"].as_str()).map(Into::into);
    }
}
