//! Nodes, order and episodes, with the built-in rules, in `scan`, `check` and the daemon.

use std::fs;
use std::path::Path;

use nodehound::demo::{SampleNode, sample};
use nodehound::model::ChangeKind::{FixFailed, Fixed, Opened, Resolved};
use nodehound::model::{Problem, State};

use crate::harness::{Daemon, PROJECT, Run, command, on, scan};

const NOT_READY: &str =
    "Container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady";
const DISK_FULL: &str = "write /var/lib/kubelet/pods/p/etc-hosts: no space left on device";

/// A kubelet's line every 5 s, in journalctl's short-iso form.
fn lines(host: &str, seconds: std::ops::Range<i64>, text: &str) -> String {
    let line = |second| {
        let time = jiff::Timestamp::from_second(1_714_557_600 + second).unwrap();
        format!("{} {host} kubelet[7]: {text}\n", time.strftime("%Y-%m-%dT%H:%M:%S+0000"))
    };
    seconds.step_by(5).map(line).collect()
}

fn scan_files(files: &[(&str, &str)]) -> Vec<Problem> {
    let dir = tempfile::tempdir().unwrap();
    for (name, content) in files {
        fs::create_dir_all(dir.path().join(name).parent().unwrap()).unwrap();
        fs::write(dir.path().join(name), content).unwrap();
    }
    Run::of(command(["scan", "-o", "json"]).arg(dir.path())).report().problems
}

fn told(problems: &[Problem]) -> Vec<String> {
    let tell = |problem: &Problem| {
        format!("{} {} {:?}", problem.node.as_deref().unwrap_or("-"), problem.reason, problem.state)
    };
    problems.iter().map(tell).collect()
}

#[test]
fn one_late_line_is_a_problem_of_its_own() {
    let log = lines("a", 0..3600, NOT_READY)
        + &lines("a", 3600..3601, DISK_FULL)
        + &lines("a", 3600..14_400, NOT_READY);
    assert_eq!(told(&scan(log).report().problems), ["a NetworkPluginNotReady Open", "a DiskFull Resolved"]);
}

#[test]
fn one_nodes_recovery_does_not_close_anothers_fault() {
    let ready = "Recording NodeReady event message for node b";
    let klog = |second: u32, text| {
        format!("E0501 10:{:02}:{:02}.000000 7 kubelet.go:1] {text}\n", second / 60, second % 60)
    };
    let outage: String = (0..600).step_by(5).map(|second| klog(second, NOT_READY)).collect();
    let in_directories =
        scan_files(&[("nodes/a/kubelet.log", &outage), ("nodes/b/kubelet.log", &klog(900, ready))]);
    assert_eq!(told(&in_directories), ["a NetworkPluginNotReady Open"]);

    let in_one_syslog =
        lines("node1.east.example", 0..600, NOT_READY) + &lines("node1.west.example", 600..601, ready);
    assert_eq!(
        told(&scan(in_one_syslog).report().problems),
        ["node1.east.example NetworkPluginNotReady Open"]
    );
}

#[test]
fn a_pods_log_explains_only_its_own_nodes_symptom() {
    let symptom =
        r#"plugin type="flannel" failed (add): open /run/flannel/subnet.env: no such file or directory"#;
    let cause = "2024-05-01T10:00:01Z stderr F Error registering network: failed to acquire lease: node \"b\" pod cidr not assigned\n";
    let problems = scan_files(&[
        ("a/var/log/syslog", &lines("a", 0..200, symptom)),
        ("b/var/log/syslog", &lines("b", 0..200, symptom)),
        ("b/var/log/pods/kube-flannel_flannel-x_1/kube-flannel/0.log", cause),
    ]);
    assert_eq!(told(&problems), ["a FlannelSubnetEnvMissing Open", "b PodCidrNotAssigned Open"]);
}

#[test]
fn the_end_of_a_rotated_file_is_not_the_end_of_the_log() {
    let quiet = lines("a", 600..18_000, "all quiet");
    assert_eq!(
        scan_files(&[("kubelet.log.1", &lines("a", 570..600, NOT_READY)), ("kubelet.log", &quiet)]),
        []
    );
    let outage = scan_files(&[("kubelet.log.1", &lines("a", 0..600, NOT_READY)), ("kubelet.log", &quiet)]);
    assert_eq!(told(&outage), ["a NetworkPluginNotReady Resolved"]);
}

