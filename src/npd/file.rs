//! Finds and reads node-problem-detector's JSON files. As in Go, keys have any case, and unknown ones are ignored.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};

use super::logs::{FileFormat, LineRule, Log, LogMonitor, Pattern, Patterns};
use super::plugins::{Plugin, PluginMonitor, Program};
use super::{Declared, Kind, Monitor, Monitors, Rule, bridge, go};
use crate::config::{Document, Settings};

/// The kubelet writes these, and Kubernetes evicts pods by them.
const RESERVED: [&str; 4] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];
const STATISTICS: [&str; 6] = ["cpu", "disk", "host", "memory", "net", "osFeature"];
const MAX_BUFFER_LINES: usize = 10_000;
const MAX_MONITORS: usize = 200;

impl Monitors {
    /// Those that `npd.files` names, and then those in `rules.d`.
    pub fn load(settings: &Settings) -> Result<Self> {
        let mut paths = Vec::new();
        for path in &settings.npd.files {
            match path.is_dir() {
                true => paths.extend(json_files(path)?.into_iter().map(|path| (path, false))),
                false => paths.push((path.clone(), true)),
            }
        }
        if let Some(dir) = settings.rules.dir.as_deref().filter(|dir| dir.is_dir()) {
            paths.extend(json_files(dir)?.into_iter().map(|path| (path, false)));
        }
        let (mut monitors, mut seen) = (Self::default(), BTreeSet::new());
        for (path, is_named) in paths {
            if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                let document = Document::read(&path)?;
                monitors.add(&path, &document.text, is_named).context(document.name)?;
            }
        }
        ensure!(monitors.all.len() <= MAX_MONITORS, "there are over {MAX_MONITORS} monitors");
        Ok(monitors)
    }

    fn add(&mut self, path: &Path, text: &str, is_named: bool) -> Result<()> {
        // Release 0.1.0 passed over any JSON file in rules.d, so one that is no monitor must do no harm.
        let is_meant = is_named || text.to_ascii_lowercase().contains(r#""plugin""#);
        let value = match serde_json::from_str(text) {
            Err(error) if is_meant => bail!("it is not JSON: {error}"),
            parsed => parsed.unwrap_or(Value::Null),
        };
        let top = Object(value.as_object());
        if top.get("plugin").is_some() {
            let mut monitor = monitor(path, top)?;
            while self.all.iter().any(|other| other.key == monitor.key) {
                monitor.key.push('+');
            }
            self.all.push(Arc::new(monitor));
        } else if STATISTICS.iter().any(|section| top.get(section).is_some()) {
            self.notes
                .push(format!("{} is skipped: host statistics are node_exporter's job", path.display()));
        } else {
            ensure!(!is_named, "`plugin` is missing");
            self.notes.push(format!(
                "{} is not read: it has no `plugin`, so it is no monitor of node-problem-detector's",
                path.display()
            ));
        }
        Ok(())
    }
}

fn json_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let names = crate::host::Root::own().list(std::path::absolute(dir)?);
    let names = names.with_context(|| format!("cannot read {}", dir.display()))?;
    let is_json = |name: &str| name.ends_with(".json") && !name.starts_with('.');
    let paths = names.iter().filter(|name| is_json(&name.to_string_lossy())).map(|name| dir.join(name));
    Ok(paths.filter(|path| path.is_file()).collect())
}

#[derive(Clone, Copy)]
struct Object<'a>(Option<&'a Map<String, Value>>);

impl<'a> Object<'a> {
    fn get(self, key: &str) -> Option<&'a Value> {
        let (_, value) = self.0?.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(value).filter(|value| !value.is_null())
    }

    fn typed<T>(self, key: &str, what: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.get(key).map(|value| read(value).with_context(|| format!("`{key}` must be {what}"))).transpose()
    }

    fn text(self, key: &str) -> Result<&'a str> {
        Ok(self.typed(key, "a string", Value::as_str)?.unwrap_or_default())
    }

    fn required(self, key: &str) -> Result<&'a str> {
        Some(self.text(key)?).filter(|text| !text.is_empty()).with_context(|| format!("`{key}` is missing"))
    }

    fn flag(self, key: &str) -> Result<Option<bool>> {
        self.typed(key, "true or false", Value::as_bool)
    }

    fn number(self, key: &str) -> Result<Option<usize>> {
        self.typed(key, "a whole number, and not negative", |value| value.as_u64()?.try_into().ok())
    }

    fn duration(self, key: &str) -> Result<Option<Duration>> {
        let text = Some(self.text(key)?).filter(|text| !text.is_empty());
        text.map(|text| go::duration(text).map_err(|cause| anyhow!("`{key}`: {cause}"))).transpose()
    }

    fn object(self, key: &str) -> Result<Self> {
        self.typed(key, "an object", Value::as_object).map(Self)
    }

    fn texts(self, key: &str) -> Result<Vec<String>> {
        let read =
            |list: &Value| list.as_array()?.iter().map(|item| item.as_str().map(String::from)).collect();
        Ok(self.typed(key, "a list of strings", read)?.unwrap_or_default())
    }

    /// Reads each object of a list. An error says which.
    fn each<T>(self, key: &str, mut read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        let objects =
            |list: &'a Value| list.as_array()?.iter().map(Value::as_object).collect::<Option<Vec<_>>>();
        let objects =
            self.typed(key, "a list of objects", objects)?.unwrap_or_default().into_iter().enumerate();
        objects
            .map(|(index, object)| read(Self(Some(object))).with_context(|| format!("{key}[{index}]")))
            .collect()
    }

    fn pattern(self, key: &str, read: fn(&str) -> Result<Pattern, String>) -> Result<Pattern> {
        read(self.text(key)?).map_err(|cause| anyhow!("bad regular expression in `{key}`: {cause}"))
    }
}

