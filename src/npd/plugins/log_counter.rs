//! node-problem-detector's `log-counter`: fails if a pattern is in the recent journal often enough.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Logging, Verdict, parse_flags};
use crate::classify::Catalogue;
use crate::host::Root;
use crate::npd::logs::{self, Log, Matcher, Pattern, Patterns};
use crate::npd::{Status, go};
use crate::source::programs;

const BUFFER_LINES: usize = 1000;

#[derive(clap::Parser)]
#[command(args_override_self = true, disable_help_flag = true)]
struct Flags {
    #[arg(long, default_value = "")]
    journald_source: String,
    #[arg(long, default_value = "")]
    log_path: String,
    #[arg(long, default_value = "0", value_parser = optional_duration)]
    lookback: Duration,
    #[arg(long, default_value = "0", value_parser = optional_duration)]
    delay: Duration,
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    pattern: String,
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    revert_pattern: String,
    #[arg(long, default_value_t = 1, allow_hyphen_values = true)]
    count: i64,
    #[command(flatten)]
    _logging: Logging,
}

fn optional_duration(text: &str) -> Result<Duration, String> {
    if text.is_empty() { Ok(Duration::ZERO) } else { go::duration(text) }
}

#[derive(Debug)]
pub struct LogCounter {
    log: Log,
    tag: String,
    lookback: Duration,
    delay: Duration,
    /// The pattern, then the one that takes a match back.
    pub patterns: Arc<Patterns>,
    threshold: i64,
}

impl LogCounter {
    pub fn new(arguments: &[String]) -> Result<Self, String> {
        let flags: Flags = parse_flags("log-counter", arguments)?;
        if flags.journald_source.is_empty() {
            return Err("log-counter: --journald-source is missing".into());
        }
        let sources = [Some(&flags.pattern), Some(&flags.revert_pattern).filter(|source| !source.is_empty())];
        let parse = |source: &String| {
            Pattern::to_the_end(source)
                .map_err(|cause| format!("invalid pattern {}: {cause}", go::quote(source)))
        };
        let patterns = sources.into_iter().flatten().map(parse).collect::<Result<_, _>>()?;
        Ok(Self {
            log: Log::journal(&flags.journald_source, &flags.log_path),
            tag: flags.journald_source,
            lookback: flags.lookback,
            delay: flags.delay,
            patterns: Arc::new(Patterns::new(patterns, BUFFER_LINES)),
            threshold: flags.count,
        })
    }

    pub(super) fn run(&self, root: &Root, catalogue: &Catalogue, timeout: Duration) -> Verdict {
        let (mut matcher, mut count, mut last) = (Matcher::new(self.patterns.clone()), 0, String::new());
        let (since, started) = (logs::start(root, self.lookback, self.delay), Instant::now());
        let read = logs::read_tagged(
            root,
            &self.log,
            since,
            || started.elapsed() < timeout,
            |message, micros| {
                matcher.push(message, micros, |found| match found.pattern {
                    0 => (count, last) = (count + 1, found.text.into()),
                    _ => count -= 1,
                });
            },
        );
        match read {
            Err(error) => Verdict::new(Status::Unknown, format!("error watching journald: {error}")),
            Ok(()) if count < self.threshold => Verdict::new(Status::False, ""),
            Ok(()) => Verdict {
                same_as: catalogue.reason_of(&last, programs::of_tag(&self.tag)),
                ..Verdict::new(
                    Status::True,
                    format!("Found {count} matching logs, which meets the threshold of {}", self.threshold),
                )
            },
        }
    }
}
