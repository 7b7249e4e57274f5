mod actions;
mod order;
mod properties;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use super::*;
use crate::classify::{Catalogue, Classifier};
use crate::model::*;

const RULES: &str = r#"
reason = [
  { name = "Cause", severity = "critical", condition = "CniProblem", subject = "path", summary = "", advice = "", explains = ["Symptom"], hold = { count = 2 } },
  { name = "Forged", severity = "warning", summary = "", advice = "", explains = ["Symptom"] },
  { name = "Symptom", severity = "critical", condition = "CniProblem", summary = "", advice = "", hold = "upgrade", close-after = "2m" },
  { name = "Stuck", severity = "critical", summary = "{used} used", advice = "", explains = ["Symptom"], lasting = true },
  { name = "Widespread", severity = "warning", summary = "", advice = "", hold = { workloads = 2 } },
  { name = "Leak", severity = "warning", summary = "", advice = "", reboot = "cures" },
  { name = "Limit", severity = "critical", summary = "", advice = "", explains = ["Leak"] },
  { name = "Disabled", severity = "warning", summary = "", advice = "", reboot = "unsafe" },
  { name = "SourceUnreadable", severity = "warning", summary = "", advice = "" },
]
rule = [
  { id = "cause", reason = "Cause", pattern = 'cause(?: (?<path>\S+))?' },
  { id = "forged", reason = "Forged", pattern = 'forged' },
  { id = "symptom", reason = "Symptom", pattern = 'symptom(?:: (?<error>.*))?' },
  { id = "stuck", reason = "Stuck", pattern = 'stuck' },
  { id = "hits", reason = "Widespread", pattern = 'hits (?<pod>\S+)' },
  { id = "leak", reason = "Leak", pattern = 'leak' },
  { id = "well", recovers = ["Cause", "Symptom"], pattern = 'well' },
]
"#;

static SETUP: LazyLock<(Settings, Arc<Catalogue>)> = LazyLock::new(|| {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("rules.toml"), RULES).unwrap();
    let rules = crate::config::Rules { dir: Some(dir.path().into()), built_in: false };
    let settings = Settings { rules, ..Settings::default() };
    let catalogue = Arc::new(Catalogue::load(&settings).unwrap());
    (settings, catalogue)
});

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_700_000_000 + second).unwrap()
}

