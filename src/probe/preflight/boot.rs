//! Which units a boot would start, from the files that outlast one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Question;
use super::question::is_volatile;
use crate::host::discover::{UNIT_DIRS, service};

const USUAL_TARGET: &str = "multi-user.target";
const MAX_UNITS: usize = 2000;
const PULLS_IN: [&str; 4] = ["Wants", "Requires", "BindsTo", "Upholds"];

pub struct Boot {
    /// The target that the boot aims for.
    pub target: String,
    pub units: BTreeSet<String>,
    /// The command lines of those units.
    commands: Vec<String>,
}

/// The directories of units that outlast a reboot, in order of precedence.
pub fn lasting_dirs() -> impl Iterator<Item = &'static Path> {
    UNIT_DIRS.iter().map(Path::new).filter(|dir| !is_volatile(dir))
}

/// The unit's file, which may be a mask.
pub fn unit_file(question: &Question<'_>, unit: &str) -> Option<PathBuf> {
    let root = question.root();
    // A copy has no /dev/null for a mask to lead to.
    let is_there = |path: &PathBuf| {
        root.exists(path) || root.canonical(path).is_ok_and(|it| it == Path::new("/dev/null"))
    };
    lasting_dirs().map(|dir| dir.join(unit)).find(is_there)
}

pub fn is_masked(question: &Question<'_>, unit: &str) -> bool {
    unit_file(question, unit)
        .is_some_and(|path| !question.root().metadata(path).is_ok_and(|file| file.len() > 0))
}

impl Boot {
    pub fn read(question: &Question<'_>) -> Self {
        let root = question.root();
        let real_name = |unit: &str| {
            Some(root.canonical(unit_file(question, unit)?).ok()?.file_name()?.to_str()?.to_owned())
        };
        let target = real_name("default.target").unwrap_or_else(|| USUAL_TARGET.into());
        let (mut units, mut commands) = (BTreeSet::new(), Vec::new());
        let mut pending = vec!["default.target".to_owned(), target.clone()];
        lasting_dirs().for_each(|dir| question.note(dir));
        while let Some(unit) = pending.pop().filter(|_| units.len() < MAX_UNITS) {
            if unit.contains('/') || units.contains(&unit) || is_masked(question, &unit) {
                continue;
            }
            pending.extend(real_name(&unit));
            for dir in lasting_dirs().flat_map(|dir| {
                ["wants", "requires", "upholds"].map(|kind| dir.join(format!("{unit}.{kind}")))
            }) {
                let Ok(names) = root.list(&dir) else { continue };
                pending.extend(names.into_iter().filter_map(|name| name.into_string().ok()));
                if dir.starts_with("/etc") {
                    question.note(dir);
                }
            }
            // A socket, a path or a timer starts the service of its name, unless it names another.
            let triggered = [".socket", ".path", ".timer"].iter().find_map(|kind| unit.strip_suffix(kind));
            let mut triggered = triggered.map(|name| format!("{name}.service"));
            for line in service(root, &unit).0.directives {
                match line.key.as_str() {
                    key if PULLS_IN.contains(&key) => {
                        pending.extend(line.value.split_whitespace().map(String::from))
                    }
                    "Unit" | "Service" if triggered.is_some() => triggered = Some(line.value),
                    key if key.starts_with("ExecStart") => commands.push(line.value),
                    _ => {}
                }
            }
            pending.extend(triggered);
            units.insert(unit);
        }
        Self { target, units, commands }
    }

    pub fn starts(&self, unit: &str) -> bool {
        self.units.contains(unit)
    }

    /// Whether the boot gets as far as the target that services are usually enabled for.
    pub fn is_usual(&self) -> bool {
        self.starts(USUAL_TARGET)
    }

    /// Whether a unit of the boot has a command with all of these words in it.
    pub fn runs(&self, words: &[&str]) -> bool {
        self.commands.iter().any(|command| words.iter().all(|word| command.contains(word)))
    }
}
