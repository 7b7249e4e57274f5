//! Diagnoses saved logs. Their signals are collected, sorted by time and then replayed onto one
//! timeline for each node, so neither the order of the files nor where they were cut matters.

mod hosts;
mod sightings;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;

use self::hosts::{HostId, Hosts};
use self::sightings::{Sighting, Sightings};
use super::lines::Run;
use super::time::UNTIMED;
use super::{Context, Input, Timeline, diagnose};
use crate::model::{PodRef, ProbeReport, Problem, Report, Signal};

/// Of more episodes than this on one node, the latest are reported.
const MAX_RESOLVED: usize = 200;

/// What is known of a saved log once it has been read.
#[derive(Clone, Debug, Default)]
pub struct SavedLog {
    pub node: Option<String>,
    /// The program that wrote it, if only one did.
    pub program: Option<String>,
    pub pod: Option<PodRef>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

struct Log {
    /// The name of its source on the timeline. A program's or a pod's files all have the same.
    source: String,
    is_pods: bool,
    times: Option<(Timestamp, Timestamp)>,
    hosts: BTreeSet<HostId>,
}

pub struct Scan<'a> {
    context: Context<'a>,
    hosts: Hosts,
    sightings: Sightings,
    logs: Vec<Log>,
    /// The hosts that the signals of the log being read have named, and those signals' times.
    current: (BTreeSet<HostId>, Option<(Timestamp, Timestamp)>),
    reports: Vec<(HostId, &'static str, ProbeReport)>,
}

impl<'a> Scan<'a> {
    pub fn new(context: Context<'a>) -> Self {
        let (hosts, sightings, logs, current, reports) = Default::default();
        Self { context: Context { input: Input::Ended, ..context }, hosts, sightings, logs, current, reports }
    }

    /// Takes a signal of the log being read. `node` is the machine that its line belongs to.
    pub fn observe(&mut self, signal: &Signal, node: Option<&str>) {
        self.observe_run(signal, signal.time, 1, node);
    }

    /// Takes `count` repeats of a line from `first` on, of which `signal` is the last.
    pub fn observe_run(&mut self, signal: &Signal, first: Option<Timestamp>, count: u64, node: Option<&str>) {
        let host = self.hosts.id(node);
        let (hosts, times) = &mut self.current;
        hosts.insert(host);
        *times = widen(widen(*times, first), signal.time);
        let (log, first) = (self.logs.len(), first.unwrap_or(UNTIMED));
        self.sightings.push(Sighting { host, log, first, count, signal: signal.clone() }, &self.context);
    }

    pub fn end_of_log(&mut self, log: SavedLog) {
        let (mut hosts, times) = std::mem::take(&mut self.current);
        // The lines of a log that names its hosts say nothing of those logs that do not.
        if log.node.is_some() || hosts.is_empty() {
            hosts.insert(self.hosts.id(log.node.as_deref()));
        }
        let source = match (&log.pod, log.program) {
            (Some(pod), _) => format!("pod {}/{}", pod.namespace, pod.name),
            (None, program) => program.unwrap_or_default(),
        };
        let times = widen(widen(times, log.start), log.end);
        self.logs.push(Log { source, is_pods: log.pod.is_some(), times, hosts });
    }

    /// Takes what `probe` found in a node's files, which is how the node was when its logs end.
    pub fn probed(&mut self, node: Option<&str>, probe: &'static str, report: ProbeReport) {
        self.reports.push((self.hosts.id(node), probe, report));
    }

