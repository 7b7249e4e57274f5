//! The ConfigMap that flannel copies onto a node each time it starts there.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Audit, Remedy};
use crate::kube::{Api, Error, Optional};
use crate::model::{Fault, Severity, variant};

pub const KEY: &str = "cni-conf.json";
const CONFIG_MAP: &str = "kube-flannel-cfg";
/// flannel moved in 0.19.
const NAMESPACES: [&str; 2] = ["kube-flannel", "kube-system"];
const NAME: &str = "flannel's ConfigMap";

#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

/// False for text that is no JSON object, such as a template.
pub fn lacks_version(config: &str) -> bool {
    serde_json::from_str::<BTreeMap<String, Value>>(config).is_ok_and(|config| {
        // libcni reads a list as a map, and a single plugin as a struct, whose keys Go matches in any case.
        let is_list = config.contains_key("plugins");
        let is_version =
            |key: &str| key == "cniVersion" || (!is_list && key.eq_ignore_ascii_case("cniVersion"));
        !config.iter().any(|(key, value)| is_version(key) && !value.is_null() && value != "")
    })
}

pub(super) fn inspect(api: &Api, audit: &mut Audit) -> Result<(), Error> {
    let mut absent = 0;
    for namespace in NAMESPACES {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps/{CONFIG_MAP}");
        let Some(found) = audit.allowed(NAME, api.get::<ConfigMap>(&path).optional())? else { continue };
        let name = format!("{namespace}/{CONFIG_MAP}");
        match found.as_ref().and_then(|found| found.data.get(KEY)) {
            Some(config) if lacks_version(config) => {
                let finding = (fault(&name).evidence(KEY, config), Some(Remedy::FlannelConfig(path)));
                audit.conclude(NAME, format!("{name} has no cniVersion"), vec![finding]);
            }
            Some(_) => audit.conclude(NAME, format!("{name} needs no cniVersion added"), Vec::new()),
            None => absent += 1,
        }
    }
    if absent == NAMESPACES.len() {
        audit.conclude(NAME, "there is none".into(), Vec::new());
    }
    Ok(())
}

fn fault(name: &str) -> Fault {
    Fault::new("CniVersionMissing")
        .field("path", format!("configmap/{name}"))
        .field("configmap", name)
        .severity(Severity::Warning)
        .variant(variant::cni_version_missing::IN_FLANNEL_CONFIG_MAP)
}
