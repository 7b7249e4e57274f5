//! One Event: its name, its words, and a write that is safe to repeat.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::kube::node::whole_seconds;
use crate::kube::{Api, Error, Optional, Patch, segment};
use crate::model::{Change, ChangeKind, PodRef, Severity};
use crate::text::{clean_line, printable, sha256};

const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_HEADLINE_BYTES: usize = 600;
const MAX_NAME_PREFIX: usize = 200;

pub struct Event<'a> {
    pub change: &'a Change,
    pub node: &'a str,
    /// The Event is about this pod instead of the Node.
    pub pod: Option<&'a PodRef>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    count: i32,
    metadata: StoredMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredMetadata {
    annotations: StoredAnnotations,
}

#[derive(Default, Deserialize)]
struct StoredAnnotations {
    /// The newest change that the count includes.
    #[serde(rename = "nodehound.io/changed")]
    changed: Option<Timestamp>,
}

impl Event<'_> {
    /// Creates the Event or raises its count, unless the server already has this change.
    pub fn publish(&self, api: &Api) -> Result<(), Error> {
        let collection = format!("/api/v1/namespaces/{}/events", segment(self.namespace()));
        let path = format!("{collection}/{}", self.name());
        let create = || match api.create::<IgnoredAny>(&collection, &self.object()) {
            Err(error) if error.code() == Some(409) => Ok(false),
            created => created.map(|_| true),
        };
        if self.change.change != ChangeKind::Updated && create()? {
            return Ok(());
        }
        // A kubelet may not read Events, but an empty patch returns one.
        let Some(stored) = api.patch::<Stored>(&path, Patch::Strategic, &json!({})).optional()? else {
            return create().map(drop);
        };
        // A time in the future is from before the clock stepped back, and includes nothing newer.
        let included = self.change.time..=self.change.time.max(Timestamp::now());
        if stored.metadata.annotations.changed.is_some_and(|changed| included.contains(&changed)) {
            return Ok(());
        }
        let patch = json!({
            "metadata": {"annotations": self.annotations()},
            "count": stored.count.saturating_add(1),
            "lastTimestamp": whole_seconds(self.change.time),
            "type": self.kind(),
            "message": self.message(),
        });
        api.patch::<IgnoredAny>(&path, Patch::Strategic, &patch).map(drop)
    }

    /// The same for every delivery of a change, and for a problem's opening and its updates.
    pub fn name(&self) -> String {
        let problem = &self.change.problem;
        let repair = self.change.fix.as_ref().map(|fix| &fix.repair);
        let pod = self.pod.map(|pod| &pod.uid);
        let identity = json!([
            self.node,
            self.reason(),
            problem.reason,
            problem.subject,
            problem.first_seen,
            repair,
            pod
        ]);
        let owner = name_prefix(self.pod.map_or(self.node, |pod| &pod.name));
        format!("{owner}.{:.16}", sha256(identity.to_string().as_bytes()))
    }

    fn namespace(&self) -> &str {
        self.pod.map_or("default", |pod| &pod.namespace)
    }

    fn object(&self) -> Value {
        let involved = match self.pod {
            Some(PodRef { namespace, name, uid }) => {
                json!({"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid})
            }
            // `kubectl describe node` looks for the name in place of the UID.
            None => json!({"apiVersion": "v1", "kind": "Node", "name": self.node, "uid": self.node}),
        };
        let time = self.change.time;
        let first_seen = self.change.problem.first_seen.filter(|_| self.is_problem());
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": self.name(), "namespace": self.namespace(), "annotations": self.annotations()},
            "involvedObject": involved,
            "source": {"component": "nodehound", "host": self.node},
            "type": self.kind(),
            "reason": self.reason(),
            "message": self.message(),
            "firstTimestamp": whole_seconds(first_seen.map_or(time, |first_seen| first_seen.min(time))),
            "lastTimestamp": whole_seconds(time),
            "count": 1,
        })
    }

    fn annotations(&self) -> Value {
        json!({"nodehound.io/changed": self.change.time, "nodehound.io/subject": self.change.problem.subject})
    }

    fn is_problem(&self) -> bool {
        matches!(self.change.change, ChangeKind::Opened | ChangeKind::Updated)
    }

    fn kind(&self) -> &'static str {
        let alarming = self.is_problem() && self.change.problem.severity > Severity::Info;
        if alarming || self.change.change == ChangeKind::FixFailed { "Warning" } else { "Normal" }
    }

    fn reason(&self) -> &str {
        match self.change.change {
            ChangeKind::Opened | ChangeKind::Updated => &self.change.problem.reason,
            ChangeKind::Resolved if self.change.problem.explained_by.is_some() => "ProblemExplained",
            ChangeKind::Resolved => "ProblemResolved",
            ChangeKind::Silenced => "ProblemSilenced",
            ChangeKind::FixPlanned => "RepairPlanned",
            ChangeKind::Fixed => "Repaired",
            ChangeKind::FixFailed => "RepairFailed",
        }
    }

    fn message(&self) -> String {
        let problem = &self.change.problem;
        let (reason, summary) = (&problem.reason, &problem.headline());
        if self.is_problem() {
            let advice = problem.advice.lines().map(|line| match line.strip_prefix("$ ") {
                Some(command) => format!("`{command}`"),
                None => line.trim().into(),
            });
            return compose(summary, advice);
        }
        match (&self.change.fix, &problem.explained_by) {
            (Some(fix), _) => {
                let is_edit = |line: &&str| {
                    line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("---")
                };
                let edits = fix.diff.lines().filter(is_edit).map(|line| format!("`{line}`"));
                compose(&format!("{} for {reason}: {}", fix.repair, fix.message), edits)
            }
            (None, Some(cause)) => {
                compose(&format!("{reason} goes on, and is now known to come from {cause}"), [])
            }
            (None, None) if self.change.change == ChangeKind::Silenced => {
                compose(&format!("{reason} goes on, but has been silenced: {summary}"), [])
            }
            (None, None) => compose(&format!("{reason} is over. It was: {summary}"), []),
        }
    }
}

/// The start of an Event's name. A node's own name may be what is wrong with it.
pub fn name_prefix(owner: &str) -> String {
    let spell = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let owner: String = owner.chars().take(MAX_NAME_PREFIX).map(spell).collect();
    Some(owner.trim_matches('-')).filter(|owner| !owner.is_empty()).unwrap_or("nodehound").into()
}

/// One line. Details that do not fit are left out whole, since half a command could do harm.
fn compose(headline: &str, details: impl IntoIterator<Item = String>) -> String {
    const MORE: &str = " More: `nodehound status` on the node.";
    let mut message = clean_line(headline.trim_end_matches('.'), MAX_HEADLINE_BYTES) + ".";
    for detail in details.into_iter().filter(|detail| !detail.is_empty()) {
        let detail = printable(&detail);
        if message.len() + 1 + detail.len() + MORE.len() > MAX_MESSAGE_BYTES {
            return message + MORE;
        }
        message.push(' ');
        message.push_str(&detail);
    }
    message
}
