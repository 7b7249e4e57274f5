//! The `[fix]` table, which has a key for each repair.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use toml::Spanned;

use super::{Document, did_you_mean};

const PAUSE_FILE: &str = "pause-file";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FixMode {
    Off,
    #[default]
    DryRun,
    On,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fix {
    modes: BTreeMap<String, FixMode>,
    pub pause_file: PathBuf,
}

impl Default for Fix {
    fn default() -> Self {
        Self { modes: BTreeMap::new(), pause_file: "/etc/nodehound/pause".into() }
    }
}

impl Fix {
    /// A repair that is not named is `dry-run`, so that an upgrade turns nothing on.
    pub fn mode(&self, repair: &str) -> FixMode {
        self.modes.get(repair).copied().unwrap_or_default()
    }

    /// Fails for a key that is none of `repairs`.
    pub(super) fn check_keys(&self, repairs: &[&str]) -> Result<(), String> {
        self.modes.keys().try_for_each(|key| check_key(key, repairs))
    }

    /// As [`Self::check_keys`], but the error gives the key's line in a file.
    pub(super) fn check_keys_in(document: &Document, repairs: &[&str]) -> Result<()> {
        #[derive(Deserialize)]
        struct Keys {
            #[serde(default)]
            fix: BTreeMap<Spanned<String>, IgnoredAny>,
        }
        for key in document.parse::<Keys>()?.fix.keys() {
            if let Err(cause) = check_key(key.get_ref(), repairs) {
                bail!("{}:{}: {cause}", document.name, document.line_at(key.span().start));
            }
        }
        Ok(())
    }
}

fn check_key(key: &str, repairs: &[&str]) -> Result<(), String> {
    let known = || repairs.iter().copied().chain([PAUSE_FILE]);
    match known().any(|known| known == key) {
        true => Ok(()),
        false => Err(format!("unknown key `{key}`{}", did_you_mean(key, known()))),
    }
}

/// This is written out because `#[serde(flatten)]` would lose the line of a wrong value.
impl<'de> Deserialize<'de> for Fix {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fix {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a table of repairs")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                PAUSE_FILE => self.pause_file = map.next_value()?,
                _ => _ = self.modes.insert(key, map.next_value()?),
            }
        }
        Ok(self)
    }
}
