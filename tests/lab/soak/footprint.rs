//! Whether the daemon's memory and descriptors have stopped growing.

use crate::harness::Node;

/// At this rate the daemon would need a month to reach the unit's `MemoryMax`.
const MAX_KIB_PER_HOUR: f64 = 140.0;
const MIN_MINUTES: usize = 10;
const MAX_MORE_DESCRIPTORS: i64 = 3;

const IN_PROC: &str = "cd /proc/$(systemctl show -P MainPID nodehound)";

/// Records the daemon's private memory each second.
pub struct Footprint<'a> {
    node: &'a Node,
    descriptors: i64,
}

impl<'a> Footprint<'a> {
    pub fn watch(node: &'a Node) -> Self {
        let sample = "while sleep 1; do awk '/RssAnon/ {print $2}' status; done >/share/footprint";
        node.write("/share/sample", format!("{IN_PROC}; {sample}"));
        node.sh("systemd-run --quiet bash /share/sample");
        Self { node, descriptors: descriptors(node) }
    }

    /// The daemon gives freed memory back once a minute, so the least of each minute is what it keeps.
    pub fn assert_steady(self) {
        let samples: Vec<u32> =
            self.node.read("/share/footprint").lines().map(|kib| kib.parse().unwrap()).collect();
        let kept: Vec<_> = samples.chunks_exact(60).map(|minute| *minute.iter().min().unwrap()).collect();
        let points: Vec<_> =
            (0..).zip(&kept).map(|(minute, kib)| (f64::from(minute) / 60.0, f64::from(*kib))).collect();
        let (growth, more) = (slope(&points), descriptors(self.node) - self.descriptors);
        println!("KiB in each minute: {kept:?}, or {growth:.0} more an hour; {more} more descriptors");
        assert!(kept.len() >= MIN_MINUTES && growth <= MAX_KIB_PER_HOUR && more <= MAX_MORE_DESCRIPTORS);
    }
}

/// Pods' logs that still exist do not count: a kubelet that keeps restarting leaves them behind, and each is
/// rightly followed.
fn descriptors(node: &Node) -> i64 {
    node.sh(&format!("{IN_PROC}; find fd -type l ! -lname '/var/log/pods/*.log' | wc -l")).parse().unwrap()
}

/// The median of the slopes between all pairs of points. One peak moves it little, and a leak does.
fn slope(points: &[(f64, f64)]) -> f64 {
    let from = |(index, a): (usize, &(f64, f64))| {
        points[index + 1..].iter().map(|b| (b.1 - a.1) / (b.0 - a.0)).collect::<Vec<_>>()
    };
    let mut slopes: Vec<_> = points.iter().enumerate().flat_map(from).collect();
    slopes.sort_by(f64::total_cmp);
    slopes[slopes.len() / 2]
}

#[test]
fn the_slope_tells_a_small_leak_from_a_large_peak() {
    let each_20_seconds = |kib: fn(u32) -> u32| {
        slope(&(0..33).map(|round| (f64::from(round) / 180.0, f64::from(kib(round)))).collect::<Vec<_>>())
    };
    assert!(each_20_seconds(|round| 3000 + round / 2 * 4) > MAX_KIB_PER_HOUR);
    assert!(each_20_seconds(|round| if round == 32 { 4000 } else { 3000 }) < MAX_KIB_PER_HOUR);
}

pub fn assert_release_build() {
    let is_release = std::env::var_os("NODEHOUND_BINARY").is_some() || !cfg!(debug_assertions);
    assert!(is_release, "the bound is for the release build: add --release, or set NODEHOUND_BINARY");
}
