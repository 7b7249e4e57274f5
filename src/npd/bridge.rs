//! Shows the monitors' findings in our own diagnosis: their reasons, signals and faults.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::ledger::Record;
use super::plugins::Program;
use super::{ConditionRecord, Finding, Ledger, Monitor, Monitors, Status};
use crate::classify::Catalogue;
use crate::config::Document;
use crate::model::{
    Check, Evidence, Failure, Fault, Fields, Hold, IMPORTED_FIELD, IMPORTED_VARIANT, Meaning, Outcome,
    ProbeReport, Reasons, SAME_AS_FIELD, Scope, Severity, Signal, Trust, Wait, Wording,
};
use crate::text::{clean_line, counted, printable};

const MAX_FIELD_BYTES: usize = 300;
const SUMMARY: &str = "{npd_source} reports: {message|no message}";
const ADVICE: &str = "A rule for node-problem-detector found this, in {npd_file|one of its files}.
{if npd_condition}
The condition {npd_condition} stays until a reboot or the rule's recovery pattern. Once the fault is mended:
$ nodehound clear {npd_condition}
{end}";

/// node-problem-detector's own files report these on every healthy start.
const NO_FAULTS: [&str; 3] = ["KubeletStart", "DockerStart", "ContainerdStart"];

/// The reasons in node-problem-detector's own files whose faults we see by other means than the same line.
const CAUSES: [(&str, &[&str]); 10] = [
    ("ConntrackFull", &["ConntrackTableFull"]),
    ("DNSUnreachable", &["ClusterDnsFailing"]),
    ("DockerHung", &["TaskHung"]),
    ("FilesystemIsReadOnly", &["FilesystemReadOnly", "FilesystemErrors"]),
    ("FrequentContainerdRestart", &["RuntimeCrashLoop"]),
    ("FrequentDockerRestart", &["RuntimeCrashLoop"]),
    ("FrequentKubeletRestart", &["KubeletCrashLoop"]),
    ("IPTablesVersionsMismatch", &["IptablesBackendsMixed"]),
    ("OOMKilling", &["SystemOOM"]),
    ("UnregisterNetDevice", &["NetworkDeviceStuck"]),
];

/// A reason in UpperCamelCase, which ours must be and node-problem-detector's need not.
pub fn name_of(reason: &str) -> String {
    let words = reason.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect();
    let prefix = if name.starts_with(|c: char| c.is_ascii_uppercase()) { "" } else { "Npd" };
    format!("{:.64}", format!("{prefix}{name}"))
}

impl Monitors {
    /// A rule file that declares the monitors' reasons, so that users' rule files can change and name them.
    pub fn declare(&mut self, is_built_in: impl Fn(&str) -> bool) -> Document {
        // A reason lasts if only permanent rules for lines give it, since nothing but a recovery ends those.
        let mut lasts = BTreeMap::new();
        for (monitor, rule) in
            self.all.iter().flat_map(|monitor| monitor.rules.iter().map(move |rule| (monitor, rule)))
        {
            match is_built_in(&rule.name) {
                true => _ = self.borrowed.insert(rule.name.clone()),
                false => {
                    *lasts.entry(&rule.name).or_insert(true) &=
                        monitor.log().is_none() || rule.condition.is_some()
                }
            }
        }
        let entry = |(name, lasts): (&String, bool)| {
            let severity =
                if NO_FAULTS.contains(&name.as_str()) { Severity::Info } else { Severity::Warning };
            let close_after = if lasts { "8760h" } else { "10m" };
            format!(
                "[[reason]]\nname = '{name}'\nseverity = '{severity}'\nsummary = '{SUMMARY}'\nadvice = '''{ADVICE}'''\nclose-after = '{close_after}'\n"
            )
        };
        Document {
            name: "node-problem-detector's files".into(),
            text: lasts.into_iter().map(entry).collect::<String>().into(),
        }
    }

    /// Makes each imported reason a symptom of ours for the same fault.
    pub fn link(&self, reasons: &mut Reasons) {
        for (name, reason) in reasons.iter_mut() {
            if self.borrowed.contains(name) {
                reason.variants.insert(
                    IMPORTED_VARIANT.0.into(),
                    Wording { summary: Some(SUMMARY.into()), advice: Some(ADVICE.into()) },
                );
            }
        }
        for monitor in &self.all {
            for (index, rule) in
                monitor.rules.iter().enumerate().filter(|(_, rule)| !self.borrowed.contains(&rule.name))
            {
                let causes = match monitor.plugins().map(|config| &config.plugins[index].program) {
                    Some(Program::HealthChecker(checker)) => checker.causes(),
                    _ => CAUSES
                        .iter()
                        .find(|(name, _)| *name == rule.name)
                        .map_or(&[][..], |(_, causes)| causes),
                };
                for reason in reasons.values_mut().filter(|reason| reason.name != rule.name) {
                    if causes.iter().any(|cause| reason.name == *cause || reason.downstream.contains(*cause))
                    {
                        reason.downstream.insert(rule.name.clone());
                    }
                }
            }
        }
    }
}

