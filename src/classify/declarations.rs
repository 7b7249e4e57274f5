//! Checks the conditions and the variants that rule files declare.

use anyhow::{Result, ensure};

use super::catalogue::unknown_reason;
use super::spec::{Place, RuleSpec, Specs};
use crate::config::did_you_mean;
use crate::model::{Condition, Reasons, Wording};

/// Kubernetes acts on these, so writing one could taint the node or evict its pods.
const RESERVED: [&str; 5] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];

/// The name becomes an Event's reason or a condition's type, and a metric's label.
pub fn check_name(place: &Place<'_>, name: &str) -> Result<()> {
    let camel_case =
        name.starts_with(|c: char| c.is_ascii_uppercase()) && name.bytes().all(|b| b.is_ascii_alphanumeric());
    ensure!(
        camel_case && name.len() <= 64,
        place.error("name", "a name is up to 64 letters and digits, in UpperCamelCase")
    );
    Ok(())
}

/// The declared conditions. It fails if a reason names any other.
pub fn conditions(specs: &Specs<'_>) -> Result<Vec<(Condition, String)>> {
    let mut conditions = Vec::new();
    for (place, spec) in &specs.conditions {
        let name = spec.name.as_str();
        check_name(place, name)?;
        ensure!(!RESERVED.contains(&name), place.error("name", format!("`{name}` belongs to Kubernetes")));
        let is_derived = Condition::FOR_CONTROLLERS.contains(&Condition::new(name));
        ensure!(!is_derived, place.error("name", format!("`{name}` follows from the other conditions")));
        conditions.push((Condition::new(name), spec.description.clone().unwrap_or_default()));
    }
    let declared = || specs.conditions.iter().map(|(_, spec)| spec.name.as_str());
    for (place, spec) in &specs.reasons {
        if let Some(name) =
            spec.condition.as_ref().filter(|name| !declared().any(|known| known == name.as_str()))
        {
            let nearest = did_you_mean(name.as_str(), declared());
            return Err(place.error("condition", format!("no [[condition]] declares `{name}`{nearest}")));
        }
    }
    Ok(conditions)
}

pub fn add_variants(specs: &Specs<'_>, reasons: &mut Reasons) -> Result<()> {
    for (place, spec) in &specs.variants {
        let trimmed = |text: &Option<String>| text.as_deref().map(|text| text.trim().into());
        let wording = Wording { summary: trimmed(&spec.summary), advice: trimmed(&spec.advice) };
        ensure!(wording != Wording::default(), place.error("", "a variant needs a `summary` or an `advice`"));
        if spec.reason == "*" {
            for reason in reasons.values_mut() {
                reason.variants.entry(spec.name.clone()).or_insert_with(|| wording.clone());
            }
            continue;
        }
        let known = specs.reasons.iter().map(|(_, reason)| reason.name.as_str());
        let reason = reasons.get_mut(&spec.reason);
        let reason = reason.ok_or_else(|| place.error("reason", unknown_reason(&spec.reason, known)))?;
        reason.variants.insert(spec.name.clone(), wording);
    }
    Ok(())
}

/// The variant that a rule chooses. It fails if the rule's reason has none of that name.
pub fn variant_of(place: &Place<'_>, rule: &RuleSpec, specs: &Specs<'_>) -> Result<Option<String>> {
    let Some(name) = &rule.variant else { return Ok(None) };
    let of_reason = specs.variants.iter().filter(|(_, spec)| Some(&spec.reason) == rule.reason.as_ref());
    let known: Vec<_> = of_reason.map(|(_, spec)| spec.name.as_str()).collect();
    if known.contains(&name.as_str()) {
        return Ok(Some(name.clone()));
    }
    Err(place
        .error("variant", format!("the rule's reason has no variant `{name}`{}", did_you_mean(name, known))))
}
