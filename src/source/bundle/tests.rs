use jiff::Timestamp;
use jiff::tz::Offset;

use super::*;
use crate::source::saved::{Dating, Summary};

/// As `directory|node|namespace/pod|program`.
fn owner(path: &str) -> String {
    let owner = Owner::of(path);
    let directory = owner.directory.as_ref().map_or("", |directory| &directory.path);
    let pod = owner.pod.as_ref().map(|pod| format!("{}/{}", pod.namespace, pod.name)).unwrap_or_default();
    format!("{directory}|{}|{pod}|{}", owner.node().unwrap_or(""), owner.program.as_deref().unwrap_or(""))
}

#[test]
fn each_collectors_paths_give_the_node_the_pod_and_the_program() {
    let uid = "0b6f6c1e-3a52-4c7d-9d0e-5f1a2b3c4d5e";
    let (sos, rancher) = ("sosreport-ash-2025-03-11-kqzvbne", "ash-2025-03-11_06_00_00");
    for (path, expected) in [
        ("mg/nodes/ash/ash_logs_kubelet.gz".into(), "mg/nodes/ash|ash||kubelet".into()),
        ("mg/namespaces/dns/pods/dns-x/dns/dns/logs/current.log".into(), "||dns/dns-x|dns".into()),
        (
            "mg/host_service_logs/masters/crio_service.log".into(),
            "mg/host_service_logs/masters|||crio".into(),
        ),
        (format!("{sos}/sos_commands/crio/journalctl_--no-pager_--unit_crio"), format!("{sos}|ash||crio")),
        (format!("a.tar.xz:{sos}/var/log/messages"), format!("a.tar.xz/{sos}|ash||")),
        (
            format!("fig-worker2/pods/kube-system_p_{uid}/c/0.log"),
            "fig-worker2|fig-worker2|kube-system/p|c".into(),
        ),
        ("s.zip:192.0.2.7/service-logs/cri.log".into(), "s.zip/192.0.2.7|192.0.2.7||containerd".into()),
        ("ash/kubernetes-logs/kube-system/dns-exited.log".into(), "ash|ash|kube-system/dns|dns".into()),
        ("r/snap.microk8s.daemon-kubelite/journal.log".into(), "r|||kubelite".into()),
        (format!("{rancher}/journald/rke2-agent"), format!("{rancher}|ash||rke2")),
        (format!("{rancher}/rke2/agent-logs/kubelet.log"), format!("{rancher}|ash||kubelet")),
        (format!("{rancher}/k3s/podlogs/kube-system-coredns-x-previous"), "||kube-system/coredns-x|".into()),
        (
            "s/sos_commands/kubernetes/pods/kubectl_--namespace_shop_logs_web-0".into(),
            "s|s|shop/web-0|".into(),
        ),
        ("b/host-collectors/ash/journald/kubelet.txt".into(), "b/host-collectors/ash|ash||kubelet".into()),
        ("b/cluster-resources/pods/logs/shop/web-0/app-previous.log".into(), "||shop/web-0|app".into()),
        ("b/nodes/ash.zip:ash/logs/kernel.log".into(), "b/nodes/ash.zip|ash||kernel".into()),
        ("b/logs/longhorn-system/csi-x/driver.log".into(), "||longhorn-system/csi-x|driver".into()),
        ("eks.tar.gz:containerd/containerd-log.txt".into(), "eks.tar.gz|||containerd".into()),
        (
            format!("eks.tar.gz:var_log/kube-system_aws-node-x_{uid}/aws-node/1.log"),
            "eks.tar.gz||kube-system/aws-node-x|aws-node".into(),
        ),
        ("dump/shop/mail-worker/logs.txt".into(), "dump/shop/mail-worker|||".into()),
        ("ash/sos_commands/crio/containers/logs/crictl_logs_-t_0a1b".into(), "ash|ash|/0a1b|".into()),
        ("/var/log/syslog".into(), "|||".into()),
    ] as [(String, String); 22]
    {
        assert_eq!(owner(&path), expected, "{path}");
    }
}

fn at(time: &str) -> Option<Timestamp> {
    Some(time.parse().unwrap())
}

fn log(path: &str, hosts: &[(&str, &str)]) -> Summary {
    let Owner { directory, program, pod } = Owner::of(path);
    let hosts =
        hosts.iter().map(|(host, time)| ((*host).into(), at(&format!("2025-03-11T{time}:00Z")))).collect();
    Summary { name: path.into(), directory, program, pod, hosts, ..Summary::default() }
}