fn fields(monitor: &Monitor, message: &str, same_as: Option<&String>) -> Fields {
    let source = if monitor.source.is_empty() { "A monitor" } else { &monitor.source };
    let given = [
        (IMPORTED_FIELD, printable(source).into()),
        ("npd_file", printable(&monitor.path.to_string_lossy()).into()),
        ("message", clean_line(&message.replace('\n', " "), MAX_FIELD_BYTES)),
        (SAME_AS_FIELD, same_as.cloned().unwrap_or_default()),
    ];
    given
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// An imported rule never makes a built-in reason critical, since that would set one of our conditions.
fn severity(catalogue: &Catalogue, name: &str) -> Severity {
    let own = catalogue.reasons.get(name).map_or(Severity::Warning, |reason| reason.severity);
    if catalogue.npd.borrowed.contains(name) { own.min(Severity::Warning) } else { own }
}

/// It is a hint, because any local user can write a line under any `SYSLOG_IDENTIFIER`.
pub fn signal(catalogue: &Catalogue, monitor: &Monitor, finding: &Finding) -> Signal {
    let name = &monitor.rules[finding.rule].name;
    let is_borrowed = catalogue.npd.borrowed.contains(name);
    let failure = Failure {
        reason: name.clone(),
        severity: severity(catalogue, name),
        hold: catalogue.reasons.get(name).filter(|_| !is_borrowed).map_or(Hold::NONE, |reason| reason.hold),
        alone: true,
        variant: is_borrowed.then(|| IMPORTED_VARIANT.0.into()),
        priority: 0,
    };
    Signal {
        meaning: Meaning::Failure(failure),
        fields: fields(monitor, &finding.message, finding.same_as.as_ref().filter(|other| *other != name)),
        time: Some(finding.last),
        trust: Trust::Syslog,
        pod: None,
        evidence: vec![Evidence { source: monitor.source.clone(), text: finding.message.clone() }],
    }
}

fn fault(
    catalogue: &Catalogue,
    monitor: &Monitor,
    name: &str,
    message: &str,
    same_as: Option<&String>,
) -> Fault {
    let fault = Fault {
        fields: fields(monitor, message, same_as.filter(|other| *other != name)),
        ..Fault::new(name)
    };
    let fault = fault.severity(severity(catalogue, name)).evidence(&monitor.source, message);
    if catalogue.npd.borrowed.contains(name) {
        fault.variant(IMPORTED_VARIANT)
    } else {
        fault.wait(Wait::Reason)
    }
}

/// The conditions that are True and the plugins that fail, as one look of a probe.
pub fn report(catalogue: &Catalogue, ledger: &Ledger) -> ProbeReport {
    let mut report = ProbeReport::default();
    for monitor in &catalogue.npd.all {
        if let Some(record) = ledger.monitors.get(&monitor.key) {
            add(&mut report, catalogue, monitor, record);
        }
    }
    report
}

fn add(report: &mut ProbeReport, catalogue: &Catalogue, monitor: &Monitor, record: &Record) {
    let before = report.faults.len();
    for held in record.conditions.iter().filter(|held| held.status == Status::True) {
        let mut found =
            fault(catalogue, monitor, &name_of(&held.reason), &held.message, held.same_as.as_ref());
        found.fields.extend(monitor.log().map(|_| ("npd_condition".into(), held.r#type.clone())));
        report.faults.push(found);
    }
    for (rule, (message, same_as)) in &record.failing {
        report.faults.push(fault(catalogue, monitor, &monitor.rules[*rule].name, message, same_as.as_ref()));
    }
    // After a restart, a plugin's problem goes on until that plugin has run.
    let unheard = monitor.rules.iter().enumerate().filter(|(index, rule)| {
        monitor.plugins().is_some() && rule.condition.is_none() && !record.heard.contains(index)
    });
    report.unknown.extend(unheard.map(|(_, rule)| Scope::from(rule.name.as_str())));
    let unknown = record.conditions.iter().find(|held| held.status == Status::Unknown);
    let (path, rules) = (monitor.path.display(), counted(monitor.rules.len(), "rule"));
    let (outcome, detail) = match (&record.trouble, unknown) {
        (Some(trouble), _) => (Outcome::Unknown, format!("{path}: {trouble}")),
        _ if report.faults.len() > before => (Outcome::Fail, format!("{path}: {rules}")),
        (None, Some(held)) => (Outcome::Unknown, format!("{path}: {}: {}", held.r#type, held.message)),
        (None, None) => (Outcome::Pass, format!("{path}: {rules}")),
    };
    report.checked.push(Check::new("npd monitor", outcome, detail));
    let source = format!("the input of {path}");
    report
        .faults
        .extend(record.trouble.iter().map(|trouble| Fault::unreadable(source.as_ref(), trouble, &[])));
}

/// Whether a recovery rule of a rule file has ended the condition. `recovered` has the time of each reason's last one.
pub fn has_recovered(
    monitor: &Monitor,
    held: &ConditionRecord,
    recovered: &BTreeMap<String, Timestamp>,
) -> bool {
    monitor.log().is_some() && recovered.get(&name_of(&held.reason)).is_some_and(|time| *time >= held.last)
}
