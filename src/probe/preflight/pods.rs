//! Would a kubelet and a runtime that both start find each other, and be able to start a pod?

use std::path::{Path, PathBuf};

use super::containerd::Config;
use super::findings::{KUBELET, PODS, REJOIN, Repeated, Stop, Verdict, fault, unknown};
use super::{Question, programs};
use crate::config::{Distribution, RuntimeKind};
use crate::host::discover::{Flags, service};
use crate::host::netlink::Netlink;
use crate::host::{CgroupDriver, Version};
use crate::model::variant::{kubelet_would_not_start, node_would_not_rejoin, pods_would_not_start};
use crate::model::{Fault, Severity};

const DOCKERSHIM_REMOVED: Version = Version(1, 24, 0);
/// From this release the kubelet speaks only version 1 of CRI, which these runtimes were the first to serve.
const CRI_V1_ONLY: Version = Version(1, 26, 0);
const FIRST_WITH_CRI_V1: [(RuntimeKind, Version); 2] =
    [(RuntimeKind::Containerd, Version(1, 6, 0)), (RuntimeKind::Crio, Version(1, 20, 0))];
/// From this release the kubelet takes its cgroup driver from these runtimes.
const ASKS_FOR_DRIVER: Version = Version(1, 31, 0);
const FIRST_TO_TELL_DRIVER: [(RuntimeKind, Version); 2] =
    [(RuntimeKind::Containerd, Version(2, 0, 0)), (RuntimeKind::Crio, Version(1, 28, 0))];

/// A fault that no edit has brought is there already, and the probes of the running programs report it.
fn latent(fault: Fault, is_edited: bool) -> Stop {
    if is_edited { fault } else { fault.target(Repeated) }.into()
}

pub fn socket(question: &Question<'_>, containerd: Option<&Config>, kubelet: Option<Version>) -> Verdict {
    let (root, runtime) = (question.root(), &question.next.layout.runtime);
    let too_old =
        |flaw: String| Err(fault(KUBELET, flaw).variant(kubelet_would_not_start::RUNTIME_TOO_OLD).into());
    let is_built_in = runtime.kind == RuntimeKind::Dockershim && runtime.socket == runtime.docker_socket;
    if let Some(kubelet) = kubelet.filter(|release| is_built_in && *release >= DOCKERSHIM_REMOVED) {
        return too_old(format!("kubelet {kubelet} has no dockershim, through which this node uses Docker"));
    }
    let flags = Flags(question.next.layout.kubelet.args.clone());
    let takes_docker = runtime.kind != RuntimeKind::Dockershim
        && question.next.layout.kubelet.config.is_complete
        && flags.get("container-runtime").is_none();
    if let Some(kubelet) = kubelet.filter(|release| {
        takes_docker && *release < DOCKERSHIM_REMOVED && flags.get("container-runtime-endpoint").is_some()
    }) {
        let flaw = format!(
            "without --container-runtime=remote, kubelet {kubelet} ignores its endpoint and uses Docker"
        );
        return Err(latent(fault(KUBELET, flaw), question.is_kubelet_edited()));
    }
    let lacks_v1 =
        |own: &Version| FIRST_WITH_CRI_V1.iter().any(|(kind, first)| runtime.kind == *kind && own < first);
    if let Some((kubelet, own)) =
        kubelet.filter(|release| *release >= CRI_V1_ONLY).zip(runtime.version.filter(lacks_v1))
    {
        return too_old(format!(
            "kubelet {kubelet} needs version 1 of CRI, which release {own} of the runtime does not serve"
        ));
    }
    let Some(endpoint) = runtime.socket.as_ref().filter(|_| root.is_own()) else {
        return unknown("the runtime's socket can be looked for only on the node itself");
    };
    let name = endpoint.display();
    let is_edited = question.is_kubelet_edited() || question.is_runtime_edited();
    let fails =
        |flaw| Err(latent(fault(KUBELET, flaw).variant(kubelet_would_not_start::WRONG_SOCKET), is_edited));
    let is_same = |address: &Path| root.canonical(address).ok() == root.canonical(endpoint).ok();
    match containerd.and_then(|config| config.address.as_deref()) {
        Some(address) if is_same(address) => Ok(format!("containerd would listen on {name}")),
        // If both are there, a proxy may stand between the two.
        Some(address) if !root.exists(address) || !root.exists(endpoint) => fails(format!(
            "its container runtime endpoint is {name}, but containerd would listen on the socket {}",
            address.display()
        )),
        _ if root.exists(endpoint) => Ok(format!("{name} is there")),
        _ if runtime.unit.is_none() || question.present.layout.runtime.pid.is_some() => {
            fails(format!("its container runtime endpoint is {name}, and no runtime listens on that socket"))
        }
        _ => unknown(format!("{name} is absent while the runtime is stopped")),
    }
}

