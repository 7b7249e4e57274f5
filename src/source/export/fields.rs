//! The one table of what log stores and their shippers call the parts of a record.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Message,
    /// A shipper that parses a structured line keeps its error apart from its message.
    Error,
    Time,
    Host,
    /// CloudWatch's stream, whose name often holds the node's.
    Stream,
    Unit,
    Identifier,
    /// The file that the shipper read.
    Path,
    Namespace,
    Pod,
    Container,
}

/// Names are compared without regard to case, and the earlier one wins.
#[rustfmt::skip]
const NAMES: [(Field, &[&str]); 11] = [
    (Field::Message, &["_raw", "@message", "line", "log", "textPayload", "message", "jsonPayload.message",
        "event.original", "body", "raw", "LogMessage", "SyslogMessage"]),
    (Field::Error, &["error.message", "error", "err"]),
    (Field::Time, &["tsNs", "__REALTIME_TIMESTAMP", "@timestamp", "_time", "timestamp", "time", "date",
        "TimeGenerated"]),
    (Field::Host, &["kubernetes.host", "kubernetes.node.name", "k8s.node.name", "k8s_node_name", "node_name",
        "nodename", "node", "_HOSTNAME", "hostname", "host.hostname", "host.name", "host", "Computer"]),
    (Field::Stream, &["logStreamName", "@logStream"]),
    (Field::Unit, &["_SYSTEMD_UNIT", "systemd_unit", "systemd.unit", "unit"]),
    (Field::Identifier, &["SYSLOG_IDENTIFIER", "syslog.identifier", "log.syslog.appname", "ident",
        "process.name", "program"]),
    (Field::Path, &["log.file.path", "filename", "source"]),
    (Field::Namespace, &["kubernetes.namespace_name", "kubernetes.namespace", "k8s.namespace.name",
        "k8s_namespace_name", "namespace_name", "namespace", "PodNamespace"]),
    (Field::Pod, &["kubernetes.pod_name", "kubernetes.pod.name", "k8s.pod.name", "k8s_pod_name", "pod_name",
        "pod", "PodName"]),
    (Field::Container, &["kubernetes.container_name", "kubernetes.container.name", "k8s.container.name",
        "k8s_container_name", "container_name", "container", "ContainerName"]),
];

/// The keys under which a store nests a record's fields.
pub const WRAPPERS: [&str; 7] = ["_source", "result", "fields", "labels", "stream", "resource", "attributes"];
const MAX_DEPTH: usize = 5;

/// The field that `name` stands for, and its rank among that field's names.
pub fn named(name: &str) -> Option<(Field, usize)> {
    let unwrapped = |name: &'_ str| {
        WRAPPERS.iter().find_map(|key| name.strip_prefix(key)?.strip_prefix('.').map(str::len))
    };
    let mut name = name.trim();
    while let Some(left) = unwrapped(name) {
        name = &name[name.len() - left..];
    }
    // Kibana adds this to a column of an unanalysed field.
    let name = name.strip_suffix(".keyword").unwrap_or(name);
    NAMES.iter().find_map(|(field, names)| {
        Some((*field, names.iter().position(|known| known.eq_ignore_ascii_case(name))?))
    })
}

/// The best value so far for each field.
#[derive(Clone, Default)]
pub struct Fields([Option<(usize, String)>; NAMES.len()]);

impl Fields {
    pub fn of(value: &Value) -> Self {
        let mut fields = Self::default();
        fields.add_value("", value, 0);
        fields
    }

    pub fn get(&self, field: Field) -> Option<&str> {
        self.0[field as usize].as_ref().map(|(_, value)| value.as_str())
    }

    /// Kibana writes a hyphen where a record lacks the field.
    pub fn set(&mut self, (field, rank): (Field, usize), value: &str) {
        let slot = &mut self.0[field as usize];
        if !matches!(value, "" | "-") && slot.as_ref().is_none_or(|(best, _)| rank < *best) {
            *slot = Some((rank, value.into()));
        }
    }

    pub fn add(&mut self, name: &str, value: &str) {
        if let Some(field) = named(name) {
            self.set(field, value);
        }
    }

    /// Takes what `self` lacks from `other`.
    pub fn or(mut self, other: Self) -> Self {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| *ours = ours.take().or(theirs));
        self
    }

    /// Takes Loki's labels, as JSON or as `{name="value", …}`.
    pub fn add_labels(&mut self, labels: &str) {
        if let Ok(value) = serde_json::from_str(labels) {
            return self.add_value("", &value, 0);
        }
        for (name, value) in
            labels.trim_matches(['{', '}']).split(',').filter_map(|pair| pair.split_once('='))
        {
            self.add(name, value.trim_matches('"'));
        }
    }

    fn add_value(&mut self, name: &str, value: &Value, depth: usize) {
        match value {
            Value::String(text) => self.add(name, text),
            Value::Number(number) => self.add(name, &number.to_string()),
            Value::Object(members) if depth < MAX_DEPTH => {
                for (key, value) in members {
                    let name = if name.is_empty() { key.clone() } else { format!("{name}.{key}") };
                    self.add_value(&name, value, depth + 1);
                }
            }
            // A row of CloudWatch's Insights is a list of names and values.
            Value::Array(cells) if name.is_empty() => {
                let pairs =
                    cells.iter().filter_map(|cell| cell["field"].as_str().zip(cell["value"].as_str()));
                pairs.for_each(|(name, value)| self.add(name, value));
            }
            // Elasticsearch's `fields` has a list for each value.
            Value::Array(values) => {
                values.iter().take(1).for_each(|first| self.add_value(name, first, depth + 1))
            }
            _ => {}
        }
    }
}
