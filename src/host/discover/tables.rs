//! Looks things up in a runtime's TOML config.

use toml::{Table, Value};

pub fn value<'a>(table: &'a Table, path: &[&str]) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(table.get(*first)?, |value, key| value.get(key))
}

/// An empty string counts as unset, as it does for the runtimes.
pub fn text<'a>(table: &'a Table, path: &[&str]) -> Option<&'a str> {
    value(table, path)?.as_str().filter(|text| !text.is_empty())
}

pub fn texts<'a>(table: &'a Table, path: &[&str]) -> Vec<&'a str> {
    value(table, path).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
}

/// Merges tables key by key at every depth. Any other value of `later` replaces the earlier one.
pub fn merge(earlier: &mut Table, later: Table) {
    for (key, value) in later {
        match (earlier.get_mut(&key), value) {
            (Some(Value::Table(earlier)), Value::Table(later)) => merge(earlier, later),
            (_, value) => _ = earlier.insert(key, value),
        }
    }
}
