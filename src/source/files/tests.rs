use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::time::SystemTime;

use jiff::SignedDuration;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::{Condition, Line, MAX_LINE_BYTES, Origin, Trust};

const POD_LOG: &str = "/var/log/pods/kube-system_flannel_u1/flannel/0.log";
const APP_LOG: &str = "/var/log/app/app.log";
const NOTHING: [&str; 0] = [];

/// Wants the lines that say `broke`.
#[derive(Default)]
struct Recorder(Vec<(Origin, String)>);

impl LineSink for Recorder {
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
        memchr::memmem::find(bytes, b"broke")
    }

    fn line(&mut self, line: Line<'_>) {
        if self.first_candidate(line.text).is_some() {
            self.0.push((line.origin.clone(), String::from_utf8_lossy(line.text).into()));
        }
    }
}

struct Node {
    dir: tempfile::TempDir,
    settings: Settings,
    follower: FileFollower,
}

impl Node {
    fn new(configure: impl FnOnce(&mut Settings)) -> Self {
        let (dir, mut settings) = (tempfile::tempdir().unwrap(), Settings::default());
        settings.files.paths = vec!["/var/log/app/*".into()];
        configure(&mut settings);
        Self { follower: Self::follower(dir.path(), &settings, None), dir, settings }
    }

    fn follower(dir: &Path, settings: &Settings, position: Option<serde_json::Value>) -> FileFollower {
        let since = Timestamp::now() - SignedDuration::from_mins(10);
        FileFollower::new(&Root::at(dir, true).unwrap(), settings, Start { position, since })
    }

    fn restart(&mut self) {
        let stored = serde_json::from_str(&self.follower.position().to_string()).unwrap();
        self.follower = Self::follower(self.dir.path(), &self.settings, Some(stored));
    }

