//! Records what log lines say.

use std::time::Duration;

use jiff::Timestamp;

use super::detail::extend_distinct;
use super::episode::{Basis, Episode, MAX_PODS, OVERFLOW};
use super::time::{UNTIMED, after};
use super::{Context, Timeline};
use crate::model::{Failure, Fields, Meaning, Reason, Signal};

/// In a storm, redacting each line for evidence would be most of the work.
const REDESCRIBE_AFTER: Duration = Duration::from_secs(1);

/// Lines of one meaning that are recorded together. `signal` is the last of them.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub signal: &'a Signal,
    pub first: Timestamp,
    pub count: u64,
}

impl Timeline {
    /// Records one line of the log that is named `source`.
    pub fn observe(&mut self, source: &str, signal: &Signal, context: &Context<'_>) {
        self.observe_run(source, Run { signal, first: signal.time.unwrap_or(UNTIMED), count: 1 }, context);
    }

    pub(super) fn observe_run(&mut self, source: &str, run: Run<'_>, context: &Context<'_>) {
        let Run { signal, .. } = run;
        match &signal.meaning {
            Meaning::Failure(failure) => {
                if let Some(reason) = context.reasons.get(&failure.reason) {
                    let index = self.episode_for(source, reason, run, context);
                    let node_started = self.node_started;
                    let episode = &mut self.episodes[index];
                    source.clone_into(&mut episode.source);
                    episode.add(reason, failure, run, node_started);
                }
            }
            Meaning::Recovery(names) => {
                let time = signal.time.unwrap_or(UNTIMED);
                for reason in names.iter().filter_map(|name| context.reasons.get(name)) {
                    self.recover(
                        &reason.name,
                        subject(reason, &signal.fields),
                        &signal.trust.into(),
                        time,
                        context,
                    );
                }
            }
        }
    }

    /// The episode that these lines go on with, or else a new one.
    fn episode_for(&mut self, source: &str, reason: &Reason, run: Run<'_>, context: &Context<'_>) -> usize {
        let basis = Basis::from(run.signal.trust);
        let subject = self.bounded_subject(
            reason,
            subject(reason, &run.signal.fields).unwrap_or_default().into(),
            &basis,
        );
        let goes_on = |episode: &Episode| {
            (&episode.reason, &episode.subject, &episode.basis) == (&reason.name, &subject, &basis)
                && episode.end.is_none()
                && (run.first <= after(episode.last, episode.hold.gap)
                    || run.first <= self.lasts_until(episode, context))
        };
        if let Some(index) = self.episodes.iter().rposition(goes_on) {
            return index;
        }
        // A pod's log holds only its latest runs, so it cannot show when its trouble began.
        let was_quiet =
            |from: Timestamp| run.signal.pod.is_none() && after(from, reason.hold.gap) < run.first;
        let absent_at =
            self.coverage.get(source).is_none_or(|read| was_quiet(read.from)).then_some(run.first);
        self.episodes.push(Episode { absent_at, ..Episode::new(reason, subject, basis, run.first) });
        self.episodes.len() - 1
    }

    /// Ends the logged episodes of `reason` that a source of this `basis` has seen to be over at `time`.
    pub(super) fn recover(
        &mut self,
        reason: &str,
        subject: Option<&str>,
        basis: &Basis,
        time: Timestamp,
        context: &Context<'_>,
    ) {
        let is_over = |episode: &Episode| {
            episode.reason == reason
                && episode.end.is_none()
                && !episode.is_probed()
                && episode.basis <= *basis
                && episode.last <= time
                && subject.is_none_or(|subject| episode.subject.is_empty() || episode.subject == subject)
        };
        while let Some(index) = self.episodes.iter().position(is_over) {
            self.end(index, time, context);
        }
        if subject.is_none() && *basis > Basis::Hint {
            self.clear(reason, time);
        }
    }
}

