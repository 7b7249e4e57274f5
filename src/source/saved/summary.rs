//! What is known of a saved log once it has been read to its end.

use std::fmt::{self, Display};

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::model::{Collected, PodRef};
use crate::source::bundle::{Directory, Object};

/// Kubernetes supports this many nodes in a cluster.
const MAX_HOSTS: usize = 5000;

/// What one log held, including the lines that were skipped as of no interest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// The file that it is in, as [`Origin::name`](crate::model::Origin::name) has it.
    pub name: String,
    /// The user named the file, rather than a directory or an archive that holds it.
    pub is_given: bool,
    pub lines: u64,
    /// The earliest time in it.
    pub start: Option<Timestamp>,
    /// The latest time in it.
    pub end: Option<Timestamp>,
    pub dating: Dating,
    /// The node of its last lines, spelled as in [`Line::host`](crate::model::Line::host).
    pub node: Option<String>,
    /// The hosts that its envelopes name, with the last time at which each was noticed.
    pub hosts: Vec<(String, Option<Timestamp>)>,
    pub directory: Option<Directory>,
    /// The name that the file gives its directory's node, as /etc/hostname does.
    pub node_name: Option<String>,
    /// The program that it is named after, or its container. A whole journal has none.
    pub program: Option<String>,
    /// Whose log it is, if its path or its header says so.
    pub pod: Option<PodRef>,
    /// The Nodes, Pods and Events in it, each with the number of one of its lines.
    pub objects: Vec<(u64, Object)>,
    /// The diagnosis, if this is the file in which `collect` keeps it.
    pub collected: Option<Box<Collected>>,
    /// What could not be read, so that the verdict may have missed a fault.
    pub unread: Vec<Unread>,
    /// What was read, but perhaps not as its writer meant it. Each names its file.
    pub warnings: Vec<String>,
}

/// How much of a log's times it states itself. The other logs of a bundle can supply the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dating {
    pub lacks_year: bool,
    /// Its times were read as UTC for want of a clue.
    pub lacks_zone: bool,
    /// The zone of its local times, if it showed one.
    pub zone: Option<Offset>,
    /// It was written on another machine, as minikube's own log is.
    pub is_foreign: bool,
    /// It is the kernel's, with seconds since the boot for times. This is its last line's.
    pub uptime: Option<f64>,
}

impl Summary {
    pub fn failed(source: impl Display, error: impl Display) -> Self {
        Self { name: source.to_string(), unread: vec![Unread::new(source, error)], ..Self::default() }
    }

    pub fn note_host(&mut self, host: &str, time: Option<Timestamp>) {
        if self.node.as_deref() != Some(host) {
            self.node = Some(host.into());
        }
        let has_room = self.hosts.len() < MAX_HOSTS;
        match self.hosts.iter_mut().find(|(known, _)| known == host) {
            Some((_, last)) => *last = time.max(*last),
            None if has_room => self.hosts.push((host.into(), time)),
            None => {}
        }
    }
}

/// A file, or the rest of one, that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unread {
    pub source: String,
    pub error: String,
}

impl Unread {
    pub fn new(source: impl Display, error: impl Display) -> Self {
        Self { source: source.to_string(), error: error.to_string() }
    }
}

impl Display for Unread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.source, self.error)
    }
}
