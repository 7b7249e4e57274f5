//! Tells a program's own words from those of a workload that it quotes.
//!
//! A pod can imitate the end of a quote but not what precedes its start. So a record is the program's up to
//! the first place where a pod's text may begin, and the pod's from there on.

mod free_text;
mod names;
mod phrases;
mod spill;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use memchr::memmem;
pub use names::{is_in_name, is_in_process_name};
use phrases::Kind;
pub use phrases::{PHRASES, Phrase};
pub use spill::Spills;

use super::klog::{self, Header};
use crate::model::PodRef;
use crate::text::LazyRegex;

const CUT: &str = " … ";

#[derive(Clone, Debug, Default)]
pub struct Quote {
    /// Whether a process printed it, as it might have printed it to its own log.
    pub is_output: bool,
    pub pod: Option<PodRef>,
}

/// Gives the program's own words, and the quote if they are not the whole text.
///
/// `phrases` are those that the text may hold. `is_whole` says that the record cannot go on in another line.
pub fn split<'a>(text: &'a [u8], phrases: &[&Phrase], is_whole: bool) -> (Cow<'a, [u8]>, Option<Quote>) {
    let Some((end, kind)) = own_length(text, phrases) else { return (text.into(), None) };
    let mut own = [text[..end].trim_ascii_end(), CUT.as_bytes()].concat();
    let mut quote = Quote { is_output: kind == Kind::Output, pod: None };
    if let Kind::Object(ending) = kind {
        // The program wrote this ending once, so if it is there twice, either one may be the pod's.
        let mut endings = memmem::find_iter(&text[end..], ending);
        if let (Some(at), None, true) = (endings.next(), endings.next(), is_whole) {
            let others: Vec<_> = phrases.iter().copied().filter(|phrase| phrase.kind != kind).collect();
            let (rest, inner) = split(&text[end + at..], &others, is_whole);
            own.extend(rest.trim_ascii());
            own.push(b' ');
            quote = inner.unwrap_or(quote);
        }
    }
    (own.into(), Some(quote))
}

/// The length of the program's own words, and the kind of what follows them.
fn own_length(text: &[u8], phrases: &[&Phrase]) -> Option<(usize, Kind)> {
    let mut found: Vec<_> = phrases
        .iter()
        .filter_map(|phrase| Some((memmem::find(text, phrase.text.as_bytes())?, *phrase)))
        .collect();
    found.sort_by_key(|(at, _)| *at);
    let ends = found.into_iter().scan((false, false), |(saw_operation, saw_volume), (at, phrase)| {
        let free_text = |from: usize, is_volume| Some(from + free_text::start(&text[from..], is_volume)?);
        // An operation's error is searched from its first phrase on, so later ones add nothing.
        let end = match phrase.kind {
            Kind::Operation if std::mem::replace(saw_operation, true) => None,
            Kind::Volume if std::mem::replace(saw_volume, true) => None,
            Kind::Operation | Kind::Volume => free_text(at, phrase.kind == Kind::Volume),
            Kind::Watch => memmem::find(text, b"object-").and_then(|name| free_text(name, false)),
            Kind::Output | Kind::Spec | Kind::Object(_) => Some(at + phrase.text.len()),
        };
        Some(end.map(|end| (end, phrase.kind)))
    });
    ends.flatten().min_by_key(|(end, _)| *end)
}

static POD: LazyRegex = LazyRegex::new(concat!(
    r#" (?:pod|object)="(?<namespace>[a-z0-9-]+)/(?<name>[a-z0-9.-]+)"(?: podUID="?(?<uid>[\w-]+))?"#,
    r#"|"pod":\{"name":"(?<json_name>[a-z0-9.-]+)","namespace":"(?<json_namespace>[a-z0-9-]+)""#,
));
static FORMATTED_POD: LazyRegex =
    LazyRegex::new(r#"[" ](?<name>[a-z0-9.-]+)_(?<namespace>[a-z0-9-]+)\((?<uid>[\w-]+)\)"#);

/// The pod that a record is about. In a structured record the pod's text is escaped or indented, so it cannot
/// imitate the key. A formatted one names the pod before it quotes it.
pub fn pod_of(record: &[u8], header: Option<Header>) -> Option<PodRef> {
    let lines = || record.split(|byte| *byte == b'\n').filter(|line| !klog::is_indented(line));
    let search = |regex: &LazyRegex| lines().find_map(|line| regex.get()?.captures(line));
    let is_structured = header.is_none_or(|header| record.get(header.length) == Some(&b'"'));
    let found = is_structured.then(|| search(&POD)).flatten().or_else(|| search(&FORMATTED_POD))?;
    let part = |name: &str| {
        let part = found.name(name).or_else(|| found.name(&format!("json_{name}")));
        part.map(|part| String::from_utf8_lossy(part.as_bytes()).into_owned()).unwrap_or_default()
    };
    Some(PodRef { namespace: part("namespace"), name: part("name"), uid: part("uid") })
}
