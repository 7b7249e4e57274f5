//! Runs the fuzz targets on their seeds, on damaged copies of those, and on every kept input.

use std::fs;
use std::io::Read;
use std::panic::catch_unwind;

use crate::harness::PROJECT;

#[path = "../../fuzz/targets.rs"]
mod targets;

type Target = fn(&[u8]);

const DAMAGED_COPIES: u64 = 40;
/// The fixtures' entries end before this offset, and the rest of each file is empty.
const JOURNAL_END: usize = 3_828_000;

fn target(name: &str) -> Target {
    match name {
        "journal" => |bytes| _ = targets::journal(bytes),
        "envelopes" => targets::envelopes,
        "conflist" => targets::conflist,
        "state" => targets::state,
        "bundle" => targets::bundle,
        "node_files" => targets::node_files,
        "history" => |bytes| _ = targets::history(bytes),
        "monitor" => targets::monitor,
        "firewall" => targets::firewall,
        _ => panic!("there is no fuzz target named {name}"),
    }
}

fn read(path: &str) -> Vec<u8> {
    fs::read(format!("{PROJECT}/{path}")).unwrap()
}

/// Runs a target on `seed`, and on copies with a few bytes changed. The copies are the same in every run.
fn survives_damage(name: &str, seed: &[u8]) {
    let target = target(name);
    target(seed);
    // Most of a journal is padding, and damage there would test nothing.
    let places: Vec<_> = (0..seed.len()).filter(|place| seed[*place] != 0).collect();
    for copy in 0..DAMAGED_COPIES {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(copy), seed.to_vec());
        for _ in 0..random.usize(1..4) {
            let place = *random.choice(&places).unwrap();
            // A digit for a digit keeps JSON and timestamps valid, so that the damage goes deeper.
            bytes[place] = if bytes[place].is_ascii_digit() { random.u8(b'0'..=b'9') } else { random.u8(..) };
        }
        bytes.truncate(if copy % 4 == 0 { *random.choice(&places).unwrap() } else { seed.len() });
        assert!(catch_unwind(|| target(&bytes)).is_ok(), "{name} fails on damaged copy {copy}");
    }
}

#[test]
fn the_journal_reader_survives_damage_in_every_format() {
    for format in ["compact-lz4", "compact-zstd", "keyed-zstd", "regular-lz4", "regular-xz"] {
        let (packed, mut whole) = (read(&format!("fixtures/journal/{format}.journal.gz")), Vec::new());
        flate2::read::GzDecoder::new(&*packed).read_to_end(&mut whole).unwrap();
        let seed =
            [&whole[..targets::TABLE.start as usize], &whole[targets::TABLE.end as usize..JOURNAL_END]]
                .concat();
        assert!(targets::journal(&seed) > 0, "the {format} seed does not reach the entries");
        survives_damage("journal", &seed);
    }
}

#[test]
fn a_report_survives_a_damaged_log() {
    survives_damage("envelopes", &read("fixtures/incidents/flannel-no-cniversion.log"));
}

#[test]
fn the_edit_of_a_conflist_survives_damage() {
    let seed = nodehound::demo::sample::VERSIONLESS_CONFLIST.as_bytes();
    assert!(nodehound::fix::edit::insert_cni_version(seed, "0.3.1").is_some(), "the seed is not edited");
    survives_damage("conflist", seed);
}

#[test]
fn the_daemon_survives_damaged_state() {
    let seed = read("fixtures/state/v1/checkpoint.json");
    assert!(nodehound::store::Checkpoint::parse(&seed).is_ok(), "the seed does not load");
    survives_damage("state", &seed);
}

#[test]
fn the_history_survives_damage() {
    let seed = read("fixtures/state/v2/history.jsonl");
    assert!(targets::history(&seed) > 0, "the seed has no record");
    survives_damage("history", &seed);
}

#[test]
fn objects_exports_and_monitors_survive_damage() {
    survives_damage("bundle", &read("fixtures/bundles/dump-node-not-ready/input/dump.txt"));
    survives_damage("bundle", &read("fixtures/bundles/export-kibana-csv/input/export.csv"));
    survives_damage("monitor", &read("fixtures/npd/array-filelog.json"));
}

#[test]
fn the_probes_survive_damaged_files() {
    let files = targets::NODE_FILES[..6].iter().map(|path| read(&format!("fixtures/nodes/kubeadm{path}")));
    survives_damage("node_files", &files.collect::<Vec<_>>().join(&0));
}

#[test]
fn no_kept_input_breaks_its_target() {
    let entries = fs::read_dir(format!("{PROJECT}/fuzz/found")).unwrap().map(Result::unwrap);
    for dir in entries.filter(|entry| entry.file_name() != "README.md") {
        let target = target(dir.file_name().to_str().unwrap());
        fs::read_dir(dir.path()).unwrap().for_each(|input| target(&fs::read(input.unwrap().path()).unwrap()));
    }
}
