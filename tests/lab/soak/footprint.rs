//! Whether the daemon's memory and descriptors have stopped growing.

use std::time::Duration;

use crate::harness::Node;

/// At this rate the daemon would need a month to reach the unit's `MemoryMax`.
const MAX_KIB_PER_HOUR: f64 = 140.0;
const MIN_SAMPLES: usize = 15;
const MAX_MORE_DESCRIPTORS: i64 = 3;

/// Private memory in KiB, and open descriptors. Pods' logs that still exist do not count: a kubelet
/// that keeps restarting leaves them behind, and each is rightly followed.
pub fn of(node: &Node) -> (i64, i64) {
    let script = "cd /proc/$(systemctl show -P MainPID nodehound); awk '/RssAnon/ {print $2}' status
                  find fd -type l ! -lname '/var/log/pods/*.log' | wc -l";
    let output = node.sh(script);
    let (memory, descriptors) = output.split_once('\n').unwrap();
    (memory.parse().unwrap(), descriptors.parse().unwrap())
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

pub fn assert_steady(footprints: &[(Duration, (i64, i64))]) {
    assert!(footprints.len() >= MIN_SAMPLES);
    let memory: Vec<_> =
        footprints.iter().map(|(at, (kib, _))| (at.as_secs_f64() / 3600.0, *kib as f64)).collect();
    println!("the slope is {:.0} KiB an hour", slope(&memory));
    assert!(slope(&memory) <= MAX_KIB_PER_HOUR, "memory grows by {:.0} KiB an hour", slope(&memory));
    let [(_, (_, first)), .., (_, (_, last))] = footprints[..] else { unreachable!() };
    assert!(last - first <= MAX_MORE_DESCRIPTORS);
}
