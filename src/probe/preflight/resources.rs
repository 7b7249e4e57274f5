//! The settings that the kubelet checks only once it is under way, which is too late to ask it.

use serde_json::Value;

use super::Question;
use super::findings::{KUBELET, Stop, Verdict, fault};
use crate::host::Threshold;
use crate::host::discover::KubeletSettings;
use crate::model::variant::kubelet_would_not_start;

/// Each setting's flag, its key, and the values that it can have.
const CHOICES: [(&str, &[&str], &[&str]); 4] = [
    ("cgroup-driver", &["cgroupDriver"], &["cgroupfs", "systemd"]),
    ("cpu-manager-policy", &["cpuManagerPolicy"], &["none", "static"]),
    ("memory-manager-policy", &["memoryManagerPolicy"], &["None", "Static", "BestEffort"]),
    ("authorization-mode", &["authorization", "mode"], &["AlwaysAllow", "Webhook"]),
];
/// Each manager's flag, its key, its default policy and its checkpoint.
const MANAGERS: [(&str, &str, &str, &str); 2] = [
    ("cpu-manager-policy", "cpuManagerPolicy", "none", "cpu_manager_state"),
    ("memory-manager-policy", "memoryManagerPolicy", "None", "memory_manager_state"),
];
const RESERVATIONS: [(&str, &str); 2] =
    [("kube-reserved", "kubeReserved"), ("system-reserved", "systemReserved")];
const RESERVABLE: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pid"];
const SIGNALS: [&str; 9] = [
    "memory.available",
    "allocatableMemory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
    "pid.available",
];

fn fails<T>(flaw: String) -> Result<T, Stop> {
    Err(fault(KUBELET, flaw).into())
}

pub fn judge(question: &Question<'_>, settings: &KubeletSettings<'_>) -> Verdict {
    for (flag, keys, choices) in CHOICES {
        if let Some(value) = settings.nested(flag, keys).filter(|value| !choices.contains(&value.as_str())) {
            return fails(format!(
                "{} (--{flag}) is {value:?}, which is none of {}",
                keys.join("."),
                choices.join(", ")
            ));
        }
    }
    eviction(settings)?;
    reservations(question, settings)?;
    checkpoints(question, settings)?;
    Ok("its policies, reservations and eviction thresholds fit this machine and its checkpoints".into())
}

/// A Kubernetes quantity, such as `100m`, `0` or `1.5Gi`.
fn quantity(text: &str) -> Option<f64> {
    let plain = |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    let small = [("m", 1e3), ("u", 1e6), ("n", 1e9)]
        .iter()
        .find_map(|(unit, parts)| Some(plain(text.strip_suffix(unit)?)? / parts));
    let is_zero = plain(text.trim_end_matches(['k', 'K', 'M', 'G', 'T', 'P', 'E', 'i'])) == Some(0.0);
    plain(text).or(small).or(is_zero.then_some(0.0)).or_else(|| match Threshold::parse(text)? {
        Threshold::Amount(amount) => Some(amount as f64),
        Threshold::Percent(_) => None,
    })
}

fn eviction(settings: &KubeletSettings<'_>) -> Result<(), Stop> {
    let periods = settings.pairs("eviction-soft-grace-period", "evictionSoftGracePeriod", '=');
    for (flag, key) in [("eviction-hard", "evictionHard"), ("eviction-soft", "evictionSoft")] {
        for (signal, limit) in settings.pairs(flag, key, '<') {
            let share = limit.trim_end_matches('%').parse::<f64>().ok().filter(|_| limit.ends_with('%'));
            if !SIGNALS.contains(&signal.as_str()) {
                return fails(format!("{key} (--{flag}) has the unsupported eviction signal {signal}"));
            } else if !share.is_some_and(|share| (0.0..=100.0).contains(&share)) && quantity(&limit).is_none()
            {
                return fails(format!(
                    "{key} (--{flag}) sets {signal} to {limit:?}, which is neither a quantity nor a percentage"
                ));
            }
            let is_on = Threshold::parse(&limit).is_some();
            if flag == "eviction-soft" && is_on && !periods.iter().any(|(name, _)| *name == signal) {
                return fails(format!(
                    "{key} (--{flag}) has {signal}, for which evictionSoftGracePeriod has no grace period"
                ));
            }
        }
    }
    Ok(())
}

