//! The page of `-o html`, in headless Chromium. It needs no node.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::Output;

const MARKUP: &str = r#"</pre></details><script>document.title='ran'</script><img src=x onerror=alert(1)>"#;

/// The page allows no script, so this one looks at it from a page around it.
const INSPECTOR: &str = r#"<iframe src="page.html" width="1200" height="800"></iframe><script>
onload = async () => {
  const page = frames[0].document, bar = [...page.querySelectorAll(".cause .bar:not(.faint)")].pop();
  const evidence = page.querySelector(bar.hash + " pre"), wasVisible = evidence.checkVisibility();
  const overflows = page.documentElement.scrollWidth > page.documentElement.clientWidth;
  await new Promise(done => { frames[0].onhashchange = done; bar.click(); });
  document.body.textContent = "RESULT" + encodeURIComponent(JSON.stringify({
    lanes: page.querySelectorAll(".lane").length,
    injected: page.querySelectorAll("script, img, link, iframe").length,
    requests: frames[0].performance.getEntriesByType("resource").length,
    barIsDrawn: bar.offsetWidth > 100, overflows, visible: [wasVisible, evidence.checkVisibility()],
    evidence: evidence.textContent,
  })) + "RESULT";
};
</script>"#;

#[test]
fn a_page_of_130_nodes_keeps_log_text_as_text_and_opens_evidence_at_a_click() {
    let dir = tempfile::tempdir().unwrap();
    let message = format!("Container runtime network not ready: NetworkReady=false message:{MARKUP}");
    let line = |node, second| {
        format!("2024-05-01T10:0{}:{:02}+0000 worker{node} kubelet[7]: {message}\n", second / 60, second % 60)
    };
    let log: String =
        (0..300).step_by(20).flat_map(|second| (0..130).map(move |node| line(node, second))).collect();
    fs::write(dir.path().join("log"), log).unwrap();
    let mut scan = Command::new(env!("CARGO_BIN_EXE_nodehound"));
    scan.args(["scan", "-o", "html", "--fail-on", "never", "log"]).current_dir(&dir);
    fs::write(dir.path().join("page.html"), Output::of(&mut scan).expect_success("scan")).unwrap();
    fs::write(dir.path().join("inspector.html"), INSPECTOR).unwrap();

    let mut chromium = Command::new("timeout");
    chromium.args([
        "200",
        "chromium",
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--allow-file-access-from-files",
    ]);
    chromium.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", dir.path().join("profile").display()));
    chromium.args(["--virtual-time-budget=60000", "--dump-dom"]).arg(dir.path().join("inspector.html"));
    let dom = Output::of(&mut chromium).expect_success("chromium");
    let result =
        percent_encoding::percent_decode_str(dom.split("RESULT").nth(1).unwrap()).decode_utf8_lossy();
    let result: Value = serde_json::from_str(&result).unwrap_or_else(|error| panic!("{error}: {dom}"));
    let expected = json!({
        "lanes": 130, "injected": 0, "requests": 0, "barIsDrawn": true, "overflows": false,
        "visible": [false, true], "evidence": message,
    });
    assert_eq!(result, expected);
}
