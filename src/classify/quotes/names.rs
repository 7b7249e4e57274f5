//! Keeps a name from passing for a message. Whoever may create a pod may call it `networkpluginnotready`,
//! and a process may call itself `no space left`.

use std::ops::Range;

use crate::text::LazyRegex;

/// The kernel keeps this much of a process's name.
const MAX_PROCESS_NAME_BYTES: usize = 15;
static PROCESS_NAME: LazyRegex = LazyRegex::new(concat!(
    r"(.{1,15})(?:\[\d+\]:? (?:segfault|trap |general prot)| invoked oom-killer|:\d+ blocked for)",
    r#"|(?:process \d+ \(|task[=:]|Comm: |comm="|\](?: +-?\d+){6,} )(.{1,15})"#,
));

/// Whether `found` lies wholly within a name. `is_about_workload` says that the record names an image or an
/// object, which may have capitals, where a pod's or a container's name cannot.
pub fn is_in_name(text: &[u8], found: &Range<usize>, is_about_workload: bool) -> bool {
    let matched = &text[found.clone()];
    let is_lower = !matched.iter().any(u8::is_ascii_uppercase);
    let is_name_byte = |byte: &u8| {
        byte.is_ascii_alphanumeric() || b"./_-".contains(byte) || (is_about_workload && b":=@".contains(byte))
    };
    if !(is_lower || is_about_workload) || !matched.iter().all(|byte| is_name_byte(byte) || *byte == b'"') {
        return false;
    }
    let start = found.start - text[..found.start].iter().rev().take_while(|byte| is_name_byte(byte)).count();
    let end = found.end + text[found.end..].iter().take_while(|byte| is_name_byte(byte)).count();
    let (before, word) = (&text[..start], &text[start..end]);
    let has = |part: &str| memchr::memmem::find(word, part.as_bytes()).is_some();
    if word.starts_with(b"/") || word.starts_with(b"unix:") {
        return !is_lower || has("/pods/") || has("/containers/");
    }
    let follows = |endings: &[&str]| endings.iter().any(|ending| before.ends_with(ending.as_bytes()));
    // The kubelet quotes the names of its own steps and of an Event's reason too.
    let is_quoted = follows(&["\""]) && !follows(&["failed to \"", "reason=\""]);
    is_quoted
        || has("/")
        || (is_lower && (has("_") || has("Name:") || follows(&["ame:", "pod ", "container "])))
}

/// Whether `found` lies wholly within the name of a process, in a line of the kernel's.
pub fn is_in_process_name(text: &[u8], found: &Range<usize>) -> bool {
    found.len() <= MAX_PROCESS_NAME_BYTES
        && PROCESS_NAME.get().is_some_and(|regex| {
            let mut names = regex.captures_iter(text).filter_map(|names| names.get(1).or(names.get(2)));
            names.any(|name| name.start() <= found.start && found.end <= name.end())
        })
}
