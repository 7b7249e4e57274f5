//! Which of the node's processes and units is the runtime that the kubelet talks to.

use std::path::{Path, PathBuf};

use super::containerd::{Config, Owner};
use super::files::Files;
use super::flags::Flags;
use super::{runtime, unit};
use crate::host::process::Process;
use crate::host::{Kubelet, Root};

/// Whether a containerd with these flags listens on `socket`, if that can be told.
fn listens_on(root: &Root, flags: &Flags, socket: Option<&Path>) -> Option<bool> {
    let real = |path: &Path| {
        let path = root.canonical(path).unwrap_or_else(|_| path.into());
        // A pod and a copied tree lack the link from /var/run to /run.
        path.strip_prefix("/var/run").map_or_else(|_| path.clone(), |rest| PathBuf::from("/run").join(rest))
    };
    let socket = socket?;
    let config = Config::read(&mut Files::new(root, &[]), flags, Owner::System, None);
    let is_same = real(&config.address()) == real(socket);
    // The socket may be a link that cannot be seen from here, as /run/dockershim.sock is on old EKS nodes.
    let may_be_link = !root.sees(socket) || socket.ends_with("dockershim.sock");
    (is_same || (config.is_complete && !may_be_link)).then_some(is_same)
}

/// A node may run several: Docker's, k3s's, or one for the operating system's own containers.
pub fn containerd_process<'a>(
    root: &Root,
    processes: &'a [Process],
    kubelet: &Kubelet,
    owner: Owner<'_>,
    socket: Option<&Path>,
) -> Option<&'a Process> {
    let is_plausible = |process: &Process| {
        let mentions = |text: &str| process.args.iter().any(|arg| arg.contains(text));
        let is_kubelets_child = mentions("/agent/etc/containerd/")
            || Some(process.parent) == kubelet.pid
            || process.unit().is_some_and(|unit| Some(unit) == kubelet.unit);
        is_kubelets_child == matches!(owner, Owner::Supervisor(_))
            && mentions("/snap/microk8s/") == (owner == Owner::Snap)
            && !mentions("/docker/containerd/")
    };
    // The containerd of k3s wipes its arguments, so its address cannot be worked out from them.
    let socket = socket.filter(|_| owner == Owner::System);
    let daemons = processes.iter().filter(|process| runtime::is_daemon(process, "containerd"));
    let daemons: Vec<_> =
        daemons.map(|process| (process, listens_on(root, &Flags(process.args.clone()), socket))).collect();
    let proven = daemons.iter().find(|(process, listens)| {
        *listens == Some(true) && (process.args.len() > 1 || is_plausible(process))
    });
    let guessed = || daemons.iter().find(|(process, listens)| listens.is_none() && is_plausible(process));
    proven.or_else(guessed).map(|(process, _)| *process)
}

/// The unit of a containerd that is not running: the one that would listen on `socket`, or else the usual one.
pub fn containerd_unit(root: &Root, socket: Option<&Path>) -> Option<String> {
    let listens =
        |unit: &str| listens_on(root, &unit::read(&mut Files::new(root, &[]), unit).command, socket);
    let usual = unit::installed(root, &["containerd.service"]);
    if usual.as_deref().is_some_and(|unit| listens(unit) != Some(false)) {
        return usual;
    }
    unit::enabled_running(root, "containerd").find(|unit| listens(unit) == Some(true)).or(usual)
}
