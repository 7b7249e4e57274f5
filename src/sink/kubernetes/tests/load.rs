//! What the API server has to bear, and what the sink has to bear from it.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::super::{Feedback, run};
use super::rig::{GET_NODE, PATCH_NODE, Rig, problem};
use crate::config::Kubernetes;
use crate::host::{Root, wait_until};
use crate::kube::mock::{Reply, Request};
use crate::model::{Bulletin, ChangeKind, ConditionStatus, NextStart, Problem};

const TIMEOUT: Duration = Duration::from_mins(2);

fn gaps(timeline: &[(Duration, Request)]) -> Vec<f64> {
    timeline.windows(2).map(|pair| (pair[1].0 - pair[0].0).as_secs_f64()).collect()
}

#[test]
fn a_healthy_node_costs_one_jittered_write_in_five_minutes() {
    let timeline = Rig::started().timeline(6 * 3600);
    assert!(timeline.iter().all(|(_, request)| request.line == PATCH_NODE));
    assert!((65..=72).contains(&timeline.len()), "{}", timeline.len());
    let gaps = gaps(&timeline);
    assert!(gaps.iter().all(|gap| (300.0..=330.0).contains(gap)), "{gaps:?}");
    assert!(gaps.iter().any(|gap| (gap - gaps[0]).abs() > 1.0), "{gaps:?}");
}

#[test]
fn a_restart_costs_one_read() {
    let mut rig = Rig::started();
    rig.restart();
    assert_eq!(rig.run(120), [GET_NODE]);
}

#[test]
fn a_storm_is_limited_and_holds_up_no_condition() {
    let mut rig = Rig::started();
    for subject in 0..250 {
        rig.change(ChangeKind::Opened, problem(&subject.to_string()));
    }
    assert_eq!(rig.run(19).len(), 25);
    rig.wanted.conditions[0].status = ConditionStatus::True;
    assert_eq!(rig.run(1)[0], PATCH_NODE);

    let mut requests = Vec::new();
    for second in 0..3600 {
        rig.wanted.conditions[0].status = [ConditionStatus::False, ConditionStatus::True][second % 2];
        requests.extend(rig.run(1));
    }
    let events = requests.iter().filter(|line| line.contains("/events")).count();
    assert!((179..=181).contains(&events), "{events}");
    assert!(requests.len() - events <= 25 + 240, "{}", requests.len());
}

#[test]
fn retries_are_jittered_and_at_most_30_seconds_apart() {
    let mut rig = Rig::started();
    rig.cluster().fault = Some(("", Reply::Status(503)));
    rig.change(ChangeKind::Opened, problem("a"));
    let gaps = gaps(&rig.timeline(1800));
    assert!(gaps.iter().all(|gap| *gap <= 30.0), "{gaps:?}");
    assert!(gaps[5..].iter().all(|gap| *gap >= 15.0) && gaps[5..].iter().any(|gap| *gap < 25.0), "{gaps:?}");
    assert_eq!(rig.delivered(), None);

    rig.cluster().fault = None;
    rig.run(31);
    assert_eq!(rig.delivered(), Some(1));
}

#[test]
fn a_429_silences_everything_for_as_long_as_it_asks() {
    let mut rig = Rig::started();
    rig.cluster().fault = Some(("", Reply::RetryAfter(90)));
    rig.change(ChangeKind::Opened, problem("a"));
    assert_eq!(rig.run(1).len(), 1);
    rig.cluster().fault = None;
    rig.wanted.conditions[0].status = ConditionStatus::True;
    assert_eq!(rig.run(88), [""; 0]);
    assert_eq!(rig.run(12).len(), 2);
}

#[test]
fn forbidden_events_are_kept_and_stop_no_condition() {
    let mut rig = Rig::started();
    rig.cluster().fault = Some(("events", Reply::Status(403)));
    rig.change(ChangeKind::Opened, problem("a"));
    rig.run(100);
    rig.wanted.conditions[0].status = ConditionStatus::True;
    assert!(rig.run(1).contains(&PATCH_NODE.into()));
    assert_eq!(rig.delivered(), None);
}

