//! Probes of the cluster, through the API server. They only read.

pub mod conditions;
pub mod crd_status;
pub mod duplicates;
pub mod flannel;
pub mod last_applied;
pub mod readiness;
pub mod served;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

use self::duplicates::Duplicate;
use crate::kube::{Api, Error, discovery, node};
use crate::model::{Check, Fault, Outcome, ProbeReport};
use crate::text::counted;

/// What `fix --cluster` would act on.
#[derive(Debug)]
pub enum Remedy {
    /// The object at this path in the API.
    LastApplied(String),
    FlannelConfig(String),
    /// The CRD of this name.
    StatusSubresource(String),
    Duplicate(Duplicate),
}

#[derive(Debug, Default)]
pub struct Audit {
    pub findings: Vec<(Fault, Option<Remedy>)>,
    pub checked: Vec<Check>,
}

impl Audit {
    /// Fails only if the server is away. What it merely refuses is listed as not checked.
    pub fn of(api: &Api, conditions: &[crate::model::Condition]) -> Result<Self, Error> {
        let mut audit = Self::default();
        let version = match discovery::server_version(api) {
            Err(error) if error.is_outage() => return Err(error),
            answer => audit.allowed("cluster", answer)?,
        };
        if let Some(version) = version {
            audit.checked.push(Check::new(
                "cluster",
                Outcome::Found,
                format!("{version} at {}", api.describe()),
            ));
        }
        if let Some(nodes) = audit.allowed("nodes", node::list(api))? {
            let stale = duplicates::inspect(api, &nodes, &mut audit);
            readiness::inspect(&nodes, &stale, &mut audit);
            conditions::inspect(&nodes, conditions, &stale, Timestamp::now(), &mut audit);
        }
        last_applied::inspect(api, &mut audit)?;
        flannel::inspect(api, &mut audit)?;
        crd_status::inspect(api, &mut audit)?;
        if let Some(verdict) = audit.allowed("Lease API", served::lease(api))? {
            let missing = served::is_confirmed(&verdict).then_some((verdict, None));
            let detail = if missing.is_some() { "is not served" } else { "is served" };
            audit.conclude(
                "Lease API",
                format!("coordination.k8s.io/v1 {detail}"),
                missing.into_iter().collect(),
            );
        }
        Ok(audit)
    }

    pub fn into_report(self) -> ProbeReport {
        let faults = self.findings.into_iter().map(|(fault, _)| fault).collect();
        ProbeReport { faults, checked: self.checked, ..ProbeReport::default() }
    }

    fn allowed<T>(&mut self, name: &str, answer: Result<T, Error>) -> Result<Option<T>, Error> {
        match answer {
            Ok(answer) => Ok(Some(answer)),
            Err(error) if error.ends_everything() => Err(error),
            Err(error) => {
                self.checked.push(Check::new(name, Outcome::Unknown, format!("not checked: {error}")));
                Ok(None)
            }
        }
    }

    fn conclude(&mut self, name: &str, detail: String, findings: Vec<(Fault, Option<Remedy>)>) {
        self.checked.push(Check::new(
            name,
            if findings.is_empty() { Outcome::Pass } else { Outcome::Fail },
            detail,
        ));
        self.findings.extend(findings);
    }
}

/// The first few of `names`.
pub fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 5;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
