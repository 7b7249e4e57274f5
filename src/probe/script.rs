//! Runs the scripts that rule files declare. Exit status 0 is a pass, 1 a fault, and anything else no answer.
//!
//! A run goes on from one look to the next, so a script that hangs delays no other.

use std::time::{Duration, Instant};

use super::{INTERVAL, Look, Next, Probe, ProbeKind};
use crate::host::Root;
use crate::host::exec::{self, End, Exit, Job, Limits, Output};
use crate::model::{Check, Fault, Outcome, ProbeReport, Scope, Script, Wait};
use crate::text::{clean_line, redact};

pub const KIND: ProbeKind = ProbeKind {
    name: "scripts",
    reasons: &[],
    follows: &[],
    needs_fresh_snapshot: false,
    new: |start| Box::new(Scripts { once: start.once, slots: Vec::new() }),
};

const MAX_RUNNING: usize = 8;
/// How long a look waits for runs. For a command that is less than the time after which a probe has hung.
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_ONCE: Duration = Duration::from_secs(25);
const TURN: Duration = Duration::from_millis(10);
const MAX_SHOWN_BYTES: usize = 4096;

struct Scripts {
    once: bool,
    slots: Vec<Slot>,
}

struct Slot {
    script: Script,
    due: Instant,
    job: Option<Job>,
    answer: Option<Answer>,
    /// Whether the answer has yet to be reported. Each run counts once towards a hold.
    is_fresh: bool,
}

enum Answer {
    Pass(String),
    Fail(String),
    None(String),
}

impl Answer {
    fn of(Output { end, stdout, stderr }: Output, timeout: Duration) -> Self {
        let bytes = if stdout.trim_ascii().is_empty() { stderr.trim_ascii() } else { stdout.trim_ascii() };
        let text = redact(&String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_SHOWN_BYTES)])).to_string();
        match end {
            End::Exited(Exit::Status(0)) => Self::Pass(text),
            End::Exited(Exit::Status(1)) => Self::Fail(text),
            End::Exited(exit) if text.is_empty() => Self::None(exit.to_string()),
            End::Exited(exit) => Self::None(format!("{exit}: {}", first_line(&text))),
            End::TimedOut => Self::None(format!("it did not end in {timeout:?}, and was killed")),
            End::Flooded => Self::None("it printed too much, and was killed".into()),
        }
    }
}

fn first_line(text: &str) -> String {
    clean_line(text.lines().next().unwrap_or_default(), 300)
}

impl Slot {
    fn start(&mut self, root: &Root) {
        let Script { program, arguments, interval, timeout, .. } = &self.script;
        self.due = Instant::now() + *interval;
        let job = exec::script_command(root, program).map_err(|refusal| refusal.to_string()).and_then(
            |mut command| {
                command.args(arguments);
                Job::start(command, b"", Limits::new(*timeout, exec::MAX_SCRIPT_OUTPUT_BYTES))
                    .map_err(|error| error.to_string())
            },
        );
        match job {
            Ok(job) => self.job = Some(job),
            Err(cause) => self.finish(Answer::None(format!("{}: {cause}", program.display()))),
        }
    }

    fn poll(&mut self) {
        match self.job.as_mut().map(|job| job.wait(Instant::now() + TURN)) {
            Some(Ok(Some(output))) => self.finish(Answer::of(output, self.script.timeout)),
            Some(Err(error)) => self.finish(Answer::None(error.to_string())),
            Some(Ok(None)) | None => {}
        }
    }

    fn finish(&mut self, answer: Answer) {
        (self.job, self.answer, self.is_fresh) = (None, Some(answer), true);
    }

    fn report(&mut self, report: &mut ProbeReport) {
        let Script { id, scope, blinds, .. } = &self.script;
        let (name, is_fresh) = (format!("script {id}"), std::mem::take(&mut self.is_fresh));
        let (outcome, detail) = match &self.answer {
            Some(Answer::Pass(text)) => (Outcome::Pass, first_line(text)),
            Some(Answer::Fail(text)) => {
                let mut fault = Fault::new(&scope.reason).field("script", id).wait(Wait::Reason);
                if !text.is_empty() {
                    fault = fault.field("output", first_line(text)).evidence(&name, text);
                }
                report.faults.extend(is_fresh.then_some(fault));
                (Outcome::Fail, first_line(text))
            }
            Some(Answer::None(cause)) => {
                report.faults.push(Fault::unreadable(name.as_ref(), cause, blinds.as_slice()));
                (Outcome::Unknown, cause.clone())
            }
            None => {
                report.unknown.push(Scope::one(Fault::UNREADABLE, &name));
                (Outcome::Unknown, "it has not yet run to its end".into())
            }
        };
        report.unknown.extend((outcome != Outcome::Pass).then(|| scope.clone()));
        report.checked.push(Check::new(&name, outcome, detail));
    }
}

impl Probe for Scripts {
    fn look(&mut self, look: &Look<'_>, report: &mut ProbeReport) -> Next {
        let (root, began, scripts) = (&look.node.root, Instant::now(), &look.settings.scripts);
        if !root.is_live() {
            let row = |script: &Script| {
                Check::new(&format!("script {}", script.id), Outcome::Unknown, exec::Refusal::Copy)
            };
            report.checked.extend(scripts.iter().map(row));
            return Next::default();
        }
        // A reload makes a new probe, so the scripts stay the same.
        let slot = |script: &Script| Slot {
            script: script.clone(),
            due: began,
            job: None,
            answer: None,
            is_fresh: false,
        };
        self.slots.extend(scripts.iter().skip(self.slots.len()).map(slot));
        loop {
            let running = self.slots.iter().filter(|slot| slot.job.is_some()).count();
            let waiting = self.slots.iter_mut().filter(|slot| slot.job.is_none() && slot.due <= began);
            match waiting.min_by_key(|slot| slot.due).filter(|_| running < MAX_RUNNING) {
                Some(slot) => slot.start(root),
                None if running == 0
                    || began.elapsed() > if self.once { PATIENCE_ONCE } else { PATIENCE } =>
                {
                    break;
                }
                None => self.slots.iter_mut().for_each(Slot::poll),
            }
        }
        self.slots.iter_mut().for_each(|slot| slot.report(report));
        let wait = |slot: &Slot| {
            if slot.job.is_some() {
                Duration::ZERO
            } else {
                slot.due.saturating_duration_since(Instant::now())
            }
        };
        Next { after: self.slots.iter().map(wait).min().unwrap_or(2 * INTERVAL), ..Next::default() }
    }
}
