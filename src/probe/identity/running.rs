//! Which name did the running kubelet take? It read the hostname once, and tells nobody.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::facts::Facts;
use super::record::Boot;
use crate::host::process;

/// A kubelet that has the registered name has posted its status within this time of starting.
pub const REPORTS_WITHIN: SignedDuration = SignedDuration::from_secs(30);
/// How long after hostnamed wrote the static name the daemon may notice the kernel's change.
const NOTICED_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Running {
    No,
    /// It runs, or may, and nothing tells under which name.
    Unknown,
    As(String),
    /// Its start was not seen, but the static hostname or the silence of the registered Node points to this name.
    ProbablyAs(String),
}

impl Running {
    pub fn is_other_than(&self, name: &str) -> bool {
        match self {
            Self::As(running) | Self::ProbablyAs(running) => running != name,
            Self::No | Self::Unknown => false,
        }
    }
}

/// Goes by state alone, since anyone can get words into a log. It also brings `boot` up to date.
pub fn observe(facts: &Facts, boot: &mut Boot) -> Running {
    let (root, kubelet) = (facts.root, &facts.layout.kubelet);
    let id = root.read_text("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().into());
    if boot.id != id {
        *boot = Boot { id, ..Boot::default() };
    }
    let clock = facts.clock;
    let on_clock = |time: Timestamp| clock?.checked_sub(facts.now.duration_since(time).try_into().ok()?);
    let is_static = facts.name_at_boot().is_some() && facts.name_at_boot() == facts.name;
    let pinned_at = facts.pinned_at.filter(|_| is_static);

    if let (Some(name), Some(clock)) = (&facts.name, clock)
        && boot.name.as_ref().is_none_or(|(seen, _)| seen != name)
    {
        let changed = pinned_at.and_then(on_clock).filter(|at| clock.saturating_sub(*at) < NOTICED_WITHIN);
        boot.name = Some((name.clone(), changed.unwrap_or(clock)));
    }
    let Some(started) = kubelet.started else {
        return if process::start_time(root, 1).is_some() { Running::No } else { Running::Unknown };
    };
    let taken = boot.name.clone().filter(|(_, since)| *since < started).map(|(name, _)| name);
    let remembered = boot.kubelet.take().filter(|(start, _)| *start == started).map(|(_, name)| name);
    boot.kubelet = kubelet.running_name.clone().or(remembered).or(taken).map(|name| (started, name));

    if let Some((_, name)) = &boot.kubelet {
        return Running::As(name.clone());
    }
    let Some(start_date) = facts.kubelet_age().and_then(|age| facts.now.checked_sub(age).ok()) else {
        return Running::Unknown;
    };
    let pinned_name = facts.name.clone().filter(|_| pinned_at.is_some_and(|time| time <= start_date));
    pinned_name
        .or_else(|| unheard_name(facts, boot, start_date))
        .map_or(Running::Unknown, Running::ProbablyAs)
}

/// The wrong name that the host had while this kubelet ran, if the registered Node has never heard from it.
fn unheard_name(facts: &Facts, boot: &Boot, start_date: Timestamp) -> Option<String> {
    let api = facts.known.api.as_ref()?;
    let is_unheard = api.silent_since? < start_date && api.time.duration_since(start_date) >= REPORTS_WITHIN;
    let earlier = boot.drifted.clone().filter(|(started, _)| Some(*started) == facts.layout.kubelet.started);
    let mut names = earlier.map(|(_, name)| name).into_iter().chain(facts.name.clone());
    names.find(|name| is_unheard && *name != api.name)
}
