//! Gives each log its node and its place in time, and diagnoses the nodes one by one.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::collect::Log;
use super::copies;
use super::dmesg::Dmesg;
use super::objects::Objects;
use super::parallel::in_parallel;
use super::state::Statement;
use super::store::{Signals, Store};
use crate::diagnose::{SavedLog, Scan};
use crate::engine::Setup;
use crate::model::{Check, Outcome, Report};
use crate::source::bundle::clocks::{self, Shift};
use crate::source::bundle::{Nodes, first_label};
use crate::source::saved::{NodeRoot, Summary};

pub struct Bundle<'a> {
    logs: &'a [Log],
    shifts: Vec<Shift>,
    nodes: Nodes,
    objects: Objects<'a>,
    /// The newest time in any log or object.
    end: Option<Timestamp>,
    /// When the objects were saved.
    saved: Option<Timestamp>,
}

/// One node's lines in one log.
struct Share<'a> {
    node: Option<&'a str>,
    log: &'a Summary,
    shift: Shift,
    signals: Vec<&'a Signals>,
}

/// All that is known of the nodes whose names start alike, since these may be one node that was renamed.
#[derive(Default)]
struct Group<'a> {
    shares: Vec<Share<'a>>,
    /// Those of which there is a Node object.
    listed: Vec<&'a str>,
    statements: Vec<Statement<'a>>,
    roots: Vec<(Option<&'a str>, &'a NodeRoot)>,
}

impl<'a> Bundle<'a> {
    pub fn new(logs: &'a [Log]) -> Self {
        let summaries: Vec<_> = logs.iter().map(|log| &log.summary).collect();
        let (nodes, objects) = (Nodes::of(&summaries), Objects::of(summaries.iter().copied()));
        let placed: Vec<_> = summaries
            .iter()
            .map(|log| (*log, nodes.node(log, log.node.as_deref(), log.pod.as_ref())))
            .collect();
        let shifts = clocks::shifts(&placed, objects.newest);
        let end = summaries.iter().zip(&shifts).filter_map(|(log, shift)| Some(shift.apply(log.end?))).max();
        Self { logs, shifts, saved: objects.saved(end), end: end.max(objects.newest), nodes, objects }
    }

    /// A warning for each zone that had to be estimated.
    pub fn estimated_zones(&self) -> Vec<String> {
        let estimated = self
            .logs
            .iter()
            .zip(&self.shifts)
            .filter_map(|(log, shift)| Some((shift.estimated_zone?, &log.summary.name)));
        let warning = |(zone, name)| {
            format!(
                "{name}: its times have no zone, and were read as UTC{zone}, where it ends with its node's other logs"
            )
        };
        estimated.collect::<BTreeMap<_, _>>().into_iter().map(warning).collect()
    }

    /// The report, and how many nodes it is about.
    pub fn diagnose(
        &self,
        store: &Store,
        roots: &[NodeRoot],
        setup: &Setup,
        threads: usize,
    ) -> Result<(Report, usize)> {
        let groups = self.groups(roots, setup);
        let nodes = groups.keys().filter(|key| !key.is_empty()).count();
        let mut reports =
            in_parallel(groups.into_values().collect(), threads, |group| self.replay(&group, store, setup))
                .into_iter()
                .collect::<io::Result<Vec<_>>>()
                .context("cannot read back a temporary file")?;
        let mut report =
            if reports.len() == 1 { reports.remove(0) } else { Report::new(None, Vec::new(), Vec::new()) };
        report
            .problems
            .extend(reports.iter_mut().flat_map(|of_group| std::mem::take(&mut of_group.problems)));
        if roots.len() > 1 {
            let detail =
                format!("the probes judged {} nodes' files; `check --root` on one shows how", roots.len());
            report.checked = vec![Check::new("node files", Outcome::Found, detail)];
        } else {
            report.checked.extend(reports.into_iter().flat_map(|of_group| of_group.checked));
        }
        Ok((Report { input_ends: self.end, ..report }, nodes))
    }

