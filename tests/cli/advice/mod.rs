//! All advice can be typed as it stands, on each distribution in fixtures/nodes.

mod node;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use nodehound::classify::{Catalogue, Classifier};
use nodehound::diagnose::render_advice;
use nodehound::model::{Fields, Line, LineSink, Meaning, Origin, Problem, Signal, Trust};
use regex_automata::meta::Regex;

use self::node::{Node, commands};
use crate::harness::{PROJECT, Run, command};

/// Neither a log nor a probe can know these: the reader chooses them, or gets them from the command before.
const READER_SUPPLIES: [&str; 4] = ["TOKEN", "CSR_NAME", "NEW_NAME", "REVISION"];
/// These look like placeholders, but are words of awk and of DNS.
const KEYWORDS: [&str; 2] = ["END", "NS"];

static FIELD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{(?:(?:else )?if )?[a-z_]+").unwrap());
/// A word in capitals where an argument belongs. A variable's name or a column's heading is followed by more.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?: |Name=|//|/)[A-Z][A-Z_]+(?: |:\d|/|$)").unwrap());

fn placeholders(advice: &str) -> BTreeSet<String> {
    let in_command = |command: &str| {
        // Two placeholders in a row share the space between them.
        let spaced = command.replace(' ', "  ").replace("Name=", " ");
        let found = PLACEHOLDER.find_iter(&spaced).map(|found| spaced[found.range()].to_owned());
        found.map(|word| word.trim_matches(|c: char| !c.is_ascii_uppercase()).to_owned()).collect::<Vec<_>>()
    };
    let all = commands(advice).filter(|command| !command.contains("iptables")).flat_map(in_command);
    all.filter(|word| !READER_SUPPLIES.iter().chain(&KEYWORDS).any(|known| known == word)).collect()
}

fn field_names(template: &str) -> impl Iterator<Item = &str> {
    FIELD.find_iter(template).map(|found| template[found.range()].rsplit(['{', ' ']).next().unwrap())
}

fn render(template: &str, node: &Node, fields: &Fields) -> String {
    render_advice(template, &node.values.clone().into_iter().chain(fields.clone()).collect())
}

#[derive(Default)]
struct Faults(BTreeMap<String, BTreeSet<&'static str>>);

impl Faults {
    fn add(&mut self, node: &Node, fault: String) {
        self.0.entry(fault).or_default().insert(node.name);
    }

    fn check_names(&mut self, wording: &str, advice: &str, node: &Node, fields: &Fields) {
        for command in commands(advice) {
            for word in node.lacks(command, fields) {
                self.add(node, format!("{wording}: there is no {word}"));
            }
        }
    }

    #[track_caller]
    fn assert_none(self) {
        let rows: Vec<_> = self.0.iter().map(|(fault, nodes)| format!("{fault}, on {nodes:?}")).collect();
        assert!(rows.is_empty(), "\n{}", rows.join("\n"));
    }
}

/// The advice of each reason and variant, by `Reason` or `Reason/variant`.
fn wordings(catalogue: &Catalogue) -> BTreeMap<String, &str> {
    let mut all = BTreeMap::new();
    for (name, reason) in &catalogue.reasons {
        all.insert(name.clone(), reason.advice.as_str());
        for (variant, wording) in &reason.variants {
            all.insert(format!("{name}/{variant}"), wording.advice.as_deref().unwrap_or(&reason.advice));
        }
    }
    all
}

/// The wording and the fields that each example of the built-in rules is given.
fn example_verdicts(catalogue: &Arc<Catalogue>) -> Vec<(String, Fields)> {
    let origin = Origin { name: "example".into(), trust: Trust::Node, pod: None };
    let mut verdicts = Vec::new();
    for file in fs::read_dir(Path::new(PROJECT).join("rules")).unwrap() {
        let file: toml::Table = fs::read_to_string(file.unwrap().path()).unwrap().parse().unwrap();
        let rules = file.get("rule").and_then(toml::Value::as_array).into_iter().flatten();
        for example in rules.filter_map(|rule| rule.get("matches")?.as_array()).flatten() {
            let text = example.get("line").unwrap_or(example).as_str().unwrap().as_bytes();
            let keep = |signal: Signal, _: &Line<'_>| {
                if let Meaning::Failure(failure) = signal.meaning {
                    let variant = failure.variant.map(|variant| format!("/{variant}")).unwrap_or_default();
                    verdicts.push((failure.reason + &variant, signal.fields));
                }
            };
            let line = Line { origin: &origin, text, time: None, host: None, program: None, number: 1 };
            Classifier::new(catalogue.clone(), keep).line(line);
        }
    }
    verdicts
}

#[test]
fn every_wording_suits_every_node_with_all_its_fields_and_with_none() {
    let catalogue = Catalogue::load(&Default::default()).unwrap();
    let nodes = node::all();
    let mut faults = Faults::default();
    for (wording, template) in wordings(&catalogue) {
        let is_field = |name: &&str| !nodes.iter().any(|node| node.values.contains_key(*name));
        let all: Fields =
            field_names(template).filter(is_field).map(|name| (name.into(), "value".into())).collect();
        for node in &nodes {
            faults.check_names(&wording, &render(template, node, &Fields::new()), node, &Fields::new());
            let advice = render(template, node, &all);
            faults.check_names(&wording, &advice, node, &all);
            for word in placeholders(&advice) {
                faults.add(node, format!("{wording}: no field fills {word}"));
            }
        }
    }
    faults.assert_none();
}

#[test]
fn lines_fill_the_commands_of_their_advice() {
    let catalogue = Arc::new(Catalogue::load(&Default::default()).unwrap());
    let (wordings, verdicts) = (wordings(&catalogue), example_verdicts(&catalogue));
    assert!(verdicts.len() > 500);
    let mut faults = Faults::default();
    for node in &node::all() {
        // A line may be cut short or name less than another, but some line has to fill each placeholder.
        let mut never_filled: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
        for (wording, fields) in &verdicts {
            let template = wordings[wording];
            let left = placeholders(&render(template, node, fields));
            never_filled.entry(wording).or_insert_with(|| left.clone()).retain(|word| left.contains(word));
            let is_dropped = |name: &&str| fields.get(*name).is_some_and(|value| value.starts_with('-'));
            for name in commands(template).flat_map(field_names).filter(is_dropped) {
                faults.add(node, format!("{wording}: a command drops {name}, which starts with a dash"));
            }
        }
        for (wording, words) in never_filled.into_iter().filter(|(_, words)| !words.is_empty()) {
            faults.add(node, format!("{wording}: no line fills {words:?}"));
        }
    }
    faults.assert_none();
}

/// The problems of `check` on a copy of the node that `stage`, a shell script, has broken.
fn problems_after(node: &Node, stage: &str) -> Vec<Problem> {
    let dir = tempfile::tempdir().unwrap();
    let script = format!(r#"cp -RP "$tree/." . && {stage}"#);
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).current_dir(&dir).envs(&node.values).env("tree", &node.tree);
    assert!(shell.status().unwrap().success(), "{stage} on {}", node.name);
    Run::of(command(["check", "-o", "json", "--live", "--root"]).arg(dir.path())).open()
}

#[test]
fn probes_leave_no_placeholder() {
    let stages = [
        ("CniPluginMissing", r#"mkdir -p ".$cni_bin_dir""#),
        ("CniConfigMissing", r#"rm ".$cni_conf_dir"/*"#),
        ("CniConfigInvalid", r#"echo '{' >".$cni_conf_dir/10-pods.conflist""#),
        (
            "HostnameDrift",
            "mkdir -p proc/sys/kernel && echo other | tee etc/hostname >proc/sys/kernel/hostname",
        ),
    ];
    let mut faults = Faults::default();
    for (reason, stage) in stages {
        let mut was_found = false;
        for node in &node::all() {
            for problem in problems_after(node, stage) {
                was_found |= problem.reason == reason;
                faults.check_names(&problem.reason, &problem.advice, node, &problem.fields);
                for word in placeholders(&problem.advice) {
                    faults.add(node, format!("{}: the probe does not fill {word}", problem.reason));
                }
            }
        }
        assert!(was_found, "no node has {reason}");
    }
    faults.assert_none();
}

#[test]
fn an_expired_certificate_is_renewed_in_each_distributions_way_and_never_overwritten() {
    let catalogue = Catalogue::load(&Default::default()).unwrap();
    for node in node::all() {
        let certificate = &node.values["certificate"];
        let fields = Fields::from([("path".into(), certificate.clone())]);
        let advice = render(&catalogue.reasons["KubeletCertExpired"].advice, &node, &fields);
        let renewal = match node.name {
            "kubeadm" => "$ cp /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf",
            "k3s" => "$ systemctl restart k3s-agent.service",
            "rke2" => "$ systemctl restart rke2-agent.service",
            "microk8s" => "$ microk8s refresh-certs",
            "rke" => "$ rke cert rotate",
            _ => "$ oc adm certificate approve",
        };
        assert!(advice.contains(renewal) && !advice.contains(certificate), "{}: {advice}", node.name);
    }
}

#[test]
fn the_checks_notice_another_distributions_names() {
    let k3s = node::all().into_iter().find(|node| node.name == "k3s").unwrap();
    let command =
        "crictl ps | grep -f /etc/containerd/config.toml /etc/hosts && systemctl restart kubelet k3s-agent";
    assert_eq!(k3s.lacks(command, &Fields::new()), ["crictl", "/etc/containerd/config.toml", "kubelet"]);
    assert_eq!(
        Vec::from_iter(placeholders("$ mv OLD NEW_FILE\n$ A_B=c curl https://HOST:1/")),
        ["HOST", "NEW_FILE", "OLD"]
    );
}
