//! The catalogue, and what users do to it.

use std::fs;

use nodehound::model::Severity;

use crate::harness::{PROJECT, Run, command, nodehound};

fn with_rules(rules: &str, line: &str, input: &str) -> Run {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("rules.d")).unwrap();
    fs::write(dir.path().join("config.toml"), "").unwrap();
    fs::write(dir.path().join("rules.d/mine.toml"), rules).unwrap();
    Run::with_input(
        command(line.split(' ')).arg("--config").arg(dir.path().join("config.toml")),
        input.as_bytes(),
    )
}

fn toml_block(page: &str, number: usize) -> String {
    let page = fs::read_to_string(format!("{PROJECT}/{page}")).unwrap();
    page.split("```toml\n").nth(number).unwrap().split("```").next().unwrap().into()
}

#[test]
fn every_built_in_rule_has_examples_and_passes_them() {
    let run = nodehound(["rules", "test"]);
    assert!(run.code == Some(0) && run.stdout.lines().count() == 1, "{}", run.stdout);
}

#[test]
fn the_manuals_example_works_also_as_windows_saves_it() {
    let rules = toml_block("docs/rules.md", 1);
    let pasted = rules.replace("'nfs: server ", "'nfs:\u{a0}server\u{a0}");
    for rules in [format!("\u{feff}{}", rules.replace('\n', "\r\n")), pasted, rules] {
        assert_eq!(with_rules(&rules, "rules test", "").code, Some(0));
        let problems = with_rules(&rules, "scan -o json", "nfs: server a;b not responding").open();
        assert_eq!(problems[0].advice, "Pods that mount it hang until it is back.\n$ showmount -e 'a;b'");
        let recovered = with_rules(&rules, "scan -o json", "nfs: server a not responding\nnfs: server a OK");
        assert_eq!(recovered.code, Some(0));
    }
}

#[test]
fn phrases_are_shared_and_a_users_own_leave_the_built_in_rules_alone() {
    let rules = toml_block("docs/rules.md", 2);
    let line = "Error adding network: acme pool blue has no lease left";
    assert_eq!(with_rules(&rules, "scan -o json", line).open()[0].fields["range"], "blue");
    assert_eq!(with_rules(&rules, "scan -o json", "acme pool blue has no lease left").open(), []);
    assert_eq!(with_rules("phrases.cni-call = 'another thing'", "rules test", "").code, Some(0));
}

#[test]
fn built_in_entries_can_be_changed_and_disabled() {
    let line = "Container runtime network not ready: NetworkReady=false";
    let milder = "[[reason]]\nname = 'NetworkPluginNotReady'\nseverity = 'info'";
    assert_eq!(with_rules(milder, "scan -o json", line).open()[0].severity, Severity::Info);
    let disabled = "[[rule]]\nid = 'network-not-ready'\ndisabled = true";
    assert_eq!(with_rules(disabled, "scan -o json", line).open(), []);
}

#[test]
fn a_failing_example_is_shown_with_its_line() {
    let run = with_rules(
        "[[rule]]\nid = 'x'\nreason = 'DiskFull'\npattern = 'no room'\nmatches = ['no space']",
        "rules test",
        "",
    );
    assert!(run.code == Some(1) && run.stdout.contains("mine.toml:5: rule x: it does not match"), "{run:?}");
}

#[test]
fn a_bad_rule_is_refused_with_its_file_line_and_cause() {
    let rule = "[[rule]]\nid = 'x'\n";
    for (rules, cause) in [
        (
            format!("{rule}reason = 'DiskFull'\npattern = 'a(b'"),
            ":4: bad regular expression in `pattern`: unclosed group",
        ),
        (
            format!("{rule}reason = 'DiskFull'\npattern = 'a*'"),
            ":4: bad regular expression in `pattern`: it matches every line",
        ),
        (format!("{rule}reason = 'DiskFull'\npattern = '(?:a{{999}}){{999}}'"), ":4: bad regular expression"),
        (
            format!("{rule}reason = 'DiskFul'\npattern = 'a'"),
            ":3: unknown reason `DiskFul`; did you mean `DiskFull`?",
        ),
        (format!("{rule}patern = 'a'"), ":3: unknown key `patern`; did you mean `pattern`?"),
        (format!("{rule}pattern = 'a'"), ":1: a rule needs exactly one of"),
        (format!("{rule}hold = {{ cout = 2 }}"), ":3: unknown key `cout`; did you mean `count`?"),
        (format!("{rule}pattern = '(?&cni-cal)'"), ":3: unknown phrase `cni-cal`; did you mean `cni-call`?"),
        (format!("{rule}disabled = true"), ":2: no rule `x`"),
        ("[[reason]]\nname = 'Mine'".into(), ":1: `severity` is missing"),
        (
            "[[reason]]\nname = 'PodSandboxFailed'\nexplains = ['CniPluginMissing']".into(),
            ":3: `PodSandboxFailed` explains itself",
        ),
    ] {
        with_rules(&rules, "rules list", "").assert_refused(&format!("mine.toml{cause}"));
    }
}