impl Episode {
    fn add(&mut self, reason: &Reason, failure: &Failure, run: Run<'_>, node_started: Option<Timestamp>) {
        let (signal, time) = (run.signal, run.signal.time.unwrap_or(UNTIMED));
        let was_served = self.count > 0 && self.has_served_hold();
        self.extend(run.first, time, run.count);
        self.alone |= failure.alone;
        extend_distinct(&mut self.pods, signal.pod.as_slice(), MAX_PODS);
        if self.workloads.len() < failure.hold.workloads {
            let workload = signal.fields.get("pod").map(|pod| workload(pod));
            extend_distinct(&mut self.workloads, workload.as_slice(), failure.hold.workloads);
        }
        if !was_served {
            self.node_started = node_started;
        }
        let served = self.serves(&failure.hold);
        if !was_served && (served || failure.priority >= self.described_by.0) {
            self.hold = failure.hold;
        }

        // A graver wording counts once it has served its own hold.
        let is_graver = Some(failure.severity) > self.detail.severity && (served || !was_served);
        if is_graver || (served && !was_served) {
            self.detail.severity = Some(failure.severity);
        }
        self.describe(reason, failure, signal, is_graver);
    }

    /// Keeps the words of the newest line, unless a line that is more precise or graver is still recent.
    fn describe(&mut self, reason: &Reason, failure: &Failure, signal: &Signal, is_graver: bool) {
        let ((priority, described), time) = (self.described_by, signal.time.unwrap_or(UNTIMED));
        let is_shown = |name: &&String| self.subject != OVERFLOW || reason.subject.as_ref() != Some(name);
        let fields = || signal.fields.iter().filter(|(name, _)| is_shown(name));
        let detail = &mut self.detail;
        let disagrees = detail.variants != failure.variant.as_slice()
            || fields().any(|(name, value)| detail.fields.get(name).is_some_and(|known| known != value));
        let is_as_good = failure.priority >= priority && Some(failure.severity) >= detail.severity;
        let is_newer = is_as_good && time >= after(described, REDESCRIBE_AFTER);
        let is_better = is_graver || (is_as_good && failure.priority > priority);

        let takes_over = match disagrees {
            true => is_better || is_newer || time > after(described, self.hold.gap),
            false => {
                let says_as_much = signal.evidence.len() >= detail.evidence.len().min(2)
                    && detail.fields.keys().all(|name| signal.fields.contains_key(name));
                says_as_much && (is_better || is_newer)
            }
        };
        if takes_over || self.count == 1 || detail.evidence.is_empty() {
            (detail.fields, detail.evidence) = Default::default();
            detail.variants = Vec::from_iter(failure.variant.clone());
            self.described_by = (failure.priority, time);
        } else if disagrees || (!is_graver && fields().all(|(name, _)| detail.fields.contains_key(name))) {
            return;
        }
        detail.fields.extend(fields().map(|(name, value)| (name.clone(), value.clone())));
        detail.add_evidence(&signal.evidence);
    }
}

fn subject<'a>(reason: &Reason, fields: &'a Fields) -> Option<&'a str> {
    fields.get(reason.subject.as_ref()?).map(String::as_str)
}

/// The name that all replicas of a pod share. `pod` is `NAMESPACE/NAME`, or `NAME_NAMESPACE` as older kubelets print it.
fn workload(pod: &str) -> String {
    let (namespace, mut name) = pod
        .split_once('/')
        .or_else(|| pod.split_once('_').map(|(name, namespace)| (namespace, name)))
        .unwrap_or(("", pod));
    // Controllers append ordinals, and random suffixes and hashes that have no vowels.
    let is_generated = |part: &str| {
        part.bytes().all(|byte| byte.is_ascii_digit())
            || (part.len() >= 5 && !part.contains(['a', 'e', 'i', 'o', 'u', 'y']))
    };
    while let Some((stem, _)) = name.rsplit_once('-').filter(|(_, suffix)| is_generated(suffix)) {
        name = stem;
    }
    format!("{namespace}/{name}")
}
