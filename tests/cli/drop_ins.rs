//! Nothing in config.d or rules.d is passed over without a word.

use std::fs;

use nodehound::demo::SampleNode;

use crate::harness::{Daemon, Run, on};

fn node_with(files: &[(&str, &str)]) -> SampleNode {
    let node = SampleNode::new().unwrap();
    for (name, text) in files {
        let path = node.config().with_file_name(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    node
}

fn check_with(files: &[(&str, &str)]) -> Run {
    let run = on(&node_with(files), "check");
    assert_eq!(run.code, Some(0), "{run:?}");
    run
}

#[test]
fn a_file_with_the_wrong_ending_is_named() {
    let names =
        ["rules.d/x.TOML", "rules.d/x.json", "config.d/x.TOML", "config.d/x.json", "config.d/x.toml.txt"];
    let run = check_with(&names.map(|name| (name, "{")));
    for name in names {
        assert_eq!(run.stderr.matches(&format!("{name} is not read")).count(), 1, "{run:?}");
    }
}

#[test]
fn backups_and_a_config_maps_own_files_are_left_in_peace() {
    let names = ["rules.d/x.toml~", "rules.d/README", "config.d/x.toml.rpmsave", "config.d/..data/x.toml"];
    assert_eq!(check_with(&names.map(|name| (name, "{"))).stderr, "");
}

#[test]
fn a_list_of_silences_that_drops_an_earlier_entry_says_so() {
    let first = ("config.d/10-a.toml", "silence = ['SystemOOM', 'SwapEnabled']");
    let run = check_with(&[first, ("config.d/20-b.toml", "silence = ['SwapEnabled', 'DiskFull']")]);
    assert!(run.stderr.contains("20-b.toml replaces the list in"), "{run:?}");
    assert!(run.stderr.contains("10-a.toml, so this is not silenced: SystemOOM."), "{run:?}");
    let whole = "silence = ['SwapEnabled', 'DiskFull', 'SystemOOM']";
    assert_eq!(check_with(&[first, ("config.d/20-b.toml", whole)]).stderr, "");
}

#[test]
fn the_daemon_says_so_too() {
    let node = node_with(&[("config.d/x.json", "{}"), ("rules.d/x.TOML", "")]);
    let daemon = Daemon::start(&node, "");
    daemon.wait_for_stderr("config.d/x.json is not read");
    daemon.wait_for_stderr("rules.d/x.TOML is not read");
}