fn monitor(path: &Path, top: Object<'_>) -> Result<Monitor> {
    let conditions = top.each("conditions", |condition| {
        let name = condition.required("type")?;
        ensure!(!RESERVED.contains(&name), "`{name}` belongs to the kubelet");
        Ok(Declared {
            name: name.into(),
            reason: condition.text("reason")?.into(),
            message: condition.text("message")?.into(),
        })
    })?;
    let rules = top.each("rules", |rule| {
        let (reason, is_temporary) = (rule.text("reason")?, rule.text("type")? == "temporary");
        let condition = Some(rule.text("condition")?.into()).filter(|_| !is_temporary);
        Ok(Rule { reason: reason.into(), name: bridge::name_of(reason), condition })
    })?;
    let kind = match top.text("plugin")? {
        "custom" => Kind::Plugins(plugin_monitor(path, top)?),
        plugin => Kind::Log(log_monitor(plugin, top)?),
    };
    let (source, name) = (top.text("source")?, path.file_name().unwrap_or_default().display());
    Ok(Monitor {
        key: format!("{source}:{name}"),
        path: path.into(),
        source: source.into(),
        conditions,
        rules,
        has_metrics: top.flag("metricsReporting")?.unwrap_or(true),
        kind,
    })
}

fn log_monitor(plugin: &str, top: Object<'_>) -> Result<LogMonitor> {
    let config = top.object("pluginConfig")?;
    let log = match plugin {
        "journald" => Log::journal(config.required("source").context("pluginConfig")?, top.text("logPath")?),
        "kmsg" => Log::Kernel,
        "filelog" => Log::File(
            top.required("logPath")?.into(),
            Box::new(file_format(config, top.texts("skipList")?).context("pluginConfig")?),
        ),
        _ => bail!("unknown `plugin` {plugin:?}; there are journald, kmsg, filelog and custom"),
    };
    let buffer_lines = top.number("bufferSize")?.filter(|lines| *lines > 0).unwrap_or(10);
    ensure!(buffer_lines <= MAX_BUFFER_LINES, "`bufferSize` is over {MAX_BUFFER_LINES}");
    let mut patterns = Vec::new();
    let rules = top.each("rules", |rule| {
        let pattern = patterns.len();
        patterns.push(rule.pattern("pattern", Pattern::to_the_end)?);
        let recovers = !rule.text("recoveryPattern")?.is_empty();
        if recovers {
            ensure!(rule.text("type")? != "temporary", "only a permanent rule can have a `recoveryPattern`");
            patterns.push(rule.pattern("recoveryPattern", Pattern::to_the_end)?);
        }
        Ok(LineRule {
            pattern,
            recovery: recovers.then_some(pattern + 1),
            suffix: rule.text("patternGeneratedMessageSuffix")?.into(),
            matches: rule.texts("matches")?,
            ignores: rule.texts("ignores")?,
        })
    })?;
    Ok(LogMonitor {
        log,
        lookback: top.duration("lookback")?.unwrap_or_default(),
        delay: top.duration("delay")?.unwrap_or_default(),
        patterns: Arc::new(Patterns::new(patterns, buffer_lines)),
        rules,
    })
}

fn file_format(config: Object<'_>, skipped: Vec<String>) -> Result<FileFormat> {
    config.required("timestamp").and(config.required("message"))?;
    Ok(FileFormat {
        timestamp: config.pattern("timestamp", Pattern::anywhere)?,
        message: config.pattern("message", Pattern::anywhere)?,
        layout: go::Layout::new(config.required("timestampFormat")?),
        skipped,
    })
}

fn plugin_monitor(file: &Path, top: Object<'_>) -> Result<PluginMonitor> {
    let config = top.object("pluginConfig")?;
    let interval = config.duration("invoke_interval")?.unwrap_or(Duration::from_secs(30));
    let timeout = config.duration("timeout")?.unwrap_or(Duration::from_secs(5));
    let plugins = top.each("rules", |rule| {
        let interval = rule.duration("invoke_interval")?.unwrap_or(interval);
        ensure!(!interval.is_zero(), "`invoke_interval` must be more than zero");
        Ok(Plugin {
            program: Program::new(rule.required("path")?, rule.texts("args")?, file),
            interval,
            timeout: rule.duration("timeout")?.map_or(timeout, |own| own.min(timeout)),
        })
    })?;
    Ok(PluginMonitor {
        plugins,
        concurrency: config.number("concurrency")?.unwrap_or(3).max(1),
        max_output_bytes: config.number("max_output_length")?.unwrap_or(80),
        follows_message: config.flag("enable_message_change_based_condition_update")?.unwrap_or(false),
        skips_initial_status: config.flag("skip_initial_status")?.unwrap_or(false),
    })
}
