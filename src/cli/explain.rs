//! `nodehound explain`

use std::fmt::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::args::{Common, Format};
use super::output;
use crate::classify::{Catalogue, Rule};
use crate::diagnose::{render_advice, render_summary};
use crate::model::{Condition, Fields, Hold, Reason, Reboot, Severity};
use crate::sink::text::Style;

/// A reason as it is shown to people.
#[derive(Serialize)]
pub struct Explanation<'a> {
    pub reason: &'a str,
    pub severity: Severity,
    pub condition: Option<&'a Condition>,
    pub subject: Option<&'a str>,
    pub summary: String,
    pub advice: String,
    /// The further wordings that rules and probes may choose.
    pub variants: Vec<ShownVariant<'a>>,
    pub opens: String,
    pub closes: String,
    pub reboot: Option<Reboot>,
    pub explains: &'a [String],
    pub explained_by: Vec<&'a str>,
    pub rules: Vec<ShownRule<'a>>,
    pub recoveries: Vec<ShownRule<'a>>,
}

#[derive(Serialize)]
pub struct ShownVariant<'a> {
    pub name: &'a str,
    pub summary: Option<String>,
    pub advice: Option<String>,
}

#[derive(Serialize)]
pub struct ShownRule<'a> {
    pub id: &'a str,
    pub pattern: &'a str,
}

fn spoken(duration: Duration) -> String {
    jiff::SignedDuration::try_from(duration)
        .map_or_else(|_| format!("{duration:?}"), |signed| format!("{signed:#}"))
}

fn opens(hold: &Hold) -> String {
    let mut words = match (hold.count, hold.span.is_zero()) {
        (0 | 1, true) => "at once".into(),
        (0 | 1, false) => format!("after {}", spoken(hold.span)),
        (count, true) => format!("after {count} lines"),
        (count, false) => format!("after {count} lines over {}", spoken(hold.span)),
    };
    if hold.workloads > 1 {
        _ = write!(words, ", in {} unrelated workloads", hold.workloads);
    }
    if !hold.after_boot.is_zero() {
        _ = write!(words, ", and {} after boot", spoken(hold.after_boot));
    }
    words
}

impl<'a> Explanation<'a> {
    pub fn of(reason: &'a Reason, catalogue: &'a Catalogue) -> Self {
        let shown = |wanted: &dyn Fn(&Rule) -> bool| -> Vec<_> {
            let rules = catalogue.rules.iter().filter(|rule| wanted(rule));
            rules.map(|rule| ShownRule { id: &rule.id, pattern: rule.pattern() }).collect()
        };
        let rules = shown(&|rule| rule.reason() == Some(&reason.name));
        let causes = catalogue.reasons.values().filter(|cause| cause.explains.contains(&reason.name));
        let (opens, closes) = match rules.is_empty() {
            true => ("when a probe finds it".into(), "when the probe passes".into()),
            false => (
                opens(&reason.hold),
                format!("on recovery, or after {} of quiet", spoken(reason.close_after)),
            ),
        };
        // The cluster's summary of any reason says nothing about this one.
        let own = reason
            .variants
            .iter()
            .filter(|(name, _)| *name != crate::model::variant::any_reason::REPORTED_BY_NODES.0);
        let variants = own.map(|(name, wording)| ShownVariant {
            name,
            summary: wording.summary.as_ref().map(|summary| render_summary(summary, &Fields::new())),
            advice: wording.advice.as_ref().map(|advice| render_advice(advice, &Fields::new())),
        });
        Self {
            reason: &reason.name,
            severity: reason.severity,
            condition: reason.condition.as_ref(),
            subject: reason.subject.as_deref(),
            summary: render_summary(&reason.summary, &Fields::new()),
            advice: render_advice(&reason.advice, &Fields::new()),
            variants: variants.collect(),
            opens,
            closes,
            reboot: reason.reboot,
            explains: &reason.explains,
            explained_by: causes.map(|cause| cause.name.as_str()).collect(),
            rules,
            recoveries: shown(&|rule| rule.recovers().contains(&reason.name)),
        }
    }

    fn text(&self, style: Style) -> String {
        let mut out =
            format!("{}: {}\n\n{}\n", style.bold(self.reason), self.summary, style.advice(&self.advice));
        let ids = |rules: &[ShownRule<'_>]| rules.iter().map(|rule| rule.id).collect::<Vec<_>>().join(", ");
        let reboot = match self.reboot {
            Some(Reboot::Cures) => "cures it",
            Some(Reboot::Unsafe) => "is not safe",
            Some(Reboot::Neither) | None => "",
        };
        for (name, value) in [
            ("severity", self.severity.to_string()),
            ("condition", self.condition.map_or("", Condition::as_str).into()),
            ("one for each", self.subject.unwrap_or_default().into()),
            ("opens", self.opens.clone()),
            ("closes", self.closes.clone()),
            ("a reboot", reboot.into()),
            ("explains", self.explains.join(", ")),
            ("explained by", self.explained_by.join(", ")),
            ("rules", ids(&self.rules)),
            ("recoveries", ids(&self.recoveries)),
        ] {
            if !value.is_empty() {
                _ = writeln!(out, "  {name:12}  {value}");
            }
        }
        for variant in &self.variants {
            let summary = variant.summary.as_ref().unwrap_or(&self.summary);
            _ = writeln!(out, "\n{}: {summary}", style.bold(&format!("Variant {}", variant.name)));
            out.extend(variant.advice.as_ref().map(|advice| style.advice(advice)));
        }
        out
    }
}

pub fn run(common: &Common, name: &str) -> Result<ExitCode> {
    let catalogue = Catalogue::load(&common.settings()?)?;
    let reason = catalogue.reasons.values().find(|reason| reason.name.eq_ignore_ascii_case(name));
    let explanation =
        Explanation::of(reason.ok_or_else(|| anyhow!(catalogue.unknown_reason(name)))?, &catalogue);
    match common.format() {
        Format::Json => output::print_json(&explanation)?,
        _ => output::print(&explanation.text(Style::for_stdout()))?,
    }
    Ok(ExitCode::SUCCESS)
}
