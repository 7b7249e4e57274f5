//! `preflight` fails exactly when the node would not come back, and asking changes nothing.

use std::path::PathBuf;

use nodehound::model::{Outcome, Problem, Severity};

use crate::harness::{NODE_NAME, Node, PATIENCE, wait_for};

/// Shell functions for the edits. `restore` undoes any of them.
const TOOLS: &str = r#"
Y=/var/lib/kubelet/config.yaml T=/etc/containerd/config.toml U=/etc/systemd/system PKI=/etc/kubernetes/pki
flags() { echo "EXTRA_ARGS=$*" >/etc/default/kubelet; }
yaml() { printf '%s\n' "$@" >>$Y; }
cri() { printf '[plugins."io.containerd.grpc.v1.cri".%s]\n' "$1" >>$T; printf '%s\n' "${@:2}" >>$T; }
runc() { cri containerd.runtimes.runc 'runtime_type = "io.containerd.runc.v2"'; cri containerd.runtimes.runc.options "$1"; }
drop_in() { mkdir -p $U/$1.service.d; printf '%s\n' "${@:2}" >$U/$1.service.d/edit.conf; }
keep() { tar -cf /root/kept.tar -C / etc/{systemd/system,default/kubelet,containerd,cni/net.d,fstab,hostname} \
    ${Y#/} ${PKI#/}/kubelet.key usr/local/bin/kubelet; }
restore() { rm -rf $U/{kubelet,containerd}.service.d $U/containerd.service /etc/cni/net.d/*; tar -xf /root/kept.tar -C /; }
"#;

/// Each edit, and words of the one problem that it gives. A harmless edit has none.
#[rustfmt::skip]
const EDITS: &[(&str, Option<&str>)] = &[
    ("systemctl disable -q kubelet", Some("kubelet.service is disabled")),
    ("ln -s /dev/null $U/containerd.service", Some("containerd.service is masked")),
    ("drop_in kubelet [Service] EnvironmentFile=/etc/default/gone", Some("/etc/default/gone does not exist")),
    ("drop_in kubelet [Service] ExecStart=/usr/local/bin/kubelet", Some("more than one ExecStart")),
    ("drop_in kubelet [Service] ExecStartPre=/usr/local/bin/gone", Some("/usr/local/bin/gone does not exist")),
    ("rm /usr/local/bin/kubelet", Some("kubelet is missing")),
    ("flags --network-plugin=cni", Some("unknown flag: --network-plugin")),
    ("flags --container-runtime-endpoint=unix:///run/other.sock", Some("/run/other.sock")),
    ("yaml 'maxPods: [250'", Some("config.yaml")),
    ("yaml 'maxPods: many'", Some("maxPods")),
    ("yaml 'featureGates: {NoSuchGate: true}'", Some("NoSuchGate")),
    ("yaml 'cpuManagerPolicy: static' 'kubeReserved: {cpu: 500m}'", Some("cpu_manager_state")),
    ("yaml 'systemReserved: {memory: 900Ti}'", Some("reserve")),
    ("yaml 'evictionSoft: {memory.available: 2Mi}'", Some("grace period")),
    ("yaml 'resolvConf: /etc/gone.conf'", Some("/etc/gone.conf")),
    ("yaml 'port: 2379'", Some("its port, 2379")),
    ("sed -i s/ca.crt/gone.crt/ $Y", Some("gone.crt")),
    ("rm $PKI/kubelet.key", Some("kubelet.key")),
    ("echo '[plugins.\"io.containerd' >>$T", Some("config.toml")),
    ("sed -i '1a disabled_plugins = [\"io.containerd.grpc.v1.cri\"]' $T", Some("disabled_plugins")),
    ("cri containerd 'snapshotter = \"nothing\"'", Some("snapshotter")),
    ("cri containerd.runtimes.runc.options 'SystemdCgroup = false'", Some("no runtime_type")),
    ("runc 'BinaryName = \"/opt/gone\"'", Some("/opt/gone")),
    ("runc 'SystemdCgroup = true'", Some("cgroup driver")),
    ("echo { >/etc/cni/net.d/05-broken.conflist", Some("05-broken.conflist")),
    ("flags --max-pods 50 --v=2", None),
    ("yaml 'noSuchKey: 1' 'maxPods: 40' 'maxPods: 50' 'evictionSoft: {memory.available: 2Mi}' \
      'evictionSoftGracePeriod: {memory.available: 1m}'", None),
    ("drop_in kubelet [Service] EnvironmentFile=-/etc/default/gone ExecStartPre=-/usr/local/bin/gone", None),
    ("systemctl disable -q containerd; drop_in kubelet [Unit] {Wants,After}=containerd.service", None),
    ("runc 'SystemdCgroup = false'; echo { >/etc/cni/net.d/99-broken.conflist", None),
    ("echo '/gone.swap none swap sw' >>/etc/fstab; sed -i s,/etc/kubernetes/manifests,/gone, $Y", None),
];

fn sh(node: &Node, script: &str) -> String {
    node.sh(&format!("{TOOLS}{script}"))
}

fn failing(node: &Node, arguments: &str) -> Vec<Problem> {
    let problems = node.report(arguments).problems;
    problems.into_iter().filter(|problem| problem.severity > Severity::Info).collect()
}

/// Stops both programs, and has systemd start what a boot would.
fn restart(node: &Node) {
    node.sh("systemctl kill --kill-who=main -s KILL kubelet containerd 2>/dev/null || true
             systemctl stop kubelet containerd || true; systemctl daemon-reload; systemctl reset-failed
             systemctl start multi-user.target");
}

/// Waits until a new pod runs or cannot.
fn has_come_back(node: &Node, pod: &str) -> bool {
    node.start_pod("default", pod, "sleep inf");
    let script = format!(
        r#"for unit in kubelet containerd; do
               [[ $(systemctl show -P ActiveState -P NRestarts $unit | sort | xargs) == '0 active' ]] || {{ echo no; exit; }}
           done
           [[ $(kubectl get pod {pod} -o 'jsonpath={{.status.phase}}') != Running ]] || {{ echo yes; exit; }}
           events=$(kubectl get events --field-selector involvedObject.name={pod})
           [[ $events != *FailedCreatePodSandBox* && $events != *NetworkNotReady* ]] || echo no"#
    );
    let answer = wait_for("the node to come back or fail", PATIENCE, || {
        Some(node.sh(&script)).filter(|it| !it.is_empty())
    });
    answer == "yes"
}

/// Fails if running `command` restarts a program, starts a unit or writes a file.
fn assert_harmless(node: &Node, command: &str) {
    let state = "systemctl show -p MainPID -p NRestarts kubelet containerd; journalctl --sync; journalctl -q _PID=1 | wc -l
                 find /etc /tmp /root /var/tmp /var/lib/kubelet/{pki,*_state} /var/log/*.log -printf '%p %C@\\n' | sort";
    // A kubelet that lacks its serving certificate makes one as it starts.
    node.sh("rm -f /var/lib/kubelet/pki/kubelet.{crt,key}; touch /var/log/kubelet.log");
    let before = node.sh(state);
    node.sh(command);
    assert_eq!(node.sh(state), before);
    assert!(node.pod_gets_network());
}

fn boot() -> Node {
    let node = Node::boot(&[]);
    node.install("");
    // A kubelet that starts before containerd exits once, which would look like a failure.
    sh(
        &node,
        "sed -i '1a After=containerd.service etcd.service' $U/kubelet.service; systemctl disable -q nodehound; keep",
    );
    node
}

/// Tries every `step`th edit, and gives those after which the node does not do as the table says.
fn surprises(node: &Node, step: usize, start_again: fn(&Node)) -> Vec<String> {
    let mut wrong = Vec::new();
    for (index, (edit, words)) in EDITS.iter().enumerate().step_by(step) {
        sh(node, edit);
        start_again(node);
        if has_come_back(node, &format!("pod-{index}")) != words.is_none() {
            wrong.push(format!("after `{edit}` the node did not do as preflight says"));
        }
        sh(node, &format!("restore; kubectl delete pod pod-{index} --force --wait=false"));
    }
    wrong
}

#[test]
#[ignore = "it reboots once for each edit"]
fn a_real_reboot_fails_after_exactly_the_edits_that_preflight_fails() {
    let wrong = surprises(&boot(), 1, |node| node.reboot(NODE_NAME));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn preflight_fails_exactly_when_the_node_does_not_come_back() {
    let node = boot();
    assert_harmless(&node, "nodehound preflight --strict");
    let mut wrong = Vec::new();
    for (edit, words) in EDITS {
        sh(&node, edit);
        let said: Vec<_> = failing(&node, "preflight").into_iter().map(|problem| problem.summary).collect();
        if said.len() != words.iter().len()
            || !said.iter().zip(words).all(|(said, words)| said.contains(words))
        {
            wrong.push(format!("after `{edit}` preflight said {said:?}"));
        }
        sh(&node, "restore");
    }
    // systemd 252 overlooks a missing requirement when a target pulls the unit in, but refuses to restart the unit.
    sh(&node, "drop_in kubelet [Unit] Requires=gone.service; systemctl daemon-reload");
    assert!(failing(&node, "preflight")[0].summary.contains("requires gone.service"));
    assert!(!node.succeeds("systemctl restart kubelet"));
    sh(&node, "restore");
    wrong.extend(surprises(&node, 5, restart));
    assert!(wrong.is_empty(), "{wrong:#?}");

    node.power_cycle(NODE_NAME);
    node.wait_for_sh("systemctl is-active kubelet");
    node.sh("nodehound check --wait 80s && nodehound preflight");
}

#[test]
fn an_upgrade_is_judged_by_the_new_kubelet_and_the_daemon_warns_of_an_edit() {
    let home = || std::env::home_dir().unwrap().join(".cache/node-lab");
    let cache = std::env::var_os("NODE_LAB_CACHE").map_or_else(home, PathBuf::from);
    let node = Node::boot(&[
        "--k8s",
        "1.17.5",
        "--bind",
        &format!("{}/kubernetes-1.34.3:/opt/new", cache.display()),
    ]);
    node.install("");
    sh(&node, "keep; flags --logtostderr=false --log-file=/var/log/kubelet.log");
    assert_harmless(&node, "nodehound preflight --strict");

    let upgrade = "preflight --kubelet /opt/new/bin/kubelet";
    let [problem] = &failing(&node, upgrade)[..] else { panic!("{:#?}", node.report(upgrade)) };
    assert_eq!(problem.fields["flags"], "--logtostderr, --log-file, --container-runtime");
    sh(&node, "restore; sed -i 's/ --container-runtime=remote//' $U/kubelet.service");
    let [problem] = &failing(&node, upgrade)[..] else { panic!("{:#?}", node.report(upgrade)) };
    assert!(problem.summary.contains("1.34.3 is newer than the API server, 1.17"), "{problem:#?}");
    sh(&node, "restore; systemctl daemon-reload; systemctl restart kubelet containerd");

    node.start_nodehound("");
    sh(&node, "flags --no-such-flag");
    let problem = node.wait_for_problem("KubeletWouldNotStart");
    assert!(
        problem.severity == Severity::Warning && problem.summary.contains("--no-such-flag"),
        "{problem:#?}"
    );
    assert_eq!(node.reasons(), ["KubeletWouldNotStart"]);
    sh(&node, "flags");
    node.wait_for_no_problems();

    // The page faults of a process's children grow with each program that it has run.
    let children = || node.sh("cut -d' ' -f11 /proc/$(systemctl show -P MainPID nodehound)/stat");
    let before = children();
    node.sh("systemctl disable -q kubelet");
    node.wait_for_problem("UnitNotStartedAtBoot");
    assert_eq!(children(), before);
    let report = node.report("check");
    assert_eq!(
        Vec::from_iter(report.problems.iter().map(|problem| &problem.reason)),
        ["UnitNotStartedAtBoot"]
    );
    assert!(report.checked.iter().any(|row| row.name == "next start" && row.outcome == Outcome::Fail));
}
