//! node-problem-detector's files, on the sample node. The journal and the API server are in the lab's tests.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::Command;

use jiff::Timestamp;
use nix::sys::signal::Signal;
use nodehound::demo::SampleNode;
use nodehound::model::ChangeKind::{Opened, Resolved};
use nodehound::store::Checkpoint;
use serde_json::{Value, json};

use crate::harness::{Daemon, PROJECT, Run, command, on, put, put_script, status, wait_until};

const ARRAY_LOG: &str = "/var/log/array.log";
const EXT4_ERROR: &str =
    "EXT4-fs error (device vdb1): ext4_lookup:1785: inode #77: comm tar: deleted inode referenced: 90";

fn node_with(fixtures: &[&str]) -> SampleNode {
    let node = SampleNode::new().unwrap();
    for name in fixtures {
        put(
            &node,
            &format!("rules.d/{name}.json"),
            fs::read(format!("{PROJECT}/fixtures/npd/{name}.json")).unwrap(),
        );
    }
    node.write("/proc/sys/kernel/random/boot_id", "first").unwrap();
    node
}

fn configured(node: &SampleNode, line: &str) -> Command {
    let mut command = command(line.split(' '));
    command.arg("--config").arg(node.config());
    command
}

fn append(node: &SampleNode, path: &str, text: &str) {
    File::options()
        .append(true)
        .create(true)
        .open(node.path(path))
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
}

fn log(node: &SampleNode, path: &str, message: &str) {
    append(
        node,
        path,
        &format!("[{}] arrayd: {message}\n", Timestamp::now().strftime("%d/%b/%Y %T%.3f +0000")),
    );
}

/// The binary under node-problem-detector's name, on two free ports.
struct Npd {
    daemon: Daemon,
    ports: [u16; 2],
}

impl Npd {
    fn start(node: &SampleNode, flags: &[&str]) -> Self {
        let ports = [(); 2]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|free| free.local_addr().unwrap().port());
        let mut command =
            command(["--logtostderr", "-v=2", "--vmodule", "x=3", "--enable-k8s-exporter=false"]);
        command.arg0("/node-problem-detector").args(flags).args(node.flags()).env("SITE", "oslo");
        let daemon = Daemon::spawn(
            command.args([format!("--port={}", ports[0]), format!("--prometheus-port={}", ports[1])]),
        );
        wait_until("the daemon to answer", || status(node).code != Some(2));
        Self { daemon, ports }
    }

    fn request(&self, port: usize, request: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.ports[port])).unwrap();
        stream.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        io::read_to_string(stream).unwrap().split_once("\r\n\r\n").unwrap().1.into()
    }

    fn condition(&self, name: &str) -> Value {
        let all: Vec<Value> = serde_json::from_str(&self.request(0, "GET /conditions")).unwrap();
        all.into_iter().find(|held| held["type"] == name).unwrap_or_default()
    }

    #[track_caller]
    fn wait_for(&self, name: &str, status: &str) -> Value {
        wait_until(&format!("{name} to be {status}"), || self.condition(name)["status"] == status);
        self.condition(name)
    }

    fn has_series(&self, series: &str) -> bool {
        self.request(1, "GET /metrics").lines().any(|line| line == series)
    }

    #[track_caller]
    fn wait_for_count(&self, reason: &str, count: u32) {
        let series = format!(r#"problem_counter{{reason="{reason}"}} {count}"#);
        wait_until(&series, || self.has_series(&series));
    }

    fn stop(mut self) {
        self.daemon.signal(Signal::SIGTERM);
        assert!(self.daemon.process.child.wait().unwrap().success());
    }
}

