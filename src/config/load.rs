//! Merges the configuration file, its drop-ins and `--set`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use toml::{Table, Value};

use super::Settings;
use super::document::{Document, plain_words};

const DEFAULT_FILE: &str = "/etc/nodehound/config.toml";

/// Where the settings come from. The daemon keeps this to reload.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Must exist if given. `config.d` and `rules.d` are looked for beside it.
    pub file: Option<PathBuf>,
    /// Each is `KEY=VALUE`.
    pub overrides: Vec<String>,
    /// The names of the repairs, which are the keys of `[fix]`.
    pub repairs: Vec<&'static str>,
}

impl Sources {
    pub fn load(&self) -> Result<Settings> {
        let file = self.file.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
        let mut documents = Vec::new();
        if self.file.is_some() || !matches!(file.try_exists(), Ok(false)) {
            documents.push(Document::read(file)?);
        }
        documents.extend(Document::read_dir(&file.with_file_name("config.d"))?);

        let mut merged = Table::new();
        let mut silencer = String::new();
        for document in documents {
            // Each is checked alone, while an error can still be given its line.
            super::Fix::check_keys_in(&document, &self.repairs)?;
            document.parse::<Settings>()?;
            let fragment: Table = document.parse()?;
            if let Some(kept) = fragment.get("silence") {
                warn_of_lost_silences(merged.get("silence"), &silencer, kept, &document.name);
                silencer = document.name;
            }
            merge(&mut merged, fragment);
        }
        for assignment in &self.overrides {
            let fragment = parse_override(assignment, &self.repairs)
                .map_err(|cause| anyhow!("--set {assignment}: {cause}"));
            merge(&mut merged, fragment?);
        }
        let mut settings: Settings = merged.try_into()?;
        settings.rules.dir.get_or_insert_with(|| file.with_file_name("rules.d"));
        Ok(settings)
    }
}

/// A later list replaces an earlier one. Whoever adds a file to silence one more reason rarely means that.
fn warn_of_lost_silences(earlier: Option<&Value>, earlier_file: &str, later: &Value, later_file: &str) {
    let is_kept = |entry: &&Value| later.as_array().is_some_and(|later| later.contains(entry));
    let earlier = earlier.and_then(Value::as_array).into_iter().flatten();
    let lost: Vec<_> = earlier.filter(|entry| !is_kept(entry)).filter_map(Value::as_str).collect();
    if !lost.is_empty() {
        log::warn!(
            "`silence` in {later_file} replaces the list in {earlier_file}, so this is not silenced: {}. \
             Put every entry in one list",
            lost.join(", ")
        );
    }
}

fn merge(base: &mut Table, fragment: Table) {
    for (key, value) in fragment {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(fragment)) => merge(base, fragment),
            (_, value) => _ = base.insert(key, value),
        }
    }
}

/// A value may be TOML, a bare string or a list with commas; the key's type decides.
fn parse_override(assignment: &str, repairs: &[&str]) -> Result<Table, String> {
    let (key, text) = assignment.split_once('=').ok_or("expected KEY=VALUE")?;
    let nest = |value: Value| {
        let mut names = key.trim().rsplit('.').map(String::from);
        let innermost = Table::from_iter([(names.next().unwrap_or_default(), value)]);
        names.fold(innermost, |inner, name| Table::from_iter([(name, Value::Table(inner))]))
    };
    let checked = |value: Value| {
        let fragment = nest(value);
        let settings =
            fragment.clone().try_into::<Settings>().map_err(|error| plain_words(error.message()))?;
        settings.fix.check_keys(repairs).map(|()| fragment)
    };
    let list = text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Value::from).collect();
    let as_toml = text.parse().ok().and_then(|value| checked(value).ok());
    as_toml.map_or_else(|| checked(Value::Array(list)).or_else(|_| checked(text.into())), Ok)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;
    use crate::config::FixMode;

    fn load(main: &[u8], drop_in: &str, overrides: &[&str]) -> Result<Settings, String> {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("config.d")).unwrap();
        fs::write(dir.path().join("config.toml"), main).unwrap();
        fs::write(dir.path().join("config.d/10-a.toml"), drop_in).unwrap();
        let overrides = overrides.iter().map(ToString::to_string).collect();
        let sources =
            Sources { file: Some(dir.path().join("config.toml")), overrides, repairs: crate::fix::names() };
        sources
            .load()
            .map_err(|error| format!("{error:#}").replace(&format!("{}/", dir.path().display()), ""))
    }

    #[test]
    fn later_fragments_win_key_by_key() {
        let overrides =
            ["holds.absent=5s", "cni.bin-dirs=/a,/b", "node.runtime-version=1.6", "pods.enabled=false"];
        let settings =
            load(b"[fix]\nhostname = 'on'\ncni-bom = 'on'", "fix.cni-bom = 'off'", &overrides).unwrap();
        assert_eq!(
            (settings.fix.mode("hostname"), settings.fix.mode("cni-bom")),
            (FixMode::On, FixMode::Off)
        );
        assert_eq!(settings.holds.absent, Duration::from_secs(5));
        assert_eq!(settings.cni.bin_dirs.unwrap(), [Path::new("/a"), Path::new("/b")]);
        assert_eq!(settings.node.runtime_version.unwrap(), "1.6");
        assert!(!settings.pods.enabled);
    }

    #[test]
    fn a_typo_names_its_file_line_and_nearest_key() {
        assert_eq!(
            load(b"", "\n[fix]\ncni-verison = 'on'", &[]).unwrap_err(),
            "config.d/10-a.toml:3: unknown key `cni-verison`; did you mean `cni-version`?"
        );
        assert_eq!(
            load(b"", "", &["state_dir=/x"]).unwrap_err(),
            "--set state_dir=/x: unknown key `state_dir`; did you mean `state-dir`?"
        );
        assert!(load(b"", "look-back\u{a0}= '1m'", &[]).unwrap_err().contains("no-break space"));
        assert!(load(b"", "", &["fix.hostname=yes"]).unwrap_err().contains("`off`, `dry-run`, `on`"));
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let text = "\u{feff}[fix]\r\nhostname = 'on'\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16, b"# caf\xe9\nfix.hostname = 'on'"] {
            assert_eq!(load(bytes, "", &[]).unwrap().fix.mode("hostname"), FixMode::On);
        }
        let unmarked = load(&utf16[2..], "", &[]).unwrap_err();
        assert!(unmarked.ends_with("(this line has NUL bytes; save the file as UTF-8)"), "{unmarked}");
    }
}
