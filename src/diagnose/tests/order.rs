//! A cause comes before its symptom, and is still there.

use super::*;

fn open(node: &Node) -> Vec<String> {
    node.problems().into_iter().map(|problem| problem.reason).collect()
}

#[test]
fn one_late_line_does_not_take_the_blame_for_an_older_outage() {
    let mut node = Node::default();
    node.repeat(0..=3600, "symptom");
    node.log(3601, "forged");
    assert_eq!(open(&node), ["Symptom", "Forged"]);
    node.repeat(3605..=7200, "symptom");
    assert_eq!(node.news, ["120 opened Symptom", "3601 opened Forged", "4205 resolved Forged"]);
}

#[test]
fn a_fault_that_a_probe_saw_begin_does_not_explain_an_older_outage() {
    let mut node = Node::default();
    node.repeat(0..=600, "symptom");
    node.probe(601, ProbeReport::default(), false);
    node.probe(604, failing(Fault::new("Cause")), true);
    assert_eq!(open(&node), ["Symptom", "Cause"]);
}

#[test]
fn a_problem_whose_lines_have_stopped_explains_no_new_failure() {
    let mut node = Node::default();
    node.repeat(0..=100, "cause /a");
    node.repeat(130..=250, "symptom");
    assert_eq!(node.news, ["5 opened Cause", "250 opened Symptom"]);
}

#[test]
fn a_failure_with_an_error_of_its_own_is_explained_only_while_the_cause_is_seen() {
    let mut node = Node::default();
    for second in (0..=200).step_by(5) {
        node.log(second, "cause /a");
        node.log(second, "symptom: no way");
    }
    assert_eq!(open(&node), ["Cause"]);
    node.repeat(205..=295, "symptom: another error");
    assert_eq!(node.news, ["5 opened Cause", "295 opened Symptom"]);
    assert_eq!(node.problems()[1].fields["error"], "another error");
}

#[test]
fn a_lasting_state_explains_what_fails_long_after_its_line() {
    let mut node = Node::default();
    node.log(0, "stuck");
    node.repeat(400..=550, "symptom: no way");
    assert_eq!(open(&node), ["Stuck"]);
}

#[test]
fn a_pods_words_do_not_hide_what_a_probe_proved() {
    let mut node = Node::default();
    node.probe(0, failing(Fault::new("Symptom")), true);
    (1..3).for_each(|second| node.hear(second, "cause", Trust::Workload));
    assert_eq!(open(&node), ["Symptom", "Cause"]);
}

#[test]
fn the_clock_alone_does_not_serve_a_probes_hold() {
    let mut node = Node::default();
    node.probe(0, absent(), true);
    node.tick(1000);
    node.probe(1001, passing(), false);
    assert!(node.news.is_empty());
}

#[test]
fn a_probe_can_pass_one_subject_and_not_know_another() {
    let mut node = Node::default();
    let faults = ["/a", "/b"].map(|path| Fault::new("Cause").field("path", path)).into();
    node.probe(0, ProbeReport { faults, ..ProbeReport::default() }, true);
    node.repeat(0..=5, "cause /c");
    node.repeat(0..=5, "cause /d");
    let (unknown, passed) = (vec![Scope::one("Cause", "/b")], vec![Scope::one("Cause", "/c")]);
    node.probe(6, ProbeReport { unknown, passed, ..ProbeReport::default() }, true);
    assert_eq!(node.problems().iter().map(|problem| &problem.subject).collect::<Vec<_>>(), ["/b", "/d"]);
}

#[test]
fn silence_ends_a_problem_only_as_far_as_its_log_has_been_read() {
    let mut node = Node::default();
    node.timeline.cover("log", at(0), at(10));
    node.repeat(0..=5, "cause");
    node.tick(5000);
    node.timeline.cover("log", at(0), at(5001));
    node.tick(5001);
    assert_eq!(node.news, ["5 opened Cause", "5001 resolved Cause"]);
}

#[test]
fn the_replicas_of_one_workload_do_not_count_as_the_nodes_failure() {
    let mut node = Node::default();
    ["shop/web-7c5ddbdf54-x2x9k", "web-7c5ddbdf54-qm4tb_shop", "shop/web-0"]
        .iter()
        .for_each(|pod| node.log(0, &format!("hits {pod}")));
    assert!(node.news.is_empty());
    node.log(1, "hits shop/cart-0");
    assert_eq!(node.news, ["1 opened Widespread"]);
}

#[test]
fn a_problem_names_the_edit_that_came_just_before_it() {
    let began_after = |first_look: Option<i64>, onset: i64| {
        let mut node = Node::default();
        first_look.inspect(|second| node.probe(*second, passing(), false));
        node.timeline.mark(Mark::new(MarkKind::Edit, at(100), "/etc/a", "/etc/a changed"));
        node.timeline.mark(Mark::new(MarkKind::Restart, at(110), "kubelet", "kubelet restarted"));
        node.probe(onset, failing(Fault::new("Cause")), true);
        node.problems()[0].began_after.as_ref().map(ToString::to_string)
    };
    assert_eq!(began_after(Some(130), 140).as_deref(), Some("began 40 s after /etc/a changed"));
    // These began long after it, before it, and nobody knows when.
    assert_eq!(
        [began_after(Some(3000), 3010), began_after(Some(0), 50), began_after(None, 140)],
        [None, None, None]
    );
}

#[test]
fn a_value_that_keeps_changing_is_not_news_each_time() {
    let (mut node, mut updates) = (Node::default(), 0);
    for second in 0..600 {
        let mut before = node.announced.clone();
        node.probe(second, failing(Fault::new("Stuck").field("used", second)), false);
        updates += before.update(&diagnose(&node.timeline, &node.context(), at(second)), at(second)).len();
    }
    assert!((5..12).contains(&updates), "{updates}");
}

#[test]
fn a_change_that_is_confined_to_one_part_is_not_named_for_another() {
    let mut node = Node::default();
    let edit = Mark::new(MarkKind::Edit, at(0), "/etc/a", "/etc/a changed");
    node.timeline.mark(Mark { condition: Some(Condition::CNI), confined: true, ..edit });
    node.repeat(5..=10, "cause");
    node.log(10, "forged");
    assert_eq!(
        node.problems().iter().map(|problem| problem.began_after.is_some()).collect::<Vec<_>>(),
        [true, false]
    );
}
