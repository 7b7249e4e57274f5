//! Prometheus metrics. Every label comes from the catalogue or from a fixed list, never from a log.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::model::{ChangeKind, Condition, ConditionState, ConditionStatus, Severity};
use crate::source::Health;

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub node: String,
    pub system_uuid: String,
    pub open: BTreeMap<(String, Severity, Option<Condition>), u64>,
    pub conditions: Vec<ConditionState>,
    pub occurrences: BTreeMap<String, u64>,
    /// By repair and result.
    pub repairs: BTreeMap<(String, &'static str), u64>,
    pub followers: BTreeMap<&'static str, Health>,
    pub sources_up: BTreeMap<&'static str, bool>,
    /// How many looks each probe has made, and their CPU time.
    pub looks: BTreeMap<&'static str, (u64, Duration)>,
    pub api_requests: BTreeMap<&'static str, u64>,
    pub delivery_failures: BTreeMap<&'static str, u64>,
    pub undelivered: usize,
    pub reboot_blockers: usize,
    pub silences: usize,
}

type Labels = Vec<(&'static str, String)>;

fn label(name: &'static str, value: impl ToString) -> (&'static str, String) {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "._-:+".contains(c) { c } else { '_' };
    (name, value.to_string().chars().map(plain).collect())
}

struct Page(Registry);

impl Page {
    fn gauge(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        samples.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
        self.0.register(name, help, family);
    }

    fn count(&mut self, name: &str, help: &str, value: usize) {
        let gauge = Gauge::<i64>::default();
        gauge.set(value as i64);
        self.0.register(name, help, gauge);
    }

    fn counter(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, u64)>) {
        let family = Family::<Labels, Counter>::default();
        samples.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
        self.0.register(name, help, family);
    }
}

impl Metrics {
    /// Counters start at zero, so that Prometheus sees their first rise.
    pub fn new<'a>(system_uuid: String, reasons: impl Iterator<Item = &'a String>) -> Self {
        let results = |repair: &'static str| {
            ["planned", "fixed", "failed"].map(|result| ((repair.to_string(), result), 0))
        };
        Self {
            system_uuid,
            occurrences: reasons.map(|reason| (reason.clone(), 0)).collect(),
            repairs: crate::fix::names().into_iter().flat_map(results).collect(),
            api_requests: [("ok", 0), ("failed", 0)].into(),
            ..Self::default()
        }
    }

    pub fn count_occurrence(&mut self, reason: &str) {
        match self.occurrences.get_mut(reason) {
            Some(count) => *count += 1,
            None => _ = self.occurrences.insert(reason.into(), 1),
        }
    }

    pub fn count_repair(&mut self, repair: &str, kind: ChangeKind) {
        let result = match kind {
            ChangeKind::Fixed => "fixed",
            ChangeKind::FixPlanned => "planned",
            _ => "failed",
        };
        *self.repairs.entry((repair.into(), result)).or_default() += 1;
    }

    pub fn count_look(&mut self, probe: &'static str, cpu: Duration) {
        let (looks, total) = self.looks.entry(probe).or_default();
        (*looks, *total) = (*looks + 1, *total + cpu);
    }

    pub fn count_request(&mut self, ok: bool) {
        *self.api_requests.entry(if ok { "ok" } else { "failed" }).or_default() += 1;
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self) -> Result<String, fmt::Error> {
        let mut page = Page(Registry::with_prefix("nodehound"));
        self.encode_node(&mut page);
        self.encode_own_health(&mut page);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &page.0)?;
        Ok(text)
    }

    fn encode_node(&self, page: &mut Page) {
        let version = env!("CARGO_PKG_VERSION");
        let info = vec![
            label("node", &self.node),
            label("system_uuid", &self.system_uuid),
            label("version", version),
        ];
        page.gauge("node_info", "The registered name and the machine", [(info, 1.0)]);
        let open = self.open.iter().map(|((reason, severity, condition), count)| {
            let condition = condition.as_ref().map_or("", Condition::as_str);
            (
                vec![label("reason", reason), label("severity", severity), label("condition", condition)],
                *count as f64,
            )
        });
        page.gauge("problem", "Open problems, with symptoms folded under their causes", open);
        let statuses = [
            (ConditionStatus::True, "true"),
            (ConditionStatus::False, "false"),
            (ConditionStatus::Unknown, "unknown"),
        ];
        let conditions = self.conditions.iter().flat_map(|state| {
            statuses.map(|(status, name)| {
                (
                    vec![label("condition", state.condition.as_str()), label("status", name)],
                    f64::from(state.status == status),
                )
            })
        });
        page.gauge("condition", "1 for the status that each Node condition has", conditions);
        page.count(
            "reboot_blockers",
            "Problems with which the node would not come back",
            self.reboot_blockers,
        );
        page.count("silences", "Timed silences that are set", self.silences);
        let occurrences =
            self.occurrences.iter().map(|(reason, count)| (vec![label("reason", reason)], *count));
        page.counter(
            "occurrences",
            "Matching log lines, and openings of problems that probes found",
            occurrences,
        );
        let repairs = self.repairs.iter().map(|((repair, result), count)| {
            (vec![label("repair", repair), label("result", result)], *count)
        });
        page.counter("repairs", "Repairs that were planned, made, or refused or failed", repairs);
    }

    fn encode_own_health(&self, page: &mut Page) {
        let up = self.sources_up.iter().map(|(source, up)| (vec![label("source", source)], f64::from(*up)));
        page.gauge("source_up", "Whether the source can be read", up);
        let followers =
            || self.followers.iter().map(|(source, health)| (vec![label("source", source)], health));
        page.counter(
            "source_lines_read",
            "Lines read",
            followers().map(|(labels, health)| (labels, health.lines_read)),
        );
        let dropped = followers().map(|(labels, health)| (labels, health.lines_dropped));
        page.counter(
            "source_lines_dropped",
            "Lines lost to journald's rate limit or to nodehound's limits",
            dropped,
        );
        let skipped = followers().map(|(labels, health)| (labels, health.bytes_skipped));
        page.counter("source_bytes_skipped", "Bytes skipped to keep up with a noisy log", skipped);
        let lag = followers().map(|(labels, health)| (labels, health.lag.as_secs_f64()));
        page.gauge("source_lag_seconds", "How far reading is behind the newest line", lag);
        let polling = followers().map(|(labels, health)| (labels, f64::from(health.polling)));
        page.gauge("source_polling", "1 if inotify is not available and the source is polled", polling);
        let looks = || self.looks.iter().map(|(probe, sums)| (vec![label("probe", probe)], sums));
        page.counter(
            "probe_looks",
            "Looks that each probe has made",
            looks().map(|(labels, sums)| (labels, sums.0)),
        );
        let cpu = Family::<Labels, Counter<f64, AtomicU64>>::default();
        looks().for_each(|(labels, sums)| _ = cpu.get_or_create(&labels).inc_by(sums.1.as_secs_f64()));
        page.0.register("probe_cpu_seconds", "CPU time of each probe's looks", cpu);
        let requests =
            self.api_requests.iter().map(|(result, count)| (vec![label("result", result)], *count));
        page.counter("api_requests", "Requests to the API server", requests);
        let failures = self.delivery_failures.iter().map(|(sink, count)| (vec![label("sink", sink)], *count));
        page.counter("delivery_failures", "Failures to report or to save", failures);
        page.count("undelivered_changes", "Changes that wait for the API server", self.undelivered);
    }
}
