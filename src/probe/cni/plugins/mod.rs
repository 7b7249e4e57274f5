//! What each plugin does with its config on ADD, after the plugins' own source.

mod addons;
mod agent;
mod bridge;
mod flannel;
mod host_local;
mod ipam;
mod link;
mod meta;
mod pool;

pub use self::agent::is_gone;
use super::binary::Binary;
use super::chain::Chain;
use super::config::Plugin;
use super::config::json::Flaw;
use super::findings::{IPTABLES_FAILED, MODULE_MISSING};
use crate::model::{Fault, Severity, Wait, variant};

/// The source file of each reference plugin's `main`, whose name every Go binary holds.
const MAIN_FILES: [(&str, &str); 15] = [
    ("bridge", "plugins/main/bridge/bridge.go"),
    ("host-device", "plugins/main/host-device/host-device.go"),
    ("ipvlan", "plugins/main/ipvlan/ipvlan.go"),
    ("loopback", "plugins/main/loopback/loopback.go"),
    ("macvlan", "plugins/main/macvlan/macvlan.go"),
    ("ptp", "plugins/main/ptp/ptp.go"),
    ("vlan", "plugins/main/vlan/vlan.go"),
    ("dhcp", "plugins/ipam/dhcp/main.go"),
    ("host-local", "plugins/ipam/host-local/main.go"),
    ("static", "plugins/ipam/static/main.go"),
    ("bandwidth", "plugins/meta/bandwidth/main.go"),
    ("firewall", "plugins/meta/firewall/firewall.go"),
    ("portmap", "plugins/meta/portmap/main.go"),
    ("sbr", "plugins/meta/sbr/main.go"),
    ("tuning", "plugins/meta/tuning/tuning.go"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Loopback,
    /// Makes the pod's interface.
    Interface,
    Ipam,
    /// Adjusts what an earlier plugin has made.
    Meta,
    /// Not one of the reference plugins.
    AddOn,
}

pub fn role(kind: &str) -> Role {
    match kind {
        "loopback" => Role::Loopback,
        "bridge" | "ptp" | "macvlan" | "ipvlan" | "vlan" | "host-device" | "dummy" => Role::Interface,
        "host-local" | "static" | "dhcp" => Role::Ipam,
        "portmap" | "bandwidth" | "tuning" | "firewall" | "sbr" | "vrf" => Role::Meta,
        _ => Role::AddOn,
    }
}

pub fn add(chain: &mut Chain<'_>, plugin: &Plugin, binary: &Binary) -> Result<(), Flaw> {
    let kind = true_kind(chain, binary);
    add_as(chain, plugin, binary, &kind).map_err(|flaw| match kind == binary.name {
        true => flaw,
        false => {
            Flaw { error: format!("the binary {} is really {kind}, and {}", binary.name, flaw.error), ..flaw }
        }
    })
}

fn add_as(chain: &mut Chain<'_>, plugin: &Plugin, binary: &Binary, kind: &str) -> Result<(), Flaw> {
    let place = plugin.conf.place("type");
    match role(kind) {
        Role::Loopback => Ok(()),
        Role::Interface => {
            if let Some(earlier) = chain.pod.interface.replace(kind.into()) {
                return Err(
                    place.flaw(format!("{kind} cannot make the pod's interface: {earlier} already has"))
                );
            }
            match kind {
                "bridge" => bridge::add(chain, plugin, binary),
                _ => link::add(chain, plugin, binary, kind),
            }
        }
        Role::Ipam => {
            ipam::assign_with(chain, plugin, binary, kind)?;
            Ok(())
        }
        Role::Meta => {
            let is_chained = chain.pod.has_result || !plugin.conf.get("prevResult").is_null();
            place
                .require(is_chained, format!("{kind} must come after the plugin that makes the interface"))?;
            meta::add(chain, plugin, binary, kind)
        }
        Role::AddOn if kind == "flannel" => flannel::add(chain, plugin),
        Role::AddOn => addons::add(chain, plugin),
    }
}

/// A link to a reference plugin, or a copy of one, is that plugin whatever it is called.
fn true_kind(chain: &mut Chain<'_>, binary: &Binary) -> String {
    let root = chain.node.root;
    let name =
        binary.built_as(root).or_else(|| by_main_file(chain, binary)).or_else(|| binary.target_name(root));
    name.filter(|name| role(name) != Role::AddOn).unwrap_or(binary.name.clone())
}

/// Go before 1.18 left no build note. A binary that holds several plugins is the one that it is called as.
fn by_main_file(chain: &mut Chain<'_>, binary: &Binary) -> Option<String> {
    let (_, own) = MAIN_FILES.iter().find(|(name, _)| *name == binary.name)?;
    if chain.mentions(binary, own)? {
        return None;
    }
    let mut held = MAIN_FILES.iter().filter(|(_, file)| chain.mentions(binary, file) == Some(true));
    held.next().filter(|_| held.next().is_none()).map(|(name, _)| (*name).into())
}

/// Drops a flaw in an option that this release of the plugin does not read. `tag` is the start of the
/// option's JSON tag. Where the binary cannot be searched, the plugin reads it if it is `likely` to.
fn if_read(
    chain: &mut Chain<'_>,
    binary: &Binary,
    tag: &'static str,
    likely: bool,
    verdict: Result<(), Flaw>,
) -> Result<(), Flaw> {
    verdict.or_else(|flaw| if chain.mentions(binary, tag).unwrap_or(likely) { Err(flaw) } else { Ok(()) })
}

/// Whether a reference plugin is from 1.6 or later, which brought spec 1.1.0 and nftables.
fn is_recent(binary: &Binary) -> bool {
    binary.has("1.1.0")
}

/// The plugin fails without one of these programs.
fn need_program(chain: &mut Chain<'_>, binary: &Binary, programs: &[&str]) {
    if programs.iter().all(|program| chain.node.has_program(program) == Some(false)) {
        let fault = Fault::new(IPTABLES_FAILED)
            .severity(Severity::Critical)
            .variant(variant::iptables_failed::PROGRAM_MISSING)
            .field("plugin", &binary.name)
            .field("program", programs.join(" or "));
        chain.found.fault(fault.wait(Wait::Absent));
    }
}

/// The plugin fails unless the kernel was built with `CONFIG_<option>`.
fn need_kernel(chain: &mut Chain<'_>, binary: &Binary, option: &'static str, module: &str) {
    if chain.node.kernel_has(option) == Some(false) {
        let fault = Fault::new(MODULE_MISSING)
            .variant(variant::kernel_module_missing::NOT_BUILT)
            .field("plugin", &binary.name)
            .field("option", format!("CONFIG_{option}"))
            .field("module", module);
        chain.found.fault(fault.wait(Wait::Malformed));
    }
}
