//! Sysctls and modules that the node has now, and would not have after a boot.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Question;
use super::boot::Boot;
use super::findings::{KUBELET, LOST, Verdict, fault, unknown};
use crate::config::{Distribution, RuntimeKind};
use crate::host::SYSCTL_DIR;
use crate::host::discover::{KubeletSettings, assignments};
use crate::model::Severity;
use crate::model::variant::{kernel_setting_lost_at_boot, kubelet_would_not_start};

/// What the kubelet insists on with `protectKernelDefaults`, and whether that is also the kernel's default.
const PROTECTED: [(&str, &str, bool); 6] = [
    ("vm.overcommit_memory", "1", false),
    ("vm.panic_on_oom", "0", true),
    ("kernel.panic", "10", false),
    // The default of this one depends on how the kernel was built.
    ("kernel.panic_on_oops", "1", true),
    ("kernel.keys.root_maxkeys", "1000000", true),
    ("kernel.keys.root_maxbytes", "25000000", true),
];
const FORWARDING: &str = "net.ipv4.ip_forward";
const BRIDGE_FILTER: &str = "net.bridge.bridge-nf-call-iptables";
/// These plugins, or their agents, turn forwarding on themselves.
const ENABLE_FORWARDING: [&str; 6] =
    ["bridge", "ptp", "flannel", "calico", "cilium-cni", "ovn-k8s-cni-overlay"];
/// The kernel loads these on demand, unless modprobe's config forbids it.
const ON_DEMAND: [&str; 5] = ["overlay", "br_netfilter", "nf_conntrack", "veth", "bridge"];

fn config_files(question: &Question<'_>, name: &str) -> Vec<PathBuf> {
    question
        .layered(&["/etc", "/usr/local/lib", "/usr/lib", "/lib"].map(|dir| format!("{dir}/{name}")), ".conf")
}

/// Each sysctl's value after a boot, and the file that has the last word on it.
fn at_boot(question: &Question<'_>) -> BTreeMap<String, (String, PathBuf)> {
    let mut values = BTreeMap::new();
    for path in config_files(question, "sysctl.d") {
        for (key, value) in assignments(&question.text(&path).unwrap_or_default()) {
            let key = key
                .trim_start_matches('-')
                .replace('/', ".")
                .replace("ipv4.conf.all.forwarding", "ipv4.ip_forward");
            values.insert(key, (value, question.root().canonical(&path).unwrap_or_else(|_| path.clone())));
        }
    }
    values
}

fn present(question: &Question<'_>, key: &str) -> Option<String> {
    Some(question.root().read_text(format!("/proc/sys/{}", key.replace('.', "/"))).ok()?.trim().into())
}

fn has_bridge(plugins: &[String]) -> bool {
    plugins.iter().any(|plugin| plugin == "bridge" || plugin == "flannel")
}

/// The other distributions, and Docker, load the modules and turn forwarding on as they start.
fn is_left_to_operator(question: &Question<'_>) -> bool {
    let layout = &question.next.layout;
    layout.distribution == Distribution::Kubeadm && layout.runtime.kind != RuntimeKind::Dockershim
}

pub fn protected(question: &Question<'_>, settings: &KubeletSettings<'_>, boot: &Boot) -> Verdict {
    if settings.switch("protect-kernel-defaults", "protectKernelDefaults") != Some(true) {
        return Ok("the kubelet sets what it needs".into());
    }
    let (values, command_line) =
        (at_boot(question), question.root().read_text("/proc/cmdline").unwrap_or_default());
    for (key, wanted, is_default) in PROTECTED {
        let short = key.trim_start_matches("kernel.");
        let is_set_otherwise = boot.runs(&[key]) || command_line.contains(&format!("{short}={wanted}"));
        let flaw = match (values.get(key), present(question, key)) {
            (Some((value, path)), _) if value != wanted => format!("{} sets it to {value}", path.display()),
            (_, Some(value)) if value != wanted => format!("it is {value}"),
            (None, _) if !is_default && !is_set_otherwise => {
                if !boot.starts("systemd-sysctl.service") || boot.starts("tuned.service") {
                    return unknown(format!("no file of sysctl.d sets {key}, but something else may"));
                }
                question.must_see(SYSCTL_DIR.as_ref())?;
                "no file of sysctl.d sets it".into()
            }
            _ => continue,
        };
        let fault = fault(
            KUBELET,
            format!("protectKernelDefaults needs the sysctl {key} to be {wanted}, and {flaw}"),
        );
        return Err(fault
            .field("assignment", format!("{key}={wanted}"))
            .variant(kubelet_would_not_start::TUNABLE)
            .into());
    }
    Ok("a boot sets what protectKernelDefaults needs".into())
}

