//! A fleet as text: each cause once, with its nodes, or else each named node in full.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::{Style, clock};
use crate::fleet::{Daemon, Fleet, Group, Member, Query, Safety};
use crate::model::Problem;
use crate::text::counted;

const MAX_SHOWN_NODES: usize = 8;

impl Style {
    pub fn fleet(self, fleet: &Fleet, query: &Query<'_>) -> String {
        let problems = &fleet.report.problems;
        let mut parts = Vec::new();
        if query.nodes.is_empty() {
            parts.extend(
                fleet.groups.iter().filter_map(|group| Some(self.group(group, problems.get(group.start)?))),
            );
        }
        for member in fleet.nodes.iter().filter(|_| !query.nodes.is_empty()) {
            parts.push(self.bold(&format!("== {} ==\n", heading(member))));
            let own = problems.iter().filter(|problem| problem.node.as_ref() == Some(&member.name));
            parts.extend(own.map(|problem| self.problem(problem)));
        }
        parts.push(format!("Checked:\n{}", self.checks(&fleet.report.checked)));
        parts.push(if query.is_preflight { reboot_verdict(&fleet.nodes) } else { verdict(fleet) });
        parts.join("\n")
    }

    fn group(self, group: &Group, first: &Problem) -> String {
        let mut out = self.headline(&self.label(first), first);
        let (named, rest) = group.nodes.split_at(group.nodes.len().min(MAX_SHOWN_NODES));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        _ = writeln!(
            out,
            "  on {}: {}{more}",
            counted(group.nodes.len(), "node"),
            self.bold(&named.join(", "))
        );
        match (group.first_onset.map(clock), group.last_onset.map(clock)) {
            (Some(first), Some(last)) if first != last => {
                _ = writeln!(out, "  {}", self.dim(&format!("began between {first} and {last}")));
            }
            (Some(first), _) => _ = writeln!(out, "  {}", self.dim(&format!("since {first}"))),
            _ => {}
        }
        out += &self.relations(first);
        if let [shown, _, ..] = named {
            _ = writeln!(out, "  {}", self.dim(&format!("the words and the advice are for {shown}")));
        }
        out + "\n" + &self.advice(&first.advice)
    }
}

fn heading(member: &Member) -> String {
    let ready = if member.ready == "True" { "Ready" } else { "NotReady" };
    let daemon = match (member.nodehound, member.heartbeat.map(clock)) {
        (Daemon::Stale, Some(time)) => format!("nodehound silent since {time}"),
        (_, Some(time)) => format!("nodehound last reported at {time}"),
        (_, None) => "without nodehound".into(),
    };
    format!("{}: {ready}, {daemon}", member.name)
}

fn verdict(fleet: &Fleet) -> String {
    let struck: BTreeSet<_> = fleet.report.problems.iter().map(|problem| &problem.node).collect();
    let all = counted(fleet.nodes.len(), "node");
    let unwatched = fleet.nodes.iter().filter(|member| member.nodehound == Daemon::Absent).count();
    let caveat = if unwatched == 0 { String::new() } else { format!("; {unwatched} without nodehound") };
    match fleet.report.problems.len() {
        0 => format!("No open problem on {all}{caveat}.\n"),
        count => format!("{} on {} of {all}{caveat}.\n", counted(count, "open problem"), struck.len()),
    }
}

/// Every node that must not be rebooted is named, however many there are.
fn reboot_verdict(members: &[Member]) -> String {
    let with = |safety| members.iter().filter(move |member| member.reboot == safety);
    let blocked: Vec<_> = with(Safety::Unsafe).map(|member| member.name.as_str()).collect();
    let all = counted(members.len(), "node");
    let caveat = match with(Safety::Unknown).count() {
        0 => String::new(),
        count => format!("{} could not be judged.\n", counted(count, "node")),
    };
    match blocked.len() {
        0 => {
            let passed = with(Safety::Safe).chain(with(Safety::Likely)).count();
            format!("{caveat}{passed} of {all} would come back from a reboot, as far as is known.\n")
        }
        count => format!("{caveat}Do not reboot {count} of {all}: {}\n", blocked.join(" ")),
    }
}
