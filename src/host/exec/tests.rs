use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::format::{Format, format};
use super::*;
use crate::host::scratch::Scratch;
use crate::host::{Root, wait_until};

/// No test waits this out unless it fails.
const LONG: Duration = Duration::from_mins(1);
const SHORT: Duration = Duration::from_millis(50);
const LIMITS: Limits = Limits::new(LONG, 1000);

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

#[track_caller]
fn assert_dies(pid: &[u8]) {
    let stat = format!("/proc/{}/stat", str::from_utf8(pid).unwrap().trim().parse::<u32>().unwrap());
    assert!(wait_until(LONG, || fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "))));
}

#[test]
fn a_program_gets_its_input_and_gives_both_outputs() {
    let mut job = Job::start(shell("cat; echo oh >&2; exit 3"), b"request", LIMITS).unwrap();
    let output = job.wait(Instant::now() + LONG).unwrap().unwrap();
    assert_eq!((&*output.stdout, &*output.stderr), (&b"request"[..], &b"oh\n"[..]));
    assert_eq!(output.into_success().unwrap_err().to_string(), "exit status: 3");
    let killed = run(shell("kill -TERM $$"), LIMITS).unwrap();
    assert_eq!(killed.into_success().unwrap_err().to_string(), "killed by SIGTERM");
}

#[test]
fn a_hang_is_ended_even_if_it_ignores_signals_or_closes_its_output() {
    for script in ["trap '' TERM HUP; sleep 600", "exec >&- 2>&-; sleep 600", "kill -STOP $$", "yes >&2"] {
        let output = run(shell(script), Limits { timeout: SHORT, ..LIMITS }).unwrap();
        assert_eq!(output.end, End::TimedOut, "{script}");
    }
}

#[test]
fn a_flood_is_cut_off_but_a_talkative_standard_error_is_not() {
    let flood = run(shell("yes"), LIMITS).unwrap();
    assert_eq!((flood.end, flood.stdout.len()), (End::Flooded, 1000));
    let talk = run(shell("head -c 500000 /dev/zero >&2; head -c 1000 /dev/zero"), LIMITS).unwrap();
    assert_eq!((talk.end, talk.stdout.len(), talk.stderr.len()), (End::Exited(Exit::SUCCESS), 1000, 1000));
}

#[test]
fn what_a_program_leaves_behind_is_killed() {
    assert_dies(&run(shell("sleep 600 & echo $!"), LIMITS).unwrap().into_success().unwrap());
    let waiting = Limits { timeout: SHORT, waits_for_descendants: true, ..LIMITS };
    assert_eq!(run(shell("sleep 600 &"), waiting).unwrap().end, End::TimedOut);

    let stream = Stream::start(shell("sleep 600 & echo $!; wait"), Stdio::null(), LONG).unwrap();
    let pid = BufReader::new(stream).lines().next().unwrap().unwrap();
    assert_dies(pid.as_bytes());
}

#[test]
fn a_stream_ends_in_an_error_unless_its_program_succeeds() {
    let read =
        |script, timeout| Stream::start(shell(script), Stdio::null(), timeout)?.read_to_end(&mut vec![]);
    assert_eq!(read("head -c 500000 /dev/zero", LONG).unwrap(), 500_000);
    assert_eq!(read("echo; exit 1", LONG).unwrap_err().to_string(), "exit status: 1");
    for script in ["sleep 600", "exec >&-; sleep 600"] {
        assert_eq!(read(script, SHORT).unwrap_err().kind(), ErrorKind::TimedOut, "{script}");
    }
}

#[test]
fn every_step_on_the_way_to_a_program_must_be_trusted() {
    let node = Scratch::stopped("kubeadm");
    ["/first/other", "/second/other", "/third/program"].iter().for_each(|path| node.write(path, "#!/bin/sh"));
    symlink("/second/program", node.path("/first/program")).unwrap();
    symlink("../third/program", node.path("/second/program")).unwrap();
    let program = Path::new("/first/program");
    for path in ["/", "/first", "/second", "/third", "/third/program"] {
        assert!(command(&node.root, program).is_ok());
        fs::set_permissions(node.path(path), Permissions::from_mode(0o757)).unwrap();
        assert!(matches!(command(&node.root, program), Err(Refusal::Untrusted)), "{path}");
        fs::set_permissions(node.path(path), Permissions::from_mode(0o755)).unwrap();
    }
    assert!(matches!(command(&Root::at(node.root.dir(), false).unwrap(), program), Err(Refusal::Copy)));
}

#[test]
fn a_dynamic_program_runs_through_the_loader_of_its_node() {
    let Format::Elf { loader: Some(loader), .. } = format(&fs::File::open("/bin/sh").unwrap()).unwrap()
    else {
        panic!("this test needs a dynamic /bin/sh")
    };
    let node = Scratch::stopped("kubeadm");
    let nodes_loader = node.path("/usr/lib64").join(loader.file_name().unwrap());
    // A child makes the copies: a file that is open here while another test forks cannot be run.
    for (from, to) in [(loader.as_path(), &nodes_loader), (Path::new("/bin/sh"), &node.path("/opt/tool"))] {
        assert!(Command::new("install").arg("-D").args([from, to]).status().unwrap().success());
    }
    let mut tool = command(&node.root, Path::new("/opt/tool")).unwrap();
    assert_eq!(tool.get_program(), nodes_loader);
    tool.args(["-c", "echo $PWD ${HOME-no home}"]);
    assert_eq!(run(tool, LIMITS).unwrap().into_success().unwrap(), b"/ no home\n");
}
