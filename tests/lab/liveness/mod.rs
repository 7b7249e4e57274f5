//! A kubelet or a runtime that does not work is one problem, which closes with its mend.

mod daemon;

use nodehound::model::{Problem, Severity};

use crate::harness::{Node, PATIENCE, wait_for, wait_until};

/// A script that breaks the node, the one reason, a part of its summary, and a script that mends it.
type Case = [&'static str; 4];

fn boot(options: &[&str]) -> Node {
    let node = Node::boot(options);
    node.install("");
    node.write("/share/tools.sh", include_str!("tools.sh"));
    node
}

#[track_caller]
fn run(node: &Node, script: &str) -> String {
    node.sh(&format!(". /share/tools.sh; {script}"))
}

/// Waits until `check` finds exactly what `is_wanted` accepts, and says what it found instead.
#[track_caller]
fn wait_for_check(node: &Node, what: &str, is_wanted: impl Fn(&[Problem]) -> bool) -> Vec<Problem> {
    let mut said = Vec::new();
    wait_for(what, PATIENCE, || {
        let found = node.check();
        let headlines: Vec<_> = found.iter().map(Problem::headline).collect();
        if std::mem::replace(&mut said, headlines) != said {
            eprintln!("{} {what}: {said:?}", jiff::Timestamp::now().strftime("%T"));
        }
        is_wanted(&found).then_some(found)
    })
}

#[track_caller]
fn play(node: &Node, [stage, reason, words, mend]: Case) -> Problem {
    run(node, stage);
    let is_right =
        |found: &[Problem]| matches!(found, [one] if one.reason == reason && one.summary.contains(words));
    let problem = wait_for_check(node, &format!("`{stage}`"), is_right).remove(0);
    run(node, mend);
    wait_for_check(node, &format!("`{mend}`"), <[_]>::is_empty);
    problem
}

#[test]
fn each_fault_of_the_kubelet_is_one_problem() {
    let node = boot(&[]);
    #[rustfmt::skip]
    let cases = [
        ["kill -STOP $(pid kubelet)", "KubeletHung", "a signal has stopped it", "advice kill"],
        ["freeze kubelet", "KubeletHung", "frozen with its cgroup", "advice 'echo|thaw'"],
        ["deafen -I", "KubeletHung", "does not answer on http://127.0.0.1:10248/healthz", "deafen -D"],
        ["systemctl stop kubelet", "KubeletStopped", "kubelet.service is stopped", "advice systemctl"],
        ["systemctl disable -q --now kubelet", "KubeletStopped", "stopped and disabled", "advice systemctl"],
        ["append $YAML 'maxPods: [250'; restart kubelet", "KubeletConfigInvalid", "refuses its config: /var/lib/kubelet/config.yaml", "restore"],
        ["flags --no-such-flag", "KubeletConfigInvalid", "no-such-flag", "restore; restart kubelet"],
        ["flags --port=6443", "KubeletCrashLoop", "port 6443 is already in use", "restore; restart kubelet"],
        ["flags --kube-reserved=memory=900Ti", "KubeletConfigInvalid", "invalid Node Allocatable", "restore; restart kubelet"],
        ["echo nameserver 192.0.2.1 >/etc/pods.conf; flags --resolv-conf=/etc/pods.conf; mv /etc/pods.conf /root; pod_fails",
            "ResolvConfInvalid", "/etc/pods.conf, does not exist", "mv /root/pods.conf /etc; drop_pods; restore"],
        ["flags --rotate-server-certificates", "KubeletServingCertMissing", "no serving certificate", "restore; restart kubelet"],
    ];
    for case in cases {
        play(&node, case);
    }
    let latent = ["append $YAML 'maxPods: [250'", "KubeletConfigInvalid", "at its next start", "restore"];
    assert_eq!(play(&node, latent).severity, Severity::Warning);

    // A key that is repeated, another port and no port at all are all valid.
    for harmless in ["healthzPort: 1\\nhealthzPort: 10348", "healthzPort: 0"] {
        run(&node, &format!("append $YAML '{harmless}'"));
        assert_eq!(node.check(), [], "{harmless}");
        run(&node, "restart kubelet");
        wait_until("the kubelet to start", PATIENCE, || {
            let report = node.report("check");
            assert_eq!(report.problems, [], "{harmless}");
            let rows = || report.checked.iter().filter(|row| row.name == "kubelet health");
            rows().any(|row| row.detail.contains("10348") || row.detail.contains("turned off"))
        });
    }
}

#[test]
fn each_fault_of_the_runtime_is_one_problem() {
    let node = boot(&[]);
    #[rustfmt::skip]
    let cases = [
        ["kill -STOP $(pid containerd)", "RuntimeHung", "a signal has stopped it", "advice kill"],
        ["freeze containerd", "RuntimeHung", "frozen with its cgroup", "advice 'echo|thaw'"],
        ["hijack", "RuntimeHung", "does not answer on /run/containerd/containerd.sock", "release"],
        ["rm $SOCKET", "RuntimeUnreachable", "the socket does not exist", "advice systemctl"],
        ["systemctl stop containerd; restart kubelet; until journalctl -u kubelet | grep 'Main process exited'; do sleep 0.5; done",
            "RuntimeStopped", "containerd.service is stopped", "advice systemctl"],
        ["append $TOML '[plugins.\"io.cont'; restart containerd", "RuntimeConfigInvalid", "refuses its config: /etc/containerd/config.toml", "restore; restart containerd"],
        ["keep $TOML; sed -i '1a disabled_plugins = [\"io.containerd.grpc.v1.cri\"]' $TOML; restart containerd",
            "CriApiUnsupported", "CRI", "restore; restart containerd"],
        ["keep $RUNC; rm $RUNC; pod_fails", "OciRuntimeUnusable", "runc: it is missing", "restore; drop_pods"],
        ["chmod -x /usr/bin/containerd-shim-runc-v2; pod_fails", "OciRuntimeUnusable", "not executable", "chmod +x /usr/bin/containerd-shim-runc-v2; drop_pods"],
        ["ctr -n k8s.io images export /root/image localhost/busybox:lab; ctr -n k8s.io images ls -q | xargs ctr -n k8s.io images rm; pod_fails",
            "SandboxImagePullFailed", "localhost/busybox:lab", "ctr -n k8s.io images import /root/image; drop_pods"],
        ["R='[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runc'
          append $TOML \"$R]\\nruntime_type = 'io.containerd.runc.v2'\\n$R.options]\\nSystemdCgroup = true\"; restart containerd; pod_fails",
            "CgroupDriverMismatch", "is cgroupfs and containerd's is systemd", "restore; restart containerd; drop_pods"],
    ];
    for case in cases {
        play(&node, case);
    }
    let latent =
        ["append $TOML '[plugins.\"io.cont'", "RuntimeConfigInvalid", "at its next start", "restore"];
    assert_eq!(play(&node, latent).severity, Severity::Warning);
    node.wait_for_pod_network();
}

#[test]
fn docker_is_pinged_and_never_started() {
    let node = boot(&["--k8s", "1.17.5", "--docker"]);
    let rows = node.report("check").checked;
    assert!(
        rows.iter().any(|row| row.name == "runtime health" && row.detail.starts_with("answers on")),
        "{rows:?}"
    );
    play(&node, ["kill -STOP $(pid docker)", "RuntimeHung", "frozen", "advice kill"]);

    // systemd goes on listening, and would start Docker for whoever connects.
    run(&node, "systemctl stop kubelet docker; systemctl start docker.socket");
    let mut reasons: Vec<_> = node.check().into_iter().map(|problem| problem.reason).collect();
    reasons.sort();
    assert_eq!(reasons, ["KubeletStopped", "RuntimeStopped"]);
    assert!(!node.succeeds("systemctl is-active docker"));
}
