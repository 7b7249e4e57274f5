//! `nodehound silence`

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan};
use serde_json::json;

use super::args::{self, Common, Format};
use super::{output, status};
use crate::classify::Catalogue;
use crate::config::{self, Settings};
use crate::engine::once::saved_state;
use crate::kube::node::whole_seconds;
use crate::model::{Report, SCHEMA, Silence};
use crate::store::{StateDir, silences};
use crate::text::{clean_line, printable};

const MAX_COMMENT_BYTES: usize = 500;
/// The daemon looks at the file every two seconds.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(8);

pub fn run(common: &Common, args: &args::Silence) -> Result<ExitCode> {
    let (settings, now) = (args.node.sources(common).load()?, whole_seconds(Timestamp::now()));
    let dir = StateDir::new(&settings.state_dir);
    let Some(scope) = args.scope.clone().map(config::Silence::from) else {
        let root = args.node.root()?;
        let mut active = silences::read(&if root.is_live() { dir } else { saved_state(&root, &settings).0 })?;
        active.retain(|silence| silence.is_active(now));
        return print(common, &active, "");
    };
    args.node.live_root()?;
    ensure!(scope.subject.as_deref() != Some(""), "the subject after the colon is empty");
    let Some(span) = args.duration else {
        let ended = silences::update(&dir, now, |all| end(all, &scope, now))?;
        wait_for_daemon(&settings, |report| !report.silences.iter().any(|silence| names(&scope, silence)));
        return print(common, &ended, "Ended the silence of ");
    };

    let catalogue = Catalogue::load(&settings)?;
    ensure!(catalogue.reasons.contains_key(&scope.reason), catalogue.unknown_reason(&scope.reason));
    let silence = Silence {
        reason: scope.reason,
        subject: scope.subject.map(|subject| printable(&subject).into()),
        since: now,
        until: after(now, span)?,
        author: author(),
        comment: clean_line(args.comment.as_deref().unwrap_or_default(), MAX_COMMENT_BYTES),
    };
    silences::update(&dir, now, |all| {
        let replaced = all.iter_mut().filter(|old| old.is_active(now) && old.scope() == silence.scope());
        replaced.for_each(|old| old.until = now);
        all.push(silence.clone());
        Ok(())
    })?;
    if let Some(report) = wait_for_daemon(&settings, |report| report.silences.contains(&silence)) {
        for missed in report.problems.iter().filter(|problem| problem.reason == silence.reason) {
            output::warn(&format!(
                "this does not cover the open problem {}:{}",
                missed.reason, missed.subject
            ));
        }
    }
    print(common, &[silence], "Silenced ")
}

/// A reason alone names all its silences.
fn names(scope: &config::Silence, silence: &Silence) -> bool {
    silence.reason == scope.reason && (scope.subject.is_none() || silence.subject == scope.subject)
}

fn end(all: &mut [Silence], scope: &config::Silence, now: Timestamp) -> Result<Vec<Silence>> {
    let mut ended = Vec::new();
    for silence in all.iter_mut().filter(|silence| silence.is_active(now) && names(scope, silence)) {
        silence.until = now;
        ended.push(silence.clone());
    }
    ensure!(
        !ended.is_empty(),
        "there is no such silence; `nodehound silence --list` shows those that are set"
    );
    Ok(ended)
}

/// Returns once `status` would show the change. With no daemon, the next one reads it as it starts.
fn wait_for_daemon(settings: &Settings, shows_it: impl Fn(&Report) -> bool) -> Option<Report> {
    let started = Instant::now();
    while started.elapsed() < DAEMON_TIMEOUT {
        let report = status::of_state_dir(settings).ok()?;
        if shows_it(&report) {
            return Some(report);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    output::warn("it is saved, but the daemon has not taken it up; restart one of an older release");
    None
}

fn author() -> String {
    let uid = nix::unistd::getuid();
    let named = ["SUDO_USER", "USER"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
    clean_line(&named.unwrap_or_else(|| if uid.is_root() { "root".into() } else { format!("uid {uid}") }), 64)
}

fn print(common: &Common, silences: &[Silence], verb: &str) -> Result<ExitCode> {
    let line = |silence: &Silence| format!("{verb}{}\n", printable(&silence.to_string()));
    match common.format() {
        Format::Json => output::print_json(&json!({"schema": SCHEMA, "silences": silences}))?,
        _ if silences.is_empty() => output::print("No silence is set.\n")?,
        _ => output::print(&silences.iter().map(line).collect::<String>())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn after(now: Timestamp, span: Span) -> Result<Timestamp> {
    Ok(now.to_zoned(TimeZone::UTC).checked_add(span)?.timestamp())
}

pub fn parse_span(text: &str) -> Result<Span> {
    let now = Timestamp::now();
    let allowed = after(now, 1.second())?..=after(now, 1.year())?;
    let span = text.parse().ok().filter(|span| after(now, *span).is_ok_and(|end| allowed.contains(&end)));
    span.context(r#"it is not a duration such as "30m", "2h" or "7d", up to a year"#)
}