#[test]
fn outages_on_three_days_are_three_episodes() {
    let day = |day: i64| lines("a", day * 86_400..day * 86_400 + 200, NOT_READY);
    let problems =
        scan(day(0) + &day(1) + &day(2) + &lines("a", 300_000..300_001, "all quiet")).report().problems;
    let times: Vec<_> = problems
        .iter()
        .map(|problem| format!("{} {}", problem.first_seen.unwrap(), problem.last_seen.unwrap()))
        .collect();
    assert_eq!(times, [1, 2, 3].map(|day| format!("2024-05-0{day}T10:00:00Z 2024-05-0{day}T10:03:15Z")));
}

#[test]
fn a_mended_problem_does_not_take_the_blame_for_the_next_fault() {
    let next = r#""CreatePodSandbox for pod failed" err="rpc error: code = Unknown desc = failed to reserve sandbox name""#;
    let log = lines("a", 0..100, DISK_FULL) + &lines("a", 200..500, next);
    let open = scan(log).open();
    assert!(open.iter().any(|problem| problem.reason == "PodSandboxFailed"), "{open:#?}");
    assert!(open.iter().all(|problem| problem.explains.is_empty()), "{open:#?}");
}

#[test]
fn a_pods_lines_do_not_displace_what_the_probe_proved() {
    let node = SampleNode::new().unwrap();
    fs::remove_file(node.path(sample::CONFLIST)).unwrap();
    let line = format!(
        "{} stderr F modprobe: FATAL: Module br_netfilter not found in directory /lib/modules/6.1.0\n",
        jiff::Timestamp::now()
    );
    node.write("/var/log/pods/kube-system_any_1/main/0.log", line.repeat(2)).unwrap();
    let mut reasons = on(&node, "check -o json").reasons();
    reasons.sort();
    assert_eq!(reasons, ["CniConfigMissing", "KernelModuleMissing"]);
}

#[test]
fn real_logs_give_the_same_problems_however_they_are_cut_and_ordered() {
    let mut random = fastrand::Rng::with_seed(1);
    let essence = |problems: Vec<Problem>| {
        let essence = |problem: Problem| {
            (problem.reason, problem.state, problem.subject, problem.first_seen, problem.last_seen)
        };
        problems.into_iter().map(essence).collect::<Vec<_>>()
    };
    let logs = fs::read_dir(format!("{PROJECT}/fixtures/logs")).unwrap().map(|entry| entry.unwrap().path());
    let mut logs: Vec<_> = logs.filter(|path| path.extension() == Some("gz".as_ref())).collect();
    logs.sort();
    assert!(logs.len() > 20);
    for path in logs {
        let log =
            std::io::read_to_string(flate2::read::GzDecoder::new(fs::File::open(&path).unwrap())).unwrap();
        // A cut within a record of several lines would make other records of it.
        let starts: Vec<_> = log.match_indices('\n').map(|(at, _)| at + 1).collect();
        let is_record = |at: &&usize| {
            log[**at..].lines().next().is_some_and(|line| line.contains("]: I") || line.contains("]: E"))
        };
        let starts: Vec<_> = starts.iter().filter(is_record).collect();
        let (earlier, later) = log.split_at(*starts[random.usize(..starts.len())]);
        assert_eq!(
            essence(scan_files(&[("a.log", later), ("b.log", earlier)])),
            essence(scan_files(&[("a.log", &log)])),
            "{path:?}"
        );
    }
}

#[test]
fn a_copy_is_judged_at_the_time_when_it_was_made() {
    let node = SampleNode::new().unwrap();
    let certificate = fs::read(format!("{PROJECT}/fixtures/nodes/certificates/year-2026.crt")).unwrap();
    node.write("/var/lib/kubelet/pki/kubelet-client-current.pem", certificate).unwrap();
    let copied_on = |date: &str| {
        node.write("/sos_commands/date/date", date).unwrap();
        Run::of(
            command(["check", "-o", "json", "--config"]).arg(node.config()).arg("--root").arg(node.path("/")),
        )
        .reasons()
    };
    assert!(copied_on("Mon Jun  1 10:00:00 UTC 2026\n").is_empty());
    assert_eq!(copied_on("Tue Jun  1 10:00:00 UTC 2027\n"), ["KubeletCertExpired"]);
}

