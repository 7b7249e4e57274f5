//! A reporter on a clock of its own, talking to a mock server that holds one Node.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::super::reporter::Reporter;
use super::super::{Feedback, Wanted};
use crate::config::Kubernetes;
use crate::host::Root;
use crate::kube::mock::{Reply, Request, Server};
use crate::model::{Change, ChangeKind, Condition, ConditionState, ConditionStatus, Problem};

pub const GET_NODE: &str = "GET /api/v1/nodes/n1";
pub const PATCH_NODE: &str = "PATCH /api/v1/nodes/n1/status";

#[derive(Default)]
pub struct Cluster {
    pub node: Value,
    pub events: BTreeMap<String, Value>,
    /// Given to every request whose line holds the text.
    pub fault: Option<(&'static str, Reply)>,
}

impl Cluster {
    fn answer(&mut self, Request { line, body, .. }: &Request) -> Reply {
        if let Some((_, reply)) = self.fault.as_ref().filter(|(text, _)| line.contains(text)) {
            return reply.clone();
        }
        if line == PATCH_NODE {
            self.node["status"]["conditions"] = body["status"]["conditions"].clone();
            self.node["metadata"] = body["metadata"].clone();
        }
        if line == PATCH_NODE || line == GET_NODE {
            return Reply::Json(self.node.clone());
        }
        let name = body["metadata"]["name"].as_str().or(line.rsplit('/').next()).unwrap();
        match (line.starts_with("POST"), self.events.get_mut(name)) {
            (true, Some(_)) => Reply::Status(409),
            (true, None) => Reply::Json(self.events.entry(name.into()).or_insert(body.clone()).clone()),
            (false, Some(event)) => {
                event.as_object_mut().unwrap().extend(body.as_object().unwrap().clone());
                Reply::Json(event.clone())
            }
            (false, None) => Reply::Status(404),
        }
    }
}

pub struct Rig {
    pub wanted: Wanted,
    pub server: Server,
    pub feedback: Arc<Mutex<Vec<Feedback>>>,
    cluster: Arc<Mutex<Cluster>>,
    reporter: Reporter,
    now: Instant,
    changes: u64,
}

pub fn problem(subject: &str) -> Problem {
    serde_json::from_value(json!({
        "reason": "CniPluginMissing", "severity": "critical", "state": "open", "subject": subject,
        "summary": format!("The plugin {subject} is missing"), "advice": "Install it:\n$ ls /opt/cni/bin",
        "fields": {}, "count": 1, "first_seen": "2025-01-01T00:00:00.5Z", "evidence": [], "explains": [],
    }))
    .unwrap()
}

fn reporter(root: Root, settings: Kubernetes, feedback: &Arc<Mutex<Vec<Feedback>>>) -> Reporter {
    let feedback = feedback.clone();
    let keep = Box::new(move |news| feedback.lock().unwrap().push(news));
    Reporter::new(crate::kube::runtime().unwrap(), root, settings, None, keep)
}

impl Rig {
    pub fn new() -> Self {
        let cluster = Arc::new(Mutex::new(Cluster { node: json!({}), ..Cluster::default() }));
        let shared = cluster.clone();
        let server = Server::start(move |request| shared.lock().unwrap().answer(request));
        let healthy = |condition| ConditionState {
            condition,
            status: ConditionStatus::False,
            reason: "Fine".into(),
            message: String::new(),
        };
        let wanted = Wanted {
            node: Some("n1".into()),
            conditions: Condition::BUILT_IN.map(healthy).into(),
            ..Wanted::default()
        };
        let feedback = Arc::default();
        let reporter = reporter(Root::own(), server.settings(), &feedback);
        Self { wanted, server, feedback, cluster, reporter, now: Instant::now(), changes: 0 }
    }

    /// With the start-up's requests behind it.
    pub fn started() -> Self {
        let mut rig = Self::new();
        assert_eq!(rig.run(1), [GET_NODE, PATCH_NODE]);
        rig
    }

    pub fn restart_with(&mut self, root: Root, settings: Kubernetes) {
        self.reporter = reporter(root, settings, &self.feedback);
    }

    pub fn restart(&mut self) {
        self.restart_with(Root::own(), self.server.settings());
    }

    pub fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().unwrap()
    }

    pub fn events(&self) -> Vec<Value> {
        self.cluster().events.values().cloned().collect()
    }

    pub fn condition(&self) -> Value {
        self.cluster().node["status"]["conditions"][0].clone()
    }

    /// Queues a change that happened as many seconds after 00:01 as there have been changes.
    pub fn change(&mut self, kind: ChangeKind, problem: Problem) {
        self.changes += 1;
        let time =
            "2025-01-01T00:01:00Z".parse::<jiff::Timestamp>().unwrap() + Duration::from_secs(self.changes);
        self.wanted.undelivered.push((self.changes, Arc::new(Change::new(kind, problem, "n1", time))));
    }

    /// Lets time pass, and gives each request with when it came.
    pub fn timeline(&mut self, seconds: u64) -> Vec<(Duration, Request)> {
        let (start, end) = (self.now, self.now + Duration::from_secs(seconds));
        let mut requests = Vec::new();
        while self.now < end {
            let now = self.now;
            self.now = self.reporter.step(&self.wanted, &|| now).clamp(now, end);
            requests.extend(self.server.take().into_iter().map(|request| (now - start, request)));
            assert!(requests.len() < 2000, "the reporter does not rest");
        }
        requests
    }

    pub fn run(&mut self, seconds: u64) -> Vec<String> {
        self.timeline(seconds).into_iter().map(|(_, request)| request.line).collect()
    }

    /// The latest feedback that `pick` takes.
    pub fn latest<T>(&self, pick: impl Fn(Feedback) -> Option<T>) -> Option<T> {
        self.feedback.lock().unwrap().iter().rev().cloned().find_map(pick)
    }

    pub fn delivered(&self) -> Option<u64> {
        self.latest(|news| if let Feedback::Delivered(number) = news { Some(number) } else { None })
    }
}
