//! The daemon's life: its state, its lock, reloads and outputs.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use nix::sys::signal::Signal;
use nodehound::demo::{SampleNode, sample};
use nodehound::model::ChangeKind::{Opened, Resolved};

use crate::harness::{Daemon, Run, command_on, nodehound, on, status, wait_until};

const SWAP: &str = "failed to run Kubelet: running with swap on is not supported, please disable swap!\n";

fn break_config(node: &SampleNode) -> Vec<u8> {
    let good = fs::read(node.path(sample::CONFLIST)).unwrap();
    node.write(sample::CONFLIST, "{").unwrap();
    good
}

fn get(port: u16, request: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.write_all(format!("{request} HTTP/1.1\r\nHost: node\r\n\r\n").as_bytes())?;
    std::io::read_to_string(stream)
}

#[test]
fn the_demo_opens_repairs_and_resolves_its_incidents() {
    let run = nodehound(["demo"]);
    assert_eq!(run.code, Some(0), "{run:#?}");
    for label in ["CRITICAL", "FIXED", "RESOLVED"] {
        for reason in ["HostnameDrift", "CniVersionMissing"] {
            assert!(run.stdout.contains(&format!("{label} {reason}")), "{}", run.stdout);
        }
    }
    assert!(
        run.stdout.contains("60-hardening.conf sets it") && run.stdout.contains("RESOLVED PodForwardingOff")
    );
}

#[test]
fn a_kill_loses_no_problem_and_a_restart_repeats_none() {
    let node = SampleNode::new().unwrap();
    let mut daemon = Daemon::start(&node, "");
    node.log(SWAP).unwrap();
    daemon.expect(Opened, "SwapEnabled");
    let good = break_config(&node);
    daemon.expect(Opened, "CniConfigInvalid");
    let state = node.dir().join("state");
    wait_until("both to be saved as shown", || {
        let saved = fs::read_to_string(state.join("checkpoint.json")).unwrap_or_default();
        saved.contains("CniConfigInvalid\",\"severity") && fs::read(state.join("shown")).unwrap()[0] == 2
    });
    drop(daemon);

    let mut daemon = Daemon::start(&node, "");
    let open = status(&node).open();
    assert_eq!(
        open.iter().map(|problem| (&*problem.reason, problem.count)).collect::<Vec<_>>(),
        [("SwapEnabled", 1), ("CniConfigInvalid", 1)]
    );
    node.write(sample::CONFLIST, good).unwrap();
    daemon.expect(Resolved, "CniConfigInvalid");
    assert_eq!(daemon.seen.len(), 1);
}

#[test]
fn stops_kills_and_reloads_in_a_storm_count_each_line_once() {
    const ROUNDS: u64 = 12;
    const LINES: u64 = 3000;
    let node = SampleNode::new().unwrap();
    let count = || status(&node).open().first().map_or(0, |problem| problem.count);
    let mut daemon = Daemon::start(&node, "");
    for (round, signal) in
        (0..ROUNDS).zip([Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL].into_iter().cycle())
    {
        node.log(&SWAP.repeat(LINES as usize)).unwrap();
        wait_until("the storm to be under way", || count() > round * LINES);
        daemon.signal(signal);
        if signal != Signal::SIGHUP {
            daemon.process.child.wait().unwrap();
            daemon = Daemon::start(&node, "");
        }
    }
    node.log("PLEG is not healthy: pleg was last seen active 3m5s ago; threshold is 3m0s\n").unwrap();
    let checkpoint = || fs::read_to_string(node.dir().join("state/checkpoint.json")).unwrap();
    wait_until("the last line to be read", || {
        daemon.signal(Signal::SIGTERM);
        daemon.process.child.wait().unwrap();
        let is_read = checkpoint().contains("PlegUnhealthy");
        daemon = Daemon::start(&node, "");
        is_read
    });
    assert_eq!(count(), ROUNDS * LINES);
}

