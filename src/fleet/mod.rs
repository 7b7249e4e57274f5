//! Every node's problems, from the Node objects alone. It only reads, a page at a time.

mod groups;
mod member;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::Serialize;

pub use self::groups::Group;
use self::member::Reader;
pub use self::member::{Daemon, Member, Safety};
use crate::engine::Setup;
use crate::kube::node::{self, Node};
use crate::kube::{Api, segment};
use crate::model::{Check, Outcome, Report, Silence};
use crate::probe::cluster::some_of;
use crate::text::counted;

pub struct Query<'a> {
    /// With none, every Node that the selector matches.
    pub nodes: &'a [String],
    pub selector: Option<&'a str>,
    /// Whether only what bears on a reboot is wanted.
    pub is_preflight: bool,
}

/// The document of `check`, in which each problem has its node, and two more lists.
#[derive(Serialize)]
pub struct Fleet {
    #[serde(flatten)]
    pub report: Report,
    pub groups: Vec<Group>,
    pub nodes: Vec<Member>,
}

pub fn survey(api: &Api, setup: &Setup, query: &Query<'_>) -> Result<Fleet> {
    let (mut problems, mut members) = (Vec::new(), Vec::new());
    let (context, types) = (setup.context(), setup.catalogue.condition_types());
    let mut take = |node: Node| {
        // A laptop's clock may be wrong, and would then make every heartbeat look stale.
        let now = api.server_clock().map_or_else(Timestamp::now, |clock| clock.time);
        let (member, found) =
            Reader { node: &node, types: &types, context: &context, now }.read(query.is_preflight);
        members.push(member);
        problems.extend(found);
    };
    let unreadable = || format!("cannot read Nodes at {}", api.describe());
    if query.nodes.is_empty() {
        let selector = query.selector.map(|labels| format!("?labelSelector={}", segment(labels)));
        api.list(&format!("/api/v1/nodes{}", selector.unwrap_or_default()), &mut take)
            .with_context(unreadable)?;
    }
    // `kubectl get nodes -o name` writes the kind before each name.
    for name in query.nodes.iter().map(|name| name.trim_start_matches("node/")).collect::<BTreeSet<_>>() {
        anyhow::ensure!(!name.is_empty(), "a node's name is empty");
        let found = node::get(api, name).with_context(unreadable)?;
        take(found.with_context(|| format!("there is no Node {name:?} at {}", api.describe()))?);
    }
    // A misspelt label must not pass for a healthy fleet.
    anyhow::ensure!(
        !members.is_empty(),
        "there is no Node{} at {}",
        query.selector.map(|labels| format!(" that matches {labels:?}")).unwrap_or_default(),
        api.describe()
    );

    let groups = groups::arrange(&mut problems);
    let mut checked = vec![Check::new("cluster", Outcome::Found, api.describe())];
    checked.extend(rows(&members, query));
    Ok(Fleet { report: Report::new(None, problems, checked), groups, nodes: members })
}

fn rows(members: &[Member], query: &Query<'_>) -> Vec<Check> {
    let row = |name: &str, outcome: Outcome, is_among: &dyn Fn(&Member) -> bool| {
        let names: Vec<_> = members.iter().filter(|it| is_among(it)).map(|it| it.name.clone()).collect();
        let detail = format!("{}: {}", counted(names.len(), "node"), some_of(&names));
        (!names.is_empty()).then(|| Check::new(name, outcome, detail))
    };
    let mut rows = vec![
        row("reporting", Outcome::Pass, &|it| matches!(it.nodehound, Daemon::Reporting)),
        row("NotReady", if query.is_preflight { Outcome::Found } else { Outcome::Fail }, &|it| {
            it.ready != "True"
        }),
        row("stale", Outcome::Unknown, &|it| it.nodehound == Daemon::Stale),
        row("conditions only", Outcome::Unknown, &|it| it.nodehound == Daemon::ConditionsOnly),
        row("without nodehound", Outcome::Unknown, &|it| it.nodehound == Daemon::Absent),
        row("Windows", Outcome::Found, &|it| it.nodehound == Daemon::Unsupported),
    ];
    if query.is_preflight {
        rows.extend([
            row("safe to reboot", Outcome::Pass, &|it| it.reboot == Safety::Safe),
            row("judged from a pod", Outcome::Unknown, &|it| it.reboot == Safety::Likely),
            row("not judged", Outcome::Unknown, &|it| it.reboot == Safety::Unknown),
            row("do not reboot", Outcome::Fail, &|it| it.reboot == Safety::Unsafe),
        ]);
    }
    if query.nodes.is_empty() {
        let is_silenced = |it: &Member| it.checked.iter().any(|row| row.name == Silence::ROW);
        rows.push(row("with a silence", Outcome::Found, &is_silenced));
    }
    let mut rows: Vec<_> = rows.into_iter().flatten().collect();
    for member in members.iter().filter(|_| !query.nodes.is_empty()) {
        let named =
            |row: &Check| Check::new(&format!("{}: {}", member.name, row.name), row.outcome, &row.detail);
        rows.extend(member.checked.iter().map(named));
    }
    rows
}
