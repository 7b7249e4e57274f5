//! Network managers that would take the add-on's links or routing rules.

use globset::Glob;

use super::Question;
use super::boot::Boot;
use super::findings::{MANAGED, Verdict, fault};
use crate::host::discover::assignments;
use crate::model::Severity;
use crate::model::variant::network_manager_would_interfere as wording;

/// For each plugin, a name such as its links have.
const LINKS: [(&str, &str); 5] = [
    ("calico", "cali0123456789a"),
    ("flannel", "flannel.1"),
    ("cilium-cni", "lxc0123456789ab"),
    ("aws-cni", "eni0123456789a"),
    ("bridge", "veth01234567"),
];
const NETWORKD_DIRS: [&str; 3] = ["/etc/systemd/network", "/run/systemd/network", "/usr/lib/systemd/network"];

pub fn judge(question: &Question<'_>, boot: &Boot, plugins: &[String]) -> Verdict {
    let Some(&(plugin, link)) = LINKS.iter().find(|(plugin, _)| plugins.iter().any(|used| used == plugin))
    else {
        return Ok("none is known to conflict with this add-on".into());
    };
    let conflict = |manager: &str, flaw: String| {
        fault(MANAGED, flaw).field("manager", manager).severity(Severity::Warning)
    };
    let pattern = format!(
        "{}*",
        link.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()).split('0').next().unwrap_or(link)
    );
    if boot.starts("nm-cloud-setup.service") && matches!(plugin, "calico" | "flannel") {
        let flaw =
            format!("nm-cloud-setup is enabled, and its routing rule bypasses {plugin}'s routes to pods");
        return Err(conflict("nm-cloud-setup", flaw).variant(wording::CLOUD_SETUP).into());
    }
    if boot.starts("systemd-networkd.service") {
        if let Some(path) = networkd_file(question, link) {
            let flaw = format!(
                "systemd-networkd would configure {plugin}'s links, because {path} matches {pattern}"
            );
            return Err(conflict("systemd-networkd", flaw).field("links", pattern).into());
        }
        let drop_ins =
            question.layered(&["/etc/systemd/networkd.conf.d", "/usr/lib/systemd/networkd.conf.d"], ".conf");
        let files = ["/etc/systemd/networkd.conf".into()].into_iter().chain(drop_ins);
        let keeps_rules =
            setting(question, files, "ManageForeignRoutingPolicyRules").is_some_and(|value| !is_true(&value));
        if matches!(plugin, "aws-cni" | "cilium-cni") && !keeps_rules {
            // That is its default, and a boot is harmless because the add-on starts later.
            let flaw = format!("a restart of systemd-networkd may delete {plugin}'s routing rules");
            return Err(conflict("systemd-networkd", flaw)
                .variant(wording::RULES)
                .severity(Severity::Info)
                .into());
        }
    }
    if boot.starts("NetworkManager.service") && matches!(plugin, "calico" | "flannel") {
        let drop_ins =
            question.layered(&["/etc/NetworkManager/conf.d", "/usr/lib/NetworkManager/conf.d"], ".conf");
        let mut files = ["/etc/NetworkManager/NetworkManager.conf".into()].into_iter().chain(drop_ins);
        let excludes = |text: String| {
            text.contains("unmanaged-devices=*")
                || text.contains(&format!("interface-name:{}", pattern.trim_end_matches('*')))
        };
        if !files.any(|path| question.text(path).is_some_and(excludes)) {
            // One that runs now and has left the links alone will most likely do so again.
            let is_new = question.root().is_own() && !question.root().exists("/run/NetworkManager");
            let flaw = format!(
                "NetworkManager is enabled, and is not told to leave {plugin}'s links ({pattern}) alone"
            );
            let fault = conflict("NetworkManager", flaw).field("links", pattern).variant(wording::UNMANAGED);
            return Err(if is_new { fault } else { fault.severity(Severity::Info) }.into());
        }
    }
    Ok(format!("none would take {plugin}'s links"))
}

fn is_true(value: &str) -> bool {
    ["yes", "true", "on", "1"].contains(&value)
}

fn setting(
    question: &Question<'_>,
    files: impl Iterator<Item = std::path::PathBuf>,
    key: &str,
) -> Option<String> {
    let lines = files.flat_map(|path| assignments(&question.text(path).unwrap_or_default()));
    lines.filter(|(own, _)| own == key).last().map(|(_, value)| value)
}

/// The file by which networkd would manage `link`. The first that matches decides.
fn networkd_file(question: &Question<'_>, link: &str) -> Option<String> {
    for path in question.layered(&NETWORKD_DIRS, ".network") {
        let text = question.text(&path).unwrap_or_default();
        let section = text.split_once("[Match]").and_then(|(_, rest)| rest.split("\n[").next());
        let matches = |(key, patterns): &(String, String)| {
            let is_match =
                |pattern: &str| Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(link));
            (key == "Name").then(|| {
                patterns.trim_start_matches('!').split_whitespace().any(is_match) != patterns.starts_with('!')
            })
        };
        let answers: Vec<_> = assignments(section.unwrap_or_default()).iter().map(matches).collect();
        if answers.is_empty() || answers.contains(&Some(false)) {
            continue;
        }
        // A condition other than the name is not evaluated, so it is taken in the node's favour.
        if setting(question, [path.clone()].into_iter(), "Unmanaged").is_some_and(|value| is_true(&value)) {
            return None;
        } else if !answers.contains(&None) {
            return Some(path.display().to_string());
        }
    }
    None
}
