//! Script checks in rule files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nodehound::demo::SampleNode;
use nodehound::model::ChangeKind::{Opened, Resolved};

use crate::harness::{Daemon, Run, command, on, put, put_script, status, wait_until};

fn check(node: &SampleNode, id: &str, reason_keys: &str, script_keys: &str, body: &str) -> String {
    let path = put_script(node, id, body);
    let reason = format!("{}{}", id[..1].to_uppercase(), &id[1..]);
    let rules = format!(
        "[[reason]]\nname = '{reason}'\nseverity = 'warning'\nsummary = '{{script}} says {{output}}'\nadvice = '-'\n{reason_keys}
         [[script]]\nid = '{id}'\nreason = '{reason}'\ncommand = ['{path}', 'two words']\ninterval = '1s'\n{script_keys}"
    );
    put(node, &format!("rules.d/{id}.toml"), rules);
    path
}

#[test]
fn a_script_serves_its_hold_by_runs_folds_and_is_in_the_history() {
    let node = SampleNode::new().unwrap();
    let (flag, runs) = (put(&node, "flag", ""), put(&node, "runs", ""));
    let body = format!("[ -e {flag} ] || exit 0; echo >>{runs}; echo \"$1 password=hunter2secret\"; exit 1");
    check(&node, "raid", "hold = { count = 3 }\nexplains = ['Scratch']", "", &body);
    // This one is always under way, so that there are looks between the other's runs.
    check(&node, "slow", "", "timeout = '10m'", "while [ -e \"$0\" ]; do sleep 1; done");
    let scratch = put(&node, "scratch-flag", "fine");
    check(&node, "scratch", "", "", &format!("[ -s {scratch} ]"));
    let mut daemon = Daemon::start(&node, "");

    let opened = daemon.expect(Opened, "Raid").problem;
    assert!(fs::read(&runs).unwrap().len() >= 3);
    assert!(
        opened.summary.starts_with("raid says two words") && !format!("{opened:?}").contains("hunter2"),
        "{opened:?}"
    );
    fs::write(&scratch, "").unwrap();
    wait_until("the symptom to fold", || {
        status(&node).open().iter().any(|problem| !problem.explains.is_empty())
    });
    assert_eq!(status(&node).reasons(), ["Raid"]);

    fs::remove_file(flag).unwrap();
    daemon.expect(Resolved, "Raid");
    wait_until("the history", || {
        on(&node, "history -o json").report().problems.iter().any(|past| past.reason == "Raid")
    });
}

#[test]
fn scripts_that_hang_fork_or_flood_are_ended_and_hide_no_other() {
    let node = SampleNode::new().unwrap();
    let pids = put(&node, "pids", "");
    let fork = format!("sleep 600 & echo $! >>{pids}");
    check(&node, "hangs", "", "timeout = '3s'", &format!("{fork}; wait"));
    check(&node, "forks", "", "", &format!("{fork}; exit 0"));
    check(&node, "floods", "", "", "yes");
    check(&node, "crashes", "", "", "echo oops >&2; exit 7");
    check(&node, "fails", "", "", "echo broken; exit 1");
    let mut summaries: Vec<_> =
        on(&node, "check -o json").open().into_iter().map(|problem| problem.summary).collect();
    summaries.sort();
    assert_eq!(
        summaries,
        [
            "fails says broken",
            "nodehound cannot read script crashes: exit status: 7: oops",
            "nodehound cannot read script floods: it printed too much, and was killed",
            "nodehound cannot read script hangs: it did not end in 3s, and was killed",
        ]
    );
    let pids = fs::read_to_string(pids).unwrap();
    assert_eq!(pids.lines().count(), 2);
    let is_gone = |pid: &str| {
        fs::read_to_string(format!("/proc/{pid}/stat")).ok().is_none_or(|stat| stat.contains(") Z "))
    };
    wait_until("the descendants to end", || pids.lines().all(is_gone));
}

#[test]
fn no_script_runs_that_others_could_change_or_on_a_copy() {
    let node = SampleNode::new().unwrap();
    let mark = node.dir().join("ran");
    let path = check(&node, "open", "", "", &format!("touch {}", mark.display()));
    let copy = Run::of(command(["check", "--root"]).arg(node.path("/")).arg("--config").arg(node.config()));
    assert!(copy.stdout.contains("nothing in a copy is run"), "{copy:#?}");

    fs::set_permissions(&path, fs::Permissions::from_mode(0o757)).unwrap();
    let refused = on(&node, "check -o json").open();
    assert!(refused[0].summary.contains("a user other than root could change it"), "{refused:#?}");
    assert!(!mark.exists());
}

#[test]
fn a_bad_script_entry_names_its_line() {
    let node = SampleNode::new().unwrap();
    for (keys, cause) in [
        ("reason = 'DiskFull'\ncommand = ['true']", "s.toml:4: `command` starts with an absolute path"),
        (
            "reason = 'DiskFul'\ncommand = ['/bin/true']",
            "s.toml:3: unknown reason `DiskFul`; did you mean `DiskFull`?",
        ),
        (
            "reason = 'DiskFull'\ncommand = ['/bin/true']\ninterval = '0s'",
            "s.toml:5: `interval` must be at least 1s",
        ),
        ("reason = 'DiskFull'", "`command` is missing"),
    ] {
        put(&node, "rules.d/s.toml", format!("[[script]]\nid = 's'\n{keys}"));
        Run::of(command(["rules", "test", "--config"]).arg(node.config())).assert_refused(cause);
    }
}
