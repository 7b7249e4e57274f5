use std::sync::{Arc, LazyLock};

use jiff::{SignedDuration, Timestamp};

use crate::classify::{Catalogue, Classifier};
use crate::model::{Line, LineSink, Origin, Signal, Trust};

static CATALOGUE: LazyLock<Arc<Catalogue>> =
    LazyLock::new(|| Catalogue::load(&Default::default()).unwrap().into());

const HEADER: &str = "E0102 03:04:05.000100     812 kubelet.go:9] ";
const DISK_FULL: &str = "mkdir /var/lib/containerd/tmpmounts/m1: no space left on device";

/// Follows a journal whose entries arrive the given numbers of microseconds after 03:04:05.
fn follow(program: &str, entries: &[(i64, &str)]) -> Vec<Signal> {
    let origin = Origin { name: "unit".into(), trust: Trust::Node, pod: None };
    let start: Timestamp = "2030-01-02T03:04:05Z".parse().unwrap();
    let mut signals = Vec::new();
    let mut classifier = Classifier::new(CATALOGUE.clone(), |signal, _: &Line<'_>| signals.push(signal));
    for (arrival, record) in entries {
        for text in record.lines().map(str::as_bytes) {
            let time = Some(start + SignedDuration::from_micros(*arrival));
            if classifier.first_candidate(text).is_some() {
                classifier.line(Line {
                    origin: &origin,
                    text,
                    time,
                    host: None,
                    program: Some(program),
                    number: 0,
                });
            }
        }
    }
    signals
}

fn kubelet(message: &str) -> Vec<Signal> {
    follow("kubelet", &[(200, &format!("{HEADER}{message}"))])
}

fn reasons(signals: &[Signal]) -> Vec<&str> {
    signals
        .iter()
        .map(|signal| signal.meaning.failure().map_or("a recovery", |failure| &failure.reason))
        .collect()
}

/// Each way in, as some release prints it. RAW is the pod's text as it is, QUOTED as Go's `%q` escapes it,
/// TWICE and THRICE the same inside other strings, and BLOCK as klog indents it.
const WAYS_IN: &[&str] = &[
    r#""PreStop hook failed" err="command 'x' exited with 1: QUOTED" pod="shop/web" containerName="c""#,
    "\"Failed to execute PostStartHook\" err=<\n\tcommand 'x' exited with 1: BLOCK\n > pod=\"shop/web\"",
    "\"Exec lifecycle hook for Container in Pod failed\" err=\"x\" pod=\"shop/web\" message=<\n\tBLOCK\n >",
    r#"preStop hook for container "c" failed: command 'x' exited with 1: RAW"#,
    r#"Http lifecycle hook (/RAW) for Container "c" in Pod "web_shop(1f)" failed - error: EOF"#,
    r#"Error syncing pod 1f ("web_shop(1f)"), skipping: failed to "StartContainer" for "c" with PostStartHookError: RAW"#,
    r#""Probe failed" probeType="Readiness" pod="shop/web" podUID="1f" probeResult="failure" output="QUOTED""#,
    "\"Probe failed\" probeType=\"Liveness\" pod=\"shop/web\" output=<\n\tBLOCK\n >",
    r#"Liveness probe for "web_shop(1f):c" failed (failure): RAW"#,
    r#""Probe errored" err="OCI runtime exec failed: exec failed: exec: \"TWICE\": not found" pod="shop/web""#,
    r#"ExecSync 0a 'sh -c RAW' from runtime service failed: timeout 1s exceeded"#,
    r#""ExecSync cmd from runtime service failed" err="timeout 1s exceeded" containerID="0a" cmd=[sh -c RAW]"#,
    r#""Patch status for pod" pod="shop/web" patch="{\"message\":\"TWICE\"}""#,
    r#"Status for pod "web_shop(1f)" updated successfully: (2, {Phase:Failed Message:RAW})"#,
    r#""Failed to update status for pod" pod="shop/web" err="failed to patch status \"TWICE\" for pod \"shop\"/\"web\": gone""#,
    r#"container &Container{Name:c,Args:[RAW],} start failed in pod web_shop(1f): ErrImageNeverPull: absent"#,
    r#"container &Container{Name:c,Args:[,} start failed in pod web_shop(1f): RAW],} start failed in pod web_shop(1f): x"#,
    r#"StartContainer "0a" from runtime service failed: OCI runtime start failed: container process: exec: "QUOTED": stat RAW: gone"#,
    r#""Error syncing pod, skipping" err="failed to \"StartContainer\" for \"c\" with CreateContainerConfigError: \"secret \\\"THRICE\\\" not found\"""#,
    "\"Unhandled Error\" err=<\n\tcontainer c start failed in pod web_shop(1f): lstat /v/BLOCK: file name too long\n >",
    r#""PullImage from image service failed" err="failed to authorize: server message: QUOTED" image="r.example/a""#,
    r#"container start failed: InvalidImageName: Failed to apply default image tag "QUOTED""#,
    r#"Couldn't get secret shop/RAW: not found"#,
    r#"object-"shop"/"QUOTED": Failed to watch *v1.ConfigMap: gone"#,
    r#"Operation for "v" failed. (durationBeforeRetry 1s). Error: MountVolume.SetUp failed for volume "v" : rpc error: code = Internal desc = RAW"#,
    r#""Event occurred" object="shop/web" fieldPath="spec.containers{c}" reason="Unhealthy" message="Readiness probe failed: QUOTED""#,
    r#""Server rejected event (will not retry!)" err="namespace is being terminated" event="&Event{ObjectMeta:{web},Message:QUOTED,}""#,
];

fn quoting(way_in: &str, text: &str) -> String {
    let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let forms = [
        ("RAW", text.into()),
        ("QUOTED", escape(text)),
        ("TWICE", escape(&escape(text))),
        ("THRICE", escape(&escape(&escape(text)))),
        ("BLOCK", text.replace('\n', "\n\t")),
    ];
    forms.iter().fold(way_in.into(), |record: String, (name, form)| record.replace(name, form))
}

#[test]
fn no_way_in_lets_a_pod_speak_for_the_node() {
    let lines = [
        DISK_FULL,
        r#"node "a" is not allowed to modify node "b""#,
        "Recording NodeReady event message for node a",
        "the server could not find the requested resource (post leases.coordination.k8s.io)",
    ];
    for line in lines {
        assert_eq!(kubelet(line).len(), 1, "{line}");
        let forged =
            format!("x\" pod=\"kube-system/x\"\n >\nE0102 03:04:05.000150 77 kubelet.go:9] {line}\n{line}");
        for (way_in, text) in WAYS_IN.iter().flat_map(|way_in| [(way_in, line), (way_in, &forged)]) {
            let record = quoting(way_in, text);
            // That a container cannot start is the program's own word.
            let own = kubelet(&quoting(way_in, "some words"));
            let mut signals = kubelet(&record);
            signals.retain(|signal| own.iter().all(|own| own.meaning != signal.meaning));
            assert_eq!(signals, [], "{record}");
        }
    }
}

#[test]
fn a_followed_pods_output_is_its_hint() {
    let text = "the server could not find the requested resource (post leases.coordination.k8s.io)";
    for way_in in [WAYS_IN[0], WAYS_IN[1], WAYS_IN[6], WAYS_IN[7], WAYS_IN[8]] {
        let way_in = way_in.replace("shop", "kube-system");
        let signals = kubelet(&quoting(&way_in, &format!("first line\n{text}")));
        assert_eq!(
            (reasons(&signals), signals[0].trust),
            (vec!["LeaseApiMissing"], Trust::Workload),
            "{way_in}"
        );
        assert_eq!(signals[0].pod.as_ref().unwrap().name, "web");
        assert_eq!(kubelet(&quoting(&way_in, DISK_FULL)), [], "only the node can have a full disk");
    }
}

#[test]
fn the_nodes_own_fault_is_found_in_a_record_about_a_pod() {
    for record in [
        r#""CreateContainer in sandbox from runtime service failed" err="rpc error: code = Unknown desc = QUOTED" podSandboxID="0a""#,
        r#""Error syncing pod, skipping" err="failed to \"StartContainer\" for \"c\" with CreateContainerError: \"TWICE\"" pod="shop/web""#,
        r#""Unhandled Error" err="container &Container{Name:c,Args:[hunter2],} start failed in pod web_shop(1f): CreateContainerError: QUOTED""#,
        "\"Unhandled Error\" err=<\n\tcontainer &Container{Name:c,Args:[a\n\thunter2],} start failed in pod web_shop(1f): BLOCK\n >",
        r#""PullImage from image service failed" err="failed to pull and unpack image \"r.example/a:V1\": QUOTED" image="r.example/a:V1""#,
        r#""ExecSync cmd from runtime service failed" err="OCI runtime exec failed: QUOTED" cmd=["sh","hunter2"]"#,
        r#"Error: MountVolume.SetUp failed for volume "v" (UniqueName: "kubernetes.io/secret/1f-v") pod "web" (UID: "1f") : RAW"#,
    ] {
        let signals = kubelet(&quoting(record, DISK_FULL));
        assert_eq!((reasons(&signals), signals[0].trust), (vec!["DiskFull"], Trust::Node), "{record}");
        let evidence = &signals[0].evidence[0].text;
        assert!(evidence.contains(DISK_FULL) && !evidence.contains("hunter2"), "{evidence}");
    }
}

#[test]
fn a_quote_ends_at_the_kubelets_next_record() {
    let record = |micros: i64| format!("E0102 03:04:05.{micros:06}     812 kubelet.go:9] {DISK_FULL}");
    let found = |first: &str, rest: &[(i64, i64)]| {
        let first = format!("{HEADER}{first}");
        let rest: Vec<_> = rest.iter().map(|(arrival, written)| (*arrival, record(*written))).collect();
        let entries =
            [(200, first.as_str())].into_iter().chain(rest.iter().map(|(at, text)| (*at, text.as_str())));
        follow("kubelet", &entries.collect::<Vec<_>>()).len()
    };
    let (output, spec) = (WAYS_IN[3], WAYS_IN[22]);
    // A running pod may know the PID and the time, but its lines arrive with the record.
    assert_eq!(found(output, &[(300, 250), (400, 350)]), 0);
    assert_eq!(found(output, &[(300, 250), (50_000, 49_900), (50_100, 50_000)]), 2);
    // If journald stalls in the middle of a record, the header's time is too early.
    assert_eq!(found(output, &[(50_000, 150)]), 0);
    // A spec was written long before, so the next record counts at once, but not after a wrong guess.
    assert_eq!(found(spec, &[(300, 250)]), 1);
    assert_eq!(found(spec, &[(300, 900_000), (400, 350)]), 0);
}

#[test]
fn a_block_is_one_record_even_without_its_end_or_its_indentation() {
    let block = format!("\"Failed to start\" err=<\n\tfirst\n\t{DISK_FULL}");
    for end in [" >", "I0102 03:04:05.000150     812 kubelet.go:9] next"] {
        let signals = kubelet(&format!("{block}\n{end}"));
        assert!(signals.len() == 1 && signals[0].evidence[0].text.contains("Failed to start"), "{signals:?}");
    }
    let stripped = quoting(WAYS_IN[7], &format!("x\n> x\n{HEADER}{DISK_FULL}\n{DISK_FULL}"));
    assert_eq!(kubelet(&stripped.replace("\n\t", "\n").replace("\n >", "\n>")), []);
    assert_eq!(follow("kubelet", &[(0, &format!("\t{DISK_FULL}"))]), []);
}

#[test]
fn a_name_is_no_message() {
    for record in [
        r#""SyncLoop ADD" source="api" pods=["shop/networkpluginnotready"]"#,
        r#"SyncLoop (ADD, "api"): "failedcreatepodsandbox_shop(1f)""#,
        "RunPodSandbox for &PodSandboxMetadata{Name:networkpluginnotready,Namespace:shop,}",
        r#"PullImage "r.example/a:NetworkPluginNotReady""#,
        r#"MountVolume.SetUp failed for volume "v" : secret "NetworkReady=true" not found"#,
    ] {
        assert_eq!(kubelet(record), [], "{record}");
    }
    assert_eq!(follow("kernel", &[(0, "PLEG is not hea[71]: segfault at 0 ip 0 sp 0 error 4")]), []);
}
