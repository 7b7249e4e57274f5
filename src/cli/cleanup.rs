//! `nodehound cleanup`

use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::json;

use super::args::{Cleanup, Common, Format};
use super::{cluster, output};
use crate::engine::once::{recalled, saved_state};
use crate::host::Snapshot;
use crate::model::SCHEMA;
use crate::probe::identity;
use crate::text::printable;

pub fn run(common: &Common, args: &Cleanup) -> Result<ExitCode> {
    let (root, settings) = (args.node.live_root()?, args.node.sources(common).load()?);
    let nodes = if args.cluster {
        cluster::cleanup(&root, &settings, None, None)?
    } else {
        let (node, known) =
            (Snapshot::take(&root, &settings, None), recalled(&saved_state(&root, &settings).1));
        let name =
            identity::KIND.look_once(&node, &settings, &known).identity.and_then(|identity| identity.name);
        let name = name.context("cannot tell this node's name; give it with --set node.name=NAME")?;
        cluster::cleanup(&root, &settings, Some(&name), node.layout.kubelet.kubeconfig.as_deref())?
    };
    match common.format() {
        Format::Json => output::print_json(&json!({"schema": SCHEMA, "nodes": nodes}))?,
        _ if nodes.is_empty() => output::print("No condition of nodehound's was left to remove.\n")?,
        _ => output::print(&format!(
            "Removed nodehound's conditions from {}.\n",
            printable(&nodes.join(", "))
        ))?,
    }
    Ok(ExitCode::SUCCESS)
}