#[test]
fn an_invalid_event_does_not_block_the_queue() {
    let mut rig = Rig::started();
    rig.cluster().fault = Some(("events", Reply::Status(422)));
    rig.change(ChangeKind::Opened, problem("a"));
    assert_eq!((rig.run(100).len(), rig.delivered()), (1, Some(1)));
}

#[test]
fn a_hung_server_is_given_up_on_and_never_blocks_the_daemon() {
    let rig = Rig::new();
    rig.cluster().fault = Some(("", Reply::Hang));
    let (sender, receiver) = tokio::sync::watch::channel(rig.wanted.clone());
    let (tell, told) = mpsc::channel();
    let settings = rig.server.settings();
    let sink = std::thread::spawn(move || {
        run(Root::own(), settings, receiver, Box::new(move |news| _ = tell.send(news)))
    });
    let connection = || {
        let deadline = Instant::now() + TIMEOUT;
        let next = || told.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok();
        let detail = |news| if let Feedback::Connection { detail, .. } = news { Some(detail) } else { None };
        std::iter::from_fn(next).find_map(detail).expect("the sink says nothing of its connection")
    };

    assert!(wait_until(TIMEOUT, || !rig.server.take().is_empty()), "the sink sends no request");
    sender.send_modify(|wanted| wanted.problems.clear());
    assert!(told.try_recv().is_err(), "the send waited for the request to end");
    assert!(connection().ends_with("timed out after 10 s"));
    rig.cluster().fault = None;
    assert!(connection().ends_with("kubeconfig"));
    drop(sender);
    assert!(wait_until(TIMEOUT, || sink.is_finished()), "the sink does not stop");
    sink.join().unwrap();
}

#[test]
fn nothing_is_sent_from_a_copy_or_when_turned_off() {
    let mut rig = Rig::new();
    rig.change(ChangeKind::Opened, problem("a"));
    rig.restart_with(Root::at("/".as_ref(), false).unwrap(), rig.server.settings());
    assert_eq!((rig.run(600).len(), rig.delivered()), (0, Some(1)));
    rig.restart_with(Root::own(), Kubernetes { enabled: false, ..rig.server.settings() });
    assert_eq!(rig.run(600).len(), 0);
}

#[test]
fn credentials_that_appear_or_rotate_are_picked_up() {
    let mut rig = Rig::new();
    let dir = tempfile::tempdir().unwrap();
    rig.wanted.kubelet_kubeconfig = Some("/kubelet.conf".into());
    rig.restart_with(Root::at(dir.path(), true).unwrap(), Kubernetes::default());
    assert_eq!(rig.run(600).len(), 0);
    for (token, seconds) in [("first", 31), ("second", 331)] {
        std::fs::write(dir.path().join("kubelet.conf"), rig.server.kubeconfig(&json!({"token": token})))
            .unwrap();
        assert_eq!(rig.timeline(seconds)[0].1.authorization, format!("Bearer {token}"));
    }
}

#[test]
fn the_bulletin_costs_a_write_only_for_news() {
    let bulletin = |problems: &[Problem]| Some(Bulletin::new(problems, &[], NextStart::Judged, &[]));
    let mut rig = Rig::new();
    rig.wanted.bulletin = bulletin(&[]);
    assert_eq!(rig.run(290), [GET_NODE, PATCH_NODE]);
    rig.restart();
    assert_eq!(rig.run(100), [GET_NODE]);

    rig.wanted.bulletin = bulletin(&[problem("a")]);
    assert_eq!(rig.run(1), [PATCH_NODE]);
    rig.wanted.bulletin = bulletin(&[Problem { count: 9, ..problem("a") }]);
    assert_eq!(rig.run(290), [""; 0]);

    let mut writes = 0;
    for second in 0..600 {
        rig.wanted.bulletin = bulletin(&[problem(&second.to_string())]);
        writes += rig.run(1).len();
    }
    assert_eq!(writes, 30);
    rig.wanted.conditions[0].status = ConditionStatus::True;
    assert_eq!(rig.run(1), [PATCH_NODE]);
}