    pub fn report(mut self) -> Report {
        if !self.current.0.is_empty() {
            self.end_of_log(SavedLog::default());
        }
        let machines = self.hosts.machines();
        let mut by_machine = BTreeMap::<HostId, Vec<Sighting>>::new();
        for mut sighting in std::mem::take(&mut self.sightings).into_vec() {
            // A line above the first one with a time is taken to be of that time.
            if let (None, Some((start, _))) = (sighting.signal.time, self.logs[sighting.log].times) {
                (sighting.signal.time, sighting.first) = (Some(start), start);
            }
            sighting.host = machines[sighting.host];
            by_machine.entry(sighting.host).or_default().push(sighting);
        }
        self.reports.iter().for_each(|(host, ..)| _ = by_machine.entry(machines[*host]).or_default());
        let mut logs = BTreeMap::<HostId, Vec<&Log>>::new();
        for log in &self.logs {
            log.hosts.iter().for_each(|host| logs.entry(machines[*host]).or_default().push(log));
        }

        let mut by_name: Vec<_> = by_machine.into_iter().collect();
        by_name.sort_by_key(|(machine, _)| self.hosts.name(*machine));
        let mut problems = Vec::new();
        for (machine, sightings) in by_name {
            let reports = self.reports.iter().filter(|(host, ..)| machines[*host] == machine);
            let logs = logs.remove(&machine).unwrap_or_default();
            problems.extend(self.replay(self.hosts.name(machine), sightings, &logs, reports));
        }
        problems.sort_by_key(|problem| problem.state);
        let only = machines.first().filter(|first| machines.iter().all(|other| other == *first));
        Report::new(
            only.and_then(|machine| self.hosts.name(*machine)).map(String::from),
            problems,
            Vec::new(),
        )
    }

    fn replay<'r>(
        &self,
        node: Option<&str>,
        mut sightings: Vec<Sighting>,
        logs: &[&Log],
        reports: impl Iterator<Item = &'r (HostId, &'static str, ProbeReport)>,
    ) -> Vec<Problem> {
        let vocabulary = node.map(|name| ("node".into(), name.into())).into_iter().collect();
        let context = &Context { vocabulary: &vocabulary, ..self.context };
        sightings::sort(&mut sightings);
        let (untimed, timed) =
            sightings.split_at(sightings.partition_point(|seen| seen.signal.time.is_none()));
        let mut resolved = VecDeque::new();
        let mut keep = |problems: Vec<Problem>| {
            resolved.extend(problems);
            resolved.drain(..resolved.len().saturating_sub(MAX_RESOLVED));
        };
        let mut play = |timeline: &mut Timeline, sightings: &[Sighting], end: Timestamp| {
            for Sighting { signal, first, count, log, .. } in sightings {
                keep(timeline.retire(*first, context));
                timeline.observe_run(
                    &self.logs[*log].source,
                    Run { signal, first: *first, count: *count },
                    context,
                );
            }
            keep(timeline.retire(end, context));
        };

        let mut timeline = covering(logs);
        let end = logs.iter().filter_map(|log| log.times).map(|(_, end)| end).max().unwrap_or(UNTIMED);
        play(&mut timeline, timed, end);
        let mut merged = BTreeMap::<&str, ProbeReport>::new();
        for (_, probe, report) in reports {
            let all = merged.entry(probe).or_insert_with(|| ProbeReport {
                faults: Vec::new(),
                changed: true,
                ..report.clone()
            });
            all.faults.extend(report.faults.iter().cloned());
        }
        merged.iter().for_each(|(probe, report)| timeline.probed(probe, report, end, context));
        play(&mut timeline, &[], end);
        // Lines with no time have an order only within their own log, so nothing else can end them.
        for log in untimed.chunk_by(|a, b| a.log == b.log) {
            let mut own = Timeline::default();
            play(&mut own, log, UNTIMED);
            timeline.episodes.append(&mut own.episodes);
        }

        let mut problems = diagnose(&timeline, context, end).problems();
        resolved.make_contiguous().sort_by_key(|problem| problem.first_seen);
        problems.extend(resolved);
        let finish = |problem: Problem| {
            let resolved_at = problem.resolved_at.filter(|time| *time != UNTIMED);
            Problem { node: node.map(String::from), resolved_at, ..problem }
        };
        problems.into_iter().map(finish).collect()
    }
}

/// A timeline that knows how far one node's logs reach. The node's own logs are collected together,
/// so one that ends early has only been quiet since. A pod's log ends when its container does.
fn covering(logs: &[&Log]) -> Timeline {
    let own_end =
        logs.iter().filter(|log| !log.is_pods).filter_map(|log| log.times).map(|(_, end)| end).max();
    let mut timeline = Timeline::default();
    for log in logs {
        if let Some((start, end)) = log.times {
            timeline.cover(&log.source, start, own_end.filter(|_| !log.is_pods).unwrap_or(end));
        }
    }
    timeline
}

fn widen(times: Option<(Timestamp, Timestamp)>, time: Option<Timestamp>) -> Option<(Timestamp, Timestamp)> {
    let Some(time) = time else { return times };
    Some(times.map_or((time, time), |(start, end)| (start.min(time), end.max(time))))
}
