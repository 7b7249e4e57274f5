use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const NOW: &str = "2024-06-15T12:00:00Z";

fn times(lines: &[&str]) -> Vec<String> {
    let head: Vec<_> = lines.iter().map(|line| open(line.as_bytes())).collect();
    let clock = Clock::fitted(&head, NOW.parse::<Timestamp>().unwrap());
    let time = |opened: &Opened<'_>| Some(clock.time(opened.stamp?)?.to_string());
    head.iter().map(|opened| time(opened).unwrap_or_default()).collect()
}

/// As `time|host|text`.
fn parts(line: &str) -> String {
    let opened = open(line.as_bytes());
    let text = String::from_utf8_lossy(&opened.text);
    format!("{}|{}|{text}", times(&[line])[0], opened.host.as_deref().unwrap_or(""))
}

#[test]
fn every_envelope_gives_up_its_time_host_and_text() {
    for line in [
        "Mar 05 10:20:30 n1 kubelet[7]: it broke",
        "Mar  5 10:20:30 n1 kubelet: it broke",
        "Mar 5 10:20:30.000000 n1 anything: it broke",
        "<30>Mar  5 10:20:30 n1 kubelet[7]: it broke",
        "<30>1 2024-03-05T10:20:30Z n1 kubelet 7 - - it broke",
        "3月 05 10:20:30 n1 kubelet[7]: it broke",
        "Mär 05 10:20:30 n1 kubelet[7]: it broke",
        "\u{feff}   * Mar 05 10:20:30 n1 kubelet[7]: it broke",
        "2024-03-05T11:20:30+0100 n1 kubelet[7]: it broke",
        "2024-03-05T05:20:30.000000-05:00 n1 kernel: it broke",
        "Tue 2024-03-05 10:20:30 UTC n1 kubelet[7]: it broke",
        "Tue 2024-03-05 10:20:30 CET n1 kubelet[7]: it broke",
        "n1: Mar 05 10:20:30 n1 kubelet[7]: it broke",
        "n1: kern:    info: [2024-03-05T10:20:30Z]: it broke",
        "1709634030.000000 n1 kubelet[7]: it broke",
        r#"{"_HOSTNAME":"n1","MESSAGE":"it broke","__REALTIME_TIMESTAMP":"1709634030000000"}"#,
        r#"{ "MESSAGE" : [105,116,32,98,114,111,107,101], "_HOSTNAME" : ["n1","n2"], "__REALTIME_TIMESTAMP" : "1709634030000000" }"#,
    ] {
        assert_eq!(parts(line), "2024-03-05T10:20:30Z|n1|it broke", "{line}");
    }
    for line in [
        "2024-03-05T10:20:30.000000000Z stderr F it broke",
        "2024-03-05T10:20:30Z stdout it broke",
        "2024-03-05T10:20:30.000000000Z it broke",
        "[pod/a/b] 2024-03-05T10:20:30.000000000Z it broke",
        "2024-03-05T10:20:30+00:00 microk8s.daemon-kubelite[7]: it broke",
        r#"{"log":"it broke\n","stream":"stderr","time":"2024-03-05T10:20:30Z"}"#,
    ] {
        assert_eq!(parts(line), "2024-03-05T10:20:30Z||it broke", "{line}");
    }
    let json = r#"{"ts":1709634030000.0,"msg":"it broke"}"#;
    assert_eq!(parts(&format!("192.0.2.1: {json}")), format!("2024-03-05T10:20:30Z|192.0.2.1|{json}"));
    assert_eq!(parts("[   12.345678] n1 kubelet[7]: it broke"), "|n1|it broke");
}

#[test]
fn a_programs_own_header_gives_the_time_and_stays() {
    for line in [
        "E0305 10:20:30.000000       1 a.go:1] it broke",
        r#"time="2024-03-05T10:20:30Z" level=error msg="it broke""#,
        "level=error ts=2024-03-05T10:20:30Z msg=broke",
        r#"{"level":"error","ts":1709634030.0,"msg":"it broke","object":{"time":"2001-01-01T00:00:00Z"}}"#,
        r#"{"ts":1709634030000.0,"caller":"a.go:1","msg":"it broke"}"#,
        r#"{"log.level":"error","@timestamp":"2024-03-05T10:20:30.000Z","message":"it broke"}"#,
        "2024-03-05 10:20:30.000 [ERROR][9] a.go 1: it broke",
        "2024-03-05T10:20:30.000Z\terror\tkubelet: it broke",
        "2024-03-05T10:20:30Z ERROR worker[3]: it broke",
        "2024/03/05 10:20:30 socat[3] E it broke",
        "ERRO[2024-03-05 10:20:30.000Z] it broke",
        "INFO: 2024/03/05 10:20:30.000000 it broke",
        "[Tue Mar  5 10:20:30 2024] it broke",
    ] {
        assert_eq!(parts(line), format!("2024-03-05T10:20:30Z||{line}"));
    }
}