    /// Its directory is made.
    fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.follower.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn append(&self, path: impl AsRef<Path>, text: impl AsRef<[u8]>) -> File {
        let mut file = File::options().create(true).append(true).open(self.path(path)).unwrap();
        file.write_all(text.as_ref()).unwrap();
        file
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn drain(&mut self) -> Vec<(Origin, String)> {
        let mut recorder = Recorder::default();
        while self.follower.read(&mut recorder) {}
        recorder.0
    }

    /// Reads as after a wake that reported anything at all.
    fn lines(&mut self) -> Vec<(Origin, String)> {
        self.follower.must_search = true;
        self.drain()
    }

    fn texts(&mut self) -> Vec<String> {
        self.lines().into_iter().map(|(_, text)| text).collect()
    }

    /// As `trust origin: text`.
    fn described(&mut self) -> Vec<String> {
        let describe = |(origin, text): (Origin, _)| format!("{:?} {}: {text}", origin.trust, origin.name);
        let mut lines: Vec<_> = self.lines().into_iter().map(describe).collect();
        lines.sort();
        lines
    }

    /// As `source: error`.
    fn faults(&self) -> Vec<String> {
        let faults = self.follower.health().faults;
        faults.iter().map(|fault| format!("{}: {}", fault.fields["source"], fault.fields["error"])).collect()
    }

    fn open_files(&self) -> usize {
        self.follower.tails.values().filter(|tail| tail.is_open()).count()
    }
}

fn cri(text: &str) -> String {
    format!("{} stdout F {text}\n", Timestamp::now())
}

fn docker(text: &str) -> String {
    format!("{{\"log\":\"{text}\\n\",\"stream\":\"stderr\",\"time\":\"{}\"}}\n", Timestamp::now())
}

fn age(file: &File, seconds: u64) {
    file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
}

#[test]
fn the_platforms_pods_are_followed_but_not_nodehounds_own() {
    let mut node = Node::new(|_| {});
    for container in
        ["kube-system_a_1/c", "shop_elastic-operator-0_2/c", "shop_web_3/c", "kube-system_n_4/nodehound"]
    {
        node.append(format!("/var/log/pods/{container}/0.log"), cri("it \x1b[1mbroke"));
    }
    // Kubernetes 1.11
    node.append("/var/log/pods/u5/c/0.log", cri("it broke"));
    let link = format!("/var/log/containers/old_openshift-sdn_c-{}.log", "0".repeat(64));
    symlink("/var/log/pods/u5/c/0.log", node.path(link)).unwrap();

    let lines = node.lines();
    let seen = |(origin, text): &(Origin, String)| {
        format!("{} {} {text}", origin.name, origin.pod.as_ref().unwrap().uid)
    };
    assert_eq!(
        lines.iter().map(seen).collect::<Vec<_>>(),
        [
            "pod kube-system/a 1 it broke",
            "pod shop/elastic-operator-0 2 it broke",
            "pod openshift-sdn/old u5 it broke"
        ]
    );
    assert!(lines.iter().all(|(origin, _)| origin.trust == Trust::Workload));
}

#[test]
fn a_glob_does_not_make_a_pod_trusted() {
    let mut node = Node::new(|settings| settings.files.paths = vec!["/var/log/**/*.log".into()]);
    node.append("/var/log/pods/shop_web_3/c/0.log", cri("broke"));
    node.append("/var/log/pods/shop_n_4/nodehound/0.log", cri("broke"));
    node.append("/var/log/a.log", "broke\n");
    assert_eq!(node.described(), ["Node /var/log/a.log: broke", "Workload pod shop/web: broke"]);
}

#[test]
fn docker_containers_are_told_apart_by_their_config() {
    let mut node = Node::new(|_| {});
    node.append("/etc/docker/daemon.json", r#"{"data-root": "/data"}"#);
    let pod = |namespace| {
        serde_json::json!({"io.kubernetes.pod.namespace": namespace, "io.kubernetes.pod.name": "job",
            "io.kubernetes.pod.uid": "u", "io.kubernetes.container.name": "c"})
    };
    let none = serde_json::Value::Null;
    for (id, name, labels) in [
        ("a", "/kubelet", &none),
        ("b", "/etcd", &none),
        ("c", "/k8s_c", &pod("kube-system")),
        ("d", "/kubelet", &pod("shop")),
    ] {
        let config = serde_json::json!({"Name": name, "Config": {"Labels": labels}});
        node.append(format!("/data/containers/{id}/config.v2.json"), config.to_string());
        node.append(format!("/data/containers/{id}/{id}-json.log"), docker(&format!("{id} broke")));
    }
    symlink("/data/containers/c/c-json.log", node.path("/var/log/pods/kube-system_job_u/c/0.log")).unwrap();
    assert_eq!(
        node.described(),
        ["Node container kubelet: a broke", "Workload pod kube-system/job: c broke"]
    );
}

#[test]
fn links_into_an_unmounted_docker_are_a_blind_spot() {
    let mut node = Node::new(|_| {});
    symlink("/var/lib/docker/containers/c/c-json.log", node.path(POD_LOG)).unwrap();
    node.texts();
    assert_eq!(
        node.faults(),
        ["/var/log/pods: /var/lib/docker/containers: pods' logs link into it, but it is not there"]
    );
    node.path("/var/lib/docker/containers/other");
    node.texts();
    assert_eq!(node.faults(), NOTHING);
}

#[test]
fn syslog_stands_in_for_the_journal_with_the_nodes_own_lines() {
    let now = Timestamp::now().strftime("%b %e %T");
    let messages =
        ["kubelet[1]", "kernel", "sshd[2]", "nodehound[3]"].map(|tag| format!("{now} n {tag}: broke\n"));
    for (has_journal, is_enabled, count) in [(false, true, 2), (true, true, 0), (true, false, 2)] {
        let mut node = Node::new(|settings| settings.journal.enabled = is_enabled);
        node.append("/var/log/messages", messages.concat() + "x kubelet: broke\n");
        if has_journal {
            node.append("/run/log/journal/0123456789abcdef0123456789abcdef/system.journal", "");
        }
        assert_eq!(node.described(), vec!["Syslog /var/log/messages: broke"; count]);
    }
}

#[test]
fn the_first_read_covers_the_look_back_in_the_nodes_zone_and_no_more() {
    const LOG: &str = "/var/lib/rancher/rke2/agent/logs/kubelet.log";
    let mut node = Node::new(|_| {});
    node.follower.zone = TimeZone::fixed(jiff::tz::offset(-5));
    let line = |minutes: i64| {
        let time =
            (Timestamp::now() - SignedDuration::from_mins(minutes)).to_zoned(node.follower.zone.clone());
        format!("E{} 1 a.go:1] broke {minutes}\n", time.strftime("%m%d %T%.6f"))
    };
    node.append(LOG.replace(".log", "-2024-01-02T03-04-05.000.log"), line(20).repeat(50_000) + &line(8));
    node.append(LOG, line(1));
    age(&node.append(APP_LOG, "broke long ago\n"), 3600);
    let texts = node.texts();
    assert_eq!(
        texts.iter().map(|text| text.split_once("] ").unwrap().1).collect::<Vec<_>>(),
        ["broke 8", "broke 1"]
    );
    assert_eq!(node.follower.health().lines_read, 2);
}

#[test]
fn a_renamed_file_is_read_until_its_writer_moves_on() {
    let mut node = Node::new(|_| {});
    let mut old = node.append(APP_LOG, "broke 1\n");
    assert_eq!(node.texts(), ["broke 1"]);
    node.rename(APP_LOG, "/var/log/app/app.log.1");
    assert_eq!(node.texts(), NOTHING);
    node.append(APP_LOG, "");
    old.write_all(b"broke 2\n").unwrap();
    assert_eq!(node.texts(), ["broke 2"]);
    old.write_all(b"broke 3").unwrap();
    node.append(APP_LOG, "broke 1\n");
    assert_eq!(node.texts(), ["broke 3", "broke 1"]);
}

#[test]
fn a_deleted_file_is_read_to_its_end_and_let_go() {
    let mut node = Node::new(|_| {});
    node.append(POD_LOG, "");
    node.texts();
    node.append(POD_LOG, cri("broke").replace(" F ", " P "));
    fs::remove_dir_all(node.path("/var/log/pods")).unwrap();
    assert_eq!(node.texts(), ["broke"]);
    assert_eq!((node.follower.health().files, node.follower.position().to_string()), (0, "{}".into()));
}

#[test]
fn other_text_in_the_same_inode_is_read_from_the_top() {
    let mut node = Node::new(|_| {});
    let inode = node.append(APP_LOG, "broke 1\n").metadata().unwrap().ino();
    node.texts();
    node.restart();
    fs::write(node.path(APP_LOG), "broke 2\nbroke 3\n").unwrap();
    assert_eq!(node.path(APP_LOG).metadata().unwrap().ino(), inode);
    assert_eq!(node.texts(), ["broke 2", "broke 3"]);
}

#[test]
fn an_unfinished_line_is_taken_once_its_file_is_quiet() {
    let mut node = Node::new(|_| {});
    age(&node.append(POD_LOG, cri("broke in part").replace(" F ", " P ")), 60);
    age(&node.append(APP_LOG, "broke without an end"), 60);
    assert_eq!(node.texts(), ["broke without an end", "broke in part"]);
    age(&node.append(APP_LOG, "\nit br"), 60);
    assert_eq!(node.texts(), NOTHING);
    node.append(APP_LOG, "oke\n");
    assert_eq!(node.texts(), ["it broke"]);
}

#[test]
fn long_lines_are_cut_and_holes_passed_over() {
    let mut node = Node::new(|_| {});
    node.texts();
    node.append(APP_LOG, format!("{}\n{}broke 2\n", "broke ".repeat(200_000), "\0".repeat(300_000)));
    node.append(
        POD_LOG,
        cri(&"broke ".repeat(2000)).replace(" F ", " P ").repeat(50) + &cri("") + &cri("broke 2"),
    );
    let mut lengths: Vec<_> = node.texts().iter().map(String::len).collect();
    lengths.sort();
    assert_eq!(lengths, [7, 7, MAX_LINE_BYTES, MAX_LINE_BYTES]);
}

#[test]
fn a_flood_costs_its_own_oldest_lines_only() {
    let mut node = Node::new(|settings| settings.pods.max_bytes_per_second = 1000);
    node.texts();
    node.append(POD_LOG, cri("broke early") + &cri("noise").repeat(20_000) + &cri("broke last"));
    node.append(POD_LOG.replace("flannel/0", "sidecar/0"), cri("broke beside it"));
    assert_eq!(node.texts(), ["broke last", "broke beside it"]);
    assert_eq!(node.follower.health().bytes_skipped, node.path(POD_LOG).metadata().unwrap().len() - 8000);
}

#[test]
fn odd_files_are_passed_over_and_failures_come_one_to_a_directory() {
    use std::os::unix::ffi::OsStrExt;
    const KUBELET_LOG: &str = "/var/lib/rancher/rke2/agent/logs/kubelet.log";
    let mut node = Node::new(|settings| settings.files.paths.push("/a/[".into()));
    for fifo in [POD_LOG, "/var/log/app/fifo", KUBELET_LOG] {
        nix::unistd::mkfifo(&node.path(fifo), nix::sys::stat::Mode::S_IRWXU).unwrap();
    }
    for pod in 0..3 {
        symlink("0.log", node.path(format!("/var/log/pods/kube-system_loop_{pod}/c/0.log"))).unwrap();
    }
    node.append("/var/log/app/huge", "").set_len(1 << 30).unwrap();
    node.append("/var/log/app/huge", "broke after a gibibyte\n");
    node.append(std::ffi::OsStr::from_bytes(b"/var/log/app/\xff"), "broke in any name\n");
    assert_eq!(node.texts(), ["broke after a gibibyte", "broke in any name"]);
    let faults = node.faults();
    assert_eq!(faults.len(), 3, "{faults:?}");
    assert!(faults[0].starts_with("/a/[: error parsing glob"));
    assert_eq!(faults[1], format!("{KUBELET_LOG}: not a regular file"));
    assert!(
        faults[2].starts_with("/var/log/pods: /var/log/pods/kube-system_loop_0/c/0.log: Too many levels")
    );
    let blinds: Vec<_> = node.follower.health().faults.into_iter().map(|fault| fault.blinds).collect();
    assert_eq!(blinds, [vec![], vec![Condition::KUBELET_OR_RUNTIME], vec![]]);
}

#[test]
fn ten_thousand_files_pass_a_limit_that_spares_the_pods() {
    let mut node = Node::new(|_| {});
    (0..10_000).for_each(|number| _ = node.append(format!("/var/log/app/{number}.txt"), ""));
    node.append(POD_LOG, cri("broke"));
    assert_eq!(node.texts(), ["broke"]);
    assert_eq!(node.faults(), ["/var/log/app/*: more than 1024 matches"]);
    assert_eq!(node.follower.health().files, find::MAX_FILES + 1);
}

#[test]
fn a_thousand_pods_come_and_go_within_the_cap_on_open_files() {
    let mut node = Node::new(|settings| settings.pods.max_open_files = 8);
    for round in 0..10 {
        for pod in 0..100 {
            node.append(format!("/var/log/pods/kube-system_p{pod}_{round}/c/0.log"), cri("broke"));
        }
        assert_eq!((node.texts().len(), node.open_files()), (100, 8));
        assert!(node.follower.position().to_string().len() < 100 * 80);
        fs::remove_dir_all(node.path("/var/log/pods")).unwrap();
        assert_eq!((node.texts().len(), node.follower.health().files), (0, 0));
    }
}

#[test]
fn events_alone_bring_new_pods_and_new_lines() {
    let mut node = Node::new(|_| {});
    for text in ["broke 1", "broke 2", "broke 3"] {
        node.follower.wait(Duration::ZERO, &Default::default());
        assert_eq!(node.drain(), []);
        node.append(POD_LOG, cri(text));
        let (began, mut lines) = (Instant::now(), Vec::new());
        while lines.is_empty() {
            node.follower.wait(SEARCH_INTERVAL, &Default::default());
            assert!(began.elapsed() < SEARCH_INTERVAL / 2, "no event came for {text}");
            lines = node.drain();
        }
        assert_eq!(lines[0].1, text);
    }
}

#[test]
fn a_position_from_elsewhere_is_ignored() {
    let mut node = Node::new(|_| {});
    node.append(POD_LOG, cri("broke"));
    let absurd = serde_json::json!({key(POD_LOG.as_ref()): [0, u64::MAX, 0, i64::MAX, u64::MAX]});
    for position in [serde_json::json!([1, "a"]), absurd] {
        node.follower = Node::follower(node.dir.path(), &node.settings, Some(position));
        assert_eq!(node.texts(), ["broke"]);
    }
}

#[derive(Clone, Debug)]
enum Event {
    Write(usize),
    Read,
    Restart,
    Rename,
    CopyAndTruncate,
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        6 => (1..300_usize).prop_map(Event::Write),
        4 => Just(Event::Read),
        2 => Just(Event::Restart),
        1 => Just(Event::Rename),
        1 => Just(Event::CopyAndTruncate),
    ];
    prop::collection::vec(event, 1..40)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(300) })]

    #[test]
    fn no_split_restart_or_rotation_loses_or_repeats_a_line(events in events(), max_open_files in 0..2_usize) {
        let mut node = Node::new(|settings| settings.pods.max_open_files = max_open_files);
        // Each record has a line in two pieces, with a line of the other stream between them.
        let record = |number| {
            let piece = |rest: &str| format!("2024-01-02T03:04:05.{number:09}Z {rest}\n");
            piece("stdout P it br") + &piece(&format!("stderr F broke {number}")) + &piece(&format!("stdout F oke {number}"))
        };
        // File times that no delay can make quiet, and that are as distinct as real rotations'.
        let mut time = SystemTime::now();
        let mut touch = |file: File| {
            time += Duration::from_millis(1);
            file.set_modified(time + Duration::from_hours(1)).unwrap();
        };
        touch(node.append(POD_LOG, ""));
        let (mut seen, mut unwritten, mut records) = (node.texts(), Vec::new(), 0);
        for (index, event) in events.into_iter().enumerate() {
            let rotated = format!("{POD_LOG}.20240102-{index:06}");
            match event {
                Event::Write(count) => {
                    while unwritten.len() < count {
                        unwritten.extend(record(records).bytes());
                        records += 1;
                    }
                    touch(node.append(POD_LOG, unwritten.drain(..count)));
                }
                Event::Read => seen.extend(node.texts()),
                Event::Restart => node.restart(),
                Event::Rename => {
                    touch(node.append(POD_LOG, unwritten.drain(..)));
                    node.rename(POD_LOG, &rotated);
                    touch(node.append(POD_LOG, ""));
                }
                Event::CopyAndTruncate => {
                    node.append(POD_LOG, unwritten.drain(..));
                    touch(node.append(&rotated, fs::read(node.path(POD_LOG)).unwrap()));
                    touch(File::create(node.path(POD_LOG)).unwrap());
                }
            }
        }
        touch(node.append(POD_LOG, unwritten));
        seen.extend(node.texts());
        let expected = (0..records).flat_map(|number| [format!("broke {number}"), format!("it broke {number}")]);
        prop_assert_eq!(seen, expected.collect::<Vec<_>>());
    }
}
