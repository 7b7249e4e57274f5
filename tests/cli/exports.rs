//! The lab's logs, saved again as each log store exports them, must give the problems that they give as text.

use std::fs;
use std::io::Read;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::bundles::{open_reasons, scanned};
use crate::harness::{PROJECT, scan};

/// What a shipper reads from the journal.
struct Entry {
    time: Timestamp,
    host: String,
    program: String,
    message: String,
}

fn entries(log: &str) -> Vec<Entry> {
    let entry = |line: &str| {
        let (stamp, rest) = line.split_at("Dec 25 05:27:32.670414".len());
        let time = Timestamp::strptime("%Y %b %d %H:%M:%S%.f %z", format!("2026 {stamp} +0000")).unwrap();
        let (host, rest) = rest.trim_start().split_once(' ').unwrap();
        let (tag, message) = rest.split_once(": ").unwrap_or((rest, ""));
        Entry {
            time,
            host: host.into(),
            program: tag.split('[').next().unwrap().into(),
            message: message.into(),
        }
    };
    log.lines().filter(|line| !line.starts_with("-- ")).map(entry).collect()
}

impl Entry {
    fn iso(&self) -> String {
        format!("{:.3}", self.time)
    }

    fn millis(&self) -> i64 {
        self.time.as_millisecond()
    }

    fn elastic(&self) -> Value {
        let (host, syslog) = (json!({"name": self.host}), json!({"identifier": self.program}));
        json!({"_index": "logs", "_source": {"@timestamp": self.iso(), "host": host, "syslog": syslog, "message": self.message}})
    }

