//! Reads configuration files, and keeps a list of those that could not be read.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use globset::Glob;
use serde::de::DeserializeOwned;

use crate::host::{Root, is_absent};
use crate::model::{Condition, Fault};

const MAX_FILES_IN_DIRECTORY: usize = 256;

pub struct Files<'a> {
    pub root: &'a Root,
    /// What cannot be judged if a file is unreadable.
    blinds: &'static [Condition],
    pub unreadable: Vec<Fault>,
    /// Those of `unreadable` that were read, but do not parse.
    pub malformed: Vec<Fault>,
    /// The files that were read.
    pub read: Vec<PathBuf>,
}

impl<'a> Files<'a> {
    pub fn new(root: &'a Root, blinds: &'static [Condition]) -> Self {
        Self { root, blinds, unreadable: Vec::new(), malformed: Vec::new(), read: Vec::new() }
    }

    pub fn report(&mut self, path: &Path, error: impl ToString) {
        let fault = Fault::unreadable(path, error, self.blinds);
        if !self.unreadable.contains(&fault) {
            self.unreadable.push(fault);
        }
    }

    pub fn report_malformed(&mut self, path: &Path, error: &str) {
        self.report(path, error);
        self.malformed.push(Fault::unreadable(path, error, self.blinds));
    }

    /// Takes out the files that do not parse. They are their program's fault, which its probe reports.
    pub fn take_malformed(&mut self) -> Vec<Fault> {
        self.unreadable.retain(|fault| !self.malformed.contains(fault));
        std::mem::take(&mut self.malformed)
    }

    fn present<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        // What is not a regular file is a mask: a link to /dev/null.
        let is_nothing = |error: &io::Error| {
            is_absent(error) || matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::IsADirectory)
        };
        result.map_err(|error| (!is_nothing(&error)).then(|| self.report(path, error))).ok()
    }

    pub fn text(&mut self, path: impl AsRef<Path>) -> Option<String> {
        self.present(path.as_ref(), self.root.read_text(&path))
            .inspect(|_| self.read.push(path.as_ref().into()))
    }

    /// The entries of `dir` with one of these extensions, or all of them, in name order.
    pub fn list(&mut self, dir: impl AsRef<Path>, extensions: &[&str]) -> Vec<PathBuf> {
        let dir = dir.as_ref();
        let wanted = |path: &PathBuf| {
            extensions.is_empty()
                || extensions.iter().any(|wanted| path.extension() == Some(OsStr::new(wanted)))
        };
        let names = self.present(dir, self.root.list(dir)).unwrap_or_default();
        names.iter().map(|name| dir.join(name)).filter(wanted).take(MAX_FILES_IN_DIRECTORY).collect()
    }

    /// The paths that match `pattern`, in name order. As for containerd, only a `*` makes it a pattern.
    pub fn glob(&mut self, pattern: &Path) -> Vec<PathBuf> {
        if !pattern.to_string_lossy().contains('*') {
            return vec![pattern.into()];
        }
        let mut matches = vec![PathBuf::new()];
        for part in pattern {
            let text = part.to_string_lossy();
            if !text.contains(['*', '?', '[']) {
                matches.iter_mut().for_each(|path| path.push(part));
                continue;
            }
            let Ok(matcher) = Glob::new(&text).map(|glob| glob.compile_matcher()) else { return Vec::new() };
            let entries = matches.iter().flat_map(|dir| self.list(dir, &[]));
            let is_match = |path: &PathBuf| path.file_name().is_some_and(|name| matcher.is_match(name));
            matches = entries.filter(is_match).take(MAX_FILES_IN_DIRECTORY).collect();
        }
        matches.retain(|path| self.root.exists(path));
        matches
    }

    pub fn yaml<T: DeserializeOwned + Default>(&mut self, path: impl AsRef<Path>) -> Option<T> {
        let text = self.text(&path)?;
        parse_yaml(&text).map_err(|error| self.report_malformed(path.as_ref(), &error)).ok()
    }

    pub fn toml(&mut self, path: &Path) -> Option<toml::Table> {
        let text = self.text(path)?;
        let describe = |error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("not valid TOML at line {}", before.matches('\n').count() + 1)
        };
        text.parse().map_err(|error| self.report_malformed(path, &describe(error))).ok()
    }
}

/// The error gives only the line, since the parser's own would quote a file that holds secrets.
pub fn parse_yaml<T: DeserializeOwned + Default>(text: &str) -> Result<T, String> {
    // The kubelet only warns of a key that is repeated, and takes its last value.
    let options =
        serde_saphyr::options! { duplicate_keys: serde_saphyr::options::DuplicateKeyPolicy::LastWins };
    match serde_saphyr::from_str_with_options::<Option<T>>(text, options) {
        Ok(parsed) => Ok(parsed.unwrap_or_default()),
        Err(error) => Err(match error.location() {
            Some(at) => format!("not the expected YAML at line {}", at.line()),
            None => "not the expected YAML".into(),
        }),
    }
}