#[test]
fn a_condition_outlasts_restarts_and_ends_by_command_pattern_or_reboot() {
    let node = node_with(&["array-filelog"]);
    log(&node, ARRAY_LOG, "slot 9 has failed in a rehearsal");
    let npd = Npd::start(&node, &[]);
    assert_eq!(
        (npd.request(0, "GET /healthz"), &npd.condition("ShelfProblem")["reason"]),
        ("ok".into(), &json!("ShelfIsWhole"))
    );
    assert!(npd.has_series(r#"problem_gauge{reason="ShelfDegraded",type="ShelfProblem"} 0"#));
    assert_eq!(status(&node).reasons(), [""; 0]);

    log(&node, ARRAY_LOG, "slot 2 has failed");
    log(&node, ARRAY_LOG, "slot 3 has failed");
    let set = npd.wait_for("ShelfProblem", "True");
    assert_eq!((&set["reason"], &set["message"]), (&json!("ShelfDegraded"), &json!("slot 2 has failed")));
    npd.stop();
    assert_eq!(on(&node, "check -o json").reasons(), ["ShelfDegraded"]);

    let mut npd = Npd::start(&node, &[]);
    assert_eq!(npd.condition("ShelfProblem"), set);
    assert!(npd.has_series(r#"problem_gauge{reason="ShelfDegraded",type="ShelfProblem"} 1"#));
    assert_eq!(npd.request(0, "DELETE /conditions/ShelfProblem"), "read-only\n");
    Run::of(&mut configured(&node, "clear ShelfProblm")).assert_refused("did you mean `ShelfProblem`?");
    assert_eq!(Run::of(&mut configured(&node, "clear ShelfProblem")).stdout, "Cleared ShelfProblem.\n");
    npd.daemon.expect(Resolved, "ShelfDegraded");
    assert_eq!(npd.daemon.reasons(Opened), [""; 0]);

    log(&node, ARRAY_LOG, "slot 4 has failed");
    npd.wait_for("ShelfProblem", "True");
    log(&node, ARRAY_LOG, "rebuild is complete");
    assert_eq!(npd.wait_for("ShelfProblem", "False")["message"], "every disk answers");

    log(&node, ARRAY_LOG, "slot 5 has failed");
    npd.wait_for_count("ShelfDegraded", 3);
    npd.stop();
    node.write("/proc/sys/kernel/random/boot_id", "second").unwrap();
    let npd = Npd::start(&node, &[]);
    log(&node, ARRAY_LOG, "slot 1 is slow");
    npd.wait_for_count("ShelfSlow", 1);
    assert_eq!(npd.condition("ShelfProblem")["status"], "False");
}

#[test]
fn no_line_of_a_file_is_lost_or_repeated() {
    let node = node_with(&["array-filelog"]);
    let (path, rotated) = (node.path(ARRAY_LOG), node.path("/var/log/array.log.1"));
    let mut npd = Npd::start(&node, &[]);
    npd.daemon.expect(Opened, "SourceUnreadable");
    (0..100).for_each(|slot| log(&node, ARRAY_LOG, &format!("slot {slot} is slow")));
    npd.wait_for_count("ShelfSlow", 100);
    npd.daemon.expect(Resolved, "SourceUnreadable");
    // A rotated file is known by the saved place, and a count does not wait for the disk.
    wait_until("the place to be saved", || {
        let saved = fs::read_to_string(node.dir().join("state/checkpoint.json")).unwrap_or_default();
        saved.contains("is_within_line") && !saved.contains(r#""fingerprint":"""#)
    });
    drop(npd);

    log(&node, ARRAY_LOG, "slot 1 is slow while it is down");
    fs::rename(&path, &rotated).unwrap();
    log(&node, ARRAY_LOG, "slot 2 is slow in the next file");
    let npd = Npd::start(&node, &[]);
    npd.wait_for_count("ShelfSlow", 102);

    npd.daemon.signal(Signal::SIGHUP);
    npd.daemon.wait_for_stderr("reloaded");
    fs::copy(&path, &rotated).unwrap();
    fs::write(&path, "").unwrap();
    log(&node, ARRAY_LOG, "slot 3 is slow after a truncation, in a line that is longer than the last");
    log(&node, ARRAY_LOG, "slot 4 has failed");
    npd.wait_for("ShelfProblem", "True");
    assert!(npd.has_series(r#"problem_counter{reason="ShelfSlow"} 103"#));
}

#[test]
fn kernel_records_count_once_and_a_rule_file_can_recover_them() {
    let node = node_with(&["kernel"]);
    put(
        &node,
        "rules.d/fan.toml",
        "[[rule]]\nid = 'fan'\nrecovers = ['FanStopped']\npattern = 'the fan was replaced'",
    );
    let micros = || std::time::Duration::from(nix::time::ClockId::CLOCK_MONOTONIC.now().unwrap()).as_micros();
    node.write("/dev/kmsg", format!("3,7,{},-;{EXT4_ERROR}\nnonsense\n", micros())).unwrap();
    let npd = Npd::start(&node, &[]);
    npd.wait_for_count("DiskDamage", 1);
    npd.stop();
    append(&node, "/dev/kmsg", &format!("2,8,{},-;fan2: stalled\n", micros()));
    let npd = Npd::start(&node, &[]);
    npd.wait_for("FanProblem", "True");
    assert!(npd.has_series(r#"problem_counter{reason="DiskDamage"} 1"#));
    node.log("the fan was replaced\n").unwrap();
    npd.wait_for("FanProblem", "False");
}

#[test]
fn a_fault_that_both_kinds_of_rule_see_is_one_problem() {
    let node = node_with(&["kernel"]);
    let log = format!(
        "May  4 10:00:00 n1 kernel: {EXT4_ERROR}\nMay  4 10:00:01 n1 kernel: INFO: task jbd2/vdb1-8:311 blocked for more than 122 seconds.\n\
         May  4 10:00:02 n1 kernel: fan1: stalled\nMay  4 10:00:03 n1 cron[5]: fan2: stalled\n"
    );
    let mut found = Run::with_input(&mut configured(&node, "scan -o json -"), log.as_bytes()).open();
    found.sort_by_key(|problem| problem.reason.clone());
    let outline: Vec<_> =
        found.iter().map(|problem| (&*problem.reason, problem.count, problem.explains.len())).collect();
    assert_eq!(outline, [("FanStopped", 1, 0), ("FilesystemErrors", 1, 1), ("TaskHung", 1, 0)]);

    let ours = "[[reason]]\nname = 'DiskLost'\nseverity = 'critical'\nsummary = '-'\nadvice = '-'
        [[rule]]\nid = 'lost'\nreason = 'DiskLost'\npattern = 'slot \\d+ has failed'";
    let node = node_with(&["array-filelog"]);
    put(&node, "rules.d/ours.toml", ours);
    node.write(ARRAY_LOG, "").unwrap();
    let mut npd = Npd::start(&node, &["--set", "files.paths=/var/log/array.log"]);
    self::log(&node, ARRAY_LOG, "slot 2 has failed");
    npd.wait_for("ShelfProblem", "True");
    wait_until("it to fold", || status(&node).open().iter().any(|problem| !problem.explains.is_empty()));
    npd.daemon.expect(Opened, "DiskLost");
    assert_eq!(
        (status(&node).reasons(), npd.daemon.reasons(Opened)),
        (vec!["DiskLost".into()], vec!["DiskLost"])
    );
}

#[test]
fn scan_joins_lines_follows_recoveries_and_points_out_near_misses() {
    let node = node_with(&["array-journald"]);
    let lines = [
        "controller panic",
        "cause: heat",
        "slot 1 has failed",
        "rebuild is complete",
        "slot 2 has failed at last",
    ];
    let log: String = lines
        .iter()
        .zip(10..)
        .map(|(line, second)| format!("May  4 10:00:{second} n1 arrayd[9]: {line}\n"))
        .collect();
    let scanned = Run::with_input(&mut configured(&node, "scan -o json -"), log.as_bytes());
    assert_eq!(
        scanned.open()[0].summary,
        "array-monitor reports: controller panic cause: heat; call the vendor"
    );
    assert_eq!((scanned.open().len(), scanned.report().problems.len()), (1, 2), "{scanned:#?}");
    assert!(
        scanned.stderr.contains("rules[2]: the pattern misses this line only because it must reach the end"),
        "{scanned:#?}"
    );
    let verdicts = Run::with_input(&mut configured(&node, "scan --lines -"), log.as_bytes()).stdout;
    assert!(verdicts.contains(":2: ArrayPanic") && verdicts.contains(":3: ArrayDegraded"), "{verdicts}");
}

#[test]
fn plugins_give_node_problem_detectors_statuses_and_messages() {
    let node = node_with(&[]);
    let code = put(&node, "code", "0");
    let script =
        put_script(&node, "plugin/tell", &format!("echo \"  $1 in $SITE, and more\"; exit $(cat {code})"));
    let open = put(&node, "plugin/open", "#!/bin/sh\n");
    fs::set_permissions(&open, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    let rule = |name: &str, path: &str, arguments: &[&str]| json!({"type": "permanent", "condition": name, "reason": format!("{name}_bad"), "path": path, "args": arguments});
    let mut hangs = rule("Hangs", "/bin/sleep", &["600"]);
    hangs["timeout"] = "200ms".into();
    let conditions =
        ["Tells", "Hangs", "Open"].map(|name| json!({"type": name, "reason": "Fine", "message": "well"}));
    let monitor = json!({
        "plugin": "custom",
        "pluginConfig": {"invoke_interval": "200ms", "timeout": "30s", "max_output_length": 27},
        "source": "site",
        "conditions": conditions,
        "rules": [rule("Tells", "./plugin/tell", &["the pump is dry"]), hangs, rule("Open", &open, &[]), {"type": "temporary", "reason": "Passing", "path": script}],
    });
    let plugins =
        format!("--config.custom-plugin-monitor={0},{0}", put(&node, "site.json", monitor.to_string()));
    let mut npd =
        Npd::start(&node, &[&plugins, "--config.system-stats-monitor", "fixtures/npd/statistics.json"]);
    assert_eq!(npd.wait_for("Hangs", "Unknown")["message"], "Timeout when running plugin");
    assert_eq!(npd.wait_for("Open", "Unknown")["message"], "Error in starting plugin. P");
    assert!(npd.has_series(r#"problem_counter{reason="Passing"} 0"#));

    for (exit, status, reason, message) in [
        ("1", "True", "Tells_bad", "the pump is dry in oslo, an"),
        ("3", "Unknown", "Fine", "the pump is dry in oslo, an"),
        ("0", "False", "Fine", "well"),
    ] {
        fs::rename(put(&node, "next", exit), &code).unwrap();
        let held = npd.wait_for("Tells", status);
        assert_eq!((&held["reason"], &held["message"]), (&json!(reason), &json!(message)));
    }
    npd.daemon.expect(Resolved, "TellsBad");
    assert!(npd.has_series(r#"problem_counter{reason="Tells_bad"} 1"#));
    assert_eq!(npd.daemon.stderr().matches("node_exporter's job").count(), 1);
}

#[test]
fn rules_test_passes_good_files_and_points_out_what_can_never_match() {
    let node = node_with(&["array-journald", "array-filelog", "kernel", "helpers", "statistics"]);
    put(&node, "rules.d/notes.json", "not even JSON");
    let test = || Run::of(&mut configured(&node, "rules test --set rules.built-in=false"));
    let good = test();
    assert!(good.code == Some(0) && good.stdout.ends_with("3 passed, 0 failed\n"), "{good:#?}");

    for (rule, cause) in [
        (json!({"pattern": "^fan stalled"}), "write `(?m)^`"),
        (json!({"pattern": "cost: 5$ each"}), "after `$`"),
        (json!({"pattern": "a\\nb\\nc\\nd"}), "it spans 4 lines, and `bufferSize` is 3"),
        (json!({"pattern": "stalled: "}), "it ends in a space"),
        (json!({"pattern": "stalled\\n"}), "it ends in a line break"),
        (json!({"pattern": "stalled", "matches": ["stalled again"]}), "it does not match: stalled again"),
        (json!({"pattern": "stalled", "type": "permanent", "condition": "Fan"}), "does not declare Fan"),
    ] {
        let mut whole = json!({"type": "temporary", "reason": "Fan"});
        whole.as_object_mut().unwrap().extend(rule.as_object().unwrap().clone());
        put(
            &node,
            "rules.d/bad.json",
            json!({"plugin": "kmsg", "bufferSize": 3, "rules": [whole]}).to_string(),
        );
        let bad = test();
        assert!(
            bad.code == Some(1)
                && bad.stdout.contains("bad.json: rules[0] (Fan): ")
                && bad.stdout.contains(cause),
            "{bad:#?}"
        );
    }
    let scanned = Run::with_input(&mut configured(&node, "scan -"), b"hello\n");
    assert!(scanned.stderr.contains("it can never fire"), "{scanned:#?}");
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let node = node_with(&[]);
    for (text, cause) in [
        (r#"{"plugin": "kmsg",}"#, "m.json: it is not JSON: trailing comma at line 1"),
        (r#"{"plugin": "syslog"}"#, r#"unknown `plugin` "syslog""#),
        (r#"{"plugin": "journald"}"#, "pluginConfig: `source` is missing"),
        (r#"{"plugin": "kmsg", "lookback": "1d"}"#, r#"`lookback`: "1d" is not a duration"#),
        (r#"{"plugin": "kmsg", "bufferSize": "10"}"#, "`bufferSize` must be a whole number"),
        (
            r#"{"plugin": "kmsg", "rules": [{"pattern": "a(?!b)"}]}"#,
            "rules[0]: bad regular expression in `pattern`",
        ),
        (r#"{"plugin": "kmsg", "conditions": [{"type": "Ready"}]}"#, "`Ready` belongs to the kubelet"),
        (r#"{"plugin": "custom", "rules": [{"path": "/a", "invoke_interval": "0s"}]}"#, "more than zero"),
    ] {
        put(&node, "rules.d/m.json", text);
        Run::of(&mut configured(&node, "rules test")).assert_refused(cause);
    }
}

#[test]
fn a_stored_ledger_loses_nothing() {
    let stored = fs::read(format!("{PROJECT}/fixtures/state/v2-npd/checkpoint.json")).unwrap();
    let loaded = serde_json::to_value(Checkpoint::parse(&stored).unwrap()).unwrap();
    let ledger = &serde_json::from_slice::<Value>(&stored).unwrap()["npd"];
    assert!(ledger["events"].as_array().unwrap().len() > 1);
    assert!(crate::stored::keeps(&loaded["npd"], ledger));
}