pub fn cgroup_driver(question: &Question<'_>, release: Option<Version>) -> Verdict {
    let (layout, runtime) = (&question.next.layout, &question.next.layout.runtime);
    let tells = |(kind, first): &(RuntimeKind, Version)| {
        runtime.kind == *kind && runtime.version.is_none_or(|own| own >= *first)
    };
    if layout.data_dir.is_some()
        || (release.is_none_or(|own| own >= ASKS_FOR_DRIVER) && FIRST_TO_TELL_DRIVER.iter().any(tells))
    {
        return Ok("the kubelet takes the runtime's".into());
    }
    let Some((kubelets, runtimes)) = layout.kubelet.config.cgroup_driver.zip(runtime.cgroup_driver) else {
        return unknown("the kubelet's or the runtime's is not known");
    };
    if kubelets == runtimes {
        return Ok(format!("both have {}", kubelets.as_str()));
    }
    let flaw = format!(
        "the kubelet's cgroup driver would be {} and the runtime's {}",
        kubelets.as_str(),
        runtimes.as_str()
    );
    let mut fault = fault(PODS, flaw).variant(pods_would_not_start::CGROUP_DRIVER);
    let is_v1 = question.root().exists("/sys/fs/cgroup/memory");
    if (runtime.kind, runtimes, is_v1) == (RuntimeKind::Containerd, CgroupDriver::Cgroupfs, true) {
        fault = fault.variant(pods_would_not_start::OUTSIDE_CGROUPS).severity(Severity::Warning);
    }
    Err(latent(fault, question.is_kubelet_edited() || question.is_runtime_edited()))
}

pub fn programs(question: &Question<'_>, containerd: Option<&Config>) -> Verdict {
    let (layout, runtime) = (&question.next.layout, &question.next.layout.runtime);
    if layout.data_dir.is_some() || layout.distribution == Distribution::Microk8s {
        return Ok("this distribution brings its own".into());
    }
    let environment =
        runtime.unit.as_deref().map(|unit| service(question.root(), unit).0.environment).unwrap_or_default();
    let own_path = environment.get("PATH").into_iter().flat_map(|path| path.split(':')).map(PathBuf::from);
    // containerd also looks for its shim beside itself.
    let dirs: Vec<_> = own_path.chain(runtime.binary.as_ref().map(|path| path.with_file_name(""))).collect();
    let needed: Vec<_> =
        containerd.and_then(Config::shim).into_iter().chain(runtime.oci_runtime.clone()).collect();
    for program in &needed {
        if let Some(flaw) = programs::flaw(question, program, &dirs)? {
            let fault =
                fault(PODS, format!("the runtime's program {flaw}")).variant(pods_would_not_start::PROGRAM);
            return Err(latent(fault, question.is_runtime_edited()));
        }
    }
    Ok(needed.last().map_or_else(
        || "the runtime's own default".into(),
        |program| format!("{} can be run", program.display()),
    ))
}

pub fn resolver(question: &Question<'_>) -> Verdict {
    let layout = &question.next.layout;
    let is_the_nodes = layout.data_dir.is_none() && layout.distribution != Distribution::Rke;
    let Some(path) = layout.kubelet.config.resolv_conf.as_ref().filter(|_| is_the_nodes) else {
        return Ok("the kubelet is not known to need one of the node's".into());
    };
    question.note(path);
    // systemd-resolved makes its files at each boot, so they are absent only if it does not run.
    let is_unresolved =
        path.starts_with("/run/systemd/resolve") && question.root().is_own() && !question.root().exists(path);
    if !is_unresolved && !question.lacks(path)? {
        return Ok(format!("{} is there", path.display()));
    }
    let fault =
        fault(PODS, format!("{}, which the kubelet's resolvConf names, does not exist", path.display()));
    Err(latent(
        fault.field("missing", path.display()).variant(pods_would_not_start::RESOLVER),
        question.is_kubelet_edited(),
    ))
}

pub fn node_address(question: &Question<'_>) -> Verdict {
    let (next, present) = (&question.next.layout.kubelet, &question.present.layout.kubelet);
    if next.config.node_ips.is_empty() {
        return Ok("the kubelet chooses one itself".into());
    }
    let Some(addresses) = Netlink::of(question.root()).and_then(|netlink| netlink.addresses().ok()) else {
        return unknown("the node's addresses cannot be read from here");
    };
    let is_absent = |wanted: &&std::net::IpAddr| !addresses.iter().any(|own| own.address.addr() == **wanted);
    match next.config.node_ips.iter().find(is_absent) {
        None => Ok("a link has each address in --node-ip".into()),
        Some(address) if Flags(next.args.clone()).get("cloud-provider").is_some() => {
            unknown(format!("no link has {address}, but the cloud may route it here"))
        }
        Some(address) => {
            let fault = fault(REJOIN, format!("its --node-ip is {address}, which no link has"));
            Err(latent(
                fault.variant(node_would_not_rejoin::NODE_IP),
                next.config.node_ips != present.config.node_ips,
            ))
        }
    }
}
