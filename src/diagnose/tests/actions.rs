//! When a controller is asked for a reboot.

use super::*;

fn asks(node: &Node, next_start: NextStart) -> (ConditionStatus, String) {
    let state = needs_reboot(&node.timeline, next_start, &node.context(), at(node.second));
    (state.status, state.reason)
}

fn not(reason: &str) -> (ConditionStatus, String) {
    (ConditionStatus::False, reason.into())
}

#[test]
fn only_the_nodes_own_word_from_this_boot_asks_for_a_reboot() {
    let mut node = Node::default();
    node.hear(0, "leak", Trust::Workload);
    assert_eq!((node.problems().len(), asks(&node, NextStart::Judged)), (1, not("NoKnownFault")));
    node.log(5, "leak");
    assert_eq!(asks(&node, NextStart::Judged), (ConditionStatus::True, "Leak".into()));
    assert_eq!(asks(&node, NextStart::Unknown), not("RebootUnsafe"));

    node.timeline.resume(at(60), Some(at(50)));
    node.tick(60);
    assert_eq!((node.problems().len(), asks(&node, NextStart::Judged)), (1, not("NoKnownFault")));
}

#[test]
fn a_symptom_of_what_a_reboot_does_not_cure_asks_for_none() {
    let mut node = Node::default();
    node.probe(0, failing(Fault::new("Limit")), true);
    node.log(5, "leak");
    assert_eq!(asks(&node, NextStart::Judged), not("NoKnownFault"));
}

#[test]
fn a_silence_takes_back_the_request_but_never_the_blocker() {
    let mut node = Node::default();
    node.log(0, "leak");
    node.probe(1, failing(Fault::new("Disabled")), true);
    for (silenced, expected) in [("Disabled", "RebootUnsafe"), ("Leak", "NoKnownFault")] {
        let (author, comment) = Default::default();
        let silence =
            Silence { reason: silenced.into(), subject: None, since: at(0), until: at(9), author, comment };
        let context = Context { silences: &[silence], ..node.context() };
        assert_eq!(needs_reboot(&node.timeline, NextStart::Judged, &context, at(1)).reason, expected);
    }
}
