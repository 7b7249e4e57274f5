//! What is read from a sound file.

use super::*;
use crate::source::journal::{is_present, read_saved, read_stream};

#[test]
fn every_format_gives_the_node_components_lines_and_no_forged_one() {
    for format in FORMATS {
        let tree = Tree::with(format);
        let mut follower = tree.follow();
        assert!(drain(&mut follower) == expected(), "{format}");
        assert!(drain(&mut follower).is_empty());
        let health = follower.health();
        let newest = (Timestamp::from_second(START + 117).unwrap(), "worker128.example.com".into());
        assert_eq!(health.logged_hostname, Some(newest));
        // Only XZ gives the start of the longest line without unpacking it all.
        let is_streamed = format == "regular-xz";
        assert_eq!(
            (health.lines_read, health.bytes_skipped == 0),
            (109 + u64::from(is_streamed), is_streamed)
        );
    }
}

#[test]
fn lines_lost_to_the_rate_limit_are_reported_without_blinding() {
    let tree = Tree::with("compact-zstd");
    let mut follower = tree.follow();
    drain(&mut follower);
    let health = follower.health();
    assert_eq!((health.lines_dropped, health.faults.len()), (42, 1));
    assert_eq!(health.faults[0].fields["source"], "kubelet.service");
    assert_eq!(health.faults[0].blinds, []);
}

#[test]
fn a_configured_unit_is_followed_even_into_a_users_journal() {
    let tree = Tree::new();
    tree.write(VAR, "user-1000.journal", fixture("compact-zstd"));
    assert!(drain(&mut tree.follow()).is_empty() && !is_present(&tree.root()));
    let mut settings = Settings::default();
    settings.journal.units.push("agent".into());
    let start = Start { position: None, since: Timestamp::MIN };
    let lines = drain(&mut JournalFollower::new(&tree.root(), &settings, start));
    assert_eq!(lines.last().unwrap(), "agent.service: from a configured unit");
}

#[test]
fn another_machines_journal_is_ignored_if_this_one_has_its_own() {
    let tree = Tree::with("compact-zstd");
    let id = "f".repeat(32);
    tree.write("etc", "machine-id", format!("{id}\n").as_bytes());
    assert!(drain(&mut tree.follow()) == expected());
    fs::create_dir(tree.path("var/log/journal", &id)).unwrap();
    assert!(drain(&mut tree.follow()).is_empty());
}

#[test]
fn saved_files_are_cited_by_name_and_number_and_read_once() {
    let tree = Tree::with("regular-lz4");
    tree.write(RUN, ACTIVE, fixture("compact-zstd"));
    tree.write(VAR, "notes.journal", b"not one");
    let files = [(VAR, ACTIVE), (VAR, ACTIVE), (RUN, ACTIVE), (VAR, "notes.journal")];
    let files = files.map(|(dir, name)| (format!("{dir}/{name}"), tree.open(dir, name)));
    let mut collected = Collected::default();
    let summary = read_saved(files.into(), &mut collected);
    assert_eq!(collected.lines.len(), expected().len());
    assert!(collected.lines[1].ends_with("/system.journal: line 1"));
    assert_eq!(collected.details[1], (Timestamp::from_second(START + 1).ok(), Some("worker128".into()), 3));
    assert_eq!((summary.lines, summary.end), (ENTRIES, Timestamp::from_second(START + 117).ok()));
    assert_eq!(summary.unread[0].to_string(), format!("{VAR}/notes.journal: not a journal file"));
    assert!(summary.warnings[0].ends_with("dropped 42 lines of kubelet.service"));
}

#[test]
fn a_stream_is_read_like_a_file() {
    let mut collected = Collected::default();
    let summary = read_stream("sos.tar/system.journal", &mut fixture("keyed-zstd"), &mut collected);
    assert_eq!((summary.lines, collected.lines.len()), (ENTRIES, expected().len()));
    assert_eq!(collected.lines[0], "sos.tar/system.journal: line 0");
}
