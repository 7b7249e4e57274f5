//! A log line on its way from a source to the classifier.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Sources keep this much of a line and drop the rest.
pub const MAX_LINE_BYTES: usize = 64 * 1024;

/// Who could have written a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// A pod's log: any workload can print anything.
    Workload,
    /// A shared file such as /var/log/messages, where any local user can claim any name.
    Syslog,
    /// The kubelet, the runtime or the kernel; also a file that a person gave to `scan`.
    Node,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// One stream of lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// As shown beside evidence: `kubelet.service`, `kernel`, `pod kube-system/x` or a path.
    pub name: String,
    pub trust: Trust,
    pub pod: Option<PodRef>,
}

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub origin: &'a Origin,
    /// What the program wrote, without its envelope or line ending.
    pub text: &'a [u8],
    pub time: Option<Timestamp>,
    /// The node that the line belongs to, by its envelope or its file's path. Only saved logs give one.
    pub host: Option<&'a str>,
    /// The program that wrote it, in the one spelling of `source::programs`, or `None` if nothing tells.
    /// In a pod's log it is the container's name, which the pod chose, so look at the origin's trust too.
    pub program: Option<&'a str>,
    /// Counted from 1 in a saved log, and 0 in a followed one.
    pub number: u64,
}

/// A whole entry of the journal that is the kernel's, or has a `SYSLOG_IDENTIFIER` that was asked for.
#[derive(Clone, Copy, Debug)]
pub struct JournalEntry<'a> {
    /// The position of its identifier among those that were asked for.
    pub tag: Option<u8>,
    pub is_kernels: bool,
    pub message: &'a [u8],
    pub micros: i64,
    /// Whether [`LineSink::first_candidate`] has found nothing in it.
    pub is_ruled_out: bool,
}

/// Where sources put their lines.
pub trait LineSink {
    /// An offset within the first line of `bytes` that may matter, or `None` if no line does.
    /// It is far cheaper than parsing envelopes, so sources ask first, on whole buffers if they
    /// can. The answer may change after each call to [`LineSink::line`].
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize>;

    fn line(&mut self, line: Line<'_>);

    /// Only a follower of the journal calls this, after it has passed on the entry's lines.
    fn entry(&mut self, _entry: &JournalEntry<'_>) {}

    /// Whether a follower should end its read at the next place that its position can name.
    fn is_full(&self) -> bool {
        false
    }

    /// Says that a saved log has ended, so that a record whose last line never came is judged too.
    fn flush(&mut self) {}
}
