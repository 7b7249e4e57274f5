//! The commands that speak to the cluster: `check --cluster`, `fix --cluster` and `cleanup`.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::classify::Catalogue;
use crate::config::Settings;
use crate::fix::cluster::repair;
use crate::host::Root;
use crate::kube::credentials::{self, Pod};
use crate::kube::{self, Api, Route, node};
use crate::model::{ChangeKind, Condition, Fault, FixReport, Outcome, ProbeReport};
use crate::probe::cluster::{Audit, conditions};

pub fn connect(routes: Vec<Route>) -> Result<Api> {
    Ok(Api::new(kube::runtime()?, routes).patient())
}

fn inspect(settings: &Settings, catalogue: &Catalogue) -> Result<(Api, Audit)> {
    let api = connect(credentials::for_caller(&settings.kubernetes)?)?;
    let audit = Audit::of(&api, &catalogue.condition_types())
        .with_context(|| format!("cannot audit {}", api.describe()))?;
    Ok((api, audit))
}

pub fn audit(settings: &Settings, catalogue: &Catalogue) -> Result<ProbeReport> {
    Ok(inspect(settings, catalogue)?.1.into_report())
}

pub fn fix(
    settings: &Settings,
    catalogue: &Catalogue,
    apply: bool,
) -> Result<Vec<(Fault, ChangeKind, FixReport)>> {
    let (api, audit) = inspect(settings, catalogue)?;
    // Otherwise "nothing to repair" could mean that nothing was looked at.
    for check in audit
        .checked
        .iter()
        .filter(|check| check.outcome == Outcome::Unknown && check.name != conditions::NAME)
    {
        log::warn!("{}: {}", check.name, check.detail);
    }
    let repairs = audit.findings.into_iter().filter_map(|(fault, remedy)| {
        let (change, report) = repair(&api, &remedy?, apply);
        Some((fault, change, report))
    });
    Ok(repairs.collect())
}

/// Removes nodehound's conditions from one Node with the node's own credentials, or from all with
/// the caller's. Gives the Nodes that had any.
pub fn cleanup(
    root: &Root,
    settings: &Settings,
    node: Option<&str>,
    kubelet_kubeconfig: Option<&Path>,
) -> Result<Vec<String>> {
    let api = connect(match node {
        Some(_) => {
            credentials::for_node(root, &settings.kubernetes, kubelet_kubeconfig, Pod::from_env().as_ref())?
        }
        None => credentials::for_caller(&settings.kubernetes)?,
    })?;
    let nodes = match node {
        Some(name) => node::get(&api, name).map(Vec::from_iter),
        None => node::list(&api),
    };
    let nodes = nodes.with_context(|| format!("cannot read Nodes at {}", api.describe()))?;

    let catalogue = Catalogue::load(settings)?;
    let imported = catalogue
        .npd
        .all
        .iter()
        .flat_map(|monitor| &monitor.conditions)
        .map(|declared| Condition::new(&declared.name));
    let types = Vec::from_iter(std::collections::BTreeSet::from_iter(
        catalogue.condition_types().into_iter().chain(Condition::FOR_CONTROLLERS).chain(imported),
    ));
    let (mut cleaned, mut failed) = (Vec::new(), Vec::new());
    for name in nodes
        .iter()
        .filter(|node| node.own_conditions(&types).next().is_some())
        .map(|node| &node.metadata.name)
    {
        match node::remove_conditions(&api, name, &types) {
            Ok(_) => cleaned.push(name.clone()),
            Err(error) if error.ends_everything() => {
                bail!("stopped at {name}, with {} cleaned: {error}", cleaned.len())
            }
            Err(error) => failed.push((name, error)),
        }
    }
    if let Some((name, error)) = failed.first() {
        bail!("cannot clean {} of {} Nodes; {name}: {error}", failed.len(), failed.len() + cleaned.len());
    }
    Ok(cleaned)
}
