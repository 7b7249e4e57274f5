//! Judges how much is left of a file system, by the kubelet's own eviction thresholds.

use crate::host::KubeletConfig;
use crate::host::mounts::Usage;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Space,
    Inodes,
}

/// From the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Low,
    NearEviction,
    Evicting,
    Full,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shortage {
    pub level: Level,
    pub resource: Resource,
    /// The eviction signal, and the amount at which it fires.
    pub threshold: Option<(String, u64)>,
}

/// Which of the kubelet's signals measure a file system. If there is only one disk, both do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signals {
    pub nodefs: bool,
    pub imagefs: bool,
}

/// Image garbage collection starts at 15% free, and runs only every five minutes.
const IMAGES_CYCLE_ABOVE_PERCENT: u64 = 13;

impl Resource {
    pub fn name(self) -> &'static str {
        if self == Self::Space { "space" } else { "inodes" }
    }

    /// What is free, and the capacity.
    pub fn of(self, usage: &Usage) -> (u64, u64) {
        if self == Self::Space { (usage.free_bytes, usage.bytes) } else { (usage.free_inodes, usage.inodes) }
    }

    pub fn amount(self, amount: u64) -> String {
        if self == Self::Space { indicatif::HumanBytes(amount).to_string() } else { amount.to_string() }
    }

    /// The amounts at which a file system is full and low, whatever the kubelet evicts at. They are
    /// capped because a few percent of a large disk is room enough.
    fn floors(self, capacity: u64) -> (u64, u64) {
        let (one_pod, full, low) =
            if self == Self::Space { (16 << 10, 16 << 20, 256 << 20) } else { (4, 100, 5000) };
        ((capacity / 100).clamp(one_pod, full), (capacity / 20).min(low))
    }
}

/// The worst shortage. Space wins a tie, because XFS has no free inodes once it has no space.
pub fn shortage(usage: &Usage, signals: Signals, config: &KubeletConfig) -> Option<Shortage> {
    let found = [Resource::Inodes, Resource::Space].map(|resource| judge(resource, usage, signals, config));
    found.into_iter().flatten().max_by_key(|shortage| shortage.level)
}

fn judge(resource: Resource, usage: &Usage, signals: Signals, config: &KubeletConfig) -> Option<Shortage> {
    let (free, capacity) = resource.of(usage);
    let (full, low) = resource.floors(capacity);
    let threshold = threshold(resource, capacity, signals, config);
    let evicts_below = threshold.as_ref().map_or(0, |(_, amount)| *amount);
    let mut warns_below = evicts_below.saturating_add(evicts_below / 2);
    let percent = capacity / 100;
    if signals.imagefs && resource == Resource::Space && evicts_below / 16 < percent {
        warns_below = warns_below.min(percent * IMAGES_CYCLE_ABOVE_PERCENT);
    }
    let level = match free {
        _ if capacity == 0 => return None,
        _ if free < full => Level::Full,
        _ if free < evicts_below => Level::Evicting,
        _ if free < warns_below => Level::NearEviction,
        _ if free < low => Level::Low,
        _ => return None,
    };
    Some(Shortage { level, resource, threshold })
}

/// The threshold that the kubelet reaches first.
fn threshold(
    resource: Resource,
    capacity: u64,
    signals: Signals,
    config: &KubeletConfig,
) -> Option<(String, u64)> {
    let measure = if resource == Resource::Space { "available" } else { "inodesFree" };
    // Without the whole config, a default may stand in for what the kubelet really uses.
    let names = [("imagefs", signals.imagefs), ("nodefs", signals.nodefs)]
        .into_iter()
        .filter(|(_, applies)| *applies && config.is_complete)
        .map(|(name, _)| format!("{name}.{measure}"));
    let amount = |name: String| {
        let set = [&config.eviction_hard, &config.eviction_soft].map(|thresholds| thresholds.get(&name));
        let amount = set.into_iter().flatten().map(|threshold| threshold.of(capacity)).max()?;
        Some((name, amount))
    };
    names.filter_map(amount).max_by_key(|(_, amount)| *amount)
}

#[cfg(test)]
mod tests {
    use super::Level::*;
    use super::*;
    use crate::host::Threshold;

    const GIB: u64 = 1 << 30;
    const ONE_DISK: Signals = Signals { nodefs: true, imagefs: true };
    const DEFAULTS: &[(&str, &str)] =
        &[("nodefs.available", "10%"), ("nodefs.inodesFree", "5%"), ("imagefs.available", "15%")];

    fn config(thresholds: &[(&str, &str)]) -> KubeletConfig {
        let parsed =
            thresholds.iter().map(|(name, text)| (name.to_string(), Threshold::parse(text).unwrap()));
        KubeletConfig { is_complete: true, eviction_hard: parsed.collect(), ..KubeletConfig::default() }
    }

    fn level(free_bytes: u64, signals: Signals, config: &KubeletConfig) -> Option<Level> {
        let usage = Usage { bytes: 100 * GIB, free_bytes, ..Usage::default() };
        shortage(&usage, signals, config).map(|shortage| shortage.level)
    }

    #[test]
    fn the_kubelets_thresholds_decide_and_image_collection_is_no_fault() {
        let (cloud, defaults) = (config(&DEFAULTS[..2]), config(DEFAULTS));
        let levels = |signals, config| [16, 14, 12, 9, 0].map(|free| level(free * GIB, signals, config));
        assert_eq!(levels(ONE_DISK, &cloud), [None, None, Some(NearEviction), Some(Evicting), Some(Full)]);
        assert_eq!(levels(ONE_DISK, &defaults)[..2], [None, Some(Evicting)]);
        let own_disk = Signals { nodefs: true, imagefs: false };
        assert_eq!(levels(own_disk, &defaults)[..2], [None, Some(NearEviction)]);
        assert_eq!(levels(Signals::default(), &defaults), [None, None, None, None, Some(Full)]);
        let soft =
            KubeletConfig { eviction_soft: config(&[("nodefs.available", "30Gi")]).eviction_hard, ..cloud };
        assert_eq!(level(40 * GIB, ONE_DISK, &soft), Some(NearEviction));
    }

    #[test]
    fn without_known_thresholds_only_a_nearly_full_disk_counts() {
        for config in [config(&[]), KubeletConfig { is_complete: false, ..config(DEFAULTS) }] {
            let levels = [GIB, 200 << 20, 10 << 20].map(|free| level(free, ONE_DISK, &config));
            assert_eq!(levels, [None, Some(Low), Some(Full)]);
        }
    }

    #[test]
    fn inodes_count_unless_there_is_no_limit_on_them() {
        let found = |inodes, free_inodes, free_bytes| {
            let usage = Usage { bytes: GIB, free_bytes, inodes, free_inodes, ..Usage::default() };
            shortage(&usage, ONE_DISK, &config(DEFAULTS)).map(|shortage| (shortage.resource, shortage.level))
        };
        assert_eq!(found(0, 0, GIB), None);
        assert_eq!(found(1_000_000, 40_000, GIB), Some((Resource::Inodes, Evicting)));
        assert_eq!(found(64, 1, GIB), Some((Resource::Inodes, Full)));
        assert_eq!(found(64, 0, 0), Some((Resource::Space, Full)));
        assert_eq!(shortage(&Usage::default(), ONE_DISK, &config(DEFAULTS)), None);
    }
}
