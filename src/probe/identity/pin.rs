//! Will the node's name survive a reboot?

use super::Rename;
use super::facts::Facts;
use super::name::{unreadable, with_target};
use crate::host::Root;
use crate::host::hostname::STATIC_FILE;
use crate::model::variant::hostname_unpinned;
use crate::model::{Check, Fault, Outcome, ProbeReport, Wait};

pub const UNPINNED: &str = "HostnameUnpinned";
const ROW: &str = "static hostname";

/// These systems take the name from the platform or their own settings at each boot, by `ID` in os-release.
const SELF_NAMING_SYSTEMS: [(&str, &str); 3] =
    [("cos", "Container-Optimized OS"), ("bottlerocket", "Bottlerocket"), ("talos", "Talos")];
/// Google's guest agent sets the instance's name, and its images leave /etc/hostname out on purpose.
const GOOGLE_AGENT_FILES: [&str; 2] = ["/usr/bin/google_guest_agent", "/etc/default/instance_configs.cfg"];
/// GKE gives its instances, and so its nodes, these prefixes. The second is Autopilot's.
const GKE_PREFIXES: [&str; 2] = ["gke-", "gk3-"];

/// What gives this machine the same name at each boot, so that it needs no static one.
fn naming_platform(root: &Root, name: &str) -> Option<&'static str> {
    let release =
        ["/etc/os-release", "/usr/lib/os-release"].iter().find_map(|path| root.read_text(path).ok());
    let release = release.unwrap_or_default();
    let id = release.lines().find_map(|line| line.strip_prefix("ID=")).map(|id| id.trim_matches(['"', '\'']));
    let system = SELF_NAMING_SYSTEMS.iter().find(|(known, _)| Some(*known) == id).map(|(_, system)| *system);
    let is_on_google = GKE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || GOOGLE_AGENT_FILES.iter().any(|path| root.exists(path));
    system.or(is_on_google.then_some("Google Compute Engine"))
}

pub fn judge(facts: &Facts, name: &str, target: impl FnOnce() -> Rename, report: &mut ProbeReport) {
    let mut row = |outcome, detail: &str| report.checked.push(Check::new(ROW, outcome, detail));
    let fault = Fault::new(UNPINNED).field("registered_name", name).field("path", STATIC_FILE);
    let (detail, fault) = match &facts.pinned {
        Ok(Some(pinned)) if facts.name_at_boot().as_deref() == Some(name) => {
            row(Outcome::Pass, &format!("{pinned}, in {STATIC_FILE}"));
            return report.passed.push(UNPINNED.into());
        }
        Ok(Some(pinned)) => (
            format!("holds {pinned}"),
            fault.field("static_name", pinned).variant(hostname_unpinned::OTHER_NAME),
        ),
        // A copy that lacks the kernel's name as well has merely left both out.
        Ok(None) if facts.root.is_live() || facts.hostname.is_ok() => {
            if let Some(platform) = naming_platform(facts.root, name) {
                row(Outcome::Pass, &format!("none needed: {platform} sets the name at each boot"));
                return report.passed.push(UNPINNED.into());
            }
            ("holds no name".into(), fault.variant(hostname_unpinned::NO_NAME))
        }
        Ok(None) | Err(_) => {
            row(Outcome::Unknown, &format!("{STATIC_FILE} cannot be read here"));
            report.faults.extend(unreadable(STATIC_FILE, &facts.pinned));
            return report.unknown.push(UNPINNED.into());
        }
    };
    row(Outcome::Fail, &format!("{STATIC_FILE} {detail}"));
    let fault = fault.evidence(STATIC_FILE, detail).wait(Wait::Malformed);
    report.faults.push(with_target(fault, target(), hostname_unpinned::NO_REPAIR));
}
