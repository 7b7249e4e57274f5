//! Growth, restarts, rotation and the flush.

use std::time::Duration;

use super::*;

fn wait_and_drain(follower: &mut JournalFollower) -> Vec<String> {
    follower.wait(Duration::ZERO, &Default::default());
    drain(follower)
}

#[test]
fn the_look_back_starts_at_the_right_entry() {
    for format in FORMATS {
        let tree = Tree::with(format);
        for second in [0, 1, 2, 37, 99, 100] {
            assert!(
                drain(&mut tree.follow_since(START + second)) == expected()[second as usize..],
                "{second}"
            );
        }
        let mut late = tree.follow_since(START + 500);
        assert!(drain(&mut late).is_empty());
        assert_eq!(late.health().logged_hostname.unwrap().1, "worker128.example.com");
    }
}

#[test]
fn only_linked_entries_are_read_whether_or_not_it_restarts_after_each() {
    for (format, restarts) in [("regular-lz4", false), ("compact-zstd", true)] {
        let tree = Tree::with(format);
        let (mut follower, mut lines) = (tree.follow(), Vec::new());
        for entries in 0..=ENTRIES {
            tree.link(VAR, entries);
            lines.extend(drain(&mut follower));
            assert!(entries > 200 || lines.len() as u64 == entries.div_ceil(2));
            if restarts {
                follower = tree.restart(&follower);
            }
        }
        assert!(lines == expected(), "{format}");
    }
}

#[test]
fn a_file_is_read_to_its_end_after_rotation_and_vacuum() {
    let tree = Tree::with("compact-zstd");
    tree.link(VAR, 50);
    let mut follower = tree.follow();
    let mut lines = drain(&mut follower);
    tree.link(VAR, ENTRIES);
    fs::rename(tree.path(VAR, ACTIVE), tree.path(VAR, ARCHIVE)).unwrap();
    fs::remove_file(tree.path(VAR, ARCHIVE)).unwrap();
    lines.extend(wait_and_drain(&mut follower));
    assert!(lines == expected());
    assert_eq!(follower.health().files, 0);
}

#[test]
fn an_entry_that_filled_its_file_and_was_written_again_counts_once() {
    for is_unfinished in [false, true] {
        // The old file ends with "line 0", and the new one starts with it.
        let (tree, bytes) = (Tree::with("regular-lz4"), fixture("regular-lz4"));
        tree.link(VAR, 1);
        tree.patch(VAR, ACTIVE, 192, &[START * 1_000_000, 5_000_000].map(i64::to_le_bytes).concat());
        let entry = u64_at(bytes, u64_at(bytes, 176) as usize + 24) as usize;
        let fields: Vec<_> =
            (64..u64_at(bytes, entry + 8) as usize).step_by(16).map(|at| u64_at(bytes, entry + at)).collect();
        // A field that counts more than one entry ends with another.
        for field in &fields[usize::from(is_unfinished)..] {
            tree.patch(VAR, ACTIVE, field + 56, &1_u64.to_le_bytes());
        }
        let mut follower = tree.follow();
        assert_eq!(drain(&mut follower), expected()[..1]);
        fs::rename(tree.path(VAR, ACTIVE), tree.path(VAR, ARCHIVE)).unwrap();
        tree.write(VAR, ACTIVE, fixture("compact-zstd"));
        let rest = &expected()[usize::from(is_unfinished)..];
        assert!(drain(&mut tree.restart(&follower)) == rest);
        assert!(wait_and_drain(&mut follower) == rest);
    }
}

