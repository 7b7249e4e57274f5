//! A pod's words, quoted in a saved log of the kubelet's.

use crate::harness::scan;

const FAULT: &str = "write /var/lib/kubelet/pods/1f/etc-hosts: no space left on device";

/// As `journalctl -o short-iso` shows them.
fn journal(lines: &[&str]) -> String {
    lines.iter().map(|line| format!("2030-01-02T03:04:05+0000 w1 kubelet[812]: {line}\n")).collect()
}

#[test]
fn a_hooks_output_opens_nothing_and_the_next_record_counts() {
    let real = format!("E0102 03:04:05.200000     812 kubelet.go:9] {FAULT}");
    let (indented, forged) = (format!("        {FAULT}"), real.replace("812", "1"));
    let block = [r#"E0102 03:04:05.100000     812 a.go:9] "PreStop hook failed" err=<"#, &indented, " > a=1"];
    let hook = r#"E0102 03:04:05.100000     812 a.go:9] preStop hook for container "c" failed: x"#;
    assert_eq!(scan(journal(&[hook, FAULT, &forged])).reasons(), [""; 0]);
    for record in [&block[..], &[hook, FAULT]] {
        assert_eq!(scan(journal(record)).reasons(), [""; 0]);
        assert_eq!(scan(journal(record) + &journal(&[&real])).open()[0].count, 1);
    }
}

#[test]
fn a_record_that_the_log_ends_in_is_judged() {
    let log =
        format!("E0102 03:04:05.100000     812 a.go:9] \"Error syncing pod, skipping\" err=<\n\t{FAULT}\n");
    assert_eq!(scan(log).reasons(), ["DiskFull"]);
}
