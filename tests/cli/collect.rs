//! `collect`: the archive has no secret, and gives the node's diagnosis.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nodehound::demo::{SampleNode, sample};

use crate::harness::{Run, command, command_on, nodehound, on, scan};

const RANDOM: &str = "q7Xk2Lm9Pz4Rt8Wv1Yb6Nc3Hd5Jf0Gs";

/// Every secret has `hunter` in it, or is `RANDOM`.
const CONFIGS: [(&str, &str); 6] = [
    (
        "/etc/cni/net.d/20-calico.conf",
        r#"{"name": "b", "type": "calico", "policy": {"k8s_auth_token": "hunter1", "x": "hunter2"}}"#,
    ),
    ("/etc/cni/net.d/calico-kubeconfig", "token: hunter3"),
    ("/etc/kubernetes/manifests/db.yaml", "env: [{name: A, value: hunter4}]"),
    ("/etc/fstab", "//nas/a /mnt cifs user=a,password=hunter5,nofail 0 0 # was hunter6\n"),
    ("/etc/nodehound/config.toml", "# hunter7\nkubernetes.server = 'https://a:hunter8@api.example.com'\n"),
    (
        "/var/lib/kubelet/pki/kubelet.key",
        "-----BEGIN EC PRIVATE KEY-----\nhunter9\n-----END EC PRIVATE KEY-----\n",
    ),
];

const KUBELET_LINES: [&str; 7] = [
    r#"I@ 7 a.go:1] "Sent" header="Authorization: Bearer hunterhunterhunter10""#,
    r#"E@ 7 a.go:1] "Unhandled Error" err="container &Container{Name:db,Env:[]EnvVar{EnvVar{Name:A,Value:hunter11,},},} start failed in pod db_shop(1): no""#,
    r#"I@ 7 a.go:1] "Probe failed" probeType="Readiness" pod="shop/db" containerName="db" probeResult="failure" output="hunter12""#,
    "I@ 7 a.go:1] \"Loaded\" config=<\n\tplain: hunter13\n >",
    "I@ 7 a.go:1] found -----BEGIN RSA PRIVATE KEY-----\nhunter14\nhunter15==\n-----END RSA PRIVATE KEY-----",
    "I@ 7 a.go:1] running with DB_URL=hunter16",
    r#"I@ 7 a.go:1] "An ordinary line" node="worker128""#,
];

fn collect(node: &SampleNode, name: &str) -> PathBuf {
    let path = node.dir().join(name);
    let run = Run::of(command_on(node, "collect").arg(&path));
    assert_eq!(run.code, Some(0), "{run:?}");
    path
}

fn unpacker(path: &Path) -> tar::Archive<impl Read> {
    tar::Archive::new(flate2::read::GzDecoder::new(File::open(path).unwrap()))
}

/// By their names below the top directory.
fn members(path: &Path) -> BTreeMap<String, String> {
    let read = |member: io::Result<tar::Entry<'_, _>>| {
        let member = member.unwrap();
        let name = member.path().unwrap().to_str().unwrap().split_once('/').unwrap().1.to_owned();
        (name, io::read_to_string(member).unwrap())
    };
    unpacker(path).entries().unwrap().map(read).collect()
}

