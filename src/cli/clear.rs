//! `nodehound clear`

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::args::{Common, Format};
use super::output;
use crate::config::did_you_mean;
use crate::daemon::{SOCKET, socket_path};
use crate::host::wait_until;
use crate::kube::segment;
use crate::model::SCHEMA;
use crate::npd::Status;
use crate::store::StateDir;
use crate::text::printable;

const TIMEOUT: Duration = Duration::from_secs(8);
const MAX_ANSWER_BYTES: u64 = 16 << 20;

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
        // The daemon refuses while its queue is full, as it often is at its start and in a storm.
        let delete = || ask(&dir, &format!("DELETE /conditions/{}", segment(name)));
        if !wait_until(TIMEOUT, || delete().is_ok()) {
            delete()?;
        }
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
    let exchange = || {
        let open = File::open(dir.path())?;
        let mut stream = UnixStream::connect(socket_path(dir, &open))?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes())?;
        io::read_to_string(stream.take(MAX_ANSWER_BYTES))
    };
    let answer =
        exchange().with_context(|| format!("no daemon answers on {}", dir.file(SOCKET).display()))?;
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
    ensure!(
        head.split(' ').nth(1).is_some_and(|code| code.starts_with('2')),
        "the daemon refuses: {}",
        body.trim()
    );
    Ok(body.into())
}