pub fn sysctls(question: &Question<'_>, plugins: &[String]) -> Verdict {
    let values = at_boot(question);
    let is_on = |key: &&str| present(question, key).as_deref() == Some("1");
    for key in [FORWARDING].into_iter().chain(has_bridge(plugins).then_some(BRIDGE_FILTER)).filter(is_on) {
        if let Some((_, path)) = values.get(key).filter(|(value, _)| value == "0") {
            let fault = fault(
                LOST,
                format!("the sysctl {key} is 1 now, but {} sets it to 0 at boot", path.display()),
            );
            // Whether the add-on turns it on again depends on which of the two comes last.
            return Err(fault
                .field("setting", key)
                .field("path", path.display())
                .severity(Severity::Warning)
                .into());
        }
    }
    let is_enabled = values.contains_key(FORWARDING)
        || !is_left_to_operator(question)
        || plugins.iter().any(|plugin| ENABLE_FORWARDING.contains(&plugin.as_str()));
    if is_on(&FORWARDING) && !is_enabled {
        return unknown(format!(
            "{FORWARDING} is 1, no file of sysctl.d sets it, and the add-on is not known to"
        ));
    }
    Ok("a boot turns off nothing that pods' packets need".into())
}

pub fn modules(question: &Question<'_>, boot: &Boot, plugins: &[String]) -> Verdict {
    let Ok(loaded) = question.root().read_text("/proc/modules") else {
        return match question.root().is_running_machine() {
            true => Ok("this kernel has no loadable modules".into()),
            false => unknown("this copy does not say which are loaded"),
        };
    };
    let is_loaded = |module: &str| loaded.lines().any(|line| line.split(' ').next() == Some(module));
    let is_needed = |module: &str| has_bridge(plugins) || !module.starts_with("br");
    for path in config_files(question, "modprobe.d") {
        for line in question.text(&path).unwrap_or_default().lines() {
            if let ["install", module, command] = line.split_whitespace().collect::<Vec<_>>()[..]
                && (command.ends_with("/false") || command.ends_with("/true"))
                && ON_DEMAND.contains(&module)
                && is_loaded(module)
                && is_needed(module)
            {
                let fault = fault(
                    LOST,
                    format!("the module {module} is loaded now, but {} forbids loading it", path.display()),
                );
                return Err(fault.field("setting", module).field("path", path.display()).into());
            }
        }
    }
    let module = "br_netfilter";
    let lists_it = |path: PathBuf| {
        question
            .text(path)
            .is_some_and(|text| text.lines().any(|line| line.trim().replace('-', "_") == module))
    };
    if is_loaded(module)
        && has_bridge(plugins)
        && is_left_to_operator(question)
        && !boot.runs(&["modprobe", module])
        && !boot.starts("docker.service")
        && !config_files(question, "modules-load.d").into_iter().any(lists_it)
    {
        ["/etc/modules-load.d", "/usr/lib/modules-load.d"]
            .iter()
            .try_for_each(|dir| question.must_see(dir.as_ref()))?;
        let fault = fault(
            LOST,
            format!("the module {module} is loaded now, but no file of modules-load.d loads it at boot"),
        );
        // A script or a pod may load it, so this is not certain.
        return Err(fault
            .field("setting", module)
            .variant(kernel_setting_lost_at_boot::MODULE)
            .severity(Severity::Warning)
            .into());
    }
    Ok("a boot can load those that pods need".into())
}