    fn groups<'b>(&'b self, roots: &'b [NodeRoot], setup: &Setup) -> BTreeMap<String, Group<'b>> {
        let mut shares = Vec::new();
        for (Log { summary: log, signals }, shift) in self.logs.iter().zip(&self.shifts) {
            let node = |host: Option<&'b str>| self.nodes.node(log, host, log.pod.as_ref());
            let mut by_node: BTreeMap<_, _> =
                log.hosts.iter().map(|(host, _)| (node(Some(host)), Vec::new())).collect();
            signals
                .iter()
                .for_each(|(host, signals)| by_node.entry(node(host.as_deref())).or_default().push(signals));
            if by_node.is_empty() && log.end.is_some() {
                by_node.insert(node(None), Vec::new());
            }
            shares.extend(by_node.into_iter().map(|(node, signals)| Share {
                node,
                log,
                shift: *shift,
                signals,
            }));
        }
        let statements = self.objects.statements(&setup.catalogue, self.saved);
        let statements: Vec<_> = statements
            .into_iter()
            .map(|said| Statement { node: said.node.map(|name| self.nodes.named(name)), ..said })
            .collect();
        let roots: Vec<_> = roots.iter().map(|root| (self.nodes.of_directory(&root.name), root)).collect();

        let label = |name: &str| first_label(name).to_ascii_lowercase();
        let named = shares
            .iter()
            .filter_map(|share| share.node)
            .chain(statements.iter().filter_map(|said| said.node));
        let mut labels = named
            .chain(roots.iter().filter_map(|(node, _)| *node))
            .chain(self.objects.node_names())
            .map(label);
        // What names no node is the only node's, if there is only one.
        let unnamed = labels.next().filter(|first| labels.all(|other| other == *first)).unwrap_or_default();
        let key = |node: Option<&str>| node.map_or(unnamed.clone(), label);
        let mut groups = BTreeMap::<_, Group<'_>>::new();
        shares.into_iter().for_each(|share| groups.entry(key(share.node)).or_default().shares.push(share));
        statements
            .into_iter()
            .for_each(|said| groups.entry(key(said.node)).or_default().statements.push(said));
        roots.into_iter().for_each(|root| groups.entry(key(root.0)).or_default().roots.push(root));
        self.objects.node_names().for_each(|name| groups.entry(label(name)).or_default().listed.push(name));
        groups
    }

    fn replay(&self, group: &Group<'_>, store: &Store, setup: &Setup) -> io::Result<Report> {
        let mut scan = Scan::new(setup.context());
        let end = group.shares.iter().filter_map(|share| Some(share.shift.apply(share.log.end?))).max();
        // minikube's own log tells of earlier attempts too, so it counts only if no kubelet has spoken.
        let has_kubelet = group
            .shares
            .iter()
            .any(|share| share.log.program.as_deref() == Some("kubelet") && share.log.end.is_some());
        let (of_dmesg, others): (Vec<&Share<'_>>, Vec<_>) =
            group.shares.iter().partition(|share| share.log.dating.uptime.is_some());
        let mut dmesg = Dmesg::new(of_dmesg.iter().map(|share| share.log), end);
        for share @ Share { node, log, shift, .. } in others.into_iter().chain(of_dmesg) {
            if (log.dating.is_foreign && has_kubelet) || (self.end.is_some() && is_command_output(log)) {
                continue;
            }
            // A pod that is ready has got over what it logged without a time, which was after its start.
            let pod = log.pod.as_ref().and_then(|pod| self.objects.pod(pod)).filter(|_| log.end.is_none());
            let untimed = pod.and_then(|pod| pod.ready_since);
            for signals in &share.signals {
                signals.replay(store, |mut signal| {
                    signal.time = signal.time.map(|time| shift.apply(time)).or(untimed);
                    if dmesg.place(&mut signal, log) {
                        scan.observe(&signal, *node);
                    }
                })?;
            }
            scan.end_of_log(self.saved_log(share));
        }
        let mut by_node =
            BTreeMap::<_, Vec<_>>::from_iter(group.listed.iter().map(|name| (Some(*name), Vec::new())));
        group.statements.iter().for_each(|said| by_node.entry(said.node).or_default().push(said));
        for (node, statements) in by_node {
            statements.iter().for_each(|said| scan.observe_run(&said.signal, said.first, said.count, node));
            let program = Some("objects".into());
            scan.end_of_log(SavedLog {
                node: node.map(String::from),
                program,
                pod: None,
                start: self.saved,
                end: self.saved,
            });
        }
        let checked: Vec<_> = group
            .roots
            .iter()
            .flat_map(|(node, root)| copies::probe(root, *node, end, setup, &mut scan))
            .collect();
        let report = scan.report();
        Ok(Report::new(report.node, report.problems, checked))
    }

    fn is_ready(&self, log: &Summary) -> bool {
        log.pod.as_ref().and_then(|pod| self.objects.pod(pod)?.ready_since).is_some()
    }

    fn saved_log(&self, Share { node, log, shift, .. }: &Share<'_>) -> SavedLog {
        let (start, end) = (log.start.map(|time| shift.apply(time)), log.end.map(|time| shift.apply(time)));
        // A pod's log that was saved with the objects is whole up to then, however long it has been quiet.
        let is_known = log
            .pod
            .as_ref()
            .is_some_and(|pod| self.objects.pod(pod).is_some_and(|pod| pod.failing.is_empty()));
        let end = end.max(self.saved.filter(|_| is_known && (end.is_some() || self.is_ready(log))));
        SavedLog {
            node: node.map(String::from),
            program: log.program.clone(),
            pod: log.pod.clone(),
            start,
            end,
        }
    }
}

/// Collectors keep the output of many commands beside the logs. The errors in it are the collector's own,
/// as when it asks every cluster for OpenShift's resources.
fn is_command_output(log: &Summary) -> bool {
    let file = log.name.rsplit(['/', ':']).next().unwrap_or_default();
    let is_log =
        log.end.is_some() || log.pod.is_some() || log.dating.uptime.is_some() || file.contains("log");
    !is_log && !log.is_given
}
