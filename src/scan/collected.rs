//! Takes a node's diagnosis from an archive of `collect`.
//!
//! Its probes saw the running node, while the archive has masked configs and excerpts of logs. So
//! those are not judged again.

use crate::config::Settings;
use crate::model::{Check, Collected, Report};
use crate::source::saved::Summary;
use crate::text::clean_line;

pub struct Archives(Vec<(String, Collected)>);

fn as_path(name: &str) -> String {
    name.replace(':', "/")
}

impl Archives {
    pub fn among<'a>(logs: impl Iterator<Item = &'a Summary>) -> Self {
        let with_directory = |log: &Summary| {
            Some((as_path(log.name.strip_suffix(Collected::FILE)?), (**log.collected.as_ref()?).clone()))
        };
        Self(logs.filter_map(with_directory).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether the file or the tree of this name is part of one of them.
    pub fn hold(&self, name: &str) -> bool {
        let mut inside =
            self.0.iter().filter_map(|(dir, _)| Some(as_path(name).strip_prefix(dir)?.to_owned()));
        inside.any(|path| {
            path == Collected::FILE || Collected::PARTS.contains(&path.split('/').next().unwrap_or_default())
        })
    }

    /// `is_all` says that the input has no other node.
    pub fn add_to(self, report: &mut Report, is_all: bool, settings: &Settings) {
        let is_alone = is_all && self.count() == 1;
        if !is_alone && self.count() > 0 {
            report.node = None;
        }
        for (_, Collected { time, report: own, .. }) in self.0 {
            let Report { node, mut problems, mut silenced, checked, .. } = own;
            let node = node.map(|name| clean_line(&name, 253));
            for problem in problems.iter_mut().chain(&mut silenced) {
                problem.defuse();
                problem.node.clone_from(&node);
            }
            problems.retain(|problem| {
                !settings.silence.iter().any(|it| it.covers(&problem.reason, &problem.subject))
            });
            report.problems.extend(problems);
            report.silenced.extend(silenced);
            report.input_ends = report.input_ends.max(Some(time));
            if is_alone {
                let clean = |row: Check| {
                    Check::new(&clean_line(&row.name, 64), row.outcome, clean_line(&row.detail, 1000))
                };
                report.checked.extend(checked.into_iter().map(clean));
                report.node = node;
            }
        }
    }
}
