//! Whether the daemon's memory and descriptors have stopped growing.

use crate::harness::Node;

/// At this rate the daemon would need a month to reach the unit's `MemoryMax`.
const MAX_KIB_PER_HOUR: f64 = 140.0;
const MIN_MINUTES: usize = 10;
const MAX_MORE_DESCRIPTORS: u32 = 3;

/// Prints private memory in KiB and open descriptors each second. Pods' logs that still exist do not count: a
/// kubelet that keeps restarting leaves them behind, and each is rightly followed.
const SAMPLE: &str = "cd /proc/$(systemctl show -P MainPID nodehound)
    while sleep 1; do
        echo $(awk '/RssAnon/ {print $2}' status) $(find fd -type l ! -lname '/var/log/pods/*.log' | wc -l)
    done >/share/footprint";

pub struct Footprint<'a>(&'a Node);

impl<'a> Footprint<'a> {
    pub fn watch(node: &'a Node) -> Self {
        node.write("/share/sample", SAMPLE);
        node.sh("systemd-run --quiet bash /share/sample");
        Self(node)
    }

    /// The daemon gives freed memory back once a minute, and holds a connection for no longer. So the least of
    /// each minute is what it keeps.
    fn least_of_each_minute(&self, column: usize) -> Vec<u32> {
        let text = self.0.read("/share/footprint");
        let samples: Vec<u32> =
            text.lines().map(|line| line.split(' ').nth(column).unwrap().parse().unwrap()).collect();
        samples.chunks_exact(60).map(|minute| *minute.iter().min().unwrap()).collect()
    }

    pub fn assert_steady(self) {
        let (memory, descriptors) = (self.least_of_each_minute(0), self.least_of_each_minute(1));
        let points: Vec<_> =
            (0..).zip(&memory).map(|(minute, kib)| (f64::from(minute) / 60.0, f64::from(*kib))).collect();
        let growth = slope(&points);
        println!("KiB: {memory:?}, or {growth:.0} more an hour; descriptors: {descriptors:?}");
        assert!(memory.len() >= MIN_MINUTES);
        assert!(descriptors[descriptors.len() - 1] <= descriptors[0] + MAX_MORE_DESCRIPTORS);
        assert!(growth <= MAX_KIB_PER_HOUR);
    }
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