#[test]
fn planted_secrets_are_absent_and_the_rest_is_there() {
    let node = SampleNode::new().unwrap();
    CONFIGS.iter().for_each(|(path, content)| node.write(path, content).unwrap());
    let kubeconfig = fs::read_to_string(node.path("/etc/kubernetes/kubelet.conf")).unwrap();
    let kubeconfig = kubeconfig.replace("user: {", "user: {token: hunter17, client-key-data: hunter18, ");
    node.write("/etc/kubernetes/kubelet.conf", kubeconfig).unwrap();
    let now = jiff::Timestamp::now();
    let lines = format!("{}\nI@ 7 a.go:1] got {RANDOM}\n", KUBELET_LINES.join("\n"));
    node.log(&lines.replace('@', &now.strftime("%m%d %T.000000").to_string())).unwrap();
    let of_pod = [
        "hunter19",
        "the server could not find the requested resource (put widgets.example.com w) token=hunter20",
    ];
    let of_pod = of_pod.map(|line| format!("{now} stderr F {line}\n")).concat();
    node.write("/var/log/pods/kube-system_widgets_0b5c7e1a93d24f608a17c2e94d5b7f38/main/0.log", of_pod)
        .unwrap();

    let path = collect(&node, "node.tar.gz");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let members = members(&path);
    for (name, content) in &members {
        assert!(!content.contains("hunter") && !content.contains(RANDOM), "{name}:\n{content}");
    }
    for (name, words) in [
        ("configs/etc/cni/net.d/20-calico.conf", r#""type": "calico""#),
        ("configs/etc/kubernetes/kubelet.conf", "https://127.0.0.1:6443"),
        ("configs/etc/fstab", "/mnt cifs"),
        ("logs/kubelet.log", "An ordinary line"),
        ("logs/kubelet.log", "Probe failed"),
        ("logs/hints.log", "put widgets.example.com"),
        ("reports/versions.txt", "nodehound: "),
        ("reports/contents.txt", "not whole: history"),
    ] {
        assert!(members.get(name).is_some_and(|content| content.contains(words)), "{name}: {members:#?}");
    }
}

#[test]
fn scan_and_check_give_what_check_gave_on_the_node() {
    let (node, other) = (SampleNode::new().unwrap(), SampleNode::new().unwrap());
    let healthy = collect(&other, "healthy.tgz");
    assert_eq!(Run::of(command(["scan"]).arg(&healthy)).code, Some(0));
    node.write(sample::CONFLIST, sample::VERSIONLESS_CONFLIST).unwrap();
    node.write(sample::KERNEL_HOSTNAME, "worker128.example.com\n").unwrap();
    let words =
        |run: Run| Vec::from_iter(run.open().into_iter().map(|it| (it.reason, it.summary, it.advice)));
    let expected = words(on(&node, "check -o json"));
    assert_eq!(expected.len(), 2);

    let (archive, unpacked) = (collect(&node, "broken.tgz"), node.dir().join("unpacked"));
    unpacker(&archive).unpack(&unpacked).unwrap();
    let top = fs::read_dir(&unpacked).unwrap().next().unwrap().unwrap().path();
    for (line, path) in
        [("scan", &archive), ("scan", &unpacked), ("check --root", &archive), ("check --root", &top)]
    {
        let run = Run::of(command(line.split(' ')).arg(path).args(["-o", "json"]));
        assert_eq!((run.code, run.report().node.as_deref()), (Some(1), Some(sample::NAME)), "{run:?}");
        assert_eq!(words(run), expected, "{line} {}", path.display());
    }
    assert_eq!(words(scan(command_on(&node, "collect -").output().unwrap().stdout)), expected);
    assert_eq!(words(Run::of(command(["scan", "-o", "json"]).args([&healthy, &archive]))), expected);

    fs::write(top.join("nodehound-diagnosis.json"), r#"{"version": 2}"#).unwrap();
    assert!(Run::of(command(["scan"]).arg(&top)).stdout.contains("format version 2"));
}

#[test]
fn a_version_1_diagnosis_is_read() {
    assert_eq!(nodehound(["scan", "-o", "json", "fixtures/collected/v1"]).reasons(), ["KubeletStopped"]);
}

#[test]
fn a_huge_log_keeps_its_end_and_a_bad_destination_is_refused() {
    let node = SampleNode::new().unwrap();
    let now = jiff::Timestamp::now().strftime("%m%d %T.000000").to_string();
    let filler = "word ".repeat(600);
    node.log(
        &(0..1600).map(|number| format!("I{now} 7 a.go:1] line {number} {filler}\n")).collect::<String>(),
    )
    .unwrap();
    let members = members(&collect(&node, "large.tgz"));
    let log = &members["logs/kubelet.log"];
    assert!(log.len() <= 4 << 20 && log.contains("line 1599 ") && !log.contains("line 0 "));
    assert!(members["reports/contents.txt"].contains("did not fit"));

    let (node, fifo) = (SampleNode::new().unwrap(), node.dir().join("fifo"));
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    Run::of(command_on(&node, "collect").arg(fifo)).assert_refused("not a regular file");
    Run::of(command_on(&node, "collect").arg(node.dir().join("absent/a.tgz"))).assert_refused("cannot write");
}
