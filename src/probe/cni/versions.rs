//! The config's spec version, against the runtime and every plugin.

use super::chain::{Caller, Chain, Use};
use super::config::Network;
use super::findings::{VERSION_MISSING, VERSION_UNSUPPORTED};
use super::loader::SPEC_VERSIONS;
use crate::model::{Fault, Severity, Wait, variant};
use crate::probe::cni::Versionless;
use crate::text::sha256;

/// What a plugin takes an absent version for.
const IMPLIED: &str = "0.1.0";
/// The versions to write into a file that has none, best first.
const PREFERRED: [&str; 7] = ["0.3.1", "0.4.0", "1.0.0", "0.3.0", "1.1.0", "0.2.0", "0.1.0"];
/// The reference plugins that have never had the earliest versions.
const LOWEST: [(&str, &str); 3] = [("bandwidth", "0.3.0"), ("vrf", "0.3.1"), ("firewall", "0.4.0")];

/// Whether a version has only one address for each family.
pub fn is_early(version: &str) -> bool {
    matches!(version, "" | "0.1.0" | "0.2.0")
}

pub fn span(versions: &[impl AsRef<str>]) -> String {
    let versions: Vec<_> = versions.iter().map(AsRef::as_ref).collect();
    match versions[..] {
        [first, _, .., last] if SPEC_VERSIONS.windows(versions.len()).any(|run| run == versions) => {
            format!("{first} to {last}")
        }
        _ => versions.join(", "),
    }
}

fn refuses(used: &Use) -> bool {
    let version = if used.version.is_empty() { IMPLIED } else { &used.version };
    match used.binary.versions() {
        Some(_) => !used.binary.has(version),
        None => LOWEST.iter().any(|(name, lowest)| *name == used.binary.name && version < *lowest),
    }
}

/// A version that the runtime and all of the network's plugins are known to have.
fn common(chain: &Chain<'_>) -> Option<&'static str> {
    PREFERRED.into_iter().find(|version| {
        chain.node.loader.spec_versions().contains(version)
            && chain.uses.iter().all(|used| used.caller == Caller::Loopback || used.binary.has(version))
    })
}

/// Returns whether the file passes the validation of a runtime that has one.
pub fn judge(chain: &mut Chain<'_>, network: &Network) -> bool {
    let loader = &chain.node.loader;
    let refusing: Vec<_> = chain.uses.iter().filter(|used| refuses(used)).collect();
    let unversioned = network.version.is_empty();
    let loads = !(unversioned && loader.refuses_missing_version())
        && refusing.iter().all(|used| used.caller != Caller::List);
    let (for_want_of_one, for_its_own): (Vec<_>, Vec<_>) =
        refusing.into_iter().partition(|used| unversioned && used.version.is_empty());

    let mut faults = Vec::new();
    if unversioned {
        faults.push(missing(chain, network, for_want_of_one.first().copied()));
    } else {
        chain.found.passed.insert(VERSION_MISSING);
    }
    let readable = loader.spec_versions();
    if let Some(used) = for_its_own.first() {
        faults.push(unsupported_by_plugin(chain, used));
    } else if !unversioned && !readable.contains(&network.version.as_str()) {
        let fault =
            unsupported(chain, &network.version).variant(variant::cni_version_unsupported::BY_RUNTIME);
        faults.push(fault.field("path", network.path().display()).field("supported", span(readable)));
    }
    faults.into_iter().for_each(|fault| chain.found.fault(fault));
    loads
}

fn missing(chain: &Chain<'_>, network: &Network, refusing: Option<&Use>) -> Fault {
    let loader = &chain.node.loader;
    let (severity, effect) = match refusing {
        _ if loader.refuses_missing_version() => {
            (Severity::Critical, format!("{} refuses it", loader.name()))
        }
        Some(used) => (Severity::Critical, format!("the plugin {} refuses it", used.binary.name)),
        None if loader.teardown_needs_version() => (Severity::Warning, "pods cannot be torn down".into()),
        None => (Severity::Warning, format!("it is taken for {IMPLIED}, which some plugins refuse")),
    };
    let version = common(chain);
    let types: Vec<_> = network.plugins.iter().map(|plugin| plugin.kind()).collect();
    let mut fault = Fault::new(VERSION_MISSING)
        .severity(severity)
        .variant(variant::cni_version_missing::SEEN_IN_FILE)
        .field("path", network.path().display())
        .field(
            "plugin",
            refusing.map_or(types.first().copied().unwrap_or_default(), |used| &used.binary.name),
        )
        .field("effect", effect)
        .evidence(network.path().display(), format!("no cniVersion for the plugins {}", types.join(", ")))
        .wait(Wait::Malformed)
        .target(Versionless {
            path: network.path().into(),
            sha256: sha256(&network.file.bytes),
            version: version.map(String::from),
        });
    fault.fields.extend(version.map(|version| ("suggested".into(), version.into())));
    fault
        .variants
        .extend(types.contains(&"flannel").then_some(variant::cni_version_missing::WRITTEN_BY_FLANNEL));
    fault
}

fn unsupported(chain: &Chain<'_>, version: &str) -> Fault {
    let mut fault = Fault::new(VERSION_UNSUPPORTED)
        .field("version", if version.is_empty() { IMPLIED } else { version })
        .field("runtime", chain.node.loader.name())
        .wait(Wait::Malformed);
    fault.fields.extend(common(chain).map(|version| ("suggested".into(), version.into())));
    fault
}

fn unsupported_by_plugin(chain: &Chain<'_>, used: &Use) -> Fault {
    let supported = used.binary.versions().map_or("later ones".into(), span);
    let fault = unsupported(chain, &used.version)
        .field("path", used.file.path.display())
        .field("plugin", &used.binary.name)
        .evidence(used.binary.path().unwrap_or(&used.file.path).display(), format!("supports {supported}"))
        .field("supported", supported);
    if used.caller == Caller::Loopback {
        return fault.variant(variant::cni_version_unsupported::BY_LOOPBACK);
    }
    fault.variant(variant::cni_version_unsupported::BY_PLUGIN)
}
