//! `scan` on logs in every form that people save them in.

use std::fs;
use std::io::Read;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{BINARY, PROJECT, Run, command, nodehound, scan};

const TIME: &str = "2024-03-05T10:20:30.000000001Z";

/// What the kubelet wrote in the flannel incident, each line put in an envelope.
fn flannel(wrap: impl Fn(&str) -> String) -> String {
    let log = fs::read_to_string(format!("{PROJECT}/fixtures/incidents/flannel-no-cniversion.log")).unwrap();
    log.lines().map(|line| wrap(line.split_once("kubelet: ").unwrap().1) + "\n").collect()
}

#[track_caller]
fn assert_flannel(log: impl AsRef<[u8]>, node: Option<&str>) {
    let run = scan(log);
    assert_eq!((run.reasons(), run.stderr.as_str()), (vec!["CniVersionMissing".into()], ""));
    assert_eq!(run.open()[0].explains.len(), 2, "{run:#?}");
    assert_eq!(run.report().node.as_deref(), node);
}

#[test]
fn every_envelope_gives_the_same_diagnosis() {
    let (micros, node) = ("1709634030000000", Some("n1"));
    assert_flannel(flannel(|text| format!("Mar 05 10:20:30.000001 n1 kubelet[7]: {text}")), node);
    assert_flannel(flannel(|text| format!("2024-03-05T10:20:30+0100 n1 kubelet[7]: {text}")), node);
    assert_flannel(flannel(|text| format!("  Warning  Failed  2m (x40 over 9h)  kubelet, n1  {text}")), node);
    let export = |text: &str| format!("__REALTIME_TIMESTAMP={micros}\n_HOSTNAME=n1\nMESSAGE={text}\n");
    assert_flannel(flannel(export), node);
    let entry =
        |message: Value| json!({"MESSAGE": message, "_HOSTNAME": "n1", "__REALTIME_TIMESTAMP": micros});
    assert_flannel(flannel(|text| entry(text.into()).to_string()), node);
    assert_flannel(flannel(|text| entry(text.as_bytes().into()).to_string()), node);

    assert_flannel(flannel(str::to_owned), None);
    assert_flannel(flannel(|text| format!("[pod/a/b] {TIME} {text}")), None);
    assert_flannel(flannel(|text| format!("time={TIME:?} level=error msg={text:?}")), None);
    assert_flannel(flannel(|text| json!({"ts": 1709634030000.5, "msg": text}).to_string()), None);
    let docker = |log: &str| json!({"log": log, "stream": "stderr", "time": TIME}).to_string();
    assert_flannel(flannel(|text| docker(&format!("{text}\n"))), None);
}

#[test]
fn pieces_may_split_every_phrase() {
    let pieces = |text: &str, wrap: &dyn Fn(&str) -> String| -> String {
        text.as_bytes().chunks(5).map(|piece| wrap(str::from_utf8(piece).unwrap()) + "\n").collect()
    };
    let cri = |piece: &str| format!("{TIME} stderr P {piece}");
    assert_flannel(flannel(|text| pieces(text, &cri) + TIME + " stderr F "), None);
    let docker = |log: &str| json!({"log": log, "stream": "stderr", "time": TIME}).to_string();
    assert_flannel(flannel(|text| pieces(text, &docker) + &docker("\n")), None);
}

#[test]
fn a_coloured_powershell_transcript_is_a_log() {
    let coloured = |text: &str| text.replace("config", "\x1b[31mconfig\x1b[0m");
    let lines = flannel(|text| format!("    Mar 05 10:20:30 n1 kubelet[7]: {}\r\n\r", coloured(text)));
    let transcript = format!("\u{feff}PS C:\\> ssh n1 journalctl -u kubelet\r\n{}", lines.trim_end());
    assert_flannel(transcript.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), Some("n1"));
}

const REFUSED: &str = "dial tcp 192.0.2.1:6443: connect: connection refused";