/// The node of each log's first host, or of its lines if they name none.
fn nodes(logs: &[Summary]) -> Vec<String> {
    let nodes = Nodes::of(&logs.iter().collect::<Vec<_>>());
    let node = |log: &Summary| {
        let host = log.hosts.first().map(|(host, _)| host.as_str());
        nodes.node(log, host, log.pod.as_ref()).unwrap_or("").to_owned()
    };
    logs.iter().map(node).collect()
}

#[test]
fn a_directory_is_one_node_unless_it_holds_the_logs_of_many() {
    let pod = || log("copy/var/log/pods/a_b_c/d/0.log", &[]);
    assert_eq!(nodes(&[log("copy/var/log/syslog", &[("ash", "06:00")]), pod()]), ["ash", "ash"]);
    let renamed = log("ash/var/log/syslog", &[("dhcp-7", "05:00"), ("ash", "06:00")]);
    assert_eq!(nodes(&[renamed]), ["ash"]);
    let server = log("ash/var/log/syslog", &[("oak", "06:00"), ("ash", "06:00")]);
    assert_eq!(nodes(&[server]), ["oak"]);
    assert_eq!(nodes(&[log("a/kubelet.log", &[]), log("b/kubelet.log", &[])]), ["a", "b"]);
    assert_eq!(nodes(&[log("a-kubelet.log", &[]), log("b-kubelet.log", &[])]), ["a", "b"]);
    assert_eq!(nodes(&[log("kubelet.log", &[]), log("kubelet.log.1", &[])]), ["", ""]);
}

#[test]
fn objects_name_the_nodes_of_addresses_short_names_and_pods() {
    let node =
        Node { name: "ash.example.com".into(), addresses: vec!["192.0.2.7".into()], ..Node::default() };
    let of_pod = log("namespaces/a/pods/b/c/c/logs/current.log", &[]);
    let (pod, on) = (of_pod.pod.clone().unwrap(), Some(node.name.clone()));
    let pod = Pod { pod, node: on, started: None, ready_since: None, failing: Vec::new() };
    let objects =
        Summary { objects: vec![(1, Object::Node(node)), (2, Object::Pod(pod))], ..Summary::default() };
    let logs = [
        log("192.0.2.7/service-logs/kubelet.log", &[]),
        log("x/j.log", &[("ash", "06:00")]),
        of_pod,
        objects,
    ];
    assert_eq!(nodes(&logs)[..3], ["ash.example.com"; 3]);
}

/// Where each log ends once all are on one clock.
fn ends(logs: &[(&str, Dating)]) -> Vec<String> {
    let logs: Vec<_> = logs
        .iter()
        .map(|(end, dating)| Summary { end: at(end), dating: *dating, ..Summary::default() })
        .collect();
    let shifts = clocks::shifts(&logs.iter().map(|log| (log, None)).collect::<Vec<_>>(), None);
    logs.iter().zip(shifts).map(|(log, shift)| shift.apply(log.end.unwrap()).to_string()).collect()
}

#[test]
fn a_log_takes_the_year_and_the_zone_that_it_lacks_from_the_others() {
    let (exact, end) = (Dating::default(), "2021-03-11T06:00:00Z");
    let local = Dating { lacks_year: true, lacks_zone: true, ..exact };
    assert_eq!(ends(&[("2026-03-11T05:40:00Z", local), (end, exact)])[0], "2021-03-11T05:40:00Z");
    assert_eq!(ends(&[("2026-03-11T01:00:30Z", local), (end, exact)])[0], "2021-03-11T06:00:30Z");
    let in_tokyo = Dating { zone: Some(Offset::constant(9)), ..exact };
    assert_eq!(ends(&[("2026-03-11T14:20:00Z", local), (end, in_tokyo)])[0], "2021-03-11T05:20:00Z");
    let in_utc = Dating { zone: Some(Offset::UTC), ..exact };
    assert_eq!(ends(&[("2026-03-11T01:00:00Z", local), (end, in_utc)])[0], "2021-03-11T01:00:00Z");
    // An installer's log from the spring does not make the autumn's syslog older than itself.
    assert_eq!(ends(&[("2021-11-02T10:17:00Z", local), (end, exact)])[0], "2021-11-02T10:17:00Z");
}