fn reservations(question: &Question<'_>, settings: &KubeletSettings<'_>) -> Result<(), Stop> {
    let (mut memory, mut cpu) = (0.0, 0.0);
    for (flag, key) in RESERVATIONS {
        // OpenShift fills these in from a file that it writes during the boot.
        for (resource, amount) in
            settings.pairs(flag, key, '=').into_iter().filter(|(_, amount)| !amount.is_empty())
        {
            match quantity(&amount) {
                _ if !RESERVABLE.contains(&resource.as_str()) => {
                    return fails(format!("{key} (--{flag}) cannot reserve the resource {resource:?}"));
                }
                None => {
                    return fails(format!(
                        "{key} (--{flag}) sets {resource} to {amount:?}, which is no quantity"
                    ));
                }
                Some(amount) if resource == "memory" => memory += amount,
                Some(amount) if resource == "cpu" => cpu += amount,
                Some(_) => {}
            }
        }
    }
    let root = question.root();
    let meminfo = root.read_text("/proc/meminfo").unwrap_or_default();
    let total = meminfo
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<u64>().ok());
    if let Some(total) = total.map(|kib| kib.saturating_mul(1024)) {
        let eviction = question.next.layout.kubelet.config.eviction_hard.get("memory.available");
        memory += eviction.map_or(0, |threshold| threshold.of(total)) as f64;
        if memory > total as f64 {
            let [reserved, total] = [memory as u64 >> 20, total >> 20];
            return fails(format!(
                "kubeReserved, systemReserved and evictionHard reserve {reserved} MiB of memory, and the machine has {total} MiB"
            ));
        }
    }
    let stat = root.read_text("/proc/stat").unwrap_or_default();
    let cores = stat.lines().filter(|line| line.starts_with("cpu") && !line.starts_with("cpu ")).count();
    let has_own_cpus = settings.nested("reserved-cpus", &["reservedSystemCPUs"]).is_some();
    if cores > 0 && cpu > cores as f64 && !has_own_cpus {
        return fails(format!(
            "kubeReserved and systemReserved reserve {cpu} CPUs, and the machine has {cores}"
        ));
    }
    let is_static = settings.nested("cpu-manager-policy", &["cpuManagerPolicy"]).as_deref() == Some("static");
    if is_static && cpu == 0.0 && !has_own_cpus && question.next.layout.kubelet.config.is_complete {
        return fails("cpuManagerPolicy is static, which needs a CPU in kubeReserved, systemReserved or reservedSystemCPUs".into());
    }
    Ok(())
}

fn checkpoints(question: &Question<'_>, settings: &KubeletSettings<'_>) -> Result<(), Stop> {
    let kubelet = &question.next.layout.kubelet;
    for (flag, key, default, file) in MANAGERS {
        let path = kubelet.root_dir.join(file);
        let policy = settings.nested(flag, &[key]).or(kubelet.config.is_complete.then(|| default.into()));
        let Some((policy, text)) = policy.zip(question.text(&path)) else { continue };
        let saved: Value = serde_json::from_str(&text).unwrap_or_default();
        let flaw = match saved["policyName"].as_str() {
            Some(saved) if saved == policy => continue,
            Some(saved) => format!(
                "{key} is {policy}, but its checkpoint {} was written under the policy {saved}",
                path.display()
            ),
            None => format!("its checkpoint {} is corrupt", path.display()),
        };
        // A unit may remove the checkpoint before each start, as OpenShift's does.
        let layout = &question.next.layout;
        if !layout.files_read.iter().any(|unit| question.text(unit).is_some_and(|text| text.contains(file))) {
            return Err(fault(KUBELET, flaw)
                .field("path", path.display())
                .variant(kubelet_would_not_start::CHECKPOINT)
                .into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::quantity;

    #[test]
    fn quantities_are_read_as_kubernetes_reads_them() {
        for (text, amount) in
            [("0", 0.0), ("0Gi", 0.0), ("250m", 0.25), ("2", 2.0), ("1.5Ki", 1536.0), ("1e3", 1000.0)]
        {
            assert_eq!(quantity(text), Some(amount), "{text}");
        }
        for text in ["", "1GB", "lots", "10%", "-1"] {
            assert_eq!(quantity(text), None, "{text}");
        }
    }
}
