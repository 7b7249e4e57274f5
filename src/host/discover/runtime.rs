//! Which runtime the kubelet uses, and which process and release of it.

use std::path::{Path, PathBuf};

use super::containerd::{self, Owner};
use super::files::Files;
use super::flags::{Flags, absolute};
use super::kubelet::Found;
use super::{cni, crio, daemon, docker, kubelet, launch, unit, version};
use crate::config::RuntimeKind::{self, Containerd, Crio, Dockershim};
use crate::config::{self, Distribution};
use crate::host::process::Process;
use crate::host::{CniLayout, Root, Runtime, Version};

const DOCKERSHIM_REMOVED: Version = Version(1, 24, 0);
/// Stands for a cri-dockerd that does not tell its version, lest it pass for Kubernetes 1.16.
const CURRENT_CRI_DOCKERD: Version = Version(0, 4, 0);

pub struct Engine {
    pub runtime: Runtime,
    pub cni: CniLayout,
    /// As people call it.
    pub name: &'static str,
    /// Whether anything but a default speaks for it.
    pub is_evident: bool,
    pub is_version_assumed: bool,
}

/// The runtime's kind, and for Docker whether cri-dockerd stands in between.
fn choose(root: &Root, processes: &[Process], found: &Found) -> Option<(RuntimeKind, bool)> {
    let flags = &found.launch.flags;
    let runs = |name: &str| processes.iter().any(|process| process.name == name);
    let endpoint = found.runtime_endpoint.as_deref().unwrap_or_default();
    // Both flags went with dockershim, which was the default while they lasted.
    let is_built_in = match flags.get("container-runtime") {
        Some(runtime) => runtime == "docker",
        // To a later kubelet the flag is only an error, and says nothing about its runtime.
        None => {
            flags.get("network-plugin").is_some()
                && kubelet_version(root, found).is_none_or(|version| version < DOCKERSHIM_REMOVED)
        }
    };
    let is_old = || kubelet_version(root, found).is_some_and(|version| version < DOCKERSHIM_REMOVED);
    let has = |paths: &[&str]| paths.iter().any(|path| root.exists(path));
    Some(match endpoint {
        _ if is_built_in || endpoint.ends_with("/dockershim.sock") && !runs("containerd") => {
            (Dockershim, false)
        }
        _ if endpoint.contains("cri-docker") => (Dockershim, true),
        _ if endpoint.contains("crio") => (Crio, false),
        "" if found.launch.complete && runs("dockerd") && is_old() => (Dockershim, false),
        "" if runs("crio") => (Crio, false),
        "" if runs("cri-dockerd") => (Dockershim, true),
        "" if runs("containerd") || has(&["/etc/containerd/config.toml"]) => (Containerd, false),
        "" if has(&["/etc/crio/crio.conf", "/etc/crio/crio.conf.d"]) => (Crio, false),
        "" => return None,
        _ => (Containerd, false),
    })
}

fn kubelet_version(root: &Root, found: &Found) -> Option<Version> {
    let run = found.kubelet.pid.zip(found.kubelet.started);
    found
        .launch
        .version
        .or_else(|| version::of(root, kubelet::program(&found.launch.flags), run, &["kubelet"]))
}

