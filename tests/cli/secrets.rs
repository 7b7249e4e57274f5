//! No secret reaches an output, whatever its key is called.

use nodehound::demo::SampleNode;
use nodehound::demo::sample::{CONFLIST, VERSIONLESS_CONFLIST};
use nodehound::model::ChangeKind::FixPlanned;

use crate::harness::{Daemon, Run, command, on, scan};

const SECRET: &str = "hunter2";
const FAULT: &str = "mkdir /var/lib/containerd/tmpmounts/m1: no space left on device";

#[test]
fn a_line_shows_its_fault_and_none_of_its_secrets() {
    for line in [
        "E0102 03:04:05.000006 7 kuberuntime_manager.go:9] container &Container{Name:db,Args:[hunter2],\
         Env:[]EnvVar{EnvVar{Name:SESAME,Value:hunter2,},},} start failed in pod db_shop(1f): FAULT",
        r#"E0102 03:04:05.000006 7 log.go:9] "ExecSync cmd from runtime service failed" err="FAULT" cmd=["psql","hunter2"]"#,
        "saving {User:admin Sesame:hunter2}: FAULT",
        r#"saving &main.Config{User:"admin", Sesame:"hunter2"}: FAULT"#,
        "annotations map[example.com/sesame:hunter2]: FAULT",
        r#"level=error msg="conf {\"type\":\"vpn\",\"sesame\":[\"hunter2\"]}" error="FAULT""#,
        r#"{"level":"error","request":{"sesame":"hunter2"},"sesame":"hunter2","cause":"FAULT"}"#,
        r#""Args":["hunter2"] FAULT"#,
        "running with DATABASE_DSN=hunter2: FAULT",
        r#"Get "https://store.example/blob?sesame=hunter2": FAULT"#,
        "https://hunter2@git.example/a redis://:hunter2@cache root:hunter2@tcp(db:3306)/k3s: FAULT",
    ] {
        let line = line.replace("FAULT", FAULT);
        let run = scan(&line);
        assert!(run.open()[0].evidence[0].text.contains(FAULT), "{run:#?}");
        for arguments in ["scan -", "scan -o json -", "scan --lines -"] {
            let run = Run::with_input(&mut command(arguments.split(' ')), line.as_bytes());
            assert!(run.stdout.contains("DiskFull") && !run.stdout.contains(SECRET), "{run:#?}");
        }
    }
}

#[test]
fn a_config_that_a_runtime_prints_shows_only_harmless_values() {
    let run = scan(
        "Error validating CNI config list {\n  \"type\": \"vpn\",\n  \"sesame\": \"hunter2\"\n}\n\
         : [plugin vpn does not support config version \"\"]",
    );
    assert!(run.open()[0].evidence[1].text.contains(r#""type": "vpn""#) && !run.stdout.contains(SECRET));
}

#[test]
fn a_repairs_diff_shows_the_edit_and_no_secret_beside_it() {
    let node = SampleNode::new().unwrap();
    let secrets = r#"{
  "pass": "hunter2", "psk": "hunter2", "auth": "hunter2==", "sesame": {"list": ["hunter2"]},"#;
    node.write(CONFLIST, VERSIONLESS_CONFLIST.replacen('{', secrets, 1)).unwrap();
    let planned = Daemon::start(&node, "").expect(FixPlanned, "CniVersionMissing").fix.unwrap().diff;
    let commands = ["fix", "fix -o json", "fix --yes"].map(|line| on(&node, line).stdout);
    for shown in commands.iter().chain([&planned]) {
        assert!(shown.contains("0.3.1") && shown.contains("sesame") && !shown.contains(SECRET), "{shown}");
    }
}
