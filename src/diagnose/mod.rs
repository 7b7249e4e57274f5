//! The diagnosis. Lines and probes' reports go into a [`Timeline`], and [`diagnose`] says what is
//! wrong at a given moment. Nothing here does I/O or reads a clock.

mod actions;
mod announce;
mod causes;
mod conditions;
mod detail;
mod episode;
mod lines;
mod looks;
mod migrate;
mod problem;
mod retire;
mod scan;
mod template;
#[cfg(test)]
mod tests;
mod time;
mod timeline;
mod verdict;

pub use actions::{needs_reboot, reboot_blockers, unfit};
pub use announce::Announced;
pub use conditions::conditions;
pub use episode::{Basis, Episode};
pub use migrate::TrackerV1;
pub use problem::problem_of;
pub use scan::{SavedLog, Scan};
pub use template::{render_advice, render_summary};
pub use timeline::Timeline;
pub use verdict::{Diagnosis, diagnose};

use crate::config::Settings;
use crate::model::{Fields, Reasons, Silence};

/// Whether more is still to be learnt, which decides what becomes of a hold that is not yet served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// The daemon goes on watching, so it waits for every hold.
    Continues,
    /// `check` has read the logs up to the present, and has run the probes.
    EndsNow,
    /// Saved logs have ended, and nothing else can be asked.
    Ended,
}

/// What a diagnosis is made against.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub reasons: &'a Reasons,
    pub settings: &'a Settings,
    pub input: Input,
    /// The values of the node that templates may use, such as its name and its units.
    pub vocabulary: &'a Fields,
    /// The timed silences. Those of the configuration are in `settings`.
    pub silences: &'a [Silence],
}

impl<'a> Context<'a> {
    pub fn new(reasons: &'a Reasons, settings: &'a Settings) -> Self {
        static NONE: Fields = Fields::new();
        Self { reasons, settings, input: Input::Continues, vocabulary: &NONE, silences: &[] }
    }
}
