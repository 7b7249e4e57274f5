//! The kubelet: its unit, its credentials and where its name comes from.

use std::path::{Path, PathBuf};

use super::files::Files;
use super::flags::Flags;
use super::kubelet_config::Sources;
use super::launch::{self, Launch};
use super::{unit, version};
use crate::config::{self, Distribution};
use crate::host::distributions::Profile;
use crate::host::process::Process;
use crate::host::{Kubelet, Naming, Root};

/// The in-tree providers that name the node themselves. The others take the hostname.
const NAMING_CLOUDS: [&str; 2] = ["aws", "openstack"];
/// Where clouds' own images, such as EKS's and GKE's, keep it.
const CLOUD_KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";
const ENDPOINT: &str = "container-runtime-endpoint";

pub struct Found {
    pub kubelet: Kubelet,
    /// With the running process's flags, if there is one that shows them.
    pub launch: Launch,
    pub runtime_endpoint: Option<String>,
}

pub fn find(
    files: &mut Files,
    distribution: Distribution,
    running: Option<&Process>,
    processes: &[Process],
    set: &config::Node,
) -> Found {
    let (root, profile) = (files.root, Profile::of(distribution));
    let unit = set.kubelet_unit.as_deref().map(super::service_name).or_else(|| running?.unit());
    let unit = unit.or_else(|| unit::installed(root, profile.kubelet_units));
    let unit = unit.or_else(|| running.is_none().then(|| unit::enabled_running(root, "kubelet").next())?);
    let mut launch = launch::read(files, distribution, unit.as_deref(), running, processes);
    if launch.is_agentless {
        return Found { kubelet: Kubelet::default(), launch, runtime_endpoint: None };
    }

    // k3s and kubelite have the kubelet built in, and its flags are not theirs.
    let shown = running.filter(|process| matches!(process.name.as_str(), "kubelet" | "hyperkube"));
    let shown = shown.map(|process| Flags(process.args.clone()));
    let running_name = shown.as_ref().and_then(|flags| flags.get("hostname-override")).map(str::to_lowercase);
    let configured = launch.flags.get("hostname-override").and_then(name_pattern);
    // As with `$(hostname -f)`, whose answer comes from DNS.
    let follows_host = |value: &str| value.contains("(hostname") || value.contains("`hostname");
    let is_unforeseeable =
        configured.is_none() && launch.flags.get("hostname-override").is_some_and(follows_host);
    let is_blind = !files.unreadable.is_empty() && (launch.data_dir.is_some() || shown.is_none());
    // RKE2 hands its kubelet the endpoint in a drop-in, which a pod may not see.
    let supervisors_endpoint = launch.data_dir.as_ref().and(launch.flags.get(ENDPOINT)).map(String::from);
    if let Some(flags) = shown {
        (launch.flags, launch.complete) = (flags, true);
        // The running kubelet's flags stand in for files that cannot be read.
        if !is_blind {
            files.unreadable.clear();
        }
    }
    let flags = &launch.flags;
    let cloud = flags.get("cloud-provider").filter(|provider| NAMING_CLOUDS.contains(provider));
    let cloud = launch.naming_cloud.or(cloud);
    let name = set.hostname_override.as_deref().and_then(name_pattern);
    let (fixed_name, naming) = match (name.clone().or(configured).or(running_name.clone()), cloud) {
        (_, Some(provider)) if name.is_none() => (None, Naming::Cloud(provider.into())),
        _ if name.is_none() && (is_blind || is_unforeseeable) => (None, Naming::Unknown),
        (Some(name), _) if name == "%H" => (None, Naming::Hostname),
        (Some(name), _) if name.contains('%') => (None, Naming::Pattern(name)),
        (name, _) => (name.map(|name| name.to_lowercase()), Naming::Hostname),
    };

    let sources = Sources::read(root, &launch);
    let usual = [profile.kubeconfig(), CLOUD_KUBECONFIG.into()].into_iter().find(|path| root.exists(path));
    let kubeconfig = set.kubeconfig.clone().or(flags.path("kubeconfig")).or_else(|| match usual {
        _ if running.is_some() && launch.complete => None,
        None if distribution != Distribution::Kubeadm => Some(profile.kubeconfig()),
        usual => usual,
    });
    let root_dir = flags.path("root-dir").unwrap_or_else(|| "/var/lib/kubelet".into());
    let cert_dir = flags.path("cert-dir").unwrap_or_else(|| "/var/lib/kubelet/pki".into());
    let binary = binary(root, &launch);
    let kubelet = Kubelet {
        installed: running.is_some()
            || unit.is_some()
            || kubeconfig.is_some()
            || set.certificate.is_some()
            || root.exists(&cert_dir)
            || binary.is_some(),
        pid: running.map(|process| process.pid),
        started: running.map(|process| process.started),
        unit,
        kubeconfig,
        running_name: running_name.filter(|_| cloud.is_none()),
        fixed_name,
        naming,
        root_dir,
        cert_dir,
        rotates_certificates: sources.switch("rotate-certificates", "rotateCertificates") == Some(true),
        binary: binary.filter(|_| {
            !matches!(distribution, Distribution::K3s | Distribution::Microk8s | Distribution::Rke)
        }),
        args: flags.0.iter().skip_while(|word| !word.starts_with('-')).cloned().collect(),
        config_file: flags.path("config"),
        config_files: sources.files.clone(),
        malformed: [files.take_malformed(), sources.malformed.clone()].concat(),
        config: sources.effective(),
        bootstrap_kubeconfig: flags.path("bootstrap-kubeconfig"),
    };
    let runtime_endpoint = sources.text(ENDPOINT, "containerRuntimeEndpoint");
    let runtime_endpoint = runtime_endpoint.filter(|endpoint| !endpoint.is_empty()).or(supervisors_endpoint);
    Found { kubelet, launch, runtime_endpoint }
}

/// The program as the command line names it, which may be after a wrapper such as `kubenswrapper`.
pub fn program(flags: &Flags) -> &Path {
    let is_kubelet = |word: &&String| Path::new(word).ends_with("kubelet") && !word.starts_with('-');
    Path::new(flags.0.iter().find(is_kubelet).map_or("kubelet", String::as_str))
}

fn binary(root: &Root, launch: &Launch) -> Option<PathBuf> {
    let bundled = launch.data_dir.as_ref().map(|dir| dir.join("bin/kubelet"));
    version::locate(root, bundled.as_deref().unwrap_or(program(&launch.flags)))
}

/// An override as a fixed name or a [`Naming::Pattern`]; none if only a shell could work it out.
fn name_pattern(value: &str) -> Option<String> {
    let mut pattern = value.trim().to_owned();
    for spelling in ["$$(hostname)", "$(hostname)", "`hostname`", "$$HOSTNAME", "$HOSTNAME"] {
        pattern = pattern.replace(spelling, "%H");
    }
    let is_plain = !pattern.replace("%H", "").replace("%l", "").contains(['$', '`', '%']);
    (is_plain && !pattern.is_empty()).then_some(pattern)
}