#[test]
fn a_history_that_is_damaged_or_no_file_stops_nothing() {
    let noise: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(1 << 20).collect();
    type Damage<'a> = &'a dyn Fn(&std::path::Path);
    let damages: [(Damage, bool); 3] = [
        (&|path| fs::write(path, &noise).unwrap(), true),
        (&|path| fs::create_dir(path).unwrap(), false),
        (&|path| nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRWXU).unwrap(), false),
    ];
    for (damage, is_mended) in damages {
        let node = SampleNode::new().unwrap();
        fs::create_dir(node.dir().join("state")).unwrap();
        damage(&node.dir().join("state/history.jsonl"));
        let mut daemon = Daemon::start(&node, "");
        let good = break_config(&node);
        daemon.expect(Opened, "CniConfigInvalid");
        node.write(sample::CONFLIST, good).unwrap();
        daemon.expect(Resolved, "CniConfigInvalid");
        match is_mended {
            true => wait_until("the history", || on(&node, "history").stdout.contains("CniConfigInvalid")),
            false => daemon.wait_for_stderr("cannot write the history"),
        }
    }
}

#[test]
fn damaged_state_is_set_aside_with_a_warning() {
    for content in [r#"{"version": 1, "tra"#, r#"{"version": 99}"#] {
        let node = SampleNode::new().unwrap();
        let state = node.dir().join("state");
        fs::create_dir(&state).unwrap();
        fs::write(state.join("checkpoint.json"), content).unwrap();
        Daemon::start(&node, "").wait_for_stderr("set aside as");
        assert_eq!(fs::read_to_string(state.join("checkpoint.json.damaged")).unwrap(), content);
    }
}

#[test]
fn a_copy_of_the_state_on_another_machine_starts_afresh() {
    let node = SampleNode::new().unwrap();
    let mut daemon = Daemon::start(&node, "");
    node.log(SWAP).unwrap();
    daemon.expect(Opened, "SwapEnabled");
    daemon.signal(Signal::SIGTERM);
    assert!(daemon.process.child.wait().unwrap().success());

    node.write(sample::KUBELET_LOG, "").unwrap();
    node.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n").unwrap();
    Daemon::start(&node, "").wait_for_stderr("another machine's");

    let _daemon = Daemon::start(&node, "");
    assert_eq!(status(&node).open(), []);
}

#[test]
fn a_second_daemon_is_refused_and_a_standby_takes_turns() {
    let node = SampleNode::new().unwrap();
    let mut standby = Daemon::start(&node, "--standby");
    let mut first = Daemon::spawn(&mut command_on(&node, "run"));
    standby.wait_for_stderr("standing by");
    on(&node, "run").assert_refused(&format!("pid {},", first.process.child.id()));
    let good = break_config(&node);
    first.expect(Opened, "CniConfigInvalid");
    first.signal(Signal::SIGTERM);
    first.process.child.wait().unwrap();

    node.write(sample::CONFLIST, good).unwrap();
    standby.expect(Resolved, "CniConfigInvalid");
    assert_eq!(standby.seen.len(), 1);
}

#[test]
fn a_reload_takes_a_good_config_and_keeps_the_old_for_a_bad_one() {
    let node = SampleNode::new().unwrap();
    let mut daemon = Daemon::start(&node, "");
    let drop_in = node.dir().join("config.d/a.toml");
    fs::create_dir(drop_in.parent().unwrap()).unwrap();
    fs::write(&drop_in, "silense = []").unwrap();
    daemon.signal(Signal::SIGHUP);
    daemon.wait_for_stderr("a.toml:1: unknown key `silense`");
    node.log(SWAP).unwrap();
    daemon.expect(Opened, "SwapEnabled");

    fs::write(&drop_in, "silence = ['SwapEnabled']").unwrap();
    let is_refusal_shown = || status(&node).report().checked.iter().any(|row| row.detail.contains("silense"));
    assert!(is_refusal_shown());
    daemon.signal(Signal::SIGHUP);
    daemon.expect(nodehound::model::ChangeKind::Silenced, "SwapEnabled");
    assert!(!is_refusal_shown());
    break_config(&node);
    daemon.expect(Opened, "CniConfigInvalid");
}

#[test]
fn the_conf_directory_may_be_absent_at_first_and_be_made_again() {
    let node = SampleNode::new().unwrap();
    let good = fs::read(node.path(sample::CONFLIST)).unwrap();
    fs::remove_dir_all(node.path("/etc/cni")).unwrap();
    let mut daemon = Daemon::start(&node, "--set holds.absent=0s");
    for _ in 0..2 {
        daemon.expect(Opened, "CniConfigMissing");
        node.write(sample::CONFLIST, &good).unwrap();
        daemon.expect(Resolved, "CniConfigMissing");
        fs::remove_dir_all(node.path("/etc/cni")).unwrap();
    }
}