#[test]
fn an_override_and_a_hostname_that_change_during_one_look_are_no_drift() {
    let node = SampleNode::new().unwrap();
    let unit = "[Service]\nEnvironmentFile=-/etc/default/kubelet\nExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf $ARGS\n";
    node.write("/etc/systemd/system/kubelet.service", unit).unwrap();
    // Discovery asks the runtime for its version after it has read the kubelet's flags.
    let [flags, hostname] =
        ["/etc/default/kubelet", sample::KERNEL_HOSTNAME].map(|path| node.path(path).display().to_string());
    let script = format!(
        "#!/bin/sh\necho ARGS=--hostname-override=worker128 >'{flags}'\necho other >'{hostname}'\necho containerd v1.7.2\n"
    );
    node.write("/etc/default/kubelet", "").unwrap();
    node.write("/usr/bin/containerd", script).unwrap();
    make_executable(&node.path("/usr/bin/containerd"));
    let reasons = on(&node, "check -o json --runtime containerd").reasons();
    assert_eq!(fs::read_to_string(hostname).unwrap(), "other\n", "the change was not staged");
    assert!(!reasons.contains(&"HostnameDrift".into()), "{reasons:?}");
}

fn make_executable(path: &Path) {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn history_has_each_episode_with_its_edit_and_its_repair_after_the_daemon_has_stopped() {
    let node = SampleNode::new().unwrap();
    on(&node, "history").assert_refused("there is no history");
    let good = fs::read(node.path(sample::CONFLIST)).unwrap();
    let mut daemon = Daemon::start(&node, "--set holds.malformed=0s");
    for _ in 0..2 {
        node.write(sample::CONFLIST, r#"{"name": "pods", "psk": "hunter2""#).unwrap();
        daemon.expect(Opened, "CniConfigInvalid");
        crate::harness::wait_until("the edit to be named", || {
            crate::harness::status(&node).open()[0].began_after.is_some()
        });
        node.write(sample::CONFLIST, &good).unwrap();
        daemon.expect(Resolved, "CniConfigInvalid");
    }
    let between = jiff::Timestamp::now();
    node.write(sample::KERNEL_HOSTNAME, "worker128.example.com").unwrap();
    daemon.expect(Opened, "HostnameDrift");
    assert_eq!(on(&node, "history").code, Some(1));
    assert_eq!(on(&node, "fix --yes").code, Some(0));
    daemon.expect(Fixed, "HostnameDrift");
    crate::harness::wait_until("the drift to end", || on(&node, "history").code == Some(0));
    assert!(daemon.reasons(FixFailed).is_empty());
    daemon.signal(nix::sys::signal::Signal::SIGTERM);
    daemon.process.child.wait().unwrap();

    let run = on(&node, "history -o json");
    let history = run.report();
    let reasons: Vec<_> =
        history.problems.iter().map(|problem| (problem.reason.as_str(), problem.state)).collect();
    assert_eq!(
        reasons,
        ["CniConfigInvalid", "CniConfigInvalid", "HostnameDrift"].map(|reason| (reason, State::Resolved))
    );
    for problem in &history.problems[..2] {
        let change = &problem.began_after.as_ref().unwrap().change;
        assert!(
            change.subject == sample::CONFLIST && change.diff.contains("-  \"cniVersion\""),
            "{change:?}"
        );
    }
    assert!(
        history.problems[0].resolved_at < history.problems[1].first_seen && !run.stdout.contains("hunter2")
    );
    assert_eq!(history.repairs.len(), 1);
    assert_eq!(
        on(&node, &format!("history -o json --since {between}")).report().problems,
        history.problems[2..]
    );
    assert_eq!(
        on(&node, &format!("history -o json --until {between}")).report().problems,
        history.problems[..2]
    );
    let text = on(&node, "history").stdout;
    assert!(
        text.contains(&format!("EDIT {} changed", sample::CONFLIST))
            && text.contains("3 episodes (0 still open)"),
        "{text}"
    );
}
