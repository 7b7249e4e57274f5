//! Makes a log line, with its time, its node and its writer, of a record's fields.

use serde_json::Value;

use super::fields::{Field, Fields};
use crate::model::PodRef;
use crate::source::bundle::Owner;
use crate::source::envelope::{self, Stamp};
use crate::source::programs;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// The line as the shipper read it, perhaps with an envelope of its own.
    pub text: String,
    pub stamp: Option<Stamp>,
    /// The record's time, if it is in no form that can be read without a guess.
    pub unclear_time: Option<String>,
    pub host: Option<String>,
    pub program: Option<String>,
    pub pod: Option<PodRef>,
}

impl Record {
    pub(super) fn of(mut fields: Fields) -> Option<Self> {
        // Fluent Bit stores its own record, as JSON, in the store's message.
        if let Some(inner) = shipped(fields.get(Field::Message)?) {
            let mut time = Fields::default();
            time.add("time", fields.get(Field::Time).unwrap_or_default());
            fields = time.or(inner).or(fields);
        }
        let message = fields.get(Field::Message)?.trim_end_matches(['\n', '\r']);
        let text = match fields.get(Field::Error).filter(|error| !message.contains(error)) {
            Some(error) => format!("{message} err={error:?}"),
            None => message.into(),
        };
        let file = fields.get(Field::Path).map(Owner::of).unwrap_or_default();
        let pod = fields.get(Field::Pod).zip(fields.get(Field::Namespace)).map(|(name, namespace)| PodRef {
            namespace: namespace.into(),
            name: name.into(),
            uid: String::new(),
        });
        let program = match pod {
            Some(_) => fields.get(Field::Container),
            None => programs::of_entry(fields.get(Field::Identifier), fields.get(Field::Unit)),
        };
        let stamp = fields.get(Field::Time).and_then(Stamp::of_field);
        let host = fields.get(Field::Host).or_else(|| fields.get(Field::Stream).and_then(aws_host));
        Some(Self {
            text,
            stamp,
            unclear_time: fields.get(Field::Time).filter(|_| stamp.is_none()).map(String::from),
            host: host.and_then(|host| envelope::syslog::hostname(host.as_bytes())).map(String::from),
            program: program.map(String::from).or(file.program),
            pod: pod.or(file.pod),
        })
    }
}

/// The fields of a line of JSON that a store or a shipper wrote. What a program, a runtime or
/// journalctl writes as JSON is a line of a log, and no record.
pub(super) fn shipped(line: &str) -> Option<Fields> {
    if !line.starts_with('{')
        || *envelope::open(line.as_bytes()).text != *line.as_bytes() && !line.contains("\"kubernetes\"")
    {
        return None;
    }
    let value: Value = serde_json::from_str(line).ok()?;
    let fields = Fields::of(&value);
    let is_wrapped = ["_source", "result", "_raw", "@message", "labels", "kubernetes", "textPayload"];
    let says_where =
        [Field::Host, Field::Stream, Field::Unit].iter().any(|field| fields.get(*field).is_some());
    let is_programs = ["msg", "caller", "logger"].iter().any(|key| value.get(key).is_some());
    let is_record = is_wrapped.iter().any(|key| value.get(key).is_some()) || (says_where && !is_programs);
    (is_record && fields.get(Field::Message).is_some()).then_some(fields)
}

/// The records in a value of a JSON export. A stream of Loki has many, as pairs of a time and a line.
pub fn records(value: &Value, take: &mut dyn FnMut(Record)) {
    let Some(entries) = value["values"].as_array().filter(|_| value["stream"].is_object()) else {
        let fields = Fields::of(value);
        // Any JSON may have a `message`. An export also says when or where it was written.
        let is_record = [Field::Time, Field::Host].iter().any(|field| fields.get(*field).is_some());
        return Record::of(fields).filter(|_| is_record).into_iter().for_each(take);
    };
    let labels = Fields::of(&value["stream"]);
    for (time, line) in entries.iter().filter_map(|entry| entry[0].as_str().zip(entry[1].as_str())) {
        let mut fields = Fields::default();
        fields.add("time", time);
        fields.add("line", line);
        Record::of(fields.or(labels.clone())).into_iter().for_each(&mut *take);
    }
}

/// The `ip-10-0-1-2` or the `i-0123456789abcdef0` in the name of a CloudWatch stream.
fn aws_host(stream: &str) -> Option<&str> {
    const INSTANCE_ID_BYTES: usize = 19;
    if let Some(rest) = stream.find("ip-").map(|at| &stream[at..]) {
        let address = rest[3..].bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'-').count();
        return Some(rest[..3 + address].trim_end_matches('-')).filter(|host| host.split('-').count() == 5);
    }
    let id = stream.get(stream.find("i-0")?..)?.get(..INSTANCE_ID_BYTES)?;
    id[2..].bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(id)
}
