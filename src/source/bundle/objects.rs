//! What Nodes, Pods and Events say, taken from their JSON or YAML.

use jiff::Timestamp;
use serde_json::Value;

use crate::model::PodRef;

/// A container that has failed this often is in a crash loop, also in the moment between two back-offs.
const CRASH_LOOP_RESTARTS: u64 = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Node(Node),
    Pod(Pod),
    Event(Event),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    /// Its hostnames and addresses, by which logs and directories may call it.
    pub addresses: Vec<String>,
    pub conditions: Vec<NodeCondition>,
    pub has_pod_cidr: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeCondition {
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub heartbeat: Option<Timestamp>,
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub pod: PodRef,
    pub node: Option<String>,
    /// When one of its containers last started, which takes a working sandbox.
    pub started: Option<Timestamp>,
    /// Since when it has been ready, if it is.
    pub ready_since: Option<Timestamp>,
    pub failing: Vec<FailingContainer>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailingContainer {
    pub name: String,
    /// Such as `CrashLoopBackOff` or `CreateContainerError`.
    pub reason: String,
    pub message: String,
    pub restarts: u64,
    pub since: Option<Timestamp>,
    /// The termination message of its last run, which is the container's own words.
    pub last_words: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub node: Option<String>,
    /// The component that reported it.
    pub program: String,
    pub pod: Option<PodRef>,
    /// Its type, its reason and its message, as `kubectl get events` shows them.
    pub text: String,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    pub count: u64,
}

impl Object {
    /// It goes by the value's shape, since the items of a typed list do not name their kind.
    pub fn of(value: &Value) -> Option<Self> {
        let is = |kind: &str| value["kind"].as_str().is_none_or(|named| named == kind);
        let has_heartbeat = |condition: &Value| condition.get("lastHeartbeatTime").is_some();
        if is("Event") && (value["involvedObject"].is_object() || value["regarding"].is_object()) {
            Some(Self::Event(event(value)))
        } else if is("Node") && list(value, "/status/conditions").iter().any(has_heartbeat) {
            Some(Self::Node(node(value)))
        } else if is("Pod") && value["spec"]["nodeName"].is_string() && value["status"]["phase"].is_string() {
            Some(Self::Pod(pod(value)))
        } else {
            None
        }
    }

    /// The newest time in it. It was saved no earlier.
    pub fn newest(&self) -> Option<Timestamp> {
        match self {
            Self::Node(node) => node.conditions.iter().map(|row| row.heartbeat.max(row.since)).max()?,
            Self::Pod(pod) => pod.started.max(pod.ready_since),
            Self::Event(event) => event.last,
        }
    }
}

fn text(value: &Value, pointer: &str) -> String {
    first_text(value, &[pointer]).unwrap_or_default()
}

fn first_text(value: &Value, pointers: &[&str]) -> Option<String> {
    let found = |pointer: &&str| value.pointer(pointer)?.as_str().filter(|text| !text.is_empty());
    pointers.iter().find_map(found).map(String::from)
}

fn time(value: &Value, pointers: &[&str]) -> Option<Timestamp> {
    // Go writes an unset time as year 1, and the runtimes as 1970.
    let is_set = |time: &Timestamp| time.as_second() > 0;
    pointers.iter().find_map(|pointer| value.pointer(pointer)?.as_str()?.parse().ok().filter(is_set))
}

fn list<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn pod_ref(names: &Value) -> PodRef {
    PodRef { namespace: text(names, "/namespace"), name: text(names, "/name"), uid: text(names, "/uid") }
}

fn node(value: &Value) -> Node {
    let condition = |row: &Value| NodeCondition {
        kind: text(row, "/type"),
        status: text(row, "/status"),
        reason: text(row, "/reason"),
        message: text(row, "/message"),
        heartbeat: time(row, &["/lastHeartbeatTime"]),
        since: time(row, &["/lastTransitionTime"]),
    };
    let addresses = list(value, "/status/addresses").iter().map(|row| text(row, "/address"));
    Node {
        name: text(value, "/metadata/name"),
        addresses: addresses
            .chain(first_text(value, &["/metadata/labels/kubernetes.io~1hostname"]))
            .collect(),
        has_pod_cidr: value["spec"]["podCIDR"].is_string(),
        conditions: list(value, "/status/conditions").iter().map(condition).collect(),
    }
}

fn pod(value: &Value) -> Pod {
    let containers = || {
        list(value, "/status/initContainerStatuses").iter().chain(list(value, "/status/containerStatuses"))
    };
    let starts =
        ["/state/running/startedAt", "/state/terminated/startedAt", "/lastState/terminated/startedAt"];
    let ready = list(value, "/status/conditions").iter().find(|row| row["type"] == "Ready");
    let changed = ready.and_then(|row| time(row, &["/lastTransitionTime"]));
    let is_over = matches!(value["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
        || value["metadata"]["deletionTimestamp"].is_string();
    let pod = pod_ref(&value["metadata"]);
    Pod {
        node: first_text(value, &["/spec/nodeName"]),
        started: containers().filter_map(|status| time(status, &starts)).max(),
        ready_since: changed.filter(|_| ready.is_some_and(|row| row["status"] == "True")),
        failing: containers()
            .filter(|_| !is_over)
            .filter_map(|status| failing(status, &pod, changed))
            .collect(),
        pod,
    }
}

fn failing(status: &Value, pod: &PodRef, since: Option<Timestamp>) -> Option<FailingContainer> {
    let (name, restarts) = (text(status, "/name"), status["restartCount"].as_u64().unwrap_or(0));
    let has_crashed = status["state"]["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
    let (reason, message) = match first_text(status, &["/state/waiting/message"]) {
        Some(message) => (text(status, "/state/waiting/reason"), message),
        None if has_crashed && restarts >= CRASH_LOOP_RESTARTS => {
            let PodRef { namespace, name: pod, uid } = pod;
            let message = format!("back-off restarting failed container={name} pod={pod}_{namespace}({uid})");
            ("CrashLoopBackOff".into(), message)
        }
        None => return None,
    };
    let last_words = first_text(status, &["/state/terminated/message", "/lastState/terminated/message"]);
    Some(FailingContainer {
        name,
        reason,
        message,
        restarts,
        since,
        last_words: last_words.unwrap_or_default(),
    })
}

/// Both the core API's names and those of events.k8s.io are tried.
fn event(value: &Value) -> Event {
    let about = value.get("involvedObject").unwrap_or(&value["regarding"]);
    let program =
        ["/source/component", "/deprecatedSource/component", "/reportingComponent", "/reportingController"];
    let program = first_text(value, &program).unwrap_or_default();
    let node = first_text(value, &["/source/host", "/deprecatedSource/host"])
        .or_else(|| first_text(about, &["/name"]).filter(|_| about["kind"] == "Node"))
        .or_else(|| first_text(value, &["/reportingInstance"]).filter(|_| program == "kubelet"));
    let first = ["/firstTimestamp", "/deprecatedFirstTimestamp", "/eventTime", "/metadata/creationTimestamp"];
    let first = time(value, &first);
    let counts = ["/series/count", "/count", "/deprecatedCount"];
    let message = first_text(value, &["/message", "/note"]).unwrap_or_default();
    Event {
        node,
        program,
        pod: (about["kind"] == "Pod").then(|| pod_ref(about)),
        text: format!("{} {} {message}", text(value, "/type"), text(value, "/reason")),
        first,
        last: time(value, &["/series/lastObservedTime", "/lastTimestamp", "/deprecatedLastTimestamp"])
            .or(first),
        count: counts.iter().find_map(|pointer| value.pointer(pointer)?.as_u64()).unwrap_or(1).max(1),
    }
}
