//! Whether the kernel forwards on each link on which a live pod's packets enter.

use super::addon::Datapath;
use super::view::View;
use super::{FORWARDING_AT_RISK, FORWARDING_OFF, sysctl};
use crate::host::Root;
use crate::model::{Fault, Severity, variant};

pub const ROW: &str = "IP forwarding";
pub const GLOBAL: &str = "ipv4/ip_forward";
/// This is the same switch as the global one.
const ALL: &str = "ipv4/conf/all/forwarding";
const IPV6: &str = "ipv6/conf/all/forwarding";

/// For the repair: the IPv4 switches that are off and that the add-on needs, as paths below /proc/sys/net.
#[derive(Clone, Debug, PartialEq)]
pub struct SwitchesOff(pub Vec<String>);

pub(super) fn is_needed(view: &View<'_>) -> bool {
    !matches!(view.addon.datapath, Datapath::Switched | Datapath::Direct | Datapath::OpenVswitch(None))
}

pub(super) fn check(view: &View<'_>) -> Option<Fault> {
    let is_off = |path: &str| view.sysctl(path) == Some(0);
    let uses = |ipv4: bool| view.pods.iter().flat_map(|it| &it.pod.addresses).any(|it| it.is_ipv4() == ipv4);
    if view.addon.datapath == Datapath::Bpf {
        // Calico's eBPF mode has a setting to leave forwarding off.
        let is_suspect = view.addon.name == "Cilium" && uses(true) && is_off(GLOBAL);
        let soften =
            |fault: Fault| fault.severity(Severity::Warning).variant(variant::pod_forwarding_off::BPF);
        return is_suspect.then(|| soften(off(view.root, &[GLOBAL, ALL])));
    }
    let entries = if uses(true) { entry_links(view) } else { Vec::new() };
    if let Some(fault) = check_links(view.root, &entries) {
        return Some(fault);
    }
    let is_forced = |link: &str| view.sysctl(&format!("ipv6/conf/{link}/force_forwarding")) == Some(1);
    if view.endpoints().any(|it| it.address.is_ipv6() && !is_forced(&it.home.name)) && is_off(IPV6) {
        return Some(off(view.root, &[IPV6]).field("ipv6", "yes"));
    }
    let relies_on_global = !entries.is_empty() && !is_off(GLOBAL);
    let setting =
        sysctl::configured(view.root, &[GLOBAL, ALL]).filter(|it| it.value == "0" && relies_on_global)?;
    Some(with_line(Fault::new(FORWARDING_AT_RISK).field("sysctl", sysctl::key(GLOBAL)), &setting))
}

/// The link's own value decides, whatever the global one is.
pub(super) fn check_links(root: &Root, links: &[&str]) -> Option<Fault> {
    let is_off = |path: &str| sysctl::read(root, path) == Some(0);
    let paths = links.iter().map(|link| format!("ipv4/conf/{link}/forwarding"));
    let paths: Vec<_> = paths.filter(|path| is_off(path)).collect();
    let first = paths.first()?.clone();
    // Turning the global switch on turns every link's on, but only if it was off.
    let fault = match is_off(GLOBAL) {
        true => off(root, &[GLOBAL, ALL]).target(SwitchesOff(vec![GLOBAL.into()])),
        false => off(root, &[&first]).target(SwitchesOff(paths)),
    };
    Some(fault.evidence(sysctl::key(&first), "0"))
}

fn entry_links<'a>(view: &'a View<'_>) -> Vec<&'a str> {
    let homes = view.endpoints().filter(|it| it.address.is_ipv4()).map(|it| it.home.name.as_str());
    let mut links: Vec<_> = match view.addon.datapath {
        Datapath::OpenVswitch(gateway) => gateway.into_iter().collect(),
        _ => homes.collect(),
    };
    links.dedup();
    if !links.is_empty() {
        links.extend(view.uplinks.iter().filter(|it| it.far.is_ipv4()).map(|it| view.name(it.link)));
        let tunnels = super::tunnel::of_addon(view).filter(|(link, _)| super::tunnel::has_routes(view, link));
        links.extend(tunnels.map(|(link, _)| link.name.as_str()));
    }
    links
}

/// `paths` are the names of one switch.
fn off(root: &Root, paths: &[&str]) -> Fault {
    let key = paths.first().map(|path| sysctl::key(path)).unwrap_or_default();
    let fault = Fault::new(FORWARDING_OFF).field("assignment", format!("{key}=1")).field("sysctl", key);
    match sysctl::configured(root, paths).filter(|setting| setting.value == "0") {
        Some(setting) => with_line(fault, &setting),
        None => fault,
    }
}

fn with_line(fault: Fault, setting: &sysctl::Setting) -> Fault {
    let file = setting.file.display();
    fault
        .field("file", &file)
        .field("line", setting.line)
        .evidence(format!("{file}:{}", setting.line), &setting.text)
}
