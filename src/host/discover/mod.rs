//! Finds a node's layout: from its running processes, and from its files when they are down.

mod cni;
mod containerd;
mod crio;
mod daemon;
mod distribution;
pub mod docker;
mod files;
mod flags;
mod kubelet;
mod kubelet_config;
mod launch;
mod next;
mod runtime;
mod supervisor;
pub mod tables;
#[cfg(test)]
mod tests;
mod unit;
mod version;

pub(super) use version::KnownVersions;

use std::path::Path;

pub use files::parse_yaml;
pub use flags::{Flags, words};
pub use kubelet_config::Sources as KubeletSettings;
pub use next::{NextStart, service};
pub use unit::{Directive, Service, UNIT_DIRS, assignments};
pub use version::of as version_of;

use self::files::Files;
use self::runtime::Engine;
use super::distributions::{self, Profile};
use super::process::{self, Process};
use super::{Layout, Root, is_absent};
use crate::config::{RuntimeKind, Settings};
use crate::model::{Check, Condition, Fault, Outcome};

pub fn discover(root: &Root, settings: &Settings) -> Layout {
    // While the kubelet and the runtime both live, there is no need to look at every process.
    if let Some(processes) = process::recall(root).filter(|known| known.iter().any(distribution::is_kubelet))
    {
        let layout = describe(root, settings, &processes);
        if layout.runtime.pid.is_some() {
            return layout;
        }
    }
    let scanned = process::scan(root, &distributions::process_names());
    let mut layout = describe(root, settings, scanned.as_deref().unwrap_or_default());
    let proc = Path::new("/proc");
    match scanned {
        Err(error) if !is_absent(&error) => layout.unreadable.push(Fault::unreadable(proc, error, &[])),
        Ok(_) if process::is_procfs(&root.join(proc)) && process::start_time(root, 1).is_none() => {
            layout.unreadable.push(Fault::unreadable(proc, "other users' processes are hidden", &[]));
        }
        _ => {}
    }
    layout
}

fn describe(root: &Root, settings: &Settings, processes: &[Process]) -> Layout {
    let running = processes.iter().find(|process| distribution::is_kubelet(process));
    let distribution = settings.node.distribution.unwrap_or_else(|| distribution::detect(root, running));
    let mut kubelet_files = Files::new(root, &[Condition::IDENTITY]);
    let found = kubelet::find(&mut kubelet_files, distribution, running, processes, &settings.node);
    let mut runtime_files = Files::new(root, &[Condition::CNI]);
    let mut engine = runtime::find(&mut runtime_files, distribution, processes, &found, &settings.node);

    let (cni, set) = (&mut engine.cni, &settings.cni);
    if found.launch.is_agentless {
        cni.in_use = false;
    } else if root.is_own() && !found.kubelet.installed && !engine.is_evident {
        cni.in_use = root.exists(&cni.conf_dir);
    }
    if let Some(dir) = &set.conf_dir {
        (cni.conf_dir, cni.in_use) = (dir.clone(), true);
    }
    if let Some(dirs) = &set.bin_dirs {
        cni.bin_dirs.clone_from(dirs);
    }
    if set.conf_dir.is_some() && set.bin_dirs.is_some() {
        runtime_files.unreadable.clear();
    }
    let data_dir = found.launch.data_dir;
    let bundled_logs = data_dir.iter().flat_map(|dir| Profile::of(distribution).logs_in(dir));
    // The kubelet writes to `--log-file` only if it is told not to write to its standard error.
    let flags = &found.launch.flags;
    let own_log = flags.path("log-file").filter(|_| {
        flags.switch("logtostderr") == Some(false) && flags.switch("alsologtostderr") != Some(true)
    });
    let log_files = bundled_logs.chain(own_log).collect();
    let mut layout = Layout {
        distribution,
        runtime: engine.runtime.clone(),
        cni: engine.cni.clone(),
        kubelet: found.kubelet,
        data_dir,
        log_files,
        files_read: [kubelet_files.read, runtime_files.read].concat(),
        found: Vec::new(),
        unreadable: [kubelet_files.unreadable, runtime_files.unreadable].concat(),
    };
    layout.found = match found.launch.is_agentless {
        true => vec![Check::new("kubelet", Outcome::Found, "none: this k3s server runs with disable-agent")],
        false => rows(root, &layout, &engine),
    };
    layout
}

/// The release of the kubelet. Its program is asked once for each process.
pub fn kubelet_version(node: &super::Snapshot) -> Option<super::Version> {
    let kubelet = &node.layout.kubelet;
    version::of(&node.root, kubelet.binary.as_ref()?, kubelet.pid.zip(kubelet.started), &["kubelet"])
}

/// A unit's full name, from what a person may write.
fn service_name(unit: &str) -> String {
    format!("{}.service", unit.strip_suffix(".service").unwrap_or(unit))
}

fn rows(root: &Root, layout: &Layout, engine: &Engine) -> Vec<Check> {
    let Layout { kubelet, runtime, cni, .. } = layout;
    let sees_processes = root.is_live() && root.exists("/proc/1");
    let state = |pid: Option<u32>, unit: &Option<String>| {
        let unit = unit.as_ref().map(|unit| format!(" ({unit})")).unwrap_or_default();
        match pid {
            Some(pid) => format!("running as PID {pid}{unit}"),
            None if sees_processes => format!("installed but not running{unit}"),
            None => format!("known from its files only{unit}"),
        }
    };
    let outcome = |is_known| if is_known { Outcome::Found } else { Outcome::Unknown };
    let mut rows = Vec::new();
    if kubelet.installed {
        rows.push(Check::new("distribution", Outcome::Found, Profile::of(layout.distribution).name));
        let is_known = kubelet.pid.is_some() || !sees_processes;
        rows.push(Check::new("kubelet", outcome(is_known), state(kubelet.pid, &kubelet.unit)));
    } else {
        rows.push(Check::new(
            "kubelet",
            Outcome::Unknown,
            "none found: this does not look like a Kubernetes node",
        ));
    }
    rows.extend(
        kubelet.kubeconfig.iter().map(|path| Check::new("kubeconfig", Outcome::Found, path.display())),
    );

    let version = match runtime.version.filter(|_| !engine.is_version_assumed) {
        Some(version) => version.to_string(),
        None if runtime.kind == RuntimeKind::Dockershim && runtime.version.is_none() => {
            "(assuming 1.16)".into()
        }
        None => "(assuming a current release)".into(),
    };
    let detail = if engine.is_evident {
        format!("{} {version}, {}", engine.name, state(runtime.pid, &runtime.unit))
    } else {
        "none found; assuming a current containerd".into()
    };
    rows.push(Check::new("runtime", outcome(engine.is_evident), detail));
    if cni.in_use {
        let bin_dirs: Vec<_> = cni.bin_dirs.iter().map(|dir| dir.to_string_lossy()).collect();
        let detail = format!("configs in {}, plugins in {}", cni.conf_dir.display(), bin_dirs.join(", "));
        rows.push(Check::new("CNI directories", Outcome::Found, detail));
    }
    rows
}