#[test]
fn quoting_does_not_matter() {
    let mut line = String::from(r#"failed to find plugin "bridge" in path [/opt/cni/bin]"#);
    for _ in 0..4 {
        assert_eq!(crate::harness::scan(&line).open()[0].subject, "bridge", "{line}");
        line = format!("err={line:?}");
    }
}

#[test]
fn the_table_of_reasons_is_current() {
    let page = fs::read_to_string(format!("{PROJECT}/docs/reasons.md")).unwrap();
    assert!(
        page == nodehound(["generate", "reasons"]).stdout,
        "run: cargo run -- generate reasons >docs/reasons.md"
    );
}

#[test]
fn every_key_in_the_shipped_config_is_known_and_documented() {
    let shipped = fs::read_to_string(format!("{PROJECT}/config/config.toml")).unwrap();
    let uncommented: Vec<_> = shipped
        .lines()
        .filter(|line| !line.starts_with("# "))
        .map(|line| line.trim_start_matches('#'))
        .collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, uncommented.join("\n")).unwrap();
    assert_eq!(Run::of(command(["rules", "list", "--config"]).arg(file.path())).stderr, "");

    let (manual, mut table) =
        (fs::read_to_string(format!("{PROJECT}/docs/configuration.md")).unwrap(), String::new());
    for line in uncommented {
        match (line.strip_prefix('['), line.split_once(" = ")) {
            (Some(name), _) => table = name.replace(']', "."),
            (_, Some((key, _))) => assert!(manual.contains(&format!("`{table}{key}`")), "{table}{key}"),
            _ => {}
        }
    }
}

#[test]
fn a_context_line_lends_its_fields_to_a_failure_soon_after_it_on_the_same_host() {
    let rules = "[[reason]]\nname = 'Gone'\nseverity = 'warning'\nsummary = 'Gone: {why|no word}'\nadvice = '-'\n\
                 [[rule]]\nid = 'gone'\nreason = 'Gone'\npattern = 'widget has gone'\n\
                 [[rule]]\nid = 'why'\ncontext = ['Gone']\npattern = 'widget says (?<why>.+)'";
    let summaries = |lines: &[(&str, &str, &str)]| -> Vec<String> {
        let row = |(time, host, text): &(&str, &str, &str)| {
            format!("2026-01-02T03:{time}Z {host} kubelet[1]: widget {text}\n")
        };
        let problems = with_rules(rules, "scan -o json", &lines.iter().map(row).collect::<String>()).open();
        problems.into_iter().map(|problem| problem.summary).collect()
    };
    let (early, late) = (("00:00", "a", "says early"), ("00:05", "a", "says late"));
    assert_eq!(summaries(&[early, late, ("00:06", "a", "has gone")]), ["Gone: late"]);
    assert_eq!(summaries(&[early, ("01:00", "a", "has gone")]), ["Gone: no word"]);
    assert_eq!(summaries(&[early, ("00:01", "b", "has gone")]), ["Gone: no word"]);
    assert!(summaries(&[early]).is_empty());
}

#[test]
fn a_rule_for_some_programs_ignores_the_others() {
    let reasons = |tag: &str| {
        let log = format!("{tag}open /etc/resolv.conf: no such file or directory");
        with_rules("", "scan -o json", &log).reasons()
    };
    for tag in ["", "Jan  2 03:04:05 w1 kubelet[7]: ", "Jan  2 03:04:05 w1 k3s[7]: "] {
        assert_eq!(reasons(tag), ["ResolvConfInvalid"], "{tag}");
    }
    assert_eq!(reasons("Jan  2 03:04:05 w1 chronyd[7]: "), [""; 0]);
}

#[test]
fn a_rule_for_a_container_reads_only_that_containers_log() {
    let rules = "[[rule]]\nid = 'mine'\nreason = 'IptablesFailed'\npattern = 'it all went wrong'\n\
                 container = '^(proxy|agent)$'\nmatches = ['it all went wrong']";
    assert_eq!(with_rules(rules, "rules test", "").code, Some(0));
    let dir = tempfile::tempdir().unwrap();
    for file in ["pods/kube-system_a_1f/proxy/0.log", "pods/kube-system_a_1f/other/0.log", "unknown.log"] {
        let path = dir.path().join("var/log").join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "2030-01-02T03:04:05Z stderr F it all went wrong\n").unwrap();
    }
    let verdicts = with_rules(rules, &format!("scan --lines {}", dir.path().display()), "").stdout;
    assert!(verdicts.lines().count() == 1 && verdicts.contains(r#"container="proxy""#), "{verdicts}");
}

#[test]
fn a_rule_for_a_unit_that_is_not_followed_is_pointed_out() {
    let rule = "[[rule]]\nid = 'mine'\nreason = 'DiskFull'\npattern = 'it all went wrong'\n";
    for (rest, is_pointed_out) in [
        ("programs = ['chronyd']", true),
        ("matches = ['Jan  2 03:04:05 w1 chronyd[7]: it all went wrong']", true),
        ("matches = ['systemd[1]: chronyd.service: it all went wrong']", true),
        ("programs = ['chronyd', 'kubelet.service']", false),
        ("matches = ['kubelet[7]: it all went wrong']", false),
        ("matches = ['it all went wrong']", false),
    ] {
        let run = with_rules(&format!("{rule}{rest}"), "rules test", "");
        let is_said = run.stdout.contains("the unit chronyd is not followed");
        assert_eq!((run.code, is_said), (Some(0), is_pointed_out), "{rest}: {run:#?}");
    }
    let followed = "rules test --set journal.units=['chronyd']";
    let run = with_rules(&format!("{rule}programs = ['chronyd']"), followed, "");
    assert!(run.code == Some(0) && !run.stdout.contains("not followed"), "{run:#?}");
}

#[test]
fn an_empty_summary_gets_a_warning_and_the_reasons_name() {
    let rules = "[[reason]]\nname = 'NetworkPluginNotReady'\nsummary = ' '";
    let warning = "mine.toml:3: `summary` is empty";
    assert!(with_rules(rules, "rules test", "").stdout.contains(warning));
    let run = with_rules(rules, "scan -o json", "Container runtime network not ready: NetworkReady=false");
    assert!(run.stderr.contains(warning) && run.open()[0].summary == "NetworkPluginNotReady", "{run:#?}");
}
