//! Network sysctls, and the line of a file that sets one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::host::{Root, SYSCTL_DIR, SYSCTL_FILE};

/// A file hides those of the same name in the later directories.
const DIRECTORIES: [&str; 5] =
    [SYSCTL_DIR, "/run/sysctl.d", "/usr/local/lib/sysctl.d", "/usr/lib/sysctl.d", "/lib/sysctl.d"];
const MAX_FILES: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub file: PathBuf,
    pub line: usize,
    pub text: String,
    pub value: String,
}

/// `path` is below /proc/sys/net.
pub fn read(root: &Root, path: &str) -> Option<u64> {
    root.read_text(format!("/proc/sys/net/{path}")).ok()?.trim().parse().ok()
}

/// The name that the `sysctl` command takes, in which the dots and slashes of a path change places.
pub fn key(path: &str) -> String {
    let parts: Vec<_> = path.split('/').map(|part| part.replace('.', "/")).collect();
    format!("net.{}", parts.join("."))
}

/// The last line that `sysctl --system` would apply to any of these paths.
pub fn configured(root: &Root, paths: &[&str]) -> Option<Setting> {
    let mut files = BTreeMap::new();
    for dir in DIRECTORIES {
        let names = root.list(dir).unwrap_or_default().into_iter();
        for name in names.filter(|name| name.as_encoded_bytes().ends_with(b".conf")).take(MAX_FILES) {
            let file = Path::new(dir).join(&name);
            files.entry(name).or_insert(file);
        }
    }
    let keys: Vec<_> = paths.iter().flat_map(|path| [key(path), format!("net/{path}")]).collect();
    let mut files = files.into_values().chain([PathBuf::from(SYSCTL_FILE)]);
    let last_in = |file: PathBuf| {
        let text = root.read_text(&file).ok()?;
        let settings = text.lines().enumerate().filter_map(|(index, line)| {
            let (name, value) = line.split_once('=')?;
            keys.iter().any(|key| key == name.trim().trim_start_matches('-')).then(|| Setting {
                file: file.clone(),
                line: index + 1,
                text: line.trim().into(),
                value: value.trim().into(),
            })
        });
        settings.last()
    };
    files.by_ref().rev().find_map(last_in)
}