    fn labels(&self) -> Value {
        json!({"hostname": self.host, "syslog_identifier": self.program})
    }
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(header).unwrap();
    rows.for_each(|row| writer.write_record(row).unwrap());
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

fn lines<T: ToString>(lines: impl Iterator<Item = T>) -> String {
    lines.map(|line| line.to_string() + "\n").collect()
}

/// Most stores put the newest first. Loki's API gives a list for each program.
fn forms(all: &[Entry]) -> Vec<(&'static str, String)> {
    let (oldest, newest) = (|| all.iter(), || all.iter().rev());
    let kibana = |e: &Entry| {
        [e.time.strftime("%b %-d, %Y @ %H:%M:%S%.3f").to_string(), e.host.clone(), e.message.clone()]
    };
    let splunk = |e: &Entry| json!({"preview": false, "result": {"_raw": e.message, "_time": e.iso(), "host": e.host}});
    let grafana = |e: &Entry| json!({"line": e.message, "timestamp": e.time.as_nanosecond().to_string(), "fields": e.labels()});
    let logcli = |e: &Entry| {
        format!("{:.0} {{hostname=\"{}\", ident=\"{}\"}}   {}", e.time, e.host, e.program, e.message)
    };
    let shipped =
        |e: &Entry| json!({"hostname": e.host, "ident": e.program, "message": e.message}).to_string();
    let event = |e: &Entry| json!({"logStreamName": "node", "timestamp": e.millis(), "message": shipped(e)});
    let cell = |field: &str, value: &str| json!({"field": field, "value": value});
    let insight = |e: &Entry| {
        json!([cell("@timestamp", &e.time.strftime("%F %T%.3f").to_string()), cell("@message", &e.message)])
    };
    let mut by_program: Vec<_> = newest().collect();
    by_program.sort_by_key(|e| (&e.program, &e.host));
    let stream = |run: &[&Entry]| {
        let values: Vec<_> =
            run.iter().map(|e| json!([e.time.as_nanosecond().to_string(), e.message])).collect();
        json!({"stream": run[0].labels(), "values": values})
    };
    let streams: Vec<_> = by_program.chunk_by(|a, b| a.labels() == b.labels()).map(stream).collect();
    let pdsh = |e: &Entry| {
        format!("n1: {} {} {}[1]: {}", e.time.strftime("%b %d %T%.6f"), e.host, e.program, e.message)
    };
    vec![
        ("Kibana CSV", table(["@timestamp", "host.name", "message"], newest().map(kibana))),
        (
            "Elasticsearch",
            json!({"took": 3, "hits": {"hits": Vec::from_iter(newest().map(Entry::elastic))}}).to_string(),
        ),
        ("elasticdump", lines(oldest().map(Entry::elastic))),
        (
            "Splunk CSV",
            table(["_raw", "_time", "host"], newest().map(|e| [e.message.clone(), e.iso(), e.host.clone()])),
        ),
        ("Splunk JSON", lines(newest().map(splunk))),
        ("Grafana text", lines(newest().map(|e| format!("{}\t{}\t{}", e.millis(), e.iso(), e.message)))),
        (
            "Grafana CSV",
            table(
                ["labels", "Time", "Line"],
                newest().map(|e| [e.labels().to_string(), e.millis().to_string(), e.message.clone()]),
            ),
        ),
        ("Grafana JSON", Value::from_iter(newest().map(grafana)).to_string()),
        (
            "Loki",
            json!({"status": "success", "data": {"resultType": "streams", "result": streams}}).to_string(),
        ),
        ("logcli", lines(newest().map(logcli))),
        (
            "CloudWatch CSV",
            table(["timestamp", "message"], oldest().map(|e| [e.millis().to_string(), e.message.clone()])),
        ),
        ("CloudWatch JSON", format!("{:#}", json!({"events": Vec::from_iter(oldest().map(event))}))),
        ("CloudWatch Insights", format!("{:#}", json!({"results": Vec::from_iter(newest().map(insight))}))),
        ("pdsh", lines(oldest().map(pdsh))),
    ]
}

fn lab_log(name: &str) -> String {
    let (file, mut log) = (fs::File::open(format!("{PROJECT}/fixtures/logs/{name}")).unwrap(), String::new());
    flate2::read::GzDecoder::new(file).read_to_string(&mut log).unwrap();
    log
}

#[test]
fn every_lab_log_gives_the_same_open_problems_in_every_form() {
    let index = fs::read_to_string(format!("{PROJECT}/fixtures/logs/index.tsv")).unwrap();
    let (dir, mut wrong) = (tempfile::tempdir().unwrap(), Vec::new());
    let reasons = |text: &str| {
        fs::write(dir.path().join("export"), text).unwrap();
        let scanned = scanned(&dir.path().join("export"), 1);
        (open_reasons(&scanned.report), scanned.warnings)
    };
    for (name, _) in
        index.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('\t'))
    {
        let log = lab_log(name);
        let expected = reasons(&log);
        let found = forms(&entries(&log)).into_iter().map(|(form, text)| (form, reasons(&text)));
        wrong.extend(
            found
                .filter(|(_, found)| *found != expected)
                .map(|found| format!("{name}: {found:?}, not {expected:?}")),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_log_that_a_pager_has_cut_is_said_to_be() {
    let log = lab_log("cni-plugin-missing_containerd_1.34.3.log.gz");
    for mark in ["", ">"] {
        let cut = |line: &str| {
            if line.len() > 120 { format!("{line:.0$}{mark}", 120 - mark.len()) } else { line.into() }
        };
        let run = scan(lines(log.lines().map(cut)));
        assert!(run.stderr.contains("its lines are cut at 120 columns"), "{run:#?}");
        assert!(run.report().checked[0].detail.contains("cut at 120 columns"));
    }
}

#[test]
fn a_table_with_unknown_columns_is_said_to_be_read_as_text() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("export.csv"), "Zeit,Nachricht\n06:00,all quiet\n").unwrap();
    assert!(scanned(&dir.path().join("export.csv"), 1).warnings[0].ends_with("it is read as plain text"));
}

#[test]
fn an_ambiguous_date_is_named_with_its_line() {
    let run = scan("time,message\n03/11/2025 06:00,E0311 06:00:00.000000 1 a.go:1] all quiet\n");
    assert!(run.stderr.contains("line 2: the time 03/11/2025 06:00 is ambiguous"), "{run:#?}");
}
