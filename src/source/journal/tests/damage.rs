//! Files that are cut short, damaged or not there.

use std::time::{Duration, UNIX_EPOCH};

use super::*;
use crate::model::{Condition, Fault, Severity};

const UNIT: &[u8] = b"_SYSTEMD_UNIT=kubelet.service";

/// Where the hash tables, which are never read, end.
pub fn first_entry_data(bytes: &[u8]) -> usize {
    (u64_at(bytes, 104) + u64_at(bytes, 112)) as usize
}

/// Leaves out the fixtures' own notice of the rate limit.
fn faults(follower: &JournalFollower) -> Vec<Fault> {
    let mut faults = follower.health().faults;
    faults.retain(|fault| fault.fields["source"] != "kubelet.service");
    faults
}

fn faults_of(mut follower: JournalFollower) -> Vec<Fault> {
    drain(&mut follower);
    faults(&follower)
}

#[test]
fn a_truncated_file_gives_its_first_lines_and_a_report() {
    let (mut random, expected) = (fastrand::Rng::with_seed(1), expected());
    for format in FORMATS {
        let (tree, start) = (Tree::with(format), first_entry_data(fixture(format)));
        let mut lengths: Vec<_> =
            (0..40).map(|_| random.usize(start..fixture(format).len() - 1000)).collect();
        lengths.extend([0, 7, 100, 208, start]);
        lengths.sort_unstable();
        for length in lengths.into_iter().rev() {
            tree.open(VAR, ACTIVE).set_len(length as u64).unwrap();
            let mut follower = tree.follow();
            assert!(expected.starts_with(&drain(&mut follower)), "{format} cut at {length}");
            assert_eq!(faults(&follower).len(), 1, "{format} cut at {length}");
        }
    }
}

#[test]
fn a_flipped_bit_costs_little_or_is_reported() {
    let (mut random, expected) = (fastrand::Rng::with_seed(2), expected());
    for format in FORMATS {
        let (tree, bytes) = (Tree::with(format), fixture(format));
        let unit = memchr::memmem::find(bytes, UNIT).unwrap();
        for round in 0..150 {
            let at = random.usize(if round < 30 { 0..208 } else { first_entry_data(bytes)..bytes.len() });
            tree.patch(VAR, ACTIVE, at as u64, &[bytes[at] ^ (1 << random.u8(0..8))]);
            let mut follower = tree.follow_since(START);
            let lines = drain(&mut follower);

            // No reader can tell that a count or a unit's name has changed.
            let is_undetectable = round < 30 || (unit - 72..unit + UNIT.len()).contains(&at);
            let is_little = lines.len() + 3 >= expected.len();
            assert!(is_little || is_undetectable || !faults(&follower).is_empty(), "{format} at {at}");
            tree.patch(VAR, ACTIVE, at as u64, &bytes[at..=at]);
        }
    }
}

#[test]
fn an_entry_that_is_counted_before_it_can_be_seen_is_no_damage() {
    let tree = Tree::with("compact-zstd");
    tree.patch(VAR, ACTIVE, STATE, &[1]);
    tree.link(VAR, ENTRIES + 1);
    assert_eq!(faults_of(tree.follow()), []);
    tree.link(VAR, ENTRIES + 2);
    assert_eq!(faults_of(tree.follow())[0].blinds, [Condition::EVERY]);
}

#[test]
fn a_corrupt_archive_is_skipped_and_reported_only_while_it_is_recent() {
    let tree = Tree::with("compact-zstd");
    for (name, severity) in
        [(ARCHIVE, None), ("system@4-5.journal~", Some(Severity::Info)), ("x.journal", None)]
    {
        tree.write(VAR, name, &[0x55; 4096]);
        let mut follower = tree.follow_since(START);
        assert!(drain(&mut follower) == expected());
        let [fault] = &faults(&follower)[..] else { panic!("{:?}", faults(&follower)) };
        assert_eq!((fault.fields["error"].as_str(), fault.severity), ("not a journal file", severity));
        assert_eq!(fault.blinds, []);
        tree.open(VAR, name).set_modified(UNIX_EPOCH + Duration::from_secs(START as u64 - 3600)).unwrap();
        assert_eq!(faults_of(tree.follow_since(START)), []);
    }
}

#[test]
fn a_truncated_archive_from_before_the_look_back_is_no_fault() {
    let (tree, bytes) = (Tree::with("compact-zstd"), fixture("regular-lz4"));
    tree.write(VAR, ARCHIVE, &bytes[..bytes.len() - 20_000]);
    assert_eq!(faults_of(tree.follow_since(START + 500)), []);
}

#[test]
fn an_unreadable_journal_blinds_every_condition() {
    let tree = Tree::new();
    tree.write(VAR, ACTIVE, b"garbage");
    assert_eq!(faults_of(tree.follow())[0].blinds, [Condition::EVERY]);
    fs::remove_file(tree.path(VAR, ACTIVE)).unwrap();
    nix::unistd::mkfifo(&tree.path(VAR, ACTIVE), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let fault = &faults_of(tree.follow())[0];
    assert_eq!(
        (fault.fields["error"].as_str(), &fault.blinds[..]),
        ("not a regular file", &[Condition::EVERY][..])
    );
}

#[test]
fn a_format_that_journalctl_cannot_read_either_is_named() {
    let tree = Tree::with("compact-zstd");
    tree.patch(VAR, ACTIVE, FLAGS + 3, &[0x40]);
    let fault = &faults_of(tree.follow())[0];
    assert!(
        fault.fields["error"].starts_with("its format is unknown (flags 0x40000000), and journalctl failed")
    );
    assert_eq!(fault.blinds, [Condition::EVERY]);
}

#[test]
fn no_journal_is_a_fault_only_under_systemd() {
    let tree = Tree::new();
    assert_eq!(faults_of(tree.follow()), []);
    fs::create_dir_all(tree.path("run/systemd", "system")).unwrap();
    assert_eq!(faults_of(tree.follow())[0].blinds, [Condition::EVERY]);
}

#[test]
fn a_new_file_is_read_once_it_has_its_header() {
    let tree = Tree::new();
    tree.write(VAR, ACTIVE, b"");
    let mut follower = tree.follow();
    drain(&mut follower);
    tree.write(VAR, ACTIVE, fixture("compact-zstd"));
    assert!(drain(&mut follower) == expected());
    assert_eq!(faults(&follower), []);
}
