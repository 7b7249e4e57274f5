//! Confirms or rules out, through API discovery, what a client's 404 only suggests.

use crate::kube::discovery::{self, Resource, split_resource};
use crate::kube::{Api, Error};
use crate::model::{Fault, Fields, variant};

pub const LEASE: &str = "LeaseApiMissing";
pub const CRD_STATUS: &str = "CrdStatusSubresourceMissing";
const NOT_SERVED: &str = "ApiResourceNotServed";
pub const REASONS: [&str; 3] = [LEASE, CRD_STATUS, NOT_SERVED];

const LEASE_GROUP: &str = "coordination.k8s.io";
const LEASE_VERSION: &str = "coordination.k8s.io/v1";

/// The verdict on a problem with these fields, or `None` if they name nothing to ask about.
pub fn settle(api: &Api, reason: &str, fields: &Fields) -> Result<Option<Fault>, Error> {
    match reason {
        LEASE => lease(api).map(Some),
        CRD_STATUS => fields.get("crd").map(|crd| crd_status(api, crd)).transpose(),
        NOT_SERVED => not_served(api, fields),
        _ => Ok(None),
    }
}

pub fn is_confirmed(verdict: &Fault) -> bool {
    verdict.fields.get("discovery").is_some_and(|discovery| discovery == "confirmed")
}

fn verdict(reason: &str, confirmed: bool, evidence: String) -> Fault {
    Fault::new(reason)
        .field("discovery", if confirmed { "confirmed" } else { "ruled-out" })
        .evidence("API discovery", evidence)
}

fn versions(resources: &[Resource], wanted: impl Fn(&Resource) -> bool) -> Vec<&str> {
    resources
        .iter()
        .filter(|resource| wanted(resource))
        .map(|resource| resource.group_version.as_str())
        .collect()
}

fn served_in(name: &str, versions: &[&str]) -> String {
    match versions {
        [] => format!("{name} is served in no version"),
        _ => format!("{name} is served in {}", versions.join(", ")),
    }
}

pub fn lease(api: &Api) -> Result<Fault, Error> {
    let resources = discovery::resources(api, LEASE_GROUP)?;
    let served = versions(&resources, |resource| resource.name == "leases");
    let confirmed = !served.contains(&LEASE_VERSION);
    let fault = verdict(LEASE, confirmed, served_in("leases.coordination.k8s.io", &served));
    if !confirmed {
        return Ok(fault.variant(variant::lease_api_missing::RULED_OUT));
    }
    Ok(fault
        .field("server_version", discovery::server_version(api)?)
        .variant(variant::lease_api_missing::CONFIRMED))
}

pub fn crd_status(api: &Api, crd: &str) -> Result<Fault, Error> {
    let (plural, group) = split_resource(crd);
    let resources = discovery::resources(api, group)?;
    let status = format!("{plural}/status");
    let served = versions(&resources, |resource| resource.name == plural);
    let with_status = versions(&resources, |resource| resource.name == status);
    let lacking: Vec<_> = served.iter().copied().filter(|version| !with_status.contains(version)).collect();
    let evidence = format!("{}; {}", served_in(plural, &served), served_in(&status, &with_status));
    let fault = verdict(CRD_STATUS, !lacking.is_empty(), evidence).field("crd", crd).field("group", group);
    Ok(if served.is_empty() {
        fault.variant(variant::crd_status_subresource_missing::RESOURCE_NOT_SERVED)
    } else if lacking.is_empty() {
        fault.field("served", served.join(", ")).variant(variant::crd_status_subresource_missing::RULED_OUT)
    } else {
        fault.field("lacking", lacking.join(", ")).variant(variant::crd_status_subresource_missing::CONFIRMED)
    })
}

fn not_served(api: &Api, fields: &Fields) -> Result<Option<Fault>, Error> {
    let (kind, asked) = (fields.get("kind"), fields.get("group_version"));
    let resource = fields.get("resource");
    let (name, group, plural) = match (kind, asked, resource) {
        (Some(kind), Some(asked), _) => (kind, asked.split_once('/').map_or("", |(group, _)| group), None),
        (_, _, Some(resource)) => (resource, split_resource(resource).1, Some(split_resource(resource).0)),
        _ => return Ok(None),
    };
    let resources = discovery::resources(api, group)?;
    let served = versions(&resources, |resource| match plural {
        Some(plural) => resource.name == plural,
        None => resource.kind == *name && !resource.name.contains('/'),
    });
    let confirmed = asked.map_or(served.is_empty(), |asked| !served.contains(&asked.as_str()));
    let mut fault = verdict(NOT_SERVED, confirmed, served_in(name, &served)).field("wanted", name);
    fault.fields.extend(fields.get_key_value("kind").map(|(key, kind)| (key.clone(), kind.clone())));
    fault.fields.extend(asked.map(|asked| ("group_version".into(), asked.clone())));
    if served.is_empty() {
        return Ok(Some(
            fault
                .field("group", if group.is_empty() { "core" } else { group })
                .variant(variant::api_resource_not_served::IN_NO_VERSION),
        ));
    }
    let fault = fault.field("served", served.join(", "));
    Ok(Some(if confirmed {
        fault.variant(variant::api_resource_not_served::IN_OTHER_VERSIONS)
    } else {
        fault.variant(variant::api_resource_not_served::RULED_OUT)
    }))
}
