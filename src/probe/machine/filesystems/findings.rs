//! Turns the readings into faults, and into one row for each file system.

use std::cmp::Reverse;
use std::io;

use nix::errno::Errno;

use super::directories::Role;
use super::space::{Level, Resource, Shortage, Signals, shortage};
use super::survey::{Place, Reading};
use super::{FULL, HUNG, READ_ONLY};
use crate::host::KubeletConfig;
use crate::host::mounts::{TIMEOUT, Usage};
use crate::model::variant::{disk_full, filesystem_hung, filesystem_read_only};
use crate::model::{Check, Fault, Outcome, ProbeReport, Severity, Wait};
use crate::probe::machine::outcome;

const ROW: &str = "file system";
const DEAD: [Errno; 5] = [Errno::EIO, Errno::ENOTCONN, Errno::ESTALE, Errno::EHOSTDOWN, Errno::EUCLEAN];

/// `writes_fail` says that the daemons are logging ENOSPC, which makes a low file system a full one.
pub fn judge(places: &[Place], config: &KubeletConfig, writes_fail: bool, report: &mut ProbeReport) {
    let mut faults = Vec::new();
    for (index, first) in places.iter().enumerate() {
        let is_same = |place: &&Place| place.mount.device == first.mount.device;
        if !places[..index].iter().any(|place| is_same(&place)) {
            let group: Vec<_> = places.iter().filter(is_same).collect();
            faults.extend(judge_one(first, &group, config, writes_fail, report));
        }
    }
    // These reasons have no subject, so the worst fault of each speaks and the others are its evidence.
    faults.sort_by_key(|(level, _)| Reverse(*level));
    for (_, fault) in faults {
        match report.faults.iter_mut().find(|worse| worse.reason == fault.reason) {
            Some(worse) => worse.evidence.extend(fault.evidence),
            None => report.faults.push(fault),
        }
    }
    if !config.is_complete {
        let detail = "the kubelet's config cannot be read whole, so only a nearly full disk is reported; \
                      in the pod, hostPaths.extra can mount it";
        report.checked.push(Check::new("eviction thresholds", Outcome::Unknown, detail));
    }
}

/// Judges one file system, which holds all of `group`.
fn judge_one(
    first: &Place,
    group: &[&Place],
    config: &KubeletConfig,
    writes_fail: bool,
    report: &mut ProbeReport,
) -> Option<(Level, Fault)> {
    let mut row = |outcome, state: &str| {
        let detail = format!("{} ({}): {state}", tops(group), first.mount.fs_type);
        report.checked.push(Check::new(ROW, outcome, detail));
    };
    let found = group
        .iter()
        .find_map(|place| unanswering(place))
        .or_else(|| group.iter().find_map(|place| read_only(place)));
    if let Some((state, fault)) = found {
        row(Outcome::Fail, &state);
        return Some((Level::Full, fault));
    }
    let Some(usage) = group.iter().find_map(|place| match &place.reading {
        Reading::Measured(usage) => Some(usage),
        _ => None,
    }) else {
        match &first.reading {
            Reading::Failed(error) => {
                row(Outcome::Unknown, &error.to_string());
                report.unknown.push(FULL.into());
            }
            _ => row(
                Outcome::Unknown,
                "writable; to measure it, add a directory of it to the chart's hostPaths.extra",
            ),
        }
        return None;
    };
    let measures = |role| group.iter().any(|place| place.directory.is_signal && place.directory.role == role);
    let signals = Signals { nodefs: measures(Role::Kubelet), imagefs: measures(Role::Images) };
    let found = shortage(usage, signals, config);
    row(outcome(found.is_some()), &amounts(usage));
    let mut found = found?;
    if writes_fail && found.level == Level::Low {
        found.level = Level::Full;
    }
    Some((found.level, short(first, usage, &found)))
}

/// The directories of the group that lie below no other of it.
fn tops(group: &[&Place]) -> String {
    let paths = || group.iter().map(|place| &place.directory.path);
    let tops = paths().filter(|path| !paths().any(|above| above != *path && path.starts_with(above)));
    tops.map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
}

fn amounts(usage: &Usage) -> String {
    let amount = |resource: Resource| {
        let (free, capacity) = resource.of(usage);
        let unit = if resource == Resource::Inodes { " inodes" } else { "" };
        (capacity > 0)
            .then(|| format!("{} of {}{unit} free", resource.amount(free), resource.amount(capacity)))
    };
    let amounts: Vec<_> = [Resource::Space, Resource::Inodes].into_iter().filter_map(amount).collect();
    if amounts.is_empty() { "no limit".into() } else { amounts.join(", ") }
}

fn fault(reason: &str, place: &Place, state: &str) -> Fault {
    let Place { directory, mount, .. } = place;
    Fault::new(reason)
        .field("path", directory.path.display())
        .field("mount", mount.point.display())
        .field("contents", directory.role.contents())
        .evidence(
            directory.path.display(),
            format!("{} on {} type {}: {state}", mount.source, mount.point.display(), mount.fs_type),
        )
}

fn unanswering(place: &Place) -> Option<(String, Fault)> {
    let Reading::Failed(error) = &place.reading else { return None };
    if error.kind() == io::ErrorKind::TimedOut {
        let state = format!("no answer in {} s", TIMEOUT.as_secs());
        return Some((state.clone(), fault(HUNG, place, &state).wait(Wait::Reason)));
    }
    let state = Some(Errno::from_raw(error.raw_os_error()?)).filter(|errno| DEAD.contains(errno))?.desc();
    Some((state.into(), fault(HUNG, place, state).field("error", state).variant(filesystem_hung::DEAD)))
}

fn read_only(place: &Place) -> Option<(String, Fault)> {
    let (state, variant) = match &place.mount {
        mount if mount.is_read_only => ("read-only", filesystem_read_only::MEASURED),
        mount if mount.is_mounted_read_only => ("mounted read-only", filesystem_read_only::MOUNT_ONLY),
        _ => return None,
    };
    // In a pod, a directory that cannot be seen may not exist, and an immutable root is no fault.
    let is_sure = !matches!(place.reading, Reading::NotMounted) || place.mount.point.parent().is_some();
    let writer = if place.directory.role == Role::Kubelet { "the kubelet" } else { "the runtime" };
    let fault =
        fault(READ_ONLY, place, state).variant(variant).field("writer", writer).field("pid", place.pid);
    is_sure.then(|| (state.into(), fault))
}

fn short(place: &Place, usage: &Usage, Shortage { level, resource, threshold }: &Shortage) -> Fault {
    let (free, capacity) = resource.of(usage);
    let mut fault = fault(FULL, place, &amounts(usage))
        .variant(disk_full::MEASURED)
        .field("resource", resource.name())
        .field("free", resource.amount(free))
        .field("capacity", resource.amount(capacity));
    if let Some((signal, amount)) = threshold {
        fault = fault.field("signal", signal).field("threshold", resource.amount(*amount));
    }
    // Image collection, or the end of a pull, may yet free what is missing.
    match level {
        Level::Full => fault,
        Level::Evicting => fault.variant(disk_full::EVICTING).wait(Wait::Absent),
        Level::NearEviction | Level::Low => {
            fault.variant(disk_full::LOW).severity(Severity::Warning).wait(Wait::Absent)
        }
    }
}
