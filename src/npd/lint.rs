//! Points out the rules of a monitor that cannot work, and runs their examples.

use jiff::tz::TimeZone;
use regex_syntax::hir::{Hir, HirKind, Look};

use super::logs::{Log, LogMonitor, Matcher, Pattern, newlines};
use super::plugins::Program;
use super::{Monitor, Monitors};
use crate::classify::ExampleResults;
use crate::host::{Root, exec};

/// Rules that can never fire are failures, and doubtful ones warnings.
pub fn check(monitors: &Monitors) -> ExampleResults {
    let mut results = ExampleResults { warnings: monitors.notes.clone(), ..Default::default() };
    for monitor in &monitors.all {
        for index in 0..monitor.rules.len() {
            let mut verdicts = Verdicts::default();
            verdicts.check(monitor, index);
            let place = |text: String| {
                format!(
                    "{}: rules[{index}] ({}): {text}",
                    monitor.path.display(),
                    monitor.rules[index].reason
                )
            };
            results.passed += verdicts.passed;
            results.failures.extend(verdicts.failures.into_iter().map(place));
            results.warnings.extend(verdicts.warnings.into_iter().map(place));
        }
    }
    results
}

#[derive(Default)]
struct Verdicts {
    passed: usize,
    failures: Vec<String>,
    warnings: Vec<String>,
}

impl Verdicts {
    fn check(&mut self, monitor: &Monitor, index: usize) {
        match monitor.rules[index].condition.as_deref().filter(|name| monitor.declared(name).is_none()) {
            Some("") => self.failures.push(
                r#"it can never fire: its `type` is not "temporary", and it has no `condition`"#.into(),
            ),
            Some(name) => {
                self.failures.push(format!("it can never fire: `conditions` does not declare {name}"))
            }
            None => {}
        }
        if let Some(log) = monitor.log() {
            self.check_lines(log, index);
        }
        match monitor.plugins().map(|config| &config.plugins[index].program) {
            Some(Program::Misused(cause)) => self.failures.push(cause.clone()),
            Some(Program::LogCounter(counter)) => {
                counter.patterns.all.iter().for_each(|pattern| self.check_pattern(pattern, counter.patterns.buffer_lines, true));
            }
            Some(Program::HealthChecker(checker)) if checker.asks_for_repair() => self.warnings.push(
                "health-checker only reports here; restarts are up to fix.kubelet-restart and fix.hung-runtime".into(),
            ),
            // The file may be tested on another machine than the one that has the script.
            Some(Program::Script { path, .. }) => {
                self.warnings.extend(exec::script_command(&Root::own(), path).err().map(|cause| format!("{}: {cause}", path.display())));
            }
            _ => {}
        }
    }

    fn check_lines(&mut self, log: &LogMonitor, index: usize) {
        let rule = &log.rules[index];
        for pattern in [rule.pattern].into_iter().chain(rule.recovery) {
            self.check_pattern(
                &log.patterns.all[pattern],
                log.patterns.buffer_lines,
                !matches!(log.log, Log::File(..)),
            );
        }
        if matches!(&log.log, Log::File(_, format) if !format.layout.has_day()) {
            self.failures.push("it can never match: `timestampFormat` has no day; it must be spelled as Go does, like `Jan _2 15:04:05`".into());
        }
        let examples =
            rule.matches.iter().map(|text| (text, true)).chain(rule.ignores.iter().map(|text| (text, false)));
        for (text, should_match) in examples {
            match (fires(log, rule.pattern, text), should_match) {
                (false, true) => self.failures.push(format!("it does not match: {text}")),
                (true, false) => self.failures.push(format!("it should be ignored, but matches: {text}")),
                _ => self.passed += 1,
            }
        }
    }

    fn check_pattern(&mut self, pattern: &Pattern, buffer_lines: usize, is_trimmed: bool) {
        let source = &pattern.source;
        match obstacle(&pattern.hir, buffer_lines, is_trimmed) {
            Some(cause) => self.failures.push(format!("`{source}` can never match: {cause}")),
            None if !pattern.is_anchored_at_end() && buffer_lines > 1 => self.warnings.push(format!(
                "in `{source}` only the last alternative must reach the end, so the others fire again with each of the next {} lines; put them all in (?:…)",
                buffer_lines - 1
            )),
            None => {}
        }
    }
}

/// Whether the pattern matches at the last line of an example. For a file, the lines are whole ones.
fn fires(log: &LogMonitor, pattern: usize, example: &str) -> bool {
    let (mut matcher, mut has_fired) = (Matcher::new(log.patterns.clone()), false);
    for line in example.lines() {
        has_fired = false;
        let message = match &log.log {
            Log::File(_, format) if format.skips(line) => None,
            Log::File(_, format) => format.time(line, &TimeZone::UTC).and(format.message.last_group(line)),
            _ => Some(line.trim()),
        };
        message.inspect(|message| {
            matcher.push(message.as_bytes(), 0, |found| has_fired |= found.pattern == pattern)
        });
    }
    has_fired
}

/// Why no lines can match `hir`, if its syntax shows that.
fn obstacle(hir: &Hir, buffer_lines: usize, is_trimmed: bool) -> Option<String> {
    let parts = match hir.kind() {
        HirKind::Alternation(branches) => {
            let all: Option<Vec<_>> =
                branches.iter().map(|branch| obstacle(branch, buffer_lines, is_trimmed)).collect();
            return all?.pop();
        }
        HirKind::Concat(parts) => parts.as_slice(),
        _ => std::slice::from_ref(hir),
    };
    let (properties, (fewest, most)) = (hir.properties(), newlines(hir));
    let is_anchored = properties.look_set_suffix().contains(Look::End);
    let has_text = |parts: &[Hir]| parts.iter().any(|part| part.properties().minimum_len() != Some(0));
    let is_stranded = |(index, part): (usize, &Hir)| match part.kind() {
        HirKind::Look(Look::Start) => has_text(&parts[..index]),
        HirKind::Look(Look::End) => has_text(&parts[index..]),
        _ => false,
    };
    let last_byte = match parts.iter().map(Hir::kind).rfind(|kind| !matches!(kind, HirKind::Look(_))) {
        Some(HirKind::Literal(literal)) if is_anchored => literal.0.last().copied(),
        _ => None,
    };
    let cause = if properties.minimum_len().is_none() {
        "one of its classes is empty".into()
    } else if parts.iter().enumerate().any(is_stranded) {
        "it has text before `^` or after `$`; write `\\^` or `\\$` for the character, or start with (?m)"
            .into()
    } else if is_anchored && properties.look_set_prefix().contains(Look::Start) && most < buffer_lines - 1 {
        format!(
            "`^` is the start of the oldest of the {buffer_lines} lines in the buffer; write `(?m)^` for the start of a line"
        )
    } else if fewest >= buffer_lines {
        format!("it spans {} lines, and `bufferSize` is {buffer_lines}", fewest.saturating_add(1))
    } else if last_byte == Some(b'\n') {
        "it ends in a line break, which is no part of a line".into()
    } else if is_trimmed && matches!(last_byte, Some(b' ' | b'\t')) {
        "it ends in a space, but must reach the end of a message that is trimmed; add `.*`".into()
    } else {
        return None;
    };
    Some(cause)
}