pub fn find(
    files: &mut Files,
    distribution: Distribution,
    processes: &[Process],
    found: &Found,
    set: &config::Node,
) -> Engine {
    let root = files.root;
    let chosen = choose(root, processes, found).or(match distribution {
        Distribution::Openshift4 => Some((Crio, false)),
        Distribution::Rke => Some((Dockershim, false)),
        _ => None,
    });
    let kind = set.runtime.or(chosen.map(|(kind, _)| kind)).unwrap_or_default();
    let has_shim = kind == Dockershim && chosen == Some((Dockershim, true));
    let endpoint = found.runtime_endpoint.as_deref().unwrap_or_default();
    // k3s and RKE2 start a containerd of their own, unless they are pointed at another.
    let data_dir = found.launch.data_dir.as_deref().filter(|_| endpoint.contains("/run/k3s/"));
    let in_snap = distribution == Distribution::Microk8s && kind == Containerd;
    let (name, program, usual_unit, packages): (_, _, _, &[_]) = match kind {
        Containerd if in_snap => ("containerd", "containerd", "snap.microk8s.daemon-containerd.service", &[]),
        Containerd => ("containerd", "containerd", "containerd.service", &["containerd.io", "containerd"]),
        Crio => ("CRI-O", "crio", "crio.service", &["cri-o"]),
        Dockershim if has_shim => ("cri-dockerd", "cri-dockerd", "cri-docker.service", &["cri-dockerd"]),
        Dockershim => ("dockershim", "dockerd", "docker.service", &[]),
    };

    let owner = data_dir.map_or(if in_snap { Owner::Snap } else { Owner::System }, Owner::Supervisor);
    let socket = socket_path(endpoint);
    let process = match kind {
        Containerd => daemon::containerd_process(root, processes, &found.kubelet, owner, socket.as_deref()),
        _ => processes.iter().find(|process| is_daemon(process, program)),
    };
    let unit = set.runtime_unit.as_deref().map(super::service_name).or_else(|| match (process, owner) {
        (Some(process), _) => process.unit(),
        (None, Owner::Supervisor(_)) => found.kubelet.unit.clone(),
        (None, Owner::System) if kind == Containerd => daemon::containerd_unit(root, socket.as_deref()),
        (None, _) => unit::installed(root, &[usual_unit]),
    });
    let flags = match (process, &unit, owner) {
        (Some(process), ..) => Flags(process.args.clone()),
        (None, Some(unit), Owner::System) => unit::read(files, unit).command,
        (None, _, Owner::Snap) => launch::snap_arguments(files, "containerd"),
        _ => Flags::default(),
    };

    let binary: PathBuf = match data_dir {
        Some(dir) if distribution == Distribution::K3s => dir.join("data/current/bin").join(program),
        Some(dir) => dir.join("bin").join(program),
        None if in_snap => "/snap/microk8s/current/bin/containerd".into(),
        None => flags
            .0
            .first()
            .map(Path::new)
            .filter(|path| path.ends_with(program))
            .unwrap_or(Path::new(program))
            .into(),
    };
    let run = process.map(|process| (process.pid, process.started));
    let packages = if data_dir.is_some() { &[] } else { packages };
    let version = set.runtime_version.as_deref().and_then(Version::find).or_else(|| match kind {
        // A kubelet too new for dockershim says nothing about one that the settings ask for.
        Dockershim if !has_shim => {
            kubelet_version(root, found).filter(|version| *version < DOCKERSHIM_REMOVED)
        }
        Crio => version::noted_by_crio(root).or_else(|| version::of(root, &binary, run, packages)),
        _ => version::of(root, &binary, run, packages),
    });

    let mut runtime = Runtime {
        kind,
        version: version.or(has_shim.then_some(CURRENT_CRI_DOCKERD)),
        pid: process.map(|process| process.pid),
        started: process.map(|process| process.started),
        unit,
        binary: version::locate(root, &binary),
        // The kubelet's endpoint says nothing about a runtime of another kind that the settings ask for.
        socket: socket.filter(|_| chosen.is_some_and(|(chosen, _)| chosen == kind)),
        ..Runtime::default()
    };
    let cni = match kind {
        Containerd => {
            let config = containerd::Config::read(files, &flags, owner, version);
            config.describe(&mut runtime);
            config.cni(root)
        }
        Crio => {
            let config = crio::Config::read(files, &flags);
            config.describe(root, &mut runtime);
            config.cni(distribution)
        }
        Dockershim => {
            let config = docker::Config::read(root, processes);
            config.describe(root, &mut runtime);
            let shim_flags = if has_shim { &flags } else { &found.launch.flags };
            let docker_socket = shim_flags.get("docker-endpoint").and_then(socket_path);
            runtime.docker_socket = Some(docker_socket.unwrap_or_else(|| config.socket()));
            runtime.sandbox_image = shim_flags.get("pod-infra-container-image").map(String::from);
            if has_shim {
                cni::cri_dockerd(root, &flags, data_dir)
            } else {
                runtime.socket.clone_from(&runtime.docker_socket);
                cni::dockershim(shim_flags, found.launch.complete && chosen == Some((kind, false)))
            }
        }
    };
    runtime.malformed.extend(files.take_malformed());
    if has_shim {
        runtime.socket.get_or_insert_with(|| "/var/run/cri-dockerd.sock".into());
    }
    let is_evident = chosen.is_some() || set.runtime.is_some() || runtime.unit.is_some();
    Engine { name, cni, is_evident, is_version_assumed: version.is_none(), runtime }
}

/// The path in `unix:///run/x.sock` or `/run/x.sock`. A TCP endpoint has none.
pub fn socket_path(endpoint: &str) -> Option<PathBuf> {
    let path = endpoint.strip_prefix("unix://").unwrap_or(endpoint);
    path.starts_with('/').then(|| absolute(path))
}

/// `containerd config dump` and `crio status` are not the daemon.
pub fn is_daemon(process: &Process, program: &str) -> bool {
    let is_named = process.name == program || (program == "dockerd" && process.name == "dockerd-current");
    is_named && process.args.get(1).is_none_or(|arg| arg.starts_with('-'))
}