#[test]
fn the_flush_repeats_nothing_wherever_it_finds_the_follower() {
    // Entries 201 to 203 are alike, and share their time.
    for (read, is_removed) in [(0, true), (77, false), (201, true), (202, false), (ENTRIES, true)] {
        let tree = Tree::new();
        tree.write(RUN, ACTIVE, fixture("regular-lz4"));
        tree.link(RUN, read);
        let mut follower = tree.follow();
        let mut lines = drain(&mut follower);
        tree.link(RUN, ENTRIES);
        tree.write(VAR, ACTIVE, fixture("compact-zstd"));
        if is_removed {
            fs::remove_dir_all(tree.0.path().join(RUN)).unwrap();
        }
        lines.extend(drain(&mut tree.restart(&follower)));
        assert!(lines == expected(), "after {read} entries");
    }
}

#[test]
fn the_flush_does_not_bring_back_what_the_look_back_skipped() {
    let tree = Tree::with("compact-zstd");
    tree.link(VAR, 0);
    tree.write(RUN, ACTIVE, fixture("regular-lz4"));
    let mut follower = tree.follow_since(START + 500);
    assert!(drain(&mut follower).is_empty());
    tree.link(VAR, ENTRIES);
    assert!(drain(&mut follower).is_empty());
}

#[test]
fn a_journal_that_appears_later_is_noticed() {
    let (tree, staging) = (Tree::new(), Tree::with("compact-zstd"));
    let mut follower = tree.follow();
    assert!(wait_and_drain(&mut follower).is_empty());
    fs::rename(staging.path("", "var"), tree.path("", "var")).unwrap();
    follower.wait(Duration::from_secs(30), &Default::default());
    assert!(drain(&mut follower) == expected());
}

#[test]
fn a_waker_ends_the_wait() {
    let (tree, waker) = (Tree::with("compact-zstd"), crate::host::Waker::default());
    let mut follower = tree.follow();
    follower.wait(Duration::ZERO, &waker);
    assert!(drain(&mut follower) == expected());
    let waiting = std::thread::spawn({
        let waker = waker.clone();
        move || follower.wait(Duration::from_hours(1), &waker)
    });
    waker.wake();
    assert!(crate::host::wait_until(Duration::from_mins(1), || waiting.is_finished()));
}

#[test]
fn an_unusable_position_falls_back_to_the_look_back() {
    let tree = Tree::with("compact-zstd");
    let start = Start { position: Some("cursor".into()), since: Timestamp::from_second(START + 90).unwrap() };
    assert!(drain(&mut JournalFollower::new(&tree.root(), &Settings::default(), start)) == expected()[90..]);
}

#[test]
fn a_backlog_of_too_many_files_is_cut_and_reported() {
    let tree = Tree::new();
    for n in 0..130_u8 {
        let name = format!("system@{n}.journal");
        tree.write(VAR, &name, &fixture("compact-lz4")[..256]);
        let (file, bytes) = (tree.open(VAR, &name), fixture("compact-lz4"));
        let start = damage::first_entry_data(bytes);
        file.write_all_at(&bytes[start..start + 8192], start as u64).unwrap();
        tree.patch(VAR, &name, FILE_ID, &[n]);
        tree.patch(VAR, &name, ENTRY_COUNT, &[1]);
    }
    let mut follower = tree.follow();
    assert_eq!(drain(&mut follower).len(), 128);
    let faults = follower.health().faults;
    assert_eq!(faults.len(), 2);
    assert_eq!(faults[0].fields["error"], "more than 128 files were waiting to be read");
}

#[test]
fn a_discovered_unit_is_followed_and_no_line_is_repeated() {
    let tree = Tree::with("compact-zstd");
    tree.link(VAR, 100);
    let mut follower = tree.follow();
    let mut lines = drain(&mut follower);
    let mut layout = crate::host::Layout::default();
    layout.kubelet.unit = Some("agent.service".into());
    follower.adapt(&layout);
    assert_eq!(follower.health().lines_read, 50);
    tree.link(VAR, ENTRIES);
    lines.extend(drain(&mut follower));
    let added = lines.iter().position(|line| line == "agent.service: from a configured unit").unwrap();
    lines.remove(added);
    assert!(lines == expected());
}
