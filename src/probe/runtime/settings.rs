//! The settings with which the runtime runs. Its files may have been edited since it started.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::config::RuntimeKind;
use crate::host::cri::Cri;
use crate::host::{CgroupDriver, Snapshot};
use crate::probe::liveness::Process;

const RUNC_SHIM: &str = "io.containerd.runc.";

/// What is absent here is not known.
#[derive(Debug, Default, PartialEq)]
pub struct InEffect {
    /// The start of the process, if asking it again would tell no more.
    final_for: Option<Duration>,
    pub cgroup_driver: Option<CgroupDriver>,
    /// Whether it tells the kubelet its driver, if that could be asked.
    pub tells_driver: Option<bool>,
    pub oci_runtime: Option<PathBuf>,
    /// The program through which containerd runs the OCI runtime.
    pub shim: Option<PathBuf>,
    pub sandbox_image: Option<String>,
}

/// The part of containerd's verbose status that matters. The rest, with its passwords, is never kept.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    sandbox_image: Option<String>,
    containerd: Handlers,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Handlers {
    default_runtime_name: String,
    runtimes: Option<BTreeMap<String, Handler>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Handler {
    runtime_type: String,
    runtime_path: String,
    options: Option<Options>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Options {
    binary_name: String,
    systemd_cgroup: Option<bool>,
}

impl InEffect {
    pub fn is_final_for(&self, process: &Process) -> bool {
        self.final_for == Some(process.started)
    }

    pub fn of(node: &Snapshot, process: &Process, cri: Option<&Cri>) -> Self {
        let (runtime, mut found) = (&node.layout.runtime, Self::default());
        if process.has_read(node, &runtime.config_files) {
            found.cgroup_driver = runtime.cgroup_driver;
            found.oci_runtime.clone_from(&runtime.oci_runtime);
            found.sandbox_image.clone_from(&runtime.sandbox_image);
        }
        let Some(cri) = cri else { return found };
        let (Ok(config), Ok(told)) = (cri.running_config(), cri.cgroup_driver()) else { return found };
        if let Some(config) = config.filter(|_| runtime.kind == RuntimeKind::Containerd) {
            found.take_from_containerd(&config);
        }
        found.cgroup_driver = told.or(found.cgroup_driver);
        Self { final_for: Some(process.started), tells_driver: Some(told.is_some()), ..found }
    }

    fn take_from_containerd(&mut self, config: &str) {
        let Ok(Config { sandbox_image, containerd }) = serde_json::from_str(config) else { return };
        self.sandbox_image = sandbox_image.filter(|image| !image.is_empty()).or(self.sandbox_image.take());
        let Some(handler) =
            containerd.runtimes.and_then(|mut all| all.remove(&containerd.default_runtime_name))
        else {
            return;
        };
        // Other shims, such as Kata's and gVisor's, have options of their own.
        let Some(version) = handler.runtime_type.strip_prefix(RUNC_SHIM) else {
            (self.cgroup_driver, self.oci_runtime) = (None, None);
            return;
        };
        let or = |given: String, usual: String| Some(if given.is_empty() { usual } else { given }.into());
        let options = handler.options.unwrap_or_default();
        self.shim = or(handler.runtime_path, format!("containerd-shim-runc-{version}"));
        self.oci_runtime = or(options.binary_name, "runc".into());
        self.cgroup_driver = Some(if options.systemd_cgroup == Some(true) {
            CgroupDriver::Systemd
        } else {
            CgroupDriver::Cgroupfs
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(handler: &str) -> InEffect {
        let mut found = InEffect { sandbox_image: Some("from-file".into()), ..InEffect::default() };
        found.take_from_containerd(&format!(
            r#"{{"containerd": {{"defaultRuntimeName": "main", "runtimes": {{"main": {handler}, "other": {{}}}}}}}}"#
        ));
        found
    }

    #[test]
    fn the_default_handler_decides() {
        let plain = of(r#"{"runtimeType": "io.containerd.runc.v2", "runtimePath": "", "options": null}"#);
        assert_eq!(
            (plain.cgroup_driver, plain.oci_runtime),
            (Some(CgroupDriver::Cgroupfs), Some("runc".into()))
        );
        assert_eq!(
            (plain.shim, plain.sandbox_image),
            (Some("containerd-shim-runc-v2".into()), Some("from-file".into()))
        );

        let crun = of(
            r#"{"runtimeType": "io.containerd.runc.v2", "options": {"BinaryName": "/opt/crun", "SystemdCgroup": true}}"#,
        );
        assert_eq!(
            (crun.cgroup_driver, crun.oci_runtime),
            (Some(CgroupDriver::Systemd), Some("/opt/crun".into()))
        );

        let kata = of(r#"{"runtimeType": "io.containerd.kata.v2"}"#);
        assert_eq!((kata.cgroup_driver, kata.oci_runtime, kata.shim), (None, None, None));
    }
}
