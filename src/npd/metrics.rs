//! `problem_counter` and `problem_gauge`. They are written here, since OpenMetrics would add `_total`.

use std::fmt::Write;

use super::{ConditionRecord, Ledger, Status};

fn label(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}

/// In Prometheus's text format.
pub fn encode_metrics(ledger: &Ledger, conditions: &[ConditionRecord]) -> String {
    let mut text = String::new();
    if !ledger.counters.is_empty() {
        text += "# HELP problem_counter How often a rule with this reason has found its problem.\n# TYPE problem_counter counter\n";
    }
    for (reason, count) in &ledger.counters {
        _ = writeln!(text, r#"problem_counter{{reason="{}"}} {count}"#, label(reason));
    }
    if !ledger.gauges.is_empty() {
        text += "# HELP problem_gauge Whether the condition of this type is True for this reason.\n# TYPE problem_gauge gauge\n";
    }
    for (name, reason) in &ledger.gauges {
        let is_set = conditions
            .iter()
            .any(|held| (&held.r#type, &held.reason, held.status) == (name, reason, Status::True));
        _ = writeln!(
            text,
            r#"problem_gauge{{reason="{}",type="{}"}} {}"#,
            label(reason),
            label(name),
            u8::from(is_set)
        );
    }
    text
}