fn classify(second: i64, text: &str, trust: Trust, mut take: impl FnMut(Signal)) {
    let origin = Origin { name: "test".into(), trust, pod: None };
    let line = Line {
        origin: &origin,
        text: text.as_bytes(),
        time: Some(at(second)),
        host: None,
        program: None,
        number: 0,
    };
    Classifier::new(SETUP.1.clone(), |signal, _: &Line<'_>| take(signal)).line(line);
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A daemon's diagnosis, on a clock that the test turns.
#[derive(Default)]
struct Node {
    timeline: Timeline,
    announced: Announced,
    second: i64,
    news: Vec<String>,
}

impl Node {
    fn context(&self) -> Context<'static> {
        Context::new(&SETUP.1.reasons, &SETUP.0)
    }

    fn hear(&mut self, second: i64, text: &str, trust: Trust) {
        let context = self.context();
        classify(second, text, trust, |signal| self.timeline.observe("log", &signal, &context));
        self.tick(second);
    }

    fn log(&mut self, second: i64, text: &str) {
        self.hear(second, text, Trust::Node);
    }

    fn repeat(&mut self, seconds: std::ops::RangeInclusive<i64>, text: &str) {
        seconds.step_by(5).for_each(|second| self.log(second, text));
    }

    fn probe(&mut self, second: i64, report: ProbeReport, changed: bool) {
        self.timeline.probed("test", &ProbeReport { changed, ..report }, at(second), &self.context());
        self.tick(second);
    }

    fn tick(&mut self, second: i64) {
        let (context, now) = (self.context(), at(second));
        self.second = second;
        self.timeline.retire(now, &context);
        let changes = self.announced.update(&diagnose(&self.timeline, &context, now), now);
        for (kind, problem) in changes.iter().filter(|(kind, _)| *kind != ChangeKind::Updated) {
            let kind = problem.explained_by.as_ref().map_or(kind.as_str(), |_| "folded");
            self.news.push(format!("{second} {kind} {}", problem.reason));
        }
    }

    fn problems(&self) -> Vec<Problem> {
        diagnose(&self.timeline, &self.context(), at(self.second)).problems()
    }

    fn condition(&self) -> ConditionStatus {
        conditions(&self.timeline, &[Condition::CNI], &self.context(), at(self.second))[0].status
    }
}

fn failing(fault: Fault) -> ProbeReport {
    ProbeReport { faults: vec![fault], ..ProbeReport::default() }
}

fn absent() -> ProbeReport {
    failing(Fault::new("Cause").wait(Wait::Absent))
}

fn passing() -> ProbeReport {
    ProbeReport { passed: vec!["Cause".into()], ..ProbeReport::default() }
}

#[test]
fn a_symptom_opens_after_its_hold_and_closes_when_it_has_stopped() {
    let mut node = Node::default();
    node.repeat(0..=150, "symptom");
    node.tick(270);
    node.tick(271);
    assert_eq!(node.news, ["120 opened Symptom", "271 resolved Symptom"]);
}

#[test]
fn two_short_gaps_do_not_add_up_to_a_hold() {
    let mut node = Node::default();
    node.repeat(0..=90, "symptom");
    node.repeat(200..=290, "symptom");
    assert!(node.news.is_empty());
}

#[test]
fn what_is_absent_waits_longer_after_boot() {
    let mut node = Node::default();
    node.timeline.resume(at(0), Some(at(0)));
    node.probe(10, absent(), true);
    assert_eq!(node.timeline.next_look("test"), Some(at(300)));
    node.probe(299, absent(), false);
    node.probe(300, absent(), false);
    assert_eq!(node.news, ["300 opened Cause"]);
}

#[test]
fn a_cause_logged_once_opens_with_its_symptom_and_lasts_as_long() {
    let mut node = Node::default();
    node.log(0, "cause /a");
    node.repeat(5..=3600, "symptom");
    assert_eq!(node.news, ["125 opened Cause"]);
    assert_eq!(
        node.problems()[0].explains,
        [Explained {
            reason: "Symptom".into(),
            count: 720,
            first_seen: Some(at(5)),
            last_seen: Some(at(3600))
        }]
    );
}

#[test]
fn a_cause_that_comes_late_takes_its_symptom_over() {
    let mut node = Node::default();
    node.repeat(0..=120, "symptom");
    node.probe(122, failing(Fault::new("Cause")), true);
    node.probe(124, passing(), true);
    assert_eq!(
        node.news,
        ["120 opened Symptom", "122 opened Cause", "122 folded Symptom", "124 resolved Cause"]
    );
}

#[test]
fn a_probed_symptom_is_news_only_if_it_is_seen_after_its_cause_has_ended() {
    for (later_look, news) in [
        (ProbeReport::default(), &["25 resolved Cause"][..]),
        (failing(Fault::new("Symptom")), &["25 opened Symptom", "25 resolved Cause"]),
    ] {
        let mut node = Node::default();
        node.probe(0, failing(Fault::new("Cause")), true);
        // This look began before the mend, and its result comes after it.
        node.timeline.probed("other", &failing(Fault::new("Symptom")), at(1), &node.context());
        node.tick(2);
        node.probe(20, passing(), true);
        node.timeline.probed("other", &failing(Fault::new("Symptom")), at(19), &node.context());
        node.tick(22);
        node.timeline.probed("other", &later_look, at(25), &node.context());
        node.tick(25);
        assert_eq!(node.news[1..], *news);
    }
}

#[test]
fn a_line_with_no_subject_joins_the_problem_that_is_there() {
    let mut node = Node::default();
    node.repeat(0..=5, "cause");
    node.probe(6, failing(Fault::new("Cause").field("path", "/a")), true);
    assert_eq!(node.news, ["5 opened Cause"]);
    assert_eq!((&*node.problems()[0].subject, node.problems()[0].count), ("/a", 3));
}

#[test]
fn subjects_past_the_cap_share_one_problem() {
    let mut node = Node::default();
    (0..2000).for_each(|n| node.log(0, &format!("cause /{}", n / 2)));
    let problems = node.problems();
    assert_eq!(problems.len(), 11);
    assert_eq!(problems.iter().find(|problem| problem.subject == "(others)").unwrap().count, 1980);
}

#[test]
fn a_pod_can_neither_set_a_condition_nor_clear_one() {
    let mut node = Node::default();
    (0..3).for_each(|second| node.hear(second, "cause", Trust::Workload));
    assert_eq!((node.problems().len(), node.condition()), (1, ConditionStatus::False));

    node.repeat(5..=125, "symptom");
    node.hear(126, "forged", Trust::Workload);
    assert_eq!(node.condition(), ConditionStatus::True);
    node.hear(127, "well", Trust::Workload);
    assert_eq!(node.condition(), ConditionStatus::True);
    node.log(128, "well");
    assert_eq!(node.condition(), ConditionStatus::False);
}

#[test]
fn a_pod_cannot_cut_a_probes_hold_short() {
    let mut node = Node::default();
    (0..=120).step_by(5).for_each(|second| node.hear(second, "symptom", Trust::Workload));
    node.probe(121, absent(), true);
    (122..125).for_each(|second| node.hear(second, "cause", Trust::Workload));
    assert_eq!(diagnose(&node.timeline, &node.context(), at(125)).proved("test", &Fault::new("Cause")), None);
    assert_eq!(node.condition(), ConditionStatus::False);
}

#[test]
fn a_pass_closes_older_lines_even_if_they_arrive_later_and_unknown_closes_nothing() {
    let mut node = Node::default();
    node.probe(0, failing(Fault::new("Cause")), true);
    node.probe(1, ProbeReport { unknown: vec!["Cause".into()], ..ProbeReport::default() }, true);
    node.probe(10, passing(), true);
    node.repeat(0..=5, "cause");
    assert_eq!(node.news, ["0 opened Cause", "10 resolved Cause"]);
}

#[test]
fn a_probe_that_is_blind_to_a_logged_fault_does_not_make_it_flap() {
    let mut node = Node::default();
    for round in 0..10 {
        node.repeat(round * 30..=round * 30 + 25, "cause");
        node.probe(round * 30 + 29, passing(), false);
    }
    assert_eq!(node.news, ["5 opened Cause"]);
}

#[test]
fn a_harmless_finding_is_not_blamed_for_a_symptom() {
    let mut node = Node::default();
    node.probe(0, failing(Fault::new("Cause").severity(Severity::Warning)), true);
    node.repeat(0..=120, "symptom");
    assert_eq!(node.news, ["0 opened Cause", "120 opened Symptom"]);
}

#[test]
fn an_unreadable_source_makes_its_condition_unknown() {
    let mut node = Node::default();
    node.probe(0, failing(Fault::unreadable("/x".as_ref(), "denied", &[Condition::CNI])), true);
    assert_eq!(node.condition(), ConditionStatus::Unknown);
}

#[test]
fn a_step_of_the_clock_neither_ends_nor_stretches_a_hold() {
    for step in [-86_400, 86_400] {
        let mut node = Node::default();
        node.probe(0, absent(), true);
        node.timeline.shift(SignedDuration::from_secs(step));
        node.probe(step + 119, absent(), false);
        node.probe(step + 120, absent(), false);
        assert_eq!(node.news, [format!("{} opened Cause", step + 120)]);
    }
}

#[test]
fn a_rising_count_is_news_ever_more_rarely() {
    let (mut node, mut updates) = (Node::default(), 0);
    for second in (0..Duration::from_hours(4).as_secs() as i64).step_by(10) {
        let before = node.announced.clone();
        node.log(second, "forged");
        let mut replay = before;
        updates += replay.update(&diagnose(&node.timeline, &node.context(), at(second)), at(second)).len();
    }
    assert!((8..20).contains(&updates), "{updates}");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_restart_at_any_point_gives_the_same_news(
        script in prop::collection::vec((0..60_i64, 0..8_usize, any::<bool>()), 1..80),
    ) {
        let play = |restarts: bool| {
            let (mut node, mut second) = (Node::default(), 0);
            for &(pause, what, restart) in &script {
                second += pause;
                match what {
                    0 => node.probe(second, failing(Fault::new("Cause").wait(Wait::Malformed)), true),
                    1 => node.probe(second, passing(), true),
                    _ => node.log(second, ["cause /a", "cause", "symptom", "symptom", "forged", "well"][what - 2]),
                }
                if restarts && restart {
                    let stored = serde_json::to_string(&(&node.timeline, &node.announced)).unwrap();
                    (node.timeline, node.announced) = serde_json::from_str(&stored).unwrap();
                }
            }
            (node.problems(), node.news)
        };
        prop_assert_eq!(play(true), play(false));
    }
}
