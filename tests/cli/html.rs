//! `-o html`. tests/lab/browser.rs opens the page in a browser.

use crate::harness::{Run, command, nodehound};

#[test]
fn the_page_has_a_lane_for_each_node_and_the_advice_once() {
    let line = |host: u32, second: u32, text: &str| {
        format!("2024-05-01T10:0{}:{:02}+0000 n{host} kubelet[7]: {text}\n", second / 60, second % 60)
    };
    let outage = |host| {
        let both = |second| {
            line(host, second, "cni config load failed: no network config found in /etc/cni/net.d")
                + &line(host, second, "Container runtime network not ready: NetworkReady=false")
        };
        (0..200).step_by(5).map(both).collect::<String>()
    };
    let log: String = (0..3).map(outage).collect();
    let run = Run::with_input(&mut command(["scan", "-o", "html"]), log.as_bytes());
    let page = &run.stdout;
    assert_eq!(run.code, Some(1));
    assert!(page.contains("<h1>1 open problem in 240 lines of 3 nodes</h1>"), "{page}");
    let counts = [r#"class="node""#, r#"class="row cause""#, r#"class="row symptom""#]
        .map(|part| page.matches(part).count());
    assert_eq!(counts, [3, 3, 3], "{page}");
    assert!(page.find("row cause") < page.find("row symptom"));
    assert_eq!(page.matches("<section").count(), 1);
}

#[test]
fn a_healthy_log_gives_a_page_too_and_other_commands_refuse() {
    let run = Run::with_input(&mut command(["scan", "-o", "html"]), b"all quiet\n");
    assert!(run.code == Some(0) && run.stdout.contains("<h1>No open problem in 1 line</h1>"), "{run:#?}");
    nodehound(["rules", "list", "-o", "html"]).assert_refused("-o html is for scan");
}
