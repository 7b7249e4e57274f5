//! Each fault on the pods' way gives one problem, and a layout that only looks odd gives none.

pub mod copies;
mod repairs;

use nodehound::model::Outcome;
use nodehound::probe::network::KIND;

use crate::harness::Node;

#[test]
fn check_names_what_cuts_the_pods_off() {
    let node = Node::boot(&[]);
    node.install("");
    node.write("/share/tools.sh", include_str!("tools.sh"));
    node.sh("jq '.plugins[0] += {mtu: 1400, ipMasq: true}' /etc/cni/net.d/10-bridge.conflist >/root/conf
             cat /root/conf >/etc/cni/net.d/10-bridge.conflist
             systemctl restart containerd");
    for name in ["a", "b"] {
        node.start_pod("default", name, "sleep inf");
    }
    node.wait_for_sh("kubectl wait --for=condition=Ready pod/a pod/b --timeout=5s");
    node.sh("iptables -P FORWARD ACCEPT; { iptables-save -t filter; iptables-save -t nat; } >/root/rules");
    play(&node, include_str!("cases.txt"));

    node.sh(". /share/tools.sh; restore; site forward \"$(seq -f 'meta mark %g accept' 50001)\"");
    let report = node.report("check");
    let row = report.checked.iter().find(|row| row.name == "Firewall").unwrap();
    assert_eq!(
        (row.outcome, &*row.detail),
        (Outcome::Unknown, "the kernel lists more than 50000 entries, which is the limit")
    );
    assert_eq!(report.problems, []);
}

#[test]
fn other_add_ons_layouts_are_silent_until_they_break() {
    let node = Node::boot(&[]);
    node.install("");
    node.write("/share/tools.sh", include_str!("add_ons.sh"));
    play(&node, include_str!("add_ons.txt"));
}

fn play(node: &Node, cases: &str) {
    let mut wrong = Vec::new();
    for case in cases.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let [reason, words, script] = case.splitn(3, '|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("not a case: {case}");
        };
        node.sh(&format!(". /share/tools.sh; restore; {script}"));
        // The other add-ons' plugins are not installed, which is the CNI probe's to say.
        let mut problems = node.check();
        problems.retain(|problem| KIND.reasons.contains(&problem.reason.as_str()));
        let is_right = match &problems[..] {
            [] => reason == "-",
            [problem] => problem.reason == reason && problem.summary.contains(words),
            _ => false,
        };
        if !is_right {
            let said: Vec<_> = problems.iter().map(|problem| &problem.summary).collect();
            wrong.push(format!("{case}\n  check said {said:?}"));
        }
        if reason == "-" || reason == copies::DROPS {
            let backend = if script.contains("iptables-legacy") { "legacy" } else { "nft" };
            wrong.extend(
                copies::disagreement(node, backend, &problems).map(|said| format!("{case}\n  {said}")),
            );
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
