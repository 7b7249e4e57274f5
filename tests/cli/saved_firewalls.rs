//! What is particular to a saved firewall. The lab's tests compare real output with the live verdict.

use nodehound::demo::{SampleNode, sample};
use nodehound::model::{Outcome, Report};

use crate::bundles::pack;
use crate::harness::{Run, command};

const ROUTES: &str = "default via 192.0.2.1 dev eth0\n10.244.1.0/24 dev cni0 scope link\n";
const NFT: &str = "firewall_tables/nft_-a_list_ruleset";
const FILTER: &str = "firewall_tables/iptables_-vnxL";

const LISTING: &str = "\
Chain FORWARD (policy DROP 81 packets, 4860 bytes)
    pkts      bytes target     prot opt in     out     source               destination
      81     4860 DOCKER-USER  all  --  *      *       0.0.0.0/0            0.0.0.0/0
       0        0 ACCEPT     all  --  docker0 !docker0  0.0.0.0/0            0.0.0.0/0

Chain DOCKER-USER (1 references)
    pkts      bytes target     prot opt in     out     source               destination
      81     4860 RETURN     all  --  *      *       0.0.0.0/0            0.0.0.0/0
";
const LISTING_IN_NFT: &str = "\
table ip filter { # handle 2
\tchain FORWARD { # handle 1
\t\ttype filter hook forward priority filter; policy drop;
\t}
}
";
const MANGLE: &str = "Chain PREROUTING (policy ACCEPT 0 packets, 0 bytes)\n";
const NATIVE: &str = "\
table inet site { # handle 4
\tchain through { # handle 1
\t\ttype filter hook forward priority filter - 5; policy accept;
\t\tct state established,related accept # handle 3
\t\tiifname \"cni0\" counter packets 9 bytes 540 reject # handle 6
\t}
}
";

fn node_with(files: &[(&str, &str)]) -> SampleNode {
    let node = SampleNode::new().unwrap();
    node.write(sample::LINKS, sample::HEALTHY_LINKS).unwrap();
    node.write("/sos_commands/networking/ip_route_show_table_all", ROUTES).unwrap();
    files.iter().for_each(|(name, text)| node.write(&format!("/sos_commands/{name}"), text).unwrap());
    node
}

fn check(files: &[(&str, &str)]) -> Report {
    let node = node_with(files);
    let mut check = command(["check", "-o", "json", "--config"]);
    Run::of(check.arg(node.config()).arg("--root").arg(node.path("/"))).report()
}

#[track_caller]
fn assert_unknown(files: &[(&str, &str)], why: &str) {
    let report = check(files);
    let row = report.checked.iter().find(|row| row.name == "Firewall").unwrap();
    assert!(row.outcome == Outcome::Unknown && row.detail.contains(why), "{row:?}");
    assert_eq!(report.problems, []);
}

#[test]
fn a_drop_is_named_with_the_command_that_shows_it() {
    let older =
        [("networking/iptables_-t_filter_-nvL", LISTING), ("networking/iptables_-t_mangle_-nvL", MANGLE)];
    let docker = ("(iptables, table filter, from Docker)", "$ iptables -t filter -L FORWARD");
    let native = ("Rule 2 of the firewall's chain through", "$ nft --handle list chain inet site through");
    let with_crlf = NATIVE.replace('\n', "\r\n");
    for (files, (summary, advice)) in [
        (&[(FILTER, LISTING), (NFT, LISTING_IN_NFT)][..], docker),
        (&older, docker),
        (&[(NFT, NATIVE)], native),
        (&[("firewall_tables/nft_list_ruleset", &*with_crlf)], native),
    ] {
        let problems = check(files).problems;
        let [problem] = &problems[..] else { panic!("{problems:?}") };
        assert!(problem.summary.contains(summary) && problem.advice.contains(advice), "{problem:?}");
    }
}

#[test]
fn what_may_have_been_left_out_proves_no_drop() {
    assert_unknown(&[], "not in this copy");
    assert_unknown(&[(NFT, "Operation not permitted (you must be root)\n")], "not in this copy");
    assert_unknown(&[(NFT, NATIVE.trim_end_matches(['}', '\n']))], "lacks its end");
    assert_unknown(&[(NFT, NATIVE.split_once('\n').unwrap().1)], "lacks its start");
    assert_unknown(&[(NFT, LISTING_IN_NFT)], "only nft has listed");
    assert_unknown(&[(FILTER, LISTING)], "mangle has not been saved");
    let cut = LISTING.split_once("\nChain DOCKER-USER").unwrap().0;
    assert_unknown(&[(FILTER, cut), (NFT, LISTING_IN_NFT)], "cannot be judged");
    assert_unknown(&[(NFT, &NATIVE.replace("counter", "limit rate 5/second counter"))], "cannot be judged");
}

#[test]
fn a_rule_for_one_address_on_the_bridge_may_be_for_no_pod_or_for_all() {
    let only = |range: &str| NATIVE.replace("iifname \"cni0\"", &format!("ip saddr {range}"));
    assert_unknown(&[(NFT, &only("10.244.1.7"))], "cannot be judged");
    assert_eq!(check(&[(NFT, &only("10.244.0.0/16"))]).problems.len(), 1);
    let elsewhere = check(&[(NFT, &only("10.244.2.7"))]);
    assert!(elsewhere.checked.iter().any(|row| row.name == "Firewall" && row.outcome == Outcome::Pass));
}

#[test]
fn scan_finds_the_drop_in_an_archive() {
    let node = node_with(&[("networking/iptables_-vnxL", LISTING), (NFT, LISTING_IN_NFT)]);
    let archive = node.dir().join("sosreport.tar.gz");
    pack(node.path("/").to_str().unwrap(), &archive);
    let reasons = Run::of(command(["scan", "-o", "json"]).arg(&archive)).reasons();
    assert!(reasons.contains(&"FirewallDropsPodTraffic".into()), "{reasons:?}");
}
