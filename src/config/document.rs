//! A TOML file that a person wrote, and errors that point into it.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use encoding_rs_io::DecodeReaderBytes;
use serde::de::DeserializeOwned;

const MAX_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 10_000;
/// The endings of files that were set aside on purpose, by a person, an editor or a package manager.
const SET_ASIDE: [&str; 14] = [
    "~",
    "#",
    ".bak",
    ".orig",
    ".old",
    ".off",
    ".disabled",
    ".example",
    ".md",
    ".rpmnew",
    ".rpmsave",
    ".dpkg-old",
    ".dpkg-dist",
    "readme",
];

pub struct Document {
    pub name: String,
    pub text: Cow<'static, str>,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let text = read_text(path).with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, text: text.into() })
    }

    /// The `*.toml` files of a directory that need not exist, in name order. Other files get a warning.
    pub fn read_dir(dir: &Path) -> Result<Vec<Self>> {
        Self::read_dir_beside(dir, &[])
    }

    /// The same, where files with the endings `others` have a reader of their own.
    pub fn read_dir_beside(dir: &Path, others: &[&str]) -> Result<Vec<Self>> {
        let listed = fs::read_dir(dir).and_then(|entries| {
            entries.take(MAX_FILES + 1).map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()
        });
        let mut names = match listed {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            Err(error) if error.kind() == ErrorKind::NotADirectory => {
                if dir.exists() {
                    log::warn!("{} is not read, because it is a file and not a directory", dir.display());
                }
                return Ok(Vec::new());
            }
            Ok(names) if names.len() > MAX_FILES => bail!("{} has over {MAX_FILES} files", dir.display()),
            listed => listed.with_context(|| format!("cannot read {}", dir.display()))?,
        };
        names.sort_unstable();
        let mut documents = Vec::new();
        for name in names {
            let (path, name) = (dir.join(&name), name.to_string_lossy());
            // Editors keep their locks in dot files, and Kubernetes a ConfigMap's revisions.
            if name.starts_with('.') || SET_ASIDE.iter().any(|end| name.to_ascii_lowercase().ends_with(end)) {
                continue;
            }
            match name.ends_with(".toml") {
                true => documents.push(Self::read(&path)?),
                false if others.iter().any(|end| name.ends_with(end)) => {}
                false => log::warn!("{} is not read, because its name does not end in .toml", path.display()),
            }
        }
        Ok(documents)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).or_else(|error| {
            let cause = plain_words(error.message());
            let Some(span) = error.span() else { bail!("{}: {cause}", self.name) };
            let line = self.line_at(span.start);
            let hint = self.text.lines().nth(line - 1).map_or("", hint_at_invisible_character);
            Err(anyhow!("{}:{line}: {cause}{hint}", self.name))
        })
    }

    pub fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }
}

/// The text is UTF-8 unless a byte order mark says otherwise. Its lines may end in LF, CRLF or CR.
fn read_text(path: &Path) -> io::Result<String> {
    // Opening a FIFO could block for ever.
    match fs::metadata(path)? {
        found if found.is_dir() => return Err(ErrorKind::IsADirectory.into()),
        found if !found.is_file() => return Err(io::Error::other("not a regular file")),
        found if found.len() > MAX_BYTES => {
            return Err(io::Error::other(format!("larger than {MAX_BYTES} bytes")));
        }
        _ => {}
    }
    let mut bytes = Vec::new();
    DecodeReaderBytes::new(File::open(path)?.take(MAX_BYTES)).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

/// Explains an error in a line that looks right in an editor.
fn hint_at_invisible_character(line: &str) -> &'static str {
    let hint = |character| match character {
        '\0' => Some(" (this line has NUL bytes; save the file as UTF-8)"),
        '\u{a0}' => Some(" (this line has a no-break space)"),
        '\u{feff}' | '\u{200b}' => Some(" (this line has a byte order mark or a zero-width space)"),
        '\u{2018}' | '\u{2019}' | '\u{201c}' | '\u{201d}' => Some(" (this line has curly quotes)"),
        _ => None,
    };
    line.chars().find_map(hint).unwrap_or_default()
}

/// Rewords serde's "unknown field `x`, expected one of …" to name the nearest choice.
pub(super) fn plain_words(message: &str) -> String {
    let message = message.trim().replace('\n', "; ");
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(key) if message.starts_with("unknown field") => {
            format!("unknown key `{key}`{}", did_you_mean(key, quoted))
        }
        _ => message.replace("unknown variant", "unknown value"),
    }
}

/// A clause that names the nearest of `known`, or nothing if there are none.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |other: &&str| strsim::jaro_winkler(&word.to_lowercase(), &other.to_lowercase());
    let nearest = known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default()
}