#[test]
fn the_sections_of_a_bundle_are_logs_of_their_own() {
    let swap = "failed to run Kubelet: running with swap on is not supported";
    let minikube = format!(
        "==> Last Start <==\nI0102 18:00:00.000000 1 start.go:1] done\n\
         ==> kubelet <==\nJan 02 10:00:00 minikube kubelet[7]: {swap}\n\
         ==> coredns [0a1b2c] <==\n{REFUSED}\n"
    );
    let open = scan(minikube).open();
    assert_eq!((open.len(), &*open[0].reason, &*open[0].evidence[0].source), (1, "SwapEnabled", "-:4"));

    let dump = format!(
        "==== START logs for container app of pod shop/web ====\n{REFUSED}\nno matches for kind \"Widget\"\n\
         ==== END logs for container app of pod shop/web ====\n"
    );
    let open = scan(&dump).open();
    assert_eq!((open.len(), &*open[0].pods[0].name), (1, "web"));
    assert_eq!(scan(dump.clone() + REFUSED).open().len(), 2);

    let dir = tempfile::tempdir().unwrap();
    let objects = format!("{{\n    \"kind\": \"NodeList\",\n    \"message\": \"{REFUSED}\"\n}}\n");
    std::fs::write(dir.path().join("dump.txt"), objects + &dump).unwrap();
    assert_eq!(Run::of(command(["scan", "-o", "json"]).arg(dir.path())).reasons(), ["ApiResourceNotServed"]);
}

#[test]
fn journalctls_header_gives_the_year_and_the_newest_line_may_come_first() {
    let header = "-- Logs begin at Mon 2017-01-02 09:00:00 UTC, end at Mon 2017-01-02 10:30:00 UTC. --\n";
    let line = |minute: u32, text: &str| format!("Jan 02 10:{minute:02}:00 a kubelet[7]: {text}\n");
    let open = scan(header.to_owned() + &line(30, REFUSED)).open();
    assert_eq!(open[0].first_seen.unwrap().to_string(), "2017-01-02T10:30:00Z");
    assert_eq!(scan(line(30, "all quiet") + &line(20, "all quiet") + &line(0, REFUSED)).open(), []);
}

#[test]
fn nodehounds_own_evidence_is_no_finding() {
    let run = scan(flannel(|text| format!("Mar 05 10:20:30 n1 nodehound[7]: {text}")));
    assert_eq!((run.code, run.reasons()), (Some(0), vec![]));
}

#[test]
fn a_verdict_names_the_member_of_an_archive() {
    let run = nodehound(["scan", "--lines", "-o", "json", "fixtures/archives/report.tar.xz"]);
    let verdict: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(verdict["path"], "fixtures/archives/report.tar.xz:report/kubelet.log.zst");
    assert_eq!((&verdict["line"], &verdict["reason"]), (&json!(1), &json!("NodeNameMismatch")));
}

#[test]
fn a_journal_reads_the_same_packed_or_in_a_directory() {
    let packed = format!("{PROJECT}/fixtures/journal/keyed-zstd.journal.gz");
    let (dir, mut journal) = (tempfile::tempdir().unwrap(), Vec::new());
    flate2::read::GzDecoder::new(fs::File::open(&packed).unwrap()).read_to_end(&mut journal).unwrap();
    fs::write(dir.path().join("system.journal"), journal).unwrap();
    let [packed, unpacked] = [&packed, dir.path().to_str().unwrap()].map(|path| nodehound(["scan", path]));
    assert_ne!(packed.code, Some(2), "{packed:#?}");
    let verdict = |run: &Run| {
        Vec::from_iter(run.stdout.lines().filter(|line| !line.contains(".journal")).map(String::from))
    };
    assert_eq!(verdict(&packed), verdict(&unpacked));
}

#[test]
fn a_pipe_can_be_named() {
    let script = r#""$0" scan -o json <(cat "$1/fixtures/incidents/lease-api-missing.log")"#;
    let run = Run::of(Command::new("bash").args(["-c", script, &BINARY, PROJECT]));
    assert_eq!(run.reasons(), ["LeaseApiMissing"]);
}

#[test]
fn a_line_of_100_mb_is_cut_and_the_rest_is_read() {
    let run = scan("x".repeat(100_000_000) + "\n" + &flannel(str::to_owned));
    assert_eq!(run.reasons(), ["CniVersionMissing"]);
    assert_eq!(run.stderr, "nodehound: -: a long line was cut to 64 KiB\n");
}

#[test]
fn nothing_readable_is_not_healthy() {
    let empty = tempfile::tempdir().unwrap();
    scan("").assert_refused("it is empty");
    nodehound(["scan", &BINARY]).assert_refused("it is not a text log");
    nodehound(["scan", empty.path().to_str().unwrap()]).assert_refused("there are no log lines in");
    nodehound(["scan", "/dev/zero"]).assert_refused("cannot read /dev/zero: it is a device");
    nodehound(["scan", "Cargo.toml", "absent.log"]).assert_refused("cannot read absent.log");
}
