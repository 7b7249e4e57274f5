//! Would this node come back from a reboot? This judges what is on disk, whatever runs now.
//!
//! The checks of one program are made in the order in which its start would meet them, and stop at
//! the first that fails. That is what makes one bad edit one problem.

mod ask;
mod boot;
mod containerd;
mod credential;
mod findings;
mod fstab;
mod kernel;
mod kubelet;
mod machine;
mod managers;
mod pods;
mod programs;
mod question;
mod resources;
mod runtime;
mod units;
mod watch;

pub use self::ask::kubelet_release;
use self::boot::Boot;
pub use self::findings::Findings;
pub use self::question::Question;
pub use self::watch::{KIND, next_start};
use crate::model::Outcome;

pub fn judge(question: &Question<'_>) -> Findings {
    let mut found = Findings::default();
    let layout = &question.next.layout;
    if !layout.kubelet.installed {
        found.row("next start", Outcome::Unknown, "no kubelet was found, so there is nothing to judge");
        return found;
    }
    let boot = Boot::read(question);
    let kubelet_unit = layout.kubelet.unit.as_deref();
    let has_runtime_unit = layout.runtime.unit.is_some() && layout.runtime.unit.as_deref() != kubelet_unit;

    let mut runtime_loads = true;
    if let Some(unit) = layout.runtime.unit.as_deref().filter(|_| has_runtime_unit) {
        runtime_loads = units::judge(question, &boot, "runtime", unit, &mut found);
    }
    let containerd = runtime_loads.then(|| runtime::judge(question, &mut found)).flatten();
    found.runtime_starts = runtime_loads && !found.has(findings::RUNTIME);

    found.kubelet_loads = match kubelet_unit {
        Some(unit) => units::judge(question, &boot, "kubelet", unit, &mut found),
        None => {
            found.row("kubelet at boot", Outcome::Unknown, "no systemd unit starts the kubelet");
            true
        }
    };
    let settings = question.next.kubelet_settings(question.root());
    let mut release = None;
    found.kubelet_starts = found.kubelet_loads
        && found.add("kubelet config", kubelet::config(question, &settings, &mut release))
        && found.add("kubelet files", kubelet::files(question, &settings))
        && found.add("kubelet resources", resources::judge(question, &settings))
        && found.add("kubelet machine", machine::judge(question, &settings, release))
        && found.add("kubeconfig", credential::files(question))
        && found.add("swap", fstab::swap(question, &boot))
        && found.add("kernel defaults", kernel::protected(question, &settings, &boot));

    if found.kubelet_starts
        && found.runtime_starts
        && found.add("runtime socket", pods::socket(question, containerd.as_ref(), release))
    {
        _ = found.add("cgroup driver", pods::cgroup_driver(question, release))
            && found.add("OCI runtime", pods::programs(question, containerd.as_ref()))
            && found.add("resolver file", pods::resolver(question));
        if found.add("node address", pods::node_address(question)) {
            credential::server(question, release, &mut found);
        }
    }
    found.add("file systems", fstab::mounts(question));
    let plugins = question.cni_plugins();
    _ = found.add("kernel modules", kernel::modules(question, &boot, &plugins))
        && found.add("sysctls", kernel::sysctls(question, &plugins));
    found.add("network managers", managers::judge(question, &boot, &plugins));
    found
}