#[test]
fn a_change_that_inotify_drops_is_seen_all_the_same() {
    let node = SampleNode::new().unwrap();
    let mut daemon = Daemon::start(&node, "");
    let queue: usize =
        fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    // The kernel merges equal events in a row, so two files take turns.
    let mut files = ["a", "b"].map(|name| fs::File::create(node.path("/etc/cni/net.d").join(name)).unwrap());
    daemon.signal(Signal::SIGSTOP);
    (0..queue + 100).for_each(|turn| files[turn % 2].write_all(b"x").unwrap());
    break_config(&node);
    daemon.signal(Signal::SIGCONT);
    daemon.expect(Opened, "CniConfigInvalid");
}

#[test]
fn a_port_in_use_is_a_warning_and_idle_clients_shut_nobody_out() {
    let (node, squatter) = (SampleNode::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = squatter.local_addr().unwrap().port();
    let mut daemon = Daemon::start(&node, &format!("--set http.listen=127.0.0.1:{port}"));
    daemon.wait_for_stderr("cannot listen on");
    drop(squatter);
    node.log(SWAP).unwrap();
    daemon.expect(Opened, "SwapEnabled");
    wait_until("the port to be taken", || status(&node).code == Some(1) && get(port, "GET /readyz").is_ok());

    let mut idle: Vec<_> = (0..100).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
    for (request, expected) in [
        ("GET /healthz", "200 OK"),
        ("GET /problems", r#""reason":"SwapEnabled""#),
        (
            "GET /metrics",
            r#"nodehound_problem{reason="SwapEnabled",severity="critical",condition="KubeletOrRuntimeProblem"} 1"#,
        ),
        ("GET /metrics", r#"nodehound_occurrences_total{reason="SwapEnabled"} 1"#),
        ("POST /problems", "405"),
        ("GET /other", "404"),
    ] {
        let answer = get(port, request).unwrap();
        assert!(answer.contains(expected), "{answer}");
    }
    assert_eq!(idle[0].read(&mut [0]).unwrap_or(0), 0, "the oldest client is let go");
}

#[test]
fn a_blocked_or_closed_stdout_does_not_stop_the_watch() {
    for blocked in [true, false] {
        let node = SampleNode::new().unwrap();
        let (reader, mut writer) = std::io::pipe().unwrap();
        let size = nix::fcntl::fcntl(&writer, nix::fcntl::FcntlArg::F_GETPIPE_SZ).unwrap();
        writer.write_all(&vec![b'\n'; size as usize]).unwrap();
        let _reader = blocked.then_some(reader);
        let mut child =
            command_on(&node, "run").stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        node.log(SWAP).unwrap();
        break_config(&node);
        let both = |run: Run| run.code == Some(1) && run.open().len() == 2;
        let seen = nodehound::host::wait_until(crate::harness::PATIENCE, || both(status(&node)));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(seen);
    }
}

#[test]
fn a_node_that_has_not_joined_is_silent_until_it_does() {
    let node = SampleNode::new().unwrap();
    let kubeconfig = node.path("/etc/kubernetes/kubelet.conf");
    let credential = fs::read(&kubeconfig).unwrap();
    fs::remove_file(&kubeconfig).unwrap();
    fs::remove_dir_all(node.path("/var/lib/kubelet/pki")).unwrap();
    node.write(
        "/etc/systemd/system/kubelet.service",
        "[Service]\nExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf\n",
    )
    .unwrap();
    break_config(&node);
    let mut daemon = Daemon::start(&node, "--set holds.malformed=0s");
    assert_eq!(status(&node).open(), []);
    assert!(on(&node, "check -o json").reasons().contains(&"CniConfigInvalid".into()));

    node.write("/var/lib/kubelet/pki/kubelet-client-current.pem", include_str!("../../demo/kubelet.crt"))
        .unwrap();
    fs::write(&kubeconfig, credential).unwrap();
    daemon.expect(Opened, "CniConfigInvalid");
}
