//! Objects whose last-applied annotation will break the next `kubectl apply`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::Deserialize;
use serde_json::Value;

use super::{Audit, Remedy, counted, some_of};
use crate::kube::discovery::{self, Resource, split_resource};
use crate::kube::{Api, Error, segment};
use crate::model::{Check, Fault, Outcome, variant};

pub const ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
const NAME: &str = "last-applied annotations";

/// Like every custom resource, these refuse an update that has no resourceVersion. To the other
/// built-in kinds the annotation does no harm.
const STRICT: [&str; 10] = [
    CRDS,
    "apiservices.apiregistration.k8s.io",
    "csidrivers.storage.k8s.io",
    "leases.coordination.k8s.io",
    "mutatingwebhookconfigurations.admissionregistration.k8s.io",
    "poddisruptionbudgets.policy",
    "runtimeclasses.node.k8s.io",
    "validatingadmissionpolicies.admissionregistration.k8s.io",
    "validatingadmissionpolicybindings.admissionregistration.k8s.io",
    "validatingwebhookconfigurations.admissionregistration.k8s.io",
];

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    namespace: Option<String>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

/// The resourceVersion in an annotation, as JSON.
pub fn resource_version(annotation: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Applied {
        metadata: Value,
    }
    let applied: Applied = serde_json::from_str(annotation).ok()?;
    applied.metadata.get("resourceVersion").filter(|version| !version.is_null()).map(Value::to_string)
}

struct Search<'a> {
    api: &'a Api,
    groups: BTreeMap<String, Vec<Resource>>,
    crds: Vec<String>,
    objects: usize,
    findings: Vec<(Fault, Option<Remedy>)>,
}

impl Search<'_> {
    fn visit(&mut self, resource: &str) -> Result<(), Error> {
        let (plural, group) = split_resource(resource);
        let served = match self.groups.entry(group.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(discovery::resources(self.api, group)?),
        };
        let Some(served) = served.iter().find(|served| served.name == plural) else { return Ok(()) };
        let (base, plural) = (discovery::path(&served.group_version), segment(plural));
        self.api.list_metadata(&format!("{base}/{plural}"), |Object { metadata }| {
            self.objects += 1;
            if resource == CRDS {
                self.crds.push(metadata.name.clone());
            }
            if let Some(version) =
                metadata.annotations.get(ANNOTATION).and_then(|text| resource_version(text))
            {
                let scope = metadata
                    .namespace
                    .as_ref()
                    .map(|namespace| format!("/namespaces/{}", segment(namespace)));
                let path =
                    format!("{base}{}/{plural}/{}", scope.unwrap_or_default(), segment(&metadata.name));
                self.findings.push((fault(resource, &metadata, &version), Some(Remedy::LastApplied(path))));
            }
        })
    }
}

fn fault(resource: &str, Metadata { name, namespace, .. }: &Metadata, version: &str) -> Fault {
    let object = match namespace {
        _ if resource == CRDS => name.clone(),
        Some(namespace) => format!("{resource}/{namespace}/{name}"),
        None => format!("{resource}/{name}"),
    };
    Fault::new("StaleResourceVersion")
        .field("object", object)
        .field("resource", resource)
        .evidence(ANNOTATION, format!(r#""resourceVersion": {version}"#))
        .variant(variant::stale_resource_version::IN_ANNOTATION)
}

pub(super) fn inspect(api: &Api, audit: &mut Audit) -> Result<(), Error> {
    let mut search =
        Search { api, groups: BTreeMap::new(), crds: Vec::new(), objects: 0, findings: Vec::new() };
    let mut skipped = BTreeMap::<String, Vec<String>>::new();
    let mut visit = |search: &mut Search<'_>, resource: &str| match search.visit(resource) {
        // One resource can time out alone, as when its conversion webhook is down.
        Err(error) if !error.ends_everything() || discovery::server_version(api).is_ok() => {
            let why = if error.code() == Some(403) { "forbidden".into() } else { error.to_string() };
            let what = if resource == CRDS { "CRDs and all custom resources" } else { resource };
            skipped.entry(why).or_default().push(what.into());
            Ok(())
        }
        visited => visited,
    };
    for resource in STRICT {
        visit(&mut search, resource)?;
    }
    for resource in std::mem::take(&mut search.crds) {
        visit(&mut search, &resource)?;
    }
    if search.objects > 0 || skipped.is_empty() {
        let detail = format!(
            "{} with a resourceVersion, of {}",
            search.findings.len(),
            counted(search.objects, "object")
        );
        audit.conclude(NAME, detail, search.findings);
    }
    for (why, resources) in skipped {
        audit.checked.push(Check::new(
            NAME,
            Outcome::Unknown,
            format!("not checked: {}: {why}", some_of(&resources)),
        ));
    }
    Ok(())
}
