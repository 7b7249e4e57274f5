//! `nodehound clear`

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::args::{Common, Format};
use super::output;
use super::socket::{self, TIMEOUT};
use crate::config::did_you_mean;
use crate::daemon::SOCKET;
use crate::host::wait_until;
use crate::kube::segment;
use crate::model::SCHEMA;
use crate::npd::Status;
use crate::store::StateDir;
use crate::text::printable;

#[derive(Deserialize, PartialEq)]
struct Held {
    r#type: String,
    status: Status,
    transition: String,
}

pub fn run(common: &Common, name: &str) -> Result<ExitCode> {
    let dir = StateDir::new(&common.settings()?.state_dir);
    let conditions = || -> Result<Vec<Held>> {
        serde_json::from_str(&ask(&dir, "GET /conditions")?).context("the daemon's answer makes no sense")
    };
    let before = conditions()?;
    let Some(held) = before.iter().find(|held| held.r#type == name) else {
        let nearest = did_you_mean(name, before.iter().map(|held| held.r#type.as_str()));
        bail!("no monitor of node-problem-detector's has the condition `{name}`{nearest}");
    };
    let was_set = held.status != Status::False;
    if was_set {
        ask(&dir, &format!("DELETE /conditions/{}", segment(name)))?;
        let has_changed = || conditions().is_ok_and(|now| !now.contains(held));
        ensure!(wait_until(TIMEOUT, has_changed), "the daemon has not cleared {name}");
    }
    match (common.format(), printable(name)) {
        (Format::Json, _) => {
            output::print_json(&json!({"schema": SCHEMA, "condition": name, "cleared": was_set}))?
        }
        (_, name) if was_set => output::print(&format!("Cleared {name}.\n"))?,
        (_, name) => output::print(&format!("{name} is False already.\n"))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Only the socket takes a change, since only root may enter its directory.
fn ask(dir: &StateDir, request: &str) -> Result<String> {
    let answer = socket::patiently(|| socket::ask(dir, request));
    let answer = answer.with_context(|| format!("no daemon answers on {}", dir.file(SOCKET).display()))?;
    ensure!(matches!(answer.status, Some(200..300)), "the daemon refuses: {}", answer.body.trim());
    Ok(answer.body)
}