#[test]
fn what_is_not_understood_stays_in_the_text() {
    for line in [
        "error: it broke",
        "Started: 2024-03-05T10:20:30Z",
        "failed to run kubelet: it broke",
        "restarting kubelet: it broke",
        "[1454500.910215] nf_conntrack: table full",
        "E1305 10:20:30.000000 1 a.go:1] no such month",
        r#"{"log":"cut sho"#,
        r#"{"ts":"0001-01-01T00:00:00Z"}"#,
        "Warning  Failed  2m (x40 over 9h)  kubelet  it broke",
        "Warning: restart the kubelet, then wait",
    ] {
        assert_eq!(parts(line), format!("||{line}"));
    }
}

#[test]
fn an_event_names_its_node_but_no_time() {
    let line = "Warning  Failed  2m (x40 over 9h)  kubelet, n1.example.com  it broke, badly";
    assert_eq!(parts(line), format!("|n1.example.com|{line}"));
}

#[test]
fn a_month_in_an_unknown_language_leaves_the_time_to_the_program() {
    let text = "E0305 10:20:30.000000 1 a.go:1] it broke";
    assert_eq!(
        parts(&format!("maalis 05 10:20:30 n1 kubelet[7]: {text}")).split_once('|').unwrap().1,
        format!("n1|{text}")
    );
    assert_eq!(times(&[&format!("bře 05 10:20:30 n1 kubelet[7]: {text}")]), ["2024-03-05T10:20:30Z"]);
}

#[test]
fn a_missing_year_is_never_in_the_future_and_rolls_over() {
    assert_eq!(times(&["Sep 21 04:00:00 n k: x"]), ["2023-09-21T04:00:00Z"]);
    assert_eq!(
        times(&["Dec 31 23:59:59 n k: x", "Jan  1 00:00:01 n k: x", "Feb 29 00:00:00 n k: x"]),
        ["2023-12-31T23:59:59Z", "2024-01-01T00:00:01Z", "2024-02-29T00:00:00Z"]
    );
    assert_eq!(
        times(&["Jun 16 00:00:00 n k: x", "Jun 20 00:00:00 n k: x"]),
        ["2024-06-16T00:00:00Z", "2024-06-20T00:00:00Z"]
    );
}

#[test]
fn lines_with_a_year_and_a_zone_lend_them_to_the_others() {
    let klog = "E0305 18:20:30.000000 1 a.go:1] x";
    let logfmt = r#"time="2019-03-05T10:20:30Z" level=info"#;
    assert_eq!(times(&[klog, logfmt, klog]), ["2019-03-05T10:20:30Z"; 3]);
    assert_eq!(times(&[&format!("Mar 05 18:20:30 n containerd: {logfmt}")]), ["2019-03-05T10:20:30Z"]);
    assert_eq!(times(&[r#"time="2019-03-05T18:20:30+08:00""#, klog]), ["2019-03-05T10:20:30Z"; 2]);
    // Two lines that happen to be hours apart show no zone.
    assert_eq!(times(&[logfmt, klog])[1], "2019-03-05T18:20:30Z");
}

#[test]
fn colour_codes_go_and_everything_else_stays() {
    let coloured = "\x1b[0;1;31mno\x1b[m\x1b[K\u{a0}valid\x1b(B\n£\x1b[\n\x1b";
    assert_eq!(&*plain(coloured.as_bytes()), "no valid\n£\x1b[\n\x1b".as_bytes());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn a_damaged_envelope_is_survived(
        line in prop::sample::select(vec![
            "Mar 05 10:20:30.123 n1 kubelet[7]: E0305 10:20:30.000000 1 a.go:1] x",
            "Tue 2024-03-05 10:20:30 CET n1 kubelet[7]: x",
            "<30>1 2024-03-05T10:20:30+23:59 n1 kubelet 7 - - x",
            "[pod/a/b] 2199-12-31T23:59:60.1234567890123Z stdout P x",
            "[Tue Feb 29 10:20:30 2024] x",
            r#"{"ts":9999999999999999999.99}"#,
            "Warning  Failed  2m  kubelet, n1  x",
            "__CURSOR=s\nMESSAGE\n\x01\0\0\0\0\0\0\0x\n\n",
        ]),
        (cut, at, byte) in any::<(prop::sample::Index, prop::sample::Index, u8)>(),
    ) {
        let mut damaged = line.as_bytes().to_vec();
        damaged[at.index(line.len())] = byte;
        exercise(&damaged);
        exercise(&damaged[..cut.index(line.len())]);
    }
}
