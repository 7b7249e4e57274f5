//! Checks the `[[script]]` entries of the rule files.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::catalogue::unknown_reason;
use super::spec::Specs;
use crate::model::{Condition, Reasons, Scope, Script};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

pub fn compile(specs: &Specs<'_>, reasons: &Reasons) -> Result<Vec<Script>> {
    let mut scripts = Vec::new();
    for (place, spec) in specs.scripts.iter().filter(|(_, spec)| spec.disabled != Some(true)) {
        let command = place.required("command", spec.command.as_deref())?;
        let Some((program, arguments)) =
            command.split_first().filter(|(program, _)| program.starts_with('/'))
        else {
            return Err(place.error(
                "command",
                r#"`command` starts with an absolute path, as in ["/bin/sh", "-c", "…"]"#,
            ));
        };
        let name = place.required("reason", spec.reason.as_deref())?;
        let unknown = || place.error("reason", unknown_reason(name, reasons.keys().map(String::as_str)));
        let reason = reasons.get(name).ok_or_else(unknown)?;
        let interval = spec.interval.map_or(DEFAULT_INTERVAL, |span| span.0);
        ensure!(interval >= SHORTEST_INTERVAL, place.error("interval", "`interval` must be at least 1s"));
        let timeout = spec.timeout.map_or(DEFAULT_TIMEOUT, |span| span.0);
        ensure!(!timeout.is_zero(), place.error("timeout", "`timeout` must be more than zero"));
        scripts.push(Script {
            id: spec.id.clone(),
            program: program.into(),
            arguments: arguments.to_vec(),
            interval,
            timeout,
            scope: if reason.subject.as_deref() == Some("script") {
                Scope::one(name, &spec.id)
            } else {
                name.into()
            },
            blinds: reason.condition.clone().filter(|condition| !Condition::BUILT_IN.contains(condition)),
        });
    }
    Ok(scripts)
}
